//! From what a user asks for to a [`Job`]: one file for each kind of run, with its defaults.

mod assumptions;
mod centroids;
mod classifier;
mod data_layers;
mod head;
mod imported;
mod own_loss;
mod scoring;
mod separation;
mod sequences;
mod solver_file;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use sextant_graph::{Error, Model, Result};

use crate::samples::Samples;
use crate::{Course, Job, Rules, Storage};
pub use classifier::fine_tune;
pub use own_loss::with_own_loss;
pub use scoring::Scoring;
pub use sequences::{score_sequences, with_sequences};
pub use solver_file::from_solver;

/// What the user has set. All that is not set is left to the kind of run.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Request {
    pub data: Option<Samples>,
    pub test_data: Option<Samples>,
    pub rules: Option<Rules>,
    pub learning_rate: Option<f64>,
    /// Where the run ends. It leaves the schedule as it is, so that a run which is resumed with a higher total gives
    /// the same weights as one that was never stopped.
    pub iterations: Option<u64>,
    /// The length that the run is planned for.
    pub epochs: Option<u64>,
    pub batch_size: Option<usize>,
    pub seed: Option<u64>,
    pub shuffle: Option<bool>,
    pub mirror: Option<bool>,
    pub test_interval: Option<u64>,
    pub report_interval: Option<u64>,
    pub checkpoint_interval: Option<u64>,
    pub patience: Option<u64>,
    pub keep_best: Option<bool>,
    pub output: Option<PathBuf>,
    /// Whether the output holds the checkpoint to go on from.
    pub resume: bool,
    pub resume_from: Option<PathBuf>,
    /// Whether a solver's snapshots are written.
    pub snapshots: bool,
    pub stop: Arc<AtomicBool>,
    pub save: Arc<AtomicBool>,
}

impl Request {
    /// The updates in an epoch of this many samples, as a fraction.
    fn per_epoch(&self, samples: usize, batch_size: usize, default: &Rules) -> f64 {
        let batches = self.rules.as_ref().unwrap_or(default).solver.batches;
        samples as f64 / batch_size.saturating_mul(batches).max(1) as f64
    }

    /// Lays what is set over a job that has the defaults.
    fn applied_to(&self, mut job: Job) -> Result<Job> {
        job.rules = self.rules.clone().unwrap_or(job.rules);
        if let Some(rate) = self.learning_rate {
            job.rules.rate = job.rules.rate.rebased(rate);
        }
        let default = job.course;
        job.course = Course {
            iterations: self.iterations.unwrap_or(default.iterations),
            seed: self.seed.unwrap_or(default.seed),
            test_interval: self.test_interval.unwrap_or(default.test_interval),
            report_interval: self.report_interval.or(default.report_interval),
            patience: self.patience.or(default.patience),
            keep_best: self.keep_best.unwrap_or(default.keep_best),
            stop: self.stop.clone(),
            save: self.save.clone(),
            ..default
        };
        let found = || self.output.clone().ok_or_else(|| Error::invalid("to resume, the run needs its output's path"));
        job.storage = Storage {
            output: self.output.clone(),
            interval: self.checkpoint_interval.unwrap_or(job.storage.interval),
            resume: self.resume_from.clone().map(Ok).or(self.resume.then(found)).transpose()?,
            snapshots: job.storage.snapshots,
        };
        if self.snapshots && job.storage.snapshots.is_none() {
            return Err(Error::invalid("only a run from a Caffe solver writes snapshots"));
        }
        Ok(job)
    }

    /// The training and test data, with named classes numbered alike: as the model has them, if it knows them all.
    fn numbered_data(&self, model: &Model) -> Result<(Option<Samples>, Option<Samples>)> {
        let known = |data: &Samples| data.numbered_as(if data.is_known_to(model) { &model.labels } else { &[] });
        let data = self.data.as_ref().map(known).transpose()?;
        let classes = data.as_ref().and_then(|data| data.set.classes()).unwrap_or(&model.labels);
        let test_data = self.test_data.as_ref().map(|test| test.numbered_as(classes)).transpose()?;
        test_data.iter().zip(&data).try_for_each(|(test, data)| test.set.check_columns(&data.set))?;
        Ok((data, test_data))
    }
}

/// The updates for some epochs.
fn updates(epochs: u64, per_epoch: f64) -> u64 {
    (epochs as f64 * per_epoch).ceil() as u64
}

/// For a run that has no solver file: a test after each epoch, but not more than about `MOST_TESTS` in all.
fn planned_course(iterations: u64, per_epoch: f64) -> Course {
    const MOST_TESTS: u64 = 100;
    const MOST_AVERAGED: u64 = 50;
    let epoch = updates(1, per_epoch).max(1);
    let test_interval = epoch.saturating_mul((iterations / epoch).div_ceil(MOST_TESTS).max(1));
    Course { iterations, test_interval, averaged: epoch.min(MOST_AVERAGED) as usize, ..Course::default() }
}

/// How many classes the heaviest loss has.
fn class_count(model: &Model, shapes: &[Vec<usize>]) -> Option<usize> {
    let readings = model.class_inputs(shapes).ok()?;
    readings.iter().rfind(|it| crate::measures::compares(&model.layers[it.layer.0])).map(|it| it.classes)
}
