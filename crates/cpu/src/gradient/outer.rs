//! The register tile for sums over pixels.
//!
//! A tile is `P` rows by `N` vectors. For each pixel it loads `N` vectors from a panel, and multiplies them by each of
//! `P` adjacent floats, which it reads in place.

use crate::routine::share;
use crate::vector::{CACHE_LINE, Vector, by_size, lanes_in};

const MAX_ROWS: usize = 12;

/// A sum of outer products.
pub struct Outer<'a> {
    /// The first row's factor for a pixel is at that pixel's offset from here.
    pub factors: *const f32,
    pub offsets: &'a [usize],
    /// The distance to the factors that will be needed next, which the tiles fetch.
    pub ahead: usize,
    pub rows: usize,
    /// `[pixel][column]`, in whole vectors.
    pub panel: *const f32,
    pub panel_stride: usize,
    pub columns: usize,
    /// `[row][column]`.
    pub sums: *mut f32,
    pub sums_stride: usize,
    /// Whether to add to what `sums` holds.
    pub resume: bool,
}

impl Outer<'_> {
    /// # Safety
    /// The processor has the instruction set, every pointer covers what the fields say, and the columns fit in a tile.
    pub unsafe fn run<V: Vector>(&self) {
        let vectors = self.columns.div_ceil(V::LANES);
        let tiles = self.rows.div_ceil((V::SUMS / vectors).min(MAX_ROWS));
        for rows in (0..tiles).map(|tile| share(self.rows, tiles, tile)) {
            // SAFETY: passed on from the caller.
            unsafe {
                by_size!(
                    (vectors, rows.len()), |P, N| self.tile::<V, P, N>(rows.start),
                    1: 1 2 3 4 5 6 7 8 9 10 11 12; 2: 1 2 3 4 5 6 7 8 9 10 11 12; 3: 1 2 3 4 5 6 7 8; 4: 1 2 3 4 5 6;
                )
            }
        }
    }

    #[inline(always)]
    unsafe fn tile<V: Vector, const P: usize, const N: usize>(&self, first: usize) {
        // SAFETY: passed on from the caller; `first + P` rows exist.
        unsafe {
            let (factors, to) = (self.factors.add(first), self.sums.add(first * self.sums_stride));
            for row in 0..P {
                for line in 0..(N * V::LANES).div_ceil(CACHE_LINE) {
                    V::prefetch(to.wrapping_add(row * self.sums_stride + line * CACHE_LINE));
                }
            }
            let (mut sums, mut panel) = ([[V::splat(0.0); N]; P], self.panel);
            let upcoming = factors.wrapping_add(self.ahead);
            for &offset in self.offsets {
                V::prefetch(upcoming.wrapping_add(offset));
                let mut vectors = [V::splat(0.0); N];
                for column in 0..N {
                    vectors[column] = V::load(panel.add(column * V::LANES));
                }
                for row in 0..P {
                    let factor = V::splat(*factors.add(offset).add(row));
                    for column in 0..N {
                        sums[row][column] = factor.mul_add(vectors[column], sums[row][column]);
                    }
                }
                panel = panel.wrapping_add(self.panel_stride);
            }
            let (stride, columns) = (self.sums_stride, self.columns);
            if self.resume {
                for row in 0..P {
                    for column in 0..N {
                        let from = to.add(row * stride + column * V::LANES);
                        sums[row][column] =
                            sums[row][column].add(V::load_up_to(from, lanes_in::<V, N>(column, columns)));
                    }
                }
            }
            for row in 0..P {
                for column in 0..N {
                    let to = to.add(row * stride + column * V::LANES);
                    sums[row][column].store_up_to(to, lanes_in::<V, N>(column, columns));
                }
            }
        }
    }
}
