//! The part of a recurrent layer that must go frame by frame, and its gradient.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Backward, Part, Parts, Sequence, absent};
use crate::{Error, Result, Value, shape};

/// What one frame does. `x` is the frame's projected input, `h` the hidden state that enters it, and `R` the weights,
/// each taken for the gate at hand. The gates are in PyTorch's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cell {
    /// `h' = tanh(x + R h)`.
    Tanh,
    /// `h' = max(x + R h, 0)`, which keeps NaN.
    Relu,
    /// `i`, `f` and `o` are `sigmoid(x + R h)`, and `g = tanh(x + R h)`, in the order `i f g o`. The second state is
    /// `c' = f c + i g`, and `h' = o tanh(c')`.
    Lstm,
    /// `r` and `z` are `sigmoid(x + R h)`, then `n = tanh(x + r (R h + bias))`, and `h' = (1 - z) n + z h`.
    Gru,
    /// As [`Self::Gru`], with `n = tanh(x + R (r h))`.
    GruResetFirst,
}

impl Cell {
    /// The sums that a unit has.
    pub fn gates(self) -> usize {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Gru | Self::GruResetFirst => 3,
            Self::Lstm => 4,
        }
    }

    /// The values that a unit carries from frame to frame.
    pub fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }

    /// The planes of the tape: `h`, then each gate after its function, then `c` for an LSTM, `R h + bias` for a
    /// [`Self::Gru`], or `r h` for a [`Self::GruResetFirst`].
    pub fn tape_planes(self) -> usize {
        if self.gates() == 1 { 2 } else { self.gates() + 2 }
    }
}

/// Which way along time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    /// From the first frame.
    Forward,
    /// From each sample's own last frame.
    Reverse,
    /// Forward and then reverse, each with its own weights and states.
    Both,
}

impl Direction {
    /// 1 or 2.
    pub fn count(self) -> usize {
        if self == Self::Both { 2 } else { 1 }
    }

    /// Whether the pass with this index is in reverse.
    pub fn is_reverse(self, index: usize) -> bool {
        self == Self::Reverse || index == 1
    }
}

/// A recurrence. With `T` frames, a batch of `B`, `D` directions, `G` gates, `S` states and `H` units:
///
/// | Reads | | Writes | |
/// |---|---|---|---|
/// | `Projected` | `[T, B, D, G, H]` | `Outputs` | `[T, B, D, H]`: each `h'` |
/// | `Weights` | `[D, G, H, H]`, by output then input | `Finals` | `[S, B, D, H]` |
/// | `Lengths` | `[B]` | `Tape`, if it has one | `[planes, T, B, D, H]` |
/// | `Initial` | `[S, B, D, H]` | | |
/// | `Bias`, for a [`Cell::Gru`] | `[D, H]` | | |
/// | `Carry`, if it has one | `[T, B]` | | |
///
/// Its gradient:
///
/// | Reads | | Writes | |
/// |---|---|---|---|
/// | `OutputGradient` | `[T, B, D, H]` | `ProjectedGradient` | `[T, B, D, G, H]` |
/// | `Weights`, `Lengths` | | `InitialGradient` | `[S, B, D, H]` |
/// | `FinalGradient` | `[S, B, D, H]` | `ProductGradient`, for a [`Cell::Gru`] | `[T, B, D, H]`: of `R h + bias` |
/// | `Tape`, `Carry` | | | |
///
/// Both states are multiplied by a frame's `Carry` as they enter it, and the tape holds them after that. Past a
/// sample's length (see [`super::real_frames`]) no operand has any effect, and every result is 0. The final states of a
/// sample with no frames are its initial ones. No gradient passes through the tape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Recurrence {
    pub cell: Cell,
    pub direction: Direction,
    pub frames: usize,
    pub batch: usize,
    pub hidden: usize,
    pub has_carry: bool,
    /// Whether it keeps what its gradient reads.
    pub has_tape: bool,
}

/// The operands of a [`Recurrence`], in its shapes.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct RecurrenceInputs<'g> {
    pub projected: Value<'g>,
    pub weights: Value<'g>,
    /// By default, all frames.
    pub lengths: Option<Value<'g>>,
    /// By default, zeros.
    pub initial: Option<Value<'g>>,
    /// By default, zeros.
    pub bias: Option<Value<'g>>,
    pub carry: Option<Value<'g>>,
}

/// The results of a [`Recurrence`], in its shapes.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct RecurrenceResults<'g> {
    pub outputs: Value<'g>,
    pub finals: Value<'g>,
}

impl<'g> RecurrenceInputs<'g> {
    /// Adds the recurrence. Without a tape, taking its gradient runs it a second time.
    pub fn recur(self, cell: Cell, direction: Direction, has_tape: bool) -> Result<RecurrenceResults<'g>> {
        let (graph, [frames, batch, _, _, hidden]) = (self.projected.graph(), self.projected.extents()?);
        let one = Recurrence { cell, direction, frames, batch, hidden, has_carry: self.carry.is_some(), has_tape };
        let or_full =
            |value: Option<Value<'g>>, shape: &[usize], number| value.map_or_else(|| graph.full(shape, number), Ok);
        let walk = Sequence::Recurrence(one).push(graph, |part| match part {
            Part::Projected => Ok(self.projected),
            Part::Weights => Ok(self.weights),
            Part::Lengths => or_full(self.lengths, &[batch], f32::MAX),
            Part::Initial => or_full(self.initial, &one.stacked(cell.states()), 0.0),
            Part::Bias => or_full(self.bias, &[direction.count(), hidden], 0.0),
            _ => self.carry.ok_or_else(|| absent(part)),
        })?;
        Ok(RecurrenceResults { outputs: walk.result(Part::Outputs)?, finals: walk.result(Part::Finals)? })
    }
}

impl Recurrence {
    /// The floats in `[T, B, D, H]`.
    pub fn plane(&self) -> usize {
        shape::len(&self.stacked(self.frames))
    }

    fn stacked(&self, count: usize) -> Vec<usize> {
        vec![count, self.batch, self.direction.count(), self.hidden]
    }

    /// Those of the parts that it has, with their shapes.
    fn parts(&self, parts: &[Part]) -> Parts {
        let Self { cell, frames, batch, hidden, .. } = *self;
        let (directions, gates) = (self.direction.count(), cell.gates());
        let shape = |part| match part {
            Part::Projected | Part::ProjectedGradient => Some(vec![frames, batch, directions, gates, hidden]),
            Part::Weights => Some(vec![directions, gates, hidden, hidden]),
            Part::Lengths => Some(vec![batch]),
            Part::Bias => (cell == Cell::Gru).then(|| vec![directions, hidden]),
            Part::Carry => self.has_carry.then(|| vec![frames, batch]),
            Part::Tape => self.has_tape.then(|| [vec![cell.tape_planes()], self.stacked(frames)].concat()),
            Part::Outputs | Part::OutputGradient => Some(self.stacked(frames)),
            Part::ProductGradient => (cell == Cell::Gru).then(|| self.stacked(frames)),
            _ => Some(self.stacked(cell.states())),
        };
        parts.iter().filter_map(|&part| Some((part, shape(part)?))).collect()
    }

    pub(super) fn operands(&self) -> Parts {
        self.parts(&[Part::Projected, Part::Weights, Part::Lengths, Part::Initial, Part::Bias, Part::Carry])
    }

    pub(super) fn results(&self) -> Parts {
        self.parts(&[Part::Outputs, Part::Finals, Part::Tape])
    }

    pub(super) fn gradient_operands(&self) -> Parts {
        let taped = Self { has_tape: true, ..*self };
        taped.parts(&[Part::OutputGradient, Part::Weights, Part::Lengths, Part::FinalGradient, Part::Tape, Part::Carry])
    }

    pub(super) fn gradient_results(&self) -> Parts {
        self.parts(&[Part::ProjectedGradient, Part::InitialGradient, Part::ProductGradient])
    }

    pub(super) fn gradients<'g>(self, node: &Backward<'_, 'g>) -> Result<Vec<(Part, Value<'g>)>> {
        let (graph, taped) = (node.forward.vector.graph(), Self { has_tape: true, ..self });
        let tape = node.kept(Sequence::Recurrence(taped))?.result(Part::Tape)?;
        let back = Sequence::RecurrenceGradient(taped).push(graph, |part| match part {
            Part::OutputGradient => node.gradient.result(Part::Outputs),
            Part::FinalGradient => node.gradient.result(Part::Finals),
            Part::Tape => Ok(tape),
            _ => node.operand(part),
        })?;
        let projected = back.result(Part::ProjectedGradient)?;
        let product = (self.cell == Cell::Gru).then(|| back.result(Part::ProductGradient)).transpose()?;

        // The weights' gradient waits for no frame, so it is a plain product over all of them.
        let (rows, hidden, gates) = (self.frames * self.batch, self.hidden, self.cell.gates());
        let directions = self.direction.count();
        let columns = |all: Value<'g>, direction: usize, start: usize, len: usize| {
            let each = shape::len(&all.shape()) / rows / directions;
            all.reshape(&[rows, directions * each])?.narrow(1, direction * each + start, len)?.permute(&[1, 0])
        };
        let mut blocks = Vec::new();
        for direction in 0..directions {
            let plane = |index: usize| columns(tape.narrow(0, index, 1)?, direction, 0, hidden);
            let sums = |first: usize, count: usize| columns(projected, direction, first * hidden, count * hidden);
            blocks.push(sums(0, if gates == 3 { 2 } else { gates })?.matmul(plane(0)?)?);
            match (self.cell, product) {
                (_, Some(product)) => blocks.push(columns(product, direction, 0, hidden)?.matmul(plane(0)?)?),
                (Cell::GruResetFirst, _) => blocks.push(sums(2, 1)?.matmul(plane(4)?)?),
                _ => {}
            }
        }
        let weights = graph.concat(&blocks, 0)?.reshape(&[directions, gates, hidden, hidden])?;
        let mut gradients = vec![
            (Part::Projected, projected),
            (Part::Weights, weights),
            (Part::Initial, back.result(Part::InitialGradient)?),
        ];
        if let Some(product) = product {
            let sums = product.reshape(&[rows, directions * hidden])?.sum(&[0])?;
            gradients.push((Part::Bias, sums.reshape(&[directions, hidden])?));
        }
        Ok(gradients)
    }

    /// Refuses the first of these lengths that does not fit in `frames`, with its sample.
    pub fn bad_length(lengths: &[f32], frames: usize) -> Option<(usize, Error)> {
        let sample = lengths.iter().position(|length| !(0.0..=frames as f32).contains(length))?;
        let message = format!("its length is {}, but the tensor has {frames} frames", lengths[sample]);
        Some((sample, Error::invalid(message).with_help("a length is from 0 to the extent of the time axis")))
    }
}

impl fmt::Display for Recurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = match self.cell {
            Cell::Tanh => "tanh rnn",
            Cell::Relu => "relu rnn",
            Cell::Lstm => "lstm",
            Cell::Gru => "gru",
            Cell::GruResetFirst => "reset-first gru",
        };
        let direction = match self.direction {
            Direction::Forward => "",
            Direction::Reverse => "reversed ",
            Direction::Both => "two-way ",
        };
        write!(f, "{direction}{cell} {}x{}x{}", self.frames, self.batch, self.hidden)
    }
}
