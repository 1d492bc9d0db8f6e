//! One training run: its start, and single steps. `fitting` has the loop.

mod beginning;
mod checks;
mod divergence;
mod fitting;
mod saving;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use sextant_graph::{ClassInput, Error, Model, Result, Tensor, limits};
use sextant_runtime::{Ranks, Target};

use crate::keeping::{Identity, Moment, Standing, Storage, Weights};
use crate::measures::{self, Measure};
use crate::source::{Source, Start};
use crate::{Exam, History, Learner, Memory, Plateau, Rules, Setup};
use beginning::first_moment;
use checks::{check, check_batch_norms, divide};
use divergence::Trail;
pub use fitting::Summary;

/// The share of the best test loss by which another must be lower, to count against a stall.
const IMPROVEMENT: f64 = 1e-4;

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
