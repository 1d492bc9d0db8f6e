//! The arithmetic of a cell, with running error bounds.
//!
//! Unlike [`Bound::apply`] it never tries to be exact, which makes it several times as quick. What is not finite makes
//! the error so too, and such a result is not judged.

use std::ops::{Add, Mul, Sub};

use crate::check::bounds::{Bound, ROUNDING};

/// The absolute error of a sigmoid that is made of a fast exponential and a reciprocal. A tanh is made of a sigmoid,
/// doubled.
const SIGMOID_ERROR: f64 = 5.0 * ROUNDING;

/// Covers whatever was flushed to zero on the way.
pub const FLUSHED: f64 = 1e-30;

/// An exact value, and how far from it a sound kernel's may lie.
#[derive(Clone, Copy)]
pub struct Near {
    pub value: f64,
    pub error: f64,
}

impl Near {
    pub const ONE: Self = Self { value: 1.0, error: 0.0 };

    #[inline]
    pub fn of(value: f32) -> Self {
        Self { value: value.into(), error: 0.0 }
    }

    /// The result of an operation that inherits an error, and rounds.
    #[inline]
    pub fn rounded(value: f64, inherited: f64) -> Self {
        let reach = value.abs() + inherited;
        Self { value, error: if reach <= f32::MAX.into() { inherited + ROUNDING * reach } else { f64::INFINITY } }
    }

    /// For where a kernel may use another formula, which rounds values of this size.
    #[inline]
    pub fn or_rounding(self, size: f64) -> Self {
        Self { error: self.error + ROUNDING * size, ..self }
    }

    #[inline]
    pub fn bound(self) -> Bound {
        Bound::new(self.value, self.error + FLUSHED)
    }

    #[inline]
    pub fn sigmoid(self) -> Self {
        let value = 1.0 / (1.0 + (-self.value).exp());
        // The second derivative is below a tenth.
        let steepest = (value * (1.0 - value) + 0.1 * self.error).min(0.25);
        Self { value, error: steepest * self.error + SIGMOID_ERROR }
    }

    #[inline]
    pub fn tanh(self) -> Self {
        let half = Self { value: 2.0 * self.value, error: 2.0 * self.error }.sigmoid();
        Self { value: 2.0 * half.value - 1.0, error: 2.0 * half.error }
    }

    #[inline]
    pub fn relu(self) -> Self {
        if self.value + self.error < 0.0 { Self::of(0.0) } else { Self { value: self.value.max(0.0), ..self } }
    }

    /// The slope of a sigmoid that gave this.
    #[inline]
    pub fn sigmoid_slope(self) -> Self {
        (self * (Self::ONE - self)).or_rounding(self.value * self.value)
    }

    /// The slope of a tanh that gave this.
    #[inline]
    pub fn tanh_slope(self) -> Self {
        (Self::ONE - self * self).or_rounding(1.0)
    }
}

impl Add for Near {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::rounded(self.value + other.value, self.error + other.error)
    }
}

impl Sub for Near {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::rounded(self.value - other.value, self.error + other.error)
    }
}

impl Mul for Near {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        let inherited = self.value.abs() * other.error + (other.value.abs() + other.error) * self.error;
        Self::rounded(self.value * other.value, inherited)
    }
}
