//! CUDA: the driver API, with NVRTC as the compiler.

mod binding;
mod context;
mod cublas;
mod cudnn;
mod device;
mod driver;
mod nccl;
mod nvrtc;
mod target;
mod vendors;

pub use device::list;
pub use driver::Cuda;
pub use nccl::{Nccl, Ticket};
pub use nvrtc::Nvrtc;

/// Each of the libraries that CUDA can do without: its name, what was found, and the variable that names another.
pub fn optional_libraries() -> [(&'static str, sextant_graph::Result<String>, &'static str); 3] {
    let with_path = |(library, title): (crate::library::Library, String)| {
        format!("{}, {}", title.split(',').next().unwrap_or_default(), library.path.display())
    };
    [
        ("cuDNN", cudnn::find().map(with_path), cudnn::VARIABLE),
        ("cuBLASLt", cublas::find().map(with_path), cublas::VARIABLE),
        ("NCCL", nccl::find().map(|(_, title)| title), nccl::VARIABLE),
    ]
}
