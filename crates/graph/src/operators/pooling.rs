//! Pooling over any number of axes.

use super::convolution::windows;
use super::site::{Site, require, spliced, unsupported};
use super::{Definition, INDEXED, many, one};
use crate::layers::{along, positions, taps};
use crate::primitive::{Reduction, Window};
use crate::{Result, Value, limits, shape};

pub const ALL: &[Definition] = &[
    many("MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", |s| {
        let (x, axes) = (s.images(1)?, axes(s)?);
        let indices = (s.layer.output_count() > 1).then(|| places_of_maxima(s, x, &axes));
        [pool(x, Reduction::Max, &axes)].into_iter().chain(indices).collect()
    })
    .moves()
    .gives(INDEXED),
    one("AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", average),
    one("LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides", |s| {
        norm(s, |x| pool(x, Reduction::Sum, &axes(s)?))
    }),
    one("GlobalAveragePool", "", |s| s.x()?.mean(&spatial(s)?)),
    one("GlobalMaxPool", "", |s| s.x()?.max(&spatial(s)?)),
    one("GlobalLpPool", "p", |s| norm(s, |x| x.sum(&spatial(s)?))),
];

fn spatial(s: &Site<'_, '_>) -> Result<Vec<usize>> {
    Ok((2..s.images(0)?.rank()).collect())
}

/// One pooled axis.
struct Axis {
    /// With the padding that rounding up adds.
    window: Window,
    /// The padding at the end without that.
    stated_after: usize,
}

fn axes(s: &Site<'_, '_>) -> Result<Vec<Axis>> {
    let sizes = s.images(1)?.shape().split_off(2);
    let fitted = |(mut window, &size): (Window, &usize)| {
        let (stated_after, padded) = (window.pad_after, size + window.pad_before + window.pad_after);
        if s.flag("ceil_mode") && s.operator.text("auto_pad") != Some("VALID") {
            // The last window must start within the input, or the padding before it.
            let last = padded.saturating_sub(window.span()).div_ceil(window.stride);
            let last = last - usize::from(last > 0 && last * window.stride >= size + window.pad_before);
            window.pad_after = (last * window.stride + window.span()).saturating_sub(size + window.pad_before);
        }
        Axis { window, stated_after }
    };
    Ok(windows(s, &s.sizes("kernel_shape", sizes.len(), 0)?, &sizes)?.into_iter().zip(&sizes).map(fitted).collect())
}

fn pool<'g>(x: Value<'g>, reduction: Reduction, axes: &[Axis]) -> Result<Value<'g>> {
    if let [rows, columns] = axes {
        return x.pool(reduction, [rows.window, columns.window]);
    }
    // A sum or a maximum over a box is one over each of its sides in turn.
    axes.iter().enumerate().try_fold(x, |x, (index, axis)| {
        let (from, at) = (x.shape(), 2 + index);
        let folded = x.reshape(&[from[0], shape::len(&from[1..at]), from[at], shape::len(&from[at + 1..])])?;
        let y = folded.pool(reduction, [axis.window, Window::POINT])?;
        y.reshape(&spliced(&from, at, &[y.shape()[2]]))
    })
}

fn norm<'g>(s: &Site<'_, 'g>, sum: impl Fn(Value<'g>) -> Result<Value<'g>>) -> Result<Value<'g>> {
    let power = s.int("p", 2) as f32;
    sum(s.x()?.abs()?.pow(power)?)?.pow(power.recip())
}

fn average<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (x, axes) = (s.images(1)?, axes(s)?);
    let (sums, mut divisor) = (pool(x, Reduction::Sum, &axes)?, s.number(1.0)?);
    for (index, &Axis { window, stated_after }) in axes.iter().enumerate() {
        let end = window.pad_before + x.shape()[2 + index];
        let counted = if s.flag("count_include_pad") { 0..end + stated_after } else { window.pad_before..end };
        let count = |output: usize| {
            let within =
                |edge: usize| edge.saturating_sub(output * window.stride).div_ceil(window.dilation).min(window.kernel);
            (within(counted.end) - within(counted.start)) as f32
        };
        let mut counts = limits::collected((0..sums.shape()[2 + index]).map(count))?;
        if counts.iter().all(|&count| count == counts[0]) {
            counts.truncate(1);
        }
        divisor = divisor.mul(s.graph.constant(&along(2 + index, x.rank(), counts.len()), counts)?)?;
    }
    sums.div(divisor)
}

/// The position of each window's first maximum in the whole input.
fn places_of_maxima<'g>(s: &Site<'_, 'g>, x: Value<'g>, axes: &[Axis]) -> Result<Value<'g>> {
    let from = x.shape();
    if shape::len(&from) > 1 << f32::MANTISSA_DIGITS {
        return Err(unsupported("giving indices among more than 2^24 values"));
    }
    require(!from.contains(&0), &[x], "values")?;
    let mut order = Vec::from_iter(0..from.len());
    if s.flag("storage_order") {
        order[2..].reverse();
    }
    let laid: Vec<usize> = order.iter().map(|&axis| from[axis]).collect();
    let mut best = (x, positions(s.graph, 0, 1, shape::len(&from))?.reshape(&laid)?.permute(&order)?);
    for (index, axis) in axes.iter().enumerate().rev() {
        let values = taps(best.0, 2 + index, axis.window, f32::NEG_INFINITY)?;
        let places = taps(best.1, 2 + index, axis.window, -1.0)?;
        best =
            values.iter().zip(&places).skip(1).try_fold((values[0], places[0]), |(most, at), (&value, &place)| {
                let wins = value.greater(most)?.maximum(at.less(0.0)?)?;
                Ok::<_, crate::Error>((wins.select(value, most)?, wins.select(place, at)?))
            })?;
    }
    Ok(best.1)
}
