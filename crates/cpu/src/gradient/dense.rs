//! The gradient of a dense filter, and with it of a fully connected layer's weights.
//!
//! The result is a matrix with a row for each output and a column for each tap and channel, so that few channels still
//! fill the lanes. For a block of pixels, the inputs under some columns are copied to a panel that stays in the
//! first-level cache while every row uses it. A task is some rows and panels of one group, over one part of the pixels.
//! With more than a few rows, the block's gradient is copied too: in place, its pixels fall in few sets of the caches.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_plan::{FilterGradient, Nchw, Step, runs};

use super::outer::{Factors, Outer, copied_rows, copy_factors};
use super::partials::Partials;
use crate::conv::{Padding, panel_width};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::store::Pixel;
use crate::vector::{CACHE_LINE, FAR, MAX_LANES, Vector};

/// The most pixels in a block, where the gradient is read in place.
const SHORT_BLOCK: usize = 96;

/// And where it is copied.
const BLOCK: usize = 128;

/// The most rows of the gradient that a task copies.
const COPIED: usize = 288;

/// The floats of sums that a task keeps in the second-level cache.
fn near() -> usize {
    crate::host::second_level_floats() / 8
}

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
    /// Whether the gradient is copied.
    copies: bool,
    /// The most pixels in a block.
    block: usize,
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

/// Into how many tasks to cut the panels and the rows of each of so many matrices. Every task copies its own rows and
/// columns, so the best are large and square, and as many for each thread.
fn copied_cuts([panels, rows]: [usize; 2], width: usize, matrices: usize, threads: usize) -> [usize; 2] {
    /// The multiply-adds that copying a float is worth.
    const COPY: usize = 24;
    let time = |&[panel_cuts, row_cuts]: &[usize; 2]| {
        let (columns, rows) = (panels.div_ceil(panel_cuts) * width, rows.div_ceil(row_cuts));
        (matrices * panel_cuts * row_cuts).div_ceil(threads).saturating_mul(columns * rows + COPY * (columns + rows))
    };
    let fewest = rows.div_ceil(COPIED);
    let with_panels = |row_cuts| (1..=panels.min(threads)).map(move |panel_cuts| [panel_cuts, row_cuts]);
    (fewest..=(fewest + threads - 1).min(rows.div_ceil(24)))
        .flat_map(with_panels)
        .min_by_key(time)
        .unwrap_or([1, fewest])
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
        let parts = Partials::count(core.pixels(), weights, worthwhile);
        let (panels, wanted) = (depth.div_ceil(width), worthwhile.min(4 * threads).div_ceil(parts * core.groups));
        let copies = rows >= 24 && (panels > 1 || rows >= 256);
        let [panel_cuts, row_cuts] = if copies {
            copied_cuts([panels, rows], width, parts * core.groups, threads.min(worthwhile))
        } else {
            let panel_cuts = panels.div_ceil((near() / width / rows).max(1)).max(wanted).min(panels);
            [panel_cuts, rows.div_ceil(near() / width).max(wanted.div_ceil(panel_cuts).min(rows / 24))]
        };
        let block = if copies { BLOCK } else { SHORT_BLOCK };

        let columns = runs(&step.shape, &step.output.strides, &[2, 3, 1]);
        let in_place = parts == 1 && columns.len() <= 1 && columns.iter().all(|run| run.stride == 1);
        Self {
            core: core.clone(),
            padding,
            strides,
            clips,
            is_far: source.view.span(&source.shape.array()) > FAR,
            copies,
            block,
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

    /// The floats between two tiles of the gradient's copy, in an odd number of lines.
    fn tile_stride(&self) -> usize {
        ((self.block * copied_rows::<V>()).div_ceil(CACHE_LINE) | 1) * CACHE_LINE
    }

    /// Where a thread's panel lies in the scratch memory, with its copy of the gradient after it. The padded input
    /// follows the last.
    fn panel_offset(&self, thread: usize) -> usize {
        let copy = if self.copies { (COPIED / copied_rows::<V>() + 1) * self.tile_stride() } else { 0 };
        self.partials.as_ref().map_or(0, Partials::len) + thread * (self.block * self.panel_stride() + copy)
    }

    /// How far from a window's corner the input under a column lies.
    #[inline(always)]
    fn column_offset(&self, column: usize) -> ([usize; 2], usize) {
        let ([down, across], channels) = (self.core.source.windows, self.core.group_channels());
        let tap = column / channels;
        let (y, x) = (tap / across.kernel * down.dilation, tap % across.kernel * across.dilation);
        let offset = y.wrapping_mul(self.strides.height).wrapping_add(x.wrapping_mul(self.strides.width));
        ([y, x], offset.wrapping_add(column % channels))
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
        let shape = self.core.source.shape;
        let (channels, stride, mut column) = (self.core.group_channels(), self.panel_stride(), columns.start);
        while column < columns.end {
            let (([y, x], offset), done) = (self.column_offset(column), column - columns.start);
            let len = (self.run - column % self.run).min(columns.end - column).min(V::LANES - done % V::LANES);
            let from = input.wrapping_add(offset);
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
                if self.is_far && !self.copies && channels >= CACHE_LINE && column.is_multiple_of(CACHE_LINE) {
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
        let height = if self.copies { copied_rows::<V>() } else { 1 };
        let tiles = share(core.group_outputs().div_ceil(height), row_cuts, task % row_cuts);
        let rows = tiles.start * height..core.group_outputs().min(tiles.end * height);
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
        let (gradient, copy) =
            (memory.second.wrapping_add(first_row), panel.wrapping_add(self.block * self.panel_stride()));

        let pixels = share(core.pixels(), parts, part);
        let blocks = pixels.len().div_ceil(self.block);
        let mut block =
            Block { len: 0, gradient: [0; BLOCK], corner: [0; BLOCK], coordinates: [[0; 2]; BLOCK], ahead: [0; 2] };
        for within in (0..blocks).map(|index| share(pixels.len(), blocks, index)) {
            self.locate(pixels.start + within.start..pixels.start + within.end, &mut block);
            let (offsets, tile_stride) = (&block.gradient[..block.len], self.tile_stride());
            if self.copies {
                // SAFETY: passed on from the caller; a task has no more rows than the copy holds.
                unsafe { copy_factors::<V>(gradient, offsets, rows.len(), copy, tile_stride) };
            }
            for (index, first) in panels.clone().map(|panel| panel * self.width).enumerate() {
                let (factors, offsets) = if self.copies {
                    let is_last = index + 1 == panels.len();
                    let (next, distance) =
                        if is_last { (panels.start * self.width, block.ahead[1]) } else { (first + self.width, 0) };
                    let upcoming = input.wrapping_add(self.column_offset(next).1).wrapping_add(distance);
                    (Factors::Copied { start: copy, tile_stride, upcoming }, &block.corner[..block.len])
                } else {
                    (Factors::InPlace(gradient), offsets)
                };
                let outer = Outer {
                    factors,
                    offsets,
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
