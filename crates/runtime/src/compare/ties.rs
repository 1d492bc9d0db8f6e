//! How far near ties could move each element.
//!
//! A comparison or a ranking turns a rounding error into a jump. Where its operands are within the tolerance of each
//! other, either outcome is right, so its result has *slack*, which flows on through the nodes that use it. Exact ties
//! have none: they show how a layer is defined. Slack ends at a product, where it would soon excuse anything.

use std::collections::HashMap;

use sextant_graph::primitive::{Function, Primitive};
use sextant_graph::{Node, NodeId, Program, Result, Tensor, limits};
use sextant_reference::{Evaluation, evaluate_node};

use super::gap::{Tolerance, distance, largest};

/// The slack of the node that `evaluation` has just computed, given that of earlier ones. None if it is 0 throughout.
pub fn slack(
    program: &Program,
    id: NodeId,
    evaluation: &Evaluation<'_>,
    earlier: &HashMap<NodeId, Tensor>,
    tolerance: Tolerance,
) -> Result<Option<Tensor>> {
    let node = &program[id];
    let mut parts: Vec<Tensor> = born(program, node, evaluation, tolerance)?.into_iter().collect();
    if node.operands.iter().any(|operand| earlier.contains_key(operand)) {
        let zeros = |id: &NodeId| filled(&program[*id].shape, 0.0);
        let slacks = node.operands.iter().map(|id| earlier.get(id).cloned().map_or_else(|| zeros(id), Ok));
        parts.extend(passed_on(node, &slacks.collect::<Result<Vec<_>>>()?, evaluation)?);
    }
    let Some(mut most) = parts.pop() else { return Ok(None) };
    for part in &parts {
        most = zipped(&most, part, f32::max)?;
    }
    Ok(most.values::<f32>()?.iter().any(|&slack| slack > 0.0).then_some(most))
}

fn born(program: &Program, node: &Node, evaluation: &Evaluation<'_>, tolerance: Tolerance) -> Result<Option<Tensor>> {
    // An index may jump by any amount, and equality is how one is found.
    let (jump, apart) = match node.primitive {
        Primitive::Map(function @ (Function::Greater | Function::Equal)) => {
            let apart = evaluation.aside(&Node { primitive: Primitive::Map(Function::Sub), ..node.clone() })?;
            (if function == Function::Greater { 1.0 } else { f32::INFINITY }, vec![apart])
        }
        Primitive::TopK(axis) => (f32::INFINITY, to_neighbours(program, node, axis, evaluation)?),
        _ => return Ok(None),
    };
    // Each of two values may be off by the tolerance.
    let margin = 2.0 * tolerance.allowed(largest(evaluation.value(node.operands[0])?.values::<f32>()?));
    let is_near = |apart: f32| apart != 0.0 && f64::from(apart.abs()) <= margin;
    let mut slack = filled(&node.shape, 0.0)?;
    for apart in &apart {
        slack = zipped(&slack, apart, |slack, apart| if is_near(apart) { jump } else { slack })?;
    }
    Ok(Some(slack))
}

/// For each place of a ranking, how far its value is from the one before it, and from the one after it.
fn to_neighbours(program: &Program, node: &Node, axis: usize, evaluation: &Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (count, mut longer) = (node.shape[axis], node.clone());
    longer.shape[axis] = (count + 1).min(program[node.operands[0]].shape[axis]);
    let operands = [evaluation.value(node.operands[0])?, evaluation.aside(&longer)?];
    let ranked = apply(Primitive::Gather(axis), &longer.shape, &operands)?;
    let shifted = |by: isize| {
        let mut along = vec![1; node.shape.len()];
        along[axis] = count;
        let place = |place: usize| place.saturating_add_signed(by).min(longer.shape[axis] - 1) as f32;
        let places = Tensor::new(&along, limits::collected((0..count).map(place))?)?;
        apply(Primitive::Gather(axis), &node.shape, &[ranked.clone(), places])
    };
    let own = shifted(0)?;
    [-1, 1].into_iter().map(|by| zipped(&own, &shifted(by)?, |own, other| own - other)).collect()
}

/// What the operands' slack becomes, in parts of which the largest holds.
fn passed_on(node: &Node, slacks: &[Tensor], evaluation: &Evaluation<'_>) -> Result<Vec<Tensor>> {
    let spread = |slack: &Tensor| apply(Primitive::Broadcast, &node.shape, std::slice::from_ref(slack));
    Ok(match node.primitive {
        Primitive::Conv { .. } | Primitive::MatMul | Primitive::Suppress(_) | Primitive::TopK(_) => Vec::new(),
        Primitive::Gather(_) => {
            let picked = evaluate_node(node, &[slacks[0].clone(), evaluation.value(node.operands[1])?])?;
            vec![zipped(
                &picked,
                &spread(&slacks[1])?,
                |picked, index| if index > 0.0 { f32::INFINITY } else { picked },
            )?]
        }
        Primitive::Map(_) => {
            let values = node.operands.iter().map(|&id| evaluation.value(id)).collect::<Result<Vec<_>>>()?;
            let (result, mut parts) = (evaluate_node(node, &values)?, Vec::new());
            for (position, slack) in slacks.iter().enumerate() {
                let mut most =
                    zipped(&result, &spread(slack)?, |_, slack| if slack.is_finite() { 0.0 } else { slack })?;
                for sign in [-1.0, 1.0] {
                    let mut moved = values.clone();
                    moved[position] = zipped(&values[position], slack, |value, slack| value + sign * slack)?;
                    let change = zipped(&evaluate_node(node, &moved)?, &result, |a, b| distance(a, b) as f32)?;
                    most = zipped(&most, &change, f32::max)?;
                }
                parts.push(most);
            }
            parts
        }
        // Sums, maxima and rearrangements do to slack what they do to values.
        _ => vec![evaluate_node(node, slacks)?],
    })
}

fn apply(primitive: Primitive, shape: &[usize], operands: &[Tensor]) -> Result<Tensor> {
    evaluate_node(&Node { primitive, operands: Vec::new(), shape: shape.to_vec(), layer: None }, operands)
}

fn filled(shape: &[usize], value: f32) -> Result<Tensor> {
    Tensor::new(shape, limits::filled(sextant_graph::shape::len(shape), value)?)
}

/// Of two tensors of one shape.
fn zipped(one: &Tensor, other: &Tensor, combine: impl Fn(f32, f32) -> f32) -> Result<Tensor> {
    let pairs = one.values::<f32>()?.iter().zip(other.values::<f32>()?);
    Tensor::new(one.shape(), limits::collected(pairs.map(|(&one, &other)| combine(one, other)))?)
}
