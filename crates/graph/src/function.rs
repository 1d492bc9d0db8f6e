//! The element-wise functions, and what each means.

use serde::{Deserialize, Serialize};

/// An element-wise function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Function {
    Neg,
    Abs,
    Exp,
    Log,
    Sqrt,
    Tanh,
    Add,
    Sub,
    Mul,
    Div,
    /// NaN if either operand is.
    Max,
    /// NaN if either operand is.
    Min,
    /// As C's `pow`.
    Pow,
    /// 1 where the first operand is greater, else 0.
    Greater,
    /// 1 where the operands are equal, else 0.
    Equal,
    /// The second operand where the first is not 0, else the third.
    Select,
    /// A multiple of 2^-24 from 0 to below 1 that looks unrelated for any two pairs of operands. With `a` and `b` the
    /// operands' bits (those of 0 for -0), it is the top 24 bits of `mix(mix(a) + b)`, where `mix` is MurmurHash3's
    /// 32-bit finaliser applied after adding 0x9e3779b9.
    Random,
    /// To the nearest whole number, and halves to the even one.
    Round,
    Erf,
    Sin,
    Cos,
    Atan,
    /// To the nearest `f16`.
    Half,
    /// To the nearest `bf16`.
    Brain,
}

impl Function {
    /// How many operands it takes.
    pub fn arity(self) -> usize {
        use Function::*;
        match self {
            Neg | Abs | Exp | Log | Sqrt | Tanh | Round | Erf | Sin | Cos | Atan | Half | Brain => 1,
            Add | Sub | Mul | Div | Max | Min | Pow | Greater | Equal | Random => 2,
            Select => 3,
        }
    }

    /// Its value in `f64`, of the operands that `operand` gives by index.
    #[inline]
    pub fn apply(self, operand: impl Fn(usize) -> f64) -> f64 {
        let x = operand(0);
        match self {
            Self::Neg => -x,
            Self::Abs => x.abs(),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Sqrt => x.sqrt(),
            Self::Tanh => x.tanh(),
            Self::Add => x + operand(1),
            Self::Sub => x - operand(1),
            Self::Mul => x * operand(1),
            Self::Div => x / operand(1),
            Self::Max | Self::Min if x.is_nan() || operand(1).is_nan() => f64::NAN,
            Self::Max => x.max(operand(1)),
            Self::Min => x.min(operand(1)),
            Self::Pow => x.powf(operand(1)),
            Self::Greater => f64::from(x > operand(1)),
            Self::Equal => f64::from(x == operand(1)),
            Self::Select => operand(if x != 0.0 { 1 } else { 2 }),
            Self::Random => random(x, operand(1)),
            Self::Round => x.round_ties_even(),
            Self::Erf => libm::erf(x),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Atan => x.atan(),
            Self::Half => half::f16::from_f32(x as f32).to_f64(),
            Self::Brain => half::bf16::from_f32(x as f32).to_f64(),
        }
    }
}

fn random(first: f64, second: f64) -> f64 {
    const WORD: u64 = 1 << 32;
    let mut hash = 0;
    for operand in [first, second] {
        hash = (hash + u64::from((operand as f32 + 0.0).to_bits()) + 0x9e37_79b9) % WORD;
        for (shift, factor) in [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35), (16, 1)] {
            hash = (hash ^ (hash >> shift)) * factor % WORD;
        }
    }
    (hash >> 8) as f64 / f64::from(1 << 24)
}
