//! RNN, LSTM and GRU.

use serde::{Deserialize, Serialize};

use super::activation::thinned;
use super::padding::{is_real, lengths_of};
use crate::sequence::{Cell, Direction, RecurrenceInputs};
use crate::{Error, Filler, Init, Lower, Lowering, Result, Value, shape};

/// The most layers in a stack.
const MAX_LAYERS: usize = 1024;

/// A stack of recurrent layers, with PyTorch's shapes and weights.
///
/// Inputs: `[frames, batch, features…]`; then if it has them, a length for each sample; then if it has them, each
/// initial state (two for an LSTM) as `[layers * directions, batch, hidden]`. Outputs: `[frames, batch, directions *
/// hidden]`, which is 0 past a sample's length; then as many of the final states as are named.
///
/// Weights of layer `K`: `weight_ih_lK`, `weight_hh_lK`, `bias_ih_lK` and `bias_hh_lK`. Those of the second of two
/// directions end in `_reverse`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recurrent {
    /// What a frame does.
    pub cell: Cell,
    /// The units of one direction.
    pub hidden: usize,
    /// How many are stacked.
    pub layers: usize,
    /// Which way along time.
    pub direction: Direction,
    /// Whether the sums have biases.
    pub bias: bool,
    /// The share of values that training zeroes between two layers.
    pub dropout: f32,
    /// Whether the first input and the first output have the batch before the frames.
    pub batch_first: bool,
    /// Whether the lengths are an input.
    pub has_lengths: bool,
    /// Whether the initial states are inputs.
    pub has_initial: bool,
}

impl Recurrent {
    /// One forward layer with biases, and one input.
    pub fn new(cell: Cell, hidden: usize) -> Self {
        let direction = Direction::Forward;
        Self {
            cell,
            hidden,
            layers: 1,
            direction,
            bias: true,
            dropout: 0.0,
            batch_first: false,
            has_lengths: false,
            has_initial: false,
        }
    }

    fn check(&self, layer: &Lowering<'_>) -> Result<()> {
        let Self { cell, hidden, layers, dropout, .. } = *self;
        if shape::checked_len(&[self.direction.count(), cell.gates(), hidden, hidden])? == 0 {
            return Err(Error::invalid("it needs at least one unit"));
        }
        if !(1..=MAX_LAYERS).contains(&layers) {
            return Err(Error::invalid(format!("it may stack from 1 to {MAX_LAYERS} layers, not {layers}")));
        }
        if !(0.0..1.0).contains(&dropout) {
            return Err(Error::invalid(format!("its dropout must be at least 0 and below 1, but is {dropout}")));
        }
        let is_state = |input: &Value<'_>| matches!(input.shape()[..], [_, _, units] if units == hidden);
        if !self.has_initial && layer.inputs.iter().skip(1).any(is_state) {
            return Err(Error::invalid("it is given a state, but starts from zeros")
                .with_help("`initial_state()` makes it take its states as its last inputs"));
        }
        let mut takes = vec!["the frames"];
        takes.extend(self.has_lengths.then_some("the lengths"));
        if self.has_initial {
            takes.extend(&["the hidden state", "the cell state"][..cell.states()]);
        }
        if layer.inputs.len() != takes.len() {
            let (count, plural, has) = (takes.len(), if takes.len() == 1 { "" } else { "s" }, layer.inputs.len());
            return Err(Error::invalid(format!(
                "it takes {count} input{plural} ({}), but has {has}",
                takes.join(", ")
            )));
        }
        Ok(())
    }

    /// The weights with this role of all directions, one after another.
    fn stacked<'g>(&self, layer: &Lowering<'g>, role: &str, depth: usize, shape: &[usize]) -> Result<Value<'g>> {
        let bound = 1.0 / (self.hidden as f32).sqrt();
        let filler = Filler::Uniform { min: -bound, max: bound };
        let init = shape.get(1).map_or(Init::Around(0.0), |&terms| Init::FanIn(terms));
        let weight = |suffix: &&str| layer.started_weight(&format!("{role}_l{depth}{suffix}"), shape, init, filler);
        let weights = ["", "_reverse"][..self.direction.count()].iter().map(weight).collect::<Result<Vec<_>>>()?;
        layer.graph.concat(&weights, 0)
    }

    /// What is added to the projection, and to a GRU's last product.
    fn biases<'g>(&self, layer: &Lowering<'g>, depth: usize) -> Result<(Value<'g>, Option<Value<'g>>)> {
        let (directions, width) = (self.direction.count(), self.cell.gates() * self.hidden);
        let bias = |role| self.stacked(layer, role, depth, &[width]);
        let (input, recurrent) = (bias("bias_ih")?, bias("bias_hh")?);
        if self.cell != Cell::Gru {
            return Ok((input.add(recurrent)?, None));
        }
        let recurrent = recurrent.reshape(&[directions, width])?;
        let early = is_real(layer.graph.full(&[1, 1], 2.0 * self.hidden as f32)?, 1, width)?;
        let outside = early.select(recurrent, 0.0)?.reshape(&[directions * width])?;
        Ok((input.add(outside)?, Some(recurrent.narrow(1, 2 * self.hidden, self.hidden)?)))
    }

    /// One layer's initial states, as a recurrence takes them.
    fn initial<'g>(&self, layer: &Lowering<'g>, depth: usize, batch: usize) -> Result<Option<Value<'g>>> {
        let (directions, first) = (self.direction.count(), 1 + usize::from(self.has_lengths));
        let needed = [self.layers * directions, batch, self.hidden];
        let part = |(index, state): (usize, &Value<'g>)| {
            if state.shape() != needed {
                let (name, needed, found) =
                    (layer.input_name(index), shape::text(&needed), shape::text(&state.shape()));
                return Err(Error::shape(format!(
                    "the state `{name}` must be {needed} (layers times directions, batch, units), not {found}"
                )));
            }
            let own = state.narrow(0, depth * directions, directions)?;
            own.permute(&[1, 0, 2])?.reshape(&[1, batch, directions, self.hidden])
        };
        let parts = layer.inputs.iter().enumerate().skip(first).map(part).collect::<Result<Vec<_>>>()?;
        self.has_initial.then(|| layer.graph.concat(&parts, 0)).transpose()
    }
}

/// The permutation that puts the frames first, and the first two axes in words.
pub(super) fn leading_axes(batch_first: bool) -> ([usize; 3], &'static str) {
    if batch_first { ([1, 0, 2], "batch x frames") } else { ([0, 1, 2], "frames x batch") }
}

/// The first input, with all that follows its two `axes` flattened into the features that the weight `role` multiplies.
pub(super) fn frames_of<'g>(layer: &Lowering<'g>, axes: &str, role: &str) -> Result<Value<'g>> {
    let (name, extents) = (layer.input_name(0), layer.inputs[0].shape());
    let whole = shape::text(&extents);
    if extents.len() < 3 || extents.contains(&0) {
        return Err(Error::shape(format!("it takes {axes} x features, none of them 0, but `{name}` is {whole}")));
    }
    let features = shape::len(&extents[2..]);
    match layer.stored_shape(role) {
        Some(&[.., _, trained]) if trained != features => {
            Err(Error::shape(format!("it takes {trained} values a frame, but `{name}` gives {features} ({whole})")))
        }
        _ => layer.inputs[0].reshape(&[extents[0], extents[1], features]),
    }
}

impl Lower for Recurrent {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        self.check(layer)?;
        let Self { cell, hidden, direction, .. } = *self;
        let (order, axes) = leading_axes(self.batch_first);
        let mut x = frames_of(layer, axes, "weight_ih_l0")?.permute(&order)?;
        let ([frames, batch, _], directions, gates) = (x.extents()?, direction.count(), cell.gates());
        let lengths = self.has_lengths.then(|| lengths_of(layer, 1, batch, frames)).transpose()?;
        if let Some(lengths) = lengths.filter(|_| layer.is_training()) {
            // The projection's gradient would multiply the padding by zero, and NaN would survive that.
            x = is_real(lengths.reshape(&[1, batch, 1])?, 0, frames)?.select(x, 0.0)?;
        }

        let mut finals = Vec::new();
        for depth in 0..self.layers {
            let [_, _, features] = x.extents()?;
            let mut rows = x.reshape(&[frames * batch, features])?;
            if depth > 0 {
                rows = thinned(layer, rows, self.dropout)?;
            }
            let mut projected = rows.matmul(self.stacked(layer, "weight_ih", depth, &[gates * hidden, features])?)?;
            let biases = self.bias.then(|| self.biases(layer, depth)).transpose()?;
            if let Some((bias, _)) = biases {
                projected = projected.add(bias)?;
            }
            let weights = self.stacked(layer, "weight_hh", depth, &[gates * hidden, hidden])?;
            let inputs = RecurrenceInputs {
                projected: projected.reshape(&[frames, batch, directions, gates, hidden])?,
                weights: weights.reshape(&[directions, gates, hidden, hidden])?,
                lengths,
                initial: self.initial(layer, depth, batch)?,
                bias: biases.and_then(|(_, inner)| inner),
                carry: None,
            };
            let results = inputs.recur(cell, direction, layer.is_training())?;
            x = results.outputs.reshape(&[frames, batch, directions * hidden])?;
            finals.push(results.finals.permute(&[0, 2, 1, 3])?);
        }
        let state = |index: usize| {
            let parts = finals.iter().map(|all| all.narrow(0, index, 1)?.reshape(&[directions, batch, hidden]));
            layer.graph.concat(&parts.collect::<Result<Vec<_>>>()?, 0)
        };
        let states = (0..cell.states()).take(layer.output_count().saturating_sub(1)).map(state);
        std::iter::once(x.permute(&order)).chain(states).collect()
    }
}
