//! The gradient of a dense filter, and with it of a fully connected layer's weights.
//!
//! The result is a matrix with a row for each output and a column for each tap and channel, so that few channels still
//! fill the lanes. For a block of pixels, the inputs under some columns are copied to a panel that stays in the
//! first-level cache while every row uses it. A task is some rows and panels of one group, over one part of the pixels.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_plan::{FilterGradient, Nchw, Step, runs};

use super::outer::Outer;
use super::partials::Partials;
use crate::conv::{Padding, panel_width};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::store::Pixel;
use crate::vector::{CACHE_LINE, FAR, MAX_LANES, Vector};

/// The most pixels in a block.
const BLOCK: usize = 96;

/// The floats of sums that a task keeps in the second-level cache.
const NEAR: usize = 32 << 10;

/// The multiply-adds that are worth a task.
const TASK: u64 = 1 << 18;

pub struct DenseGradient<V> {
    core: FilterGradient,
    /// Where channels are few, so that a row of taps can be copied as one run.
    padding: Option<Padding>,
    /// Those of the input or of its padded copy.
    strides: Nchw,
    /// Whether windows reach beyond what the strides describe.
    clips: bool,
    is_far: bool,
    /// How many columns lie side by side in the input.
    run: usize,
    width: usize,
    /// None if the sums are made in the output.
    partials: Option<Partials>,
    output_stride: usize,
    /// Into how many tasks the pixels, a group's panels and its rows are cut.
    cuts: [usize; 3],
    threads: usize,
    vector: PhantomData<V>,
}

/// Where each pixel of a block lies.
struct Block {
    len: usize,
    gradient: [usize; BLOCK],
    /// The offset and the coordinates of its window's corner, which wrap where that is before the image.
    corner: [usize; BLOCK],
    coordinates: [[usize; 2]; BLOCK],
    /// The distances to the next block, in the gradient and in the input.
    ahead: [usize; 2],
}

impl<V: Vector> DenseGradient<V> {
    pub fn new(step: &Step, core: &FilterGradient, threads: usize) -> Self {
        let (source, channels, rows, depth) = (&core.source, core.group_channels(), core.group_outputs(), core.depth());
        let padding = (source.is_padded() && source.shape.channels < MAX_LANES).then(|| Padding::new(source));
        let strides = padding.as_ref().map_or(source.strides(), Padding::strides);
        let (clips, across) = (source.is_padded() && padding.is_none(), source.windows[1]);
        let is_run = !clips && strides.width.checked_mul(across.dilation) == Some(channels);
        let width = panel_width::<V>(depth);

        let (weights, worthwhile) = (step.shape[0] * depth, (step.flops() / 2 / TASK).clamp(1, 1 << 16) as usize);
        let parts = (core.pixels() / (4 * BLOCK)).min(worthwhile).min(16 * NEAR / weights).clamp(1, 64);
        let parts = 1 << parts.ilog2();
        let (panels, wanted) = (depth.div_ceil(width), worthwhile.min(4 * threads).div_ceil(parts * core.groups));
        let panel_cuts = panels.div_ceil((NEAR / width / rows).max(1)).max(wanted).min(panels);
        let row_cuts = rows.div_ceil(NEAR / width).max(wanted.div_ceil(panel_cuts).min(rows / 24));

        let columns = runs(&step.shape, &step.output.strides, &[2, 3, 1]);
        let in_place = parts == 1 && columns.len() <= 1 && columns.iter().all(|run| run.stride == 1);
        Self {
            core: core.clone(),
            padding,
            strides,
            clips,
            is_far: source.view.span(&source.shape.array()) > FAR,
            run: if is_run { channels * across.kernel } else { channels },
            width,
            partials: (!in_place).then(|| Partials::new(step, parts, step.shape[0], depth.next_multiple_of(V::LANES))),
            output_stride: step.output.strides[0],
            cuts: [parts, panel_cuts, row_cuts],
            threads,
            vector: PhantomData,
        }
    }

    /// A panel's pixels end in a spare vector, because each run is stored as whole vectors.
    fn panel_stride(&self) -> usize {
        self.width + V::LANES
    }

    /// Where a thread's panel lies in the scratch memory. The padded copy follows the last.
    fn panel_offset(&self, thread: usize) -> usize {
        self.partials.as_ref().map_or(0, Partials::len) + thread * BLOCK * self.panel_stride()
    }

    fn locate(&self, pixels: Range<usize>, block: &mut Block) {
        let (shape, strides) = (self.core.gradient.shape, self.core.gradient.strides());
        let [down, across] = self.core.source.windows;
        let [top, left] = if self.clips { [down.pad_before, across.pad_before] } else { [0, 0] };
        let before = top.wrapping_mul(self.strides.height).wrapping_add(left.wrapping_mul(self.strides.width));
        let step = across.stride.wrapping_mul(self.strides.width);
        let (mut pixel, mut done) = (Pixel::at(pixels.start, shape), 0);
        block.len = pixels.len();
        while done < block.len {
            let corner = Pixel { y: pixel.y * down.stride, x: pixel.x * across.stride, ..pixel };
            let (mut gradient, mut offset) = (pixel.offset(strides), corner.offset(self.strides).wrapping_sub(before));
            let (y, mut x) = (corner.y.wrapping_sub(top), corner.x.wrapping_sub(left));
            let end = block.len.min(done + shape.width - pixel.x);
            for index in done..end {
                (block.gradient[index], block.corner[index], block.coordinates[index]) = (gradient, offset, [y, x]);
                (gradient, offset) = (gradient + strides.width, offset.wrapping_add(step));
                x = x.wrapping_add(across.stride);
            }
            (pixel.x, done) = (shape.width - 1, end);
            pixel.advance(shape);
        }
        let corner = Pixel { y: pixel.y * down.stride, x: pixel.x * across.stride, ..pixel }.offset(self.strides);
        let input = corner.wrapping_sub(before).wrapping_sub(block.corner[0]);
        block.ahead = [pixel.offset(strides).wrapping_sub(block.gradient[0]), input];
    }

    /// Copies the inputs under these columns to the panel, a vector or less of each pixel at a time.
    #[inline(always)]
    unsafe fn gather(&self, input: *const f32, block: &Block, columns: Range<usize>, panel: *mut f32) {
        let (shape, [down, across]) = (self.core.source.shape, self.core.source.windows);
        let (channels, stride, mut column) = (self.core.group_channels(), self.panel_stride(), columns.start);
        while column < columns.end {
            let (tap, done) = (column / channels, column - columns.start);
            let len = (self.run - column % self.run).min(columns.end - column).min(V::LANES - done % V::LANES);
            let (y, x) = (tap / across.kernel * down.dilation, tap % across.kernel * across.dilation);
            let offset = y.wrapping_mul(self.strides.height).wrapping_add(x.wrapping_mul(self.strides.width));
            let from = input.wrapping_add(offset).wrapping_add(column % channels);
            // SAFETY: passed on from the caller; only pixels inside the input are read.
            unsafe {
                macro_rules! each {
                    (|$corner:ident, $coordinates:pat_param| $value:expr) => {{
                        let mut to = panel.add(done);
                        for (&$corner, &$coordinates) in block.corner[..block.len].iter().zip(&block.coordinates) {
                            $value.store(to);
                            to = to.wrapping_add(stride);
                        }
                    }};
                }
                if self.is_far && channels >= CACHE_LINE && column.is_multiple_of(CACHE_LINE) {
                    let upcoming = from.wrapping_add(block.ahead[1]);
                    block.corner[..block.len].iter().for_each(|&corner| V::prefetch(upcoming.wrapping_add(corner)));
                }
                if self.clips {
                    each!(|corner, [top, left]| {
                        let inside = top.wrapping_add(y) < shape.height && left.wrapping_add(x) < shape.width;
                        if inside { V::load_up_to(from.wrapping_add(corner), len) } else { V::splat(0.0) }
                    });
                } else if len == V::LANES {
                    each!(|corner, _| V::load(from.add(corner)));
                } else {
                    each!(|corner, _| V::load_first(from.add(corner), len));
                }
            }
            column += len;
        }
    }

    unsafe fn task(&self, memory: &Memory, task: usize, thread: usize) {
        let ([parts, panel_cuts, row_cuts], core) = (self.cuts, &self.core);
        let (outer, depth) = (task / row_cuts / panel_cuts, core.depth());
        let (part, group) = (outer / core.groups, outer % core.groups);
        let panels = share(depth.div_ceil(self.width), panel_cuts, task / row_cuts % panel_cuts);
        let rows = share(core.group_outputs(), row_cuts, task % row_cuts);
        let first_row = group * core.group_outputs() + rows.start;
        let (sums, sums_stride, written) = match &self.partials {
            Some(partials) => (partials.row(memory, part, first_row), partials.stride, partials.stride),
            None => (memory.output.wrapping_add(first_row * self.output_stride), self.output_stride, depth),
        };
        let input = match self.padding {
            Some(_) => memory.scratch.wrapping_add(self.panel_offset(self.threads)).cast_const(),
            None => memory.source,
        };
        let input = input.wrapping_add(group * core.group_channels());
        let panel = memory.scratch.wrapping_add(self.panel_offset(thread));

        let pixels = share(core.pixels(), parts, part);
        let blocks = pixels.len().div_ceil(BLOCK);
        let mut block =
            Block { len: 0, gradient: [0; BLOCK], corner: [0; BLOCK], coordinates: [[0; 2]; BLOCK], ahead: [0; 2] };
        for within in (0..blocks).map(|index| share(pixels.len(), blocks, index)) {
            self.locate(pixels.start + within.start..pixels.start + within.end, &mut block);
            for first in panels.clone().map(|panel| panel * self.width) {
                let outer = Outer {
                    factors: memory.second.wrapping_add(first_row),
                    offsets: &block.gradient[..block.len],
                    ahead: if first == panels.start * self.width { block.ahead[0] } else { 0 },
                    rows: rows.len(),
                    panel,
                    panel_stride: self.panel_stride(),
                    columns: self.width.min(written - first),
                    sums: sums.wrapping_add(first),
                    sums_stride,
                    resume: within.start > 0,
                };
                // SAFETY: passed on from the caller.
                unsafe {
                    V::enter(
                        #[inline(always)]
                        || self.gather(input, &block, first..depth.min(first + self.width), panel),
                    );
                    outer.run::<V>();
                }
            }
        }
    }
}

impl<V: Vector> Routine for DenseGradient<V> {
    fn scratch(&self) -> usize {
        self.padding.as_ref().map_or(0, Padding::len).saturating_add(self.panel_offset(self.threads))
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        // SAFETY: passed on from the caller; each task writes its own sums.
        unsafe {
            if let Some(padding) = &self.padding {
                padding.fill(memory, self.panel_offset(self.threads), team);
            }
            let tasks = self.cuts.iter().product::<usize>() * self.core.groups;
            team.run(tasks, &|task, thread| self.task(memory, task, thread));
            if let Some(partials) = &self.partials {
                partials.store_outputs::<V>(memory, team);
            }
        }
    }
}
