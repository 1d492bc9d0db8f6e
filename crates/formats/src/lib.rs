//! Internal to Sextant: reads and writes model and tensor files.
//!
//! Any file may be gzipped. Weights stay in their file, which is kept open, until a device asks for them. This crate
//! knows nothing of devices.

pub mod caffe;
mod export;
pub mod native;
pub mod npy;
pub mod onnx;
pub mod safetensors;
mod source;
mod whole;
mod wire;

pub use export::{Format, own_weights, save};
pub use source::{cut_short, read_at};
pub use whole::write_whole;

use sextant_graph::{Error, ErrorKind};

/// The error for a file that is damaged, or is not what it should be.
fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Format, message)
}
