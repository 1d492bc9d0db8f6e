//! The transforms of Winograd's F(4, 3) and F(2, 5), in one dimension. Each takes and gives six vectors, of which a
//! shorter line uses the first.
//!
//! The interpolation points are 0, ±A, ±B and infinity. They keep the coefficients smaller than the usual ±1 and ±2
//! do, and their powers are exact in `f32`.

use std::array::from_fn;
use std::ops::Range;

use sextant_plan::{Packing, Panels};

use crate::vector::Vector;

const A: f32 = 0.625;
const B: f32 = 1.5;

/// What a filter's values at 0, at ±A and at ±B are multiplied by.
const SCALES: [f64; 3] = {
    let (aa, bb) = ((A * A) as f64, (B * B) as f64);
    [1.0 / (aa * bb), 0.5 / (aa * (aa - bb)), 0.5 / (bb * (bb - aa))]
};

/// The points of a patch: 6 by 6.
pub const POINTS: usize = 36;

/// Along each dimension, the three transforms multiply independent roundings by at most 4.5 in the 2-norm.
pub const ERROR_GROWTH: f64 = 4.5 * 4.5;

/// Applies a transform from `$from` values to `$to` down the columns of a square, and then along its rows. `V` is the
/// vector.
macro_rules! both_ways {
    (
        $from:expr => $to:expr,
        |$row:ident, $column:ident| $load:expr,
        |$line:ident| $transform:expr,
        |$y:ident, $x:ident, $value:ident| $store:expr
    ) => {{
        let mut half = [[V::splat(0.0); 6]; 6];
        for $column in 0..$from {
            let mut $line = [V::splat(0.0); 6];
            for $row in 0..$from {
                $line[$row] = $load;
            }
            let line = $transform;
            for row in 0..$to {
                half[row][$column] = line[row];
            }
        }
        for $y in 0..$to {
            let $line = half[$y];
            let line = $transform;
            for $x in 0..$to {
                let $value = line[$x];
                $store;
            }
        }
    }};
}
pub(crate) use both_ways;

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

/// The transpose of [`to_points`]: six points to the six coefficients of a product of polynomials.
///
/// # Safety
/// The processor has the instruction set.
#[inline(always)]
pub unsafe fn from_points<V: Vector>(m: [V; 6]) -> [V; 6] {
    // SAFETY: passed on from the caller.
    unsafe {
        let (even_a, odd_a) = (m[1].add(m[2]), m[1].sub(m[2]).mul(V::splat(A)));
        let (even_b, odd_b) = (m[3].add(m[4]), m[3].sub(m[4]).mul(V::splat(B)));
        let (minus_aa, minus_bb) = (V::splat(-A * A), V::splat(-B * B));
        let (product, minus_sum) = (V::splat(A * A * B * B), V::splat(-A * A - B * B));
        [
            m[0].mul(product),
            odd_a.mul_add(minus_bb, odd_b.mul_add(minus_aa, m[5].mul(product))),
            even_a.mul_add(minus_bb, even_b.mul_add(minus_aa, m[0].mul(minus_sum))),
            m[5].mul_add(minus_sum, odd_a.add(odd_b)),
            m[0].add(even_a).add(even_b),
            m[5],
        ]
    }
}

/// The `N` coefficients of a polynomial, at least two, to its values at the six points.
///
/// # Safety
/// The processor has the instruction set.
#[inline(always)]
pub unsafe fn evaluate<V: Vector, const N: usize>(c: [V; 6]) -> [V; 6] {
    let mut values = [c[0], c[0], c[0], c[0], c[0], c[N - 1]];
    for (at, point) in [(1, A), (3, B)] {
        // SAFETY: passed on from the caller.
        let (plus, minus, square) = unsafe { (V::splat(point), V::splat(-point), V::splat(point * point)) };
        let inner = if N > 4 { c[4].mul_add(square, c[2]) } else { c[2] };
        let even = if N > 2 { inner.mul_add(square, c[0]) } else { c[0] };
        let odd = if N > 3 { c[3].mul_add(square, c[1]) } else { c[1] };
        (values[at], values[at + 1]) = (odd.mul_add(plus, even), odd.mul_add(minus, even));
    }
    values
}

/// The transpose of [`evaluate`]: six points to `N` outputs.
///
/// # Safety
/// The processor has the instruction set.
#[inline(always)]
pub unsafe fn moments<V: Vector, const N: usize>(m: [V; 6]) -> [V; 6] {
    let (of_a, of_b) = ([m[1].add(m[2]), m[1].sub(m[2])], [m[3].add(m[4]), m[3].sub(m[4])]);
    let (mut outputs, mut a, mut b) = ([m[0].add(of_a[0]).add(of_b[0]); 6], A, B);
    for power in 1..N {
        // SAFETY: passed on from the caller.
        let (times_a, times_b, of_b) = unsafe { (V::splat(a), V::splat(b), of_b[power % 2]) };
        let rest = if power + 1 == N { of_b.mul_add(times_b, m[5]) } else { of_b.mul(times_b) };
        (outputs[power], a, b) = (of_a[power % 2].mul_add(times_a, rest), a * A, b * B);
    }
    outputs
}

/// Multiplies a filter's points by [`SCALES`].
///
/// # Safety
/// The processor has the instruction set.
#[inline(always)]
pub unsafe fn scaled<V: Vector>(mut points: [V; 6]) -> [V; 6] {
    for point in 0..5 {
        // SAFETY: passed on from the caller.
        points[point] = points[point].mul(unsafe { V::splat(SCALES[point.div_ceil(2)] as f32) });
    }
    points
}

/// A fixed filter's taps to six points, with one rounding in the end.
#[inline(always)]
fn filter_points<const K: usize>(taps: [f64; K]) -> [f64; 6] {
    let at = |point: f32, scale: f64| scale * taps.iter().rev().fold(0.0, |sum, tap| sum * f64::from(point) + tap);
    [taps[0] * SCALES[0], at(A, SCALES[1]), at(-A, SCALES[1]), at(B, SCALES[2]), at(-B, SCALES[2]), taps[K - 1]]
}

/// A transformed filter: panels of `[point][input channel][output channel]`.
#[derive(Clone, Debug)]
pub struct Transformed<const K: usize>(pub Panels);

impl<const K: usize> Packing for Transformed<K> {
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
        let outputs = weights.len() / (K * K * channels);
        let width = outputs.next_multiple_of(self.0.granule);
        let mut points = vec![0.0; POINTS * width];
        for channel in 0..channels {
            for output in 0..outputs {
                let taps = &weights[(output * channels + channel) * K * K..][..K * K];
                let rows: [_; K] = from_fn(|row| filter_points::<K>(from_fn(|column| taps[row * K + column].into())));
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
