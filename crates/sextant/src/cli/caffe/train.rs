//! `sextant caffe train`.

use std::path::{Path, PathBuf};

use sextant::{Ending, Event, Metric, Trainer};
use sextant_formats::caffe::Phase;
use sextant_formats::caffe::solver::read_solver_for;
use sextant_graph::{Model, Result};

use super::numbers::general;
use super::{Caffe, log};
use crate::cli::options::Globals;
use crate::cli::terminal;
use crate::cli::training::signals::Signals;
use crate::cli::training::{record, words};

pub fn execute(flags: &Caffe, globals: &Globals) -> Result<()> {
    let signals = Signals::install(flags.sigint_effect, Some(flags.sighup_effect))?;
    let solver = flags.solver.as_deref().unwrap_or(Path::new(""));
    terminal::note(format!("Initializing solver from {}", solver.display()));
    let solver = read_solver_for(solver, &flags.selection(Phase::Train))?;
    let (only_loss, blobs) = (only_loss(&solver.train.model), solver.train.model.tensors.clone());
    let (prefix, trainer) = (solver.snapshot_prefix.clone(), sextant::internal::trainer(solver));
    let mut trainer = trainer.snapshots(true).stop_flag(signals.stop.clone()).save_flag(signals.save.clone());
    trainer = globals.seed.into_iter().fold(trainer, Trainer::seed);
    for path in flags.weights() {
        terminal::note(format!("Finetuning from {}", path.display()));
        trainer = trainer.weights(path);
    }
    if !flags.snapshot.is_empty() {
        terminal::note(format!("Resuming from {}", flags.snapshot));
        trainer = trainer.resume_from(&flags.snapshot);
    }
    let device = flags.open_device(globals, trainer.solver_device().as_deref())?;
    let mut run = trainer.start(&device)?;
    signals.protect();

    terminal::note("Starting Optimization");
    terminal::note(format!("Solving {}", run.model()?.name()));
    let mut narrator = Narrator { iteration: run.iteration(), state: None, only_loss, blobs };
    let outcome = record::fit(run, &prefix, |event| narrator.tell(event))?;
    if outcome.ending == Ending::Stopped {
        terminal::note("Optimization stopped early.");
        narrator.state.iter().for_each(|state| terminal::note(format!("To go on, give -snapshot {}", state.display())));
    }
    terminal::note("Optimization Done.");
    if globals.json {
        terminal::json(&words::outcome_json(&outcome, device.id()));
    }
    Ok(())
}

struct Narrator {
    iteration: u64,
    /// The latest `.solverstate`.
    state: Option<PathBuf>,
    only_loss: Option<Metric>,
    /// The train net's own. A report has an accuracy besides, which would shift the numbers of the outputs.
    blobs: Vec<String>,
}

/// The name and weight of a net's loss, if it has just one. A report leaves that out of its metrics, but Caffe's parsers
/// make their rows from its line.
fn only_loss(model: &Model) -> Option<Metric> {
    let weighted = model.layers.iter().flat_map(|layer| layer.outputs.iter().zip(&layer.training.loss_weights));
    let [(&tensor, &weight)] = weighted.filter(|(_, weight)| **weight != 0.0).collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut metric = Metric::default();
    (metric.name, metric.loss_weight) = (model.tensor_name(tensor).to_owned(), weight.into());
    Some(metric)
}

fn tell_outputs(phase: &str, metrics: &[Metric]) {
    for (index, metric) in metrics.iter().enumerate() {
        terminal::note(format!("    {phase} net output #{index}: {}", log::output(metric)));
    }
}

impl Narrator {
    fn tell(&mut self, event: &Event<'_>) {
        match *event {
            Event::Step(iteration) => self.iteration = iteration,
            Event::Progress(progress) => {
                terminal::note(format!("Iteration {}, loss = {}", progress.iteration, general(progress.loss)));
                let mut outputs = progress.metrics.clone();
                outputs.retain(|metric| self.blobs.contains(&metric.name));
                if let Some(mut loss) =
                    self.only_loss.clone().filter(|_| outputs.iter().all(|it| it.loss_weight == 0.0))
                {
                    loss.value = progress.loss / loss.loss_weight;
                    outputs.push(loss);
                }
                tell_outputs("Train", &outputs);
                terminal::note(format!("Iteration {}, lr = {}", progress.iteration, general(progress.learning_rate)));
            }
            Event::Testing(net) => terminal::note(format!("Iteration {}, Testing net (#{net})", self.iteration)),
            Event::Test(test) => tell_outputs("Test", &test.metrics),
            Event::Saved(path) if path.extension().is_some_and(|ending| ending == "solverstate") => {
                terminal::note(format!("Snapshotting solver state to binary proto file {}", path.display()));
                self.state = Some(path.to_owned());
            }
            Event::Saved(path) => terminal::note(format!("Snapshotting to binary proto file {}", path.display())),
            _ => {}
        }
    }
}
