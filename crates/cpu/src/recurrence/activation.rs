//! The sigmoid and the hyperbolic tangent of a vector. Both keep NaN, reach their limits, and are right to a few units
//! in the last place, near zero too.

use std::f32::consts::{LN_2, LOG2_E};

use crate::vector::Vector;

/// A vector of one number. The first argument proves the instruction set.
#[inline(always)]
pub fn constant<V: Vector>(_proof: V, value: f32) -> V {
    // SAFETY: a vector exists only where the processor has its instruction set.
    unsafe { V::splat(value) }
}

/// `exp(x) + addend`, with nothing lost where they cancel at `x = 0`. Beyond ±88, `x` counts as that.
#[inline(always)]
fn exp_plus<V: Vector>(x: V, addend: f32) -> V {
    /// Adding it rounds to a whole number, which is then in the low bits with an exponent's bias.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    let x = constant(x, -88.0).greater_or(constant(x, 88.0).less_or(x));
    let shifted = x.mul_add(constant(x, LOG2_E), constant(x, ROUND));
    let rest = shifted.sub(constant(x, ROUND)).mul_add(constant(x, -LN_2), x);
    let square = rest.mul(rest);
    let low = rest.mul_add(constant(x, 1.0 / 6.0), constant(x, 0.5));
    let high = rest.mul_add(constant(x, 1.0 / 120.0), constant(x, 1.0 / 24.0));
    let series = square.mul_add(constant(x, 1.0 / 720.0), high).mul_add(square, low).mul_add(square, rest);
    let power = shifted.low_bits_as_exponent();
    series.mul_add(power, power.add(constant(x, addend)))
}

#[inline(always)]
pub fn sigmoid<V: Vector>(x: V) -> V {
    constant(x, 1.0).div(exp_plus(constant(x, 0.0).sub(x), 1.0))
}

#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    let above = exp_plus(x.add(x), -1.0);
    above.div(above.add(constant(x, 2.0)))
}

/// `1 - y`.
#[inline(always)]
pub fn complement<V: Vector>(y: V) -> V {
    constant(y, 1.0).sub(y)
}

/// The sigmoid's derivative where its value is `y`.
#[inline(always)]
pub fn sigmoid_slope<V: Vector>(y: V) -> V {
    y.mul(complement(y))
}

/// The hyperbolic tangent's derivative where its value is `y`.
#[inline(always)]
pub fn tanh_slope<V: Vector>(y: V) -> V {
    complement(y.mul(y))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subnormals::Flushing;
    use crate::vector::Portable;

    fn apply(function: fn(Portable) -> Portable, x: f32) -> f32 {
        let mut lanes = [0.0; 4];
        // SAFETY: every processor has the portable vector, and it has four lanes.
        unsafe { function(Portable::splat(x)).store(lanes.as_mut_ptr()) };
        lanes[0]
    }

    #[test]
    fn activations_agree_with_f64() {
        for x in (0..u32::MAX).step_by(9973).map(f32::from_bits).filter(|x| !x.is_nan()) {
            let (exact, ours) = (f64::from(x).tanh(), f64::from(apply(tanh, x)));
            assert!((ours - exact).abs() <= (7e-7 * exact.abs()).clamp(1e-44, 2e-7), "tanh({x:e}) is not {ours:e}");
            let (exact, ours) = (1.0 / (1.0 + f64::from(-x).exp()), f64::from(apply(sigmoid, x)));
            assert!((ours - exact).abs() <= (1e-5 * exact).clamp(1e-38, 2e-7), "sigmoid({x:e}) is not {ours:e}");
        }
    }

    #[test]
    fn activations_reach_their_limits_and_keep_nan() {
        let _flushing = Flushing::start();
        let ends = std::hint::black_box([f32::NEG_INFINITY, f32::MIN, 0.0, f32::MAX, f32::INFINITY]);
        assert_eq!(ends.map(|x| apply(tanh, x)), [-1.0, -1.0, 0.0, 1.0, 1.0]);
        assert_eq!(ends.map(|x| apply(sigmoid, x)), [0.0, 0.0, 0.5, 1.0, 1.0]);
        assert!(apply(tanh, f32::NAN).is_nan() && apply(sigmoid, f32::NAN).is_nan());
    }
}
