//! Winograd's F(4x4, 3x3) and F(2x2, 5x5): 36 multiplications for 144, or for 100.
//!
//! Each patch of outputs comes from a 6x6 patch of inputs. Both are transformed to 36 points, and at each point the
//! channels are mixed by an ordinary matrix product. The transformed inputs of a chunk of patches are
//! `[point][patch][channel]`, and so are the products, for one panel of output channels at a time.
//!
//! The *overlapping* form is the transpose of that: each small patch of inputs adds to a 6x6 patch of outputs. It
//! multiplies no padding, so it suits the input gradient of an unpadded convolution. Its chunks are whole images.

mod outputs;

use std::ops::Range;
use std::sync::Arc;

use sextant_plan::{Conv, Filter, Nchw, Packing, Panels, Step, TermOrder};

use super::live::Packer;
use super::patches::{self, Patches, Points, spaced};
use super::tile::{Product, Segment, panel_width, tile_pixels};
use super::winograd_transforms::{ERROR_GROWTH, POINTS, Transformed, both_ways, evaluate, scaled};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::store::{Fused, Place, Store};
use crate::vector::{MAX_LANES, Vector};

const MAX_CHUNK: usize = 64;

/// The most floats of weights in one product.
const BLOCK: usize = 8192;

/// With at most so many patches, each chunk transforms a large live filter for itself, a part at a time. That is quicker
/// than to write all of it to memory and read it back.
const FEW: usize = 2 * MAX_CHUNK;

/// The floats of a filter that can stay in the second-level cache, beside a short chunk.
fn near() -> usize {
    crate::host::second_level_floats() / 8 * 5
}

pub fn applies(conv: &Conv) -> bool {
    conv.groups == 1 && patches::fit(&conv.source)
}

/// The patches in one image: of outputs, or in the overlapping form of inputs.
fn grid(step: &Step, conv: &Conv, overlaps: bool) -> Nchw {
    patches::grid(if overlaps { conv.source.shape } else { Nchw::of(&step.shape) }, 7 - conv.source.windows[0].kernel)
}

pub fn can_overlap(step: &Step, conv: &Conv) -> bool {
    applies(conv) && conv.filter.live().is_some() && grid(step, conv, true).plane() <= MAX_CHUNK
}

/// With few channels the transforms cost more than they save, and with few patches so does reading the filter, or
/// transforming a live one.
pub fn pays(step: &Step, conv: &Conv, overlaps: bool) -> bool {
    let (shape, patches) = (Nchw::of(&step.shape), grid(step, conv, overlaps).plane());
    let fewest = if conv.filter.live().is_some() || conv.source.taps() > 9 { 24 } else { 9 };
    let is_wide = conv.group_channels() >= 16 && conv.outputs() >= 16;
    let is_fewer = !overlaps || (shape.batch >= 4 && 5 * patches < 4 * grid(step, conv, false).plane());
    is_wide && is_fewer && shape.batch * patches >= fewest && shape.plane() * conv.source.taps() >= 2 * POINTS * patches
}

/// For a filter of `K` by `K` taps, and patches `M` apart.
pub struct Winograd<V, const K: usize, const M: usize> {
    input: Patches,
    store: Store,
    filter: Transformed<K>,
    /// In the overlapping form, the padding above and to the left.
    overlap: Option<[usize; 2]>,
    chunks: usize,
    /// Whether all inputs are transformed first and the threads then share out the panels, so that each part of the
    /// filter is read by one thread. Otherwise a thread takes a chunk through every stage on its own.
    shared: bool,
    /// The floats between two patches of transformed inputs, and between two points of them.
    patch_stride: usize,
    input_stride: usize,
    /// The floats between two points of the products.
    product_stride: usize,
    threads: usize,
    packer: Option<Packer<V>>,
    /// The input channels of a live filter that a thread transforms at a time, unless all are transformed first.
    stretch: Option<usize>,
}

impl<V: Vector, const K: usize, const M: usize> Winograd<V, K, M> {
    pub fn new(step: &Step, conv: &Conv, fused: Fused, overlaps: bool, threads: usize) -> Self {
        let (store, width) = (Store::new(step, fused), panel_width::<V>(conv.outputs()));
        let filter = Transformed(Panels { granule: V::LANES, ..Panels::new(conv, width, TermOrder::ByTap) });
        let (grid, padding) = (grid(step, conv, overlaps), conv.source.windows.map(|window| window.pad_before));
        let (patches, tile) = (grid.batch * grid.plane(), tile_pixels::<V>(width));
        let is_near = filter.panels().saturating_mul(filter.panel_len()) <= near();
        let longest = if is_near { 2 * tile } else { MAX_CHUNK };
        let streams = conv.filter.live().is_some() && !overlaps && !is_near && patches <= FEW;
        let fewest = if streams {
            MAX_CHUNK
        } else if is_near {
            tile
        } else {
            MAX_CHUNK / 2
        };
        let shared = !overlaps && patches < threads * fewest;
        let mut chunks = patches.div_ceil(longest);
        if !shared {
            chunks = chunks.next_multiple_of(threads);
        } else if filter.panels() < 4 * threads {
            chunks = (chunks..).find(|chunks| (chunks * filter.panels()).is_multiple_of(threads)).unwrap_or(chunks);
        }
        let mut chunks = chunks.min(patches.div_ceil(tile));
        let (mut chunk, mut conv) = (patches.div_ceil(chunks), conv.clone());
        if let (true, Filter::Live(live)) = (overlaps, &mut conv.filter) {
            let images = (longest / grid.plane()).clamp(1, grid.batch.div_ceil(threads));
            (chunks, chunk) = (grid.batch.div_ceil(images), images * grid.plane());
            live.flipped = !live.flipped;
        }
        let patch_stride = conv.group_channels().next_multiple_of(V::LANES);
        let (input_stride, product_stride) = (spaced(chunk.saturating_mul(patch_stride)), spaced(chunk * width));
        let (before, packer) = (if overlaps { [0, 0] } else { padding }, Packer::new(&conv, &filter.0));
        Self {
            input: Patches { shape: conv.source.shape, strides: conv.source.strides(), grid, step: M, before },
            store,
            filter,
            overlap: overlaps.then_some(padding),
            chunks,
            shared,
            patch_stride,
            input_stride,
            product_stride,
            threads,
            packer,
            stretch: streams.then(|| (near() / POINTS / width / V::LANES).max(1) * V::LANES),
        }
    }

    fn patches(&self, chunk: usize) -> Range<usize> {
        let grid = self.input.grid;
        let unit = if self.overlap.is_some() { grid.plane() } else { 1 };
        let units = share(grid.batch * grid.plane() / unit, self.chunks, chunk);
        units.start * unit..units.end * unit
    }

    /// The transformed inputs of a chunk if they are shared, else of a thread.
    fn inputs(&self, memory: &Memory, owner: usize) -> *mut f32 {
        memory.scratch.wrapping_add(POINTS * (self.threads * self.product_stride + owner * self.input_stride))
    }

    /// Where a live filter lies in the scratch memory, after the products and the inputs.
    fn filter_offset(&self) -> usize {
        let inputs = self.input_stride.saturating_mul(if self.shared { self.chunks } else { self.threads });
        inputs.saturating_add(self.threads * self.product_stride).saturating_mul(POINTS)
    }

    /// The floats between two points of a thread's part of a live filter.
    fn stretch_stride(&self, stretch: usize) -> usize {
        spaced(stretch * self.filter.0.width)
    }

    /// Transforms some input channels of a panel of a live filter.
    #[inline(always)]
    unsafe fn transform_filter(
        &self,
        memory: &Memory,
        packer: &Packer<V>,
        (panel, channels): (usize, Range<usize>),
        (to, point_stride): (*mut f32, usize),
    ) {
        const CHANNELS: usize = 4;
        const TAP: usize = (4 * CHANNELS + 1) * MAX_LANES;
        let width = self.filter.outputs(panel).len().next_multiple_of(V::LANES);
        let mut taps = std::mem::MaybeUninit::<[[[f32; TAP]; K]; K]>::uninit();
        let taps = taps.as_mut_ptr().cast::<f32>();
        for first in channels.clone().step_by(CHANNELS) {
            let some = first..channels.end.min(first + CHANNELS);
            // SAFETY: passed on from the caller; only what was just packed is read from `taps`.
            unsafe {
                packer.pack(memory, panel, some.clone(), taps, TAP);
                let to = to.add((first - channels.start) * width);
                for at in (0..some.len() * width).step_by(V::LANES) {
                    both_ways!(
                        K => 6,
                        |row, column| V::load(taps.add((row * K + column) * TAP + at)),
                        |line| scaled(evaluate::<V, K>(line)),
                        |row, column, point| point.store(to.add((row * 6 + column) * point_stride + at))
                    );
                }
            }
        }
    }

    unsafe fn transform_inputs(&self, memory: &Memory, patches: Range<usize>, start: *mut f32) {
        let to = Points { start, point_stride: self.input_stride, patch_stride: self.patch_stride };
        let channels = 0..self.input.shape.channels;
        // SAFETY: passed on from the caller.
        unsafe {
            match self.overlap {
                Some(_) => self.input.transform::<V, M>(memory.source, patches, channels, to),
                None => self.input.transform::<V, 6>(memory.source, patches, channels, to),
            }
        }
    }

    /// The outputs of one panel for a chunk whose transformed inputs are at `inputs`.
    unsafe fn finish(&self, memory: &Memory, chunk: usize, panel: usize, inputs: *const f32, thread: usize) {
        let (patches, outputs, channels) = (self.patches(chunk), self.filter.outputs(panel), self.input.shape.channels);
        let width = outputs.len().next_multiple_of(V::LANES);
        let places: [Place; MAX_CHUNK] =
            std::array::from_fn(|index| Place { source: index * self.patch_stride, ..Place::default() });
        let products = memory.scratch.wrapping_add(thread * POINTS * self.product_stride);
        let multiply = |point: usize, terms: Range<usize>, weights: *const f32, upcoming: *const f32| {
            let product = Product {
                source: inputs.wrapping_add(point * self.input_stride),
                places: &places[..patches.len()],
                segments: &[Segment { offset: terms.start, len: terms.len() }],
                weights,
                channels: (outputs.start, outputs.len()),
                partial: products.wrapping_add(point * self.product_stride),
                partial_stride: width,
                resume: terms.start > 0,
                finish: None,
                wanted: None,
                upcoming,
            };
            // SAFETY: passed on from the caller; the strides leave room for the longest chunk.
            unsafe { product.run::<V>() };
        };
        let live = memory.scratch.wrapping_add(self.filter_offset());
        if let (Some(packer), Some(stretch)) = (&self.packer, self.stretch) {
            let stride = self.stretch_stride(stretch);
            let own = live.wrapping_add(thread * POINTS * stride);
            for terms in (0..channels).step_by(stretch).map(|first| first..channels.min(first + stretch)) {
                // SAFETY: passed on from the caller; that part of the scratch memory is this thread's.
                unsafe {
                    V::enter(
                        #[inline(always)]
                        || self.transform_filter(memory, packer, (panel, terms.clone()), (own, stride)),
                    );
                }
                for (point, weights) in (0..POINTS).map(|point| (point, own.wrapping_add(point * stride))) {
                    multiply(point, terms.clone(), weights, weights.wrapping_add(stride));
                }
            }
        } else {
            let filter = if self.packer.is_some() { live } else { memory.filter };
            let mut weights = filter.wrapping_add(panel * self.filter.panel_len());
            let blocks = channels.div_ceil(BLOCK / width);
            for point in 0..POINTS {
                for terms in (0..blocks).map(|block| share(channels, blocks, block)) {
                    let upcoming = weights.wrapping_add(terms.len() * width);
                    multiply(point, terms, weights, upcoming);
                    weights = upcoming;
                }
            }
        }
        // SAFETY: passed on from the caller.
        unsafe {
            V::enter(
                #[inline(always)]
                || self.transform_outputs(memory, patches, products, outputs),
            )
        }
    }
}

impl<V: Vector, const K: usize, const M: usize> Routine for Winograd<V, K, M> {
    fn scratch(&self) -> usize {
        let live = match (&self.packer, self.stretch) {
            (None, _) => 0,
            (Some(_), None) => self.filter.panels().saturating_mul(self.filter.panel_len()),
            (Some(_), Some(stretch)) => self.threads * POINTS * self.stretch_stride(stretch),
        };
        self.filter_offset().saturating_add(live)
    }

    fn packing(&self) -> Option<Arc<dyn Packing>> {
        self.packer.is_none().then(|| Arc::new(self.filter.clone()) as _)
    }

    fn error_growth(&self) -> f64 {
        ERROR_GROWTH
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let panels = self.filter.panels();
        // SAFETY: passed on from the caller; each task writes its own patches, of its own channels.
        unsafe {
            if let (Some(packer), None) = (&self.packer, self.stretch) {
                packer.share_out(team, &|panel, channels| {
                    let width = self.filter.outputs(panel).len().next_multiple_of(V::LANES);
                    let at = self.filter_offset() + panel * self.filter.panel_len() + channels.start * width;
                    let to = (memory.scratch.add(at), self.input.shape.channels * width);
                    V::enter(
                        #[inline(always)]
                        || self.transform_filter(memory, packer, (panel, channels), to),
                    )
                });
            }
            if !self.shared {
                return team.run(self.chunks, &|chunk, thread| {
                    let inputs = self.inputs(memory, thread);
                    self.transform_inputs(memory, self.patches(chunk), inputs);
                    (0..panels).for_each(|panel| self.finish(memory, chunk, panel, inputs, thread));
                });
            }
            let parts = (2 * self.threads).div_ceil(self.chunks);
            team.run(self.chunks * parts, &|task, _| {
                let (chunk, patches) = (task / parts, self.patches(task / parts));
                let part = share(patches.len(), parts, task % parts);
                let to = self.inputs(memory, chunk).add(part.start * self.patch_stride);
                self.transform_inputs(memory, patches.start + part.start..patches.start + part.end, to);
            });
            team.run(self.chunks * panels, &|task, thread| {
                let chunk = task % self.chunks;
                self.finish(memory, chunk, task / self.chunks, self.inputs(memory, chunk), thread);
            });
        }
    }
}
