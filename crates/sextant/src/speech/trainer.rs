//! Saying what a recogniser is to learn from, and how.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use sextant_runtime::Ranks;
use sextant_train::Run;
use sextant_train::speech::{Order, job};

use crate::{Device, Outcome, Result, TrainingRun};

/// What a recogniser is given of every 10 ms of sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Features {
    /// The logarithms of 40 mel bands.
    Mel,
    /// The logarithm of the power at each frequency.
    Spectrogram,
}

/// The settings of a run that trains a recogniser. All that is not set follows from the recordings.
#[derive(Clone, Debug)]
#[must_use]
pub struct Trainer(Order);

impl Trainer {
    /// To learn from a list of recordings and their transcripts: TSV, CSV or JSON Lines.
    pub fn new(list: impl Into<PathBuf>) -> Self {
        Self(Order { list: list.into(), ..Order::default() })
    }

    fn with(mut self, change: impl FnOnce(&mut Order)) -> Self {
        change(&mut self.0);
        self
    }

    /// The list that it is tested on after each epoch. Without one, some recordings are held out.
    pub fn test_data(self, list: impl Into<PathBuf>) -> Self {
        self.with(|order| order.test_list = Some(list.into()))
    }

    /// Starts from the recogniser in a `.sextant` file, with its sizes and features. The alphabet may differ.
    pub fn weights(self, path: impl Into<PathBuf>) -> Self {
        self.with(|order| order.weights = Some(path.into()))
    }

    /// The passes over the data. A resumed run may have more than at first.
    pub fn epochs(self, epochs: u64) -> Self {
        self.with(|order| order.request.epochs = Some(epochs))
    }

    /// The recordings in a batch.
    pub fn batch_size(self, samples: usize) -> Self {
        self.with(|order| order.request.batch_size = Some(samples))
    }

    /// The highest rate of the schedule.
    pub fn learning_rate(self, rate: f64) -> Self {
        self.with(|order| order.request.learning_rate = Some(rate))
    }

    /// Decides the first weights, the order of the data, its augmentation and dropout. A resumed run keeps its own.
    pub fn seed(self, seed: u64) -> Self {
        self.with(|order| order.request.seed = Some(seed))
    }

    /// Mel bands, unless this says otherwise.
    pub fn features(self, features: Features) -> Self {
        self.with(|order| order.spectrogram = Some(features == Features::Spectrogram))
    }

    /// The number of convolutions.
    pub fn conv_layers(self, layers: usize) -> Self {
        self.with(|order| order.sizes.conv_layers = Some(layers))
    }

    /// The channels of each convolution.
    pub fn conv_channels(self, channels: usize) -> Self {
        self.with(|order| order.sizes.conv_channels = Some(channels))
    }

    /// Whether the filters slide along frequency as well as time, and are as large as Deep Speech 2's.
    pub fn conv_2d(self, is_2d: bool) -> Self {
        self.with(|order| order.sizes.conv_2d = Some(is_2d))
    }

    /// The number of bidirectional GRU layers.
    pub fn rnn_layers(self, layers: usize) -> Self {
        self.with(|order| order.sizes.rnn_layers = Some(layers))
    }

    /// The units in each direction of each of those.
    pub fn rnn_size(self, units: usize) -> Self {
        self.with(|order| order.sizes.rnn_size = Some(units))
    }

    /// The most memory that features are kept in, instead of 1 GiB. Recordings beyond it are read for each epoch.
    pub fn cache_bytes(self, bytes: usize) -> Self {
        self.with(|order| order.cache_bytes = Some(bytes))
    }

    /// The `.sextant` file that holds the recogniser and its checkpoint: about once a minute, on a stop, and at the end.
    pub fn output(self, path: impl Into<PathBuf>) -> Self {
        self.with(|order| order.request.output = Some(path.into()))
    }

    /// The updates between further checkpoints.
    pub fn checkpoint_interval(self, iterations: u64) -> Self {
        self.with(|order| order.request.checkpoint_interval = Some(iterations))
    }

    /// Whether the run goes on from the checkpoint in its [output](Self::output).
    pub fn resume(self, resume: bool) -> Self {
        self.with(|order| order.request.resume = resume)
    }

    /// Once this is set, as by a handler of Ctrl-C, the run saves and ends.
    pub fn stop_flag(self, flag: Arc<AtomicBool>) -> Self {
        self.with(|order| order.request.stop = flag)
    }

    /// Reads and checks every recording, and gives a run that has taken no step yet.
    pub fn start(&self, device: &Device) -> Result<TrainingRun> {
        self.start_with(device, |_, _| ())
    }

    /// As [`Self::start`], telling `progress` the recordings that are read so far, and those in all.
    pub fn start_with(&self, device: &Device, mut progress: impl FnMut(usize, usize)) -> Result<TrainingRun> {
        let ranks = Ranks::join()?;
        let job = job(&self.0, &mut progress).map_err(|error| ranks.concede(error))?;
        Ok(TrainingRun(Run::new(job, device.0.fork(), ranks)?))
    }

    /// Starts, and trains to the end. The outcome's model is for [`Recognizer::new`](super::Recognizer::new).
    pub fn fit(&self, device: &Device) -> Result<Outcome> {
        self.start(device)?.fit()
    }
}
