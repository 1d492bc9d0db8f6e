//! The sigmoid and the hyperbolic tangent of a vector. Both keep NaN, reach their limits, and are right to a few units
//! in the last place, near zero too.

use std::f32::consts::{LN_2, LOG2_E};

use crate::vector::Vector;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Squash {
    Sigmoid,
    Tanh,
}

/// Each vector through its function. They go stage by stage, because one alone would mostly wait for its own results.
#[inline(always)]
pub fn squash<V: Vector, const N: usize>(functions: [Squash; N], x: [V; N]) -> [V; N] {
    /// Adding it rounds to a whole number, which is then in the low bits with an exponent's bias.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    macro_rules! each {
        (|$index:ident| $value:expr) => {{
            let mut all = x;
            for $index in 0..N {
                all[$index] = $value;
            }
            all
        }};
    }
    macro_rules! number {
        ($value:expr) => {
            x[0].like($value)
        };
    }
    let exponent = each!(|i| if functions[i] == Squash::Tanh { x[i].add(x[i]) } else { number!(0.0).sub(x[i]) });
    let exponent = each!(|i| number!(88.0).less_or(exponent[i]));
    let exponent = each!(|i| number!(-88.0).greater_or(exponent[i]));
    let shifted = each!(|i| exponent[i].mul_add(number!(LOG2_E), number!(ROUND)));
    let whole = each!(|i| shifted[i].sub(number!(ROUND)));
    let rest = each!(|i| whole[i].mul_add(number!(-LN_2), exponent[i]));
    let mut series = [number!(1.0 / 720.0); N];
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0] {
        series = each!(|i| series[i].mul_add(rest[i], number!(coefficient)));
    }
    // The exponential is `power + power * rest * series`. Taking 1 from the power first loses nothing near zero.
    each!(|i| {
        let power = shifted[i].low_bits_as_exponent();
        if functions[i] == Squash::Tanh {
            let above = series[i].mul_add(rest[i].mul(power), power.sub(number!(1.0)));
            above.div(above.add(number!(2.0)))
        } else {
            number!(1.0).div(series[i].mul_add(rest[i].mul(power), power.add(number!(1.0))))
        }
    })
}

#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    squash([Squash::Tanh], [x])[0]
}

/// `1 - y`.
#[inline(always)]
pub fn complement<V: Vector>(y: V) -> V {
    y.like(1.0).sub(y)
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

    fn sigmoid(x: Portable) -> Portable {
        squash([Squash::Sigmoid], [x])[0]
    }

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
