//! Saying what is to be trained, on what, and how.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use sextant_formats::caffe::solver::{Solver as SolverFile, read_solver};
use sextant_graph::Error;
use sextant_runtime::{Ranks, Target};
use sextant_train::jobs::{self, Request};
use sextant_train::{Job, Run};

use super::sequences::{SequenceSet, stand_ins};
use super::{Dataset, Outcome, Solver, TrainingRun};
use crate::ctc::Alphabet;
use crate::{Device, Model, Result};

#[derive(Clone)]
enum Subject {
    OwnLoss(Model),
    Classifier(Model),
    SolverFile(Box<SolverFile>),
}

/// The settings of a training run. Nothing is checked or read until it starts, and then all is, before the first step.
///
/// ```
/// use sextant::layers::{Linear, SquaredErrorLoss};
/// use sextant::{Builder, Dataset, Device, Solver, Tensor, Trainer};
///
/// let mut net = Builder::new("line");
/// let (x, y) = (net.input("x", &[4, 1]), net.input("y", &[4, 1]));
/// let guess = net.add("line", Linear::new(1), x);
/// let loss = net.add("loss", SquaredErrorLoss::new(), [guess, y]);
/// net.output("guess", guess);
/// net.loss(loss, 1.0);
///
/// let column = |values: [f32; 4]| Tensor::new(&[4, 1], values.to_vec());
/// let data = Dataset::from_tensors(&[("x", column([0., 1., 2., 3.])?), ("y", column([1., 3., 5., 7.])?)])?;
/// let trainer = Trainer::new(&net.build()?).data(&data).solver(Solver::nesterov(0.05)).epochs(200);
/// let outcome = trainer.fit(&Device::open("cpu")?)?;
/// assert!(outcome.loss.unwrap() < 1e-4);
/// # Ok::<(), sextant::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Trainer {
    subject: Subject,
    solver: Option<Solver>,
    weights: Vec<PathBuf>,
    request: Request,
    /// The training and test data, where they are not of the request's kind.
    sequences: Option<SequenceSet>,
    test_sequences: Option<SequenceSet>,
}

impl Trainer {
    fn of(subject: Subject) -> Self {
        Self {
            subject,
            solver: None,
            weights: Vec::new(),
            request: Request::default(),
            sequences: None,
            test_sequences: None,
        }
    }

    /// Trains a model on its own [losses](crate::Builder::loss). Weights that it lacks are drawn. The defaults are Adam
    /// at 1e-3, ten epochs, and the batch size that the model states.
    pub fn new(model: &Model) -> Self {
        Self::of(Subject::OwnLoss(model.clone()))
    }

    /// Trains any classifier on labelled samples. It gets a loss, and a new last layer unless the data's classes are
    /// its own. The defaults follow from the model and the data, and without test data some samples are held out.
    ///
    /// A model with no weights is trained from scratch, and one with another kind of loss as by [`Self::new`].
    pub fn fine_tune(model: &Model) -> Self {
        Self::of(Subject::Classifier(model.clone()))
    }

    /// Trains what a Caffe `solver.prototxt` describes. Whatever is set here prevails over the file.
    pub fn from_solver(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::from_solver_file(read_solver(path.as_ref())?))
    }

    pub(crate) fn from_solver_file(solver: SolverFile) -> Self {
        Self::of(Subject::SolverFile(Box::new(solver)))
    }

    fn with(mut self, change: impl FnOnce(&mut Request)) -> Self {
        change(&mut self.request);
        self
    }

    /// What it learns from. In a Caffe net, this stands in for the data layers' sources.
    pub fn data(self, data: &Dataset) -> Self {
        Self { sequences: data.sequences(), ..self }.with(|request| request.data = data.fixed())
    }

    /// What it is tested on, at intervals and at the end. Named classes are numbered as in the training data.
    pub fn test_data(self, data: &Dataset) -> Self {
        Self { test_sequences: data.sequences(), ..self }.with(|request| request.test_data = data.fixed())
    }

    /// How the weights change.
    pub fn solver(self, solver: Solver) -> Self {
        Self { solver: Some(solver), ..self }
    }

    /// Scales the solver's schedule to this rate.
    pub fn learning_rate(self, rate: f64) -> Self {
        self.with(|request| request.learning_rate = Some(rate))
    }

    /// Starts from the weights in a file, as [`Model::load_weights`] takes them. Of several, later ones prevail. A
    /// layer that finds none is initialised, with a warning.
    pub fn weights(mut self, path: impl Into<PathBuf>) -> Self {
        self.weights.push(path.into());
        self
    }

    /// Plans for this many passes over the data.
    pub fn epochs(self, epochs: u64) -> Self {
        self.with(|request| request.epochs = Some(epochs))
    }

    /// Ends after this many updates in all, those before resuming included. It does not shorten a schedule, so a run
    /// may be resumed with a higher total, and give what it would have given in one go.
    pub fn iterations(self, total: u64) -> Self {
        self.with(|request| request.iterations = Some(total))
    }

    /// The samples in a batch.
    pub fn batch_size(self, samples: usize) -> Self {
        self.with(|request| request.batch_size = Some(samples))
    }

    /// Decides the first weights, the order of the data, its augmentation and dropout. A resumed run keeps its own.
    pub fn seed(self, seed: u64) -> Self {
        self.with(|request| request.seed = Some(seed))
    }

    /// Whether each epoch has an order of its own. By default it has, but for a Caffe net's own sources.
    pub fn shuffle(self, shuffle: bool) -> Self {
        self.with(|request| request.shuffle = Some(shuffle))
    }

    /// Whether half of the training pictures, at random, are flipped left to right.
    pub fn mirror(self, mirror: bool) -> Self {
        self.with(|request| request.mirror = Some(mirror))
    }

    /// The updates between tests, instead of an epoch's. With 0 there is only the test at the end.
    pub fn test_interval(self, iterations: u64) -> Self {
        self.with(|request| request.test_interval = Some(iterations))
    }

    /// The updates between reports of [`Progress`](crate::Progress), instead of about a second's.
    pub fn report_interval(self, iterations: u64) -> Self {
        self.with(|request| request.report_interval = Some(iterations))
    }

    /// The updates between checkpoints. The output is also written about once a minute.
    pub fn checkpoint_interval(self, iterations: u64) -> Self {
        self.with(|request| request.checkpoint_interval = Some(iterations))
    }

    /// Ends once more than `patience` tests in a row gave no lower loss.
    pub fn early_stopping(self, patience: u64) -> Self {
        self.with(|request| request.patience = Some(patience))
    }

    /// Whether the result has the weights with the lowest test loss, and not the last.
    pub fn keep_best(self, keep: bool) -> Self {
        self.with(|request| request.keep_best = Some(keep))
    }

    /// The `.sextant` file that holds the model and its checkpoint: at intervals, on a stop, and at the end.
    pub fn output(self, path: impl Into<PathBuf>) -> Self {
        self.with(|request| request.output = Some(path.into()))
    }

    /// Whether the run goes on from the checkpoint in its [output](Self::output). It is an error if there is none, or
    /// if that is of another model or method.
    pub fn resume(self, resume: bool) -> Self {
        self.with(|request| request.resume = resume)
    }

    /// Goes on from a `.sextant` checkpoint or a Caffe `.solverstate`.
    pub fn resume_from(self, path: impl Into<PathBuf>) -> Self {
        self.with(|request| request.resume_from = Some(path.into()))
    }

    /// Whether a Caffe solver's `.caffemodel` and `.solverstate` snapshots are written, at its `snapshot_prefix`.
    pub fn snapshots(self, write: bool) -> Self {
        self.with(|request| request.snapshots = write)
    }

    /// Once this is set, as by a handler of Ctrl-C, the run saves and ends.
    pub fn stop_flag(self, flag: Arc<AtomicBool>) -> Self {
        self.with(|request| request.stop = flag)
    }

    /// Whenever this is set, the run clears it, saves, and goes on.
    pub fn save_flag(self, flag: Arc<AtomicBool>) -> Self {
        self.with(|request| request.save = flag)
    }

    /// The device that a Caffe solver asks for, as [`Device::open`] names it. Its GPU is `auto`, unless it names one.
    pub fn solver_device(&self) -> Option<String> {
        let Subject::SolverFile(solver) = &self.subject else { return None };
        match (solver.on_gpu, solver.device_id) {
            (Some(false), _) => Some("cpu".to_owned()),
            (_, Some(index @ 1..)) => Some(format!("cuda:{index}")),
            (on_gpu, _) => on_gpu.map(|_| "auto".to_owned()),
        }
    }

    /// Checks everything, builds the kernels, and gives a run that has taken no step yet. Under `mpirun`, the
    /// [ranks](crate::rank) share each batch.
    pub fn start(&self, device: &Device) -> Result<TrainingRun> {
        let (ranks, target) = (Ranks::join()?, device.0.fork());
        let job = self.job(&target).map_err(|error| ranks.concede(error))?;
        Ok(TrainingRun(Run::new(job, target, ranks)?))
    }

    fn job(&self, target: &Target) -> Result<Job> {
        let request = Request { rules: self.solver.as_ref().map(Solver::rules).transpose()?, ..self.request.clone() };
        Ok(match &self.subject {
            _ if self.sequences.is_some() || self.test_sequences.is_some() => self.sequence_job(&request)?,
            Subject::OwnLoss(model) => jobs::with_own_loss(with_weights(&model.graph, &self.weights)?, &request)?,
            Subject::Classifier(model) => {
                jobs::fine_tune(with_weights(&model.graph, &self.weights)?, &request, target)?
            }
            Subject::SolverFile(solver) => {
                let mut solver = SolverFile::clone(solver);
                let is_replaced = !self.weights.is_empty() || request.resume || request.resume_from.is_some();
                let stated = solver.weights.iter().filter(|_| !is_replaced).map(|path| path.find());
                let files = [stated.collect::<Result<_, _>>()?, self.weights.clone()].concat();
                solver.train.model = with_weights(&solver.train.model, &files)?;
                jobs::from_solver(solver, &request)?
            }
        })
    }

    fn sequence_job(&self, request: &Request) -> Result<Job> {
        let (Subject::OwnLoss(model) | Subject::Classifier(model)) = &self.subject else {
            return Err(Error::invalid("a Caffe solver cannot train on samples of different lengths"));
        };
        let is_like_test = |data: &&SequenceSet| {
            let test = self.test_sequences.as_ref();
            request.test_data.is_none() && test.is_none_or(|test| test.has_texts() == data.has_texts())
        };
        let Some(data) = self.sequences.as_ref().filter(is_like_test) else {
            return Err(Error::invalid("the training data and the test data are of different kinds")
                .with_help("if one has sequences with texts, or with classes, so must the other"));
        };
        if request.mirror == Some(true) {
            return Err(Error::invalid("a sequence cannot be mirrored, since its label would no longer fit"));
        }
        let mut model = Model { graph: Arc::new(with_weights(&model.graph, &self.weights)?) };
        if data.has_texts() && model.alphabet().is_none() {
            model.set_alphabet(&Alphabet(data.alphabet()?));
        }
        let alphabet = if data.has_texts() { model.required_alphabet()?.0 } else { stand_ins(&model)? };
        let data = data.prepared(&model, &alphabet)?;
        let test = self.test_sequences.as_ref().map(|test| test.prepared(&model, &alphabet)).transpose()?;
        jobs::with_sequences(Arc::unwrap_or_clone(model.graph), &alphabet, data, test, request)
    }

    /// Starts, and trains to the end.
    pub fn fit(&self, device: &Device) -> Result<Outcome> {
        self.start(device)?.fit()
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::OwnLoss(model) | Subject::Classifier(model) => write!(f, "Trainer({})", model.name()),
            Subject::SolverFile(solver) => write!(f, "Trainer({})", solver.origin),
        }
    }
}

pub(crate) fn with_weights(graph: &sextant_graph::Model, files: &[PathBuf]) -> Result<sextant_graph::Model> {
    let mut graph = graph.clone();
    for (index, file) in files.iter().enumerate() {
        let mut loaded = Model { graph: Arc::new(graph.clone()) };
        loaded.load_weights(file)?;
        let earlier = std::mem::replace(&mut graph, Arc::unwrap_or_clone(loaded.graph));
        for (name, weight) in earlier.weights.into_iter().filter(|_| index > 0) {
            graph.weights.entry(name).or_insert(weight);
        }
    }
    Ok(graph)
}
