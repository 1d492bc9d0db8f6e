//! A training run that has started.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use sextant_graph::Error;
use sextant_train::{Run, Summary};

use super::{Ending, Evaluation, Event, History};
use crate::{Device, Model, Result, Tensor};

/// A model that is being trained on a device. [`Self::fit`] runs the loop, and [`Self::step`] serves one of your own.
pub struct TrainingRun(pub(crate) Run);

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Ready for inference, with its preprocessing and the names of its classes.
    pub model: Model,
    /// The updates in all, those before resuming included.
    pub iterations: u64,
    /// Why it ended.
    pub ending: Ending,
    /// The mean training loss of the latest updates; none before the first.
    pub loss: Option<f64>,
    /// How `model` did, for each test net. It is empty if those weights were not tested.
    pub tests: Vec<Evaluation>,
    /// Where the best weights are kept, the iteration that `model` is of.
    pub best_iteration: Option<u64>,
    /// How many different training samples could not be read.
    pub skipped: usize,
}

impl Outcome {
    /// The accuracy of the first of [`Self::tests`].
    pub fn accuracy(&self) -> Option<f64> {
        self.tests.first()?.accuracy
    }
}

impl TrainingRun {
    /// Trains on the data to the end. A loss that is not finite is an error, which names the step and the layer or the
    /// sample, and leaves the last checkpoint as it is.
    pub fn fit(&mut self) -> Result<Outcome> {
        self.fit_with(|_| ControlFlow::Continue(()))
    }

    /// As [`Self::fit`], telling `observer` what happens. If that breaks, the run saves and ends.
    pub fn fit_with(&mut self, mut observer: impl FnMut(Event<'_>) -> ControlFlow<()>) -> Result<Outcome> {
        let Summary { model, iterations, ending, loss, tests, best_iteration, skipped } = self.0.fit(&mut observer)?;
        Ok(Outcome {
            model: Model { graph: Arc::new(model) },
            iterations,
            ending,
            loss,
            tests,
            best_iteration,
            skipped,
        })
    }

    /// One update on these inputs, labels among them. Nothing is copied back from the device. If the solver
    /// [accumulates](crate::Solver::accumulate), the tensors hold all its batches, one after another.
    ///
    /// Each new set of shapes is planned once, which is slow, so pad batches to a few sizes. Under `mpirun`, each
    /// [rank](crate::rank) gives its own share of the batch.
    pub fn step(&mut self, inputs: &[(&str, Tensor)]) -> Result<()> {
        let (network, mut given) = (self.0.network(), BTreeMap::new());
        let names = || network.inputs.iter().map(|input| network.tensor_name(input.tensor));
        for (name, tensor) in inputs {
            let position = names().position(|input| input == *name).ok_or_else(|| {
                let help = format!("training takes `{}`", names().collect::<Vec<_>>().join("`, `"));
                Error::invalid(format!("the model has no input `{name}`")).with_help(help)
            })?;
            if given.insert(position, tensor.clone()).is_some() {
                return Err(Error::invalid(format!("the input `{name}` is given twice")));
            }
        }
        self.0.step_on(&given)
    }

    /// The loss of the last step, or in a run with a data set the mean of the latest; none before the first. It waits
    /// for the device.
    pub fn loss(&mut self) -> Result<Option<f64>> {
        self.0.loss()
    }

    /// The model as it is now, or at its best where that is kept.
    pub fn model(&mut self) -> Result<Model> {
        Ok(Model { graph: Arc::new(self.0.model()?) })
    }

    /// Writes [`Self::model`] as a `.sextant` file, with a checkpoint for
    /// [`Trainer::resume_from`](crate::Trainer::resume_from). Only [rank](crate::rank) 0 does.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.0.save(path.as_ref())
    }

    /// What it runs on.
    pub fn device(&self) -> Device {
        Device(self.0.target().clone())
    }

    /// The updates so far, those before resuming included.
    pub fn iteration(&self) -> u64 {
        self.0.iteration()
    }

    /// The updates after which [`Self::fit`] ends.
    pub fn iterations(&self) -> u64 {
        self.0.iterations()
    }

    /// The samples that one update takes.
    pub fn samples_per_iteration(&self) -> usize {
        self.0.samples_per_iteration()
    }

    /// The samples that it trains on, if it has a data set.
    pub fn samples_per_epoch(&self) -> Option<usize> {
        self.0.samples_per_epoch()
    }

    /// The reports and tests so far.
    pub fn history(&self) -> &History {
        self.0.history()
    }
}

impl fmt::Debug for TrainingRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TrainingRun({} on {}, after {})", self.0.network().name, self.device().id(), self.iteration())
    }
}
