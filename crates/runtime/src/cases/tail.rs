//! The element-wise work that is fused into the store of a convolution, a product or a pooling.

use sextant_graph::primitive::Reduction;
use sextant_graph::{Result, Value};

use super::building::{another, per_channel, window};

#[derive(Clone, Copy, Debug)]
pub enum Tail {
    Bare,
    BiasRelu,
    NormResidual,
    Leaky,
    Clamp,
    Swish,
}

impl Tail {
    pub fn apply(self, y: Value<'_>) -> Result<Value<'_>> {
        match self {
            Self::Bare => Ok(y),
            Self::BiasRelu => y.add(per_channel(y, 0.0)?)?.maximum(0.0),
            Self::NormResidual => {
                let mut shortcut = another(y)?;
                if let [_, _, _, width] = y.shape()[..] {
                    // A pooling gives it the device's layout, and the slice keeps that pooling a step of its own.
                    shortcut =
                        shortcut.pool(Reduction::Sum, [window(1, 1, 0), window(2, 1, 1)])?.narrow(3, 0, width)?;
                }
                y.sub(per_channel(y, 0.0)?)?.mul(per_channel(y, 1.0)?)?.add(shortcut)?.maximum(0.0)
            }
            Self::Leaky => y.greater(0.0)?.select(y, y.mul(per_channel(y, 0.3)?)?),
            Self::Clamp => y.mul(1.5)?.maximum(-0.5)?.minimum(0.75),
            Self::Swish => y.div(y.neg()?.exp()?.add(1.0)?),
        }
    }
}
