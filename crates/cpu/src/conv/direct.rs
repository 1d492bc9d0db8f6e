//! Direct convolution: a matrix product that reads its windows in place.
//!
//! A task is one panel of output channels over a chunk of pixels, and a thread takes several short ones at once. The
//! terms go in blocks whose weights stay in the first-level cache while every tile of the chunk uses them, and while
//! the next block is fetched. A live filter is packed first, or a block at a time where there are too few pixels for
//! another task to use that block.

use std::ops::Range;
use std::sync::Arc;

use sextant_plan::{Conv, Nchw, Packing, Panels, Step, TermOrder};

use super::live::Packer;
use super::padding::Padding;
use super::tile::{Product, Segment, Stripes, panel_width, tile_pixels};
use crate::crew::Team;
use crate::elementwise::Lines;
use crate::routine::{Memory, Routine, share};
use crate::store::{Fused, Pixel, Place, Store};
use crate::vector::{CACHE_LINE, FAR, Vector};

const MAX_CHUNK: usize = 256;

/// The most floats of weights in a block.
const BLOCK: usize = 6144;

/// The floats that a thread can count on keeping in its second-level cache.
fn near() -> usize {
    crate::host::second_level_floats() / 8 * 3
}

/// The multiply-adds that are worth a task.
const TASK: usize = 1 << 17;

pub struct Direct<V> {
    store: Store,
    /// The expression, if the store cannot apply it.
    finish: Option<Lines<V>>,
    panels: Panels,
    padding: Option<Padding>,
    /// The distances in the input from one output's window to the next.
    steps: Nchw,
    blocks: Vec<Vec<Segment>>,
    chunks: usize,
    /// Whether neighbouring tasks share a panel, instead of a chunk.
    by_panel: bool,
    /// The neighbouring tasks that a thread takes at once. They share a chunk, whose places are then found only once.
    span: usize,
    /// The floats of unfinished sums that each thread keeps.
    partial: usize,
    threads: usize,
    /// For an input that is far, the floats in one of its pixels, and between two.
    far: Option<[usize; 2]>,
    packer: Option<Packer<V>>,
    /// Whether each task packs its own blocks.
    packs_blocks: bool,
}

/// The terms of a sum in the filter's order, cut into blocks of about equal depth, `most` at most.
fn blocks(conv: &Conv, strides: Nchw, most: usize) -> Vec<Vec<Segment>> {
    let [down, across] = conv.source.windows;
    let depth = conv.depth().div_ceil(conv.depth().div_ceil(most));
    let (mut blocks, mut room): (Vec<Vec<Segment>>, usize) = (Vec::new(), 0);
    for tap in 0..conv.source.taps() {
        let (row, column) = (tap / across.kernel * down.dilation, tap % across.kernel * across.dilation);
        let mut offset = row.wrapping_mul(strides.height).wrapping_add(column.wrapping_mul(strides.width));
        let mut left = conv.group_channels();
        while left > 0 {
            if room == 0 {
                blocks.push(Vec::new());
                room = depth;
            }
            let (len, last) = (left.min(room), blocks.len() - 1);
            match blocks[last].last_mut() {
                Some(before) if before.offset.wrapping_add(before.len) == offset => before.len += len,
                _ => blocks[last].push(Segment { offset, len }),
            }
            (offset, left, room) = (offset.wrapping_add(len), left - len, room - len);
        }
    }
    blocks
}

impl<V: Vector> Direct<V> {
    pub fn new(step: &Step, conv: &Conv, fused: Fused, finish: Option<Lines<V>>, threads: usize) -> Self {
        let (store, width) = (Store::new(step, fused), panel_width::<V>(conv.group_outputs()));
        let panels = Panels { granule: V::LANES, ..Panels::new(conv, width, TermOrder::ByTap) };
        let padding = conv.source.is_padded().then(|| Padding::new(&conv.source));
        let strides = padding.as_ref().map_or(conv.source.strides(), Padding::strides);
        let [down, across] = conv.source.windows;
        let (height, across_step) =
            (strides.height.wrapping_mul(down.stride), strides.width.wrapping_mul(across.stride));
        let blocks = blocks(conv, strides, BLOCK / width);

        let pixels = store.shape.batch * store.shape.plane();
        let (weights, inputs) = (conv.outputs() * conv.depth(), pixels.saturating_mul(conv.source.shape.channels));
        let by_panel = weights > near() && weights > inputs / 2;
        let tile = tile_pixels::<V>(width);
        let longest =
            if by_panel { MAX_CHUNK } else { (near() / 2 / conv.source.shape.channels).clamp(4 * tile, MAX_CHUNK) };
        let worthwhile =
            (step.flops() / 2 / TASK as u64).clamp(1, if by_panel { 2 } else { 6 } * threads as u64) as usize;
        let mut chunks = pixels.div_ceil(longest).max(worthwhile.div_ceil(panels.panels()));
        if panels.panels() < 8 * threads && worthwhile >= threads {
            chunks = (chunks..).find(|chunks| (chunks * panels.panels()).is_multiple_of(threads)).unwrap_or(chunks);
        }
        let packer = Packer::new(conv, &panels);
        let packs_blocks = packer.is_some() && panels.taps == 1 && pixels <= MAX_CHUNK && panels.panels() >= threads;
        let chunks = if packs_blocks { 1 } else { chunks.min(pixels.div_ceil(tile)) };
        let (tasks, sums) = (chunks * panels.panels(), pixels.div_ceil(chunks) * width);
        let short = 4 * TASK / sums.saturating_mul(conv.depth());
        let most = if by_panel && chunks > 1 { 1 } else { short.min(tasks / (8 * threads)) };
        let span = (2..=most.min(panels.panels())).rfind(|&span| panels.panels().is_multiple_of(span)).unwrap_or(1);
        let partial = if blocks.len() > 1 { sums } else { 0 }.next_multiple_of(16);
        let is_far = !by_panel && conv.source.view.span(&conv.source.shape.array()) > FAR;
        let reads_all = [down, across].iter().all(|window| window.kernel >= window.stride) && strides.width > 0;
        let far = (is_far && reads_all).then_some([conv.source.shape.channels, strides.width]);
        let steps = Nchw { height, width: across_step, ..strides };
        Self {
            store,
            finish,
            panels,
            padding,
            steps,
            blocks,
            chunks,
            by_panel,
            span,
            partial,
            threads,
            far,
            packer,
            packs_blocks,
        }
    }

    /// The scratch memory holds each thread's unfinished sums, then live weights, then the padded input.
    fn padding_offset(&self) -> usize {
        let weights =
            if self.packs_blocks { self.threads * BLOCK } else { self.packer.as_ref().map_or(0, Packer::len) };
        weights.saturating_add(self.threads * self.partial)
    }

    /// The chunk and the panel of a task.
    fn split(&self, task: usize) -> (usize, usize) {
        let panels = self.panels.panels();
        if self.by_panel { (task % self.chunks, task / self.chunks) } else { (task / panels, task % panels) }
    }

    /// The inputs that the next chunk will be the first to read, if it is like this one.
    fn upcoming(&self, input: *const f32, places: &[Place]) -> Option<Stripes> {
        let ([channels, stride], last) = (self.far?, self.blocks.last()?.last()?);
        let (first, end) = (places.first()?.source, places.last()?.source.wrapping_add(self.steps.width));
        let start = input.wrapping_add(end).wrapping_add(last.offset).wrapping_add(last.len).wrapping_sub(channels);
        let (stride, len) = if stride == channels { (4 * CACHE_LINE, 4 * CACHE_LINE) } else { (stride, channels) };
        Some(Stripes { start, count: end.checked_sub(first)?.min(near()).div_ceil(stride), stride, len })
    }

    /// For some tasks of one chunk.
    unsafe fn tasks(&self, memory: &Memory, tasks: Range<usize>, thread: usize) {
        let (chunk, shape) = (self.split(tasks.start).0, self.store.shape);
        let pixels = share(shape.batch * shape.plane(), self.chunks, chunk);
        let mut places = [const { std::mem::MaybeUninit::<Place>::uninit() }; MAX_CHUNK];
        let (mut pixel, mut left) = (Pixel::at(pixels.start, shape), &mut places[..pixels.len()]);
        let beside = self.store.place(Pixel { image: 0, y: 0, x: 1 }, self.steps.width);
        while !left.is_empty() {
            let (row, rest) = left.split_at_mut(left.len().min(shape.width - pixel.x));
            let mut next = self.store.place(pixel, pixel.offset(self.steps));
            for place in row {
                next = place.write(next).plus(beside);
            }
            (pixel.x, left) = (shape.width - 1, rest);
            pixel.advance(shape);
        }
        // SAFETY: that many places were just written; the rest is passed on from the caller.
        unsafe {
            let places = std::slice::from_raw_parts(places.as_ptr().cast(), pixels.len());
            tasks.for_each(|task| self.task(memory, task, pixels.start, places, thread));
        }
    }

    /// `places` are those of the task's chunk, which starts at the pixel `first`.
    unsafe fn task(&self, memory: &Memory, task: usize, first: usize, places: &[Place], thread: usize) {
        let panel = self.split(task).1;
        let outputs = self.panels.outputs(panel);
        let packed = memory.scratch.wrapping_add(self.threads * self.partial);
        let filter = if self.packer.is_some() { packed.cast_const() } else { memory.filter };
        let panel_at = |panel: usize| filter.wrapping_add(panel * self.panels.panel_len());
        let input = match self.padding {
            Some(_) => memory.scratch.wrapping_add(self.padding_offset()).cast_const(),
            None => memory.source,
        };
        let mut product = Product {
            source: input.wrapping_add(panel / self.panels.group_panels() * self.panels.channels),
            places,
            segments: &[],
            weights: panel_at(panel),
            channels: (outputs.start, outputs.len()),
            partial: memory.scratch.wrapping_add(thread * self.partial),
            partial_stride: outputs.len().next_multiple_of(V::LANES),
            resume: false,
            finish: None,
            wanted: None,
            upcoming: std::ptr::null(),
        };
        let (mut done, upcoming) = (0, self.upcoming(input, product.places));
        for (index, block) in self.blocks.iter().enumerate() {
            let depth: usize = block.iter().map(|segment| segment.len).sum();
            product.segments = block;
            product.wanted = upcoming.map(|all| all.part(self.panels.panels(), panel).part(self.blocks.len(), index));
            product.upcoming = product.weights.wrapping_add(depth * product.partial_stride);
            if index + 1 == self.blocks.len() {
                product.finish = Some((&self.store, memory));
                product.upcoming = panel_at(self.split(task + 1).1);
            }
            if let Some(packer) = self.packer.as_ref().filter(|_| self.packs_blocks) {
                let own = packed.wrapping_add(thread * BLOCK);
                // SAFETY: passed on from the caller; with one tap, a block's terms are channels.
                unsafe { packer.pack(memory, panel, done..done + depth, own, 0) };
                (product.weights, product.upcoming, done) = (own, own, done + depth);
                let (next, first) = if done < self.panels.channels { (panel, done) } else { (panel + 1, 0) };
                product.wanted = packer.stripes(memory, next, first..first + depth);
            }
            // SAFETY: passed on from the caller. Every window lies inside the input, or inside its padded copy.
            unsafe { product.run::<V>() };
            (product.weights, product.resume) = (product.upcoming, true);
        }
        if let Some(lines) = &self.finish {
            // SAFETY: passed on from the caller; these outputs were just stored.
            unsafe { lines.finish(memory, first..first + places.len(), outputs, thread) };
        }
    }
}

impl<V: Vector> Routine for Direct<V> {
    fn scratch(&self) -> usize {
        self.padding.as_ref().map_or(0, Padding::len).saturating_add(self.padding_offset())
    }

    fn packing(&self) -> Option<Arc<dyn Packing>> {
        self.packer.is_none().then(|| Arc::new(self.panels.clone()) as _)
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        // SAFETY: passed on from the caller; each task writes its own pixels of its own channels.
        unsafe {
            if let Some(padding) = &self.padding {
                padding.fill(memory, self.padding_offset(), team);
            }
            if let Some(packer) = self.packer.as_ref().filter(|_| !self.packs_blocks) {
                packer.pack_all(memory, self.threads * self.partial, team);
            }
            team.run(self.chunks * self.panels.panels() / self.span, &|index, thread| {
                self.tasks(memory, index * self.span..(index + 1) * self.span, thread);
            });
        }
    }
}
