//! `sextant speech`.

mod recognize;
mod train;

use clap::{Args, Subcommand};
use sextant_graph::Result;

use crate::cli::options::Globals;

#[derive(Args)]
pub struct Speech {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Train a recogniser on recordings and their transcripts
    Train(train::Train),
    /// Measure a recogniser's character and word error on a list
    Test(recognize::Test),
    /// Write down what recordings say
    Transcribe(recognize::Transcribe),
}

impl Speech {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        match &self.action {
            Action::Train(train) => crate::cli::together::execute(|| train.execute(globals)),
            Action::Test(test) => test.execute(globals),
            Action::Transcribe(transcribe) => transcribe.execute(globals),
        }
    }
}
