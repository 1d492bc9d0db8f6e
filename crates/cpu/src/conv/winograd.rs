//! Winograd's F(4x4, 3x3): a quarter of the multiplications, for filters four times as large.
//!
//! Each 4x4 patch of outputs comes from a 6x6 patch of inputs. Both are transformed to 36 points, and at each point
//! the channels are mixed by an ordinary matrix product. The transformed inputs of a chunk of patches are
//! `[point][patch][channel]`, and so are the products, for one panel of output channels at a time.

use std::ops::Range;
use std::sync::Arc;

use sextant_plan::{Conv, Nchw, Packing, Panels, Source, Step, TermOrder};

use super::live::Packer;
use super::tile::{Product, Segment, panel_width, tile_pixels};
use super::winograd_transforms::{POINTS, Transformed, taps_to_points, to_outputs, to_points};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::store::{Fused, Pixel, Place, Store};
use crate::vector::{MAX_LANES, Vector};

const MAX_CHUNK: usize = 64;

/// The most floats of weights in one product.
const BLOCK: usize = 8192;

/// The floats of a filter that can stay in the second-level cache, beside a short chunk.
const NEAR: usize = 160 << 10;

pub fn applies(conv: &Conv) -> bool {
    let plain = conv.source.windows.iter().all(|window| (window.kernel, window.stride, window.dilation) == (3, 1, 1));
    plain && conv.groups == 1
}

/// With few channels the transforms cost more than they save, and with few patches so does reading the filter, or
/// transforming a live one.
pub fn pays(step: &Step, conv: &Conv) -> bool {
    let shape = Nchw::of(&step.shape);
    let patches = shape.height.div_ceil(4) * shape.width.div_ceil(4);
    let fewest = if conv.filter.live().is_some() { 24 } else { 9 };
    conv.group_channels() >= 16
        && conv.outputs() >= 16
        && shape.batch * patches >= fewest
        && shape.plane() >= 8 * patches
}

pub struct Winograd<V> {
    source: Source,
    store: Store,
    filter: Transformed,
    /// The number of patches, as if they were pixels.
    grid: Nchw,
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
}

impl<V: Vector> Winograd<V> {
    pub fn new(step: &Step, conv: &Conv, fused: Fused, threads: usize) -> Self {
        let (store, width) = (Store::new(step, fused), panel_width::<V>(conv.outputs()));
        let filter = Transformed(Panels { granule: V::LANES, ..Panels::new(conv, width, TermOrder::ByTap) });
        let grid = Nchw { height: store.shape.height.div_ceil(4), width: store.shape.width.div_ceil(4), ..store.shape };
        let (patches, tile) = (grid.batch * grid.plane(), tile_pixels::<V>(width));
        let is_near = filter.panels().saturating_mul(filter.panel_len()) <= NEAR;
        let longest = if is_near { 2 * tile } else { MAX_CHUNK };
        let shared = patches < threads * if is_near { tile } else { MAX_CHUNK / 2 };
        let mut chunks = patches.div_ceil(longest);
        if !shared {
            chunks = chunks.next_multiple_of(threads);
        } else if filter.panels() < 4 * threads {
            chunks = (chunks..).find(|chunks| (chunks * filter.panels()).is_multiple_of(threads)).unwrap_or(chunks);
        }
        let chunks = chunks.min(patches.div_ceil(tile));
        let (chunk, patch_stride) = (patches.div_ceil(chunks), conv.group_channels().next_multiple_of(V::LANES));
        // An odd number of cache lines between points keeps the 36 of them out of each other's cache sets.
        let spaced = |len: usize| (len.div_ceil(16) | 1).saturating_mul(16);
        let (input_stride, product_stride) = (spaced(chunk.saturating_mul(patch_stride)), spaced(chunk * width));
        let (source, packer) = (conv.source.clone(), Packer::new(conv, &filter.0));
        Self {
            source,
            store,
            filter,
            grid,
            chunks,
            shared,
            patch_stride,
            input_stride,
            product_stride,
            threads,
            packer,
        }
    }

    fn patches(&self, chunk: usize) -> Range<usize> {
        share(self.grid.batch * self.grid.plane(), self.chunks, chunk)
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

    /// Transforms some input channels of a panel of a live filter.
    #[inline(always)]
    unsafe fn transform_filter(&self, memory: &Memory, packer: &Packer<V>, panel: usize, channels: Range<usize>) {
        const TAP: usize = MAX_LANES * 4 * MAX_LANES;
        let width = self.filter.outputs(panel).len().next_multiple_of(V::LANES);
        let point_stride = self.source.shape.channels * width;
        let mut taps = std::mem::MaybeUninit::<[[f32; TAP]; 9]>::uninit();
        let taps = taps.as_mut_ptr().cast::<f32>();
        for first in channels.clone().step_by(MAX_LANES) {
            let some = first..channels.end.min(first + MAX_LANES);
            // SAFETY: passed on from the caller; only what was just packed is read from `taps`.
            unsafe {
                packer.pack(memory, panel, some.clone(), taps, TAP);
                let to = memory.scratch.add(self.filter_offset() + panel * self.filter.panel_len() + first * width);
                for at in (0..some.len() * width).step_by(V::LANES) {
                    let mut half = [[V::splat(0.0); 6]; 3];
                    for row in 0..3 {
                        let from = taps.add(3 * row * TAP + at);
                        half[row] = taps_to_points([V::load(from), V::load(from.add(TAP)), V::load(from.add(2 * TAP))]);
                    }
                    for column in 0..6 {
                        let points = taps_to_points([half[0][column], half[1][column], half[2][column]]);
                        for row in 0..6 {
                            points[row].store(to.add((row * 6 + column) * point_stride + at));
                        }
                    }
                }
            }
        }
    }

    /// Transforms one patch of the input, with zeros beyond the image, to `to`.
    #[inline(always)]
    unsafe fn transform_input(&self, memory: &Memory, patch: usize, to: *mut f32) {
        let (input, strides, [down, across]) = (self.source.shape, self.source.strides(), self.source.windows);
        let patch = Pixel::at(patch, self.grid);
        let mut pixels = [[std::ptr::null::<f32>(); 6]; 6];
        for row in 0..6 {
            for column in 0..6 {
                let y = (4 * patch.y + row).wrapping_sub(down.pad_before);
                let x = (4 * patch.x + column).wrapping_sub(across.pad_before);
                if y < input.height && x < input.width {
                    pixels[column][row] = memory.source.wrapping_add(Pixel { y, x, ..patch }.offset(strides));
                }
            }
        }
        for channel in (0..input.channels).step_by(V::LANES) {
            // SAFETY: only pixels of the image are read, and `to` has room for whole vectors at every point.
            unsafe {
                let mut half = [[V::splat(0.0); 6]; 6];
                for column in 0..6 {
                    let mut values = [V::splat(0.0); 6];
                    for row in 0..6 {
                        if !pixels[column][row].is_null() {
                            values[row] = V::load_up_to(pixels[column][row].add(channel), input.channels - channel);
                        }
                    }
                    let points = to_points(values);
                    for row in 0..6 {
                        half[row][column] = points[row];
                    }
                }
                for row in 0..6 {
                    let points = to_points(half[row]);
                    for column in 0..6 {
                        points[column].store(to.add((row * 6 + column) * self.input_stride + channel));
                    }
                }
            }
        }
    }

    /// Transforms one patch of products, at `from`, and stores those of its outputs that lie in the image.
    #[inline(always)]
    unsafe fn transform_output(&self, memory: &Memory, patch: usize, from: *const f32, outputs: Range<usize>) {
        let (shape, patch) = (self.store.shape, Pixel::at(patch, self.grid));
        let mut places = [Place::default(); 16];
        for index in 0..16 {
            // Pixels beyond the image repeat the last row or column. They are stored first, so the real ones win.
            let y = (4 * patch.y + index / 4).min(shape.height - 1);
            let x = (4 * patch.x + index % 4).min(shape.width - 1);
            places[15 - index] = self.store.place(Pixel { y, x, ..patch }, 0);
        }
        for channel in outputs.clone().step_by(V::LANES) {
            // SAFETY: `from` holds whole vectors at every point, and the places are of real pixels.
            unsafe {
                let mut half = [[V::splat(0.0); 6]; 4];
                for column in 0..6 {
                    let mut points = [V::splat(0.0); 6];
                    for row in 0..6 {
                        points[row] =
                            V::load(from.add((row * 6 + column) * self.product_stride + channel - outputs.start));
                    }
                    let values = to_outputs(points);
                    for row in 0..4 {
                        half[row][column] = values[row];
                    }
                }
                let mut sums = [[V::splat(0.0)]; 16];
                for row in 0..4 {
                    let values = to_outputs(half[row]);
                    for column in 0..4 {
                        sums[15 - 4 * row - column] = [values[column]];
                    }
                }
                let channels = (channel, V::LANES.min(outputs.end - channel));
                self.store.write::<V, 16, 1>(memory, sums, places.as_ptr(), channels);
            }
        }
    }

    unsafe fn transform_inputs(&self, memory: &Memory, patches: Range<usize>, to: *mut f32) {
        // SAFETY: passed on from the caller.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for (index, patch) in patches.enumerate() {
                        self.transform_input(memory, patch, to.add(index * self.patch_stride));
                    }
                },
            )
        }
    }

    /// The outputs of one panel for a chunk whose transformed inputs are at `inputs`.
    unsafe fn finish(&self, memory: &Memory, chunk: usize, panel: usize, inputs: *const f32, thread: usize) {
        let (patches, outputs, channels) =
            (self.patches(chunk), self.filter.outputs(panel), self.source.shape.channels);
        let width = outputs.len().next_multiple_of(V::LANES);
        let places: [Place; MAX_CHUNK] =
            std::array::from_fn(|index| Place { source: index * self.patch_stride, ..Place::default() });
        let products = memory.scratch.wrapping_add(thread * POINTS * self.product_stride);
        let live = memory.scratch.wrapping_add(self.filter_offset()).cast_const();
        let filter = if self.packer.is_some() { live } else { memory.filter };
        let mut weights = filter.wrapping_add(panel * self.filter.panel_len());
        let blocks = channels.div_ceil(BLOCK / width);
        for point in 0..POINTS {
            for terms in (0..blocks).map(|block| share(channels, blocks, block)) {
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
                    upcoming: weights.wrapping_add(terms.len() * width),
                };
                // SAFETY: passed on from the caller; the strides leave room for the longest chunk.
                unsafe { product.run::<V>() };
                weights = product.upcoming;
            }
        }
        // SAFETY: passed on from the caller.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for (index, patch) in patches.enumerate() {
                        self.transform_output(memory, patch, products.add(index * width), outputs.clone());
                    }
                },
            )
        }
    }
}

impl<V: Vector> Routine for Winograd<V> {
    fn scratch(&self) -> usize {
        let live = self.packer.as_ref().map_or(0, |_| self.filter.panels().saturating_mul(self.filter.panel_len()));
        self.filter_offset().saturating_add(live)
    }

    fn packing(&self) -> Option<Arc<dyn Packing>> {
        self.packer.is_none().then(|| Arc::new(self.filter.clone()) as _)
    }

    /// Along each dimension, the three transforms multiply independent roundings by at most 4.5 in the 2-norm.
    fn error_growth(&self) -> f64 {
        4.5 * 4.5
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let panels = self.filter.panels();
        // SAFETY: passed on from the caller; each task writes its own patches, of its own channels.
        unsafe {
            if let Some(packer) = &self.packer {
                packer.share_out(team, &|panel, channels| {
                    V::enter(
                        #[inline(always)]
                        || self.transform_filter(memory, packer, panel, channels),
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
