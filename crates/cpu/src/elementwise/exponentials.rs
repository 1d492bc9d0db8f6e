//! The exponential of a vector, and the functions that are made of it. They keep NaN, and are within a few units in the
//! last place.

use std::f32::consts::LOG2_E;

use crate::vector::Vector;

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, highest_first: [f32; N]) -> V {
    let mut sum = x.like(highest_first[0]);
    for index in 1..N {
        sum = sum.mul_add(x, x.like(highest_first[index]));
    }
    sum
}

#[inline(always)]
fn negated<V: Vector>(x: V) -> V {
    x.like(0.0).sub(x)
}

/// Adding it rounds to a whole number, which is then in the low bits with an exponent's bias.
const ROUND: f32 = 12_582_912.0 + 127.0;

/// The exponential as a factor near 1 and a power of two, to which [`ROUND`] has been added.
#[inline(always)]
fn exp_parts<V: Vector>(x: V) -> (V, V) {
    /// The first bits of ln 2, so few that its multiples are exact, and the rest.
    const LN_2_PARTS: (f32, f32) = (355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32);
    let shifted = x.mul_add(x.like(LOG2_E), x.like(ROUND));
    let whole = shifted.sub(x.like(ROUND));
    let rest = whole.mul_add(x.like(-LN_2_PARTS.1), whole.mul_add(x.like(-LN_2_PARTS.0), x));
    (polynomial(rest, [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]), shifted)
}

#[inline(always)]
pub fn exp<V: Vector>(x: V) -> V {
    let ((series, shifted), round) = (exp_parts(x.like(89.0).less_or(x.like(-105.0).greater_or(x))), x.like(ROUND));
    // In two factors, because the power may be beyond a float's exponent at either end.
    let half = shifted.sub(round).mul_add(x.like(0.5), round);
    series.mul(half.low_bits_as_exponent()).mul(shifted.sub(half.sub(round)).low_bits_as_exponent())
}

/// `near` where the magnitude of `x` is below `edge`, and else `far` with the sign of `x`.
#[inline(always)]
fn odd<V: Vector>(x: V, edge: f32, near: V, far: V) -> V {
    x.if_at_least(x.like(edge), far, x.like(-edge).if_at_least(x, negated(far), near))
}

#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    let series = [-1382.0 / 155_925.0, 62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0];
    let (size, one) = (x.greater_or(negated(x)), x.like(1.0));
    odd(x, 0.35, x.mul(polynomial(x.mul(x), series)), one.sub(x.like(2.0).div(exp(size.add(size)).add(one))))
}

#[inline(always)]
pub fn erf<V: Vector>(x: V) -> V {
    /// Chebyshev interpolants: of `erf(x) / x` in `x * x` up to 1, and of `ln(erfc(x)) + x * x` from 1 to 4.
    #[allow(clippy::approx_constant)]
    const NEAR: [f32; 7] =
        [7.875875e-05, -0.00080168643, 0.0051890872, -0.026854211, 0.11283594, -0.37612626, 1.1283791];
    const FAR: [f32; 9] = [
        1.6371514e-06,
        -1.3315014e-05,
        7.729138e-05,
        -0.00042012252,
        0.0021653036,
        -0.010858541,
        0.056106295,
        -0.35268068,
        -1.5568153,
    ];
    let size = x.greater_or(negated(x)).less_or(x.like(4.0));
    let (series, power) = exp_parts(negated(size).mul_add(size, polynomial(size.sub(x.like(2.5)), FAR)));
    let tail = series.mul(power.low_bits_as_exponent());
    odd(x, 1.0, x.mul(polynomial(x.mul(x), NEAR)), x.like(1.0).sub(tail))
}
