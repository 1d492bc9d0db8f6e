//! The formats that the factors of a product may be rounded to.

use std::fmt;

use serde::{Deserialize, Serialize};
use sextant_graph::primitive::Function;

/// How convolutions and matrix products may round their factors. Sums, and everything else, stay `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Precision {
    /// Not at all.
    #[default]
    F32,
    /// To 11 bits, with the range of `f32`.
    Tf32,
    /// To 11 bits, up to 65,504.
    F16,
    /// To 8 bits, with the range of `f32`.
    Bf16,
}

impl Precision {
    /// The nearest value that it holds. TF32 takes a tie away from zero, and the others to the even one.
    pub fn round(self, value: f32) -> f32 {
        match self {
            Self::Tf32 if value.is_finite() => f32::from_bits((value.to_bits() + 0x1000) & 0xffff_e000),
            Self::F32 | Self::Tf32 => value,
            Self::F16 => Function::Half.apply(|_| value.into()) as f32,
            Self::Bf16 => Function::Brain.apply(|_| value.into()) as f32,
        }
    }

    /// Whether it is `f32`.
    pub fn is_full(&self) -> bool {
        *self == Self::F32
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
