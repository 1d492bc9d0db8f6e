//! Probabilities with an exponent of their own, so that none underflows.
//!
//! Logarithms would lose a digit each time that a path got ten times longer, and one scale for a whole frame would lose
//! the unlikely states through which the label may yet have to pass. These keep a float's precision at any size, and
//! adding them takes no transcendental function.

use std::f32::consts::LOG2_E;

use crate::vector::{MAX_LANES, Vector};

/// From here on, floats are whole numbers, and count in their low bits.
const WHOLE: f32 = 8_388_608.0;
const BIAS: f32 = 127.0;

/// `mantissa * 2^exponent` in each lane. The exponent is a whole number, or minus infinity for 0.
#[derive(Clone, Copy)]
pub struct Wide<V> {
    pub mantissa: V,
    pub exponent: V,
}

/// `value` in each lane of a vector like `_proof`.
#[inline(always)]
fn like<V: Vector>(_proof: V, value: f32) -> V {
    // SAFETY: holding a vector proves its instruction set.
    unsafe { V::splat(value) }
}

/// The lanes, and zeros after them.
#[inline(always)]
pub fn lanes<V: Vector>(vector: V) -> [f32; MAX_LANES] {
    let mut lanes = [0.0; MAX_LANES];
    // SAFETY: the array holds any vector.
    unsafe { vector.store(lanes.as_mut_ptr()) };
    lanes
}

/// For what [`Vector`] has no method for. The compiler makes one instruction of each operation.
#[inline(always)]
fn by_lane<V: Vector>(first: V, second: V, function: impl Fn(f32, f32) -> f32) -> V {
    let (mut first, second) = (lanes(first), lanes(second));
    for lane in 0..V::LANES {
        first[lane] = function(first[lane], second[lane]);
    }
    // SAFETY: the arguments prove the instruction set, and the array holds any vector.
    unsafe { V::load(first.as_ptr()) }
}

#[inline(always)]
fn by_bits<V: Vector>(vector: V, function: impl Fn(u32) -> u32) -> V {
    by_lane(vector, vector, |value, _| f32::from_bits(function(value.to_bits())))
}

/// Two to a whole power up to 128. Zero if that is subnormal, or the power is NaN.
#[inline(always)]
fn power_of_two<V: Vector>(power: V) -> V {
    by_bits(power.greater_or(like(power, -BIAS)).add(like(power, WHOLE + BIAS)), |bits| bits << 23)
}

impl<V: Vector> Wide<V> {
    /// `e^x`, for `x` up to a million. The mantissa is near 1 whatever `x` is.
    #[inline(always)]
    pub fn exp(x: V) -> Self {
        /// The first bits of ln 2, so few that its multiples are exact, and the rest.
        const LN_2_PARTS: (f32, f32) = (355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32);
        let exponent = x.mul_add(like(x, LOG2_E), like(x, -1.5 * WHOLE)).add(like(x, 1.5 * WHOLE));
        let rest = exponent.mul_add(like(x, -LN_2_PARTS.1), exponent.mul_add(like(x, -LN_2_PARTS.0), x));
        let rest = rest.greater_or(like(x, -0.5)).less_or(like(x, 0.5));
        let mut mantissa = like(x, 1.0 / 5040.0);
        for term in [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            mantissa = mantissa.mul_add(rest, like(x, term));
        }
        Self { mantissa, exponent }
    }

    /// As plain floats, if the exponent is at most 128. Zero if it is NaN.
    #[inline(always)]
    pub fn narrow(self) -> V {
        self.mantissa.mul(power_of_two(self.exponent))
    }

    /// The sum, and the share of `other` in it.
    #[inline(always)]
    pub fn add(self, other: Self) -> (Self, V) {
        let exponent = self.exponent.greater_or(other.exponent);
        let part = other.mantissa.mul(power_of_two(other.exponent.sub(exponent)));
        let mantissa = self.mantissa.mul_add(power_of_two(self.exponent.sub(exponent)), part);
        let whole = mantissa.greater_or(like(part, f32::MIN_POSITIVE));
        (Self { mantissa, exponent }, by_lane(part, whole, |part, whole| part / whole))
    }

    /// The product with `other` and with `scale`. Its mantissa is from 1 to 2.
    #[inline(always)]
    pub fn mul(self, other: Self, scale: V) -> Self {
        let product = self.mantissa.mul(other.mantissa.mul(scale));
        let carry = by_bits(product, |bits| bits >> 23 | WHOLE.to_bits()).sub(like(scale, WHOLE + BIAS));
        let mantissa = by_bits(product, |bits| bits & 0x007f_ffff | 1f32.to_bits());
        Self { mantissa, exponent: self.exponent.add(other.exponent.add(carry)) }
    }
}
