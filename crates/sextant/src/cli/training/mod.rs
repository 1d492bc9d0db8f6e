//! `sextant train`.

pub mod chart;
mod log;
mod page;
pub mod record;
mod row;
pub mod signals;
pub mod words;

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::Value;
use sextant::{Dataset, DatasetOptions, Ending, Event, Model, Outcome, Trainer, TrainingRun, internal};
use sextant_formats::caffe::solver::read_solver;
use sextant_graph::{Error, Result};

use crate::cli::options::{self, Globals, ImageOptions};
use crate::cli::progress::{Progress, Unit};
use crate::cli::values::{self, Shape};
use crate::cli::{gpus, terminal};
use signals::{Effect, Signals};

#[derive(Args)]
#[command(override_usage = "sextant train [OPTIONS] --solver <FILE> --output <FILE>\n       \
                            sextant train [OPTIONS] <MODEL> --train-data <DATA> --output <FILE>")]
pub struct Train {
    /// A classifier to fine-tune, or to train if it has no weights: a .sextant, an .onnx, a .prototxt or a built-in
    /// network
    #[arg(required_unless_present = "solver")]
    model: Option<PathBuf>,
    /// A Caffe solver, which names its nets
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "shapes"])]
    solver: Option<PathBuf>,
    /// The .sextant file for the model and its checkpoint. The log and the page of curves go beside it
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// Go on from the checkpoint in --output
    #[arg(long)]
    resume: bool,
    /// A .caffemodel, .safetensors or .sextant file to start from; may be repeated, and the last prevails
    #[arg(long, value_name = "FILE")]
    weights: Vec<PathBuf>,
    /// Start from random weights, even if MODEL has its own
    #[arg(long, conflicts_with_all = ["weights", "solver"])]
    random_weights: bool,
    /// An input's shape, such as data=1x3x224x224; may be repeated
    #[arg(long = "shape", value_name = "NAME=SHAPE", value_parser = values::shape)]
    shapes: Vec<Shape>,
    /// IDX images, a folder with a sub-folder for each class, a list of images, .npz, CSV, LMDB or HDF5
    #[arg(long, value_name = "DATA", help_heading = "Data")]
    train_data: Option<PathBuf>,
    /// The same, to test on
    #[arg(long, value_name = "DATA", help_heading = "Data")]
    test_data: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
    #[command(flatten)]
    course: Course,
    #[command(flatten)]
    preprocessing: ImageOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Data")]
pub struct DataOptions {
    /// The column of a CSV file that holds the labels
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// The folder that the paths in a list of images start from [default: the list's own]
    #[arg(long, value_name = "FOLDER")]
    data_root: Option<PathBuf>,
}

impl DataOptions {
    pub fn open(&self, path: &Path, is_test: bool) -> Result<Dataset> {
        let options = self.label_column.iter().fold(DatasetOptions::new().test(is_test), DatasetOptions::label_column);
        self.data_root.iter().fold(options, DatasetOptions::root).open(path)
    }
}

#[derive(Args)]
#[command(next_help_heading = "The course of training, over the solver's or the defaults")]
struct Course {
    /// The updates in all, with those before a --resume
    #[arg(long, value_name = "N")]
    max_iter: Option<u64>,
    /// The same, as passes over the data
    #[arg(long, value_name = "N", conflicts_with = "max_iter", value_parser = values::positive)]
    epochs: Option<usize>,
    /// The samples of one batch
    #[arg(long, value_name = "N", value_parser = values::positive)]
    batch_size: Option<usize>,
    /// The rate before its schedule
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = values::rate)]
    learning_rate: Option<f64>,
    /// The updates between tests
    #[arg(long, value_name = "N", value_parser = values::positive)]
    test_interval: Option<usize>,
    /// The updates between checkpoints
    #[arg(long, value_name = "N", value_parser = values::positive)]
    checkpoint_interval: Option<usize>,
    /// End once more than this many tests in a row gave no lower loss
    #[arg(long, value_name = "TESTS")]
    early_stopping: Option<u64>,
    /// End with the weights that had the lowest test loss, and not the last
    #[arg(long)]
    keep_best: bool,
    /// Never flip a picture left to right, as is best for text and arrows
    #[arg(long)]
    no_mirror: bool,
}

impl Course {
    fn apply(&self, mut trainer: Trainer) -> Trainer {
        let count = |count: Option<usize>| count.map(|count| count as u64).into_iter();
        trainer = self.max_iter.into_iter().fold(trainer, Trainer::iterations);
        trainer = count(self.epochs).fold(trainer, Trainer::epochs);
        trainer = self.batch_size.into_iter().fold(trainer, Trainer::batch_size);
        trainer = self.learning_rate.into_iter().fold(trainer, Trainer::learning_rate);
        trainer = count(self.test_interval).fold(trainer, Trainer::test_interval);
        trainer = count(self.checkpoint_interval).fold(trainer, Trainer::checkpoint_interval);
        trainer = self.early_stopping.into_iter().fold(trainer, Trainer::early_stopping);
        trainer = self.keep_best.then_some(true).into_iter().fold(trainer, Trainer::keep_best);
        self.no_mirror.then_some(false).into_iter().fold(trainer, Trainer::mirror)
    }
}

impl Train {
    fn model(&self, source: &Path) -> Result<Model> {
        let mut model = options::open_model(source, self.weights.is_empty() && !self.random_weights)?;
        options::set_shapes(&mut model, &self.shapes)?;
        if self.preprocessing.is_given() {
            self.preprocessing.apply(&mut model)?;
        }
        Ok(model)
    }

    fn trainer_for_solver(&self, path: &Path) -> Result<Trainer> {
        let mut solver = read_solver(path)?;
        let tests = solver.tests.iter_mut().map(|test| &mut test.net);
        for net in tests.chain([&mut solver.train]).rev().filter(|_| self.preprocessing.is_given()) {
            if let Some(layer) = net.data.iter().find(|layer| layer.batch_size.is_some()) {
                let message = format!("the image flags do not apply, because layer `{}` prepares the data", layer.name);
                return Err(Error::invalid(message).at(layer.origin.clone()).with_help("change its `transform_param`"));
            }
            let mut model = internal::model(&net.model, &[])?;
            self.preprocessing.apply(&mut model)?;
            net.model = internal::graph(&model).clone();
        }
        Ok(internal::trainer(solver))
    }

    fn trainer(&self, globals: &Globals) -> Result<Trainer> {
        let mut trainer = match &self.solver {
            Some(solver) => self.trainer_for_solver(solver)?,
            None => Trainer::fine_tune(&self.model(self.model.as_deref().unwrap_or(Path::new("")))?),
        };
        if let Some(path) = &self.train_data {
            trainer = trainer.data(&self.data.open(path, false)?);
        }
        if let Some(path) = &self.test_data {
            trainer = trainer.test_data(&self.data.open(path, true)?);
        }
        trainer = self.weights.iter().fold(self.course.apply(trainer), Trainer::weights);
        Ok(globals.seed.into_iter().fold(trainer, Trainer::seed).output(&self.output).resume(self.resume))
    }

    fn spare_the_data(&self) -> Result<()> {
        let Ok(output) = self.output.canonicalize() else { return Ok(()) };
        if self.train_data.iter().chain(&self.test_data).any(|data| data.canonicalize().is_ok_and(|it| it == output)) {
            let error = Error::invalid("the output would replace the data").in_file(&self.output);
            return Err(error.with_help("name another file, such as model.sextant"));
        }
        Ok(())
    }

    pub fn execute(&self, globals: &Globals) -> Result<()> {
        self.spare_the_data()?;
        sextant_train::check_extension(&self.output)?;
        let signals = Signals::install(Effect::Stop, None)?;
        let trainer = self.trainer(globals)?.stop_flag(signals.stop.clone());
        let device = gpus::open_for_solver(globals, trainer.solver_device().as_deref())?;
        let run = trainer.start(&device)?;
        signals.protect();
        finish(run, &self.output, globals, words::outcome_json)
    }
}

/// Takes a run to its end with its log and its page beside `output`, and prints how it went. `json` is given
/// the outcome and the device.
pub fn finish(run: TrainingRun, output: &Path, globals: &Globals, json: fn(&Outcome, &str) -> Value) -> Result<()> {
    let (stem, device) = (output.with_extension(""), run.device().id().to_owned());
    let [log, page] = record::paths(&stem);
    terminal::note(plan(&run));
    terminal::note(format!("the log is {}, and the curves are in {}", log.display(), page.display()));
    let outcome = fit(run, &stem)?;
    if outcome.ending == Ending::Stopped {
        terminal::warning("training was interrupted, and is saved; to go on, run the same command with --resume");
    }
    match globals.json {
        true => terminal::json(&json(&outcome, &device)),
        false => print(&outcome, output),
    }
    Ok(())
}

fn print(outcome: &Outcome, output: &Path) {
    terminal::result(words::ending(outcome));
    outcome.loss.into_iter().for_each(|loss| terminal::result(format!("  train: loss {}", words::short(loss))));
    for test in &outcome.tests {
        terminal::result(format!("  {:6} {}", row::Row::from(test).phase() + ":", words::evaluation(test)));
    }
    if outcome.skipped > 0 {
        terminal::result(format!("  unusable samples that were skipped: {}", outcome.skipped));
    }
    let best = outcome.best_iteration.map_or(String::new(), |best| format!(", with the weights of iteration {best}"));
    terminal::result(format!("  model: {}{best}", output.display()));
}

fn plan(run: &TrainingRun) -> String {
    let (done, total, samples) = (run.iteration(), run.iterations(), run.samples_per_iteration());
    let epochs = run.samples_per_epoch().map(|epoch| total as f64 * samples as f64 / epoch as f64);
    let epochs = epochs.map_or(String::new(), |epochs| format!(" ({} epochs)", words::short(epochs)));
    let start = if done > 0 { format!("resuming at {done} of") } else { "training for".to_owned() };
    format!("{start} {total} iterations of {samples} samples{epochs}")
}

fn fit(run: TrainingRun, stem: &Path) -> Result<Outcome> {
    let mut progress = Progress::new(Unit::Items("iterations"), Some(run.iterations()));
    let first = run.iteration() + 1;
    record::fit(run, stem, |event| match *event {
        // A first test and a first update are no guide to the pace.
        Event::Step(done) if done == first => progress.restart_at(done),
        Event::Step(done) => progress.advance_to(done),
        Event::Progress(report) => progress.report(report.iteration, words::figures(&report.into())),
        Event::Test(test) => {
            let phase = row::Row::from(test).phase();
            terminal::note(format!("{phase} at iteration {}: {}", test.iteration, words::evaluation(test)));
        }
        Event::Saved(path) => tracing::debug!("saved {}", path.display()),
        _ => {}
    })
}
