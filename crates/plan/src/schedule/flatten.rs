//! Keeping the work that follows a matrix product on matrices.
//!
//! A product over the last axis of `[batch, length, channels]` is a reshape, a product of matrices and a reshape back.
//! No fusion reaches through a reshape, and no layout. So element-wise work, and reductions over the last axis, move to
//! before the second reshape, which then meets the next product's first one and cancels it.

use sextant_graph::primitive::Primitive;
use sextant_graph::{Graph, Node, NodeId, Program, Result, Value, shape};

use super::rewriting::{self, Rewritten};

/// The shape with all its axes but the last as one.
fn flat(shape: &[usize]) -> [usize; 2] {
    shape.split_last().map_or([1, 1], |(&last, leading)| [shape::len(leading), last])
}

/// Whether the node gives a matrix more axes, and keeps its rows.
fn unflattens(program: &Program, node: &Node) -> bool {
    matches!(node.primitive, Primitive::Reshape)
        && node.shape.len() > 2
        && program[node.operands[0]].shape == flat(&node.shape)
}

/// None if there is nothing to move.
pub fn flatten(program: &Program) -> Result<Option<Rewritten>> {
    let starts =
        |node: &Node| unflattens(program, node) && matches!(program[node.operands[0]].primitive, Primitive::MatMul);
    if !program.nodes.iter().any(starts) {
        return Ok(None);
    }
    let graph = Graph::default();
    let inputs = program.inputs.iter().map(|shape| graph.input(shape)).collect::<Result<Vec<_>>>()?;
    let mut values: Vec<Value<'_>> = Vec::with_capacity(program.nodes.len());
    // For each node whose value is a reshaped matrix, that matrix.
    let mut matrices: Vec<Option<Value<'_>>> = Vec::with_capacity(program.nodes.len());
    for (_, node) in program.iter() {
        graph.set_layer(node.layer);
        let leading = |id: NodeId| program[id].shape.split_last().map_or(&[][..], |(_, leading)| leading);
        let has_rows = |id: NodeId| node.shape.split_last().is_some_and(|(_, own)| own == leading(id));
        // A view may have strides that no matrix has, and would then be copied.
        let suits = |&id: &NodeId| {
            let is_whole = matrices[id.0].is_some() || !program[id].primitive.is_view();
            shape::len(leading(id)) == 1 || (has_rows(id) && is_whole)
        };
        let moves = matches!(node.primitive, Primitive::Map(_) | Primitive::Reduce(_))
            && node.operands.iter().any(|&id| matrices[id.0].is_some() && has_rows(id))
            && node.operands.iter().all(suits);
        let matrix = if moves {
            let matrix =
                |id: &NodeId| matrices[id.0].map_or_else(|| values[id.0].reshape(&flat(&program[*id].shape)), Ok);
            let operands = node.operands.iter().map(matrix).collect::<Result<Vec<_>>>()?;
            Some(graph.push(node.primitive.clone(), &operands, &flat(&node.shape))?)
        } else {
            starts(node).then(|| values[node.operands[0].0])
        };
        let earlier = node.operands.first().and_then(|id| matrices[id.0]);
        values.push(match (&node.primitive, matrix, earlier) {
            (Primitive::Input(index), ..) => inputs[*index],
            (_, Some(matrix), _) | (Primitive::Reshape, _, Some(matrix)) => matrix.reshape(&node.shape)?,
            _ => {
                let operands = Vec::from_iter(node.operands.iter().map(|operand| values[operand.0]));
                graph.push(node.primitive.clone(), &operands, &node.shape)?
            }
        });
        matrices.push(matrix);
    }
    Ok(Some(rewriting::finish(program, &graph, &values, &matrices)))
}
