//! Scoring a model on a data set.

use std::fmt;

use sextant_train::jobs::{self, Scoring};

use super::sequences::{SequenceSet, stand_ins};
use super::{Dataset, Evaluation};
use crate::{Device, Model, Result};

/// Scores a model by its own losses and metrics. One that has none is taken for a classifier, and any classifier also
/// gets its accuracy and top-5. Every sample counts once, whatever the batch size.
///
/// On [sequences](Dataset::from_sequences) it gives the loss and the error rates of all samples, and chooses the batches.
#[derive(Clone)]
#[must_use]
pub struct Evaluator {
    pub(crate) scoring: Scoring,
    sequences: Option<SequenceSet>,
}

impl Evaluator {
    /// For this model, with the preprocessing that it has.
    pub fn new(model: &Model) -> Self {
        Self { scoring: Scoring { model: (*model.graph).clone(), ..Scoring::default() }, sequences: None }
    }

    /// What it is scored on. Named classes are numbered as the model has them. Only a Caffe net with data layers for
    /// the TEST phase needs none.
    pub fn data(self, data: &Dataset) -> Self {
        Self { scoring: Scoring { data: data.fixed(), ..self.scoring }, sequences: data.sequences() }
    }

    /// The samples in a batch.
    pub fn batch_size(mut self, samples: usize) -> Self {
        self.scoring.batch_size = Some(samples);
        self
    }

    /// Scores no more than this many first batches.
    pub fn batches(mut self, batches: u64) -> Self {
        self.scoring.batches = Some(batches);
        self
    }

    /// Scores the model.
    pub fn run(&self, device: &Device) -> Result<Evaluation> {
        self.run_with(device, |_, _| ())
    }

    /// As [`Self::run`], telling `progress` the samples so far and in all.
    pub fn run_with(&self, device: &Device, mut progress: impl FnMut(usize, usize)) -> Result<Evaluation> {
        let Some(set) = &self.sequences else { return self.scoring.run(device.0.fork(), &mut progress) };
        let model = Model { graph: self.scoring.model.clone().into() };
        let alphabet = if set.has_texts() { model.required_alphabet()?.0 } else { stand_ins(&model)? };
        let data = set.prepared(&model, &alphabet)?;
        jobs::score_sequences(self.scoring.model.clone(), &alphabet, data, device.0.fork(), &mut progress)
    }
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Evaluator({})", self.scoring.model.name)
    }
}
