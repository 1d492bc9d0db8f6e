//! CUDA: the driver API, with NVRTC as the compiler.

mod binding;
mod context;
mod device;
mod driver;
mod nvrtc;
mod target;

pub use device::list;
pub use driver::Cuda;
pub use nvrtc::Nvrtc;
