//! Internal to Sextant: finds, opens and wraps CUDA, NVRTC and OpenCL.
//!
//! Every library is opened at run time. Both APIs sit behind [`Driver`], which knows kernels only as source text.
//! The wrappers check handles, sizes and launch limits. What a kernel does with its arguments is its author's duty.

#![allow(unsafe_code, reason = "this crate calls C libraries")]

mod cache;
mod checks;
mod cuda;
mod discovery;
mod driver;
mod library;
mod opencl;
mod store;

pub use cache::KernelCache;
pub use cuda::Nvrtc;
pub use discovery::{Api, Found, list, open};
pub use driver::{
    Argument, Convolution, Dialect, Driver, Geometry, Handle, Launch, Properties, Routine, TensorCores, Vendor,
};
pub use store::{Key, Store};
