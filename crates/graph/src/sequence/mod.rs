//! The primitives that walk along time: a recurrence, its gradient, and CTC.
//!
//! Each has several results, which lie end to end in one vector. A kernel gets every operand dense and row-major, and
//! nothing is fused into it.
//!
//! A sample's frames are those whose index is below its length, so a length is rounded up. A model can therefore halve
//! the lengths after a stride of 2.

mod ctc;
mod recurrence;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use ctc::{Ctc, CtcResults};
pub use recurrence::{Cell, Direction, Recurrence, RecurrenceInputs, RecurrenceResults};

use crate::primitive::{Function, Primitive};
use crate::{Error, Graph, Result, Value, shape};

/// What a tensor is to a [`Sequence`]. [`Recurrence`] and [`Ctc`] give the shapes and the meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Part {
    Projected,
    Weights,
    Lengths,
    Initial,
    Bias,
    Carry,
    Outputs,
    Finals,
    Tape,
    OutputGradient,
    FinalGradient,
    ProjectedGradient,
    InitialGradient,
    ProductGradient,
    Logits,
    Labels,
    LabelLengths,
    RowSteps,
    Factors,
    LogitGradient,
    Losses,
}

impl Part {
    /// For messages, and for the parameters of kernels.
    pub fn name(self) -> String {
        let mut name = String::new();
        for letter in format!("{self:?}").chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_lowercase());
        }
        name
    }
}

/// Tensors in order, each with its shape.
pub type Parts = Vec<(Part, Vec<usize>)>;

/// One walk along time, with all its sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Sequence {
    Recurrence(Recurrence),
    /// Of a recurrence that kept its tape.
    RecurrenceGradient(Recurrence),
    Ctc(Ctc),
}

impl Sequence {
    /// What it reads.
    pub fn operands(&self) -> Parts {
        match self {
            Self::Recurrence(recurrence) => recurrence.operands(),
            Self::RecurrenceGradient(recurrence) => recurrence.gradient_operands(),
            Self::Ctc(ctc) => ctc.operands(),
        }
    }

    /// What it writes.
    pub fn results(&self) -> Parts {
        match self {
            Self::Recurrence(recurrence) => recurrence.results(),
            Self::RecurrenceGradient(recurrence) => recurrence.gradient_results(),
            Self::Ctc(ctc) => ctc.results(),
        }
    }

    /// Which of the operands this is, if it has one.
    pub fn position(&self, operand: Part) -> Option<usize> {
        self.operands().iter().position(|(part, _)| *part == operand)
    }

    /// Where a result starts in the vector, if it has one.
    pub fn offset(&self, result: Part) -> Option<usize> {
        let results = self.results();
        let position = results.iter().position(|(part, _)| *part == result)?;
        Some(results[..position].iter().map(|(_, shape)| shape::len(shape)).sum())
    }

    /// The length of the vector, once its sizes are checked.
    pub fn checked_len(&self) -> Result<usize> {
        let mut lengths = self.operands().into_iter().chain(self.results()).map(|(part, shape)| {
            let name = || part.name().replace('_', " ");
            let empty = || Error::shape(format!("its {} would be empty ({})", name(), shape::text(&shape)));
            let len = shape::checked_len(&shape).map_err(|error| error.prefixed(format_args!("its {}: ", name())))?;
            Some(len).filter(|&len| len > 0).ok_or_else(empty)
        });
        lengths.try_for_each(|len| len.map(drop))?;
        if let Self::Ctc(Ctc { blank, classes, .. }) = self
            && blank >= classes
        {
            return Err(Error::invalid(format!("the blank is {blank}, but there are only {classes} classes")));
        }
        shape::checked_len(&[self.results().iter().map(|(_, shape)| shape::len(shape)).fold(0, usize::saturating_add)])
    }

    /// See [`crate::Program::flops`].
    pub fn flops(&self) -> u64 {
        let product = |sizes: &[usize]| sizes.iter().fold(1u64, |all, &size| all.saturating_mul(size as u64));
        match self {
            Self::Recurrence(one) | Self::RecurrenceGradient(one) => {
                product(&[2, one.plane(), one.cell.gates(), one.hidden])
            }
            Self::Ctc(ctc) => {
                product(&[ctc.frames, ctc.batch, 4]).saturating_mul(ctc.classes as u64 + 6 * ctc.longest as u64)
            }
        }
    }

    /// Adds its node. `operand` gives each of [`Self::operands`].
    pub fn push<'g>(self, graph: &'g Graph, operand: impl Fn(Part) -> Result<Value<'g>>) -> Result<Walk<'g>> {
        let len = self.checked_len()?;
        let checked = |(part, shape): (Part, Vec<usize>)| match operand(part)? {
            value if value.shape() == shape => Ok(value),
            value => {
                let (name, needed, found) = (part.name().replace('_', " "), shape::text(&shape), value.shape());
                Err(Error::shape(format!("its {name} must be {needed}, not {}", shape::text(&found))))
            }
        };
        let operands = self.operands().into_iter().map(checked).collect::<Result<Vec<_>>>()?;
        Ok(Walk { sequence: self, vector: graph.push(Primitive::Sequence(self), &operands, &[len])? })
    }
}

/// The frames of a sample whose length is given as this number, in a tensor that has `frames`.
pub fn real_frames(length: f32, frames: usize) -> usize {
    (length.ceil() as usize).min(frames)
}

/// A [`Sequence`]'s vector, or the gradient with respect to it.
#[derive(Clone, Copy)]
pub struct Walk<'g> {
    pub(crate) sequence: Sequence,
    pub(crate) vector: Value<'g>,
}

impl<'g> Walk<'g> {
    /// All the results.
    pub fn vector(&self) -> Value<'g> {
        self.vector
    }

    /// One of the results, in its own shape.
    pub fn result(&self, part: Part) -> Result<Value<'g>> {
        let shape = self.sequence.results().into_iter().find(|(other, _)| *other == part).map(|(_, shape)| shape);
        let (offset, shape) = self.sequence.offset(part).zip(shape).ok_or_else(|| absent(part))?;
        let part = stretch(self.vector, offset, shape::len(&shape))?;
        part.number().map_or_else(|| part.reshape(&shape), |number| part.graph().full(&shape, number))
    }
}

/// A stretch of a vector. The gradient with respect to a [`Sequence`] is a sum of parts that are padded with zeros, and
/// this takes the parts from under the padding, so that it is never written.
fn stretch(vector: Value<'_>, start: usize, len: usize) -> Result<Value<'_>> {
    let (graph, node) = (vector.graph(), vector.node());
    // A whole part may be any sum that later layers made, and is not taken apart.
    if node.shape == [len] {
        return Ok(vector);
    }
    let operands: Vec<Value<'_>> = node.operands.iter().map(|&operand| graph.value(operand)).collect();
    match node.primitive {
        Primitive::Concat(_) => {
            let mut end = 0;
            for part in operands {
                let first = end;
                end += part.shape()[0];
                if first <= start && start + len <= end {
                    return stretch(part, start - first, len);
                }
            }
        }
        Primitive::Map(Function::Add) if operands.iter().all(|operand| operand.shape() == node.shape) => {
            let (first, second) = (stretch(operands[0], start, len)?, stretch(operands[1], start, len)?);
            return match (first.number(), second.number()) {
                (Some(0.0), _) => Ok(second),
                (_, Some(0.0)) => Ok(first),
                _ => first.add(second),
            };
        }
        _ => {}
    }
    vector.narrow(0, start, len)
}

fn absent(part: Part) -> Error {
    Error::invalid(format!("it has no {}", part.name()))
}

/// A node on the way back.
pub(crate) struct Backward<'a, 'g> {
    pub forward: Walk<'g>,
    pub operands: &'a [Value<'g>],
    /// With respect to the vector.
    pub gradient: Walk<'g>,
}

impl<'g> Backward<'_, 'g> {
    fn operand(&self, part: Part) -> Result<Value<'g>> {
        self.forward.sequence.position(part).map(|position| self.operands[position]).ok_or_else(|| absent(part))
    }

    /// The same walk again, if `keeping` has results that the forward pass did not ask for.
    fn kept(&self, keeping: Sequence) -> Result<Walk<'g>> {
        match keeping == self.forward.sequence {
            true => Ok(self.forward),
            false => keeping.push(self.forward.vector.graph(), |part| self.operand(part)),
        }
    }

    /// The gradient of each operand that has one.
    pub fn gradients(&self) -> Result<Vec<(Part, Value<'g>)>> {
        match self.forward.sequence {
            Sequence::Recurrence(recurrence) => recurrence.gradients(self),
            Sequence::Ctc(ctc) => ctc.gradients(self),
            Sequence::RecurrenceGradient(_) => Ok(Vec::new()),
        }
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Recurrence(one) => write!(f, "{one}{}", if one.has_tape { " with tape" } else { "" }),
            Self::RecurrenceGradient(one) => write!(f, "gradient of {one}"),
            Self::Ctc(Ctc { frames, batch, classes, longest, has_gradient, takes_logarithms, .. }) => {
                let scores = if *takes_logarithms { " of logarithms" } else { "" };
                let gradient = if *has_gradient { " with gradient" } else { "" };
                write!(f, "ctc {frames}x{batch}x{classes}{scores}, labels of {longest}{gradient}")
            }
        }
    }
}
