//! Reverse-mode differentiation: one rule for each primitive.
//!
//! Where a function has no derivative, the choice is Caffe's and PyTorch's: 0 for `abs` and for a ReLU at 0, and all to
//! the first of equal values in a pooling window. A gradient of 0 stays 0 through an infinite slope, so a branch that
//! was not selected, or a sigmoid whose `exp` overflowed, gives no NaN.

use crate::primitive::{Function, Primitive, Range, Reduction};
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
            let rule = Rule { operands: &operands, result: graph.value(NodeId(index)), gradient };
            for (position, operand) in node.operands.iter().enumerate() {
                if varies[operand.0] && passes(&node.primitive, position) {
                    let part = rule.apply(&node.primitive, position)?;
                    gradients[operand.0] = Some(gradients[operand.0].map_or(Ok(part), |sum| sum.add(part))?);
                }
            }
        }
        graph.set_layer(None);
        Ok(variables.iter().map(|variable| gradients.get(variable.id().0).copied().flatten()).collect())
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
        Primitive::Map(Function::Greater | Function::Equal | Function::Random) => false,
        Primitive::TopK(_) | Primitive::Detach => false,
        Primitive::Map(Function::Select) => position > 0,
        Primitive::Gather(_) | Primitive::ScatterAdd(_) | Primitive::PoolGradient(..) => position == 0,
        _ => true,
    }
}

/// One node on the way back.
struct Rule<'a, 'g> {
    operands: &'a [Value<'g>],
    result: Value<'g>,
    /// With respect to the result.
    gradient: Value<'g>,
}

impl<'g> Rule<'_, 'g> {
    /// What the node adds to the gradient of the operand at `position`.
    fn apply(&self, primitive: &Primitive, position: usize) -> Result<Value<'g>> {
        let Self { operands, result, gradient } = *self;
        let (x, shape) = (operands[position], operands[position].shape());
        let add = |primitive, operands: &[Value<'g>]| gradient.graph().push(primitive, operands, &shape);
        let transposed = |matrix: Value<'g>| matrix.permute(&[1, 0]);
        let refused = |what: &str| Err(Error::new(ErrorKind::Unsupported, format!("{what} has no gradient")));
        match (primitive, position) {
            (Primitive::Map(function), _) => self.map(*function, position)?.summed_to(&shape),
            (Primitive::Reduce(Reduction::Sum), _) => gradient.broadcast(&shape),
            (Primitive::Reduce(Reduction::Max), _) => {
                let is_largest = x.equal(result)?;
                is_largest.select(gradient.div(is_largest.summed_to(&result.shape())?)?, 0.0)
            }
            (Primitive::Reshape, _) => gradient.reshape(&shape),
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
            (Primitive::Detach, _) => gradient.mul(0.0),
            (Primitive::Suppress(_), _) => refused("non-maximum suppression"),
            (Primitive::Input(_) | Primitive::Parameter(_) | Primitive::Constant(_) | Primitive::TopK(_), _) => {
                refused("this primitive")
            }
        }
    }

    /// As [`Self::apply`], in the result's shape.
    fn map(&self, function: Function, position: usize) -> Result<Value<'g>> {
        let Self { operands, result: y, gradient } = *self;
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        let unless_zero = |product: Value<'g>| gradient.select(product, 0.0);
        let routed = |is_first: Value<'g>, first: usize| match position == first {
            true => is_first.select(gradient, 0.0),
            false => is_first.select(0.0, gradient),
        };
        match (function, position) {
            (Function::Add, _) | (Function::Sub, 0) => Ok(gradient),
            (Function::Neg | Function::Sub, _) => gradient.neg(),
            (Function::Mul, _) => gradient.mul(operands[1 - position]),
            (Function::Div, 0) | (Function::Log, _) => unless_zero(gradient.div(b)?),
            (Function::Div, _) => unless_zero(gradient.mul(y)?.div(b)?.neg()?),
            (Function::Abs, _) => gradient.mul(a.sign()?),
            (Function::Exp, _) => unless_zero(gradient.mul(y)?),
            // A distance of 0 has a gradient of 0.
            (Function::Sqrt, _) => y.select(gradient.mul(0.5)?.div(y)?, 0.0),
            (Function::Tanh, _) => gradient.mul(y.mul(y)?.neg()?.add(1.0)?),
            // These look at the result and not at the first operand, which then need not be kept.
            (Function::Max, _) => routed(y.greater(b)?, 0),
            (Function::Min, _) => routed(b.greater(y)?, 0),
            (Function::Select, _) => routed(a, 1),
            (Function::Pow, 0) => unless_zero(b.select(gradient.mul(b)?.mul(a.pow(b.sub(1.0)?)?)?, 0.0)?),
            (Function::Pow, _) => unless_zero(a.select(gradient.mul(y)?.mul(a.log()?)?, 0.0)?),
            (Function::Greater | Function::Equal | Function::Random, _) => gradient.mul(0.0),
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
