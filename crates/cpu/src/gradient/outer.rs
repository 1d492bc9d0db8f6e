//! The register tile for sums over pixels.
//!
//! A tile is `P` rows by `N` vectors. For each pixel it loads `N` vectors from a panel, and multiplies them by each of
//! `P` adjacent floats. It reads those in place, or from a copy in which each tile's are together.

use crate::vector::{CACHE_LINE, Vector, by_size, lanes_in};

const MAX_ROWS: usize = 12;

/// The pixels in one round of a tile's loop over copied factors.
const ROUND: usize = 4;

/// The rows of a tile of copied factors. That many fit in the registers at any width.
pub const fn copied_rows<V: Vector>() -> usize {
    V::SUMS / V::COLUMNS
}

#[derive(Clone, Copy)]
pub enum Factors {
    /// The first row's factor for a pixel is at that pixel's offset from here.
    InPlace(*const f32),
    /// `[tile][pixel][row]`, with [`copied_rows`] rows and so many floats to a tile. The tiles share the work of
    /// fetching the next panel's columns, which lie at each pixel's offset from `upcoming`.
    Copied { start: *const f32, tile_stride: usize, upcoming: *const f32 },
}

/// A sum of outer products.
pub struct Outer<'a> {
    pub factors: Factors,
    /// One for each pixel.
    pub offsets: &'a [usize],
    /// From factors that are in place to those that will be needed next, which the tiles fetch.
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
        match self.factors {
            Factors::InPlace(start) => {
                let tiles = self.rows.div_ceil((V::SUMS / vectors).min(MAX_ROWS));
                let (each, longer) = (self.rows / tiles, self.rows % tiles);
                for tile in 0..tiles {
                    let (first, rows) = (tile * each + tile.min(longer), each + usize::from(tile < longer));
                    // SAFETY: passed on from the caller.
                    unsafe {
                        by_size!(
                            (vectors, rows), |P, N| self.tile::<V, P, N, false>(first, start.add(first)),
                            1: 1 2 3 4 5 6 7 8 9 10 11 12; 2: 1 2 3 4 5 6 7 8 9 10 11 12; 3: 1 2 3 4 5 6 7 8;
                            4: 1 2 3 4 5 6;
                        )
                    }
                }
            }
            Factors::Copied { start, tile_stride, upcoming } => {
                let tiles = self.rows.div_ceil(copied_rows::<V>());
                let mut wanted = self.offsets.chunks(self.offsets.len().div_ceil(tiles));
                for tile in 0..tiles {
                    for &offset in wanted.next().unwrap_or_default() {
                        for line in 0..(V::COLUMNS * V::LANES).div_ceil(CACHE_LINE) {
                            V::prefetch(upcoming.wrapping_add(offset).wrapping_add(line * CACHE_LINE));
                        }
                    }
                    let (first, factors) = (tile * copied_rows::<V>(), start.wrapping_add(tile * tile_stride));
                    let rows = copied_rows::<V>().min(self.rows - first);
                    // SAFETY: passed on from the caller.
                    unsafe {
                        by_size!(
                            (vectors, rows), |P, N| self.tile::<V, P, N, true>(first, factors),
                            1: 1 2 3 4 5 6; 2: 1 2 3 4 5 6; 3: 1 2 3 4 5 6; 4: 1 2 3 4 5 6;
                        )
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn tile<V: Vector, const P: usize, const N: usize, const COPIED: bool>(
        &self,
        first: usize,
        mut factors: *const f32,
    ) {
        // SAFETY: passed on from the caller; `first + P` rows exist.
        unsafe {
            let to = self.sums.add(first * self.sums_stride);
            for row in 0..P {
                for line in 0..(N * V::LANES).div_ceil(CACHE_LINE) {
                    V::prefetch(to.wrapping_add(row * self.sums_stride + line * CACHE_LINE));
                }
            }
            let (mut sums, mut panel) = ([[V::splat(0.0); N]; P], self.panel);
            macro_rules! pixel {
                ($factors:expr) => {
                    let mut vectors = [V::splat(0.0); N];
                    for column in 0..N {
                        vectors[column] = V::load(panel.add(column * V::LANES));
                    }
                    for row in 0..P {
                        let factor = V::splat(*$factors.add(row));
                        for column in 0..N {
                            sums[row][column] = factor.mul_add(vectors[column], sums[row][column]);
                        }
                    }
                    panel = panel.wrapping_add(self.panel_stride);
                };
            }
            if COPIED {
                for _ in 0..self.offsets.len() / ROUND {
                    for index in 0..ROUND {
                        pixel!(factors.add(index * copied_rows::<V>()));
                    }
                    factors = factors.add(ROUND * copied_rows::<V>());
                }
                for index in 0..self.offsets.len() % ROUND {
                    pixel!(factors.add(index * copied_rows::<V>()));
                }
            } else {
                let upcoming = factors.wrapping_add(self.ahead);
                for &offset in self.offsets {
                    V::prefetch(upcoming.wrapping_add(offset));
                    pixel!(factors.add(offset));
                }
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

/// Copies `rows` factors at each of the offsets, as [`Factors::Copied`] wants them.
///
/// # Safety
/// The pointers cover that.
#[inline(always)]
pub unsafe fn copy_factors<V: Vector>(from: *const f32, offsets: &[usize], rows: usize, to: *mut f32, stride: usize) {
    let height = copied_rows::<V>();
    // A few pixels at a time, so that neither side has more lines in use than the cache has ways.
    for (group, pixels) in offsets.chunks(ROUND).enumerate() {
        for &offset in offsets.iter().skip(ROUND * (group + 1)).take(ROUND) {
            (0..rows).step_by(CACHE_LINE).for_each(|line| V::prefetch(from.wrapping_add(offset + line)));
        }
        // SAFETY: passed on from the caller.
        unsafe {
            let to = to.add(group * ROUND * height);
            for tile in 0..rows / height {
                for (pixel, offset) in pixels.iter().enumerate() {
                    to.add(tile * stride + pixel * height)
                        .copy_from_nonoverlapping(from.add(offset + tile * height), height);
                }
            }
            for row in rows / height * height..rows {
                for (pixel, offset) in pixels.iter().enumerate() {
                    *to.add(row / height * stride + pixel * height + row % height) = *from.add(offset + row);
                }
            }
        }
    }
}
