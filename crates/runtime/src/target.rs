//! Listing devices, and opening the one that the user chose.

use std::path::PathBuf;
use std::sync::Arc;

use sextant_cpu::Cpu;
use sextant_drivers::{Api, Found, KernelCache};
use sextant_gpu::Gpu;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::Device;

use crate::Choice;

const REFERENCE_NAME: &str = "plain loops in f64 (slow; for checking)";

/// How devices are set up.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The host's threads, for the CPU's kernels and for loading a model. By default, as many as the process may use.
    pub threads: Option<usize>,
    /// Where compiled kernels are kept, in a folder `kernels`. Without it, they are not kept.
    pub cache_dir: Option<PathBuf>,
}

/// A device, or a driver that gave none.
#[derive(Clone, Debug)]
pub struct Listing {
    /// As `--device` takes it.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// Why it cannot be used.
    pub problem: Option<Error>,
    /// Libraries, versions and sizes, by name.
    pub details: Vec<(String, String)>,
}

/// Every device, and why any is unusable.
pub fn devices(settings: &Settings) -> Vec<Listing> {
    let listing =
        |id: &str, name: &str, problem, details| Listing { id: id.into(), name: name.into(), problem, details };
    let mut listings = vec![match Cpu::open(settings.threads) {
        Ok(cpu) => listing("cpu", &cpu.describe().name, None, cpu.details()),
        Err(problem) => listing("cpu", "CPU", Some(problem), Vec::new()),
    }];
    for (api, id, name) in [(Api::Cuda, "cuda", "CUDA"), (Api::OpenCl, "opencl", "OpenCL")] {
        match sextant_drivers::list(api) {
            Ok(found) => {
                listings.extend(found.into_iter().map(|one| listing(&one.id, &one.name, one.problem, one.details)))
            }
            Err(problem) => listings.push(listing(id, name, Some(problem), Vec::new())),
        }
    }
    listings.push(listing("reference", REFERENCE_NAME, None, Vec::new()));
    listings
}

/// An open device, or the reference.
#[derive(Clone)]
pub struct Target {
    device: Option<Arc<dyn Device>>,
    passed_over: Vec<String>,
    pub(crate) threads: Option<usize>,
}

impl Target {
    /// A device that is already open.
    pub fn new(device: Arc<dyn Device>, settings: &Settings) -> Self {
        Self { device: Some(device), passed_over: Vec::new(), threads: settings.threads }
    }

    /// Opens a device. Only [`Choice::Auto`] ever falls back.
    pub fn open(choice: Choice, settings: &Settings) -> Result<Self> {
        match choice {
            Choice::Auto => open_best(settings),
            Choice::Reference => Ok(Self { device: None, passed_over: Vec::new(), threads: None }),
            Choice::Cpu => Ok(Self::new(Arc::new(Cpu::open(settings.threads)?), settings)),
            Choice::Cuda(index) => open_gpu(Api::Cuda, index, settings),
            Choice::OpenCl(Some(index)) => open_gpu(Api::OpenCl, index, settings),
            Choice::OpenCl(None) => {
                let found = sextant_drivers::list(Api::OpenCl)?;
                let best = (0..found.len()).min_by_key(|&index| (found[index].problem.is_some(), !found[index].is_gpu));
                open_gpu(Api::OpenCl, best.unwrap_or(0), settings)
            }
        }
    }

    /// As `--device` takes it.
    pub fn id(&self) -> &str {
        self.device().map_or("reference", |device| &device.describe().id)
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        self.device().map_or(REFERENCE_NAME, |device| &device.describe().name)
    }

    /// Why [`Choice::Auto`] took none of the devices that it would have preferred.
    pub fn passed_over(&self) -> &[String] {
        &self.passed_over
    }

    /// None for the reference.
    pub fn device(&self) -> Option<&Arc<dyn Device>> {
        self.device.as_ref()
    }
}

fn open_gpu(api: Api, index: usize, settings: &Settings) -> Result<Target> {
    let cache = KernelCache::new(settings.cache_dir.as_ref().map(|folder| folder.join("kernels")));
    Ok(Target::new(Arc::new(Gpu::new(sextant_drivers::open(api, index)?, cache)), settings))
}

fn open_best(settings: &Settings) -> Result<Target> {
    let mut passed_over = Vec::new();
    for (api, id) in [(Api::Cuda, "cuda"), (Api::OpenCl, "opencl")] {
        let found = sextant_drivers::list(api).unwrap_or_else(|error| {
            passed_over.push(format!("{id}: {}", error.message()));
            Vec::new()
        });
        for (index, Found { id, name, is_gpu, problem, .. }) in found.into_iter().enumerate() {
            let opened = match problem {
                Some(problem) => Err(problem),
                None if is_gpu => open_gpu(api, index, settings),
                None => Err(Error::new(ErrorKind::Device, "it is not a GPU")),
            };
            match opened {
                Ok(target) => return Ok(Target { passed_over, ..target }),
                Err(error) => passed_over.push(format!("{id} ({name}): {}", error.message())),
            }
        }
    }
    Ok(Target { passed_over, ..Target::open(Choice::Cpu, settings)? })
}
