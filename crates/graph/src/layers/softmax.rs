//! Softmax and its logarithm.

use serde::{Deserialize, Serialize};

use crate::{Lower, Lowering, Result, Value};

/// Turns scores into probabilities along an axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Softmax {
    /// Negative ones count from the end.
    pub axis: isize,
}

impl Lower for Softmax {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let axis = x.axis(self.axis)?;
        let y = softmax(x, axis)?;
        if !layer.is_training() {
            return Ok(vec![y]);
        }
        // The backward pass is one step, which reads only the result.
        let moved = x.sub(x.mul(y.detach()?)?.sum(&[axis])?)?;
        Ok(vec![y.with_gradient_of(moved.mul(y.detach()?)?)?])
    }
}

/// The logarithm of a [`Softmax`], which stays finite where that underflows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogSoftmax {
    /// Negative ones count from the end.
    pub axis: isize,
}

impl Lower for LogSoftmax {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let axis = x.axis(self.axis)?;
        let y = log_softmax(x, axis)?;
        Ok(vec![y.with_gradient_of(x.sub(x.mul(y.exp()?.detach()?)?.sum(&[axis])?)?)?])
    }
}

pub(crate) fn log_softmax(x: Value<'_>, axis: usize) -> Result<Value<'_>> {
    let shifted = x.sub(x.max(&[axis])?.detach()?)?;
    shifted.sub(shifted.exp()?.sum(&[axis])?.log()?)
}

/// Softmax along `axis`, shifted by the maximum so that no term overflows.
pub(crate) fn softmax(x: Value<'_>, axis: usize) -> Result<Value<'_>> {
    let terms = x.sub(x.max(&[axis])?)?.exp()?;
    terms.div(terms.sum(&[axis])?)
}
