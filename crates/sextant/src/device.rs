//! Choosing what a model runs on.

use std::fmt;

use sextant_runtime::{Listing, Settings, Target};

use crate::{Error, Result, environment};

/// An open CPU or GPU. Clones share it, and so may any number of models.
#[derive(Clone)]
pub struct Device(pub(crate) Target);

impl Device {
    /// Opens `auto`, `cpu`, `cuda`, `cuda:N`, `opencl`, `opencl:N` or `reference`. `auto` takes a GPU that works, else
    /// the CPU; no other name ever falls back.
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

    /// As [`Device::open`].
    pub fn open(&self, name: &str) -> Result<Device> {
        Ok(Device(Target::open(name.parse()?, &self.settings()?)?))
    }

    /// As [`Device::open_default`].
    pub fn open_default(&self) -> Result<Device> {
        Ok(Device(Target::open(environment::device()?, &self.settings()?)?))
    }

    /// As [`Device::list`].
    pub fn list(&self) -> Result<Vec<DeviceInfo>> {
        let info = |Listing { id, name, problem, details }| DeviceInfo {
            id,
            name,
            problem: problem.map(Error::from),
            details,
        };
        Ok(sextant_runtime::devices(&self.settings()?).into_iter().map(info).collect())
    }

    fn settings(&self) -> Result<Settings> {
        let threads = match self.threads {
            Some(0) => return Err(sextant_graph::Error::invalid("the number of threads must be at least 1").into()),
            Some(threads) => Some(threads),
            None => environment::threads()?,
        };
        Ok(Settings { threads, cache_dir: environment::cache_dir() })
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
