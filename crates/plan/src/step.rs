//! A step: the work of one kernel.

use std::fmt;

use serde::{Deserialize, Serialize};
use sextant_graph::{LayerId, Weight, shape};

use crate::{ALIGNMENT, Conv, Core, Expression, Pool, Precision, SlotId, Source, Term, View};

/// For each element of `shape`: compute the core, apply the expression, store. The output overlaps nothing that is
/// read, but that a step with [`Core::Map`] may have it as an operand, element for element.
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
    /// Whether its kernel should serve every step of its [`Self::class`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_flexible: bool,
    /// The least that its products may be computed in.
    #[serde(default, skip_serializing_if = "Precision::is_full")]
    pub precision: Precision,
    /// The layers whose work it does.
    #[serde(skip)]
    pub layers: Vec<LayerId>,
}

impl Step {
    /// One with no core, which is not flexible and belongs to no layer.
    pub(crate) fn map(shape: Vec<usize>, terms: Vec<Term>, operands: Vec<View>, output: View) -> Self {
        let expression = Expression { terms };
        Self {
            shape,
            core: Core::Map,
            expression,
            operands,
            output,
            is_flexible: false,
            precision: Precision::F32,
            layers: Vec::new(),
        }
    }

    /// What a convolution or a pooling slides over.
    pub fn source(&self) -> Option<&Source> {
        match &self.core {
            Core::Conv(Conv { source, .. }) | Core::Pool(Pool { source, .. }) => Some(source),
            _ => None,
        }
    }

    /// A convolution's weights, if they never change.
    pub fn fixed_filter(&self) -> Option<&Weight> {
        if let Core::Conv(conv) = &self.core { conv.filter.fixed() } else { None }
    }

    /// The views in the order of [`crate::Call::views`]: the output, those of [`Core::reads`], then the operands.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        let reads = self.core.reads(&self.shape).into_iter().map(|(view, _)| view);
        std::iter::once(&self.output).chain(reads).chain(&self.operands)
    }

    /// As [`Self::views`].
    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        std::iter::once(&mut self.output).chain(self.core.views_mut()).chain(&mut self.operands)
    }

    /// Each of [`Self::views`] with the shape of its distinct elements, which has an extent of 1 where it repeats them.
    pub fn tensors(&self) -> impl Iterator<Item = (&View, Vec<usize>)> {
        let whole = |view| (view, self.shape.clone());
        let all = std::iter::once(whole(&self.output)).chain(self.core.reads(&self.shape));
        all.chain(self.operands.iter().map(whole)).map(|(view, shape)| {
            let extents = shape.iter().zip(&view.strides);
            (view, extents.map(|(&extent, &stride)| if stride == 0 { extent.min(1) } else { extent }).collect())
        })
    }

    /// The format of those of its views that hold halves, if any does.
    pub fn halves(&self) -> Option<Precision> {
        self.views().map(|view| view.format).find(|format| format.is_half())
    }

    /// How many elements each of [`Self::views`] reaches over.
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
            Core::FilterGradient(core) => 2 * core.pixels() as u64,
            Core::PoolGradient(core) => core.windows.iter().map(|w| w.span().div_ceil(w.stride) as u64).product(),
            Core::Sequence(sequence, _) => return sequence.flops(),
            Core::Map | Core::Rows { .. } | Core::Gather(_) | Core::ScatterAdd(_) => 1,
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
            Core::FilterGradient(core) => write!(f, "filter gradient {} ->", shape::text(&core.source.shape.array()))?,
            Core::PoolGradient(core) => {
                let (kind, [rows, columns]) = (if core.input.is_some() { "max" } else { "sum" }, core.windows);
                write!(f, "{kind} pool gradient {}x{}/{}", rows.kernel, columns.kernel, rows.stride)?;
            }
            Core::Gather(by) => write!(f, "gather along axis {}", by.axis)?,
            Core::ScatterAdd(by) => write!(f, "scatter along axis {}", by.axis)?,
            Core::Sequence(sequence, _) => return sequence.fmt(f),
        }
        if let Some(Source { shape: input, windows: [rows, columns], .. }) = self.source() {
            write!(f, " {}x{}/{} {} ->", rows.kernel, columns.kernel, rows.stride, shape::text(&input.array()))?;
        }
        write!(f, " {}", shape::text(&self.shape))?;
        if self.output.format.is_half() {
            write!(f, " {}", self.output.format)?;
        }
        if fused.is_empty() { Ok(()) } else { write!(f, ": {fused}") }
    }
}
