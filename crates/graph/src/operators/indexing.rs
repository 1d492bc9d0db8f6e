//! Reading and writing by indices.

use super::site::{Site, axis_of, extent, require, spliced, unsupported};
use super::{Definition, one};
use crate::folding::{check_indices, offsets, repeating_strides};
use crate::layers::{along, positions};
use crate::primitive::Primitive;
use crate::{Result, Value, limits, shape};

/// An `f32` holds every index of an axis up to this extent.
const MAX_INDEXED: usize = 1 << f32::MANTISSA_DIGITS;

pub const ALL: &[Definition] = &[
    one("Gather", "axis", |s| take(s.x()?, s.axis(0)?, s.input(1)?)).moves().indices(&[1]),
    one("GatherElements", "axis", |s| {
        let (axis, indices) = (s.axis(0)?, s.input(1)?);
        let x = leading(s.x()?, indices, axis)?;
        x.gather(axis, from_start(indices, x.shape()[axis])?)
    })
    .moves()
    .indices(&[1]),
    one("GatherND", "batch_dims", gather_rows).moves().indices(&[1]),
    one("Scatter", "axis", scatter_elements).moves().indices(&[1]),
    one("ScatterElements", "axis reduction", scatter_elements).moves().indices(&[1]),
    one("ScatterND", "reduction", |s| {
        let (from, (rows, depth)) = (s.x()?.shape(), row_numbers(s.x()?, s.input(1)?, 0)?);
        let (count, width) = (shape::len(&rows.shape()), shape::len(&from[depth..]));
        let table = s.x()?.reshape(&[shape::len(&from[..depth]), width])?;
        scatter(s, table, 0, rows.reshape(&[count, 1])?, s.input(2)?.reshape(&[count, width])?)?.reshape(&from)
    })
    .moves()
    .indices(&[1]),
    one("TensorScatter", "axis mode", |s| {
        let (cache, update, axis) = (s.x()?, s.input(1)?, s.axis(-2)?);
        require(
            update.rank() == cache.rank() && axis > 0,
            &[cache, update],
            "a batch, and an update of the cache's rank",
        )?;
        let (rank, capacity) = (cache.rank(), cache.shape()[axis]);
        let start = s.optional(2).map_or(s.number(0.0), |start| start.reshape(&along(0, rank, cache.shape()[0])))?;
        let mut places = start.add(positions(s.graph, axis, rank, update.shape()[axis])?)?;
        if s.choice("mode", &["linear", "circular"])? == "circular" {
            places = places.sub(places.add(0.5)?.div(capacity as f32)?.floor()?.mul(capacity as f32)?)?;
        }
        scatter(s, cache, axis, places, update)
    })
    .moves()
    .indices(&[2]),
    one("OneHot", "axis", |s| {
        let (from, depth) = (s.x()?.shape(), extent(s.needed(1)? as i64)?);
        let (axis, values) = (axis_of(s.int("axis", -1), from.len() + 1)?, s.input(2)?.reshape(&[2])?);
        let indices = s.x()?.trunc()?.reshape(&[&from[..axis], &[1], &from[axis..]].concat())?;
        let indices =
            if s.version >= 11 { indices.less(0.0)?.select(indices.add(depth as f32)?, indices)? } else { indices };
        indices
            .equal(positions(s.graph, axis, from.len() + 1, depth)?)?
            .select(values.narrow(0, 1, 1)?, values.narrow(0, 0, 1)?)
    })
    .moves()
    .indices(&[0])
    .known(&[1])
    .gives(|_, inputs, _| *inputs.get(2)?),
    one("ReverseSequence", "batch_axis time_axis", |s| {
        let (from, rank) = (s.x()?.shape(), s.x()?.rank());
        let (batch, time) = (axis_of(s.int("batch_axis", 1), rank)?, axis_of(s.int("time_axis", 0), rank)?);
        let (lengths, steps) =
            (s.input(1)?.reshape(&along(batch, rank, from[batch]))?, positions(s.graph, time, rank, from[time])?);
        s.x()?.gather(time, steps.less(lengths)?.select(lengths.sub(steps)?.sub(1.0)?, steps)?)
    })
    .moves()
    .indices(&[1]),
];

/// These elements of an axis.
pub fn pick<'g>(x: Value<'g>, axis: usize, indices: impl ExactSizeIterator<Item = usize>) -> Result<Value<'g>> {
    check_extent(x.shape()[axis])?;
    let indices = limits::collected(indices.map(|index| index as f32))?;
    x.gather(axis, x.graph().constant(&along(axis, x.rank(), indices.len()), indices)?)
}

fn check_extent(extent: usize) -> Result<()> {
    if extent > MAX_INDEXED {
        Err(unsupported(format_args!("indexing among {extent} values, which is over 2^24,")))
    } else {
        Ok(())
    }
}

/// As one constant, if it can be. A device picks by those, because they are checked here.
fn settled(indices: Value<'_>) -> Result<Value<'_>> {
    indices.folded()?.map_or(Ok(indices), |numbers| indices.graph().numbers(&indices.shape(), &numbers))
}

/// With those that count from the end turned round. One that is out of range stays as it is.
fn from_start(indices: Value<'_>, extent: usize) -> Result<Value<'_>> {
    check_extent(extent)?;
    let turned = indices.add(extent as f32)?;
    settled(indices.less(0.0)?.select(turned.less(0.0)?.select(indices, turned)?, indices)?)
}

/// NumPy's `take`.
pub fn take<'g>(x: Value<'g>, axis: usize, indices: Value<'g>) -> Result<Value<'g>> {
    let (from, count) = (x.shape(), shape::len(&indices.shape()));
    let places = from_start(indices.reshape(&along(axis, from.len(), count))?, from[axis])?;
    let picked = match places.number() {
        Some(index) if count == 1 => {
            check_indices(&[index], from[axis]).and_then(|()| x.narrow(axis, index as usize, 1))?
        }
        _ => x.gather(axis, places)?,
    };
    picked.reshape(&spliced(&from, axis, &indices.shape()))
}

/// The part of `x` that has the extents of `indices` along all other axes.
fn leading<'g>(x: Value<'g>, indices: Value<'g>, axis: usize) -> Result<Value<'g>> {
    require(x.rank() == indices.rank(), &[x, indices], "indices of the data's rank")?;
    (0..x.rank()).filter(|&other| other != axis).try_fold(x, |x, other| x.narrow(other, 0, indices.shape()[other]))
}

/// One number for each index of the last axis, which counts through the axes of `x` from `first` on; and its length.
fn row_numbers<'g>(x: Value<'g>, indices: Value<'g>, first: usize) -> Result<(Value<'g>, usize)> {
    let (from, depth) = (x.shape(), indices.shape().last().copied().unwrap_or(0));
    require(indices.rank() > first && first + depth <= from.len(), &[x, indices], "indices of the data's axes")?;
    check_extent(shape::len(&from[first..first + depth]))?;
    let last = indices.rank() - 1;
    let mut rows = x.graph().full(&spliced(&indices.shape(), last, &[1]), 0.0)?;
    for (position, &extent) in from[first..first + depth].iter().enumerate() {
        let own = from_start(indices.narrow(last, position, 1)?, extent)?;
        // An index that is out of range must not land in another row.
        let is_within = own.greater(-1.0)?.minimum(own.less(extent as f32)?)?;
        rows = rows.mul(extent as f32)?.add(is_within.select(own, f32::NAN)?)?;
    }
    Ok((rows, depth))
}

fn gather_rows<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (x, indices, first) = (s.x()?, s.input(1)?, extent(s.int("batch_dims", 0))?);
    let ((rows, depth), from, by) = (row_numbers(x, indices, first)?, x.shape(), indices.shape());
    let (batch, rest) = (shape::len(&from[..first]), &from[first + depth..]);
    let table = x.reshape(&[batch, shape::len(&from[first..first + depth]), shape::len(rest)])?;
    let rows = settled(rows.reshape(&[batch, shape::len(&by[first..by.len() - 1]), 1])?)?;
    table.gather(1, rows)?.reshape(&[&by[..by.len() - 1], rest].concat())
}

fn scatter_elements<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (x, axis, indices, updates) = (s.x()?, s.axis(0)?, s.input(1)?, s.input(2)?);
    require(indices.shape() == updates.shape(), &[indices, updates], "an index for each update")?;
    let mut y = scatter(s, leading(x, indices, axis)?, axis, from_start(indices, x.shape()[axis])?, updates)?;
    // What lies beyond the indices along the other axes is put back, an axis at a time.
    for other in (0..x.rank()).filter(|&other| other != axis) {
        let (done, whole) = (y.shape(), x.shape()[other]);
        if done[other] < whole {
            let rest = (0..x.rank()).filter(|&at| at != other).try_fold(x, |x, at| x.narrow(at, 0, done[at]))?;
            y = s.graph.concat(&[y, rest.narrow(other, done[other], whole - done[other])?], other)?;
        }
    }
    Ok(y)
}

/// Writes or combines `updates` into `x` along an axis. The indices are broadcast to the updates.
fn scatter<'g>(
    s: &Site<'_, 'g>,
    x: Value<'g>,
    axis: usize,
    indices: Value<'g>,
    updates: Value<'g>,
) -> Result<Value<'g>> {
    let (from, by) = (x.shape(), updates.shape());
    require(spliced(&from, axis, &[]) == spliced(&by, axis, &[]), &[x, updates], "updates that fit the data")?;
    indices.broadcast(&by)?;
    let reduction = s.choice("reduction", &["none", "add", "mul", "max", "min"])?;
    if let (Some(places), Some(new), Some(mut values)) = (indices.folded()?, updates.folded()?, x.folded()?) {
        check_indices(&places, from[axis])?;
        let mut strides = shape::strides(&from);
        let step = std::mem::take(&mut strides[axis]);
        let ends = offsets(&by, &strides)?.into_iter().zip(offsets(&by, &repeating_strides(&indices.shape()))?);
        for ((start, place), new) in ends.zip(new) {
            let old = &mut values[start + places[place] as usize * step];
            *old = match reduction {
                "none" => new,
                "add" => *old + new,
                _ if reduction == "mul" || old.is_nan() || new.is_nan() => *old * new,
                "max" => old.max(new),
                _ => old.min(new),
            };
        }
        return s.graph.numbers(&from, &values);
    }
    let summed = |terms: Value<'g>| s.graph.push(Primitive::ScatterAdd(axis), &[terms, indices], &from);
    match reduction {
        _ if by.contains(&0) => Ok(x),
        "add" => x.add(summed(updates)?),
        // Repeated indices may carry one value, as when a place is set twice.
        "none" => {
            let count = summed(s.graph.full(&by, 1.0)?)?;
            count.select(summed(updates)?.div(count)?, x)
        }
        _ => Err(unsupported(format_args!("the reduction `{reduction}` in training"))),
    }
}
