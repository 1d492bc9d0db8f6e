//! `sextant test`.

use std::path::PathBuf;

use clap::Args;
use sextant::{Dataset, Device, Evaluation, Evaluator, internal};
use sextant_graph::layers::Op;
use sextant_graph::{Error, Result};

use crate::cli::options::{Globals, ImageOptions, ModelOptions};
use crate::cli::progress::{self, Unit};
use crate::cli::training::{DataOptions, words};
use crate::cli::{terminal, values};

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    model: ModelOptions,
    /// The names of the model's classes, one on each line, to match those of the data
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// IDX images, a folder with a sub-folder for each class, a list of images, .npz, CSV, LMDB or HDF5 [default: that
    /// of a Caffe net's data layers]
    #[arg(long, value_name = "DATA", help_heading = "Data")]
    data: Option<PathBuf>,
    /// The samples that are run at once
    #[arg(long, value_name = "N", help_heading = "Data", value_parser = values::positive)]
    batch_size: Option<usize>,
    #[command(flatten)]
    reading: DataOptions,
    #[command(flatten)]
    preprocessing: ImageOptions,
}

impl Test {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let mut model = self.model.load(globals)?;
        if internal::graph(&model).metadata.contains_key("speech") {
            return Err(Error::invalid("the model is a speech recogniser").with_help("use `sextant speech test`"));
        }
        self.labels.iter().try_for_each(|labels| model.load_labels(labels))?;
        if self.preprocessing.is_given() {
            self.preprocessing.apply(&mut model)?;
        }
        let mut evaluator = self.batch_size.into_iter().fold(Evaluator::new(&model), Evaluator::batch_size);
        if let Some(path) = &self.data {
            let has_ctc = internal::graph(&model).layers.iter().any(|layer| matches!(layer.op, Op::CtcLoss(_)));
            let reads_lines = has_ctc && model.alphabet().is_some();
            let data = if reads_lines { Dataset::open_lines(path)? } else { self.reading.open(path, true)? };
            evaluator = evaluator.data(&data);
        }
        print(&evaluate(evaluator, &globals.open_device()?)?, globals);
        Ok(())
    }
}

pub fn evaluate(evaluator: Evaluator, device: &Device) -> Result<Evaluation> {
    evaluator.run_with(device, progress::shared(Unit::Items("samples")))
}

pub fn print(evaluation: &Evaluation, globals: &Globals) {
    match globals.json {
        true => terminal::json(&words::evaluation_json(evaluation)),
        false => terminal::result(words::evaluation(evaluation)),
    }
}
