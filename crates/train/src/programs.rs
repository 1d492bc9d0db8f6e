//! The programs of a training run, over the states that they share.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use sextant_graph::layers::positions;
use sextant_graph::primitive::Primitive;
use sextant_graph::{Error, Graph, Program, Result, State, TrainingProgram, Value, shape};

use crate::buckets::{Bucket, Part};
use crate::loss_scale::{self, HALVINGS, Unscaled};
use crate::{Clock, Learned, Solver};

/// The state that is 0 until a loss is not finite, and from then on that batch's [`Dial::Mark`].
pub const FAILURE: &str = "failure";
/// The state that holds the latest losses, each at its [`Dial::Place`].
pub const LOSSES: &str = "losses";

/// The state that adds up the mean of a reported tensor, or the sum of one that is a loss.
pub fn total(index: usize) -> String {
    format!("total {index}")
}

pub fn statistic(name: &str) -> String {
    format!("statistic {name}")
}

/// The numbers that the host gives each run, as its last input, in this order.
#[derive(Clone, Copy)]
pub enum Dial {
    Rate,
    Momentum,
    Count,
    Key,
    Mark,
    Place,
    /// Not 0 for the first batch of an update.
    IsFirst,
}

/// Under MPI, further numbers follow: for a pass, the factor of each of its outputs; for the books, those outputs' sums.
const DIALS: usize = 7;

/// Under MPI, the state that holds this rank's part of the mean of all the running statistics.
const POOLED: &str = "pooled statistics";

/// Where the weights that training changes are.
pub struct Layout {
    pub buckets: Vec<Bucket>,
    /// Each with its shape.
    pub statistics: BTreeMap<String, Vec<usize>>,
    /// Whether gradients are those of a scaled loss until they are applied.
    pub scales_loss: bool,
    /// Under MPI, the number of ranks and that of a pass's outputs.
    pub shared: Option<(usize, usize)>,
}

/// What a pass over one batch does with the outputs of its forward program.
pub struct Objective {
    /// Outputs, each with what its sum counts for in the loss.
    pub losses: Vec<(usize, f32)>,
    pub reported: Vec<usize>,
    /// The length of [`LOSSES`].
    pub remembered: usize,
}

/// A program under construction, with its states.
struct Assembly<'g> {
    graph: &'g Graph,
    layout: &'g Layout,
    given: Vec<Value<'g>>,
    /// Each with its old and its new value.
    states: RefCell<Vec<(String, Value<'g>, Option<Value<'g>>)>>,
}

impl<'g> Assembly<'g> {
    fn new(graph: &'g Graph, layout: &'g Layout, inputs: &[Vec<usize>]) -> Result<Self> {
        let given = inputs.iter().map(|shape| graph.input(shape)).collect::<Result<_>>()?;
        Ok(Self { graph, layout, given, states: RefCell::default() })
    }

    fn dial(&self, dial: Dial) -> Result<Value<'g>> {
        self.number(dial as usize)
    }

    fn number(&self, position: usize) -> Result<Value<'g>> {
        self.given[self.given.len() - 1].narrow(0, position, 1)?.reshape(&[])
    }

    fn state(&self, name: &str, shape: &[usize]) -> Result<Value<'g>> {
        let mut states = self.states.borrow_mut();
        if let Some((_, old, _)) = states.iter().find(|(other, ..)| other == name) {
            return Ok(*old);
        }
        let old = self.graph.input(shape)?;
        states.push((name.to_owned(), old, None));
        Ok(old)
    }

    fn update(&self, name: &str, new: Value<'g>) {
        self.states.borrow_mut().iter_mut().filter(|(other, ..)| other == name).for_each(|state| state.2 = Some(new));
    }

    fn part(&self, bucket: &Bucket, part: Part) -> Result<Value<'g>> {
        self.state(&bucket.state(part), &bucket.shape())
    }

    /// Every weight that is in a state, by name.
    fn weights(&self) -> Result<HashMap<&'g str, Value<'g>>> {
        let mut weights = HashMap::new();
        for bucket in &self.layout.buckets {
            let names = bucket.members.iter().map(|member| member.name.as_str());
            weights.extend(names.zip(bucket.split(self.part(bucket, Part::Weights)?)?));
        }
        for (name, shape) in &self.layout.statistics {
            weights.insert(name, self.state(&statistic(name), shape)?);
        }
        Ok(weights)
    }

    /// Adds a program that reads these inputs and weights, and gives its outputs.
    fn include(
        &self,
        program: &Program,
        inputs: &[Value<'g>],
        weights: &HashMap<&str, Value<'g>>,
    ) -> Result<Vec<Value<'g>>> {
        let mut values: Vec<Value<'g>> = Vec::with_capacity(program.nodes.len());
        for node in &program.nodes {
            self.graph.set_layer(node.layer);
            let operands: Vec<Value<'g>> = node.operands.iter().map(|operand| values[operand.0]).collect();
            values.push(match &node.primitive {
                Primitive::Input(index) => inputs[*index],
                Primitive::Parameter(parameter) if weights.contains_key(parameter.name.as_str()) => {
                    weights[parameter.name.as_str()].reshape(&node.shape)?
                }
                other => self.graph.push(other.clone(), &operands, &node.shape)?,
            });
        }
        self.graph.set_layer(None);
        Ok(program.outputs.iter().map(|output| values[output.node.0]).collect())
    }

    /// As [`Self::include`], for a program whose last input is the key.
    fn forward(&self, program: &Program, weights: &HashMap<&str, Value<'g>>) -> Result<Vec<Value<'g>>> {
        let inputs = [&self.given[..self.given.len() - 1], &[self.dial(Dial::Key)?]].concat();
        self.include(program, &inputs, weights)
    }

    /// What [`FAILURE`] is after a batch with this loss.
    fn failure(&self, loss: Value<'g>) -> Result<Value<'g>> {
        let before = self.state(FAILURE, &[])?;
        before.select(before, flaw(loss)?.equal(0.0)?.select(0.0, self.dial(Dial::Mark)?)?)
    }

    fn keep_books(&self, remembered: usize, loss: Value<'g>, figures: &[Value<'g>]) -> Result<()> {
        let is_here = positions(self.graph, 0, 1, remembered)?.equal(self.dial(Dial::Place)?)?;
        self.update(LOSSES, is_here.select(loss, self.state(LOSSES, &[remembered])?)?);
        for (index, &figure) in figures.iter().enumerate() {
            self.update(&total(index), self.state(&total(index), &[])?.add(figure)?);
        }
        Ok(())
    }

    fn apply(&self, solver: &Solver, gradients: &[Value<'g>], halted: Value<'g>) -> Result<()> {
        if !self.layout.scales_loss {
            return self.descend(solver, gradients, halted);
        }
        let Unscaled { gradients, overflows, halvings } = loss_scale::unscaled(gradients, self.state(HALVINGS, &[])?)?;
        self.update(HALVINGS, halvings);
        self.descend(solver, &gradients, halted.maximum(overflows)?)
    }

    fn descend(&self, solver: &Solver, gradients: &[Value<'g>], halted: Value<'g>) -> Result<()> {
        let learned = |(bucket, &gradient): (&Bucket, &Value<'g>)| {
            let slots = (0..solver.method.slots()).map(|slot| self.part(bucket, Part::Slot(slot)));
            Ok(Learned {
                state: crate::State { weight: self.part(bucket, Part::Weights)?, slots: slots.collect::<Result<_>>()? },
                gradient,
                rate_factor: bucket.learning.rate_factor,
                decay_factor: bucket.learning.decay_factor,
                max_norm: bucket.learning.max_norm,
            })
        };
        let learned = self.layout.buckets.iter().zip(gradients).map(learned).collect::<Result<Vec<_>>>()?;
        let [rate, momentum, count] = [Dial::Rate, Dial::Momentum, Dial::Count].map(|dial| self.dial(dial));
        let clock = Clock { rate: rate?, momentum: momentum?, count: count?, halted };
        for (bucket, new) in self.layout.buckets.iter().zip(solver.update(clock, &learned)?) {
            self.update(&bucket.state(Part::Weights), new.weight);
            (0..).zip(new.slots).for_each(|(slot, value)| self.update(&bucket.state(Part::Slot(slot)), value));
        }
        Ok(())
    }

    fn finish(self, mut outputs: Vec<Value<'g>>, trusts_indices: bool) -> Program {
        let state = |(index, (name, _, new)): (usize, (String, _, Option<Value<'g>>))| {
            outputs.extend(new);
            State { name, input: self.given.len() + index, update: new.map(|_| outputs.len() - 1) }
        };
        let states = self.states.take().into_iter().enumerate().map(state).collect();
        Program { states, trusts_indices, ..self.graph.program(&outputs) }
    }
}

pub fn grand_total(x: Value<'_>) -> Result<Value<'_>> {
    x.sum(&(0..x.shape().len()).collect::<Vec<_>>())?.reshape(&[])
}

/// 0 where a value is finite, else NaN.
pub fn flaw(x: Value<'_>) -> Result<Value<'_>> {
    x.sub(x)
}

impl Layout {
    /// How many dials there are.
    pub fn dials(&self) -> usize {
        DIALS + self.shared.map_or(0, |(_, outputs)| outputs)
    }

    /// The shapes of a training program's inputs, with the dials in place of its key.
    fn with_dials(&self, forward: &Program) -> Vec<Vec<usize>> {
        [&forward.inputs[..forward.inputs.len() - 1], &[vec![self.dials()]]].concat()
    }

    /// Whether the update is a program of its own.
    pub fn updates_apart(&self, solver: &Solver) -> bool {
        solver.batches > 1 || self.shared.is_some()
    }

    /// The states that are summed over the ranks before an update, in order.
    pub fn summed(&self) -> Vec<String> {
        let pooled = (!self.statistics.is_empty()).then(|| POOLED.to_owned());
        let all = self.buckets.iter().map(|bucket| bucket.state(Part::Gradients)).chain(pooled);
        all.filter(|_| self.shared.is_some()).collect()
    }

    /// Forward and backward over one batch, with the books and the update unless those are apart. Under MPI it gives this
    /// rank's parts of the loss and of the reported figures.
    pub fn pass(&self, forward: &TrainingProgram, objective: &Objective, solver: &Solver) -> Result<Program> {
        let graph = Graph::default();
        let step = Assembly::new(&graph, self, &self.with_dials(&forward.program))?;
        let weights = step.weights()?;
        let outputs = step.forward(&forward.program, &weights)?;

        let own_part = |value, output: usize| {
            if self.shared.is_some() { Value::mul(value, step.number(DIALS + output)?) } else { Ok(value) }
        };
        let mut loss: Option<Value<'_>> = None;
        for &(output, factor) in &objective.losses {
            let sum = own_part(grand_total(outputs[output])?, output)?;
            let term = if factor == 1.0 { sum } else { sum.mul(factor)? };
            loss = Some(loss.map_or(Ok(term), |loss| loss.add(term))?);
        }
        let loss = loss.ok_or_else(|| Error::invalid("the network has no loss"))?;
        let failure = step.failure(loss)?;

        let members = self.buckets.iter().flat_map(|bucket| &bucket.members);
        let variables: Vec<Value<'_>> = members.map(|member| weights[member.name.as_str()]).collect();
        let scaled = if self.scales_loss { loss.mul(loss_scale::scale(step.state(HALVINGS, &[])?)?)? } else { loss };
        let found = scaled.gradients(&variables)?;
        if found.iter().all(Option::is_none) {
            let error = Error::invalid("there is nothing to learn: the loss varies with no weight that may change");
            return Err(error.with_help("check for frozen layers, `lr_mult: 0` and `propagate_down: false`"));
        }
        let or_zeros =
            |(found, variable): (Option<_>, &Value<'_>)| found.map_or(graph.full(&variable.shape(), 0.0), Ok);
        let mut found = found.into_iter().zip(&variables).map(or_zeros);
        let mut gradients = Vec::new();
        for bucket in &self.buckets {
            gradients.push(bucket.join(&found.by_ref().take(bucket.members.len()).collect::<Result<Vec<_>>>()?)?);
        }
        if !self.updates_apart(solver) {
            step.apply(solver, &gradients, failure)?;
        } else {
            for (bucket, gradient) in self.buckets.iter().zip(gradients) {
                let earlier = step.part(bucket, Part::Gradients)?;
                let sum = match solver.batches {
                    1 => gradient,
                    _ => step.dial(Dial::IsFirst)?.select(gradient, earlier.add(gradient)?)?,
                };
                step.update(&bucket.state(Part::Gradients), sum);
            }
        }

        let mut renewed = BTreeMap::new();
        for (name, new) in forward.statistics.iter().zip(&outputs[outputs.len() - forward.statistics.len()..]) {
            let old = weights[name.as_str()];
            let new = failure.select(old.reshape(&new.shape())?, *new)?.reshape(&old.shape())?;
            renewed.insert(name, new.reshape(&[shape::len(&new.shape())])?);
            if self.shared.is_none() || solver.batches > 1 {
                step.update(&statistic(name), new);
            }
        }
        if let Some((ranks, _)) = self.shared.filter(|_| !renewed.is_empty()) {
            let parts = renewed.into_values().map(|new| new.div(ranks as f32)).collect::<Result<Vec<_>>>()?;
            let all = graph.concat(&parts, 0)?;
            step.state(POOLED, &all.shape())?;
            step.update(POOLED, all);
        }
        let mut figures = Vec::new();
        for &output in &objective.reported {
            let is_loss = objective.losses.iter().any(|&(loss, _)| outputs[loss].id() == outputs[output].id());
            let count = if is_loss { 1 } else { shape::len(&outputs[output].shape()).max(1) };
            figures.push(own_part(grand_total(outputs[output])?.div(count as f32)?, output)?);
        }
        if self.shared.is_some() {
            return Ok(step.finish([vec![loss], figures].concat(), true));
        }
        step.update(FAILURE, failure);
        step.keep_books(objective.remembered, loss, &figures)?;
        Ok(step.finish(Vec::new(), true))
    }

    /// Under MPI, what notes the sums of a pass's outputs. Its one input is the dials.
    pub fn books(&self, objective: &Objective) -> Result<Program> {
        let graph = Graph::default();
        let step = Assembly::new(&graph, self, &[vec![self.dials()]])?;
        let sums =
            (0..=objective.reported.len()).map(|index| step.number(DIALS + index)).collect::<Result<Vec<_>>>()?;
        step.update(FAILURE, step.failure(sums[0])?);
        step.keep_books(objective.remembered, sums[0], &sums[1..])?;
        Ok(step.finish(Vec::new(), true))
    }

    /// The update from the gradients that several passes, or ranks, have summed. Its one input is the dials.
    pub fn update(&self, solver: &Solver) -> Result<Program> {
        let graph = Graph::default();
        let step = Assembly::new(&graph, self, &[vec![self.dials()]])?;
        let sums = self.buckets.iter().map(|bucket| step.part(bucket, Part::Gradients)).collect::<Result<Vec<_>>>()?;
        step.apply(solver, &sums, step.state(FAILURE, &[])?)?;
        let (mut start, len) = (0, self.statistics.values().map(|shape| shape::len(shape)).sum());
        for (name, shape) in self.statistics.iter().filter(|_| self.shared.is_some()) {
            step.state(&statistic(name), shape)?;
            step.update(
                &statistic(name),
                step.state(POOLED, &[len])?.narrow(0, start, shape::len(shape))?.reshape(shape)?,
            );
            start += shape::len(shape);
        }
        Ok(step.finish(Vec::new(), true))
    }

    /// An inference program on the weights as they are at each run.
    pub fn inference(&self, program: &Program) -> Result<Program> {
        let graph = Graph::default();
        let run = Assembly::new(&graph, self, &program.inputs)?;
        let outputs = run.include(program, &run.given, &run.weights()?)?;
        Ok(run.finish(outputs, false))
    }

    /// A forward pass that changes nothing, and gives for each of its outputs 0 if that is finite throughout.
    pub fn flaws(&self, forward: &Program) -> Result<Program> {
        let graph = Graph::default();
        let run = Assembly::new(&graph, self, &self.with_dials(forward))?;
        let outputs = run.forward(forward, &run.weights()?)?;
        let flaws = outputs.into_iter().map(|output| grand_total(flaw(output)?)).collect::<Result<_>>()?;
        Ok(run.finish(flaws, false))
    }
}
