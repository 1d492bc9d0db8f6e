//! The few operations that every layer is made of, and the shape that each gives.

use serde::{Deserialize, Serialize};

pub use crate::function::Function;
use crate::limits::MAX_WINDOW;
use crate::sequence::Sequence;
use crate::{Error, ErrorKind, Init, Result, Tensor, Weight, shape};

/// How many values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reduction {
    /// 0 for no values.
    Sum,
    /// Passes over NaN; minus infinity for no values.
    Max,
}

impl Reduction {
    /// The result for no values.
    pub fn identity(self) -> f32 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f32::NEG_INFINITY,
        }
    }
}

/// A window that slides along one axis. Output `o` reads the inputs `o * stride + tap * dilation - pad_before`, and
/// leaves out those beyond the ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The number of taps.
    pub kernel: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// Padding at the start.
    pub pad_before: usize,
    /// Padding at the end. Rounding the output size up is more of this.
    pub pad_after: usize,
}

impl Window {
    /// The window that copies its input.
    pub const POINT: Self = Self { kernel: 1, stride: 1, dilation: 1, pad_before: 0, pad_after: 0 };

    /// The distance from the first tap to the last, inclusive.
    pub fn span(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// Checks that the sizes are positive and within the limit.
    pub fn check(&self) -> Result<()> {
        if self.kernel == 0 || self.stride == 0 || self.dilation == 0 {
            return Err(Error::invalid("the kernel size, stride and dilation must be at least 1"));
        }
        let sizes = [self.kernel, self.stride, self.dilation, self.pad_before, self.pad_after];
        if sizes.iter().any(|&size| size > MAX_WINDOW) || self.span() > MAX_WINDOW {
            let message = format!("the kernel's span, the stride and the padding may each be {MAX_WINDOW} at most");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(())
    }

    /// How many whole windows fit in an input of this extent.
    pub fn output(&self, input: usize) -> Result<usize> {
        self.check()?;
        let padded = input + self.pad_before + self.pad_after;
        match padded.checked_sub(self.span()) {
            Some(room) if input > 0 => Ok(room / self.stride + 1),
            _ => Err(Error::shape(format!(
                "a kernel that spans {} does not fit in an input of {input} ({padded} with padding)",
                self.span()
            ))),
        }
    }
}

/// Elements `start`, `start + step`, … along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// The first index.
    pub start: usize,
    /// How many are taken.
    pub len: usize,
    /// At least 1.
    pub step: usize,
}

/// How a detector's predicted offsets move a prior box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BoxCoding {
    /// Added to the corners.
    Corner,
    /// A shift of the centre and the logarithm of a scale, relative to the prior's size.
    CenterSize,
    /// Added to the corners, relative to the prior's size.
    CornerSize,
}

/// SSD's decoding and non-maximum suppression.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suppression {
    /// Including the background.
    pub classes: usize,
    /// The class that is never reported.
    pub background: Option<usize>,
    /// Whether all classes share one box a prior.
    pub share_location: bool,
    /// What the offsets mean.
    pub coding: BoxCoding,
    /// Whether the offsets are already multiplied by the priors' variances.
    pub variance_in_offsets: bool,
    /// Only scores above it are candidates.
    pub score_threshold: f32,
    /// A box that overlaps a better one of its class by more than this is dropped.
    pub overlap_threshold: f32,
    /// Multiplies the overlap threshold after each kept box, while that is above one half.
    pub eta: f32,
    /// The most candidates of one class.
    pub top_k: Option<usize>,
    /// The most detections in one image.
    pub keep_top_k: Option<usize>,
    /// Whether boxes are clipped to the image before suppression.
    pub clip: bool,
}

/// A weight that a program reads.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its key in the model.
    pub name: String,
    /// How random values are drawn for it.
    pub init: Init,
    /// Its values, if the model has them.
    pub weight: Option<Weight>,
    /// Whether a solver may change it. A running statistic is not learned.
    pub is_learned: bool,
}

/// What a node computes. Every value is `f32`, indices included, and its shape is in the node.
#[derive(Clone, Debug)]
pub enum Primitive {
    /// The program's input of this index.
    Input(usize),
    /// A weight.
    Parameter(Parameter),
    /// Values that lowering computed.
    Constant(Tensor),
    /// The operands have the result's rank, and are broadcast along their axes of extent 1.
    Map(Function),
    /// Over the axes where the result has extent 1. The rank is kept.
    Reduce(Reduction),
    /// The same elements in row-major order.
    Reshape,
    /// Axis `i` of the result is axis `order[i]` of the operand.
    Permute(Vec<usize>),
    /// A range of one axis.
    Slice(usize, Range),
    /// Its first operand, which gets no gradient through it. A second, if there is one, gets that gradient instead,
    /// and is never read.
    Detach,
    /// Repeats the axes of extent 1.
    Broadcast,
    /// Joins the operands along an axis.
    Concat(usize),
    /// `[rows, depth]` times the transpose of `[columns, depth]`.
    MatMul,
    /// Correlates `[batch, channels, height, width]` with `[outputs, channels / groups, rows, columns]`.
    Conv {
        /// Along the height, and along the width.
        windows: [Window; 2],
        /// Output group `g` sees only input group `g`.
        groups: usize,
    },
    /// From the gradient of a convolution's output and its filter, the gradient of its input.
    #[allow(missing_docs)]
    ConvInputGradient { windows: [Window; 2], groups: usize },
    /// From the gradient of a convolution's output and its input, the gradient of its filter.
    #[allow(missing_docs)]
    ConvFilterGradient { windows: [Window; 2], groups: usize },
    /// Reduces each window of `[batch, channels, height, width]`.
    Pool(Reduction, [Window; 2]),
    /// From the gradient of a pooling's output, and for a maximum its input, the gradient of that input. Of equal
    /// maxima, the first in row-major order gets it all.
    PoolGradient(Reduction, [Window; 2]),
    /// The reverse of [`Self::Gather`]: adds each element of the first operand, in row-major order, to the place that
    /// the indices in the second would pick it from. Other places are 0.
    ScatterAdd(usize),
    /// Picks from the first operand, along an axis, at the indices in the second. Along the other axes the two are
    /// broadcast. An index that is out of range is an error.
    Gather(usize),
    /// The indices of the largest values along an axis, best first; of equal values, the earlier first.
    TopK(usize),
    /// From offsets, scores (both `[batch, …]`) and priors (`[1, 2, priors * 4]`: boxes, then variances) to
    /// `[1, 1, capacity, 7]`: rows of image, class, score, left, top, right and bottom, by image, class and falling
    /// score. Unused rows are all -1. If no image has a detection, each has one row: its index, then -1s.
    Suppress(Suppression),
    /// A recurrence, its gradient, or CTC.
    Sequence(Sequence),
}

impl Primitive {
    /// Whether it only rearranges its one operand, so that it can be a view.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::Reshape | Self::Permute(_) | Self::Slice(..) | Self::Broadcast | Self::Detach)
    }
}

pub(crate) fn check_reshape(from: &[usize], to: &[usize]) -> Result<()> {
    if shape::checked_len(to)? != shape::len(from) {
        return Err(Error::shape(format!("cannot reshape {} to {}", shape::text(from), shape::text(to))));
    }
    Ok(())
}
