//! Transposed convolution, as one ordinary convolution.
//!
//! Along an axis with stride `s`, output `q * s + r` is the sum over `t` of input `q - t` times the filter at distance
//! `t * s + r`. So each phase `r` is a convolution with a stride of 1 and a short, reversed filter. All phases are
//! computed as extra output channels and then interleaved, and no inserted zero is ever multiplied.

use serde::{Deserialize, Serialize};

use super::axes::along;
use super::conv::{Images, correlate};
use crate::primitive::Window;
use crate::{Error, Init, Lower, Lowering, Result, Value, limits, shape};

/// The transpose of a convolution, of each input. Weights: `weight` of `[channels, outputs / groups, kernel…]`, and
/// `bias`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deconv {
    /// The number of output channels.
    pub outputs: usize,
    /// One for each axis after the channels, or one for all of them. The padding is cut from the output.
    pub windows: Vec<Window>,
    /// Output group `g` sees only input group `g`.
    pub groups: usize,
    /// Whether a bias is added.
    pub bias: bool,
    /// The axis of the channels. Those before it are the batch.
    pub axis: isize,
}

impl Lower for Deconv {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        (0..layer.inputs.len()).map(|input| self.lower_input(layer, input)).collect()
    }
}

impl Deconv {
    fn lower_input<'g>(&self, layer: &Lowering<'g>, input: usize) -> Result<Value<'g>> {
        let images = Images::new(layer.inputs[input], self.axis, &self.windows)?;
        let phases = shape::checked_len(&images.windows.iter().map(|window| window.stride).collect::<Vec<_>>())?;
        let depth = images.group_depth(self.outputs, self.groups)?;
        let stored_shape = images.filter_shape(images.channels, self.outputs / self.groups)?;
        let terms = (depth * shape::len(&stored_shape[2..])).div_ceil(phases);
        let filter = layer.weight("weight", &stored_shape, Init::FanIn(terms))?;
        let bias = self.bias.then(|| layer.weight("bias", &[self.outputs], Init::Around(0.0))).transpose()?;
        let axes: Vec<_> = images.windows.iter().map(|&window| (window, 0)).collect();
        images.unfold_batch(deconvolve(images.values, filter, bias, &axes, self.groups)?)
    }
}

/// Of `[batch, channels, …]` by a filter that fits it. Each further axis has a window, and outputs to add at its end.
pub(crate) fn deconvolve<'g>(
    x: Value<'g>,
    filter: Value<'g>,
    bias: Option<Value<'g>>,
    axes: &[(Window, usize)],
    groups: usize,
) -> Result<Value<'g>> {
    let (extents, each) = (x.shape(), filter.shape()[1]);
    let outputs = each * groups;
    let strides: Vec<usize> = axes.iter().map(|(window, _)| window.stride).collect();
    let phases = shape::checked_len(&strides)?;
    let axes = axes.iter().zip(&extents[2..]).map(|(&(window, extra), &extent)| Phases::new(window, extent, extra));
    let axes = axes.collect::<Result<Vec<_>>>()?;
    let windows: Vec<Window> = axes.iter().map(|axis| axis.convolution).collect();
    let mut y = correlate(x, rearranged(filter, &axes, groups)?, &windows, groups)?;
    if let Some(bias) = bias {
        let channels = along(1, extents.len(), outputs * phases);
        y = y.add(bias.reshape(&[groups, 1, each])?.broadcast(&[groups, phases, each])?.reshape(&channels)?)?;
    }

    let (leading, steps) = ([extents[0], outputs], y.shape().split_off(2));
    let interleaved = (0..axes.len()).flat_map(|axis| [3 + axes.len() + axis, 2 + axis]);
    y = y.reshape(&[&[extents[0], groups], &strides[..], &[each], &steps].concat())?;
    y = y.permute(&[0, 1, 2 + axes.len()].into_iter().chain(interleaved).collect::<Vec<_>>())?;
    let merged = steps.iter().zip(&strides).map(|(step, stride)| step * stride);
    y = y.reshape(&leading.into_iter().chain(merged).collect::<Vec<_>>())?;
    axes.iter().enumerate().try_fold(y, |y, (index, axis)| y.narrow(2 + index, axis.start, axis.len))
}

/// From `[channels, outputs / groups, kernel…]` to `[outputs * phases, channels / groups, taps…]`. Within a
/// group, each phase has its outputs together, so that images with their channels last are interleaved in runs.
fn rearranged<'g>(mut filter: Value<'g>, axes: &[Phases], groups: usize) -> Result<Value<'g>> {
    let stored = filter.shape();
    for (index, axis) in axes.iter().enumerate() {
        let sources = axis.sources()?;
        let sources = filter.graph().constant(&along(2 + index, stored.len(), sources.len()), sources)?;
        filter = filter.pad(2 + index, [0, 1], 0.0)?.gather(2 + index, sources)?;
    }
    let depth = stored[0] / groups;
    let split = axes.iter().flat_map(|axis| [axis.window.stride, axis.convolution.kernel]);
    filter = filter.reshape(&[groups, depth, stored[1]].into_iter().chain(split).collect::<Vec<_>>())?;
    let every_other = |first: usize| (first..).step_by(2).take(axes.len());
    let order: Vec<usize> = [0].into_iter().chain(every_other(3)).chain([2, 1]).chain(every_other(4)).collect();
    filter = filter.permute(&order)?;
    let extents = filter.shape();
    let (outputs, each) = extents.split_at(2 + axes.len());
    filter.reshape(&[&[shape::len(outputs)], each].concat())
}

/// One axis of a transposed convolution.
struct Phases {
    window: Window,
    /// The window that computes every phase.
    convolution: Window,
    /// Where the output starts among the interleaved phases.
    start: usize,
    len: usize,
}

impl Phases {
    fn new(window: Window, input: usize, extra: usize) -> Result<Self> {
        let Window { stride, pad_before, pad_after, .. } = window;
        let whole = input.saturating_sub(1).saturating_mul(stride).saturating_add(window.span()).saturating_add(extra);
        let len = shape::checked_len(&[whole])?.saturating_sub(pad_before + pad_after);
        if input == 0 || len == 0 {
            return Err(Error::shape(format!("an input of {input} leaves no output once the padding is cut")));
        }
        let kernel = window.span().div_ceil(stride);
        // Steps that lie wholly in the padding are not computed.
        let (skipped, end) = ((pad_before / stride).min(kernel - 1), (pad_before + len).div_ceil(stride));
        let convolution =
            Window { kernel, pad_before: kernel - 1 - skipped, pad_after: end.saturating_sub(input), ..Window::POINT };
        Ok(Self { window, convolution, start: pad_before - skipped * stride, len })
    }

    /// For each phase and tap, the stored tap that it takes, or the one past the last where it is zero.
    fn sources(&self) -> Result<Vec<f32>> {
        let Window { kernel, stride, dilation, .. } = self.window;
        let taps = self.convolution.kernel;
        let distance = |index: usize| (taps - 1 - index % taps) * stride + index / taps;
        let source = |distance: usize| if distance.is_multiple_of(dilation) { distance / dilation } else { kernel };
        limits::collected((0..stride * taps).map(|index| source(distance(index)).min(kernel) as f32))
    }
}
