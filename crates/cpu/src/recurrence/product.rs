//! The product of some rows with the recurrent weights.
//!
//! Packed weights are strips of `[term][lane]`, one for each vector of sums. A tile is `P` rows by `N` strips, so that
//! one row alone can be wide enough to keep the multipliers busy. Each sum takes its terms in order, whatever its tile.

use crate::routine::share;
use crate::vector::{CACHE_LINE, MAX_LANES, Vector, transposed};

/// The floats from one strip to the next. An odd number of lines keeps neighbours in different sets of the cache.
pub fn strip_len<V: Vector>(depth: usize) -> usize {
    ((depth * V::LANES).div_ceil(CACHE_LINE) | 1) * CACHE_LINE
}

/// Fills a strip from a matrix that has a row of `depth` terms for each of `lanes` sums.
///
/// # Safety
/// The processor has the instruction set, and the pointers cover that.
#[inline(always)]
pub unsafe fn pack_rows<V: Vector>(from: *const f32, lanes: usize, depth: usize, strip: *mut f32) {
    for first in (0..depth).step_by(V::LANES) {
        // SAFETY: passed on from the caller.
        unsafe {
            let mut rows = [V::splat(0.0); MAX_LANES];
            for row in 0..V::LANES {
                if row < lanes {
                    rows[row] = V::load_up_to(from.add(row * depth + first), depth - first);
                }
            }
            let columns = transposed(rows);
            for column in 0..V::LANES {
                if first + column < depth {
                    columns[column].store(strip.add((first + column) * V::LANES));
                }
            }
        }
    }
}

/// All the terms of some sums of some rows.
pub struct Product {
    /// `[row][term]`.
    pub inputs: *const f32,
    pub input_stride: usize,
    pub rows: usize,
    pub depth: usize,
    /// The first strip.
    pub weights: *const f32,
    pub strips: usize,
    /// `[row][strip][lane]`.
    pub sums: *mut f32,
}

impl Product {
    /// # Safety
    /// The processor has the instruction set, and every pointer covers what the fields say.
    pub unsafe fn run<V: Vector>(&self) {
        let (tiles, mut strip) = (self.rows.div_ceil(V::SUMS / V::COLUMNS), 0);
        let widest = V::COLUMNS.max(8 >> (self.rows - 1).min(3));
        while strip < self.strips {
            let width = 1 << widest.min(self.strips - strip).ilog2();
            let upcoming = self.weights.wrapping_add((strip + width) * strip_len::<V>(self.depth));
            let pace = (width * V::LANES).div_ceil(tiles).min(CACHE_LINE);
            for tile in 0..tiles {
                let (rows, ahead) = (share(self.rows, tiles, tile), upcoming.wrapping_add(tile * self.depth * pace));
                macro_rules! sizes {
                    ($($n:literal: $($p:literal)*;)*) => {
                        match (width, rows.len()) {
                            // SAFETY: passed on from the caller.
                            $($(($n, $p) if const { $n * $p <= V::SUMS } => unsafe {
                                V::enter(#[inline(always)] || self.tile::<V, $p, $n>(rows.start, strip, ahead, pace))
                            })*)*
                            _ => unreachable!("a tile of this size does not fit in the registers"),
                        }
                    };
                }
                sizes!(1: 1 2 3 4 5 6; 2: 1 2 3 4 5 6; 4: 1 2 3 4 5 6; 8: 1;);
            }
            strip += width;
        }
    }

    /// Fetches `pace` floats at `ahead` for each term.
    #[inline(always)]
    unsafe fn tile<V: Vector, const P: usize, const N: usize>(
        &self,
        first: usize,
        strip: usize,
        mut ahead: *const f32,
        pace: usize,
    ) {
        // SAFETY: passed on from the caller; those rows and strips exist.
        unsafe {
            let (stride, strip_len) = (self.input_stride, strip_len::<V>(self.depth));
            let (inputs, weights) = (self.inputs.add(first * stride), self.weights.add(strip * strip_len));
            let mut sums = [[V::splat(0.0); N]; P];
            for term in 0..self.depth {
                let mut factors = [V::splat(0.0); N];
                for column in 0..N {
                    factors[column] = V::load(weights.add(column * strip_len + term * V::LANES));
                }
                if P > 3 {
                    V::prefetch(ahead);
                    ahead = ahead.wrapping_add(pace);
                }
                for row in 0..P {
                    let input = V::splat(*inputs.add(row * stride + term));
                    for column in 0..N {
                        sums[row][column] = input.mul_add(factors[column], sums[row][column]);
                    }
                }
            }
            let (to, stride) = (self.sums.add((first * self.strips + strip) * V::LANES), self.strips * V::LANES);
            for row in 0..P {
                for column in 0..N {
                    sums[row][column].store(to.add(row * stride + column * V::LANES));
                }
            }
        }
    }
}
