//! A device that is reached through jobs, so that it can be in another process.

mod holdings;
mod launcher;
mod process;
mod remote;
mod sequence;
mod server;
mod wire;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use ciborium::Value;
use serde::de::DeserializeOwned;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Description, Step};

use crate::encoding::Failure;
use crate::ledger::Verdict;
use crate::target::Place;
use crate::{Choice, Listing, Settings, Target, lock};
use launcher::Launcher;
pub use launcher::RemoteCommand;
pub(crate) use process::HUNG;
use process::{Process, Trouble};
pub(crate) use remote::Remote;
pub(crate) use sequence::Sequence;
pub use server::serve;
pub(crate) use wire::Test;
use wire::{Job, Opened, Opening};

/// The time that a worker gets for a job, unless the settings give another.
const PATIENCE: Duration = Duration::from_secs(60);
/// Large jobs get longer: as long as this many operations a second take.
const SLOWEST_FLOPS: u64 = 50_000_000;
/// The memory that each worker is taken to need. A CUDA context alone takes half of it.
const WORKER_BYTES: u64 = 1 << 30;

enum Site {
    Here(Target),
    /// With the workers that have no job, and the cache that they are told to use.
    Apart(Launcher, Mutex<Vec<Process>>, Option<PathBuf>),
}

/// Where `doctor` and `tune` try kernels. Threads may share it, and each then gets a worker of its own.
pub struct Lab {
    site: Site,
    settings: Settings,
    description: Description,
    passed_over: Vec<String>,
}

/// The time for what is no kernel's doing, to which a short timeout does not apply.
fn patience(settings: &Settings) -> Duration {
    let silence = settings.remote.as_ref().and_then(|remote| remote.silence);
    settings.patience.max(silence).unwrap_or_default().max(PATIENCE)
}

/// The further time for this many operations.
fn time_for(flops: u64) -> Duration {
    Duration::from_secs(flops / SLOWEST_FLOPS)
}

fn launcher(settings: &Settings) -> Option<Launcher> {
    settings.remote.clone().map(Launcher::Remote).or_else(|| settings.worker.clone().map(Launcher::Program))
}

/// None where the settings can do without a worker, and it does not start: under an emulator, a program cannot run itself.
fn greeted(launcher: &Launcher, settings: &Settings) -> Result<Option<Process>> {
    match Process::start(launcher, patience(settings)) {
        Err(error) if settings.can_work_alone && settings.remote.is_none() => {
            tracing::warn!("working in this process, which a crash of the driver would end: {}", error.message());
            Ok(None)
        }
        started => started.map(Some),
    }
}

fn read<T: DeserializeOwned>(answer: Value) -> Result<T> {
    answer
        .deserialized()
        .map_err(|cause| Error::new(ErrorKind::Device, format!("the worker's answer is wrong: {cause}")))
}

/// The error for trouble with what is no kernel's fault.
fn blamed(what: &str) -> impl Fn(Trouble) -> Error {
    move |trouble| match trouble {
        Trouble::Failed(error) | Trouble::Cut(error) => error,
        Trouble::Lost(how) => Error::new(ErrorKind::Device, format!("{what} {how}"))
            .with_help("update or remove the driver; SEXTANT_CUDA_LIBRARY and SEXTANT_OPENCL_LIBRARY choose another"),
    }
}

fn start(
    launcher: &Launcher,
    device: (Choice, Option<Place>),
    cache_dir: Option<PathBuf>,
    settings: &Settings,
) -> Result<(Process, Opened)> {
    open_in(Process::start(launcher, patience(settings))?, device, cache_dir, settings)
}

fn open_in(
    mut process: Process,
    (choice, after): (Choice, Option<Place>),
    cache_dir: Option<PathBuf>,
    settings: &Settings,
) -> Result<(Process, Opened)> {
    let Settings { threads, precision, .. } = *settings;
    let job = Job::Open(Opening { choice, after, threads, cache_dir, is_remote: settings.remote.is_some(), precision });
    let mut opened: Opened = read(process.ask(&job, &[], patience(settings)).map_err(blamed("opening the device"))?.0)?;
    opened.description.name += if settings.remote.is_some() { ", remote" } else { "" };
    Ok((process, opened))
}

impl Lab {
    /// In the worker that the settings name, else in this process.
    pub fn open(choice: Choice, settings: &Settings) -> Result<Self> {
        Self::open_with(choice, settings.cache_dir.clone().filter(|_| settings.remote.is_none()), settings)
    }

    /// A remote worker has its own cache, unless it is told of another.
    fn open_with(choice: Choice, cache_dir: Option<PathBuf>, settings: &Settings) -> Result<Self> {
        let greet = |launcher: Launcher| Ok(greeted(&launcher, settings)?.map(|process| (launcher, process)));
        let Some((launcher, process)) = launcher(settings).map_or(Ok::<_, Error>(None), greet)? else {
            return Self::here(Target::open(choice, &Settings { cache_dir, worker: None, ..settings.clone() })?);
        };
        let (process, Opened { description, passed_over, .. }) =
            open_in(process, (choice, None), cache_dir.clone(), settings)?;
        let site = Site::Apart(launcher, Mutex::new(vec![process]), cache_dir);
        Ok(Self { site, settings: settings.clone(), description, passed_over })
    }

    /// On a device that this process has open.
    pub fn here(target: Target) -> Result<Self> {
        let description = server::proving(Some(&target))?.device.describe().clone();
        let (settings, passed_over) = ((*target.settings).clone(), target.passed_over().to_vec());
        Ok(Self { site: Site::Here(target), settings, description, passed_over })
    }

    /// As [`crate::devices`], in the worker if the settings name one.
    pub fn devices(settings: &Settings) -> Result<Vec<Listing>> {
        let process = launcher(settings).map_or(Ok(None), |launcher| greeted(&launcher, settings))?;
        let Some(mut process) = process else { return Ok(crate::devices(settings)) };
        let (job, patience) = (Job::Devices { threads: settings.threads }, patience(settings));
        let (answer, _) = process.ask(&job, &[], patience).map_err(blamed("listing the devices"))?;
        let listing = |(id, name, is_gpu, problem, details): (_, _, _, Option<Failure>, _)| Listing {
            id,
            name,
            is_gpu,
            problem: problem.map(Error::from),
            details,
        };
        Ok(read::<Vec<_>>(answer)?.into_iter().map(listing).collect())
    }

    /// The device.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// As [`Target::passed_over`].
    pub fn passed_over(&self) -> &[String] {
        &self.passed_over
    }

    /// Whether the device is on another machine.
    pub fn is_remote(&self) -> bool {
        self.settings.remote.is_some()
    }

    /// The same device with another cache, on its own machine.
    pub(crate) fn with_cache(&self, folder: PathBuf) -> Result<Self> {
        Self::open_with(self.description.id.parse()?, Some(folder), &self.settings)
    }

    /// How many jobs are worth doing at once.
    pub(crate) fn width(&self) -> usize {
        // Each remote worker is another login.
        let own = || if self.is_remote() { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) };
        let cores = self.settings.threads.unwrap_or_else(own);
        cores.min((self.description.memory_bytes / WORKER_BYTES).try_into().unwrap_or(usize::MAX)).max(1)
    }

    /// The time for kernels that do this many operations.
    fn patience_for(&self, flops: u64) -> Duration {
        self.settings.patience.unwrap_or(PATIENCE).saturating_add(time_for(flops))
    }

    fn ask<T: DeserializeOwned>(&self, job: Job, patience: Duration) -> Result<T, Trouble> {
        let answer = match &self.site {
            Site::Here(target) => server::answer(Some(target), job).map_err(Trouble::Failed),
            Site::Apart(launcher, idle, cache_dir) => {
                let waiting = lock(idle).pop();
                let fresh =
                    || Ok(start(launcher, (self.description.id.parse()?, None), cache_dir.clone(), &self.settings)?.0);
                let mut process = waiting.map_or_else(fresh, Ok).map_err(Trouble::Failed)?;
                let mut answer = process.ask(&job, &[], patience);
                // That is the job's fault only if it happens again, as when a compiler takes all the memory.
                if answer.is_err() && process.was_stopped() {
                    process = fresh().map_err(Trouble::Failed)?;
                    answer = process.ask(&job, &[], patience);
                }
                if !matches!(answer, Err(Trouble::Lost(_) | Trouble::Cut(_))) {
                    lock(idle).push(process);
                }
                answer.map(|(value, _)| value)
            }
        };
        read(answer?).map_err(Trouble::Failed)
    }

    fn ask_plainly<T: DeserializeOwned>(&self, job: Job) -> Result<T> {
        self.ask(job, patience(&self.settings)).map_err(blamed("a request that ran no kernel"))
    }

    /// The answer to a job about one kernel, or else the verdict on that kernel, which ended the worker.
    fn ask_about<T: DeserializeOwned>(&self, step: &Step, variant: &str, job: Job) -> Result<Result<T, Verdict>> {
        match self.ask(job, self.patience_for(step.flops())) {
            Ok(answer) => Ok(Ok(answer)),
            Err(Trouble::Failed(error) | Trouble::Cut(error)) => Err(error),
            Err(Trouble::Lost(how)) => {
                self.ask_plainly::<()>(Job::Strike(step.clone(), variant.to_owned(), Verdict::Fatal(how.clone())))?;
                Ok(Err(Verdict::Fatal(how)))
            }
        }
    }

    pub(crate) fn variants(&self, step: &Step) -> Result<Vec<String>> {
        self.ask_plainly(Job::Variants(step.clone()))
    }

    pub(crate) fn optional_variants(&self, step: &Step) -> Result<Vec<String>> {
        self.ask_plainly(Job::OptionalVariants(step.clone()))
    }

    pub(crate) fn source(&self, step: &Step, variant: &str) -> Result<Option<String>> {
        self.ask_plainly(Job::Source(step.clone(), variant.to_owned()))
    }

    pub(crate) fn try_kernel(&self, step: &Step, variant: &str, test: Test) -> Result<Verdict> {
        Ok(self.ask_about(step, variant, Job::Try(step.clone(), variant.to_owned(), test))?.unwrap_or_else(|lost| lost))
    }

    /// Tries a variant on the saved `step` in `file`.
    pub(crate) fn replay(&self, step: &Step, variant: &str, file: &[u8]) -> Result<Verdict> {
        Ok(self.ask_about(step, variant, Job::Replay(file.into(), variant.to_owned()))?.unwrap_or_else(|lost| lost))
    }

    /// Milliseconds, which are rough if they exceed `hopeless_ms`.
    pub(crate) fn time_step(&self, step: &Step, variant: &str, hopeless_ms: f64) -> Result<Result<f64, Verdict>> {
        self.ask_about(step, variant, Job::Time(Sequence::of_step(step, variant, hopeless_ms)))
    }

    pub(crate) fn time(&self, sequence: Sequence) -> Result<f64> {
        let patience = self.patience_for(sequence.flops());
        self.ask(Job::Time(sequence), patience).map_err(blamed("timing the model"))
    }

    /// Whether the choice reached the disk.
    pub(crate) fn choose(&self, step: &Step, variant: &str) -> Result<bool> {
        self.ask_plainly(Job::Choose(step.clone(), variant.to_owned()))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if let Site::Apart(_, idle, _) = &self.site {
            lock(idle).iter_mut().for_each(Process::dismiss);
        }
    }
}
