//! The product of some rows with the recurrent weights.
//!
//! Packed weights are strips of `[term][lane]`, one for each vector of sums. A tile is `P` rows by `N` strips, so that
//! one row alone can be wide enough to keep the multipliers busy. Each sum takes its terms in order, whatever its tile.

use std::ops::Range;

use crate::vector::{CACHE_LINE, MAX_LANES, Vector, transposed};

/// The terms in one round of a tile's loop.
const ROUND: usize = 4;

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
            if lanes >= V::LANES && first + V::LANES <= depth {
                let columns = V::load_columns(from.add(first), depth);
                for column in 0..V::LANES {
                    columns[column].store(strip.add((first + column) * V::LANES));
                }
                continue;
            }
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

/// Fills strips from a matrix that has a column of `depth` terms for each of so many sums.
///
/// # Safety
/// As for [`pack_rows`].
#[inline(always)]
pub unsafe fn pack_columns<V: Vector>(from: *const f32, stride: usize, sums: usize, depth: usize, strips: *mut f32) {
    // A few terms at a time, so that whole cache lines are read and written.
    for first in (0..depth).step_by(ROUND) {
        for strip in 0..sums.div_ceil(V::LANES) {
            for term in first..depth.min(first + ROUND) {
                // SAFETY: passed on from the caller.
                unsafe {
                    let weights = V::load_up_to(from.add(term * stride + strip * V::LANES), sums - strip * V::LANES);
                    weights.store(strips.add(strip * strip_len::<V>(depth) + term * V::LANES));
                }
            }
        }
    }
}

/// All the terms of some sums of some rows.
pub struct Product<'a> {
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
    /// Rows of tensors, and those of their floats that will be needed next, which the tiles fetch.
    pub wanted: (&'a [*const f32], Range<usize>),
}

/// A tile's share of the fetching. It is spread over the rounds, because a burst would stall them.
struct Fetch<'a> {
    /// `pace` floats a round.
    weights: *const f32,
    pace: usize,
    /// One for every `interval` rounds.
    rows: &'a [*const f32],
    interval: usize,
}

impl Product<'_> {
    /// # Safety
    /// The processor has the instruction set, and every pointer covers what the fields say.
    pub unsafe fn run<V: Vector>(&self) {
        let (tiles, mut strip) = (self.rows.div_ceil(V::SUMS / V::COLUMNS), 0);
        let widest = V::COLUMNS.max(8 >> (self.rows - 1).min(3));
        let (each, longer) = (self.rows / tiles, self.rows % tiles);
        let quota = self.wanted.0.len().div_ceil(tiles * self.strips.div_ceil(widest)).max(1);
        let (mut wanted, interval) = (self.wanted.0.chunks(quota), (self.depth / ROUND / quota).max(1));
        let pace = (ROUND * widest * V::LANES).div_ceil(tiles).min(2 * CACHE_LINE);
        while strip < self.strips {
            let width = 1 << widest.min(self.strips - strip).ilog2();
            let upcoming = self.weights.wrapping_add((strip + width) * strip_len::<V>(self.depth));
            for tile in 0..tiles {
                let first = tile * each + tile.min(longer);
                let weights = upcoming.wrapping_add(tile * (self.depth / ROUND) * pace);
                let fetch = Fetch { weights, pace, rows: wanted.next().unwrap_or_default(), interval };
                macro_rules! sizes {
                    ($($n:literal: $($p:literal)*;)*) => {
                        match (width, each + usize::from(tile < longer)) {
                            // SAFETY: passed on from the caller.
                            $($(($n, $p) if const { $n * $p <= V::SUMS } => unsafe {
                                V::enter(#[inline(always)] || self.tile::<V, $p, $n>(first, strip, &fetch))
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

    #[inline(always)]
    unsafe fn tile<V: Vector, const P: usize, const N: usize>(&self, first: usize, strip: usize, fetch: &Fetch<'_>) {
        // SAFETY: passed on from the caller; those rows and strips exist.
        unsafe {
            let (stride, strip_len) = (self.input_stride, strip_len::<V>(self.depth));
            let (mut inputs, mut weights) = (self.inputs.add(first * stride), self.weights.add(strip * strip_len));
            let mut sums = [[V::splat(0.0); N]; P];
            macro_rules! terms {
                ($count:expr) => {
                    for term in 0..$count {
                        let mut factors = [V::splat(0.0); N];
                        for column in 0..N {
                            factors[column] = V::load(weights.add(column * strip_len + term * V::LANES));
                        }
                        for row in 0..P {
                            let input = V::splat(*inputs.add(row * stride + term));
                            for column in 0..N {
                                sums[row][column] = input.mul_add(factors[column], sums[row][column]);
                            }
                        }
                    }
                    (inputs, weights) = (inputs.add($count), weights.add($count * V::LANES));
                };
            }
            let (mut left, mut ahead, mut wanted) = (self.depth / ROUND, fetch.weights, fetch.rows.iter());
            while left > 0 {
                let mut rounds = left;
                if let Some(row) = wanted.next() {
                    rounds = left.min(fetch.interval);
                    for line in 0..self.wanted.1.len().div_ceil(CACHE_LINE) {
                        V::prefetch(row.wrapping_add(self.wanted.1.start + line * CACHE_LINE));
                    }
                }
                for _ in 0..rounds {
                    if P > 3 {
                        V::prefetch(ahead);
                        V::prefetch(ahead.wrapping_add(CACHE_LINE));
                        ahead = ahead.wrapping_add(fetch.pace);
                    }
                    terms!(ROUND);
                }
                left -= rounds;
            }
            for _ in 0..self.depth % ROUND {
                terms!(1);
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
