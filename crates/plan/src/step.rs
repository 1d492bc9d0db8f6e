//! A step: the work of one kernel.

use std::fmt;

use serde::{Deserialize, Serialize};
use sextant_graph::primitive::{Reduction, Window};
use sextant_graph::{LayerId, Weight, shape};

use crate::{ALIGNMENT, Expression, SlotId, View};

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
    /// `[outputs, channels / groups, rows, columns]`. Only its shape is serialised.
    #[serde(with = "by_shape")]
    pub filter: Weight,
    /// Output group `g` sees only input group `g`.
    pub groups: usize,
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
    /// The output is in the device's [`crate::Layout`].
    Conv(Conv),
    /// The output is in the device's [`crate::Layout`].
    Pool(Pool),
}

/// For each element of `shape`: compute the core, apply the expression, store. No output overlaps what is read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Never empty.
    pub shape: Vec<usize>,
    /// The costly part.
    pub core: Core,
    /// The fused part.
    pub expression: Expression,
    /// What the expression reads, strided over `shape`.
    pub operands: Vec<View>,
    /// Strided over `shape`.
    pub output: View,
    /// The layers whose work it does.
    #[serde(skip)]
    pub layers: Vec<LayerId>,
}

impl Step {
    /// What a convolution or a pooling slides over.
    pub fn source(&self) -> Option<&Source> {
        match &self.core {
            Core::Conv(Conv { source, .. }) | Core::Pool(Pool { source, .. }) => Some(source),
            Core::Map | Core::Rows { .. } => None,
        }
    }

    /// The views in the order of [`crate::Call::views`]: the output, the source if there is one, then the operands.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        std::iter::once(&self.output).chain(self.source().map(|source| &source.view)).chain(&self.operands)
    }

    /// As [`Self::views`].
    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        let source = match &mut self.core {
            Core::Conv(Conv { source, .. }) | Core::Pool(Pool { source, .. }) => Some(&mut source.view),
            Core::Map | Core::Rows { .. } => None,
        };
        std::iter::once(&mut self.output).chain(source).chain(&mut self.operands)
    }

    /// Each of [`Self::views`] with the shape of its distinct elements, which has an extent of 1 where it repeats them.
    pub fn tensors(&self) -> impl Iterator<Item = (&View, Vec<usize>)> {
        self.views().enumerate().map(|(index, view)| {
            let source = self.source().filter(|_| index == 1).map(|source| source.shape.array());
            let extents = source.as_ref().map_or(self.shape.as_slice(), |shape| shape).iter().zip(&view.strides);
            (view, extents.map(|(&extent, &stride)| if stride == 0 { extent.min(1) } else { extent }).collect())
        })
    }

    /// How many floats each of [`Self::views`] reaches over.
    pub fn spans(&self) -> impl Iterator<Item = usize> {
        self.tensors().map(|(view, shape)| view.span(&shape))
    }

    /// The same work, wherever it lies: each view starts its own slot, as far from alignment as it was.
    pub fn detached(&self) -> Self {
        let mut step = Self { layers: Vec::new(), ..self.clone() };
        for (index, view) in step.views_mut().enumerate() {
            (view.slot, view.offset) = (SlotId(index), view.offset % ALIGNMENT);
        }
        step
    }

    /// The axes of extent above 1, in the order of the memory of the largest tensor that the expression reads.
    pub fn walk_order(&self) -> Vec<usize> {
        let largest = self.operands.iter().max_by_key(|view| view.span(&self.shape)).unwrap_or(&self.output);
        largest.axis_order().into_iter().filter(|&axis| self.shape[axis] > 1).collect()
    }

    /// The product of the extents of these axes.
    pub fn extent(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.shape[axis]).product()
    }

    /// The core's arithmetic, or one operation an element where there is no core.
    pub fn flops(&self) -> u64 {
        let each = match &self.core {
            Core::Conv(conv) => 2 * conv.depth() as u64,
            Core::Pool(pool) => pool.source.windows.iter().map(|window| window.kernel as u64).product(),
            Core::Map | Core::Rows { .. } => 1,
        };
        each * shape::len(&self.shape) as u64
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fused = self.expression.to_string();
        match &self.core {
            Core::Map if fused.is_empty() => f.write_str("copy")?,
            Core::Map => f.write_str("map")?,
            Core::Rows { axes, .. } => write!(f, "rows over axes {axes:?}")?,
            Core::Conv(conv) if conv.groups > 1 => write!(f, "conv in {} groups", conv.groups)?,
            Core::Conv(_) => f.write_str("conv")?,
            Core::Pool(pool) => write!(f, "{} pool", format!("{:?}", pool.reduction).to_lowercase())?,
        }
        if let Some(Source { shape: input, windows: [rows, columns], .. }) = self.source() {
            write!(f, " {}x{}/{} {} ->", rows.kernel, columns.kernel, rows.stride, shape::text(&input.array()))?;
        }
        write!(f, " {}", shape::text(&self.shape))?;
        if fused.is_empty() { Ok(()) } else { write!(f, ": {fused}") }
    }
}
