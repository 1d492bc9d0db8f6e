//! The gradient of a 3x3 or 5x5 filter by Winograd's algorithm.
//!
//! Each patch of the output's gradient and the 6x6 inputs under it are transformed to 36 points. At each point their
//! outer products are summed over the patches, and only those sums are transformed back to taps. A task is a strip of
//! the input's channels and one of the gradient's, over one part of the patches.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_plan::{FilterGradient, Step};

use super::outer::{Factors, Outer};
use super::partials::Partials;
use crate::conv::panel_width;
use crate::conv::patches::{self, Patches, Points, spaced};
use crate::conv::winograd_transforms::{ERROR_GROWTH, POINTS, both_ways, moments, scaled};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::{MAX_LANES, Vector};

/// The most patches that are transformed at once.
const BLOCK: usize = 32;

/// The most channels in a strip.
const STRIP: usize = 64;

pub fn applies(core: &FilterGradient) -> bool {
    core.groups == 1 && patches::fit(&core.source)
}

/// With few channels the transforms cost more than they save, and with few patches so does the one back.
pub fn pays(core: &FilterGradient) -> bool {
    let (shape, taps) = (core.gradient.shape, core.source.taps());
    let patches = patches::grid(shape, 7 - core.source.windows[0].kernel).plane();
    let is_wide = core.group_channels().min(shape.channels) >= 16;
    is_wide && shape.batch * patches >= 16 && shape.plane() * taps >= 2 * POINTS * patches
}

/// For a filter of `K` by `K` taps, and patches of `M` by `M` outputs.
pub struct WinogradGradient<V, const K: usize, const M: usize> {
    input: Patches,
    gradient: Patches,
    /// Whether the sums have a row for each input channel, and vectors of outputs, because that fills more lanes.
    transposed: bool,
    /// The rows and the columns of the sums, and the most of each in a strip.
    extents: [usize; 2],
    strips: [usize; 2],
    partials: Partials,
    threads: usize,
    vector: PhantomData<V>,
}

impl<V: Vector, const K: usize, const M: usize> WinogradGradient<V, K, M> {
    pub fn new(step: &Step, core: &FilterGradient, threads: usize) -> Self {
        let (source, shape, grid) = (&core.source, core.gradient.shape, patches::grid(core.gradient.shape, M));
        let before = source.windows.map(|window| window.pad_before);
        let (outputs, channels) = (shape.channels, source.shape.channels);
        let transposed = channels * outputs.next_multiple_of(V::LANES) < outputs * channels.next_multiple_of(V::LANES);
        let extents = if transposed { [channels, outputs] } else { [outputs, channels] };
        let strips = extents.map(|extent| extent.div_ceil(extent.div_ceil(STRIP)).next_multiple_of(MAX_LANES));
        let tasks = extents[0].div_ceil(strips[0]) * extents[1].div_ceil(strips[1]);
        let parts = 1 << (grid.batch * grid.plane() / (4 * BLOCK)).min(32 / tasks).max(1).ilog2();
        let partials = Partials::new(step, parts, extents[0], (K * K * extents[1]).next_multiple_of(V::LANES));
        Self {
            input: Patches { shape: source.shape, strides: source.strides(), grid, step: M, before },
            gradient: Patches { shape, strides: core.gradient.strides(), grid, step: M, before: [0, 0] },
            transposed,
            extents,
            strips,
            partials: if transposed { partials.transposed() } else { partials },
            threads,
            vector: PhantomData,
        }
    }

    /// The floats at one point of a thread's rows, columns and sums.
    fn point_strides(&self) -> [usize; 3] {
        let [rows, columns] = self.strips;
        [BLOCK * rows, BLOCK * columns, rows * columns].map(spaced)
    }

    fn thread_offset(&self, thread: usize) -> usize {
        self.partials.len() + thread * POINTS * self.point_strides().iter().sum::<usize>()
    }

    /// Transforms the sums of these rows and columns to the taps of a part.
    #[inline(always)]
    unsafe fn finish(&self, memory: &Memory, sums: Points, part: usize, [rows, columns]: [Range<usize>; 2]) {
        for row in rows.clone() {
            for column in columns.clone().step_by(V::LANES) {
                // SAFETY: passed on from the caller; the sums are in whole vectors.
                unsafe {
                    let from = sums.start.add((row - rows.start) * sums.patch_stride + column - columns.start);
                    let (to, left) = (self.partials.row(memory, part, row).add(column), columns.end - column);
                    both_ways!(
                        6 => K,
                        |y, x| V::load(from.add((y * 6 + x) * sums.point_stride)),
                        |line| moments::<V, K>(scaled(line)),
                        |y, x, tap| tap.store_up_to(to.add((y * K + x) * self.extents[1]), left)
                    );
                }
            }
        }
    }

    unsafe fn task(&self, memory: &Memory, part: usize, [rows, columns]: [Range<usize>; 2], thread: usize) {
        let mut next = memory.scratch.wrapping_add(self.thread_offset(thread));
        let [factors, panels, sums] = [0, 1, 2].map(|index| {
            let (start, point_stride) = (next, self.point_strides()[index]);
            next = next.wrapping_add(POINTS * point_stride);
            Points { start, point_stride, patch_stride: self.strips[index.min(1)] }
        });
        let mut sides = [(&rows, factors), (&columns, panels)];
        sides.rotate_left(self.transposed.into());
        let [(outputs, of_gradient), (channels, of_input)] = sides;
        let offsets: [usize; BLOCK] = std::array::from_fn(|patch| patch * factors.patch_stride);
        let all = share(self.input.grid.batch * self.input.grid.plane(), self.partials.parts, part);
        let (blocks, width) = (all.len().div_ceil(BLOCK), panel_width::<V>(columns.len()));
        // SAFETY: passed on from the caller.
        unsafe {
            for block in (0..blocks).map(|block| share(all.len(), blocks, block)) {
                let patches = all.start + block.start..all.start + block.end;
                self.gradient.transform::<V, M>(memory.second, patches.clone(), outputs.clone(), of_gradient);
                self.input.transform::<V, 6>(memory.source, patches, channels.clone(), of_input);
                for point in 0..POINTS {
                    for first in (0..columns.len()).step_by(width) {
                        let outer = Outer {
                            factors: Factors::InPlace(factors.start.add(point * factors.point_stride)),
                            offsets: &offsets[..block.len()],
                            ahead: factors.point_stride,
                            rows: rows.len(),
                            panel: panels.start.add(point * panels.point_stride + first),
                            panel_stride: panels.patch_stride,
                            columns: width.min(columns.len() - first).next_multiple_of(V::LANES),
                            sums: sums.start.add(point * sums.point_stride + first),
                            sums_stride: sums.patch_stride,
                            resume: block.start > 0,
                        };
                        outer.run::<V>();
                    }
                }
            }
            V::enter(
                #[inline(always)]
                || self.finish(memory, sums, part, [rows.clone(), columns.clone()]),
            );
        }
    }
}

impl<V: Vector, const K: usize, const M: usize> Routine for WinogradGradient<V, K, M> {
    fn scratch(&self) -> usize {
        self.thread_offset(self.threads)
    }

    fn error_growth(&self) -> f64 {
        ERROR_GROWTH
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let [down, across] = [0, 1].map(|axis| self.extents[axis].div_ceil(self.strips[axis]));
        let strip =
            |axis: usize, at: usize| at * self.strips[axis]..self.extents[axis].min((at + 1) * self.strips[axis]);
        // SAFETY: passed on from the caller; each task writes its own rows and columns of its own part.
        unsafe {
            team.run(self.partials.parts * down * across, &|task, thread| {
                let strips = [strip(0, task / across % down), strip(1, task % across)];
                self.task(memory, task / across / down, strips, thread);
            });
            self.partials.store_outputs::<V>(memory, team);
        }
    }
}
