//! Functions of one tensor.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use super::site::Site;
use super::{BOOL, Definition, one};
use crate::layers::{log1p, sigmoid, softplus};
use crate::{Result, Value};

const INFINITY: f32 = f32::INFINITY;

pub const ALL: &[Definition] = &[
    one("Abs", "", |s| s.x()?.abs()),
    one("Neg", "", |s| s.x()?.neg()),
    one("Sign", "", |s| s.x()?.equal(s.x()?)?.select(s.x()?.sign()?, s.x()?)),
    one("Exp", "", |s| s.x()?.exp()),
    one("Expm1", "", |s| expm1(s.x()?)),
    one("Log", "", |s| s.x()?.log()),
    one("Log1p", "", |s| log1p(s.x()?)),
    one("Sqrt", "", |s| s.x()?.sqrt()),
    one("Reciprocal", "", |s| s.x()?.recip()),
    one("Floor", "", |s| s.x()?.floor()),
    one("Ceil", "", |s| s.x()?.ceil()),
    one("Round", "", |s| s.x()?.round()),
    one("Erf", "", |s| s.x()?.erf()),
    one("Sin", "", |s| s.x()?.sin()),
    one("Cos", "", |s| s.x()?.cos()),
    one("Tan", "", |s| s.x()?.sin()?.div(s.x()?.cos()?)),
    one("Atan", "", |s| s.x()?.atan()),
    one("Asin", "", |s| asin(s.x()?)),
    one("Acos", "", |s| s.number(FRAC_PI_2)?.sub(asin(s.x()?)?)),
    one("Tanh", "", |s| s.x()?.tanh()),
    one("Sinh", "", |s| expm1(s.x()?)?.sub(expm1(s.x()?.neg()?)?)?.mul(0.5)),
    one("Cosh", "", |s| s.x()?.exp()?.add(s.x()?.neg()?.exp()?)?.mul(0.5)),
    one("Asinh", "", |s| asinh(s.x()?)),
    one("Acosh", "", |s| s.x()?.add(s.x()?.sub(1.0)?.sqrt()?.mul(s.x()?.add(1.0)?.sqrt()?)?)?.log()),
    one("Atanh", "", |s| log1p(s.x()?)?.sub(log1p(s.x()?.neg()?)?)?.mul(0.5)),
    one("IsNaN", "", |s| s.x()?.equal(s.x()?)?.equal(0.0)).gives(BOOL),
    one("IsInf", "detect_negative detect_positive", |s| {
        let found = |name, end| s.x()?.equal(if s.int(name, 1) != 0 { end } else { f32::NAN });
        found("detect_positive", INFINITY)?.maximum(found("detect_negative", -INFINITY)?)
    })
    .gives(BOOL),
    one("Relu", "", |s| s.x()?.maximum(0.0)),
    one("LeakyRelu", "alpha", |s| s.x()?.greater(0.0)?.select(s.x()?, s.x()?.mul(s.float("alpha", 0.01))?)),
    one("PRelu", "", |s| s.x()?.greater(0.0)?.select(s.x()?, s.x()?.mul(s.input(1)?)?)),
    one("ThresholdedRelu", "alpha", |s| s.x()?.greater(s.float("alpha", 1.0))?.select(s.x()?, 0.0)),
    one("Elu", "alpha", |s| elu(s.x()?, s.float("alpha", 1.0))),
    one("Celu", "alpha", |s| {
        let (x, alpha) = (s.x()?, s.float("alpha", 1.0));
        x.greater(0.0)?.select(x, expm1(x.div(alpha)?)?.mul(alpha)?)
    }),
    one("Selu", "alpha gamma", |s| elu(s.x()?, s.float("alpha", 1.673_263_2))?.mul(s.float("gamma", 1.050_701))),
    one("Sigmoid", "", |s| sigmoid(s.x()?)),
    one("HardSigmoid", "alpha beta", |s| hard_sigmoid(s.x()?, s.float("alpha", 0.2), s.float("beta", 0.5))),
    one("HardSwish", "", |s| s.x()?.mul(hard_sigmoid(s.x()?, 1.0 / 6.0, 0.5)?)),
    one("Swish", "alpha", swish),
    one("SwiGLU", "alpha", |s| swish(s)?.mul(s.input(1)?)),
    one("Gelu", "approximate", gelu),
    one("GeGLU", "approximate", |s| gelu(s)?.mul(s.input(1)?)),
    one("Softplus", "", |s| softplus(s.x()?)),
    one("Mish", "", |s| s.x()?.mul(softplus(s.x()?)?.tanh()?)),
    one("Softsign", "", |s| s.x()?.div(s.x()?.abs()?.add(1.0)?)),
    one("Shrink", "bias lambd", |s| {
        let (x, bias, limit) = (s.x()?, s.float("bias", 0.0), s.float("lambd", 0.5));
        x.less(-limit)?.select(x.add(bias)?, x.greater(limit)?.select(x.sub(bias)?, 0.0)?)
    }),
    one("Clip", "min max", |s| {
        let end = |name, position| s.operator.float(name).map(|end| s.number(end)).or(s.optional(position).map(Ok));
        let raised = end("min", 1).map_or(s.x(), |least| s.x()?.maximum(least?))?;
        end("max", 2).map_or(Ok(raised), |most| raised.minimum(most?))
    }),
];

fn hard_sigmoid(x: Value<'_>, slope: f32, offset: f32) -> Result<Value<'_>> {
    x.mul(slope)?.add(offset)?.maximum(0.0)?.minimum(1.0)
}

fn swish<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    s.x()?.mul(sigmoid(s.x()?.mul(s.float("alpha", 1.0))?)?)
}

fn gelu<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let x = s.x()?;
    let gate = match s.choice("approximate", &["none", "tanh"])? {
        "none" => x.mul(FRAC_1_SQRT_2)?.erf()?,
        _ => x.mul(x)?.mul(0.044_715)?.add(1.0)?.mul(FRAC_PI_2.sqrt().recip())?.mul(x)?.tanh()?,
    };
    x.mul(gate.add(1.0)?.mul(0.5)?)
}

fn elu(x: Value<'_>, alpha: f32) -> Result<Value<'_>> {
    x.greater(0.0)?.select(x, x.exp()?.sub(1.0)?.mul(alpha)?)
}

/// Near 0 it takes a series, which keeps the digits that subtracting 1 would lose.
fn expm1(x: Value<'_>) -> Result<Value<'_>> {
    let series = x.mul(1.0 / 6.0)?.add(0.5)?.mul(x)?.add(1.0)?.mul(x)?;
    x.abs()?.less(0.03)?.select(series, x.exp()?.sub(1.0)?)
}

fn asin(x: Value<'_>) -> Result<Value<'_>> {
    x.div(x.neg()?.add(1.0)?.mul(x.add(1.0)?)?.sqrt()?)?.atan()
}

fn asinh(x: Value<'_>) -> Result<Value<'_>> {
    let (size, square) = (x.abs()?, x.mul(x)?);
    let usual = log1p(size.add(square.div(square.add(1.0)?.sqrt()?.add(1.0)?)?)?)?;
    size.greater(1e9)?.select(size.log()?.add(LN_2)?, usual)?.mul(x.sign()?)
}
