//! The gradient of a dense filter with few outputs, whose inputs would cost as much to gather as to multiply.
//!
//! The sums are a matrix with a row for each tap and channel, and the outputs in the lanes. The gradient of a block of
//! pixels is copied to panels, and the inputs are read in place, or in a padded copy, a run of adjacent ones at a time.
//! A task is some of the runs, over one part of the pixels.

use std::marker::PhantomData;

use sextant_plan::{FilterGradient, Nchw, Step};

use super::outer::{Factors, Outer};
use super::partials::Partials;
use crate::conv::{Padding, panel_width};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::store::Pixel;
use crate::vector::{MAX_LANES, Vector};

/// The most pixels in a block. It is odd so that the panels start in different sets of the cache.
const BLOCK: usize = 127;

/// The multiply-adds that are worth a task.
const TASK: u64 = 1 << 18;

pub fn applies(core: &FilterGradient) -> bool {
    core.groups == 1 && core.source.taps() > 1 && core.group_outputs() <= 4 * MAX_LANES
}

/// More outputs repay a gather of whole vectors. They must fill most of the lanes, and a run most of a tile.
pub fn pays(core: &FilterGradient) -> bool {
    let outputs = core.group_outputs();
    let is_narrow = outputs <= 2 * MAX_LANES || core.group_channels() < MAX_LANES;
    is_narrow && 4 * outputs >= 3 * outputs.next_multiple_of(MAX_LANES) && run_len(core, copy(core).as_ref()) >= 5
}

fn copy(core: &FilterGradient) -> Option<Padding> {
    core.source.is_padded().then(|| Padding::new(&core.source))
}

/// How many terms lie side by side in the input: a row of taps, or one.
fn run_len(core: &FilterGradient, padding: Option<&Padding>) -> usize {
    let (channels, across) = (core.group_channels(), core.source.windows[1]);
    let strides = padding.map_or(core.source.strides(), Padding::strides);
    if strides.width.checked_mul(across.dilation) == Some(channels) { channels * across.kernel } else { channels }
}

pub struct NarrowGradient<V> {
    core: FilterGradient,
    padding: Option<Padding>,
    /// Those of the input or of its padded copy.
    strides: Nchw,
    run: usize,
    /// Into how many tasks the runs are cut.
    cuts: usize,
    partials: Partials,
    threads: usize,
    vector: PhantomData<V>,
}

impl<V: Vector> NarrowGradient<V> {
    pub fn new(step: &Step, core: &FilterGradient, threads: usize) -> Self {
        let (padding, stride) = (copy(core), core.group_outputs().next_multiple_of(V::LANES));
        let strides = padding.as_ref().map_or(core.source.strides(), Padding::strides);
        let (run, worthwhile) = (run_len(core, padding.as_ref()), (step.flops() / 2 / TASK).clamp(1, 1 << 16) as usize);
        let parts = Partials::count(core.pixels(), core.depth() * stride, worthwhile);
        let cuts = worthwhile.min(4 * threads).div_ceil(parts).min(core.depth() / run);
        let partials = Partials::new(step, parts, core.depth(), stride);
        Self { core: core.clone(), padding, strides, run, cuts, partials, threads, vector: PhantomData }
    }

    /// Where a thread's panels lie in the scratch memory. The padded copy follows the last.
    fn panels_offset(&self, thread: usize) -> usize {
        self.partials.len() + thread * BLOCK * self.partials.stride
    }

    #[inline(always)]
    unsafe fn task(&self, memory: &Memory, task: usize, thread: usize) {
        let (core, part, [down, across]) = (&self.core, task / self.cuts, self.core.source.windows);
        let (shape, stride, width) =
            (core.gradient.shape, self.partials.stride, panel_width::<V>(core.group_outputs()));
        let input = match self.padding {
            Some(_) => memory.scratch.wrapping_add(self.panels_offset(self.threads)).cast_const(),
            None => memory.source,
        };
        let (panels, gradient) = (memory.scratch.wrapping_add(self.panels_offset(thread)), core.gradient.strides());
        let corner = |pixel: Pixel| Pixel { y: pixel.y * down.stride, x: pixel.x * across.stride, ..pixel };
        let pixels = share(core.pixels(), self.partials.parts, part);
        let (blocks, mut pixel, mut corners) =
            (pixels.len().div_ceil(BLOCK), Pixel::at(pixels.start, shape), [0; BLOCK]);
        for block in 0..blocks {
            let corners = &mut corners[..share(pixels.len(), blocks, block).len()];
            for (index, offset) in corners.iter_mut().enumerate() {
                *offset = corner(pixel).offset(self.strides);
                let from = memory.second.wrapping_add(pixel.offset(gradient));
                let mut first = 0;
                while first < stride {
                    let len = width.min(stride - first);
                    for at in 0..len / V::LANES {
                        let output = first + at * V::LANES;
                        V::prefetch(from.wrapping_add(BLOCK * gradient.width + output));
                        // SAFETY: passed on from the caller; the panels hold a block.
                        unsafe {
                            let to = panels.add(first * BLOCK + index * len + at * V::LANES);
                            V::load_up_to(from.add(output), shape.channels - output).store(to);
                        }
                    }
                    first += len;
                }
                pixel.advance(shape);
            }
            for row in share(core.depth() / self.run, self.cuts, task % self.cuts).map(|run| run * self.run) {
                let tap = row / core.group_channels();
                let tap = Pixel {
                    image: 0,
                    y: tap / across.kernel * down.dilation,
                    x: tap % across.kernel * across.dilation,
                };
                for first in (0..stride).step_by(width) {
                    let outer = Outer {
                        factors: Factors::InPlace(input.wrapping_add(tap.offset(self.strides))),
                        offsets: corners,
                        ahead: corner(pixel).offset(self.strides).wrapping_sub(corners[0]),
                        rows: self.run,
                        panel: panels.wrapping_add(first * BLOCK),
                        panel_stride: width.min(stride - first),
                        columns: width.min(stride - first),
                        sums: self.partials.row(memory, part, row).wrapping_add(first),
                        sums_stride: stride,
                        resume: block > 0,
                    };
                    // SAFETY: passed on from the caller. Every window lies inside the input, or inside its padded copy.
                    unsafe { outer.run::<V>() };
                }
            }
        }
    }
}

impl<V: Vector> Routine for NarrowGradient<V> {
    fn scratch(&self) -> usize {
        self.padding.as_ref().map_or(0, Padding::len).saturating_add(self.panels_offset(self.threads))
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        // SAFETY: passed on from the caller; each task writes its own rows of its own part.
        unsafe {
            if let Some(padding) = &self.padding {
                padding.fill(memory, self.panels_offset(self.threads), team);
            }
            team.run(self.partials.parts * self.cuts, &|task, thread| {
                V::enter(
                    #[inline(always)]
                    || self.task(memory, task, thread),
                )
            });
            self.partials.store_terms::<V>(memory, team);
        }
    }
}
