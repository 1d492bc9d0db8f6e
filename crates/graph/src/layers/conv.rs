//! Convolution over any number of axes.

use serde::{Deserialize, Serialize};

use super::axes::{along, taps, total};
use crate::primitive::Window;
use crate::{Error, Init, Lower, Lowering, Result, Value, shape};

/// Correlates each input with the same filters. Weights: `weight` of `[outputs, channels / groups, kernel…]`, and
/// `bias`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conv {
    /// The number of output channels.
    pub outputs: usize,
    /// One for each axis after the channels, or one for all of them.
    pub windows: Vec<Window>,
    /// Output group `g` sees only input group `g`.
    pub groups: usize,
    /// Whether a bias is added.
    pub bias: bool,
    /// The axis of the channels. Those before it are the batch.
    pub axis: isize,
}

impl Conv {
    /// A square convolution with a bias, a stride of 1 and no padding.
    pub fn new(outputs: usize, kernel: usize) -> Self {
        Self { outputs, windows: vec![Window { kernel, ..Window::POINT }], groups: 1, bias: true, axis: 1 }
    }

    /// With this stride along every axis.
    pub fn stride(mut self, stride: usize) -> Self {
        self.windows.iter_mut().for_each(|window| window.stride = stride);
        self
    }

    /// With this padding on every side.
    pub fn pad(mut self, pad: usize) -> Self {
        self.windows.iter_mut().for_each(|window| (window.pad_before, window.pad_after) = (pad, pad));
        self
    }
}

impl Lower for Conv {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let convolve = |(index, &x): (usize, &Value<'g>)| {
            let images = Images::new(x, self.axis, &self.windows)?;
            if let Some(&[_, depth, ..]) = layer.stored_shape("weight") {
                images.check_channels(layer, index, depth.saturating_mul(self.groups))?;
            }
            let filter_shape = images.filter_shape(self.outputs, images.group_depth(self.outputs, self.groups)?)?;
            let filter = layer.weight("weight", &filter_shape, Init::FanIn(shape::len(&filter_shape[1..])))?;
            let mut y = correlate(images.values, filter, &images.windows, self.groups)?;
            if self.bias {
                let bias = layer.weight("bias", &[self.outputs], Init::Around(0.0))?;
                y = y.add(bias.reshape(&along(1, filter_shape.len(), self.outputs))?)?;
            }
            images.unfold_batch(y)
        };
        layer.inputs.iter().enumerate().map(convolve).collect()
    }
}

/// Lays out what each window of a convolution reads as channels: by input channel, then by tap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfold {
    /// One for each axis after the channels, or one for all of them.
    pub windows: Vec<Window>,
    /// The axis of the channels. Those before it are the batch.
    pub axis: isize,
}

impl Lower for Unfold {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let images = Images::new(x, self.axis, &self.windows)?;
        let mut y = images.values;
        for (index, &window) in images.windows.iter().enumerate() {
            let parts = taps(y, 2 + index, window, 0.0)?.into_iter().map(with_outer_axis);
            let stacked = layer.graph.concat(&parts.collect::<Result<Vec<_>>>()?, 2)?;
            let extents = stacked.shape();
            y = stacked.reshape(&[&[extents[0], extents[1] * extents[2]], &extents[3..]].concat())?;
        }
        Ok(vec![images.unfold_batch(y)?])
    }
}

/// With an axis of extent 1 after the channels.
fn with_outer_axis(x: Value<'_>) -> Result<Value<'_>> {
    x.reshape(&[&x.shape()[..2], &[1], &x.shape()[2..]].concat())
}

/// An input as `[batch, channels, …]`, with a checked window for each further axis.
pub(super) struct Images<'g> {
    pub values: Value<'g>,
    pub channels: usize,
    pub windows: Vec<Window>,
    batch: Vec<usize>,
}

impl<'g> Images<'g> {
    pub fn new(x: Value<'g>, axis: isize, windows: &[Window]) -> Result<Self> {
        let extents = x.shape();
        let (batch, image) = extents.split_at(x.axis(axis)?);
        let windows = match windows {
            [window] => vec![*window; image.len() - 1],
            each if each.len() == image.len() - 1 => each.to_vec(),
            each => {
                let (axes, input) = (each.len(), shape::text(&extents));
                return Err(Error::shape(format!("a kernel with {axes} axes does not fit an input of {input}")));
            }
        };
        windows.iter().try_for_each(Window::check)?;
        let values = x.reshape(&[&[shape::len(batch)], image].concat())?;
        Ok(Self { values, channels: image[0], windows, batch: batch.to_vec() })
    }

    fn check_channels(&self, layer: &Lowering<'g>, input: usize, trained: usize) -> Result<()> {
        if trained == self.channels {
            return Ok(());
        }
        let (name, found, whole) = (layer.input_name(input), self.channels, shape::text(&layer.inputs[input].shape()));
        Err(Error::shape(format!("its weights take {trained} channels, but `{name}` gives {found} ({whole})")))
    }

    /// The input channels in one group.
    pub fn group_depth(&self, outputs: usize, groups: usize) -> Result<usize> {
        if outputs == 0 || groups == 0 {
            return Err(Error::invalid("it needs at least one output channel and one group"));
        }
        if self.channels == 0 || !self.channels.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
            let channels = self.channels;
            return Err(Error::shape(format!("{channels} inputs and {outputs} outputs do not make {groups} groups")));
        }
        Ok(self.channels / groups)
    }

    /// `[count, depth, kernel…]`, within the limits.
    pub fn filter_shape(&self, count: usize, depth: usize) -> Result<Vec<usize>> {
        let extents: Vec<usize> = [count, depth].into_iter().chain(self.windows.iter().map(|w| w.kernel)).collect();
        shape::checked_len(&extents)?;
        Ok(extents)
    }

    /// A result with the batch axes that the input had.
    pub fn unfold_batch(&self, y: Value<'g>) -> Result<Value<'g>> {
        y.reshape(&[&self.batch, &y.shape()[1..]].concat())
    }
}

/// The convolution of `[batch, channels, …]` with a window for each further axis, from two-dimensional ones.
pub(crate) fn correlate<'g>(x: Value<'g>, filter: Value<'g>, windows: &[Window], groups: usize) -> Result<Value<'g>> {
    let without_outer = |extents: Vec<usize>| [&extents[..2], &extents[3..]].concat();
    match windows {
        &[rows, columns] => x.conv(filter, [rows, columns], groups),
        [] | [_] => {
            let windows = [&[Window::POINT], windows].concat();
            let y = correlate(with_outer_axis(x)?, with_outer_axis(filter)?, &windows, groups)?;
            y.reshape(&without_outer(y.shape()))
        }
        // The outermost axis joins the batch, and each of its taps is a convolution with one axis fewer.
        [outer, inner @ ..] => {
            let extents = x.shape();
            let (batch, planes) = (extents[0], outer.output(extents[2])?);
            let swap: Vec<usize> = [0, 2, 1].into_iter().chain(3..extents.len()).collect();
            let term = |(index, tap): (usize, Value<'g>)| {
                let tap = tap.reshape(&[&[batch * planes], &tap.shape()[2..]].concat())?;
                correlate(tap, filter.narrow(2, index, 1)?.reshape(&without_outer(filter.shape()))?, inner, groups)
            };
            let terms = taps(x.permute(&swap)?, 1, *outer, 0.0)?.into_iter().enumerate().map(term);
            let sum = total(&terms.collect::<Result<Vec<_>>>()?)?;
            sum.reshape(&[&[batch, planes], &sum.shape()[1..]].concat())?.permute(&swap)
        }
    }
}
