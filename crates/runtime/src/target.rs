//! Listing devices, and opening the one that the user chose.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sextant_cpu::Cpu;
use sextant_drivers::{Api, Found, KernelCache, library_details};
use sextant_gpu::Gpu;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Device, Precision};

use crate::Choice;
use crate::trial::Proving;
use crate::worker::{Remote, RemoteCommand};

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
    /// The `sextant` command, as a program and its first arguments, to try kernels in processes of their own.
    pub worker: Option<Vec<OsString>>,
    /// Whether kernels are tried in this process if that program does not start.
    pub can_work_alone: bool,
    /// Where the devices are, if not on this machine.
    pub remote: Option<RemoteCommand>,
    /// Which of the machine's GPUs is preferred, counted round and round, where none is named.
    pub local_rank: usize,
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
    /// False for a device that runs on the CPU or is simulated.
    pub is_gpu: bool,
    /// Why it cannot be used.
    pub problem: Option<Error>,
    /// Libraries, versions and sizes, by name.
    pub details: Vec<(String, String)>,
}

/// Every device, and why any is unusable.
pub fn devices(settings: &Settings) -> Vec<Listing> {
    let listing = |id: &str, name: &str, problem, details| Listing {
        id: id.into(),
        name: name.into(),
        is_gpu: false,
        problem,
        details,
    };
    let mut listings = vec![match Cpu::open(settings.threads) {
        Ok(cpu) => listing("cpu", &cpu.describe().name, None, [cpu.details(), library_details(None)].concat()),
        Err(problem) => listing("cpu", "CPU", Some(problem), Vec::new()),
    }];
    for (api, id, name) in [(Api::Cuda, "cuda", "CUDA"), (Api::OpenCl, "opencl", "OpenCL")] {
        match sextant_drivers::list(api) {
            Ok(found) => {
                let more = library_details(Some(api));
                let listed = |Found { id, name, is_gpu, problem, details }| Listing {
                    id,
                    name,
                    is_gpu,
                    problem,
                    details: [details, more.clone()].concat(),
                };
                listings.extend(found.into_iter().map(listed));
            }
            Err(problem) => listings.push(listing(id, name, Some(problem), Vec::new())),
        }
    }
    listings.push(listing("reference", REFERENCE_NAME, None, Vec::new()));
    listings
}

/// The APIs in the order that [`Choice::Auto`] tries them.
const APIS: [(Api, &str); 2] = [(Api::Cuda, "cuda"), (Api::OpenCl, "opencl")];

/// Where a GPU stands among those that [`Choice::Auto`] tries: its API's turn, and its own.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct Place(usize, usize);

/// An open device, or the reference. One that [`Choice::Auto`] chose can move on to the next, and its clones with it.
#[derive(Clone)]
pub struct Target {
    proving: Option<Arc<Proving>>,
    passed_over: Vec<String>,
    /// What it was opened with.
    pub settings: Arc<Settings>,
    /// If more devices follow.
    pub(crate) place: Option<Place>,
    successor: Arc<OnceLock<Target>>,
}

impl Target {
    /// A device that is already open.
    pub fn new(device: Arc<dyn Device>, settings: &Settings) -> Self {
        Self::of(Proving::new(device, settings), settings)
    }

    fn of(proving: Proving, settings: &Settings) -> Self {
        Self { proving: Some(Arc::new(proving)), ..Self::reference(settings) }
    }

    fn reference(settings: &Settings) -> Self {
        let settings = Arc::new(settings.clone());
        Self { proving: None, passed_over: Vec::new(), settings, place: None, successor: Arc::default() }
    }

    /// Opens a device. Only [`Choice::Auto`] ever falls back.
    pub fn open(choice: Choice, settings: &Settings) -> Result<Self> {
        Self::open_after(choice, None, settings)
    }

    /// [`Choice::Auto`] takes none up to the place `after`. The reference is on this machine in any case.
    pub(crate) fn open_after(choice: Choice, after: Option<Place>, settings: &Settings) -> Result<Self> {
        let gpu = |api, index: Option<usize>| {
            let preferred =
                || Ok(in_turn(sextant_drivers::list(api)?, settings).first().map_or(0, |(index, _)| *index));
            open_gpu(api, index.map_or_else(preferred, Ok::<_, Error>)?, settings)
        };
        match (choice, &settings.remote) {
            (Choice::Reference, _) => Ok(Self::reference(settings)),
            (_, Some(command)) => {
                let (remote, passed_over, place) = Remote::open(command, (choice, after), settings)?;
                let remote = Arc::new(remote);
                let mut proving = Proving::new(remote.clone(), &Settings::default());
                proving.remote = Some(remote);
                Ok(Self { passed_over, place, ..Self::of(proving, settings) })
            }
            (Choice::Auto, None) => open_best(settings, after),
            (Choice::Cpu, None) => Ok(Self::new(Arc::new(Cpu::open(settings.threads)?), settings)),
            (Choice::Cuda(index), None) => gpu(Api::Cuda, index.or((settings.local_rank == 0).then_some(0))),
            (Choice::OpenCl(index), None) => gpu(Api::OpenCl, index),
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

    pub(crate) fn remote(&self) -> Option<&Remote> {
        self.proving()?.remote.as_deref()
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
        let Some((place, proving)) = self.place.zip(self.proving.as_ref()).filter(|_| is_cause) else {
            return Err(error);
        };
        if self.successor.get().is_none() {
            let (own, reason) = (proving.device.describe(), error.message().lines().next().unwrap_or_default());
            let passed_over = [self.passed_over.clone(), vec![format!("{} ({}): {reason}", own.id, own.name)]].concat();
            let mut next = Self::open_after(Choice::Auto, Some(place), &self.settings)?;
            next.passed_over.splice(..0, passed_over);
            if self.successor.set(next).is_ok() {
                tracing::warn!("moving from {} to {} ({}): {reason}", own.id, self.id(), self.name());
            }
        }
        Ok(())
    }
}

fn open_gpu(api: Api, index: usize, settings: &Settings) -> Result<Target> {
    let cache = KernelCache::new(settings.cache_dir.as_ref().map(|folder| folder.join("kernels")));
    let driver = sextant_drivers::open(api, index)?;
    let mut proving =
        Proving::new(Arc::new(Gpu::new(driver.clone(), cache).with_precision(settings.precision)), settings);
    proving.driver = Some(driver);
    Ok(Target::of(proving, settings))
}

/// An API's devices with their indexes: the usable GPUs from this rank's own on, and then the others.
fn in_turn(found: Vec<Found>, settings: &Settings) -> Vec<(usize, Found)> {
    let mut all = Vec::from_iter(found.into_iter().enumerate());
    all.sort_by_key(|(_, one)| (one.problem.is_some(), !one.is_gpu));
    let gpus = all.iter().filter(|(_, one)| one.problem.is_none() && one.is_gpu).count();
    all[..gpus].rotate_left(settings.local_rank.checked_rem(gpus).unwrap_or(0));
    all
}

/// The first GPU that opens, of those that come `after` a place if that is given, else the CPU.
fn open_best(settings: &Settings, after: Option<Place>) -> Result<Target> {
    let mut passed_over = Vec::new();
    for (turn, (api, id)) in APIS.into_iter().enumerate().skip(after.map_or(0, |place| place.0)) {
        let found = sextant_drivers::list(api).unwrap_or_else(|error| {
            passed_over.push(format!("{id}: {}", error.message()));
            Vec::new()
        });
        let placed = (0..).map(|own| Some(Place(turn, own))).zip(in_turn(found, settings));
        for (place, (index, Found { id, name, is_gpu, problem, .. })) in placed.filter(|(place, _)| *place > after) {
            let opened = match problem {
                Some(problem) => Err(problem),
                None if is_gpu => open_gpu(api, index, settings),
                None => Err(Error::new(ErrorKind::Device, "it is not a GPU")),
            };
            match opened {
                Ok(target) => return Ok(Target { passed_over, place, ..target }),
                Err(error) => passed_over.push(format!("{id} ({name}): {}", error.message())),
            }
        }
    }
    Ok(Target { passed_over, ..Target::open(Choice::Cpu, settings)? })
}
