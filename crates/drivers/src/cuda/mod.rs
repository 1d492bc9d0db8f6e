//! CUDA: the driver API, with NVRTC as the compiler.

mod binding;
mod context;
mod cublas;
mod cudnn;
mod device;
mod driver;
mod nvrtc;
mod target;
mod vendors;

pub use device::list;
pub use driver::Cuda;
pub use nvrtc::Nvrtc;
