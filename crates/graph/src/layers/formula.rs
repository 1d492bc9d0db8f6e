//! A layer that users write as an expression. It has no size in it, and is checked only when it is lowered.

use serde::{Deserialize, Serialize};

use super::axes::positions;
use super::labels::spoiled;
use crate::primitive::{Function, Reduction};
use crate::{Error, Filler, Lower, Lowering, Result, Value, limits, shape};

/// What one [`Term`] computes. Negative axes count from the end.
///
/// A *size* is an operand that lowering can work out: a number, an extent, or their sum, difference, product or
/// quotient. It must come to a whole number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    /// The layer's input at this position.
    Input(usize),
    /// A number, with no axes.
    Number(f64),
    /// The operand's extent along an axis, as a number.
    Extent(isize),
    /// A weight of the layer. The operands are the sizes of its axes.
    Weight {
        /// Its name within the layer.
        role: String,
        /// Its first values, unless the layer's [`crate::Training`] has others.
        filler: Filler,
    },
    /// A function of each element, broadcasting as NumPy does.
    Map(Function),
    /// Over these axes, which stay with an extent of 1. With none given, over all, and the result has no axes.
    Sum(Option<Vec<isize>>),
    /// As [`Self::Sum`].
    Mean(Option<Vec<isize>>),
    /// As [`Self::Sum`].
    Max(Option<Vec<isize>>),
    /// The matrix product over the last two axes of two operands, whose other axes are broadcast.
    MatMul,
    /// Swaps two axes.
    Transpose(isize, isize),
    /// Axis `i` of the result is the operand's axis at place `i` of the list.
    Permute(Vec<isize>),
    /// The first operand in the shape that the others, which are sizes, give. One may be -1, for what is left.
    Reshape,
    /// Part of this axis of the first operand. The others are sizes: the start, and the length.
    Narrow(isize),
    /// Joins the operands along an axis.
    Concat(isize),
    /// The first operand's class indices as 0s and a 1 along a new last axis, whose size is the second operand. They
    /// are all NaN for an index that is no class.
    OneHot,
    /// The operand, which gets no gradient through it.
    Detach,
    /// In the operand's shape: standard normal values that are new at each training step, and zeros at inference.
    Noise,
}

/// One step of a [`Formula`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    /// What it computes.
    pub operation: Operation,
    /// The positions of earlier terms.
    pub operands: Vec<usize>,
}

/// An expression of the layer's inputs and of weights of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// How many inputs it takes.
    pub inputs: usize,
    /// Each reads only those before it.
    pub terms: Vec<Term>,
    /// The position of the term that is the layer's output.
    pub result: usize,
}

/// A lowered term.
#[derive(Clone, Copy)]
struct Known<'g> {
    value: Value<'g>,
    /// The same, where lowering can work it out.
    number: Option<f64>,
}

impl Known<'_> {
    fn size(&self) -> Result<usize> {
        match self.number {
            Some(size) if size.fract() == 0.0 && (0.0..=limits::MAX_ELEMENTS as f64).contains(&size) => {
                Ok(size as usize)
            }
            Some(other) => Err(Error::shape(format!("{other} cannot be a size"))),
            None => Err(Error::invalid("a size must be made of numbers and extents, not of a tensor's values")),
        }
    }
}

impl Lower for Formula {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        if layer.inputs.len() != self.inputs {
            let (takes, plural) = (self.inputs, if self.inputs == 1 { "" } else { "s" });
            return Err(Error::invalid(format!("it takes {takes} input{plural}, but has {}", layer.inputs.len())));
        }
        let mut known: Vec<Known<'g>> = Vec::new();
        let earlier = |known: &[Known<'g>], position: usize| {
            let missing = || Error::invalid(format!("its formula reads term {position} before there is one"));
            known.get(position).copied().ok_or_else(missing)
        };
        for Term { operation, operands } in &self.terms {
            let operands = operands.iter().map(|&position| earlier(&known, position)).collect::<Result<Vec<_>>>()?;
            let blame = |error: Error| error.prefixed(format_args!("in `{}`, ", operation.name()));
            let number = operation.number(&operands).map_err(blame)?;
            let value = match number {
                Some(number) => layer.graph.full(&[], number as f32),
                None => operation.value(layer, &operands),
            };
            known.push(Known { value: value.map_err(blame)?, number });
        }
        Ok(vec![earlier(&known, self.result)?.value])
    }
}

impl Operation {
    /// For messages.
    fn name(&self) -> String {
        let debug = if let Self::Map(function) = self { format!("{function:?}") } else { format!("{self:?}") };
        debug.chars().take_while(char::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase()).collect()
    }

    /// The result, if it is a size or another number that lowering can work out.
    fn number(&self, operands: &[Known<'_>]) -> Result<Option<f64>> {
        Ok(match (self, operands) {
            (Self::Number(number), []) => Some(*number),
            (Self::Extent(axis), [x]) => Some(x.value.shape()[x.value.axis(*axis)?] as f64),
            (Self::Map(function), &[Known { number: Some(a), .. }, Known { number: Some(b), .. }]) => match function {
                Function::Add => Some(a + b),
                Function::Sub => Some(a - b),
                Function::Mul => Some(a * b),
                Function::Div => Some(a / b),
                _ => None,
            },
            _ => None,
        })
    }

    fn value<'g>(&self, layer: &Lowering<'g>, operands: &[Known<'g>]) -> Result<Value<'g>> {
        let values: Vec<Value<'g>> = operands.iter().map(|operand| operand.value).collect();
        match (self, values.as_slice()) {
            (Self::Input(position), []) => layer
                .inputs
                .get(*position)
                .copied()
                .ok_or_else(|| Error::invalid(format!("there is no input {position}"))),
            (Self::Weight { role, filler }, _) => {
                layer.filled_weight(role, &operands.iter().map(Known::size).collect::<Result<Vec<_>>>()?, *filler)
            }
            (Self::Map(function), [first, others @ ..]) if values.len() == function.arity() => {
                first.map(*function, others)
            }
            (Self::Sum(axes), &[x]) => reduced(x, axes.as_deref(), Value::sum),
            (Self::Mean(axes), &[x]) => reduced(x, axes.as_deref(), Value::mean),
            (Self::Max(axes), &[x]) => reduced(x, axes.as_deref(), Value::max),
            (Self::MatMul, &[left, right]) => product(left, right),
            (Self::Transpose(first, second), &[x]) => {
                let mut order: Vec<usize> = (0..x.shape().len()).collect();
                order.swap(x.axis(*first)?, x.axis(*second)?);
                x.permute(&order)
            }
            (Self::Permute(order), &[x]) => x.permute(&resolved(x, order)?),
            (Self::Reshape, &[x, ..]) => reshaped(x, &operands[1..]),
            (Self::Narrow(axis), &[x, _, _]) => x.narrow(x.axis(*axis)?, operands[1].size()?, operands[2].size()?),
            (Self::Concat(axis), [first, ..]) => layer.graph.concat(&values, first.axis(*axis)?),
            (Self::OneHot, &[indices, _]) => {
                let (classes, last) = (operands[1].size()?, indices.shape().len());
                layer.expect_classes(indices, classes, None);
                let column = indices.reshape(&[indices.shape(), vec![1]].concat())?;
                let one_hot = column.equal(positions(layer.graph, 0, 1, classes)?)?;
                spoiled(one_hot, one_hot, last)
            }
            (Self::Detach, &[x]) => x.detach(),
            (Self::Noise, &[x]) if layer.is_training() => normal(layer, &x.shape()),
            (Self::Noise, &[x]) => layer.graph.full(&x.shape(), 0.0),
            _ => Err(Error::invalid(format!("there cannot be {} operands", values.len()))),
        }
    }
}

fn resolved(x: Value<'_>, axes: &[isize]) -> Result<Vec<usize>> {
    axes.iter().map(|&axis| x.axis(axis)).collect()
}

fn reduced<'g>(
    x: Value<'g>,
    axes: Option<&[isize]>,
    reduce: fn(Value<'g>, &[usize]) -> Result<Value<'g>>,
) -> Result<Value<'g>> {
    match axes {
        Some(axes) => reduce(x, &resolved(x, axes)?),
        None => reduce(x, &(0..x.shape().len()).collect::<Vec<_>>())?.reshape(&[]),
    }
}

fn product<'g>(left: Value<'g>, right: Value<'g>) -> Result<Value<'g>> {
    let (first, second) = (left.shape(), right.shape());
    match (first.as_slice(), second.as_slice()) {
        ([rows @ .., depth], &[inner, columns]) if *depth == inner => {
            let y = left.reshape(&[shape::len(rows), inner])?.matmul(right.permute(&[1, 0])?)?;
            y.reshape(&[rows, &[columns]].concat())
        }
        // The primitive has no batch axis.
        ([.., _, depth], [batch @ .., inner, columns]) if depth == inner => {
            let left = left.reshape(&[&first[..], &[1]].concat())?;
            let terms = left.mul(right.reshape(&[batch, &[1, *inner, *columns]].concat())?)?;
            let mut result = terms.shape();
            result.remove(result.len() - 2);
            terms.reduce(Reduction::Sum, &[result.len() - 1])?.reshape(&result)
        }
        _ => Err(Error::shape(format!("cannot multiply {} by {}", shape::text(&first), shape::text(&second)))),
    }
}

fn reshaped<'g>(x: Value<'g>, sizes: &[Known<'g>]) -> Result<Value<'g>> {
    let open = sizes.iter().position(|size| size.number == Some(-1.0));
    let extent = |(axis, size): (usize, &Known<'g>)| if open == Some(axis) { Ok(1) } else { size.size() };
    let mut extents = sizes.iter().enumerate().map(extent).collect::<Result<Vec<_>>>()?;
    if let Some(axis) = open {
        let (all, others) = (shape::len(&x.shape()), shape::checked_len(&extents)?);
        if others == 0 || !all.is_multiple_of(others) {
            return Err(Error::shape(format!("{} does not divide into groups of {others}", shape::text(&x.shape()))));
        }
        extents[axis] = all / others;
    }
    x.reshape(&extents)
}

/// The method of Box and Muller. Half a turn gives every sine.
fn normal<'g>(layer: &Lowering<'g>, shape: &[usize]) -> Result<Value<'g>> {
    let radius = layer.uniform(shape)?.neg()?.add(1.0)?.log()?.mul(-2.0)?.sqrt()?;
    let angle = layer.uniform(shape)?.sub(0.5)?.mul(std::f32::consts::PI)?;
    angle.sin()?.mul(radius)
}
