//! OpenCL, through the calls of version 1.1 only.

mod binding;
mod context;
mod device;
mod driver;
mod environment;
mod program;
mod status;

pub use device::list;
pub use driver::OpenCl;
