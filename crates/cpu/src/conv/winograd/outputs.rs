//! From the products of a chunk, which are `[point][patch][channel]`, back to pixels of the output.

use std::ops::Range;

use super::Winograd;
use crate::conv::winograd_transforms::{both_ways, from_points, moments};
use crate::routine::Memory;
use crate::store::{Pixel, Place};
use crate::vector::{Vector, by_columns};

impl<V: Vector, const K: usize, const M: usize> Winograd<V, K, M> {
    /// Transforms one patch of products, at `from`, and stores those of its `P` outputs that lie in the image.
    #[inline(always)]
    unsafe fn transform_output<const P: usize>(
        &self,
        memory: &Memory,
        patch: Pixel,
        from: *const f32,
        outputs: Range<usize>,
    ) {
        let (shape, stride, mut places) = (self.store.shape, self.product_stride, [Place::default(); P]);
        for index in 0..P {
            // Pixels beyond the image repeat the last row or column. They are stored first, so the real ones win.
            let y = (M * patch.y + index / M).min(shape.height - 1);
            let x = (M * patch.x + index % M).min(shape.width - 1);
            places[P - 1 - index] = self.store.place(Pixel { y, x, ..patch }, 0);
        }
        for channel in outputs.clone().step_by(V::LANES) {
            // SAFETY: `from` holds whole vectors at every point, and the places are of real pixels.
            unsafe {
                let (from, mut sums) = (from.add(channel - outputs.start), [[V::splat(0.0)]; P]);
                both_ways!(
                    6 => M,
                    |row, column| V::load(from.add((row * 6 + column) * stride)),
                    |line| moments::<V, M>(line),
                    |row, column, value| sums[P - 1 - M * row - column] = [value]
                );
                let channels = (channel, V::LANES.min(outputs.end - channel));
                self.store.write::<V, P, 1>(memory, sums, places.as_ptr(), channels);
            }
        }
    }

    /// Sums for each output of an image the patches that reach it. Its first patch is at `from`.
    #[inline(always)]
    unsafe fn overlap<const N: usize>(
        &self,
        memory: &Memory,
        (image, [top, left]): (usize, [usize; 2]),
        from: *const f32,
        channels: (usize, usize),
    ) {
        let (shape, grid, stride) = (self.store.shape, self.input.grid, self.product_stride);
        // An output's place counted from the first patch's corner, and the patches that hold that place.
        let reach = |output: usize, padding: usize, patches: usize| match (output + K - 1).checked_sub(padding) {
            Some(place) => (place, place.saturating_sub(5).div_ceil(M)..patches.min(place / M + 1)),
            None => (0, 0..0),
        };
        for y in 0..shape.height {
            let (down, rows) = reach(y, top, grid.height);
            for x in 0..shape.width {
                let (across, columns) = reach(x, left, grid.width);
                // SAFETY: passed on from the caller; a patch is `N` vectors at each point.
                unsafe {
                    let mut sums = [V::splat(0.0); N];
                    for row in rows.clone() {
                        for column in columns.clone() {
                            let point = (down - M * row) * 6 + across - M * column;
                            let from = from.add(point * stride + (row * grid.width + column) * N * V::LANES);
                            for vector in 0..N {
                                sums[vector] = sums[vector].add(V::load(from.add(vector * V::LANES)));
                            }
                        }
                    }
                    self.store.write::<V, 1, N>(memory, [sums], &self.store.place(Pixel { image, y, x }, 0), channels);
                }
            }
        }
    }

    #[inline(always)]
    pub(super) unsafe fn transform_outputs(
        &self,
        memory: &Memory,
        patches: Range<usize>,
        products: *mut f32,
        outputs: Range<usize>,
    ) {
        let (grid, width, stride) = (self.input.grid, outputs.len().next_multiple_of(V::LANES), self.product_stride);
        let mut patch = Pixel::at(patches.start, grid);
        // SAFETY: passed on from the caller.
        unsafe {
            let Some(padding) = self.overlap else {
                for from in (0..patches.len()).map(|index| products.add(index * width)) {
                    match M {
                        4 => self.transform_output::<16>(memory, patch, from, outputs.clone()),
                        _ => self.transform_output::<4>(memory, patch, from, outputs.clone()),
                    }
                    patch.advance(grid);
                }
                return;
            };
            for index in 0..patches.len() / grid.plane() {
                let (image, products) = ((patch.image + index, padding), products.add(index * grid.plane() * width));
                for at in (0..grid.plane() * width).step_by(V::LANES) {
                    both_ways!(
                        6 => 6,
                        |row, column| V::load(products.add((row * 6 + column) * stride + at)),
                        |line| from_points(line),
                        |row, column, value| value.store(products.add((row * 6 + column) * stride + at))
                    );
                }
                by_columns!(outputs.len(), |N, all| self.overlap::<N>(memory, image, products, (outputs.start, all.1)));
            }
        }
    }
}
