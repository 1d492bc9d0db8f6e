//! The formats that the factors of a product, and images between steps, may be rounded to.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use sextant_graph::primitive::Function;
use sextant_graph::{Result, limits};

/// What numbers are rounded to. Arithmetic other than a product's multiplications stays `f32`.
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

    /// Whether a value takes 16 bits.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    /// The values in the memory of one float.
    pub fn per_float(self) -> usize {
        if self.is_half() { 2 } else { 1 }
    }

    /// Two values as halves in the bits of a float, the first in the low ones.
    pub fn pair(self, values: [f32; 2]) -> f32 {
        let bits =
            |value| if self == Self::F16 { f16::from_f32(value).to_bits() } else { bf16::from_f32(value).to_bits() };
        f32::from_bits(u32::from(bits(values[0])) | u32::from(bits(values[1])) << 16)
    }

    /// The memory that holds these values. An odd half at the end is repeated.
    pub fn encode(self, values: Vec<f32>) -> Result<Vec<f32>> {
        if !self.is_half() {
            return Ok(values);
        }
        limits::collected(values.chunks(2).map(|two| self.pair([two[0], two[two.len() - 1]])))
    }

    /// The values that this memory holds.
    pub fn decode(self, memory: Vec<f32>) -> Result<Vec<f32>> {
        if !self.is_half() {
            return Ok(memory);
        }
        let value =
            |bits| if self == Self::F16 { f16::from_bits(bits).to_f32() } else { bf16::from_bits(bits).to_f32() };
        limits::collected((0..2 * memory.len()).map(|at| value((memory[at / 2].to_bits() >> (at % 2 * 16)) as u16)))
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
