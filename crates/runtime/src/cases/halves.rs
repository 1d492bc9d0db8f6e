//! Chains of layers, whose inner tensors a device may hold in 16 bits.

use sextant_graph::primitive::{Reduction, Window};
use sextant_graph::{Program, Result, Value, shape};

use super::building::{UNEVEN, conv, per_channel, window};
use super::dense::{POINT, SAME};
use super::{Case, Formula, from_formulas};

const HALVING: [Window; 2] = [window(3, 2, 1); 2];

fn activated(x: Value<'_>) -> Result<Value<'_>> {
    x.mul(per_channel(x, 1.0)?)?.add(per_channel(x, 0.0)?)?.maximum(0.0)
}

fn residual(x: Value<'_>) -> Result<Value<'_>> {
    let stem = activated(conv(x, 72, [window(7, 2, 3); 2], 1)?)?.pool(Reduction::Max, HALVING)?;
    let inner = activated(conv(activated(conv(stem, 136, POINT, 1)?)?, 40, SAME, 1)?)?;
    let sums = conv(inner, 72, POINT, 1)?.add(stem)?.maximum(0.0)?.mean(&[2, 3])?;
    conv(sums, 5, POINT, 1)
}

fn odd(x: Value<'_>) -> Result<Value<'_>> {
    let x = activated(conv(conv(x, 38, SAME, 1)?, 34, [UNEVEN, window(2, 1, 0)], 2)?)?;
    conv(x.pool(Reduction::Max, HALVING)?, 3, POINT, 1)
}

fn depthwise(x: Value<'_>) -> Result<Value<'_>> {
    let x = activated(conv(conv(x, 24, POINT, 1)?, 24, [window(3, 2, 1), window(5, 1, 2)], 24)?)?;
    conv(x.pool(Reduction::Sum, [window(11, 1, 5), window(2, 1, 0)])?, 16, POINT, 1)
}

/// The gradients of two filters, with a batch norm and a pooling between them.
fn trained<'g>(x: Value<'g>, [inner, outer]: [usize; 2], groups: usize) -> Result<Value<'g>> {
    let (graph, [_, channels, _, _]) = (x.graph(), x.extents()?);
    let filter = |shape: [usize; 4]| graph.input(&[shape::len(&shape)])?.mul(0.0625)?.reshape(&shape);
    let filters = [filter([inner, channels, 3, 3])?, filter([outer, inner / groups, 3, 3])?];
    let sums = x.conv(filters[0], [window(3, 1, 1), window(3, 2, 1)], 1)?;
    let pooled = sums.sub(sums.mean(&[0, 2, 3])?)?.maximum(0.0)?.pool(Reduction::Max, HALVING)?;
    let output = pooled.conv(filters[1], [window(3, 2, 1), window(3, 1, 1)], groups)?;
    let gradients = output.mul(output)?.gradients(&filters)?;
    let flat = gradients.into_iter().flatten().map(|one| one.reshape(&[shape::len(&one.shape())]));
    graph.concat(&flat.collect::<Result<Vec<_>>>()?, 0)
}

const FORMULAS: &[Formula] = &[
    ("halves in a residual block", &[2, 3, 45, 38], residual),
    ("halves of odd channels", &[3, 5, 14, 11], odd),
    ("halves depthwise", &[2, 9, 17, 12], depthwise),
    ("halves in training", &[5, 3, 23, 36], |x| trained(x, [72, 136], 1)),
    ("halves in training of odd groups", &[2, 5, 9, 14], |x| trained(x, [38, 34], 2)),
];

/// They add nothing on a device that holds only `f32`.
pub fn halves() -> Result<Vec<Case>> {
    let mut cases = from_formulas(FORMULAS).collect::<Result<Vec<_>>>()?;
    let program = Program { is_flexible: true, ..cases[0].program.clone() };
    cases.push(Case { name: format!("free {}", cases[0].name), program });
    Ok(cases)
}
