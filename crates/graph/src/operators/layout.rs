//! Operators that rearrange a tensor.

use super::constants::diagonals;
use super::indexing::pick;
use super::site::{Site, axes_of, axis_of, extent, extents, require, spliced, unsupported};
use super::{Definition, many, one};
use crate::primitive::Range;
use crate::{DType, Error, Result, Value, shape};

pub const ALL: &[Definition] = &[
    one("Identity", "", |s| s.x()).moves(),
    many("Dropout", "ratio seed", dropout)
        .moves()
        .known(&[1, 2])
        .gives(
            |operator, inputs, output| {
                if output == 1 && operator.version >= 10 { Some(DType::Bool) } else { *inputs.first()? }
            },
        )
        .but("`training_mode` with a ratio above 0"),
    one("Reshape", "allowzero", reshape).moves().known(&[1]),
    one("Flatten", "axis", |s| {
        let (from, axis) = (s.x()?.shape(), s.int("axis", 1));
        let (outer, inner) = from.split_at(if axis == from.len() as i64 { from.len() } else { s.axis(1)? });
        s.x()?.reshape(&[shape::len(outer), shape::len(inner)])
    })
    .moves(),
    one("Squeeze", "axes", |s| {
        let from = s.x()?.shape();
        let axes =
            s.list("axes", 1)?.filter(|axes| !axes.is_empty()).map(|axes| axes_of(&axes, from.len())).transpose()?;
        let goes = |axis: &usize| axes.as_ref().map_or(from[*axis] == 1, |axes| axes.contains(axis));
        require((0..from.len()).filter(goes).all(|axis| from[axis] == 1), &[s.x()?], "extents of 1 to remove")?;
        s.x()?.reshape(&(0..from.len()).filter(|axis| !goes(axis)).map(|axis| from[axis]).collect::<Vec<_>>())
    })
    .moves()
    .known(&[1]),
    one("Unsqueeze", "axes", |s| {
        let (mut to, axes) = (s.x()?.shape(), s.list("axes", 1)?.unwrap_or_default());
        let mut axes = axes_of(&axes, (to.len() + axes.len()).min(crate::limits::MAX_RANK))?;
        axes.sort_unstable();
        axes.into_iter().for_each(|axis| to.insert(axis.min(to.len()), 1));
        s.x()?.reshape(&to)
    })
    .moves()
    .known(&[1]),
    one("Transpose", "perm", |s| {
        let rank = s.x()?.rank();
        s.x()?.permute(&s.operator.ints("perm").map_or(Ok((0..rank).rev().collect()), |order| axes_of(order, rank))?)
    })
    .moves(),
    one("Expand", "", |s| s.x()?.broadcast(&shape::broadcast(&s.x()?.shape(), &extents(&s.integers(1)?)?)?))
        .moves()
        .known(&[1]),
    one("Tile", "", |s| {
        let repeats = extents(&s.integers(1)?)?;
        require(repeats.len() == s.x()?.rank(), &[s.x()?, s.input(1)?], "a count for each axis")?;
        repeats.into_iter().enumerate().try_fold(s.x()?, |x, (axis, count)| {
            let (from, own) = (x.shape(), x.shape()[axis]);
            let copies =
                x.reshape(&spliced(&from, axis, &[1, own]))?.broadcast(&spliced(&from, axis, &[count, own]))?;
            if count == 1 { Ok(x) } else { copies.reshape(&spliced(&from, axis, &[count * own])) }
        })
    })
    .moves()
    .known(&[1]),
    one("Concat", "axis", |s| {
        // An empty part may have any shape.
        let parts: Vec<_> = s.layer.inputs.iter().copied().filter(|part| !part.shape().contains(&0)).collect();
        let all = axis_of(s.int("axis", 0), s.x()?.rank()).and_then(|axis| s.graph.concat(&s.layer.inputs, axis));
        all.or_else(|error| {
            parts.first().map_or(Err(error), |first| s.graph.concat(&parts, axis_of(s.int("axis", 0), first.rank())?))
        })
    })
    .moves(),
    many("Split", "axis split num_outputs", split).moves().known(&[1]),
    one("Slice", "starts ends axes", slice).moves().known(&[1, 2, 3, 4]),
    one("Pad", "mode pads value", pad).moves().known(&[1, 3]),
    one("CenterCropPad", "axes", |s| {
        let (sizes, rank) = (extents(&s.integers(1)?)?, s.x()?.rank());
        let axes = s.operator.ints("axes").map_or(Ok((0..rank).collect()), |axes| axes_of(axes, rank))?;
        axes.into_iter().zip(sizes).try_fold(s.x()?, |x, (axis, size)| match x.shape()[axis] {
            own if own > size => x.narrow(axis, (own - size) / 2, size),
            own => x.pad(axis, [(size - own) / 2, (size - own).div_ceil(2)], 0.0),
        })
    })
    .moves()
    .known(&[1]),
    one("DepthToSpace", "blocksize mode", |s| {
        let ([batch, channels, height, width], side) = (s.x()?.extents()?, s.count("blocksize")?);
        let depth = channels / side / side;
        let blocks = match s.choice("mode", &["DCR", "CRD"])? {
            "DCR" => s.x()?.reshape(&[batch, side, side, depth, height, width])?.permute(&[0, 3, 4, 1, 5, 2])?,
            _ => s.x()?.reshape(&[batch, depth, side, side, height, width])?.permute(&[0, 1, 4, 2, 5, 3])?,
        };
        blocks.reshape(&[batch, depth, height * side, width * side])
    })
    .moves(),
    one("SpaceToDepth", "blocksize mode", |s| {
        let ([batch, channels, height, width], side) = (s.x()?.extents()?, s.count("blocksize")?);
        let blocks = s.x()?.reshape(&[batch, channels, height / side, side, width / side, side])?;
        let order = if s.choice("mode", &["DCR", "CRD"])? == "DCR" { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
        blocks.permute(&order)?.reshape(&[batch, channels * side * side, height / side, width / side])
    })
    .moves(),
    one("Trilu", "upper", |s| {
        let (distance, k) = (diagonals(s, &s.x()?.shape())?, s.scalar(1)?.unwrap_or(0.0) as f32);
        if s.int("upper", 1) != 0 { distance.less(k) } else { distance.greater(k) }?.select(0.0, s.x()?)
    })
    .moves()
    .known(&[1]),
];

fn dropout<'g>(s: &Site<'_, 'g>) -> Result<Vec<Value<'g>>> {
    if s.scalar(2)?.is_some_and(|is_training| is_training != 0.0) && s.scalar(1)? != Some(0.0) {
        return Err(unsupported("Dropout that draws random values in a run"));
    }
    Ok(vec![s.x()?, s.graph.full(&s.x()?.shape(), 1.0)?])
}

fn reshape<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (from, wished) = (s.x()?.shape(), s.integers(1)?);
    let refusal = || Error::shape(format!("cannot reshape {} to {wished:?}", shape::text(&from)));
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if !s.flag("allowzero") => from.get(axis).copied().ok_or_else(refusal),
        -1 => Ok(1),
        _ => extent(size),
    };
    let mut to = wished.iter().enumerate().map(size).collect::<Result<Vec<_>>>()?;
    if let Some(free) = wished.iter().position(|&size| size == -1) {
        to[free] = shape::len(&from).checked_div(shape::checked_len(&to)?).ok_or_else(refusal)?;
    }
    if shape::checked_len(&to)? == shape::len(&from) { s.x()?.reshape(&to) } else { Err(refusal()) }
}

fn split<'g>(s: &Site<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let (x, axis, count) = (s.x()?, s.axis(0)?, s.layer.output_count().max(1));
    let whole = x.shape()[axis];
    let sizes = match s.list("split", 1)? {
        Some(sizes) if !sizes.is_empty() => sizes.into_iter().map(extent).collect::<Result<_>>()?,
        _ => Vec::from_iter(
            (0..count).map(|part| whole.saturating_sub(part * whole.div_ceil(count)).min(whole.div_ceil(count))),
        ),
    };
    require(
        sizes.iter().map(|&size| size as u64).sum::<u64>() == whole as u64,
        &[x],
        &format!("an axis to split into {sizes:?}"),
    )?;
    let mut start = 0;
    let part = |len: usize| {
        start += len;
        x.narrow(axis, start - len, len)
    };
    sizes.into_iter().map(part).collect()
}

fn slice<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (starts, ends) = (s.list("starts", 1)?.unwrap_or_default(), s.list("ends", 2)?.unwrap_or_default());
    let axes = axes_of(&s.list("axes", 3)?.unwrap_or((0..starts.len() as i64).collect()), s.x()?.rank())?;
    let steps = s.list("steps", 4)?.unwrap_or(vec![1; starts.len()]);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        return Err(Error::invalid("it needs as many starts, ends, axes and steps, and no step of 0"));
    }
    axes.into_iter().enumerate().try_fold(s.x()?, |x, (index, axis)| {
        let whole = x.shape()[axis] as i64;
        let step = steps[index].clamp(-whole - 1, whole + 1);
        let [start, end] = [starts[index], ends[index]].map(|at| if at < 0 { at + whole } else { at });
        let (start, end) = match step > 0 {
            true => (start.clamp(0, whole), end.clamp(0, whole)),
            false => (start.max(0).min(whole - 1), end.clamp(-1, whole - 1)),
        };
        match (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()) as usize {
            0 => x.narrow(axis, 0, 0),
            len if step > 0 || len == 1 => {
                x.slice(axis, Range { start: start as usize, len, step: step.max(1) as usize })
            }
            len => pick(x, axis, (0..len).map(|taken| (start + taken as i64 * step) as usize)),
        }
    })
}

fn pad<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (pads, rank) = (s.list("pads", 1)?.unwrap_or_default(), s.x()?.rank());
    let axes = axes_of(&s.list("axes", 3)?.unwrap_or((0..rank as i64).collect()), rank)?;
    require(pads.len() == 2 * axes.len(), &[s.x()?], &format!("an axis for each two of {} pads", pads.len()))?;
    let mode = s.choice("mode", &["constant", "reflect", "edge", "wrap"])?;
    let given = s.optional(2).filter(|value| value.shape() != [0]);
    let value = given.map_or_else(|| s.number(s.float("value", 0.0)), |value| value.reshape(&[]))?;
    axes.iter().enumerate().try_fold(s.x()?, |x, (index, &axis)| {
        let ends = [pads[index], pads[axes.len() + index]];
        let (before, after) = (extent(ends[0].max(0))?, extent(ends[1].max(0))?);
        let cropped = |x: Value<'g>| {
            let (first, last) = (extent(ends[0].min(0).saturating_neg())?, extent(ends[1].min(0).saturating_neg())?);
            x.narrow(axis, first, extent(x.shape()[axis] as i64 - first as i64 - last as i64)?)
        };
        if mode == "constant" || before + after == 0 {
            let border = |len: usize| (len > 0).then(|| value.broadcast(&spliced(&x.shape(), axis, &[len])));
            let parts = [border(before), Some(Ok(x)), border(after)].into_iter().flatten();
            return cropped(s.graph.concat(&parts.collect::<Result<Vec<_>>>()?, axis)?);
        }
        let x = cropped(x)?;
        let own = x.shape()[axis];
        require(own > 0, &[x], "values to repeat")?;
        let (own, period) = (own as i64, (2 * own as i64 - 2).max(1));
        let source = |at: usize| match (mode, at as i64 - before as i64) {
            ("edge", at) => at.clamp(0, own - 1) as usize,
            ("wrap", at) => at.rem_euclid(own) as usize,
            (_, at) => at.rem_euclid(period).min(period - at.rem_euclid(period)) as usize,
        };
        pick(x, axis, (0..extent(before as i64 + own + after as i64)?).map(source))
    })
}
