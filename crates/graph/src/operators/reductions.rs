//! Reductions, running totals, and ranks.

use super::indexing::pick;
use super::site::{Site, axes_of, axis_of, extent, require, spliced};
use super::{Definition, INDEX, INDEXED, One, many, one};
use crate::layers::log1p;
use crate::layers::{log_softmax, positions, softmax};
use crate::types::{is_integer, range};
use crate::{Result, Value, shape};

const fn reduction(name: &'static str, rule: One) -> Definition {
    one(name, "axes keepdims noop_with_empty_axes", rule).known(&[1])
}

pub const ALL: &[Definition] = &[
    reduction("ReduceSum", |s| reduce(s, |x, axes| x.sum(axes))),
    reduction("ReduceMean", |s| reduce(s, |x, axes| x.mean(axes))),
    reduction("ReduceMax", |s| reduce(s, |x, axes| within_type(s, x.max(axes)?))),
    reduction("ReduceMin", |s| reduce(s, |x, axes| within_type(s, x.neg()?.max(axes)?.neg()?))),
    reduction("ReduceProd", |s| reduce(s, |x, axes| axes.iter().try_fold(x, |x, &axis| product(x, axis)))),
    reduction("ReduceL1", |s| reduce(s, |x, axes| x.abs()?.sum(axes))),
    reduction("ReduceL2", |s| reduce(s, |x, axes| x.mul(x)?.sum(axes)?.sqrt())),
    reduction("ReduceSumSquare", |s| reduce(s, |x, axes| x.mul(x)?.sum(axes))),
    reduction("ReduceLogSum", |s| reduce(s, |x, axes| x.sum(axes)?.log())),
    reduction("ReduceLogSumExp", |s| {
        reduce(s, |x, axes| {
            let top = x.max(axes)?.detach()?;
            let top = top.abs()?.less(f32::INFINITY)?.select(top, 0.0)?;
            x.sub(top)?.exp()?.sum(axes)?.log()?.add(top)
        })
    }),
    one("ArgMax", "axis keepdims select_last_index", |s| best(s, s.x()?)).gives(INDEX),
    one("ArgMin", "axis keepdims select_last_index", |s| best(s, s.x()?.neg()?)).gives(INDEX),
    many("TopK", "axis k largest sorted", |s| {
        let (x, axis) = (s.x()?, s.axis(-1)?);
        let count = extent(s.operator.int("k").map_or_else(|| s.needed(1).map(|count| count as i64), Ok)?)?;
        let indices = if s.int("largest", 1) != 0 { x } else { x.neg()? }.top_k(axis, count)?;
        Ok(vec![x.gather(axis, indices)?, indices])
    })
    .known(&[1])
    .gives(INDEXED),
    one("Softmax", "axis", |s| by_rows(s, softmax)),
    one("LogSoftmax", "axis", |s| by_rows(s, log_softmax)),
    one("Hardmax", "axis", |s| {
        by_rows(s, |x, axis| {
            first_largest(x, axis, false)?.equal(positions(x.graph(), axis, x.rank(), x.shape()[axis])?)
        })
    }),
    one("CumSum", "exclusive reverse", |s| running(s, s.needed(1)? as i64, 0.0, |a, b| a.add(b))).known(&[1]),
    one("CumProd", "exclusive reverse", |s| running(s, s.needed(1)? as i64, 1.0, |a, b| a.mul(b))).known(&[1]),
    one("LogCumSumExp", "axis", |s| {
        running(s, s.int("axis", 0), f32::NEG_INFINITY, |a, b| {
            let gap = a.equal(b)?.select(0.0, a.sub(b)?.abs()?)?;
            a.maximum(b)?.add(log1p(gap.neg()?.exp()?)?)
        })
    }),
];

fn reduce<'g>(s: &Site<'_, 'g>, over: impl Fn(Value<'g>, &[usize]) -> Result<Value<'g>>) -> Result<Value<'g>> {
    let x = s.x()?;
    let mut axes = axes_of(&s.list("axes", 1)?.unwrap_or_default(), x.rank())?;
    if axes.is_empty() && !s.flag("noop_with_empty_axes") {
        axes.extend(0..x.rank());
    }
    let y = over(x, &axes)?;
    without(s, if is_integer(s.dtype(0)) { y.trunc()? } else { y }, &axes)
}

/// Without the reduced axes, unless they are to be kept.
fn without<'g>(s: &Site<'_, 'g>, y: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    let is_kept = |(axis, _): &(usize, usize)| s.int("keepdims", 1) != 0 || !axes.contains(axis);
    y.reshape(&y.shape().into_iter().enumerate().filter(is_kept).map(|(_, extent)| extent).collect::<Vec<_>>())
}

/// The extreme of no values is the end of their type's range.
fn within_type<'g>(s: &Site<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
    let [least, most] = range(s.dtype(0)).map(|end| s.graph.numbers(&[], &[end]));
    if s.x()?.shape().contains(&0) { y.maximum(least?)?.minimum(most?) } else { Ok(y) }
}

fn product(mut x: Value<'_>, axis: usize) -> Result<Value<'_>> {
    loop {
        match x.shape()[axis] {
            0 => return x.graph().full(&spliced(&x.shape(), axis, &[1]), 1.0),
            1 => return Ok(x),
            len => {
                let (half, even) = (len.div_ceil(2), x.pad(axis, [0, len % 2], 1.0)?);
                x = even.narrow(axis, 0, half)?.mul(even.narrow(axis, half, half)?)?;
            }
        }
    }
}

/// The index of the first largest value along an axis, or of the last. It is 0 where all are NaN.
fn first_largest(x: Value<'_>, axis: usize, is_last: bool) -> Result<Value<'_>> {
    let len = x.shape()[axis];
    require((1..=1 << f32::MANTISSA_DIGITS).contains(&len), &[x], "from 1 to 2^24 values along the axis")?;
    let (is_largest, places) = (x.equal(x.max(&[axis])?)?, positions(x.graph(), axis, x.rank(), len)?);
    if is_last {
        return is_largest.select(places, 0.0)?.max(&[axis]);
    }
    let from_end = is_largest.select(places.neg()?.add(len as f32)?, 0.0)?.max(&[axis])?;
    from_end.select(from_end.neg()?.add(len as f32)?, 0.0)
}

fn best<'g>(s: &Site<'_, 'g>, x: Value<'g>) -> Result<Value<'g>> {
    let axis = s.axis(0)?;
    without(s, first_largest(x, axis, s.flag("select_last_index"))?, &[axis])
}

/// Before opset 13, a row is all the axes from `axis` on.
fn by_rows<'g>(s: &Site<'_, 'g>, function: impl Fn(Value<'g>, usize) -> Result<Value<'g>>) -> Result<Value<'g>> {
    let (x, axis) = (s.x()?, s.axis(if s.version >= 13 { -1 } else { 1 })?);
    let from = x.shape();
    if s.version >= 13 || axis + 1 == from.len() {
        return function(x, axis);
    }
    function(x.reshape(&[&from[..axis], &[shape::len(&from[axis..])]].concat())?, axis)?.reshape(&from)
}

/// Each pass combines every element with the one that lies twice as far back as in the pass before.
fn running<'g>(
    s: &Site<'_, 'g>,
    axis: i64,
    identity: f32,
    combine: impl Fn(Value<'g>, Value<'g>) -> Result<Value<'g>>,
) -> Result<Value<'g>> {
    let axis = axis_of(axis, s.x()?.rank())?;
    let len = s.x()?.shape()[axis];
    let turned = |x: Value<'g>| if s.flag("reverse") { pick(x, axis, (0..len).rev()) } else { Ok(x) };
    let delayed = |x: Value<'g>, by: usize| x.narrow(axis, 0, len - by)?.pad(axis, [by, 0], identity);
    let mut y = turned(s.x()?)?;
    if s.flag("exclusive") && len > 0 {
        y = delayed(y, 1)?;
    }
    for by in (0..31).map(|pass| 1 << pass).take_while(|&by| by < len) {
        y = combine(y, delayed(y, by)?)?;
    }
    turned(y)
}
