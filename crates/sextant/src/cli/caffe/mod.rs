//! `sextant caffe`: the jobs of Caffe's own tool, with its flags and its log.

pub mod gflags;
mod log;
pub mod numbers;
mod query;
mod shapes;
mod time;
mod train;

use std::path::{Path, PathBuf};

use clap::error::ErrorKind as Mistake;
use clap::{Args, ValueEnum};
use sextant::{Device, internal};
use sextant_formats::caffe::{Phase, Selection, read_net_for};
use sextant_graph::{Error, ErrorKind, Result};
use sextant_runtime::Seat;

use crate::cli::options::Globals;
use crate::cli::training::signals::Effect;
use crate::cli::values::{self, Shape};
use crate::cli::{gpus, terminal, test, together};

/// How to train on this many GPUs.
fn through_mpi(count: usize) -> String {
    format!("each GPU takes a process, joined by MPI: put `mpirun -n {count}` before this command")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Action {
    /// Train or fine-tune with a solver
    Train,
    /// Score a net's weights
    Test,
    /// Time each layer, forward and backward
    Time,
    /// Describe GPUs
    DeviceQuery,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "UPPER")]
enum PhaseName {
    Train,
    Test,
}

#[derive(Clone)]
enum Gpus {
    All,
    Numbered(Vec<usize>),
}

fn parse_gpus(text: &str) -> Result<Gpus, &'static str> {
    let numbers = items(text).map(str::parse).collect::<Result<_, _>>().map(Gpus::Numbered);
    if text == "all" { Ok(Gpus::All) } else { numbers.map_err(|_| "give a GPU's number, from 0, or `all`") }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

// As in gflags, an empty value is the same as none, and of two values the last holds.
#[derive(Args)]
#[command(
    args_override_self = true,
    arg_required_else_help = true,
    after_help = "A flag may have one dash or two. glog's flags are ignored."
)]
pub struct Caffe {
    /// The job to do
    action: Action,
    /// The solver to train with
    #[arg(long, value_name = "FILE", required_if_eq("action", "train"))]
    solver: Option<PathBuf>,
    /// The net to test or time
    #[arg(long, value_name = "FILE", required_if_eq_any([("action", "test"), ("action", "time")]))]
    model: Option<PathBuf>,
    /// The weights to start from or to test; the last file prevails
    #[arg(long, value_name = "FILE,…", default_value = "", hide_default_value = true)]
    weights: String,
    /// A .solverstate to resume from
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    snapshot: String,
    /// CUDA's GPU of this number, else OpenCL's [default: the solver's mode for train, else the CPU]
    #[arg(long, value_name = "N|all", default_value = "", hide_default_value = true, value_parser = parse_gpus)]
    gpu: Gpus,
    /// The batches to test or time
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = values::positive)]
    iterations: usize,
    /// The phase to time
    #[arg(long, default_value = "TRAIN")]
    phase: PhaseName,
    /// The level that layers' rules are held against
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    level: Option<i32>,
    /// The stages that they are held against
    #[arg(long, value_name = "NAME,…", default_value = "", hide_default_value = true)]
    stage: String,
    /// What Ctrl-C does to training
    #[arg(long = "sigint_effect", alias = "sigint-effect", value_name = "EFFECT", default_value = "stop")]
    sigint_effect: Effect,
    /// What a hang-up does to it
    #[arg(long = "sighup_effect", alias = "sighup-effect", value_name = "EFFECT", default_value = "snapshot")]
    sighup_effect: Effect,
    /// An input's shape for time, such as data=64x3x32x32; may be repeated
    #[arg(long = "shape", value_name = "NAME=SHAPE", value_parser = values::shape)]
    shapes: Vec<Shape>,
}

impl Caffe {
    /// The rules of usage that depend on whether a value is empty.
    pub fn check(&self) -> Result<(), clap::Error> {
        let mistake = match (self.action, self.weights().first(), self.snapshot.is_empty()) {
            (Action::Train, Some(_), false) => "give -snapshot to resume or -weights to fine-tune, but not both",
            (Action::Test, None, _) => "`caffe test` needs the -weights to score",
            _ => return Ok(()),
        };
        Err(clap::Error::raw(Mistake::ArgumentConflict, mistake))
    }

    fn weights(&self) -> Vec<PathBuf> {
        items(&self.weights).map(PathBuf::from).collect()
    }

    fn selection(&self, phase: Phase) -> Selection {
        Selection { phase, level: self.level, stages: items(&self.stage).map(str::to_owned).collect() }
    }

    /// The names of the devices that `-gpu` asks for, unless `--device` outranks it.
    fn gpu_names(&self, globals: &Globals) -> Result<Vec<String>> {
        match (&self.gpu, globals.device.is_some()) {
            (Gpus::Numbered(numbers), false) if !numbers.is_empty() => {
                let present = gpus::numbered(globals)?;
                numbers.iter().map(|&number| gpus::name(&present, number)).collect()
            }
            (Gpus::All, false) => {
                let present = gpus::numbered(globals)?;
                (0..present.len().max(1)).map(|number| gpus::name(&present, number)).collect()
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Opens the device that a flag names, else that of `SEXTANT_DEVICE`, else the one that is `asked` for.
    fn open_device(&self, globals: &Globals, asked: Option<&str>) -> Result<Device> {
        let (names, (rank, ranks)) =
            (self.gpu_names(globals)?, Seat::own().map_or((0, 1), |seat| (seat.local_rank, seat.local_ranks)));
        if let Some(unused @ [_, ..]) = names.get(ranks..) {
            let reason =
                if self.action == Action::Train { format!(": {}", through_mpi(names.len())) } else { String::new() };
            terminal::warning(&format!("{} will not be used{reason}", unused.join(", ")));
        }
        let device = match names.len() {
            0 => gpus::open_for_solver(globals, asked)?,
            count => globals.open_named(&names[rank % count])?,
        };
        match device.id() {
            "cpu" => terminal::note("Use CPU."),
            id => terminal::note(format!("Use {id}: {}", device.name())),
        }
        Ok(device)
    }

    pub fn execute(&self, globals: &Globals) -> Result<()> {
        terminal::set_stamp(log::stamp);
        let model = self.model.as_deref().unwrap_or(Path::new(""));
        let named = if let Gpus::Numbered(numbers) = &self.gpu { numbers.len() } else { 0 };
        match self.action {
            Action::Train if named > 1 && sextant::ranks() == 1 => {
                Err(Error::new(ErrorKind::Unsupported, "-gpu names several GPUs, but a process trains on one device")
                    .with_help(format!("{}. The net's batch is then that of all GPUs together", through_mpi(named))))
            }
            Action::Train => together::execute(|| train::execute(self, globals)),
            Action::Test => self.test(model, globals),
            Action::Time => {
                let phase = if self.phase == PhaseName::Test { Phase::Test } else { Phase::Train };
                let mut net = read_net_for(model, &self.selection(phase))?;
                shapes::settle(&mut net, &self.shapes)?;
                time::execute(net, &self.open_device(globals, Some("cpu"))?, self.iterations as u64, globals)
            }
            Action::DeviceQuery => query::execute(self.gpu_names(globals)?, globals),
        }
    }

    fn test(&self, model: &Path, globals: &Globals) -> Result<()> {
        let net = read_net_for(model, &self.selection(Phase::Test))?;
        let evaluator = internal::evaluator(&internal::model(&net.model, &self.weights())?, net);
        let device = self.open_device(globals, Some("cpu"))?;
        terminal::note(format!("Running for {} iterations.", self.iterations));
        let evaluation = test::evaluate(evaluator.batches(self.iterations as u64), &device)?;
        terminal::note(format!("Loss: {}", numbers::general(evaluation.loss.unwrap_or(0.0))));
        evaluation.metrics.iter().for_each(|metric| terminal::note(log::output(metric)));
        if globals.json || !terminal::shows_log_beside_results() {
            test::print(&evaluation, globals);
        }
        Ok(())
    }
}
