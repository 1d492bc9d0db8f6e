//! Functions of one element at a time.

use serde::{Deserialize, Serialize};

use super::axes::along;
use crate::{Error, Init, Lower, Lowering, Result, Value};

/// Implements [`Lower`] for a layer with one input and one output.
macro_rules! each_element {
    ($layer:ident, |$attributes:pat_param, $x:ident| $value:expr) => {
        impl Lower for $layer {
            fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
                let ($attributes, [$x]) = (self, layer.take()?);
                Ok(vec![$value?])
            }
        }
    };
}

/// Keeps positive values and scales the others. The default makes them 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Relu {
    /// The factor for values below 0.
    pub negative_slope: f32,
}

each_element!(Relu, |relu, x| match relu.negative_slope {
    0.0 => x.maximum(0.0),
    slope => x.greater(0.0)?.select(x, x.mul(slope)?),
});

/// A [`Relu`] whose slope for each channel (axis 1) is the weight `weight`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prelu {
    /// Whether one slope serves all channels.
    pub shared: bool,
}

impl Lower for Prelu {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let slope = channel_factor(layer, x, self.shared, 0.25)?;
        Ok(vec![x.greater(0.0)?.select(x, x.mul(slope)?)?])
    }
}

/// The layer's `weight`, one value or one a channel, laid along axis 1 of `x`.
pub(super) fn channel_factor<'g>(layer: &Lowering<'g>, x: Value<'g>, shared: bool, centre: f32) -> Result<Value<'g>> {
    let count = if shared { 1 } else { x.shape()[x.axis(1)?] };
    layer.weight("weight", &[count], Init::Around(centre))?.reshape(&along(1, x.shape().len(), count))
}

/// `x` where it is positive, else `alpha * (exp(x) - 1)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Elu {
    /// How far below 0 the result can go.
    pub alpha: f32,
}

each_element!(Elu, |elu, x| x.greater(0.0)?.select(x, x.minimum(0.0)?.exp()?.sub(1.0)?.mul(elu.alpha)?));

/// `1 / (1 + exp(-x))`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sigmoid;

impl Lower for Sigmoid {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let y = sigmoid(x)?;
        if !layer.is_training() {
            return Ok(vec![y]);
        }
        Ok(vec![y.with_gradient_of(x.mul(y.neg()?.add(1.0)?.mul(y)?.detach()?)?)?])
    }
}

pub(crate) fn sigmoid(x: Value<'_>) -> Result<Value<'_>> {
    x.neg()?.exp()?.add(1.0)?.recip()
}

/// `x * sigmoid(beta * x)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swish {
    /// The steepness.
    pub beta: f32,
}

each_element!(Swish, |swish, x| x.div(x.mul(-swish.beta)?.exp()?.add(1.0)?));

/// The hyperbolic tangent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tanh;

each_element!(Tanh, |_, x| x.tanh());

/// `log(1 + exp(x))`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Softplus;

each_element!(Softplus, |_, x| softplus(x));

/// Written so that the exponential never overflows, and so that the slope at 0 comes out as one half.
pub(crate) fn softplus(x: Value<'_>) -> Result<Value<'_>> {
    x.maximum(0.0)?.add(log1p(x.neg()?.minimum(x)?.exp()?)?)
}

/// Near 0 it takes a series, which keeps the digits that adding 1 would lose. The last term is for the slope.
pub(crate) fn log1p(x: Value<'_>) -> Result<Value<'_>> {
    let series = x.mul(-0.25)?.add(1.0 / 3.0)?.mul(x)?.sub(0.5)?.mul(x)?.add(1.0)?.mul(x)?;
    x.abs()?.less(0.02)?.select(series, x.add(1.0)?.log()?)
}

/// The absolute value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abs;

each_element!(Abs, |_, x| x.abs());

/// Moves values into a range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clip {
    /// The lower bound.
    pub min: f32,
    /// The upper bound.
    pub max: f32,
}

each_element!(Clip, |clip, x| x.minimum(clip.max)?.maximum(clip.min));

/// 1 above a value, else 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threshold {
    /// The largest value that gives 0.
    pub threshold: f32,
}

each_element!(Threshold, |step, x| x.greater(step.threshold));

/// `(scale * x + shift) ^ power`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Power {
    /// The exponent.
    pub power: f32,
    /// Multiplies the input.
    pub scale: f32,
    /// Is then added.
    pub shift: f32,
}

each_element!(Power, |&Power { power, scale, shift }, x| {
    let base = scaled_and_shifted(x, scale, shift)?;
    match power {
        1.0 => Ok(base),
        2.0 => base.mul(base),
        _ => base.pow(power),
    }
});

/// `base ^ (scale * x + shift)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exp {
    /// Positive; e if not given.
    pub base: Option<f32>,
    /// Multiplies the input.
    pub scale: f32,
    /// Is then added.
    pub shift: f32,
}

each_element!(Exp, |&Exp { base, scale, shift }, x| {
    let rate = base.map_or(1.0, f32::ln);
    scaled_and_shifted(x, scale * rate, shift * rate)?.exp()
});

/// The logarithm of `scale * x + shift`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    /// Positive; e if not given.
    pub base: Option<f32>,
    /// Multiplies the input.
    pub scale: f32,
    /// Is then added.
    pub shift: f32,
}

each_element!(Log, |&Log { base, scale, shift }, x| {
    scaled_and_shifted(scaled_and_shifted(x, scale, shift)?.log()?, base.map_or(1.0, f32::ln).recip(), 0.0)
});

/// `scale * x + shift`, without the steps that change nothing.
pub(super) fn scaled_and_shifted(x: Value<'_>, scale: f32, shift: f32) -> Result<Value<'_>> {
    let scaled = if scale == 1.0 { x } else { x.mul(scale)? };
    if shift == 0.0 { Ok(scaled) } else { scaled.add(shift) }
}

/// Passes its input on. In training it zeroes some values and scales up the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropout {
    /// The share of values that training zeroes.
    pub ratio: f32,
}

impl Lower for Dropout {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        Ok(vec![thinned(layer, x, self.ratio)?])
    }
}

/// `x` under [`Dropout`].
pub(super) fn thinned<'g>(layer: &Lowering<'g>, x: Value<'g>, ratio: f32) -> Result<Value<'g>> {
    if !layer.is_training() || ratio == 0.0 {
        return Ok(x);
    }
    if !(0.0..1.0).contains(&ratio) {
        return Err(Error::invalid(format!("its ratio must be at least 0 and below 1, but is {ratio}")));
    }
    let (draws, scale) = (layer.uniform(&x.shape())?, 1.0 / (1.0 - ratio));
    let by = |draws: Value<'g>| layer.graph.full(&[], ratio)?.greater(draws)?.select(0.0, x.mul(scale)?);
    // The backward pass draws the same values again, so that no mask is stored.
    by(draws)?.with_gradient_of(by(draws.again()?)?)
}
