//! Sums over the last axes.

use serde::{Deserialize, Serialize};

use super::activation::scaled_and_shifted;
use crate::{Lower, Lowering, Result, Value};

/// What a [`Reduce`] makes of many values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Summary {
    /// Their sum.
    Sum,
    /// The sum of their absolute values.
    AbsoluteSum,
    /// The sum of their squares.
    SquareSum,
    /// Their mean.
    Mean,
}

/// Sums up an axis and all after it, which the result no longer has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reduce {
    /// How.
    pub summary: Summary,
    /// Negative ones count from the end.
    pub axis: isize,
    /// Multiplies the result.
    pub scale: f32,
}

impl Lower for Reduce {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let (extents, first) = (x.shape(), x.axis(self.axis)?);
        let axes: Vec<usize> = (first..extents.len()).collect();
        let y = match self.summary {
            Summary::Sum => x.sum(&axes),
            Summary::AbsoluteSum => x.abs()?.sum(&axes),
            Summary::SquareSum => x.mul(x)?.sum(&axes),
            Summary::Mean => x.mean(&axes),
        };
        Ok(vec![scaled_and_shifted(y?, self.scale, 0.0)?.reshape(&extents[..first])?])
    }
}
