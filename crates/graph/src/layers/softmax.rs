//! Softmax.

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
        Ok(vec![softmax(x, x.axis(self.axis)?)?])
    }
}

/// Softmax along `axis`, shifted by the maximum so that no term overflows.
pub(super) fn softmax(x: Value<'_>, axis: usize) -> Result<Value<'_>> {
    let terms = x.sub(x.max(&[axis])?)?.exp()?;
    terms.div(terms.sum(&[axis])?)
}
