//! The element-wise functions over blocks. The transcendental ones have no branches, so that they vectorise, and are
//! within a few units in the last place.

use std::f32::consts::{LN_2, SQRT_2};
use std::slice::{from_raw_parts, from_raw_parts_mut};

use sextant_graph::primitive::{Function, Reduction};

use super::exponentials;
use crate::vector::Vector;

/// Fills `out`. A function ignores the arguments that it does not have.
///
/// # Safety
/// The processor has the instruction set.
#[inline(always)]
pub unsafe fn apply<V: Vector>(function: Function, out: &mut [f32], [a, b, c]: [&[f32]; 3]) {
    let (a, b, c) = (&a[..out.len()], &b[..out.len()], &c[..out.len()]);
    macro_rules! each {
        (|$($name:ident),*| $value:expr) => {
            for index in 0..out.len() {
                $(let $name = $name[index];)*
                out[index] = $value;
            }
        };
    }
    macro_rules! in_vectors {
        ($function:ident) => {
            for at in (0..out.len()).step_by(V::LANES) {
                let left = out.len() - at;
                // SAFETY: passed on from the caller; each slice has that many floats left.
                unsafe {
                    exponentials::$function(V::load_up_to(a.as_ptr().add(at), left))
                        .store_up_to(out.as_mut_ptr().add(at), left)
                }
            }
        };
    }
    match function {
        Function::Neg => each!(|a| -a),
        Function::Abs => each!(|a| a.abs()),
        Function::Exp => in_vectors!(exp),
        Function::Log => each!(|a| log::<V>(a)),
        Function::Sqrt => each!(|a| a.sqrt()),
        Function::Tanh => in_vectors!(tanh),
        Function::Round => each!(|a| a.round_ties_even()),
        Function::Erf => in_vectors!(erf),
        Function::Sin => each!(|a| a.sin()),
        Function::Cos => each!(|a| a.cos()),
        Function::Atan => each!(|a| a.atan()),
        Function::Half => each!(|a| half(a)),
        Function::Brain => each!(|a| shortened(a, 16)),
        Function::Add => each!(|a, b| a + b),
        Function::Sub => each!(|a, b| a - b),
        Function::Mul => each!(|a, b| a * b),
        Function::Div => each!(|a, b| a / b),
        Function::Max => each!(|a, b| if a > b || a.is_nan() { a } else { b }),
        Function::Min => each!(|a, b| if a < b || a.is_nan() { a } else { b }),
        Function::Pow => each!(|a, b| a.powf(b)),
        Function::Greater => each!(|a, b| if a > b { 1.0 } else { 0.0 }),
        Function::Equal => each!(|a, b| if a == b { 1.0 } else { 0.0 }),
        // From a plain loop, the compiler would choose between addresses, and gather.
        Function::Select => {
            for at in (0..out.len()).step_by(V::LANES) {
                let (left, [a, b, c]) = (out.len() - at, [a.as_ptr(), b.as_ptr(), c.as_ptr()]);
                // SAFETY: passed on from the caller; each slice has that many floats left.
                unsafe {
                    let (then, otherwise) = (V::load_up_to(b.add(at), left), V::load_up_to(c.add(at), left));
                    let chosen = V::load_up_to(a.add(at), left).if_equal(V::splat(0.0), otherwise, then);
                    chosen.store_up_to(out.as_mut_ptr().add(at), left);
                }
            }
        }
        Function::Random => each!(|a, b| (mix(mix(0, a), b) >> 8) as i32 as f32 / 16_777_216.0),
    }
}

/// As [`apply`], for a function of one or two arguments, and without being inlined.
///
/// # Safety
/// The processor has the instruction set. Each pointer is to `len` floats, and `out` overlaps neither of the others.
#[inline(always)]
pub unsafe fn call<V: Vector>(function: Function, out: *mut f32, [a, b]: [*mut f32; 2], len: usize) {
    #[inline(never)]
    unsafe fn apart<V: Vector>(function: Function, out: &mut [f32], a: &[f32], b: &[f32]) {
        // SAFETY: passed on from the caller.
        unsafe {
            V::enter(
                #[inline(always)]
                || apply::<V>(function, out, [a, b, b]),
            )
        }
    }
    // SAFETY: passed on from the caller.
    unsafe {
        apart::<V>(function, from_raw_parts_mut(out, len), from_raw_parts(a, len), from_raw_parts(b, len));
    }
}

/// `a * b + c`, with one rounding where that is an instruction.
#[inline(always)]
fn mul_add<V: Vector>(a: f32, b: f32, c: f32) -> f32 {
    if V::IS_FUSED { a.mul_add(b, c) } else { a * b + c }
}

#[inline(always)]
fn mix(hash: u32, value: f32) -> u32 {
    let bits = hash.wrapping_add((value + 0.0).to_bits()).wrapping_add(0x9e37_79b9);
    let bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// Folds each of `values` into the total beside it.
#[inline(always)]
pub fn accumulate(reduction: Reduction, totals: &mut [f32], values: &[f32]) {
    let len = totals.len().min(values.len());
    let (totals, values) = (&mut totals[..len], &values[..len]);
    for index in 0..len {
        totals[index] = match reduction {
            Reduction::Sum => totals[index] + values[index],
            Reduction::Max if values[index] > totals[index] => values[index],
            Reduction::Max => totals[index],
        };
    }
}

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: f32, highest_first: [f32; N]) -> f32 {
    let mut sum = highest_first[0];
    for index in 1..N {
        sum = mul_add::<V>(sum, x, highest_first[index]);
    }
    sum
}

#[inline(always)]
fn log<V: Vector>(x: f32) -> f32 {
    let (normal, bias) = if x < f32::MIN_POSITIVE { (x * 16_777_216.0, 151) } else { (x, 127) };
    let exponent = ((normal.to_bits() >> 23) as i32 - bias) as f32;
    let mantissa = f32::from_bits(normal.to_bits() & 0x007f_ffff | 0x3f80_0000);
    let (mantissa, exponent) = if mantissa > SQRT_2 { (mantissa * 0.5, exponent + 1.0) } else { (mantissa, exponent) };
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let finite =
        exponent * LN_2 + ratio * polynomial::<V, _>(ratio * ratio, [2.0 / 9.0, 2.0 / 7.0, 0.4, 2.0 / 3.0, 2.0]);
    let positive = if x < f32::INFINITY { finite } else { x };
    let otherwise = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    if x > 0.0 { positive } else { otherwise }
}

/// Rounded to the nearest float that ends in this many bits of 0.
#[inline(always)]
fn shortened(x: f32, dropped: u32) -> f32 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
    if x.is_nan() { x } else { f32::from_bits(rounded) }
}

#[inline(always)]
fn half(x: f32) -> f32 {
    /// The step between the subnormal halves.
    const LEAST: f32 = 1.0 / 16_777_216.0;
    let finite = if x.abs() < 1024.0 * LEAST { (x / LEAST).round_ties_even() * LEAST } else { shortened(x, 13) };
    if x.abs() >= 65_520.0 { x * f32::INFINITY } else { finite }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_agree_with_the_standard_library_in_f64() {
        compare::<crate::vector::Portable>(false);
        #[cfg(target_arch = "aarch64")]
        compare::<crate::vector::Neon>(false);
        #[cfg(all(target_arch = "arm", target_abi = "eabihf"))]
        if crate::vector::neon32::is_present() {
            compare::<crate::vector::neon32::Neon32>(true);
        }
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            compare::<crate::vector::Avx2>(false);
        }
    }

    fn compare<V: Vector>(always_flushes: bool) {
        use Function::*;
        let specials = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 88.7, 88.8, -103.0];
        let mut all = Vec::from_iter((0..u32::MAX).step_by(9973).map(f32::from_bits).chain(specials));
        for function in [Exp, Log, Tanh, Erf, Half, Brain] {
            let mut results = vec![0.0; all.len()];
            // SAFETY: the caller found the instruction set, and the two are as long.
            unsafe { call::<V>(function, results.as_mut_ptr(), [all.as_mut_ptr(); 2], all.len()) };
            for (&x, actual) in all.iter().zip(results) {
                let expected = function.apply(|_| x.into()) as f32;
                let close = (actual - expected).abs() <= 5e-7 * expected.abs() + 3e-45 && expected.is_finite();
                let same = actual == expected || (actual.is_nan() && expected.is_nan());
                let is_flushed = always_flushes && (x.is_subnormal() || (expected.is_subnormal() && actual == 0.0));
                assert!(close || same || is_flushed, "{function:?}({x:e}) is {expected:e}, not {actual:e}");
            }
        }
    }
}
