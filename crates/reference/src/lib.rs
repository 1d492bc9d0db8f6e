//! Internal to Sextant: evaluates a program with the plainest loops, in f64.
//!
//! This is what every kernel is held against, so it shares no arithmetic with any back end. It also folds constants
//! and runs the few primitives that no device has a kernel for.

mod array;
mod ctc;
mod gradients;
mod indexing;
mod products;
mod recurrence;
mod suppression;

use sextant_graph::folding::round_to_single;
use sextant_graph::primitive::{Primitive, Reduction};
use sextant_graph::sequence::Sequence;
use sextant_graph::{Error, LayerId, Node, NodeId, Program, Result, Tensor, TensorId, limits};

use array::Array;

/// The program's outputs, rounded to `f32` only at the end, and where a layer hands on a constant that it has computed.
/// `blame` adds the layer's name to an error.
pub fn evaluate(program: &Program, inputs: &[Tensor], blame: &dyn Fn(LayerId, Error) -> Error) -> Result<Vec<Tensor>> {
    let evaluation = evaluated(Evaluation::new(program, inputs), blame)?;
    program.outputs.iter().map(|output| evaluation.value(output.node)).collect()
}

/// As [`evaluate`], with the outputs left in `f64`, and so the tensors whose type `is_wide`.
pub fn evaluate_wide(
    program: &Program,
    is_wide: &dyn Fn(TensorId) -> bool,
    blame: &dyn Fn(LayerId, Error) -> Error,
) -> Result<Vec<Tensor>> {
    let mut evaluation = Evaluation::new(program, &[]);
    program.tensors.iter().filter(|(tensor, _)| is_wide(*tensor)).for_each(|(_, id)| evaluation.rounded[id.0] = false);
    let evaluation = evaluated(evaluation, blame)?;
    let wide =
        |id: NodeId| Tensor::new(&program[id].shape, limits::collected(evaluation.unrounded(id).iter().copied())?);
    program.outputs.iter().map(|output| wide(output.node)).collect()
}

fn evaluated<'a>(mut evaluation: Evaluation<'a>, blame: &dyn Fn(LayerId, Error) -> Error) -> Result<Evaluation<'a>> {
    for node in &evaluation.program.nodes {
        evaluation.advance(&[]).map_err(|error| node.layer.iter().fold(error, |error, &layer| blame(layer, error)))?;
    }
    Ok(evaluation)
}

/// A program that is evaluated one node at a time, so that the caller can look at each value and overrule it.
///
/// A value is kept until the node after its last reader is computed; an output's is kept to the end.
pub struct Evaluation<'a> {
    program: &'a Program,
    inputs: &'a [Tensor],
    arrays: Vec<Array>,
    readers: Vec<usize>,
    /// By node. Constants are folded here for every device, so each layer's must be the `f32` that a run would give.
    rounded: Vec<bool>,
}

impl<'a> Evaluation<'a> {
    /// No node is computed yet.
    pub fn new(program: &'a Program, inputs: &'a [Tensor]) -> Self {
        let mut readers = vec![0usize; program.nodes.len()];
        let operands = program.nodes.iter().flat_map(|node| node.operands.iter().copied());
        operands.chain(program.outputs.iter().map(|output| output.node)).for_each(|id| readers[id.0] += 1);
        let (mut rounded, varies) = (vec![false; program.nodes.len()], program.varying());
        for node in &program.nodes {
            for &id in &node.operands {
                rounded[id.0] |= !varies[id.0] && program[id].is_rounded_for(node.layer);
            }
        }
        Self { program, inputs, arrays: Vec::with_capacity(program.nodes.len()), readers, rounded }
    }

    /// Computes the next node. Each of `substitutes` stands in for its operand at that position, for it alone.
    pub fn advance(&mut self, substitutes: &[(usize, Tensor)]) -> Result<()> {
        let (done, to_do) = self.program.nodes.split_at(self.arrays.len());
        for id in done.last().iter().flat_map(|node| &node.operands) {
            self.readers[id.0] -= 1;
            if self.readers[id.0] == 0 {
                self.arrays[id.0] = Array::default();
            }
        }
        let mut array = match to_do[0].primitive {
            Primitive::Input(index) => Array::from_tensor(&self.inputs[index])?,
            _ => {
                let others = substitutes.iter().map(|(_, tensor)| Array::from_tensor(tensor));
                let (others, mut operands) = (others.collect::<Result<Vec<_>>>()?, self.operands(&to_do[0]));
                substitutes.iter().zip(&others).for_each(|(&(position, _), other)| operands[position] = other);
                compute(&to_do[0], &operands)?
            }
        };
        if self.rounded[self.arrays.len()] {
            round_to_single(&mut array.values);
        }
        self.arrays.push(array);
        Ok(())
    }

    fn operands(&self, node: &Node) -> Vec<&Array> {
        node.operands.iter().map(|id| &self.arrays[id.0]).collect()
    }

    /// A value that is still kept, rounded to `f32`.
    pub fn value(&self, id: NodeId) -> Result<Tensor> {
        self.arrays[id.0].to_tensor()
    }

    /// A value that is still kept, as it was computed.
    pub fn unrounded(&self, id: NodeId) -> &[f64] {
        &self.arrays[id.0].values
    }

    /// The result of a node that is not in the program, from the unrounded values of operands that are still kept.
    pub fn aside(&self, node: &Node) -> Result<Tensor> {
        compute(node, &self.operands(node))?.to_tensor()
    }

    /// Has the later nodes read `value`, which has the node's shape, instead of what was computed.
    pub fn overrule(&mut self, id: NodeId, value: &Tensor) -> Result<()> {
        self.arrays[id.0] = Array::from_tensor(value)?;
        Ok(())
    }
}

/// The result of one node, given its operands.
pub fn evaluate_node(node: &Node, operands: &[Tensor]) -> Result<Tensor> {
    let arrays = operands.iter().map(Array::from_tensor).collect::<Result<Vec<_>>>()?;
    compute(node, &arrays.iter().collect::<Vec<_>>())?.to_tensor()
}

fn compute(node: &Node, operands: &[&Array]) -> Result<Array> {
    let shape = &node.shape;
    match &node.primitive {
        Primitive::Input(_) => Err(Error::invalid("an input cannot be computed")),
        Primitive::Constant(tensor) => Array::from_tensor(tensor),
        Primitive::Parameter(parameter) => match &parameter.weight {
            Some(weight) => Array::from_tensor(&weight.load()?),
            None => Err(Error::invalid(format!("the weight `{}` is missing", parameter.name))),
        },
        Primitive::Map(function) => Array::from_fn(shape, |at| function.apply(|index| operands[index].get(at))),
        Primitive::Reduce(reduction) => {
            let mut result = Array::filled(shape, reduction.identity().into())?;
            array::for_each_index(&operands[0].shape, |at| {
                let position = result.position(at);
                result.values[position] = combine(*reduction, result.values[position], operands[0].get(at));
            });
            Ok(result)
        }
        Primitive::Reshape | Primitive::Detach => operands[0].reshape(shape),
        Primitive::Broadcast => Array::from_fn(shape, |at| operands[0].get(at)),
        Primitive::Permute(order) => indexing::permute(operands[0], order, shape),
        Primitive::Slice(axis, range) => indexing::slice(operands[0], *axis, *range, shape),
        Primitive::Concat(axis) => indexing::concat(operands, *axis, shape),
        Primitive::Gather(axis) => indexing::gather(operands[0], operands[1], *axis, shape),
        Primitive::TopK(axis) => indexing::top_k(operands[0], *axis, shape),
        Primitive::MatMul => products::matmul(operands[0], operands[1], shape),
        Primitive::Conv { windows, groups } => products::conv(operands[0], operands[1], *windows, *groups, shape),
        Primitive::Pool(reduction, windows) => products::pool(operands[0], *reduction, *windows, shape),
        Primitive::ConvInputGradient { windows, groups } => {
            gradients::conv_input(operands[0], operands[1], *windows, *groups, shape)
        }
        Primitive::ConvFilterGradient { windows, groups } => {
            gradients::conv_filter(operands[0], operands[1], *windows, *groups, shape)
        }
        Primitive::PoolGradient(_, windows) => gradients::pool(operands[0], operands.get(1).copied(), *windows, shape),
        Primitive::ScatterAdd(axis) => indexing::scatter_add(operands[0], operands[1], *axis, shape),
        Primitive::Suppress(rule) => suppression::suppress(operands[0], operands[1], operands[2], rule, shape),
        &Primitive::Sequence(sequence) => {
            let mut result = Array::filled(shape, 0.0)?;
            match sequence {
                Sequence::Ctc(sizes) => ctc::losses(sizes, operands, &mut result.values)?,
                Sequence::Recurrence(sizes) | Sequence::RecurrenceGradient(sizes) => {
                    recurrence::walk(sequence, sizes, operands, &mut result.values);
                }
            }
            Ok(result)
        }
    }
}

fn combine(reduction: Reduction, so_far: f64, next: f64) -> f64 {
    match reduction {
        Reduction::Sum => so_far + next,
        Reduction::Max => so_far.max(next),
    }
}
