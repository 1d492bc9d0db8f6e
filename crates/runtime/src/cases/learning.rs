//! What training needs besides the gradients of windows: indices, batch statistics, dropout, losses and solvers.

use sextant_graph::primitive::Primitive;
use sextant_graph::{Graph, Result, Value, shape};

use super::building::{another, per_channel, softmax, weight};
use super::tail::Tail::*;
use super::{Case, Formula, from_formulas};

const INDEXING: &[Formula] = &[
    ("train gather of rows", &[23, 37], |table| table.gather(0, indices(table.graph(), &[45, 1], 23)?)?.mul(0.5)),
    ("train gather of labels", &[3, 11, 5, 7], |x| x.gather(1, indices(x.graph(), &[3, 1, 5, 7], 11)?)?.neg()),
    ("train gather of a transpose", &[13, 1], |x| x.permute(&[1, 0])?.gather(1, indices(x.graph(), &[6, 301], 13)?)),
    ("train scatter of rows", &[45, 37], |x| Velocity.apply(scatter(x, 0, &[45, 1], 23)?)),
    ("train scatter of labels", &[3, 1, 5, 7], |x| Accumulated.apply(scatter(x, 1, &[3, 1, 5, 7], 11)?)),
    ("train scatter of many to few", &[1237, 5], |x| scatter(x.permute(&[1, 0])?, 1, &[5, 1237], 3)),
];

const OVER_THE_BATCH: &[usize] = &[0, 2, 3];

const FORMULAS: &[Formula] = &[
    ("train batch variance", &[7, 3, 67, 92], |x| {
        let centred = x.sub(per_channel(x, 0.0)?)?;
        centred.mul(centred)?.mean(OVER_THE_BATCH)
    }),
    ("train batch norm in one step", &[5, 2, 83, 101], |x| {
        let centred = x.sub(x.mean(OVER_THE_BATCH)?)?;
        let deviation = centred.mul(centred)?.mean(OVER_THE_BATCH)?.add(1e-5)?.sqrt()?;
        BiasRelu.apply(centred.div(deviation)?)
    }),
    ("train batch norm gradient", &[9, 19, 23, 14], |x| {
        let (gradient, centred) = (another(x)?, x.sub(per_channel(x, 0.0)?)?);
        let along = centred.mul(gradient.mul(centred)?.mean(OVER_THE_BATCH)?)?;
        gradient.sub(gradient.mean(OVER_THE_BATCH)?)?.sub(along)?.mul(per_channel(x, 1.0)?)
    }),
    ("train bias gradient", &[11, 5, 41, 36], |x| Velocity.apply(Masked.apply(x)?.sum(OVER_THE_BATCH)?)),
    ("train softmax of few long rows", &[2, 70_001], |x| softmax(x.mul(3.0)?, &[1])),
    ("train clipping", &[307, 331], |x| x.div(x.mul(x)?.sum(&[0, 1])?.sqrt()?.maximum(35.0)?)),
    ("train dropout", &[13, 70], |x| {
        let rows = x.graph().input(&[])?.random(positions(x.graph(), &[13, 1])?)?;
        rows.random(positions(x.graph(), &[1, 70])?)?.greater(0.3)?.select(x.mul(1.0 / 0.7)?, 0.0)
    }),
    ("train random values", &[5, 27], |x| x.maximum(0.0)?.neg()?.random(another(x)?)),
    ("train cross-entropy gradient", &[19, 10], |x| {
        let is_label = indices(x.graph(), &[19, 1], 10)?.add(x.graph().input(&[19, 1])?.greater(1.0)?)?;
        softmax(x, &[1])?.sub(is_label.equal(positions(x.graph(), &[1, 10])?)?)
    }),
    ("train Adam", &[29, 35], |gradient| {
        let squares = another(gradient)?.abs()?.mul(0.999)?.add(gradient.mul(gradient)?.mul(0.001)?)?;
        let step = gradient.mul(gradient.graph().input(&[])?)?.div(squares.sqrt()?.add(1e-8)?)?;
        weight(gradient.graph(), &[29, 35], 0.0, 1.0)?.sub(step)
    }),
];

fn positions<'g>(graph: &'g Graph, shape: &[usize]) -> Result<Value<'g>> {
    graph.constant(shape, (0..shape::len(shape)).map(|at| at as f32).collect())
}

/// Indices that start with the last and the first, repeat some, and leave some out.
fn indices<'g>(graph: &'g Graph, shape: &[usize], extent: usize) -> Result<Value<'g>> {
    graph.constant(shape, (0..shape::len(shape)).map(|at| ((at * at + extent - 1) % extent) as f32).collect())
}

fn scatter<'g>(x: Value<'g>, axis: usize, indices_shape: &[usize], extent: usize) -> Result<Value<'g>> {
    let mut shape = x.shape();
    shape[axis] = extent;
    x.graph().push(Primitive::ScatterAdd(axis), &[x, indices(x.graph(), indices_shape, extent)?], &shape)
}

pub fn cases() -> Result<Vec<Case>> {
    let mut cases: Vec<Case> = from_formulas(INDEXING).chain(from_formulas(FORMULAS)).collect::<Result<_>>()?;
    cases.iter_mut().for_each(|case| case.program.trusts_indices = true);
    Ok(cases)
}
