//! Choosing what a model runs on.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use sextant_runtime::{Choice, Lab, Listing, RemoteCommand, Seat, Settings, Target};

use crate::{Error, Precision, Result, environment};

/// An open CPU or GPU. Clones share it, and so may any number of models.
#[derive(Clone)]
pub struct Device(pub(crate) Target);

impl Device {
    /// Opens `auto`, `cpu`, `cuda`, `cuda:N`, `opencl`, `opencl:N` or `reference`. `auto` takes a GPU that works, else
    /// the CPU, and moves on to the next for a model that it cannot run there. No other name ever falls back.
    /// Under `mpirun`, a name with no number gives each of a machine's ranks another GPU, and a share of its cores.
    pub fn open(name: &str) -> Result<Self> {
        DeviceOptions::new().open(name)
    }

    /// Opens the device that `SEXTANT_DEVICE` names, else `auto`.
    pub fn open_default() -> Result<Self> {
        DeviceOptions::new().open_default()
    }

    /// Every device of this machine, usable or not.
    pub fn list() -> Result<Vec<DeviceInfo>> {
        DeviceOptions::new().list()
    }

    /// The name that opens this device again, such as `cuda:0`.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// What [`DeviceOptions::precision`] asked for, or `F32` on a device that has no use for less.
    pub fn precision(&self) -> Precision {
        self.0.device().map_or(Precision::F32, |device| Precision::of(device.describe().precision))
    }

    /// Why `auto` took none of the devices that it would have preferred, one reason for each.
    pub fn passed_over(&self) -> &[String] {
        self.0.passed_over()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({}: {})", self.id(), self.name())
    }
}

/// How a device is opened. What is not set here is taken from the environment.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    threads: Option<usize>,
    precision: Precision,
    verify: bool,
    worker: Option<Vec<OsString>>,
    can_work_alone: bool,
    remote: Option<String>,
    timeout: Option<Duration>,
}

impl DeviceOptions {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The CPU's threads, instead of `SEXTANT_THREADS` or as many as the process may use.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Lets convolutions and matrix products round their factors, where the device gains by that.
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    /// Whether each step of each run is also held against the reference, on its real input. That is as slow as the
    /// reference. A kernel that fails is struck off, and the run is made again with another.
    #[must_use]
    pub fn verify(mut self, verify: bool) -> Self {
        self.verify = verify;
        self
    }

    /// The `sextant` command, of this version. [`Doctor`](crate::Doctor) and [`Tuner`](crate::Tuner) then open the
    /// device in processes of it, and survive a driver that crashes or hangs. A kernel that was being checked when an
    /// earlier process ended is checked there too.
    #[must_use]
    pub fn worker(mut self, program: impl Into<PathBuf>) -> Self {
        self.worker = Some(vec![program.into().into()]);
        self
    }

    /// With the command of these words as the worker, unless it cannot be started.
    #[cfg(feature = "cli")]
    pub(crate) fn worker_if_possible(self, words: Option<Vec<OsString>>) -> Self {
        Self { worker: words, can_work_alone: true, ..self }
    }

    /// Devices are those of another machine, which this shell command reaches by running `sextant worker` there, as
    /// `ssh board sextant worker` does. That must be of this version. The `reference` stays on this machine.
    #[must_use]
    pub fn remote(mut self, command: impl Into<String>) -> Self {
        self.remote = Some(command.into());
        self
    }

    /// How long a [worker](Self::worker) may take over one kernel before it is taken to hang: a minute by default, and
    /// a second more for every 50 million operations.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// As [`Device::open`].
    pub fn open(&self, name: &str) -> Result<Device> {
        Ok(Device(Target::open(name.parse()?, &self.settings()?)?))
    }

    /// As [`Device::open_default`].
    pub fn open_default(&self) -> Result<Device> {
        Ok(Device(Target::open(environment::device()?, &self.settings()?)?))
    }

    /// As [`Device::list`], in the [worker](Self::worker) if there is one.
    pub fn list(&self) -> Result<Vec<DeviceInfo>> {
        let info = |Listing { id, name, problem, details, .. }| DeviceInfo { id, name, problem, details };
        Ok(Lab::devices(&self.settings()?)?.into_iter().map(info).collect())
    }

    /// The device of this name, else the default, for trying kernels on.
    pub(crate) fn lab(&self, name: Option<&str>) -> Result<Lab> {
        let choice: Choice = name.map_or_else(environment::device, str::parse)?;
        Lab::open(choice, &self.settings()?)
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let threads = match self.threads {
            Some(0) => return Err(sextant_graph::Error::invalid("the number of threads must be at least 1")),
            Some(threads) => Some(threads),
            None => environment::threads()?,
        };
        let remote = |command| Ok::<_, Error>(RemoteCommand { command, silence: environment::remote_timeout()? });
        let remote = self.remote.clone().map(remote).transpose()?;
        let seat = Seat::own().filter(|seat| seat.local_ranks > 1 && remote.is_none());
        let (cache_dir, worker, patience) = (environment::cache_dir(), self.worker.clone(), self.timeout);
        Ok(Settings {
            threads: threads.or_else(|| seat.map(|seat| seat.threads())),
            local_rank: seat.map_or(0, |seat| seat.local_rank),
            remote,
            can_work_alone: self.can_work_alone,
            cache_dir,
            precision: self.precision.inner(),
            verify: self.verify,
            unchecked: false,
            worker,
            patience,
        })
    }
}

/// A device, or a driver that gave none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// As [`Device::open`] takes it.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// Why it cannot be used, if it cannot.
    pub problem: Option<Error>,
    /// Libraries, versions and sizes, by name, for people to read.
    pub details: Vec<(String, String)>,
}

impl DeviceInfo {
    /// Whether it has no [problem](Self::problem).
    pub fn usable(&self) -> bool {
        self.problem.is_none()
    }
}
