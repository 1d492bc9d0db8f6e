//! Internal to Sextant: finds, opens and wraps CUDA, NVRTC and OpenCL.
//!
//! Every library is opened at run time. Both APIs sit behind [`Driver`], which knows kernels only as source text.

mod driver;

pub use driver::{Argument, Dialect, Driver, Geometry, Handle, Launch, Properties};
