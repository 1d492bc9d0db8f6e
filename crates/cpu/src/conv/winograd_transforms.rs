//! The three transforms of Winograd's F(4, 3), in one dimension.
//!
//! The interpolation points are 0, ±A, ±B and infinity. They keep the coefficients smaller than the usual ±1 and ±2
//! do, and their powers are exact in `f32`.

use std::ops::Range;

use sextant_plan::{Packing, Panels};

use crate::vector::Vector;

const A: f32 = 0.625;
const B: f32 = 1.5;

/// What a filter's values at 0, at ±A and at ±B are multiplied by.
const SCALES: [f32; 3] = [1.0 / (A * A * B * B), 0.5 / (A * A * (A * A - B * B)), 0.5 / (B * B * (B * B - A * A))];

/// The points of a patch: 6 by 6.
pub const POINTS: usize = 36;

/// Six inputs to six points.
///
/// # Safety
/// The processor has the instruction set.
#[inline(always)]
pub unsafe fn to_points<V: Vector>(d: [V; 6]) -> [V; 6] {
    // SAFETY: passed on from the caller.
    let (a, b, minus_aa, minus_bb, product, minus_sum) = unsafe {
        (
            V::splat(A),
            V::splat(B),
            V::splat(-A * A),
            V::splat(-B * B),
            V::splat(A * A * B * B),
            V::splat(-A * A - B * B),
        )
    };
    let (even_a, odd_a) = (d[2].mul_add(minus_bb, d[4]), d[1].mul_add(minus_bb, d[3]).mul(a));
    let (even_b, odd_b) = (d[2].mul_add(minus_aa, d[4]), d[1].mul_add(minus_aa, d[3]).mul(b));
    [
        d[0].mul_add(product, d[2].mul_add(minus_sum, d[4])),
        even_a.add(odd_a),
        even_a.sub(odd_a),
        even_b.add(odd_b),
        even_b.sub(odd_b),
        d[1].mul_add(product, d[3].mul_add(minus_sum, d[5])),
    ]
}

/// Six points to four outputs.
///
/// # Safety
/// The processor has the instruction set.
#[inline(always)]
pub unsafe fn to_outputs<V: Vector>(m: [V; 6]) -> [V; 4] {
    let (even_a, odd_a, even_b, odd_b) = (m[1].add(m[2]), m[1].sub(m[2]), m[3].add(m[4]), m[3].sub(m[4]));
    // SAFETY: passed on from the caller.
    unsafe {
        [
            m[0].add(even_a).add(even_b),
            odd_a.mul_add(V::splat(A), odd_b.mul(V::splat(B))),
            even_a.mul_add(V::splat(A * A), even_b.mul(V::splat(B * B))),
            odd_a.mul_add(V::splat(A * A * A), odd_b.mul_add(V::splat(B * B * B), m[5])),
        ]
    }
}

/// Three taps to six points.
#[inline(always)]
fn filter_points([first, middle, last]: [f64; 3]) -> [f64; 6] {
    let (a, b) = (f64::from(A), f64::from(B));
    let at = |point: f64, other: f64| {
        (first + point * middle + point * point * last) * (0.5 / (point * point * (point * point - other * other)))
    };
    [first * (1.0 / (a * a * b * b)), at(a, b), at(-a, b), at(b, a), at(-b, a), last]
}

/// [`filter_points`] for a filter that is transformed at each run.
///
/// # Safety
/// The processor has the instruction set.
#[inline(always)]
pub unsafe fn taps_to_points<V: Vector>([first, middle, last]: [V; 3]) -> [V; 6] {
    // SAFETY: passed on from the caller.
    unsafe {
        let (even_a, odd_a) = (last.mul_add(V::splat(A * A), first), middle.mul(V::splat(A)));
        let (even_b, odd_b) = (last.mul_add(V::splat(B * B), first), middle.mul(V::splat(B)));
        let [zero, a, b] = [V::splat(SCALES[0]), V::splat(SCALES[1]), V::splat(SCALES[2])];
        let (plus_a, minus_a, plus_b, minus_b) =
            (even_a.add(odd_a), even_a.sub(odd_a), even_b.add(odd_b), even_b.sub(odd_b));
        [first.mul(zero), plus_a.mul(a), minus_a.mul(a), plus_b.mul(b), minus_b.mul(b), last]
    }
}

/// A transformed filter: panels of `[point][input channel][output channel]`.
#[derive(Clone, Debug)]
pub struct Transformed(pub Panels);

impl Packing for Transformed {
    fn panels(&self) -> usize {
        self.0.panels()
    }

    fn panel_len(&self) -> usize {
        (POINTS * self.0.width).saturating_mul(self.0.channels)
    }

    fn outputs(&self, panel: usize) -> Range<usize> {
        self.0.outputs(panel)
    }

    fn pack(&self, weights: &[f32], panel: &mut [f32]) {
        let channels = self.0.channels;
        let outputs = weights.len() / (9 * channels);
        let width = outputs.next_multiple_of(self.0.granule);
        let mut points = vec![0.0; POINTS * width];
        for channel in 0..channels {
            for output in 0..outputs {
                let taps = &weights[(output * channels + channel) * 9..][..9];
                let rows = [0, 3, 6].map(|row| filter_points([0, 1, 2].map(|column| taps[row + column].into())));
                for column in 0..6 {
                    for (row, value) in filter_points(rows.map(|row| row[column])).into_iter().enumerate() {
                        points[(row * 6 + column) * width + output] = value as f32;
                    }
                }
            }
            for (point, values) in points.chunks(width).enumerate() {
                panel[(point * channels + channel) * width..][..width].copy_from_slice(values);
            }
        }
    }
}
