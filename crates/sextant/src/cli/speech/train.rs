//! `sextant speech train`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use sextant::speech::{Features, Trainer};
use sextant_graph::Result;

use crate::cli::options::Globals;
use crate::cli::progress::{self, Unit};
use crate::cli::training::signals::{Effect, Signals};
use crate::cli::training::{self, words};
use crate::cli::values;

#[derive(Args)]
pub struct Train {
    /// TSV, CSV or JSON Lines, with a recording's path (from the list's folder) and its transcript on each line
    list: PathBuf,
    /// The .sextant file for the recogniser and its checkpoint. The log and the page of curves go beside it
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// A list to test on after each epoch [default: a twentieth of LIST, if that has 200 recordings]
    #[arg(long, value_name = "LIST")]
    test_data: Option<PathBuf>,
    /// A recogniser to start from, with its sizes and features; the alphabet may differ
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Go on from the checkpoint in --output
    #[arg(long)]
    resume: bool,
    /// The passes over the data in all; may be raised with --resume [default: 40, or more for a short list]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    epochs: Option<usize>,
    /// The recordings of one batch [default: 4 to 32, by their number and length]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    batch_size: Option<usize>,
    /// The highest rate of the schedule [default: up to 0.004, by the sizes of the network and the batch]
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = values::rate)]
    learning_rate: Option<f64>,
    /// The updates between checkpoints, besides one about every minute
    #[arg(long, value_name = "N", value_parser = values::positive)]
    checkpoint_interval: Option<usize>,
    /// The most memory that features are kept in; other recordings are read for each epoch [default: 1024]
    #[arg(long, value_name = "MIB")]
    cache: Option<usize>,
    #[command(flatten)]
    network: Network,
}

#[derive(Clone, Copy, ValueEnum)]
enum FeatureKind {
    Mel,
    Spectrogram,
}

#[derive(Args)]
#[command(next_help_heading = "The network, whose sizes by default grow with the hours of speech")]
struct Network {
    /// What it is given of the sound [default: mel]
    #[arg(long, value_name = "KIND")]
    features: Option<FeatureKind>,
    /// The number of convolutions
    #[arg(long, value_name = "N", value_parser = values::positive)]
    conv_layers: Option<usize>,
    /// The channels of each
    #[arg(long, value_name = "N", value_parser = values::positive)]
    conv_channels: Option<usize>,
    /// Use Deep Speech 2's filters, which slide along frequency as well as time
    #[arg(long)]
    conv_2d: bool,
    /// The number of bidirectional GRU layers
    #[arg(long, value_name = "N", value_parser = values::positive)]
    rnn_layers: Option<usize>,
    /// The units in each direction of each
    #[arg(long, value_name = "N", value_parser = values::positive)]
    rnn_size: Option<usize>,
}

impl Network {
    fn apply(&self, mut trainer: Trainer) -> Trainer {
        let features = self.features.map(|kind| match kind {
            FeatureKind::Mel => Features::Mel,
            FeatureKind::Spectrogram => Features::Spectrogram,
        });
        trainer = features.into_iter().fold(trainer, Trainer::features);
        trainer = self.conv_layers.into_iter().fold(trainer, Trainer::conv_layers);
        trainer = self.conv_channels.into_iter().fold(trainer, Trainer::conv_channels);
        trainer = self.conv_2d.then_some(true).into_iter().fold(trainer, Trainer::conv_2d);
        trainer = self.rnn_layers.into_iter().fold(trainer, Trainer::rnn_layers);
        self.rnn_size.into_iter().fold(trainer, Trainer::rnn_size)
    }
}

impl Train {
    fn trainer(&self, globals: &Globals) -> Trainer {
        let count = |count: Option<usize>| count.map(|count| count as u64).into_iter();
        let mut trainer = self.network.apply(Trainer::new(&self.list).output(&self.output).resume(self.resume));
        trainer = self.test_data.iter().fold(trainer, Trainer::test_data);
        trainer = self.weights.iter().fold(trainer, Trainer::weights);
        trainer = count(self.epochs).fold(trainer, Trainer::epochs);
        trainer = self.batch_size.into_iter().fold(trainer, Trainer::batch_size);
        trainer = self.learning_rate.into_iter().fold(trainer, Trainer::learning_rate);
        trainer = count(self.checkpoint_interval).fold(trainer, Trainer::checkpoint_interval);
        trainer = self.cache.map(|size| size.saturating_mul(1 << 20)).into_iter().fold(trainer, Trainer::cache_bytes);
        globals.seed.into_iter().fold(trainer, Trainer::seed)
    }

    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let signals = Signals::install(Effect::Stop, None)?;
        let trainer = self.trainer(globals).stop_flag(signals.stop.clone());
        let run = trainer.start_with(&globals.open_device()?, progress::shared(Unit::Items("recordings")))?;
        signals.protect();
        training::finish(run, &self.output, globals, |outcome, device| {
            words::with_error_rates(words::outcome_json(outcome, device), outcome.tests.first())
        })
    }
}
