//! Taking updates so that a loss which is not finite can be traced to its cause.

use std::time::{Duration, Instant};

use sextant_graph::{Error, LayerId, Model, Result, Tensor, TensorId};

use super::Run;
use crate::source::{Fault, Position, infinite_fault, label_fault, nan_fault};

/// The device is asked this often whether the loss is still finite. It stops updating by itself.
const POLL: Duration = Duration::from_millis(500);
const MAX_BATCHES: usize = 1 << 14;
/// The most values of the caller's own batches that are held on to.
const MAX_HELD: usize = 1 << 24;

const CURE: &str = "lower the learning rate, clip the gradients, or check the scale of the data";

/// How to get a batch again.
enum Trace {
    Fetched(Position),
    Held(Vec<Tensor>),
}

/// The batches since the loss was last known to be finite, by number.
#[derive(Default)]
pub struct Trail {
    batches: Vec<(u64, Trace)>,
    held: usize,
    since: Option<Instant>,
    /// Once there is one, the run is over.
    failure: Option<Error>,
}

/// Those of the model's inputs that the learner takes.
fn taken(model: &Model, inputs: &[TensorId], tensors: &[Tensor]) -> Vec<Tensor> {
    let given = model.inputs.iter().zip(tensors).filter(|(input, _)| inputs.contains(&input.tensor));
    given.map(|(_, tensor)| tensor.clone()).collect()
}

fn at_step(iteration: u64) -> impl Fn(Error) -> Error {
    move |error| error.prefixed(format_args!("step {}: ", iteration + 1))
}

impl Run {
    /// One update on the source's next batches.
    pub(super) fn update(&mut self) -> Result<()> {
        self.learner()?;
        let (iteration, model) = (self.standing.iteration, &self.job.model);
        let (Some(source), Some(learner)) = (&mut self.job.source, &mut self.learner) else {
            return Err(Error::invalid("there is no training data"));
        };
        let (inputs, mut end) = (learner.inputs().to_vec(), Position::new());
        let mut number = iteration.wrapping_mul(self.job.rules.solver.batches as u64);
        learner.step_with(self.job.rules.tick(iteration, self.standing.stalls)?, |learner| {
            let batch = source.next()?;
            let tensors = taken(model, &inputs, &batch.tensors);
            let fault = label_fault(model, &self.readings, &batch.tensors).or_else(|| nan_fault(model, &batch.tensors));
            if let Some(fault) = fault.map_or_else(|| learner.fault(&tensors), |fault| Ok(Some(fault)))? {
                return Err(at_step(iteration)(source.blame(&batch, fault)));
            }
            self.trail.batches.push((number, Trace::Fetched(batch.start)));
            (number, end) = (number.wrapping_add(1), batch.end);
            Ok(tensors)
        })?;
        self.standing.position = end;
        self.advance()
    }

    /// One update on these batches, each with all the model's inputs.
    pub(super) fn update_on(&mut self, batches: Vec<Vec<Tensor>>) -> Result<()> {
        self.trail.failure.clone().map_or(Ok(()), Err)?;
        let (iteration, model) = (self.standing.iteration, &self.job.model);
        let fault = |batch: &Vec<Tensor>| label_fault(model, &self.readings, batch).or_else(|| nan_fault(model, batch));
        if let Some(fault) = batches.iter().find_map(fault) {
            return Err(at_step(iteration)(fault.in_batch()));
        }
        let (tick, inputs) = (self.job.rules.tick(iteration, self.standing.stalls)?, self.learner()?.inputs().to_vec());
        let mut given: Vec<_> = batches.iter().rev().map(|batch| taken(&self.job.model, &inputs, batch)).collect();
        for batch in given.iter().rev() {
            self.learner()?.fault(batch)?.map_or(Ok(()), |fault| Err(at_step(iteration)(fault.in_batch())))?;
        }
        self.learner()?.step(tick, || Ok(given.pop().unwrap_or_default()))?;
        self.trail.held += batches.iter().flatten().map(Tensor::len).sum::<usize>();
        let first = iteration.wrapping_mul(batches.len() as u64);
        self.trail.batches.extend((first..).zip(batches.into_iter().map(Trace::Held)));
        self.advance()
    }

    fn advance(&mut self) -> Result<()> {
        self.standing.iteration += 1;
        let is_stale = self.trail.since.get_or_insert_with(Instant::now).elapsed() >= POLL;
        let is_long = self.trail.batches.len() >= MAX_BATCHES || self.trail.held >= MAX_HELD;
        // Ranks must find it at the same step, to search for its cause together.
        if is_stale || is_long || self.ranks.is_joined() { self.check_loss() } else { Ok(()) }
    }

    /// Fails if any loss so far was not finite.
    pub(super) fn check_loss(&mut self) -> Result<()> {
        if let Some(learner) = self.learner.as_ref().filter(|_| !self.trail.batches.is_empty()) {
            let failure = learner.failure()?.map(|batch| self.explain(batch));
            self.trail = Trail { failure, ..Trail::default() };
        }
        self.trail.failure.clone().map_or(Ok(()), Err)
    }

    /// Fails for a weight that is not finite, which a finite loss does not rule out.
    pub(super) fn check_finite(&self, name: &str, values: &Tensor) -> Result<()> {
        if values.values::<f32>()?.iter().all(|value| value.is_finite()) {
            return Ok(());
        }
        let message = format!("after step {}, the weight `{name}` is not finite", self.standing.iteration);
        Err(Error::invalid(message).with_help(self.cure()))
    }

    fn cure(&self) -> String {
        let range = "; f16 holds nothing beyond 65,504, so try bf16 too";
        format!("{CURE}{}", if self.target.may_use_f16() { range } else { "" })
    }

    fn explain(&mut self, batch: u64) -> Error {
        self.standing.iteration = batch / self.job.rules.solver.batches as u64;
        let prefix = format!("the loss is not finite at step {}", self.standing.iteration + 1);
        let found = match self.cause(batch) {
            Ok(Some(cause)) => Err(cause.prefixed(format_args!("{prefix}: ")).with_help(self.cure())),
            Ok(None) => Ok(()),
            Err(error) => {
                Err(Error::invalid(format!("{prefix} (the search for the cause failed: {})", error.message())))
            }
        };
        // The cause may lie in another rank's share.
        self.ranks
            .agree("the cause of a loss that is not finite", found)
            .err()
            .unwrap_or_else(|| Error::invalid(prefix).with_help(self.cure()))
    }

    fn cause(&mut self, number: u64) -> Result<Option<Error>> {
        let (model, trace) = (&self.job.model, self.trail.batches.iter().rfind(|(other, _)| *other == number));
        let (tensors, fault) = match (trace, &self.job.source) {
            (Some((_, Trace::Held(tensors))), _) => {
                (tensors.clone(), infinite_fault(model, tensors).map(Fault::in_batch))
            }
            (Some((_, Trace::Fetched(start))), Some(source)) => {
                let batch = source.fetch(start)?;
                let fault = infinite_fault(model, &batch.tensors).map(|fault| source.blame(&batch, fault));
                (batch.tensors, fault)
            }
            _ => return Ok(None),
        };
        let Some(learner) = self.learner.as_mut().filter(|_| fault.is_none()) else { return Ok(fault) };
        let flawed = learner.first_flawed_layer(number, taken(model, learner.inputs(), &tensors))?;
        Ok(flawed.map(|LayerId(layer)| {
            let layer = &model.layers[layer];
            Error::invalid(format!("{layer} is the first to give a value that is not finite")).at(layer.origin.clone())
        }))
    }
}
