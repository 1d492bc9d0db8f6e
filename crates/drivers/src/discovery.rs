//! Which devices there are, and opening one.

use std::sync::Arc;

use sextant_graph::{Error, ErrorKind, Result, Term};

use crate::{Driver, cuda, opencl};

/// A way to reach devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    /// NVIDIA's driver, with NVRTC as the compiler.
    Cuda,
    /// Any OpenCL driver from 1.1 on.
    OpenCl,
}

/// A device that a driver reports.
#[derive(Clone, Debug)]
pub struct Found {
    /// `cuda:0` or `opencl:1`. The number is its place in [`list`], and what [`open`] takes.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// False for an OpenCL device that runs on the CPU or is simulated.
    pub is_gpu: bool,
    /// Named facts for people to read: memory, and libraries with their paths and versions.
    pub details: Vec<(String, String)>,
    /// Why it cannot be used.
    pub problem: Option<Error>,
}

impl Found {
    /// A device whose driver fails to describe it. It stays in the list, so that the others keep their numbers.
    pub(crate) fn unreadable(id: String, problem: Error) -> Self {
        Self { id, name: "unknown".into(), is_gpu: false, details: Vec::new(), problem: Some(problem) }
    }
}

/// The devices of an API, at least one, or why there are none. It creates no context.
pub fn list(api: Api) -> Result<Vec<Found>> {
    match api {
        Api::Cuda => cuda::list(),
        Api::OpenCl => opencl::list(),
    }
}

/// More [`Found::details`] for a device of this API, or with none for the host: the libraries that it can do without,
/// and the variables that name others. It opens them, which may take long.
pub fn library_details(api: Option<Api>) -> Vec<(String, String)> {
    let (optional, needed) = match api {
        None => {
            let (found, variable) = crate::mpi::library();
            (vec![("MPI", found, variable)], &[][..])
        }
        Some(Api::Cuda) => (cuda::optional_libraries().into(), &["SEXTANT_CUDA_LIBRARY", "SEXTANT_NVRTC_LIBRARY"][..]),
        Some(Api::OpenCl) => (Vec::new(), &["SEXTANT_OPENCL_LIBRARY"][..]),
    };
    let setting = |variable: &str| match std::env::var_os(variable).filter(|value| !value.is_empty()) {
        Some(value) => format!("{variable}={}", value.display()),
        None => variable.to_owned(),
    };
    let variables =
        Vec::from_iter(needed.iter().chain(optional.iter().map(|(.., variable)| variable)).map(|it| setting(it)));
    let detail = |(name, found, _): (&str, Result<String>, _)| {
        let absent =
            |error: Error| format!("optional; {}", error.message().split(" (tried ").next().unwrap_or_default());
        (name.to_owned(), found.unwrap_or_else(absent))
    };
    optional.into_iter().map(detail).chain([("overrides".to_owned(), variables.join(", "))]).collect()
}

/// Opens the device at `index` in [`list`].
pub fn open(api: Api, index: usize) -> Result<Arc<dyn Driver>> {
    Ok(match api {
        Api::Cuda => Arc::new(cuda::Cuda::open(index)?),
        Api::OpenCl => Arc::new(opencl::OpenCl::open(index)?),
    })
}

/// Fails unless `index` is that of one of the `count` devices whose ids start with `prefix`.
pub(crate) fn check_index(prefix: &str, index: usize, count: usize) -> Result<()> {
    let known = match count {
        _ if index < count => return Ok(()),
        0 | 1 => format!("the only one is {prefix}:0"),
        _ => format!("they are {prefix}:0 to {prefix}:{}", count - 1),
    };
    Err(Error::new(ErrorKind::Device, format!("there is no device {prefix}:{index}; {known}"))
        .with_help(format!("{} lists them", Term::Devices)))
}

/// The entry of [`Found::details`] for a device's memory.
pub(crate) fn memory_detail(bytes: u64) -> (String, String) {
    ("memory".into(), format!("{} MiB", bytes >> 20))
}
