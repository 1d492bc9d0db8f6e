//! The element-wise work that is fused into the store of a convolution, a product, a pooling or a gradient.

use sextant_graph::primitive::Reduction;
use sextant_graph::{Result, Value};

use super::building::{another, flat, per_channel, window};

#[derive(Clone, Copy, Debug)]
pub enum Tail {
    Bare,
    BiasRelu,
    NormResidual,
    Leaky,
    Clamp,
    Swish,
    /// The gradient of a ReLU.
    Masked,
    /// That, of the sum of two branches' gradients.
    MaskedSum,
    /// Added to the gradients of earlier batches.
    Accumulated,
    /// Weight decay and momentum.
    Velocity,
}

impl Tail {
    pub fn apply(self, y: Value<'_>) -> Result<Value<'_>> {
        match self {
            Self::Bare => Ok(y),
            Self::BiasRelu => y.add(per_channel(y, 0.0)?)?.maximum(0.0),
            Self::NormResidual => {
                let shortcut = activations(y)?;
                y.sub(per_channel(y, 0.0)?)?.mul(per_channel(y, 1.0)?)?.add(shortcut)?.maximum(0.0)
            }
            Self::Leaky => y.greater(0.0)?.select(y, y.mul(per_channel(y, 0.3)?)?),
            Self::Clamp => y.mul(1.5)?.maximum(-0.5)?.minimum(0.75),
            Self::Swish => y.div(y.neg()?.exp()?.add(1.0)?),
            Self::Masked => activations(y)?.greater(0.0)?.select(y, 0.0),
            Self::MaskedSum => Self::Masked.apply(y.add(another(y)?)?),
            Self::Accumulated => y.add(flat(y.graph(), &y.shape())?),
            Self::Velocity => {
                let (state, rate) = (|| flat(y.graph(), &y.shape()), y.graph().input(&[])?);
                state()?.mul(0.9)?.add(y.add(state()?.mul(0.05)?)?.mul(rate)?)
            }
        }
    }
}

/// Other values of the same shape, laid out as an earlier layer would leave them.
fn activations(y: Value<'_>) -> Result<Value<'_>> {
    match y.shape()[..] {
        // A pooling gives the device's layout, and the slice keeps that pooling a step of its own.
        [_, _, _, width] => another(y)?.pool(Reduction::Sum, [window(1, 1, 0), window(2, 1, 1)])?.narrow(3, 0, width),
        _ => another(y),
    }
}
