//! The softmax of one frame, which is already the gradient for each class that the label lacks.

use super::wide::{Wide, lanes};
use crate::vector::Vector;

/// The terms that are summed apart, so that the rounding error hardly grows with the alphabet.
const BLOCK: usize = 1024;

/// A class has the probability `exp(logit - top) * scale`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Normaliser {
    pub top: f32,
    /// NaN if the frame has no softmax.
    pub scale: f32,
}

#[inline(always)]
pub fn total<V: Vector>(vector: V) -> f32 {
    let (mut lanes, mut half) = (lanes(vector), V::LANES / 2);
    while half > 0 {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
        half /= 2;
    }
    lanes[0]
}

/// The first `count` floats, fewer than a vector's, and minus infinity after them.
#[inline(always)]
unsafe fn load_tail<V: Vector>(from: *const f32, count: usize) -> V {
    const INDICES: [f32; 16] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
    // SAFETY: passed on from the caller.
    unsafe {
        let (real, padding) = (V::load_first(from, count), V::splat(f32::NEG_INFINITY));
        V::splat(count as f32).if_greater(V::load(INDICES.as_ptr()), real, padding)
    }
}

/// The largest of `whole` floats, in whole vectors, and of `tail`.
#[inline(always)]
unsafe fn largest<V: Vector>(logits: *const f32, whole: usize, tail: V) -> f32 {
    let (mut tops, fours) = ([tail; 4], whole - whole % (4 * V::LANES));
    for at in (0..fours).step_by(4 * V::LANES) {
        for index in 0..4 {
            // SAFETY: passed on from the caller.
            tops[index] = tops[index].greater_or(unsafe { V::load(logits.add(at + index * V::LANES)) });
        }
    }
    let mut top = tops[0].greater_or(tops[1]).greater_or(tops[2].greater_or(tops[3]));
    for at in (fours..whole).step_by(V::LANES) {
        // SAFETY: passed on from the caller.
        top = top.greater_or(unsafe { V::load(logits.add(at)) });
    }
    lanes(top)[..V::LANES].iter().fold(f32::NEG_INFINITY, |top, &lane| if lane > top { lane } else { top })
}

/// Writes the probabilities too, if there is a place for them.
///
/// # Safety
/// The processor has the instruction set, and each pointer is to `classes` floats.
#[inline(always)]
pub unsafe fn softmax<V: Vector>(logits: *const f32, classes: usize, probabilities: Option<*mut f32>) -> Normaliser {
    let (whole, left) = (classes - classes % V::LANES, classes % V::LANES);
    // SAFETY: passed on from the caller.
    unsafe {
        let tail = load_tail::<V>(logits.add(whole), left);
        let top = largest(logits, whole, tail);
        let (shift, zero) = (V::splat(top), V::splat(0.0));
        // The terms drop a NaN. This sum keeps it, and is otherwise never above zero.
        let mut shifted_sum = tail.sub(shift);
        let last = Wide::exp(shifted_sum).narrow();
        let mut sum = last;
        for first in (0..whole).step_by(BLOCK) {
            let mut block = zero;
            for at in (first..whole.min(first + BLOCK)).step_by(V::LANES) {
                V::prefetch(logits.wrapping_add(classes + at));
                let shifted = V::load(logits.add(at)).sub(shift);
                let term = Wide::exp(shifted).narrow();
                (block, shifted_sum) = (block.add(term), shifted_sum.add(shifted));
                if let Some(to) = probabilities {
                    V::prefetch(to.wrapping_add(classes + at));
                    term.store(to.add(at));
                }
            }
            sum = sum.add(block);
        }
        let scale = 1.0 / total(sum.add(zero.greater_or(shifted_sum)));
        if let Some(to) = probabilities {
            for at in (0..whole).step_by(V::LANES) {
                V::load(to.add(at)).mul(V::splat(scale)).store(to.add(at));
            }
            last.mul(V::splat(scale)).store_first(to.add(whole), left);
        }
        Normaliser { top, scale }
    }
}

/// Writes `factor` times the exponential of each logarithm.
///
/// # Safety
/// As for [`softmax`].
#[inline(always)]
pub unsafe fn exponentials<V: Vector>(logarithms: *const f32, classes: usize, factor: f32, to: *mut f32) {
    /// The exponential of this is infinite.
    const OVERFLOW: f32 = 89.0;
    let (whole, left) = (classes - classes % V::LANES, classes % V::LANES);
    // SAFETY: passed on from the caller.
    unsafe {
        let (limit, factor) = (V::splat(OVERFLOW), V::splat(factor));
        for at in (0..whole).step_by(V::LANES) {
            scaled_exp(V::load(logarithms.add(at)), limit, factor).store(to.add(at));
        }
        scaled_exp(V::load_first(logarithms.add(whole), left), limit, factor).store_first(to.add(whole), left);
    }
}

/// It keeps a NaN.
#[inline(always)]
fn scaled_exp<V: Vector>(x: V, limit: V, factor: V) -> V {
    x.if_equal(x, Wide::exp(x.less_or(limit)).narrow().mul(factor), x)
}
