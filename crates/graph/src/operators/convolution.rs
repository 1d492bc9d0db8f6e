//! Convolutions, and the windows that they share with pooling.

use super::site::{Site, extent, require};
use super::{Definition, many, one};
use crate::layers::sigmoid;
use crate::layers::{along, correlate, deconvolve};
use crate::primitive::Window;
use crate::{Result, Value};

pub const ATTRIBUTES: &str = "auto_pad dilations group kernel_shape pads strides";

pub const ALL: &[Definition] = &[
    one("Conv", ATTRIBUTES, |s| biased(convolve(s, s.images(1)?, s.input(1)?)?, s.optional(2))),
    one("ConvTranspose", "auto_pad dilations group kernel_shape output_padding output_shape pads strides", transposed),
    many("CausalConvWithState", "activation dilation", |s| {
        let ([batch, channels, len], [_, _, kernel]) = (s.x()?.extents()?, s.input(1)?.extents()?);
        let window = Window { kernel, dilation: extent(s.int("dilation", 1))?, ..Window::POINT };
        let kept = window.check().map(|()| window.span() - 1)?;
        let past = s.optional(3).map_or_else(|| s.graph.full(&[batch, channels, kept], 0.0), Ok)?;
        let whole = s.graph.concat(&[past, s.x()?], 2)?;
        let y =
            if len == 0 { s.x()? } else { biased(correlate(whole, s.input(1)?, &[window], channels)?, s.optional(2))? };
        let y = if s.choice("activation", &["none", "silu", "swish"])? == "none" { y } else { y.mul(sigmoid(y)?)? };
        Ok(vec![y, whole.narrow(2, len, kept)?])
    }),
];

/// With a value added to each channel.
pub fn biased<'g>(y: Value<'g>, bias: Option<Value<'g>>) -> Result<Value<'g>> {
    bias.map_or(Ok(y), |bias| y.add(bias.reshape(&along(1, y.rank(), y.shape()[1]))?))
}

/// The windows as the attributes give them, without `auto_pad`.
fn stated_windows(s: &Site<'_, '_>, kernel: &[usize]) -> Result<Vec<Window>> {
    let count = kernel.len();
    let (strides, dilations, pads) =
        (s.sizes("strides", count, 1)?, s.sizes("dilations", count, 1)?, s.sizes("pads", 2 * count, 0)?);
    let window = |axis: usize| {
        let (pad_before, pad_after) = (pads[axis], pads[count + axis]);
        let window =
            Window { kernel: kernel[axis], stride: strides[axis], dilation: dilations[axis], pad_before, pad_after };
        window.check().map(|()| window)
    };
    (0..count).map(window).collect()
}

fn auto_pad(s: &Site<'_, '_>) -> Result<&'static str> {
    s.choice("auto_pad", &["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"])
}

/// With this much padding in all, of which an odd one is at the end if `is_upper`.
fn padded(window: Window, total: usize, is_upper: bool) -> Window {
    let pad_before = if is_upper { total / 2 } else { total.div_ceil(2) };
    Window { pad_before, pad_after: total - pad_before, ..window }
}

/// The windows of a kernel over these sizes.
pub fn windows(s: &Site<'_, '_>, kernel: &[usize], sizes: &[usize]) -> Result<Vec<Window>> {
    let mode = auto_pad(s)?;
    let fitted = |(window, &size): (Window, &usize)| match mode {
        "VALID" => padded(window, 0, true),
        "SAME_UPPER" | "SAME_LOWER" => {
            let reach = size.div_ceil(window.stride).saturating_sub(1) * window.stride + window.span();
            padded(window, reach.saturating_sub(size), mode == "SAME_UPPER")
        }
        _ => window,
    };
    Ok(stated_windows(s, kernel)?.into_iter().zip(sizes).map(fitted).collect())
}

pub fn convolve<'g>(s: &Site<'_, 'g>, x: Value<'g>, filter: Value<'g>) -> Result<Value<'g>> {
    require(x.rank() > 2 && filter.rank() == x.rank(), &[x, filter], "a filter of the input's rank")?;
    correlate(x, filter, &windows(s, &filter.shape()[2..], &x.shape()[2..])?, extent(s.int("group", 1))?)
}

fn transposed<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (x, filter, groups) = (s.images(1)?, s.input(1)?, extent(s.int("group", 1))?);
    let (from, stored) = (x.shape(), filter.shape());
    let fits = stored.len() == from.len()
        && stored[0] == from[1]
        && groups > 0
        && from[1] % groups == 0
        && !stored.contains(&0);
    require(fits, &[x, filter], "a filter for each of the input's channels")?;
    let (mode, extra) = (auto_pad(s)?, s.sizes("output_padding", from.len() - 2, 0)?);
    let stated = s.operator.ints("output_shape").filter(|sizes| sizes.len() >= extra.len());
    let fitted = |(axis, window): (usize, Window)| {
        let size = from[2 + axis];
        let wanted = match stated {
            Some(sizes) => extent(sizes[sizes.len() - extra.len() + axis])?,
            None if mode.starts_with("SAME") => size.saturating_mul(window.stride),
            None => return Ok((if mode == "VALID" { padded(window, 0, true) } else { window }, extra[axis])),
        };
        let whole = size.saturating_sub(1).saturating_mul(window.stride).saturating_add(window.span() + extra[axis]);
        Ok((
            padded(window, whole.saturating_sub(wanted), mode == "SAME_UPPER"),
            extra[axis] + wanted.saturating_sub(whole),
        ))
    };
    let axes = stated_windows(s, &stored[2..])?.into_iter().enumerate().map(fitted).collect::<Result<Vec<_>>>()?;
    deconvolve(x, filter, s.optional(2), &axes, groups)
}
