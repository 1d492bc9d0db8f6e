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

pub const DIALS: usize = 7;

/// Where the weights that training changes are.
pub struct Layout {
    pub buckets: Vec<Bucket>,
    /// Each with its shape.
    pub statistics: BTreeMap<String, Vec<usize>>,
    /// Whether gradients are those of a scaled loss until they are applied.
    pub scales_loss: bool,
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
        self.given[self.given.len() - 1].narrow(0, dial as usize, 1)?.reshape(&[])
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

/// The shapes of a training program's inputs, with the dials in place of its key.
fn with_dials(forward: &Program) -> Vec<Vec<usize>> {
    [&forward.inputs[..forward.inputs.len() - 1], &[vec![DIALS]]].concat()
}

impl Layout {
    /// Forward and backward over one batch, and the update too unless that takes several batches.
    pub fn pass(&self, forward: &TrainingProgram, objective: &Objective, solver: &Solver) -> Result<Program> {
        let graph = Graph::default();
        let step = Assembly::new(&graph, self, &with_dials(&forward.program))?;
        let weights = step.weights()?;
        let outputs = step.forward(&forward.program, &weights)?;

        let mut loss: Option<Value<'_>> = None;
        for &(output, factor) in &objective.losses {
            let sum = grand_total(outputs[output])?;
            let term = if factor == 1.0 { sum } else { sum.mul(factor)? };
            loss = Some(loss.map_or(Ok(term), |loss| loss.add(term))?);
        }
        let loss = loss.ok_or_else(|| Error::invalid("the network has no loss"))?;
        let before = step.state(FAILURE, &[])?;
        let failure = before.select(before, flaw(loss)?.equal(0.0)?.select(0.0, step.dial(Dial::Mark)?)?)?;
        step.update(FAILURE, failure);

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
        if solver.batches == 1 {
            step.apply(solver, &gradients, failure)?;
        } else {
            for (bucket, gradient) in self.buckets.iter().zip(gradients) {
                let sum =
                    step.dial(Dial::IsFirst)?.select(gradient, step.part(bucket, Part::Gradients)?.add(gradient)?);
                step.update(&bucket.state(Part::Gradients), sum?);
            }
        }

        for (name, new) in forward.statistics.iter().zip(&outputs[outputs.len() - forward.statistics.len()..]) {
            let old = weights[name.as_str()];
            step.update(&statistic(name), failure.select(old.reshape(&new.shape())?, *new)?.reshape(&old.shape())?);
        }
        let is_here = positions(&graph, 0, 1, objective.remembered)?.equal(step.dial(Dial::Place)?)?;
        step.update(LOSSES, is_here.select(loss, step.state(LOSSES, &[objective.remembered])?)?);
        for (index, &output) in objective.reported.iter().enumerate() {
            let is_loss = objective.losses.iter().any(|&(loss, _)| outputs[loss].id() == outputs[output].id());
            let count = if is_loss { 1 } else { shape::len(&outputs[output].shape()).max(1) };
            let figure = grand_total(outputs[output])?.div(count as f32)?;
            step.update(&total(index), step.state(&total(index), &[])?.add(figure)?);
        }
        Ok(step.finish(Vec::new(), true))
    }

    /// The update from the gradients that several passes have summed. Its one input is the dials.
    pub fn update(&self, solver: &Solver) -> Result<Program> {
        let graph = Graph::default();
        let step = Assembly::new(&graph, self, &[vec![DIALS]])?;
        let sums = self.buckets.iter().map(|bucket| step.part(bucket, Part::Gradients)).collect::<Result<Vec<_>>>()?;
        step.apply(solver, &sums, step.state(FAILURE, &[])?)?;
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
        let run = Assembly::new(&graph, self, &with_dials(forward))?;
        let outputs = run.forward(forward, &run.weights()?)?;
        let flaws = outputs.into_iter().map(|output| grand_total(flaw(output)?)).collect::<Result<_>>()?;
        Ok(run.finish(flaws, false))
    }
}
