//! A report or a test, in the one form that the log and the page take.

use sextant::{Evaluation, History, Metric, Progress};

/// The names of [`Row::figures`].
pub const FIGURES: [&str; 8] =
    ["epoch", "seconds", "loss", "accuracy", "top5", "learning_rate", "samples_per_second", "skipped"];

#[derive(Clone, Default)]
pub struct Row {
    pub iteration: u64,
    /// None for a report of training.
    pub test_net: Option<usize>,
    pub epoch: Option<f64>,
    pub seconds: Option<f64>,
    pub loss: Option<f64>,
    pub accuracy: Option<f64>,
    pub top5: Option<f64>,
    /// Also among `outputs`, as is `wer`.
    pub cer: Option<f64>,
    pub wer: Option<f64>,
    pub rate: Option<f64>,
    pub samples_per_second: Option<f64>,
    pub skipped: Option<f64>,
    /// The network's own losses and metrics, by name.
    pub outputs: Vec<(String, f64)>,
}

fn outputs(metrics: &[Metric]) -> Vec<(String, f64)> {
    metrics.iter().map(|metric| (metric.name.clone(), metric.value)).collect()
}

impl From<&Progress> for Row {
    fn from(progress: &Progress) -> Self {
        Self {
            iteration: progress.iteration,
            epoch: progress.epoch,
            seconds: Some(progress.seconds),
            loss: Some(progress.loss),
            accuracy: progress.accuracy,
            rate: Some(progress.learning_rate),
            samples_per_second: Some(progress.samples_per_second),
            skipped: Some(progress.skipped as f64),
            outputs: outputs(&progress.metrics),
            ..Self::default()
        }
    }
}

impl From<&Evaluation> for Row {
    fn from(test: &Evaluation) -> Self {
        Self {
            iteration: test.iteration,
            test_net: Some(test.net),
            loss: test.loss,
            accuracy: test.accuracy,
            top5: test.top5,
            cer: test.cer,
            wer: test.wer,
            skipped: Some(test.skipped as f64),
            outputs: outputs(&test.metrics),
            ..Self::default()
        }
    }
}

impl Row {
    /// In the order that they came.
    pub fn all(history: &History) -> Vec<Self> {
        let mut rows: Vec<_> =
            history.progress.iter().map(Self::from).chain(history.tests.iter().map(Self::from)).collect();
        rows.sort_by_key(|row| (row.iteration, row.test_net));
        rows
    }

    /// `train`, `test`, and for further test nets `test1`, `test2` and so on.
    pub fn phase(&self) -> String {
        match self.test_net {
            None => "train".to_owned(),
            Some(0) => "test".to_owned(),
            Some(net) => format!("test{net}"),
        }
    }

    pub fn figures(&self) -> [Option<f64>; FIGURES.len()] {
        [
            self.epoch,
            self.seconds,
            self.loss,
            self.accuracy,
            self.top5,
            self.rate,
            self.samples_per_second,
            self.skipped,
        ]
    }
}
