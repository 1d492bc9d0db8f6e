//! The gradient of a depthwise filter. A task takes one part of the output's rows, and keeps sums of `[tap][channel]`.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_graph::primitive::Window;
use sextant_plan::{FilterGradient, Step};

use super::partials::Partials;
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::sliding::taps_inside;
use crate::store::Pixel;
use crate::vector::{CACHE_LINE, Vector, by_columns, lanes_in};

pub struct DepthwiseGradient<V> {
    core: FilterGradient,
    partials: Partials,
    /// For each column of taps, the outputs at which it lies inside the image.
    reach: Vec<Range<usize>>,
    vector: PhantomData<V>,
}

impl<V: Vector> DepthwiseGradient<V> {
    pub fn new(step: &Step, core: &FilterGradient) -> Self {
        let (shape, across) = (core.gradient.shape, core.source.windows[1]);
        let parts =
            (core.pixels() / 64).min((step.flops() >> 17).min(64) as usize).clamp(1, shape.batch * shape.height);
        // Taps and outputs play the same part in an input's position.
        let swapped = Window { kernel: shape.width, stride: across.dilation, dilation: across.stride, ..across };
        Self {
            core: core.clone(),
            partials: Partials::new(step, parts, core.source.taps(), shape.channels.next_multiple_of(V::LANES)),
            reach: (0..across.kernel).map(|tap| taps_inside(swapped, tap, core.source.shape.width)).collect(),
            vector: PhantomData,
        }
    }

    /// Adds the products of one row, for these channels, to a part's sums.
    #[inline(always)]
    unsafe fn row<const N: usize>(&self, memory: &Memory, part: usize, row: Pixel, (first, channels): (usize, usize)) {
        let (source, [down, across]) = (&self.core.source, self.core.source.windows);
        let (strides, gradient_strides) = (source.strides(), self.core.gradient.strides());
        for r in taps_inside(down, row.y, source.shape.height) {
            let y = row.y * down.stride + r * down.dilation - down.pad_before;
            for (s, reach) in self.reach.iter().enumerate().filter(|(_, reach)| !reach.is_empty()) {
                let x = reach.start * across.stride + s * across.dilation - across.pad_before;
                // SAFETY: passed on from the caller; only taps inside the image are read.
                unsafe {
                    let mut input = memory.source.add(Pixel { y, x, ..row }.offset(strides) + first);
                    let mut gradient =
                        memory.second.add(Pixel { x: reach.start, ..row }.offset(gradient_strides) + first);
                    // Two sums take turns, so that neither waits for its last addition.
                    let (mut sums, mut others) = ([V::splat(0.0); N], [V::splat(0.0); N]);
                    for _ in reach.clone() {
                        if s == 0 {
                            for line in (0..N * V::LANES).step_by(CACHE_LINE) {
                                V::prefetch(input.wrapping_add(down.stride * strides.height + line));
                                V::prefetch(gradient.wrapping_add(gradient_strides.height + line));
                            }
                        }
                        for column in 0..N {
                            let (at, lanes) = (column * V::LANES, lanes_in::<V, N>(column, channels));
                            let factor = V::load_up_to(gradient.add(at), lanes);
                            sums[column] = V::load_up_to(input.add(at), lanes).mul_add(factor, sums[column]);
                        }
                        (sums, others) = (others, sums);
                        input = input.wrapping_add(across.stride.wrapping_mul(strides.width));
                        gradient = gradient.wrapping_add(gradient_strides.width);
                    }
                    for column in 0..N {
                        let to = self.partials.row(memory, part, r * across.kernel + s).add(first + column * V::LANES);
                        sums[column].add(others[column]).add(V::load(to)).store(to);
                    }
                }
            }
        }
    }
}

impl<V: Vector> Routine for DepthwiseGradient<V> {
    fn scratch(&self) -> usize {
        self.partials.len()
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let (shape, partials) = (self.core.gradient.shape, &self.partials);
        // SAFETY: passed on from the caller; each task writes its own part.
        unsafe {
            team.run(partials.parts, &|part, _| {
                partials.row(memory, part, 0).write_bytes(0, partials.rows * partials.stride);
                V::enter(
                    #[inline(always)]
                    || {
                        for row in share(shape.batch * shape.height, partials.parts, part) {
                            let row = Pixel::at(row * shape.width, shape);
                            by_columns!(shape.channels, |N, channels| self.row::<N>(memory, part, row, channels));
                        }
                    },
                );
            });
            partials.store_terms::<V>(memory, team);
        }
    }
}
