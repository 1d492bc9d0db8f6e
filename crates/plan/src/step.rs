//! A step: the work of one kernel.

use std::fmt;

use sextant_graph::primitive::{Reduction, Window};
use sextant_graph::{LayerId, Weight, shape};

use crate::{Expression, View};

/// The extents or the strides of a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
#[derive(Clone, Debug)]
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
#[derive(Clone, Debug)]
pub struct Conv {
    /// The input.
    pub source: Source,
    /// `[outputs, channels / groups, rows, columns]`.
    pub filter: Weight,
    /// Output group `g` sees only input group `g`.
    pub groups: usize,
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
#[derive(Clone, Debug)]
pub struct Pool {
    /// The input.
    pub source: Source,
    /// What is made of each window.
    pub reduction: Reduction,
}

/// What a step does besides its element-wise expression.
#[derive(Clone, Debug)]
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
#[derive(Clone, Debug)]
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

    /// How many floats each of [`Self::views`] reaches over.
    pub fn spans(&self) -> impl Iterator<Item = usize> {
        let source = self.source().map(|source| source.view.span(&source.shape.array()));
        let operands = self.operands.iter().map(|view| view.span(&self.shape));
        std::iter::once(self.output.span(&self.shape)).chain(source).chain(operands)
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
