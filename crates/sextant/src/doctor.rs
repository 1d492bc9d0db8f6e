//! Checking every kernel on a device.

use std::fmt;
use std::io::Read;
use std::path::Path;

use sextant_graph::{Error, ErrorKind};
use sextant_runtime::{Finding, Lab};

use crate::{DeviceOptions, Result};

/// The largest saved step that is read.
const MAX_FILE_BYTES: u64 = 2 << 30;

/// Holds every variant of every kernel against the reference, on one list of cases.
///
/// It works in this process, unless the options name a [worker](DeviceOptions::worker).
///
/// ```
/// let doctor = sextant::Doctor::open(Some("cpu"), &sextant::DeviceOptions::new())?;
/// let diagnosis = doctor.only("softmax").run()?;
/// assert!(diagnosis.passed() > 0 && diagnosis.failures().is_empty());
/// # Ok::<(), sextant::Error>(())
/// ```
pub struct Doctor {
    pub(crate) lab: Lab,
    only: String,
    quick: bool,
    progress: Box<dyn Fn(usize, usize) + Send + Sync>,
}

impl Doctor {
    /// For the device of this name, else the one that [`Device::open_default`](crate::Device::open_default) takes.
    pub fn open(device: Option<&str>, options: &DeviceOptions) -> Result<Self> {
        Ok(Self { lab: options.lab(device)?, only: String::new(), quick: false, progress: Box::new(|_, _| ()) })
    }

    /// Keeps to the cases whose names contain `text`.
    #[must_use]
    pub fn only(mut self, text: &str) -> Self {
        text.clone_into(&mut self.only);
        self
    }

    /// Whether each step gets only its first variant, and any other variant is tried once.
    #[must_use]
    pub fn quick(mut self, quick: bool) -> Self {
        self.quick = quick;
        self
    }

    /// Tells `progress` how many kernels are done, and how many there are.
    #[must_use]
    pub fn progress(mut self, progress: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Tries the cases. A kernel that fails is no error: it is in the diagnosis.
    pub fn run(&self) -> Result<Diagnosis> {
        Ok(Diagnosis { found: self.lab.diagnose(&self.only, self.quick, &*self.progress)? })
    }

    /// Tries every variant on a step that a comparison saved, with its real inputs, as the only case.
    pub fn replay(&self, path: impl AsRef<Path>) -> Result<Diagnosis> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| Error::io("read", path, cause))? as u64 > MAX_FILE_BYTES {
            return Err(Error::new(ErrorKind::Limit, "a saved step may have 2 GiB at most").in_file(path));
        }
        let in_file = |error: Error| if error.kind() == ErrorKind::Device { error } else { error.in_file(path) };
        Ok(Diagnosis { found: self.lab.diagnose_saved(&bytes, &*self.progress).map_err(in_file)? })
    }
}

impl fmt::Debug for Doctor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Doctor({})", self.lab.description().id)
    }
}

/// What a [`Doctor`] found.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub(crate) found: sextant_runtime::Diagnosis,
}

impl Diagnosis {
    /// How many cases had no kernel fail.
    pub fn passed(&self) -> usize {
        self.found.cases.len() - self.failed()
    }

    /// How many had one fail, or were cut short because the driver kept hanging.
    pub fn failed(&self) -> usize {
        self.found.failed()
    }

    /// Each kernel that failed, by case.
    pub fn failures(&self) -> Vec<KernelFailure> {
        let failure = |trial: &sextant_runtime::Trial| {
            let Finding::Failed(reason) = &trial.finding else { return None };
            let (case, step) = (self.found.cases[trial.case].clone(), trial.step.clone());
            let (variant, source) = (trial.variant.clone(), trial.source.clone());
            Some(KernelFailure { case, step, variant, reason: reason.clone(), source })
        };
        self.found.trials.iter().filter_map(failure).collect()
    }
}

/// One variant that failed on one step. The texts are for people to read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelFailure {
    /// The case's name.
    pub case: String,
    /// What the step computes.
    pub step: String,
    /// The kernel's name.
    pub variant: String,
    /// What it did.
    pub reason: String,
    /// Its text, for the first few on a device that compiles.
    pub source: Option<String>,
}
