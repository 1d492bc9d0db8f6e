//! Images cut into patches for Winograd's algorithm, and the transforms of a patch in two dimensions.

use std::ops::Range;

use sextant_plan::{Nchw, Source};

use super::winograd_transforms::{both_ways, evaluate, to_points};
use crate::store::Pixel;
use crate::vector::Vector;

/// Whether Winograd's algorithm can do these windows: 3x3 in steps of 4, or 5x5 in steps of 2.
pub fn fit(source: &Source) -> bool {
    let is = |kernel| source.windows.iter().all(|w| (w.kernel, w.stride, w.dilation) == (kernel, 1, 1));
    is(3) || is(5)
}

/// The patches that cover images in steps of `step`, as if they were pixels.
pub fn grid(shape: Nchw, step: usize) -> Nchw {
    Nchw { height: shape.height.div_ceil(step), width: shape.width.div_ceil(step), ..shape }
}

/// Room for `len` floats at a point. An odd number of cache lines keeps the 36 points out of each other's cache sets.
pub fn spaced(len: usize) -> usize {
    (len.div_ceil(16) | 1).saturating_mul(16)
}

/// Where a tensor's patches lie.
pub struct Patches {
    pub shape: Nchw,
    pub strides: Nchw,
    pub grid: Nchw,
    pub step: usize,
    /// How far the first patch starts above the image, and to its left.
    pub before: [usize; 2],
}

/// Memory of `[point][patch][channel]`, with the channels in whole vectors.
#[derive(Clone, Copy)]
pub struct Points {
    pub start: *mut f32,
    pub point_stride: usize,
    pub patch_stride: usize,
}

impl Patches {
    /// Transforms some channels of some patches that are `SIDE` pixels square, with zeros beyond the image. Those of
    /// 6 overlap, and are a convolution's inputs; smaller ones are evaluated as polynomials.
    ///
    /// # Safety
    /// The processor has the instruction set, `tensor` covers the images, and `to` has room.
    pub unsafe fn transform<V: Vector, const SIDE: usize>(
        &self,
        tensor: *const f32,
        patches: Range<usize>,
        channels: Range<usize>,
        to: Points,
    ) {
        let mut patch = Pixel::at(patches.start, self.grid);
        // SAFETY: passed on from the caller.
        unsafe {
            V::enter(
                #[inline(always)]
                move || {
                    for index in 0..patches.len() {
                        let start = to.start.add(index * to.patch_stride);
                        self.patch::<V, SIDE>(
                            tensor.add(channels.start),
                            patch,
                            channels.len(),
                            Points { start, ..to },
                        );
                        patch.advance(self.grid);
                    }
                },
            )
        }
    }

    #[inline(always)]
    unsafe fn patch<V: Vector, const SIDE: usize>(
        &self,
        tensor: *const f32,
        patch: Pixel,
        channels: usize,
        to: Points,
    ) {
        let (shape, Nchw { batch, height: down, width: across, .. }) = (self.shape, self.strides);
        let top = (self.step * patch.y).wrapping_sub(self.before[0]);
        let left = (self.step * patch.x).wrapping_sub(self.before[1]);
        let corner = tensor.wrapping_add(patch.image * batch).wrapping_add(top.wrapping_mul(down));
        let corner = corner.wrapping_add(left.wrapping_mul(across));
        let has_row = |row: usize| top.wrapping_add(row) < shape.height;
        let has_column = |column: usize| left.wrapping_add(column) < shape.width;
        let is_whole = has_row(0) && has_row(SIDE - 1) && has_column(0) && has_column(SIDE - 1);
        // The new pixels of the patch after the next, unless a row ends first.
        let ahead = (SIDE + self.step).wrapping_mul(across);
        for channel in (0..channels).step_by(V::LANES) {
            let at = |row: usize, column: usize| corner.wrapping_add(row * down + column * across + channel);
            for row in 0..SIDE {
                for column in 0..self.step {
                    V::prefetch(at(row, column).wrapping_add(ahead));
                }
            }
            // SAFETY: only pixels of the image are read, and `to` has room for whole vectors at every point.
            unsafe {
                let first = to.start.add(channel);
                macro_rules! with {
                    (|$row:ident, $column:ident| $value:expr) => {
                        both_ways!(
                            SIDE => 6,
                            |$row, $column| $value,
                            |line| if SIDE == 6 { to_points(line) } else { evaluate::<V, SIDE>(line) },
                            |row, column, point| point.store(first.add((row * 6 + column) * to.point_stride))
                        )
                    };
                }
                if is_whole && channel + V::LANES <= channels {
                    with!(|row, column| V::load(at(row, column)));
                } else {
                    with!(|row, column| match has_row(row) && has_column(column) {
                        true => V::load_up_to(at(row, column), channels - channel),
                        false => V::splat(0.0),
                    });
                }
            }
        }
    }
}
