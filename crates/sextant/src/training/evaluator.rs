//! Scoring a model on a data set.

use std::fmt;

use sextant_train::jobs::Scoring;

use super::{Dataset, Evaluation};
use crate::{Device, Model, Result};

/// Scores a model by its own losses and metrics. One that has none is taken for a classifier, and any classifier also
/// gets its accuracy and top-5. Every sample counts once, whatever the batch size.
#[derive(Clone)]
#[must_use]
pub struct Evaluator(pub(crate) Scoring);

impl Evaluator {
    /// For this model, with the preprocessing that it has.
    pub fn new(model: &Model) -> Self {
        Self(Scoring { model: (*model.graph).clone(), ..Scoring::default() })
    }

    /// What it is scored on. Named classes are numbered as the model has them. Only a Caffe net with data layers for
    /// the TEST phase needs none.
    pub fn data(self, data: &Dataset) -> Self {
        Self(Scoring { data: Some(data.0.clone()), ..self.0 })
    }

    /// The samples in a batch.
    pub fn batch_size(self, samples: usize) -> Self {
        Self(Scoring { batch_size: Some(samples), ..self.0 })
    }

    /// Scores no more than this many first batches.
    pub fn batches(self, batches: u64) -> Self {
        Self(Scoring { batches: Some(batches), ..self.0 })
    }

    /// Scores the model.
    pub fn run(&self, device: &Device) -> Result<Evaluation> {
        self.run_with(device, |_, _| ())
    }

    /// As [`Self::run`], telling `progress` the samples so far and in all.
    pub fn run_with(&self, device: &Device, mut progress: impl FnMut(usize, usize)) -> Result<Evaluation> {
        Ok(self.0.run(device.0.fork(), &mut progress)?)
    }
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Evaluator({})", self.0.model.name)
    }
}
