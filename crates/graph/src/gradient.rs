//! Reverse-mode differentiation: one rule for each primitive.
//!
//! Where a function has no derivative, the choice is Caffe's and PyTorch's: 0 for `abs` and for a ReLU at 0, and all to
//! the first of equal values in a pooling window. A gradient of 0 stays 0 through an infinite slope, so a root or a
//! logarithm that was not selected, or a sigmoid whose `exp` overflowed, gives no NaN. A product with NaN still does.

use std::cell::OnceCell;

use crate::primitive::{Function, Primitive, Range, Reduction};
use crate::sequence::{Backward, Part, Sequence, Walk};
use crate::{Error, ErrorKind, NodeId, Result, Value, shape};

impl<'g> Value<'g> {
    /// The gradient of the sum of this value's elements with respect to each of `variables`; none for one that it does
    /// not vary with. The new nodes belong to the layers that they differentiate.
    pub fn gradients(self, variables: &[Self]) -> Result<Vec<Option<Self>>> {
        let (graph, count) = (self.graph(), self.id().0 + 1);
        let nodes: Vec<_> = (0..count).map(|index| graph.value(NodeId(index)).node()).collect();
        let mut varies = vec![false; count];
        variables.iter().filter(|variable| variable.id().0 < count).for_each(|variable| varies[variable.id().0] = true);
        for (index, node) in nodes.iter().enumerate() {
            let carries =
                |(position, operand): (usize, &NodeId)| varies[operand.0] && passes(&node.primitive, position);
            varies[index] = varies[index] || node.operands.iter().enumerate().any(carries);
        }

        let mut gradients: Vec<Option<Self>> = vec![None; count];
        gradients[count - 1] = varies[count - 1].then(|| graph.full(&self.shape(), 1.0)).transpose()?;
        for (index, node) in nodes.iter().enumerate().rev() {
            let Some(gradient) = gradients[index].filter(|_| shape::len(&node.shape) > 0) else { continue };
            graph.set_layer(node.layer);
            let operands: Vec<Self> = node.operands.iter().map(|&operand| graph.value(operand)).collect();
            let rule =
                Rule { operands: &operands, result: graph.value(NodeId(index)), gradient, joint: OnceCell::new() };
            for (position, operand) in node.operands.iter().enumerate() {
                if varies[operand.0] && passes(&node.primitive, position) {
                    let part = rule.apply(&node.primitive, position)?;
                    let plus_part = |sum: Self| sum.compact().add(part.compact())?.broadcast(&part.shape());
                    gradients[operand.0] = Some(gradients[operand.0].map_or(Ok(part), plus_part)?);
                }
            }
        }
        graph.set_layer(None);
        Ok(variables.iter().map(|variable| gradients.get(variable.id().0).copied().flatten()).collect())
    }

    /// These values, with the gradient of `surrogate`, which is broadcast to their shape. Nothing reads the surrogate's
    /// values, so a plan never computes them: it is a way to write a shorter backward pass than the rules would find.
    /// It is usually a variable times its detached slope.
    pub fn with_gradient_of(self, surrogate: Self) -> Result<Self> {
        self.graph().push(Primitive::Detach, &[self, surrogate.broadcast(&self.shape())?], &self.shape())
    }

    /// Another node that computes the same from the same operands. A node that both passes read is stored, and where
    /// it is cheap, each does better to compute its own.
    pub(crate) fn again(self) -> Result<Self> {
        let (graph, node) = (self.graph(), self.node());
        let operands: Vec<Self> = node.operands.iter().map(|&operand| graph.value(operand)).collect();
        graph.push(node.primitive, &operands, &node.shape)
    }

    /// Without the repeats of a broadcast, so that arithmetic is done on each value once.
    fn compact(self) -> Self {
        let node = self.node();
        if matches!(node.primitive, Primitive::Broadcast) {
            self.graph().value(node.operands[0]).compact()
        } else {
            self
        }
    }

    /// The number that it holds throughout, if the program states one.
    pub(crate) fn number(self) -> Option<f32> {
        let mut node = self.node();
        while node.primitive.is_view() {
            node = self.graph().value(node.operands[0]).node();
        }
        let Primitive::Constant(tensor) = node.primitive else { return None };
        if let Ok(&[number]) = tensor.values() { Some(number) } else { None }
    }

    /// A product of two values of one rank that may leave out repeats, and makes no node where a factor is 1.
    fn times(self, other: Self) -> Result<Self> {
        match (self.number(), other.number()) {
            (Some(1.0), _) => Ok(other),
            (_, Some(1.0)) => Ok(self),
            (Some(first), Some(second)) => self.graph().full(&vec![1; self.shape().len()], first * second),
            _ => self.mul(other),
        }
    }

    /// Undoes broadcasting: the sum over the axes where `shape`, which has this value's rank, has another extent.
    fn summed_to(self, shape: &[usize]) -> Result<Self> {
        let own = self.shape();
        self.sum(&(0..own.len()).filter(|&axis| own[axis] != shape[axis]).collect::<Vec<_>>())
    }
}

/// Whether a small change in the operand at this position can change the result.
fn passes(primitive: &Primitive, position: usize) -> bool {
    match primitive {
        Primitive::Map(Function::Greater | Function::Equal | Function::Random | Function::Round) => false,
        Primitive::TopK(_) => false,
        Primitive::Map(Function::Select) | Primitive::Detach => position > 0,
        Primitive::Gather(_) | Primitive::ScatterAdd(_) | Primitive::PoolGradient(..) => position == 0,
        Primitive::Sequence(sequence) => {
            !matches!(sequence.operands()[position].0, Part::Lengths | Part::Carry | Part::Labels | Part::LabelLengths)
        }
        _ => true,
    }
}

/// One node on the way back.
struct Rule<'a, 'g> {
    operands: &'a [Value<'g>],
    result: Value<'g>,
    /// With respect to the result.
    gradient: Value<'g>,
    /// The operands' gradients, where one pass gives them all.
    joint: OnceCell<Vec<(Part, Value<'g>)>>,
}

impl<'g> Rule<'_, 'g> {
    /// What the node adds to the gradient of the operand at `position`.
    fn apply(&self, primitive: &Primitive, position: usize) -> Result<Value<'g>> {
        let Self { operands, result, gradient, .. } = *self;
        let (x, shape) = (operands[position], operands[position].shape());
        let add = |primitive, operands: &[Value<'g>]| gradient.graph().push(primitive, operands, &shape);
        let transposed = |matrix: Value<'g>| matrix.permute(&[1, 0]);
        let refused = |what: &str| Err(Error::new(ErrorKind::Unsupported, format!("{what} has no gradient")));
        match (primitive, position) {
            (Primitive::Map(function), _) => self.summed_map(*function, position),
            (Primitive::Reduce(Reduction::Sum), _) => gradient.broadcast(&shape),
            (Primitive::Reduce(Reduction::Max), _) => {
                let is_largest = x.equal(result)?;
                is_largest.select(gradient.div(is_largest.summed_to(&result.shape())?)?, 0.0)
            }
            (Primitive::Reshape, _) => match gradient.compact() {
                one if shape::len(&one.shape()) == 1 => one.reshape(&vec![1; shape.len()])?.broadcast(&shape),
                _ => gradient.reshape(&shape),
            },
            (Primitive::Broadcast, _) => gradient.summed_to(&shape),
            (Primitive::Permute(order), _) => gradient.permute(&shape::inverse(order)),
            (Primitive::Slice(axis, range), _) => unslice(gradient, *axis, *range, shape[*axis]),
            (Primitive::Concat(axis), _) => {
                let start = operands[..position].iter().map(|before| before.shape()[*axis]).sum();
                gradient.narrow(*axis, start, shape[*axis])
            }
            (Primitive::MatMul, 0) => gradient.matmul(transposed(operands[1])?),
            (Primitive::MatMul, _) => transposed(gradient)?.matmul(transposed(operands[0])?),

            // The three are one form that is linear in the input, the filter and the output's gradient.
            (&Primitive::Conv { windows, groups }, 0) => {
                add(Primitive::ConvInputGradient { windows, groups }, &[gradient, operands[1]])
            }
            (&Primitive::Conv { windows, groups }, _) => {
                add(Primitive::ConvFilterGradient { windows, groups }, &[gradient, operands[0]])
            }
            (&Primitive::ConvInputGradient { windows, groups }, 0) => gradient.conv(operands[1], windows, groups),
            (&Primitive::ConvInputGradient { windows, groups }, _) => {
                add(Primitive::ConvFilterGradient { windows, groups }, &[operands[0], gradient])
            }
            (&Primitive::ConvFilterGradient { windows, groups }, 0) => operands[1].conv(gradient, windows, groups),
            (&Primitive::ConvFilterGradient { windows, groups }, _) => {
                add(Primitive::ConvInputGradient { windows, groups }, &[operands[0], gradient])
            }

            // A sum's gradient does not read the input, so that need not be kept.
            (&Primitive::Pool(Reduction::Sum, windows), _) => {
                add(Primitive::PoolGradient(Reduction::Sum, windows), &[gradient])
            }
            (&Primitive::Pool(reduction, windows), _) => {
                add(Primitive::PoolGradient(reduction, windows), &[gradient, x])
            }
            (&Primitive::PoolGradient(Reduction::Sum, windows), _) => gradient.pool(Reduction::Sum, windows),
            (Primitive::PoolGradient(..), _) => refused("the gradient of max pooling"),
            (&Primitive::Gather(axis), _) => add(Primitive::ScatterAdd(axis), &[gradient, operands[1]]),
            (&Primitive::ScatterAdd(axis), _) => gradient.gather(axis, operands[1]),
            (Primitive::Detach, _) => Ok(gradient),
            (&Primitive::Sequence(sequence), _) => {
                self.of_sequence(sequence, position)?.map_or_else(|| refused("the gradient of a recurrence"), Ok)
            }
            (Primitive::Suppress(_), _) => refused("non-maximum suppression"),
            (Primitive::Input(_) | Primitive::Parameter(_) | Primitive::Constant(_) | Primitive::TopK(_), _) => {
                refused("this primitive")
            }
        }
    }

    fn of_sequence(&self, sequence: Sequence, position: usize) -> Result<Option<Value<'g>>> {
        if self.joint.get().is_none() {
            let [forward, gradient] = [self.result, self.gradient].map(|vector| Walk { sequence, vector });
            let gradients = Backward { forward, operands: self.operands, gradient }.gradients()?;
            self.joint.get_or_init(|| gradients);
        }
        let wanted = sequence.operands()[position].0;
        Ok(self.joint.get().into_iter().flatten().find(|(part, _)| *part == wanted).map(|&(_, gradient)| gradient))
    }

    /// As [`Self::apply`]. Where the operand was broadcast, a sign is applied to the sums and not to their terms.
    fn summed_map(&self, function: Function, position: usize) -> Result<Value<'g>> {
        let shape = self.operands[position].shape();
        let sum = self.map(function, position)?.broadcast(&self.result.shape())?.summed_to(&shape)?;
        match (function, position) {
            (Function::Neg, _) | (Function::Sub | Function::Div, 1) => sum.compact().neg()?.broadcast(&shape),
            _ => Ok(sum),
        }
    }

    /// The terms of [`Self::summed_map`], less its sign, in a shape that broadcasts to the result's.
    fn map(&self, function: Function, position: usize) -> Result<Value<'g>> {
        let (operands, y, gradient) = (self.operands, self.result, self.gradient.compact());
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        let is_plain = |x: Value<'g>| x.number().is_some_and(f32::is_normal);
        let unless_zero =
            |product: Value<'g>| if is_plain(gradient) { Ok(product) } else { gradient.select(product, 0.0) };
        let routed = |is_first: Value<'g>, first: usize| match position == first {
            true => is_first.select(gradient, 0.0),
            false => is_first.select(0.0, gradient),
        };
        match (function, position) {
            (Function::Add | Function::Sub | Function::Neg | Function::Half | Function::Brain, _) => Ok(gradient),
            (Function::Erf, _) => gradient.times(a.mul(a)?.neg()?.exp()?.mul(std::f32::consts::FRAC_2_SQRT_PI)?),
            (Function::Sin, _) => gradient.times(a.cos()?),
            (Function::Cos, _) => gradient.times(a.sin()?.neg()?),
            (Function::Atan, _) => gradient.div(a.mul(a)?.add(1.0)?),
            (Function::Mul, _) => gradient.times(operands[1 - position]),
            (Function::Div, 0) if is_plain(b) => gradient.div(b),
            (Function::Div, 0) | (Function::Log, _) => unless_zero(gradient.div(b)?),
            (Function::Div, _) => unless_zero(gradient.times(y)?.div(b)?),
            (Function::Abs, _) => gradient.times(a.sign()?),
            (Function::Exp, _) => unless_zero(gradient.times(y)?),
            // A distance of 0 has a gradient of 0.
            (Function::Sqrt, _) => unless_zero(y.select(gradient.mul(0.5)?.div(y)?, 0.0)?),
            (Function::Tanh, _) => gradient.times(y.mul(y)?.neg()?.add(1.0)?),
            // These look at the result and not at the first operand, which then need not be kept.
            (Function::Max, _) => routed(y.greater(b)?, 0),
            (Function::Min, _) => routed(b.greater(y)?, 0),
            (Function::Select, _) => routed(a, 1),
            (Function::Pow, 0) => unless_zero(b.select(gradient.mul(b)?.mul(a.pow(b.sub(1.0)?)?)?, 0.0)?),
            (Function::Pow, _) => unless_zero(a.select(gradient.mul(y)?.mul(a.log()?)?, 0.0)?),
            (Function::Greater | Function::Equal | Function::Random | Function::Round, _) => gradient.mul(0.0),
        }
    }
}

/// Puts the elements of a slice back in their places along an axis of this extent, with zeros elsewhere.
fn unslice(part: Value<'_>, axis: usize, Range { start, len, step }: Range, extent: usize) -> Result<Value<'_>> {
    let (mut shape, reach) = (part.shape(), (len - 1) * step + 1);
    let mut spread = part;
    if step > 1 {
        let around = [shape::len(&shape[..=axis]), 1, shape::len(&shape[axis + 1..])];
        shape[axis] = len * step;
        spread = part.reshape(&around)?.pad(1, [0, step - 1], 0.0)?.reshape(&shape)?.narrow(axis, 0, reach)?;
    }
    spread.pad(axis, [start, extent - start - reach], 0.0)
}
