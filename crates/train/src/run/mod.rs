//! One training run: its start, and single steps. `fitting` has the loop.

mod divergence;
mod fitting;
mod saving;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use sextant_graph::layers::{Op, RunningAverage, Statistics};
use sextant_graph::{ClassInput, Error, LayerId, Model, Result, Tensor, Weight, limits, shape};
use sextant_runtime::{Ranks, Target};

use crate::exam::share_of;
use crate::keeping::{Identity, Moment, Standing, Storage, Weights};
use crate::measures::{self, Measure};
use crate::source::{Source, Start};
use crate::{Exam, History, Learner, Memory, Plateau, Rules, Setup};
use divergence::Trail;
pub use fitting::Summary;

/// The share of the best test loss by which another must be lower, to count against a stall.
const IMPROVEMENT: f64 = 1e-4;

/// The most initialised layers that a warning names.
const MAX_NAMED: usize = 8;

/// How long a run is, and what it does on the way. An interval of 0 means never.
#[derive(Clone, Debug, Default)]
pub struct Course {
    /// The updates in all.
    pub iterations: u64,
    /// The first update that `iterations` has an effect on. Checkpoints keep where the run stood then, and a run that is
    /// resumed with a higher total goes on from there, so that it gives what it would have given in one go.
    pub fork: Option<u64>,
    /// Decides the first weights, the data's order and augmentation, and dropout. A checkpoint's own prevails.
    pub seed: u64,
    /// There is also a test at the end.
    pub test_interval: u64,
    /// Whether there is one before the first update.
    pub test_at_start: bool,
    /// With none, progress is reported by time.
    pub report_interval: Option<u64>,
    /// The updates that the reported loss is a mean of.
    pub averaged: usize,
    /// The run ends once more than this many tests in a row gave no lower loss.
    pub patience: Option<u64>,
    /// Whether the result is the weights with the lowest test loss.
    pub keep_best: bool,
    /// Once it is set, the run saves and ends.
    pub stop: Arc<AtomicBool>,
    /// Whenever it is set, the run clears it and saves.
    pub save: Arc<AtomicBool>,
}

/// All that a run is made from.
pub struct Job {
    /// With its losses. The weights that it lacks are drawn.
    pub model: Model,
    /// What is saved, with the weights of `model` under the same names.
    pub product: Model,
    /// How the weights change.
    pub rules: Rules,
    /// How long, and with what on the way.
    pub course: Course,
    /// With none, the caller gives each step its tensors.
    pub source: Option<Box<dyn Source>>,
    /// The first decides stalls, and what is best.
    pub exams: Vec<Box<dyn Exam>>,
    /// Its files.
    pub storage: Storage,
}

/// A job on a device.
pub struct Run {
    /// Its model has all its weights, of which the learner has the later values.
    job: Job,
    target: Target,
    ranks: Ranks,
    standing: Standing,
    best: Option<Weights>,
    fork: Option<Box<Moment>>,
    measures: Vec<Measure>,
    shapes: Vec<Vec<usize>>,
    readings: Vec<ClassInput>,
    /// Built when it is first needed.
    learner: Option<Learner>,
    /// What the learner starts from.
    memory: Memory,
    trail: Trail,
}

impl Run {
    /// Makes every check that can be made before the first step. With a source, it also builds the kernels. Every
    /// rank must make the same calls of this, [`Self::fit`] and [`Self::step_on`], and an error in one is theirs all.
    pub fn new(job: Job, target: Target, ranks: Ranks) -> Result<Self> {
        ranks.agree("the start", Self::start(job, target, ranks))
    }

    fn start(mut job: Job, target: Target, ranks: Ranks) -> Result<Self> {
        check(&job)?;
        let mut shapes =
            job.source.as_ref().map_or_else(|| job.model.default_shapes(), |it| Ok(it.shapes().to_vec()))?;
        let (method, samples) = (job.rules.solver.method, job.source.as_ref().and_then(|source| source.samples()));
        let identity = Identity::new(&job.model, method, &job.product.labels, samples);
        let resumed = job.storage.read(&job.model, &identity, method.slots())?;
        job.source.iter().try_for_each(|source| source.check(&job.model))?;
        let Moment { mut standing, best, slots, fork, .. } = first_moment(&mut job, &shapes, resumed)?;
        job.exams.iter().try_for_each(|exam| exam.check(&job.model))?;
        if let Some(source) = job.source.as_mut().filter(|_| ranks.count() > 1) {
            shapes = divide(&job.model, &mut **source, ranks)?;
        }

        let watch =
            |patience: Option<u64>, earlier: &Plateau| Plateau::new(patience.unwrap_or(0), IMPROVEMENT).after(earlier);
        standing.rate_watch = watch(job.rules.slowing.map(|slowing| slowing.patience), &standing.rate_watch);
        standing.stop_watch = watch(job.course.patience, &standing.stop_watch);
        standing.best = standing.best.filter(|_| job.course.keep_best);
        standing.identity = Some(identity);
        let load = |slot: &Weights| slot.iter().map(|(name, weight)| Ok((name.clone(), weight.load()?))).collect();
        let mut run = Self {
            memory: Memory { slots: slots.iter().map(load).collect::<Result<_>>()?, losses: standing.losses.clone() },
            best: best.filter(|_| job.course.keep_best),
            measures: measures::measures(&job.model),
            readings: job.model.class_inputs(&shapes)?,
            fork,
            learner: None,
            trail: Trail::default(),
            job,
            target,
            ranks,
            standing,
            shapes,
        };
        run.rewind()?;
        run.check_ranks()?;
        if run.job.source.is_some() {
            run.learner()?;
        }
        Ok(run)
    }

    /// Ranks that read other files would train on, each with its own idea of the run.
    fn check_ranks(&self) -> Result<()> {
        let (Standing { iteration, seed, position, .. }, job) = (&self.standing, &self.job);
        let facts = [
            ("the iteration to start at", *iteration),
            ("the iterations in all", job.course.iterations),
            ("the seed", *seed),
            ("the number of samples", self.samples_per_epoch().unwrap_or(0) as u64),
            ("the batch size", job.source.as_ref().map_or(0, |source| source.batch_size()) as u64),
            ("the place in the data", position.iter().fold(0, |sum, &one| sextant_data::hash(sum, one))),
            ("the number of weights", job.model.weights.values().map(|one| shape::len(one.shape()) as u64).sum()),
        ];
        // Any 52 bits of a number are exact.
        let all = self.ranks.meet("comparing the runs", &facts.map(|(_, fact)| (fact << 12 >> 12) as f64))?;
        let mut pairs = (0..facts.len()).flat_map(|fact| (0..all.len()).map(move |rank| (fact, rank)));
        pairs.find(|&(fact, rank)| all[rank][fact] != all[0][fact]).map_or(Ok(()), |(fact, rank)| {
            Err(Error::invalid(format!("ranks 0 and {rank} differ in {}", facts[fact].0))
                .with_help("give every rank the same arguments, and the same data and checkpoint at the same paths"))
        })
    }

    /// Brings the source to where the last whole update left it.
    fn rewind(&mut self) -> Result<()> {
        let Standing { iteration, seed, position, .. } = &self.standing;
        let start = match position.is_empty() {
            true => Start::After(iteration.saturating_mul(self.job.rules.solver.batches as u64)),
            false => Start::At(position),
        };
        if let Some(source) = &mut self.job.source {
            self.standing.position = source.seek(*seed, start)?;
        }
        Ok(())
    }

    fn learner(&mut self) -> Result<&mut Learner> {
        let learner = match self.learner.take() {
            Some(learner) => learner,
            None => {
                check_batch_norms(&self.job.model, &self.shapes)?;
                let setup = Setup {
                    solver: self.job.rules.solver,
                    shapes: self.shapes.clone(),
                    reported: self.shown().iter().map(|measure| measure.tensor).collect(),
                    averaged: self.job.course.averaged,
                    seed: self.standing.seed,
                    ranks: self.ranks,
                };
                let mut learner = Learner::new(Arc::new(self.job.model.clone()), self.target.clone(), setup)?;
                learner.recall(&self.memory)?;
                self.memory = Memory::default();
                learner
            }
        };
        Ok(self.learner.insert(learner))
    }

    /// The measures that progress reports. A loss that is the whole loss needs no kernels of its own.
    fn shown(&self) -> Vec<Measure> {
        let losses = self.measures.iter().filter(|measure| measure.loss_weight != 0.0).count();
        self.measures.iter().filter(|measure| measure.loss_weight == 0.0 || losses > 1).cloned().collect()
    }

    /// Makes the checks that depend on the shapes of a batch.
    fn reshape(&mut self, shapes: Vec<Vec<usize>>) -> Result<()> {
        if shapes != self.shapes {
            let readings = self.job.model.class_inputs(&shapes)?;
            if self.learner.is_some() {
                check_batch_norms(&self.job.model, &shapes)?;
            }
            (self.shapes, self.readings) = (shapes, readings);
        }
        Ok(())
    }

    /// One update on the caller's tensors, given by their positions among the inputs. Where an update takes several
    /// batches, the tensors hold them all, one after another. Each rank gives its own share.
    pub fn step_on(&mut self, given: &BTreeMap<usize, Tensor>) -> Result<()> {
        self.step_on_own(given).map_err(|error| self.ranks.concede(error))
    }

    fn step_on_own(&mut self, given: &BTreeMap<usize, Tensor>) -> Result<()> {
        let (model, batches) = (&self.job.model, self.job.rules.solver.batches);
        let wanted: Vec<_> = self.measures.iter().map(|measure| measure.tensor).collect();
        let needed: Vec<_> = model.stages(&wanted).into_iter().flat_map(|stage| stage.inputs).collect();
        let mut parts = Vec::new();
        for (position, input) in model.inputs.iter().enumerate() {
            let name = model.tensor_name(input.tensor);
            parts.push(match given.get(&position) {
                Some(tensor) => {
                    split(&tensor.to_f32()?, batches).map_err(|it| it.prefixed(format_args!("`{name}`: ")))?
                }
                None if needed.contains(&input.tensor) => {
                    return Err(Error::invalid(format!("the input `{name}` is missing")));
                }
                None => {
                    let shape = &self.shapes[position];
                    limits::filled(batches, Tensor::new(shape, limits::filled(shape.iter().product(), 0f32)?)?)?
                }
            });
        }
        self.reshape(parts.iter().map(|part| part[0].shape().to_vec()).collect())?;
        let batch = |index: usize| parts.iter().map(|part| part[index].clone()).collect();
        self.update_on((0..batches).map(batch).collect())
    }

    /// The mean loss of the latest updates; none before the first.
    pub fn loss(&mut self) -> Result<Option<f64>> {
        self.check_loss()?;
        let losses = self.learner.as_ref().map_or_else(|| Ok(self.memory.losses.clone()), Learner::latest_losses)?;
        Ok((!losses.is_empty()).then(|| losses.iter().copied().map(f64::from).sum::<f64>() / losses.len() as f64))
    }

    /// The model that is trained, for the names of its inputs.
    pub fn network(&self) -> &Model {
        &self.job.model
    }

    /// The device in use.
    pub fn target(&self) -> &Target {
        self.learner.as_ref().map_or(&self.target, Learner::target)
    }

    /// Those that train together.
    pub fn ranks(&self) -> Ranks {
        self.ranks
    }

    /// The updates so far.
    pub fn iteration(&self) -> u64 {
        self.standing.iteration
    }

    /// The updates in all.
    pub fn iterations(&self) -> u64 {
        self.job.course.iterations
    }

    /// The samples that one update takes.
    pub fn samples_per_iteration(&self) -> usize {
        let given = || self.shapes.first().and_then(|shape| shape.first()).copied().unwrap_or(1);
        let batch = self.job.source.as_ref().map_or_else(given, |source| source.batch_size());
        batch.saturating_mul(self.job.rules.solver.batches)
    }

    /// The samples in the training set, if there is one.
    pub fn samples_per_epoch(&self) -> Option<usize> {
        self.job.source.as_ref()?.samples()
    }

    /// The reports so far.
    pub fn history(&self) -> &History {
        &self.standing.history
    }
}

fn check(job: &Job) -> Result<()> {
    if !measures::has_loss(&job.model) {
        let error = Error::invalid("the network has no loss, so there is nothing to learn");
        let origin = job.model.layers.last().and_then(|layer| layer.origin.clone());
        return Err(error.at(origin).with_help("add a loss layer; a classifier is given one when it is fine-tuned"));
    }
    job.rules.check(job.course.iterations)?;
    let watchers = [
        ("lowering the rate on a plateau", job.rules.slowing.is_some()),
        ("early stopping", job.course.patience.is_some()),
        ("keeping the best", job.course.keep_best),
    ];
    match watchers.iter().find(|(_, is_asked)| *is_asked) {
        Some((what, _)) if job.exams.is_empty() || job.course.test_interval == 0 => {
            Err(Error::invalid(format!("{what} needs test data, and an interval between tests")))
        }
        _ => job.storage.check(),
    }
}

/// The shapes of this rank's share.
fn divide(model: &Model, source: &mut dyn Source, ranks: Ranks) -> Result<Vec<Vec<usize>>> {
    let help = "ranks divide the first axis of the data; train in one process";
    if crate::samples::has_streams(model) {
        let message = "Caffe's recurrent layers take a batch's rows for frames, so ranks cannot share a batch";
        return Err(Error::new(sextant_graph::ErrorKind::Unsupported, message).with_help(help));
    }
    let whole = source.shapes().to_vec();
    source.divide(share_of(ranks))?;
    let own = measures::tensor_shapes(model, source.shapes()).map_err(|error| {
        let error = Error::shape(format!("the network cannot take one rank's share of a batch: {}", error.message()))
            .at(error.location().cloned());
        error.with_help("no layer may state the batch size, as a reshape without 0 or -1, DummyData or a slice can")
    })?;
    for layer in crate::growth::mixing(model, &measures::tensor_shapes(model, &whole)?, &own) {
        tracing::warn!("{layer} mixes the samples of a batch, but sees one rank's alone; one process learns otherwise");
    }
    // Rank 0 speaks for the ranks that have a sample fewer.
    let least = Vec::from_iter(whole.iter().zip(source.shapes()).map(|(whole, own)| match (&whole[..], &own[..]) {
        ([all, ..], [some, rest @ ..]) if all != some => [&[(all / ranks.count()).max(1)], rest].concat(),
        _ => own.clone(),
    }));
    if ranks.rank() == 0 && least != source.shapes() {
        check_batch_norms(model, &least)?;
    }
    Ok(source.shapes().to_vec())
}

/// A lone value is its own mean, so such a layer would give the same for every sample and pass no gradient back.
fn check_batch_norms(model: &Model, inputs: &[Vec<usize>]) -> Result<()> {
    let shapes = measures::tensor_shapes(model, inputs)?;
    for layer in model.layers.iter().filter(|layer| !layer.training.frozen) {
        let Op::BatchNorm(norm) = &layer.op else { continue };
        let read = &shapes[layer.inputs[0].0];
        if norm.statistics != Statistics::Running && shape::len(read) == read.get(1).copied().unwrap_or(1) {
            let message = format!("it needs several values of each channel to train, but has {}", shape::text(read));
            let error = layer.blame(Error::shape(message).with_help("use a batch of at least 2, or freeze the layer"));
            match norm.average {
                // Caffe trains such a net, whose other branches may still learn.
                RunningAverage::Normalized { .. } => tracing::warn!("{}", error.message()),
                RunningAverage::Exponential { .. } => return Err(error),
            }
        }
    }
    Ok(())
}

/// Gives the job's model all its weights: the checkpoint's, or its own and new ones.
fn first_moment(job: &mut Job, shapes: &[Vec<usize>], resumed: Option<Moment>) -> Result<Moment> {
    let (model, seed) = (&mut job.model, job.course.seed);
    if let (Some(mut moment), Some(path)) = (resumed, &job.storage.resume) {
        if let Some(fork) = moment.fork.take_if(|fork| fork.standing.planned < Some(job.course.iterations)) {
            let (from, back) = (moment.standing.iteration, fork.standing.iteration);
            tracing::info!("going back from iteration {from} to {back}, where the shorter run's rate began to fall");
            moment = *fork;
            moment.standing.planned = None;
        }
        model.weights = std::mem::take(&mut moment.weights);
        let other = |error: Error| error.prefixed(format_args!("the checkpoint {} does not fit: ", path.display()));
        if let Some(layer) = model.initialize_missing(shapes, seed).map_err(other)?.first() {
            return Err(other(model.layers[layer.0].blame(Error::invalid("there are no weights for it"))));
        }
        if moment.standing.identity.is_none() {
            moment.standing.seed = seed;
        }
        return Ok(moment);
    }
    let was_given = model.weights.len() > model.stated_weights.len() || !model.unclaimed.is_empty();
    let filled = model.initialize_missing(shapes, seed)?;
    if was_given && !filled.is_empty() {
        announce(model, &filled);
    }
    Ok(Moment { standing: Standing { seed, ..Standing::default() }, ..Moment::default() })
}

fn announce(model: &Model, filled: &[LayerId]) {
    let quoted = |names: Vec<&String>| {
        let list: Vec<_> = names.iter().take(MAX_NAMED).map(|name| format!("`{name}`")).collect();
        let more = (names.len() > MAX_NAMED).then(|| format!(" and {} more", names.len() - MAX_NAMED));
        list.join(", ") + &more.unwrap_or_default()
    };
    let layers = quoted(filled.iter().map(|layer| &model.layers[layer.0].name).collect());
    let mut unused: Vec<_> = model.unclaimed.iter().collect();
    unused.dedup();
    let unused = if unused.is_empty() { String::new() } else { format!(" (the file also has {})", quoted(unused)) };
    tracing::warn!("initialising {layers}, for which there are no weights{unused}");
}

/// Equal parts along the first axis.
fn split(tensor: &Tensor, parts: usize) -> Result<Vec<Tensor>> {
    match tensor.shape() {
        _ if tensor.is_empty() => Err(Error::shape("a batch cannot be empty")),
        _ if parts == 1 => Ok(vec![tensor.clone()]),
        [samples, rest @ ..] if samples % parts == 0 => {
            let (shape, values) = ([&[samples / parts], rest].concat(), tensor.values::<f32>()?);
            values.chunks(values.len() / parts).map(|part| Tensor::new(&shape, part.to_vec())).collect()
        }
        _ => Err(Error::shape(format!("the solver accumulates {parts} batches, which must be of one size"))),
    }
}

fn as_weights(tensors: BTreeMap<String, Tensor>) -> Result<Weights> {
    tensors.into_iter().map(|(name, tensor)| Ok((name, Weight::from_tensor(&tensor)?))).collect()
}
