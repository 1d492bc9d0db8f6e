//! A device as the user names it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sextant_graph::Error;

/// What `--device` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Choice {
    /// A real GPU that works, else the CPU.
    #[default]
    Auto,
    /// The host's processor.
    Cpu,
    /// The CUDA device of this index, else the first, or under MPI the rank's own.
    Cuda(Option<usize>),
    /// The OpenCL device of this index, else a GPU as for CUDA, else the first device.
    OpenCl(Option<usize>),
    /// The plain loops in f64.
    Reference,
}

impl FromStr for Choice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lowered = text.trim().to_ascii_lowercase();
        let (kind, index) = lowered.split_once(':').map_or((&*lowered, None), |(kind, index)| (kind, Some(index)));
        match (kind, index.map(str::parse).transpose()) {
            ("auto", Ok(None)) => Ok(Self::Auto),
            ("cpu", Ok(None)) => Ok(Self::Cpu),
            ("reference", Ok(None)) => Ok(Self::Reference),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index)),
            ("opencl", Ok(index)) => Ok(Self::OpenCl(index)),
            _ => Err(Error::invalid(format!("`{text}` names no device"))
                .with_help("use auto, cpu, cuda, cuda:N, opencl, opencl:N or reference")),
        }
    }
}
