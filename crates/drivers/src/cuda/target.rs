//! What an NVRTC should produce for a given device and driver.

use std::fmt;

use sextant_graph::{Error, ErrorKind, Result};

/// A release of CUDA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: i32,
    pub minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A form of code, for a compute capability times ten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Machine code.
    Cubin(u32),
    /// Code that the driver compiles for this architecture or any later one.
    Ptx(u32),
}

impl Target {
    /// The newest architecture whose instructions a kernel may use.
    pub fn architecture(self) -> u32 {
        let (Self::Cubin(architecture) | Self::Ptx(architecture)) = self;
        architecture
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin(architecture) => write!(f, "sm_{architecture}"),
            Self::Ptx(architecture) => write!(f, "compute_{architecture}"),
        }
    }
}

/// What one NVRTC can do.
pub struct Abilities {
    /// Its version and path.
    pub title: String,
    pub version: Version,
    pub architectures: Vec<u32>,
    pub makes_cubins: bool,
}

impl Abilities {
    /// The best target for a device, which `driver`, if there is one, must be able to load.
    pub fn target(&self, architecture: u32, driver: Option<Version>) -> Result<Target> {
        let title = &self.title;
        let Some(nearest) = self.architectures.iter().copied().filter(|&known| known <= architecture).max() else {
            let needed = newest_major_for(architecture);
            let message = format!("{title} is too new for an sm_{architecture} GPU, which needs NVRTC {needed}");
            return Err(Error::new(ErrorKind::Device, message));
        };
        let exact = self.makes_cubins && nearest == architecture;
        // A driver loads cubins from any release of its major version, but no PTX that is newer than itself.
        let too_old = |driver: &Version| if exact { driver.major < self.version.major } else { *driver < self.version };
        if let Some(driver) = driver.filter(too_old) {
            let message = format!("{title} is too new for the driver: upgrade that, or use NVRTC {driver} or older");
            return Err(Error::new(ErrorKind::Device, message));
        }
        Ok(if exact { Target::Cubin(nearest) } else { Target::Ptx(nearest) })
    }
}

/// The last major version that compiles for an architecture.
fn newest_major_for(architecture: u32) -> i32 {
    match architecture {
        ..35 => 10,
        35..50 => 11,
        50..75 => 12,
        75.. => 13,
    }
}

/// How to get an NVRTC that suits a device and its driver.
pub fn cure(architecture: u32, driver: Version) -> String {
    let major = driver.major.min(newest_major_for(architecture));
    let wheel = match major {
        ..11 => String::new(),
        11 | 12 => format!(" or run `pip install nvidia-cuda-nvrtc-cu{major}`"),
        13.. => format!(" or run `pip install 'nvidia-cuda-nvrtc=={major}.*'`"),
    };
    format!("install the CUDA {major} toolkit{wheel}")
}
