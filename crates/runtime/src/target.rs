//! Listing devices, and opening the one that the user chose.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sextant_cpu::Cpu;
use sextant_drivers::{Api, Found, KernelCache};
use sextant_gpu::Gpu;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Device, Precision};

use crate::Choice;
use crate::trial::Proving;

const REFERENCE_NAME: &str = "plain loops in f64 (slow; for checking)";

/// How devices are set up.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The host's threads, for the CPU's kernels and for loading a model. By default, as many as the process may use.
    pub threads: Option<usize>,
    /// Where compiled kernels are kept, in a folder `kernels`, and verdicts and tuned choices, in `checks`.
    pub cache_dir: Option<PathBuf>,
    /// The least that products may be computed in.
    pub precision: Precision,
    /// Whether each step of each run is held against the reference.
    pub verify: bool,
    /// Whether kernels are used without a check. It is for tests that do their own.
    pub unchecked: bool,
    /// The `sextant` command, to try kernels in processes of their own.
    pub worker: Option<PathBuf>,
    /// How long a worker may take over one kernel before it is taken to hang.
    pub patience: Option<Duration>,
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

/// An open device, or the reference. One that [`Choice::Auto`] chose can move on to the next, and its clones with it.
#[derive(Clone)]
pub struct Target {
    proving: Option<Arc<Proving>>,
    passed_over: Vec<String>,
    pub(crate) settings: Arc<Settings>,
    /// Where it stands among the devices that [`Choice::Auto`] tries, if more follow.
    rank: Option<(Api, usize)>,
    successor: Arc<OnceLock<Target>>,
}

impl Target {
    /// A device that is already open.
    pub fn new(device: Arc<dyn Device>, settings: &Settings) -> Self {
        Self { proving: Some(Arc::new(Proving::new(device, settings))), ..Self::reference(settings) }
    }

    fn reference(settings: &Settings) -> Self {
        let settings = Arc::new(settings.clone());
        Self { proving: None, passed_over: Vec::new(), settings, rank: None, successor: Arc::default() }
    }

    /// Opens a device. Only [`Choice::Auto`] ever falls back.
    pub fn open(choice: Choice, settings: &Settings) -> Result<Self> {
        match choice {
            Choice::Auto => open_best(settings, None, Vec::new()),
            Choice::Reference => Ok(Self::reference(settings)),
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
        &self.current().passed_over
    }

    /// Whether `f16` was asked for, with its small range.
    pub fn may_use_f16(&self) -> bool {
        self.settings.precision == Precision::F16
    }

    /// None for the reference.
    pub fn device(&self) -> Option<&Arc<dyn Device>> {
        self.proving().map(|proving| &proving.device)
    }

    pub(crate) fn proving(&self) -> Option<&Arc<Proving>> {
        self.current().proving.as_ref()
    }

    pub(crate) fn is_on(&self, proving: &Arc<Proving>) -> bool {
        self.proving().is_some_and(|current| Arc::ptr_eq(current, proving))
    }

    /// The device in use, and never a later one.
    pub(crate) fn current(&self) -> &Self {
        self.successor.get().map_or(self, Self::current)
    }

    /// A clone that moves on by itself: a device that cannot run one model may run another.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self { successor: Arc::default(), ..self.current().clone() }
    }

    /// Moves on from `self`, which gave this error, or returns the error if it was named or is not the cause.
    pub(crate) fn move_on(&self, error: Error) -> Result<()> {
        let is_cause = matches!(error.kind(), ErrorKind::Device | ErrorKind::Memory);
        let Some((rank, proving)) = self.rank.zip(self.proving.as_ref()).filter(|_| is_cause) else {
            return Err(error);
        };
        if self.successor.get().is_none() {
            let (own, reason) = (proving.device.describe(), error.message().lines().next().unwrap_or_default());
            let passed_over = [self.passed_over.clone(), vec![format!("{} ({}): {reason}", own.id, own.name)]].concat();
            if self.successor.set(open_best(&self.settings, Some(rank), passed_over)?).is_ok() {
                tracing::warn!("moving from {} to {} ({}): {reason}", own.id, self.id(), self.name());
            }
        }
        Ok(())
    }
}

fn open_gpu(api: Api, index: usize, settings: &Settings) -> Result<Target> {
    let cache = KernelCache::new(settings.cache_dir.as_ref().map(|folder| folder.join("kernels")));
    Ok(Target::new(
        Arc::new(Gpu::new(sextant_drivers::open(api, index)?, cache).with_precision(settings.precision)),
        settings,
    ))
}

/// The first GPU that opens, of those that come `after` one if that is given, else the CPU.
fn open_best(settings: &Settings, after: Option<(Api, usize)>, mut passed_over: Vec<String>) -> Result<Target> {
    let (first_api, first_index) = after.map_or((Api::Cuda, 0), |(api, index)| (api, index + 1));
    for (api, id) in [(Api::Cuda, "cuda"), (Api::OpenCl, "opencl")].into_iter().skip_while(|(api, _)| *api != first_api)
    {
        let found = sextant_drivers::list(api).unwrap_or_else(|error| {
            passed_over.push(format!("{id}: {}", error.message()));
            Vec::new()
        });
        let done = if api == first_api { first_index } else { 0 };
        for (index, Found { id, name, is_gpu, problem, .. }) in found.into_iter().enumerate().skip(done) {
            let opened = match problem {
                Some(problem) => Err(problem),
                None if is_gpu => open_gpu(api, index, settings),
                None => Err(Error::new(ErrorKind::Device, "it is not a GPU")),
            };
            match opened {
                Ok(target) => return Ok(Target { passed_over, rank: Some((api, index)), ..target }),
                Err(error) => passed_over.push(format!("{id} ({name}): {}", error.message())),
            }
        }
    }
    Ok(Target { passed_over, ..Target::open(Choice::Cpu, settings)? })
}
