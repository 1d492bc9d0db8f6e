//! Expressions along one axis that several layers are built from.

use crate::primitive::{Range, Window};
use crate::{Graph, Result, Value, limits};

/// The shape that lays `len` values along `axis` of a tensor with `rank` axes.
pub(crate) fn along(axis: usize, rank: usize, len: usize) -> Vec<usize> {
    (0..rank).map(|other| if other == axis { len } else { 1 }).collect()
}

/// 0, 1, 2 and so on, up to below `len`, along `axis` of a tensor with `rank` axes.
pub fn positions(graph: &Graph, axis: usize, rank: usize, len: usize) -> Result<Value<'_>> {
    const BLOCK: usize = 1 << 16;
    if len <= BLOCK {
        return graph.constant(&along(axis, rank, len), limits::collected((0..len).map(|position| position as f32))?);
    }
    // Left as an expression, so that looking at a huge model allocates nothing huge.
    let blocks = len.div_ceil(BLOCK);
    let all = positions(graph, 0, 2, blocks)?.mul(BLOCK as f32)?.add(positions(graph, 1, 2, BLOCK)?)?;
    all.reshape(&[blocks * BLOCK])?.narrow(0, 0, len)?.reshape(&along(axis, rank, len))
}

/// For each tap of a window that slides along `axis`, what it reads at every position. Padding reads as `fill`.
pub(crate) fn taps<'g>(x: Value<'g>, axis: usize, window: Window, fill: f32) -> Result<Vec<Value<'g>>> {
    let len = window.output(x.shape()[axis])?;
    let padded = x.pad(axis, [window.pad_before, window.pad_after], fill)?;
    let tap = |index: usize| padded.slice(axis, Range { start: index * window.dilation, len, step: window.stride });
    (0..window.kernel).map(tap).collect()
}

/// The sum of `terms`, added from the left, of which there is at least one.
pub(super) fn total<'g>(terms: &[Value<'g>]) -> Result<Value<'g>> {
    terms[1..].iter().try_fold(terms[0], |sum, &term| sum.add(term))
}
