//! What a run reports, and keeps for its curves. The public API offers these types as they are.

use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize};

/// The most entries in a list of the history.
const MAX_HISTORY: usize = 2000;

/// JSON has null for a number that is not finite.
fn number<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::NAN))
}

/// The mean of one of a network's losses or metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Metric {
    /// That of its tensor.
    pub name: String,
    /// Before it is weighted.
    #[serde(deserialize_with = "number")]
    pub value: f64,
    /// What it counts for in the loss; 0 for what is only reported.
    pub loss_weight: f64,
}

/// How training is going.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Progress {
    /// The updates so far.
    pub iteration: u64,
    /// The passes over the data set so far, where there is one.
    pub epoch: Option<f64>,
    /// The mean of the latest updates' losses.
    #[serde(deserialize_with = "number")]
    pub loss: f64,
    /// On the batches since the last report, if the network measures it.
    pub accuracy: Option<f64>,
    /// On the batches since the last report.
    pub metrics: Vec<Metric>,
    /// That of the latest update.
    #[serde(rename = "rate")]
    pub learning_rate: f64,
    /// Since the last report, without the time for tests and checkpoints.
    #[serde(deserialize_with = "number")]
    pub samples_per_second: f64,
    /// How many different samples could not be read, since this process started.
    pub skipped: usize,
    /// The time that the run has taken, with that before it was resumed.
    pub seconds: f64,
}

/// How a model did on a data set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evaluation {
    /// In training, the updates before it.
    pub iteration: u64,
    /// Which of a Caffe solver's test nets it is of, from 0.
    pub net: usize,
    /// The samples that were scored.
    pub count: usize,
    /// The samples that could not be read.
    pub skipped: usize,
    /// The weighted sum of the losses, if there are any.
    pub loss: Option<f64>,
    /// The share of labels that had the best score.
    pub accuracy: Option<f64>,
    /// The share that were among the best five, if that was measured.
    pub top5: Option<f64>,
    /// Of a model that gives text, the character error rate: edits for each character of the true text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cer: Option<f64>,
    /// The word error rate, in the same way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wer: Option<f64>,
    /// Each loss and metric.
    pub metrics: Vec<Metric>,
}

impl Evaluation {
    /// What early stopping and its kin want to fall.
    pub(crate) fn badness(&self) -> f64 {
        self.loss.or(self.accuracy.map(|accuracy| 1.0 - accuracy)).or(self.cer).unwrap_or(f64::NAN)
    }
}

/// The reports of a run from its first iteration, also after it was resumed. A long list is thinned out.
///
/// With `serde`, it and its parts take the form that they have in a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct History {
    /// The oldest first.
    pub progress: Vec<Progress>,
    /// The oldest first.
    pub tests: Vec<Evaluation>,
}

impl History {
    pub(crate) fn add_progress(&mut self, progress: Progress) {
        self.progress.push(progress);
        thin(&mut self.progress, |one| one.iteration);
    }

    pub(crate) fn add_test(&mut self, test: Evaluation) {
        self.tests.push(test);
        thin(&mut self.tests, |one| one.iteration);
    }
}

/// Leaves at most about half of a full list, evenly spread over the iterations. Entries of one iteration stay together.
fn thin<T>(list: &mut Vec<T>, iteration: impl Fn(&T) -> u64) {
    let Some(last) = list.last().filter(|_| list.len() > MAX_HISTORY).map(&iteration) else { return };
    let together = list.chunk_by(|a, b| iteration(a) == iteration(b)).map(<[T]>::len).max().unwrap_or(1);
    // One stays in each stretch of a power of two, so that thinning again widens no gap more than another.
    let gap = last.div_ceil((MAX_HISTORY / 2 / together).max(1) as u64).checked_next_power_of_two().unwrap_or(u64::MAX);
    let mut kept = None;
    list.retain(|one| {
        let at = iteration(one);
        let stays = at == last || kept.is_none_or(|kept: u64| at == kept || at / gap != kept / gap);
        kept = if stays { Some(at) } else { kept };
        stays
    });
}

/// What happens in a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// This many updates have been given to the device. Nothing is read from it for this.
    Step(u64),
    /// Figures were read.
    Progress(&'a Progress),
    /// A test begins, of the test net with this number.
    Testing(usize),
    /// A test ended.
    Test(&'a Evaluation),
    /// A checkpoint or a snapshot was written.
    Saved(&'a Path),
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It took all its iterations.
    Finished,
    /// The observer or the stop flag asked for it.
    Stopped,
    /// Early stopping: the test loss no longer fell.
    Stalled,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_stays_short_and_evenly_spread() {
        let mut history = History::default();
        for (iteration, net) in (0..20_000).flat_map(|iteration| [(iteration, 0), (iteration, 1)]) {
            history.add_test(Evaluation { iteration, net, ..Evaluation::default() });
        }
        let tests = &history.tests;
        assert!(tests.len() <= MAX_HISTORY && tests[0].iteration == 0 && tests[tests.len() - 1].iteration == 19_999);
        assert!(tests.chunks(2).all(|pair| pair[0].iteration == pair[1].iteration));
        assert!(tests.windows(2).all(|pair| pair[1].iteration - pair[0].iteration < 100));
    }
}
