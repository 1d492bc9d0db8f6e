//! The costly part of a step, and the tensors that it reads.

use serde::{Deserialize, Serialize};
use sextant_graph::primitive::{Reduction, Window};
use sextant_graph::sequence::Sequence;
use sextant_graph::{Weight, shape};

use crate::View;

/// The extents or the strides of a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Nchw {
    pub batch: usize,
    pub channels: usize,
    pub height: usize,
    pub width: usize,
}

impl Nchw {
    /// From four numbers, in the order of the fields.
    pub fn of(values: &[usize]) -> Self {
        Self { batch: values[0], channels: values[1], height: values[2], width: values[3] }
    }

    /// The four numbers, in the order of the fields.
    pub fn array(self) -> [usize; 4] {
        [self.batch, self.channels, self.height, self.width]
    }

    /// Of extents: the pixels in one image.
    pub fn plane(self) -> usize {
        self.height * self.width
    }
}

/// The images that a window slides over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// In the device's [`crate::Layout`].
    pub view: View,
    /// Their extents.
    pub shape: Nchw,
    /// Along the height, and along the width.
    pub windows: [Window; 2],
}

impl Source {
    /// The view's strides.
    pub fn strides(&self) -> Nchw {
        Nchw::of(&self.view.strides)
    }

    /// The taps in one window.
    pub fn taps(&self) -> usize {
        self.windows[0].kernel * self.windows[1].kernel
    }

    /// Whether any window may reach beyond the image.
    pub fn is_padded(&self) -> bool {
        self.windows.iter().any(|window| window.pad_before + window.pad_after > 0)
    }
}

/// A convolution. A matrix product is one with a 1x1 kernel over a single row of pixels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conv {
    /// The input.
    pub source: Source,
    /// `[outputs, channels / groups, rows, columns]`.
    pub filter: Filter,
    /// Output group `g` sees only input group `g`.
    pub groups: usize,
}

/// Where a convolution's weights are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Filter {
    /// They never change, and are packed before the first run. Only the shape is serialised.
    Fixed(#[serde(with = "by_shape")] Weight),
    /// They are in a tensor. A kernel that wants them packed does that in its scratch memory, at each run.
    Live(LiveFilter),
}

/// Weights that may differ from one run to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveFilter {
    /// Strided over [`Conv::grouped_shape`], in any way.
    pub view: View,
    /// As for any filter.
    pub shape: [usize; 4],
    /// Whether the rows and the columns of the view are those of the filter, last first.
    pub flipped: bool,
}

impl Filter {
    /// `[outputs, channels / groups, rows, columns]`.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Fixed(weight) => weight.shape(),
            Self::Live(live) => &live.shape,
        }
    }

    /// The weights, if they never change.
    pub fn fixed(&self) -> Option<&Weight> {
        if let Self::Fixed(weight) = self { Some(weight) } else { None }
    }

    /// Where the weights are, if they may change.
    pub fn live(&self) -> Option<&LiveFilter> {
        if let Self::Live(live) = self { Some(live) } else { None }
    }
}

/// A filter travels as its shape, and arrives with random values that keep the variance.
mod by_shape {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use sextant_graph::Weight;

    pub fn serialize<S: Serializer>(filter: &Weight, serializer: S) -> Result<S::Ok, S::Error> {
        filter.shape().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Weight, D::Error> {
        let shape = Vec::<usize>::deserialize(deserializer)?;
        let depth: f32 = shape.iter().skip(1).map(|&extent| extent as f32).product();
        Weight::uniform(&shape, 0, 0.0, (3.0 / depth).sqrt()).map_err(D::Error::custom)
    }
}

impl Conv {
    /// The output channels.
    pub fn outputs(&self) -> usize {
        self.filter.shape()[0]
    }

    /// The output channels of one group.
    pub fn group_outputs(&self) -> usize {
        self.outputs() / self.groups
    }

    /// The input channels of one group.
    pub fn group_channels(&self) -> usize {
        self.filter.shape()[1]
    }

    /// `[groups, outputs of a group, channels of a group, rows, columns]`.
    pub fn grouped_shape(&self) -> [usize; 5] {
        let [down, across] = self.source.windows;
        [self.groups, self.group_outputs(), self.group_channels(), down.kernel, across.kernel]
    }

    /// The products in one output.
    pub fn depth(&self) -> usize {
        self.group_channels() * self.source.taps()
    }
}

/// Pooling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pool {
    /// The input.
    pub source: Source,
    /// What is made of each window.
    pub reduction: Reduction,
}

/// The gradient with respect to a convolution's or a pooling's output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gradient {
    /// In the device's [`crate::Layout`].
    pub view: View,
    /// Its extents.
    pub shape: Nchw,
}

impl Gradient {
    /// The view's strides.
    pub fn strides(&self) -> Nchw {
        Nchw::of(&self.view.strides)
    }
}

/// The gradient of a convolution's filter, whose shape the step has: for each weight, the sum over all pixels of the
/// output's gradient times the input under that weight.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilterGradient {
    /// The convolution's input.
    pub source: Source,
    /// Of the convolution's output.
    pub gradient: Gradient,
    /// The convolution's.
    pub groups: usize,
}

impl FilterGradient {
    /// The output channels of one group.
    pub fn group_outputs(&self) -> usize {
        self.gradient.shape.channels / self.groups
    }

    /// The input channels of one group.
    pub fn group_channels(&self) -> usize {
        self.source.shape.channels / self.groups
    }

    /// The weights of one output channel.
    pub fn depth(&self) -> usize {
        self.group_channels() * self.source.taps()
    }

    /// The products in one sum.
    pub fn pixels(&self) -> usize {
        self.gradient.shape.batch * self.gradient.shape.plane()
    }
}

/// The gradient of a pooling's input, whose shape the step has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PoolGradient {
    /// Of the pooling's output.
    pub gradient: Gradient,
    /// The pooling's.
    pub windows: [Window; 2],
    /// For a maximum, the pooling's input, in the device's [`crate::Layout`]. Of a window's equal maxima the first in
    /// row-major order gets it all, and NaN never does. Without it, the pooling is a sum.
    pub input: Option<View>,
}

/// Moving elements along one axis by indices. Both views may have any strides.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Indexing {
    /// The axis that the indices count along.
    pub axis: usize,
    /// Strided over the step's shape, with `extent` along the axis.
    pub values: View,
    /// Of the values, along the axis.
    pub extent: usize,
    /// Strided over the step's shape for a gather, and over that of the values for a scatter.
    pub indices: View,
}

impl Indexing {
    /// The shape of the values, for a step of this shape.
    pub fn values_shape(&self, step: &[usize]) -> Vec<usize> {
        step.iter().enumerate().map(|(axis, &extent)| if axis == self.axis { self.extent } else { extent }).collect()
    }
}

/// What a step does besides its element-wise expression.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Core {
    /// Nothing.
    Map,
    /// The expression holds reductions, all over the same axes.
    Rows {
        /// The axes that make up a row.
        axes: Vec<usize>,
        /// Whether the step stores one value a row, instead of one an element.
        reduced: bool,
    },
    /// The output is in the device's [`crate::Layout`], but that it may skip rows and columns.
    Conv(Conv),
    /// The output is in the device's [`crate::Layout`].
    Pool(Pool),
    /// The output may have any strides.
    FilterGradient(FilterGradient),
    /// The output is in the device's [`crate::Layout`].
    PoolGradient(PoolGradient),
    /// Each element is the value that its index names, or NaN if that is no whole number within the extent.
    Gather(Indexing),
    /// Each element is the sum, in their order, of the values whose index names it.
    ScatterAdd(Indexing),
    /// With each of its operands. Those and the output are vectors without gaps, and the expression is the bare core.
    Sequence(Sequence, Vec<View>),
}

impl Core {
    /// Whether it gives the expression a [`crate::Term::Core`].
    pub fn computes(&self) -> bool {
        !matches!(self, Self::Map | Self::Rows { .. })
    }

    /// The tensors that it reads, each with its shape, in a step of this shape.
    pub fn reads(&self, step: &[usize]) -> Vec<(&View, Vec<usize>)> {
        let (first, second) = match self {
            Self::Map | Self::Rows { .. } => return Vec::new(),
            Self::Sequence(sequence, views) => {
                return views
                    .iter()
                    .zip(sequence.operands())
                    .map(|(view, (_, own))| (view, vec![shape::len(&own)]))
                    .collect();
            }
            Self::Conv(conv) => {
                let filter = conv.filter.live().map(|live| (&live.view, conv.grouped_shape().to_vec()));
                ((&conv.source.view, conv.source.shape.array().to_vec()), filter)
            }
            Self::Pool(Pool { source, .. }) => ((&source.view, source.shape.array().to_vec()), None),
            Self::FilterGradient(FilterGradient { source, gradient, .. }) => {
                ((&source.view, source.shape.array().to_vec()), Some((&gradient.view, gradient.shape.array().to_vec())))
            }
            Self::PoolGradient(PoolGradient { gradient, input, .. }) => {
                ((&gradient.view, gradient.shape.array().to_vec()), input.as_ref().map(|view| (view, step.to_vec())))
            }
            Self::Gather(by) => ((&by.values, by.values_shape(step)), Some((&by.indices, step.to_vec()))),
            Self::ScatterAdd(by) => ((&by.values, by.values_shape(step)), Some((&by.indices, by.values_shape(step)))),
        };
        std::iter::once(first).chain(second).collect()
    }

    /// The views of [`Self::reads`].
    pub fn views_mut(&mut self) -> Vec<&mut View> {
        let pair = match self {
            Self::Map | Self::Rows { .. } => [None, None],
            Self::Sequence(_, views) => return views.iter_mut().collect(),
            Self::Conv(Conv { source, filter: Filter::Live(live), .. }) => {
                [Some(&mut source.view), Some(&mut live.view)]
            }
            Self::Conv(Conv { source, .. }) | Self::Pool(Pool { source, .. }) => [Some(&mut source.view), None],
            Self::FilterGradient(core) => [Some(&mut core.source.view), Some(&mut core.gradient.view)],
            Self::PoolGradient(core) => [Some(&mut core.gradient.view), core.input.as_mut()],
            Self::Gather(by) | Self::ScatterAdd(by) => [Some(&mut by.values), Some(&mut by.indices)],
        };
        pair.into_iter().flatten().collect()
    }
}
