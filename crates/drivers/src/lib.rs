//! Internal to Sextant: finds, opens and wraps CUDA, NVRTC, OpenCL, MPI and their kin.
//!
//! Every library is opened at run time. Both APIs sit behind [`Driver`], which knows kernels only as source text.
//! The wrappers check handles, sizes and launch limits. What a kernel does with its arguments is its author's duty.

#![allow(unsafe_code, reason = "this crate calls C libraries")]

mod cache;
mod checks;
mod cuda;
mod discovery;
mod driver;
mod folders;
mod library;
mod mpi;
mod opencl;
mod store;
mod system;

pub use cache::KernelCache;
pub use cuda::{Nccl, Nvrtc, Ticket};
pub use discovery::{Api, Found, library_details, list, open};
pub use driver::{
    Argument, Convolution, Dialect, Driver, Geometry, Handle, Launch, Properties, Routine, TensorCores, Vendor,
};
pub use folders::set_package_folders;
pub use mpi::{Mpi, Seat};
pub use store::{Key, Store};
pub use system::take_standard_output;
