//! Rewrites that make a program cheaper without changing what it means.
//!
//! A chain of additions and multiplications by constants (a bias, a batch norm, a scale) becomes one
//! `x * scale + shift`, and a power with a common exponent becomes products and roots.

use std::collections::BTreeSet;

use sextant_graph::primitive::{Function, Primitive};
use sextant_graph::{Graph, Node, NodeId, Program, Result, Value, shape};

use super::constants;
use super::rewriting::{self, Rewritten};

#[derive(Clone, Copy)]
struct Affine<'g> {
    base: Value<'g>,
    scale: Option<Value<'g>>,
    shift: Option<Value<'g>>,
}

impl<'g> Affine<'g> {
    /// Whether `constant` combines with the coefficients without making a larger tensor than any of them.
    fn takes(&self, constant: Value<'g>) -> bool {
        [self.scale, self.shift].iter().flatten().all(|coefficient| {
            let (a, b) = (coefficient.shape(), constant.shape());
            shape::broadcast(&a, &b).is_ok_and(|both| both == a || both == b)
        })
    }

    fn then(self, function: Function, constant: Value<'g>) -> Result<Self> {
        let apply = |value: Value<'g>| value.map(function, &[constant]);
        let number = |value: f32| constant.graph().constant(&[], vec![value]);
        Ok(match (function, self.scale, self.shift) {
            (Function::Add, _, None) => Self { shift: Some(constant), ..self },
            (Function::Mul, None, shift) => {
                Self { scale: Some(constant), shift: shift.map(apply).transpose()?, ..self }
            }
            (Function::Add | Function::Sub, _, shift) => {
                Self { shift: Some(apply(shift.map_or_else(|| number(0.0), Ok)?)?), ..self }
            }
            (_, scale, shift) => Self {
                scale: Some(apply(scale.map_or_else(|| number(1.0), Ok)?)?),
                shift: shift.map(apply).transpose()?,
                ..self
            },
        })
    }

    fn value(&self) -> Result<Value<'g>> {
        let scaled = self.scale.map_or(Ok(self.base), |scale| self.base.mul(scale))?;
        self.shift.map_or(Ok(scaled), |shift| scaled.add(shift))
    }
}

pub fn simplify(program: &Program) -> Result<Rewritten> {
    let constant = constants::find(program);
    let mut uses = vec![0usize; program.nodes.len()];
    let operands = program.nodes.iter().flat_map(|node| node.operands.iter().copied());
    operands.chain(program.outputs.iter().map(|output| output.node)).for_each(|id| uses[id.0] += 1);

    // A quotient that is rounded must be the true one, or halves would fall on either side.
    let rounded = program.nodes.iter().filter(|node| matches!(node.primitive, Primitive::Map(Function::Round)));
    let rounded: BTreeSet<NodeId> = rounded.map(|node| node.operands[0]).collect();

    let graph = Graph::default();
    let inputs = program.inputs.iter().map(|shape| graph.input(shape)).collect::<Result<Vec<_>>>()?;
    let mut values: Vec<Value<'_>> = Vec::with_capacity(program.nodes.len());
    let mut chains: Vec<Option<Affine<'_>>> = vec![None; program.nodes.len()];
    for (id, node) in program.iter() {
        graph.set_layer(node.layer);
        let operands: Vec<Value<'_>> = node.operands.iter().map(|operand| values[operand.0]).collect();
        let unchanged = || graph.push(node.primitive.clone(), &operands, &node.shape);
        let value = if let Some((function, variable)) =
            affine_link(program, node, &constant).filter(|_| !rounded.contains(&id))
        {
            let (x, coefficient) = (node.operands[variable].0, operands[1 - variable]);
            let start = Affine { base: values[x], scale: None, shift: None };
            let chain = chains[x].filter(|chain| uses[x] == 1 && chain.takes(coefficient)).unwrap_or(start);
            chains[id.0].insert(chain.then(function, coefficient)?).value()?
        } else {
            match node.primitive {
                Primitive::Input(index) => inputs[index],
                Primitive::ScatterAdd(axis) => scatter(operands[0], operands[1], axis, &node.shape)?,
                Primitive::Detach => operands[0],
                Primitive::Map(Function::Pow) if operands[0].shape() == node.shape => {
                    let exponent = constants::number(program, node.operands[1]);
                    exponent.and_then(|exponent| power(operands[0], exponent)).unwrap_or_else(unchanged)?
                }
                _ => unchanged()?,
            }
        };
        values.push(value);
    }
    Ok(rewriting::finish(program, &graph, &values, &[]))
}

/// If the node shifts or scales one operand by a constant: the function, and which operand that is.
fn affine_link(program: &Program, node: &Node, constant: &[bool]) -> Option<(Function, usize)> {
    let Primitive::Map(function) = node.primitive else { return None };
    let &[left, right] = node.operands.as_slice() else { return None };
    let variable = match (function, constant[left.0], constant[right.0]) {
        (Function::Add | Function::Mul | Function::Sub | Function::Div, false, true) => 0,
        (Function::Add | Function::Mul, true, false) => 1,
        _ => return None,
    };
    (program[node.operands[variable]].shape == node.shape).then_some((function, variable))
}

/// A scatter that adds only along its own axis, and then the sum over any others that the result lacks.
fn scatter<'g>(values: Value<'g>, indices: Value<'g>, axis: usize, shape: &[usize]) -> Result<Value<'g>> {
    let mut apart = values.shape();
    apart[axis] = shape[axis];
    let merged: Vec<usize> = (0..shape.len()).filter(|&other| apart[other] != shape[other]).collect();
    values.graph().push(Primitive::ScatterAdd(axis), &[values, indices], &apart)?.sum(&merged)
}

fn power(x: Value<'_>, exponent: f32) -> Option<Result<Value<'_>>> {
    let magnitude = match exponent.abs() {
        1.0 => Ok(x),
        2.0 => x.mul(x),
        3.0 => x.mul(x).and_then(|square| square.mul(x)),
        0.5 => x.sqrt(),
        0.75 => x.sqrt().and_then(|root| root.mul(root.sqrt()?)),
        _ => return None,
    };
    Some(if exponent > 0.0 { magnitude } else { magnitude.and_then(|y| x.graph().constant(&[], vec![1.0])?.div(y)) })
}
