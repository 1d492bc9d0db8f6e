//! Exact values, each with the most that rounding to `f32` along the way can have moved it.

use sextant_graph::primitive::{Function, Reduction};

/// The relative error of one rounding. It is a whole unit in the last place, since embedded OpenCL may truncate.
pub const ROUNDING: f64 = f32::EPSILON as f64;
/// A device may flush anything smaller to zero.
pub const TINY: f64 = f32::MIN_POSITIVE as f64;
/// A sum of multiples of one power of two is exact, in any order, while it stays within this many of them.
pub const EXACT_UNITS: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// What a sound kernel may give.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bound {
    pub value: f64,
    pub error: f64,
}

impl Bound {
    /// Where rounding decides which side of a pole or of an overflow the result lies on.
    pub const ANYTHING: Self = Self { value: 0.0, error: f64::INFINITY };

    pub fn of(value: f32) -> Self {
        Self { value: value.into(), error: if value.is_subnormal() { TINY } else { 0.0 } }
    }

    #[inline]
    pub fn new(value: f64, error: f64) -> Self {
        match value.abs() + error {
            reach if reach <= f32::MAX.into() => Self { value, error },
            _ if error == 0.0 && !value.is_finite() => Self { value, error },
            _ => Self::ANYTHING,
        }
    }

    pub fn allows(self, found: f32) -> bool {
        let found = f64::from(found);
        (found - self.value).abs() <= self.error
            || found == self.value
            || (found.is_nan() && self.value.is_nan())
            || self.is_anything()
    }

    fn is_anything(self) -> bool {
        self.error == f64::INFINITY
    }

    fn ends(self) -> [f64; 2] {
        [self.value - self.error, self.value + self.error]
    }

    fn may_equal(self, value: f64, error: f64) -> bool {
        self.error + error > 0.0 && (self.value - value).abs() <= self.error + error
    }

    /// A function of three bounds, of which it ignores those that it does not take.
    #[inline(always)]
    pub fn apply(function: Function, [a, b, c]: [Self; 3]) -> Self {
        use Function::*;
        let value = function.apply(|index| [a, b, c][index].value);
        // The error that it inherits, and its own in roundings. OpenCL allows the most: 16 for `pow` and `erf`, else 5.
        let (inherited, roundings) = match function {
            Select if a.may_equal(0.0, 0.0) => {
                return Self::new((b.value + c.value) / 2.0, (b.value - c.value).abs() / 2.0 + b.error.max(c.error));
            }
            Select => return if a.value != 0.0 { b } else { c },
            _ if a.is_anything() || b.is_anything() => return Self::ANYTHING,
            Greater | Equal if a.may_equal(b.value, b.error) => return Self { value: 0.5, error: 0.5 },
            Random if a.error + b.error > 0.0 || a.value.is_nan() || b.value.is_nan() => {
                return Self { value: 0.5, error: 0.5 };
            }
            Greater | Equal | Random => (0.0, 0.0),
            Neg | Abs => (a.error, 0.0),
            Max | Min if a.may_equal(b.value, b.error) => (a.error.max(b.error), 0.0),
            Max | Min if value.is_nan() => (0.0, 0.0),
            Max | Min => (if value == a.value { a.error } else { b.error }, 0.0),
            Add | Sub if value.is_finite() => (a.error + b.error, 1.0),
            Mul if value.is_finite() => (a.value.abs() * b.error + (b.value.abs() + b.error) * a.error, 1.0),
            Add | Sub | Mul => (spread(function, value, a, b), 0.0),
            Div if b.may_equal(0.0, 0.0) => return Self::ANYTHING,
            Div if a.value == 0.0 && a.error == 0.0 => (0.0, 0.0),
            Pow if a.may_equal(0.0, 0.0) => return Self::ANYTHING,
            Round | Half | Brain => {
                (spread(function, value, a, b) + if a.value.abs() < TINY { TINY } else { 0.0 }, 0.0)
            }
            Sin | Cos => (a.error + if value.is_finite() { 2.0 * ROUNDING } else { 0.0 }, 4.0),
            Erf | Atan => (spread(function, value, a, b), 16.0),
            Div | Sqrt => (spread(function, value, a, b), 4.0),
            Exp => (spread(function, value, a, b), 8.0 + a.value.abs().min(128.0)),
            Pow => (spread(function, value, a, b), 16.0 + 2.0 * value.abs().ln().abs().min(128.0)),
            // These are often computed from 1 + x, so their error does not vanish with their value.
            Log | Tanh => (spread(function, value, a, b) + if value.is_finite() { 2.0 * ROUNDING } else { 0.0 }, 8.0),
        };
        let is_held = f64::from(value as f32) == value && (value == 0.0 || value.abs() >= TINY);
        if roundings == 0.0 || !value.is_finite() || (roundings == 1.0 && inherited == 0.0 && is_held) {
            return Self::new(value, inherited);
        }
        Self::new(value, inherited + roundings * ROUNDING * (value.abs() + inherited) + TINY)
    }
}

/// How far a function that is monotonic in each operand moves from `value` over their bounds.
fn spread(function: Function, value: f64, a: Bound, b: Bound) -> f64 {
    if a.error + b.error == 0.0 {
        return 0.0;
    }
    let mut most = 0f64;
    for x in a.ends() {
        for &y in &b.ends()[..if b.error == 0.0 { 1 } else { 2 }] {
            let corner = function.apply(|index| [x, y][index]);
            if corner != value && !(corner.is_nan() && value.is_nan()) {
                let gap = (corner - value).abs();
                most = most.max(if gap.is_nan() { f64::INFINITY } else { gap });
            }
        }
    }
    most
}

/// The largest power of two that divides the value; infinite for zero.
#[inline]
pub fn unit(value: f64) -> f64 {
    let (bits, fraction) = (value.abs().to_bits(), (1u64 << 52) - 1);
    match bits {
        0 => f64::INFINITY,
        _ if bits & fraction == 0 => value.abs(),
        _ => value.abs() - f64::from_bits(bits & (bits - 1)),
    }
}

/// A reduction that is under way.
#[derive(Clone, Copy)]
pub struct Total {
    value: f64,
    error: f64,
    magnitude: f64,
    unit: f64,
}

impl Total {
    pub fn new(reduction: Reduction) -> Self {
        Self { value: reduction.identity().into(), error: 0.0, magnitude: 0.0, unit: f64::INFINITY }
    }

    pub fn take(&mut self, reduction: Reduction, term: Bound) {
        if reduction == Reduction::Max {
            (self.value, self.error) = (self.value.max(term.value), self.error.max(term.error));
            return;
        }
        self.value += term.value;
        self.error += term.error;
        self.magnitude += if term.value.is_finite() { term.value.abs() } else { 0.0 };
        self.unit = self.unit.min(unit(term.value));
    }

    /// The result of `terms` terms. Kernels sum a row in runs of 256 or 512, which bounds a chain of roundings.
    pub fn finish(self, terms: usize) -> Bound {
        // In some order of the terms, a partial sum overflows.
        if self.magnitude > f32::MAX.into() {
            return Bound::ANYTHING;
        }
        let is_exact = !self.value.is_finite() || (self.error == 0.0 && self.magnitude <= EXACT_UNITS * self.unit);
        let chain = if is_exact { 0 } else { terms.min(530 + terms / 256) };
        Bound::new(self.value, self.error + if chain > 0 { chain as f64 * ROUNDING * self.magnitude } else { 0.0 })
    }
}
