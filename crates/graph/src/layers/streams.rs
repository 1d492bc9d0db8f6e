//! Recurrent layers over streams, in which one sequence follows another and a flag marks where each starts.

use serde::{Deserialize, Serialize};

use super::activation::sigmoid;
use super::recurrent::frames_of;
use crate::sequence::{Cell, Direction, RecurrenceInputs};
use crate::{Condition, Error, Init, Lower, Lowering, Result, Value, shape};

/// What a frame of a [`StreamRecurrent`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StreamCell {
    /// [`Cell::Lstm`], whose weights have the gates in the order `i f o g`.
    LstmIfog,
    /// [`Cell::Tanh`]. The output is not the state `h`, but `tanh(weight_ho h + bias_ho)`.
    ProjectedTanh,
}

impl StreamCell {
    /// The recurrence that it makes.
    pub fn cell(self) -> Cell {
        match self {
            Self::LstmIfog => Cell::Lstm,
            Self::ProjectedTanh => Cell::Tanh,
        }
    }
}

/// Caffe's `LSTM` and `RNN`.
///
/// Inputs: `[frames, streams, features…]`; the flags, `[frames, streams]`, which multiply the states as they enter a
/// frame; then if it has one, the static input, `[streams, features…]`, which every frame gets; then if they are
/// exposed, each initial state as `[1, streams, hidden]`. Outputs: `[frames, streams, hidden]`; then if they are
/// exposed, each final state. No gradient passes through an exposed state.
///
/// Weights: `weight_ih`, `bias`, `weight_static` and `weight_hh`, and those of its [`StreamCell`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamRecurrent {
    /// What a frame does.
    pub cell: StreamCell,
    /// The units.
    pub hidden: usize,
    /// Whether it has a static input.
    pub has_static: bool,
    /// Whether the initial states are inputs, and the final ones outputs. Otherwise each run starts from zeros.
    pub exposes_states: bool,
}

impl StreamRecurrent {
    fn exposed(&self) -> usize {
        if self.exposes_states { self.cell.cell().states() } else { 0 }
    }

    /// A weight or a bias with a row for each gate of each unit, with the gates in the recurrence's order.
    fn of_gates<'g>(&self, layer: &Lowering<'g>, role: &str, columns: Option<usize>) -> Result<Value<'g>> {
        let extents: Vec<usize> = [self.cell.cell().gates() * self.hidden].into_iter().chain(columns).collect();
        let stored = layer.weight(role, &extents, columns.map_or(Init::Around(0.0), Init::FanIn))?;
        if self.cell != StreamCell::LstmIfog {
            return Ok(stored);
        }
        let gates = |(first, count): (usize, usize)| stored.narrow(0, first * self.hidden, count * self.hidden);
        layer.graph.concat(&[gates((0, 2))?, gates((3, 1))?, gates((2, 1))?], 0)
    }

    /// What the static input adds to the sums of every frame, as `[streams, gates * hidden]`.
    fn static_sums<'g>(&self, layer: &Lowering<'g>, streams: usize) -> Result<Value<'g>> {
        let extents = layer.inputs[2].shape();
        if extents.first() != Some(&streams) || extents.contains(&0) {
            let (name, found) = (layer.input_name(2), shape::text(&extents));
            return Err(Error::shape(format!(
                "it needs a static input for each of {streams} streams, but `{name}` is {found}"
            )));
        }
        let features = shape::len(&extents[1..]);
        layer.inputs[2].reshape(&[streams, features])?.matmul(self.of_gates(layer, "weight_static", Some(features))?)
    }

    fn initial<'g>(&self, layer: &Lowering<'g>, streams: usize) -> Result<Value<'g>> {
        let state =
            |index| shaped(layer, index, "state", &[1, streams, self.hidden])?.reshape(&[1, streams, 1, self.hidden]);
        let states = (layer.inputs.len() - self.exposed()..layer.inputs.len()).map(state);
        layer.graph.concat(&states.collect::<Result<Vec<_>>>()?, 0)?.detach()
    }
}

impl Lower for StreamRecurrent {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let (cell, hidden, takes) = (self.cell.cell(), self.hidden, 2 + usize::from(self.has_static) + self.exposed());
        if shape::checked_len(&[cell.gates(), hidden, hidden])? == 0 {
            return Err(Error::invalid("it needs at least one unit"));
        }
        if layer.inputs.len() != takes {
            return Err(Error::invalid(format!("it takes {takes} inputs, but has {}", layer.inputs.len())));
        }
        let x = frames_of(layer, "frames x streams", "weight_ih")?;
        let ([frames, streams, features], gates) = (x.extents()?, cell.gates());
        let flags = shaped(layer, 1, "flags", &[frames, streams])?.detach()?;
        if !self.exposes_states {
            layer.demand(Condition::FreshStart, &[flags.narrow(0, 0, 1)?]);
        }

        let rows = x.reshape(&[frames * streams, features])?;
        let mut projected = rows.matmul(self.of_gates(layer, "weight_ih", Some(features))?)?;
        projected = projected.add(self.of_gates(layer, "bias", None)?)?;
        if self.has_static {
            projected =
                projected.reshape(&[frames, streams, gates * hidden])?.add(self.static_sums(layer, streams)?)?;
        }
        let inputs = RecurrenceInputs {
            projected: projected.reshape(&[frames, streams, 1, gates, hidden])?,
            weights: self.of_gates(layer, "weight_hh", Some(hidden))?.reshape(&[1, gates, hidden, hidden])?,
            lengths: None,
            initial: self.exposes_states.then(|| self.initial(layer, streams)).transpose()?,
            bias: None,
            carry: Some(flags),
        };
        let results = inputs.recur(cell, Direction::Forward, layer.is_training())?;
        let mut y = results.outputs.reshape(&[frames * streams, hidden])?;
        if self.cell == StreamCell::ProjectedTanh {
            y = y.matmul(layer.weight("weight_ho", &[hidden, hidden], Init::FanIn(hidden))?)?;
            y = y.add(layer.weight("bias_ho", &[hidden], Init::Around(0.0))?)?.tanh()?;
        }
        let state = |index| results.finals.narrow(0, index, 1)?.reshape(&[1, streams, hidden])?.detach();
        std::iter::once(y.reshape(&[frames, streams, hidden])).chain((0..self.exposed()).map(state)).collect()
    }
}

/// One frame of an LSTM, from sums that other layers have made: Caffe's `LSTMUnit`.
///
/// Inputs: the cell state, `[1, streams, hidden]`; the sums, `[1, streams, 4 * hidden]`, in the order `i f o g`; and the
/// flags, `[1, streams]`, which multiply the cell state. Outputs: the new cell state, and the hidden state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LstmUnit;

impl Lower for LstmUnit {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [before, _, _] = layer.take()?;
        let [1, streams, hidden] = before.shape()[..] else {
            let (name, found) = (layer.input_name(0), shape::text(&before.shape()));
            return Err(Error::shape(format!("the state `{name}` must be 1 x streams x units, not {found}")));
        };
        let sums = shaped(layer, 1, "sums", &[1, streams, 4 * hidden])?;
        let flags = shaped(layer, 2, "flags", &[1, streams])?.detach()?.reshape(&[1, streams, 1])?;
        let gate = |index: usize| sums.narrow(2, index * hidden, hidden);
        let kept = sigmoid(gate(1)?)?.mul(flags)?.mul(before)?;
        let after = kept.add(sigmoid(gate(0)?)?.mul(gate(3)?.tanh()?)?)?;
        Ok(vec![after, sigmoid(gate(2)?)?.mul(after.tanh()?)?])
    }
}

/// An input that must have this shape. Old definitions give every input four axes, so more extents of 1 may follow.
fn shaped<'g>(layer: &Lowering<'g>, index: usize, what: &str, needed: &[usize]) -> Result<Value<'g>> {
    let extents = layer.inputs[index].shape();
    if !extents.strip_prefix(needed).is_some_and(|rest| rest.iter().all(|&extent| extent == 1)) {
        let (name, needed, found) = (layer.input_name(index), shape::text(needed), shape::text(&extents));
        return Err(Error::shape(format!("the {what} `{name}` must be {needed}, not {found}")));
    }
    layer.inputs[index].reshape(needed)
}
