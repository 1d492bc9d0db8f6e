//! Finding a model's fastest kernels.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use sextant_runtime::Lab;

use crate::{DeviceOptions, Model, Result};

/// Times each step's variants, and keeps the fastest that passes its check. The choices go to the cache, and devices
/// that are opened later use them.
///
/// It works in this process, unless the options name a [worker](DeviceOptions::worker).
pub struct Tuner {
    pub(crate) lab: Lab,
    budget: Duration,
    output: Option<PathBuf>,
    progress: Box<dyn Fn(usize, usize) + Send + Sync>,
}

impl Tuner {
    /// For the device of this name, else the one that [`Device::open_default`](crate::Device::open_default) takes.
    pub fn open(device: Option<&str>, options: &DeviceOptions) -> Result<Self> {
        let (budget, progress) = (Duration::from_secs(60), Box::new(|_, _| ()));
        Ok(Self { lab: options.lab(device)?, budget, output: None, progress })
    }

    /// The time after which no more variants are tried: a minute by default.
    #[must_use]
    pub fn budget(mut self, budget: Duration) -> Self {
        self.budget = budget;
        self
    }

    /// Also adds the model's kernels, verdicts and choices to this folder. Like devices that are given it as
    /// `SEXTANT_CACHE_DIR`, even read-only, start with nothing to compile or check.
    #[must_use]
    pub fn output(mut self, folder: impl Into<PathBuf>) -> Self {
        self.output = Some(folder.into());
        self
    }

    /// Tells `progress` how many parts of the work are done, and how many there are.
    #[must_use]
    pub fn progress(mut self, progress: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Tunes the model at the shapes that it states for its inputs. It needs no weights.
    pub fn run(&self, model: &Model) -> Result<Tuning> {
        let (graph, output) = (&model.graph, self.output.as_deref());
        Ok(Tuning(self.lab.tune(graph, &graph.default_shapes()?, self.budget, output, &*self.progress)?))
    }
}

impl fmt::Debug for Tuner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tuner({})", self.lab.description().id)
    }
}

/// What a [`Tuner`] gained. The times leave out any step that runs on the host.
#[derive(Clone, Debug)]
pub struct Tuning(pub(crate) sextant_runtime::Tuning);

impl Tuning {
    /// One run with the kernels that would have been used.
    pub fn before_ms(&self) -> f64 {
        self.0.before_ms
    }

    /// One run with those that are used from now on.
    pub fn after_ms(&self) -> f64 {
        self.0.after_ms
    }
}
