//! A convolution that multiplies each input pixel by the whole filter, and then sums for each output the products that
//! its window selects. No padding is multiplied, and the taps fill the lanes that few output channels leave empty. It
//! is for the input gradient of an unpadded convolution.
//!
//! A task is one image. Its products are `[pixel][tap][output]`, and the filter is panels of those columns.

use std::marker::PhantomData;

use sextant_plan::{Conv, LiveFilter, Nchw, Source, Step};

use super::live::tap_offsets;
use super::tile::{Product, Segment, panel_width};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::sliding::taps_inside;
use crate::store::{Fused, Pixel, Place, Store};
use crate::vector::{MAX_LANES, Vector, by_columns};

/// The most floats of weights in one product.
const BLOCK: usize = 6144;

pub fn applies(conv: &Conv) -> bool {
    let columns = conv.source.taps().saturating_mul(conv.outputs()).saturating_add(MAX_LANES);
    // The products of one image must stay in the second-level cache.
    let is_near = conv.source.shape.plane().saturating_mul(columns) <= crate::host::second_level_floats() / 8 * 5;
    conv.filter.live().is_some() && conv.groups == 1 && conv.source.taps() > 1 && is_near
}

/// Summing a vector of products costs about as much as eight multiplications.
pub fn pays(step: &Step, conv: &Conv) -> bool {
    let (input, output) = (conv.source.shape, Nchw::of(&step.shape));
    let lanes = output.channels.next_multiple_of(MAX_LANES) as f64;
    let direct = output.plane() as f64 * lanes * input.channels as f64;
    let spread = input.plane() as f64 * (output.channels as f64 * input.channels as f64 + 8.0 * lanes);
    input.batch >= 4 && 1.2 * spread < direct
}

pub struct Spread<V> {
    source: Source,
    store: Store,
    /// The strides of the weights, by output and by channel, and where each tap lies.
    strides: [usize; 2],
    taps: Vec<usize>,
    /// Of the input's pixels, within an image.
    places: Vec<Place>,
    columns: usize,
    width: usize,
    /// The floats between two pixels of products, with room to read a vector at the last.
    stride: usize,
    threads: usize,
    vector: PhantomData<V>,
}

impl<V: Vector> Spread<V> {
    pub fn new(step: &Step, source: &Source, filter: &LiveFilter, fused: Fused, threads: usize) -> Self {
        let place =
            |pixel| Place { source: Pixel::at(pixel, source.shape).offset(source.strides()), ..Place::default() };
        let columns = source.taps() * step.shape[1];
        Self {
            source: source.clone(),
            store: Store::new(step, fused),
            strides: [filter.view.strides[1], filter.view.strides[2]],
            taps: tap_offsets(filter),
            places: (0..source.shape.plane()).map(place).collect(),
            columns,
            width: panel_width::<V>(columns),
            stride: ((columns + V::LANES).div_ceil(16) | 1) * 16,
            threads,
            vector: PhantomData,
        }
    }

    /// A panel's weights, its first column, and how many it has.
    fn panel(&self, memory: &Memory, panel: usize) -> (*mut f32, usize, usize) {
        let first = panel * self.width;
        let offset = self.threads * self.places.len() * self.stride + first * self.source.shape.channels;
        (memory.scratch.wrapping_add(offset), first, self.width.min(self.columns - first))
    }

    unsafe fn pack(&self, memory: &Memory, panel: usize) {
        let ((to, first, columns), outputs) = (self.panel(memory, panel), self.store.shape.channels);
        let mut offsets = [0; 4 * MAX_LANES];
        for (column, offset) in (first..).zip(&mut offsets[..columns]) {
            *offset = self.taps[column / outputs] + column % outputs * self.strides[0];
        }
        let width = columns.next_multiple_of(V::LANES);
        for channel in 0..self.source.shape.channels {
            for (column, offset) in offsets[..width].iter().enumerate() {
                // SAFETY: passed on from the caller; the columns that fill up a vector repeat the first weight.
                unsafe { *to.add(channel * width + column) = *memory.second.add(channel * self.strides[1] + offset) };
            }
        }
    }

    unsafe fn multiply(&self, memory: &Memory, image: usize, products: *mut f32) {
        let channels = self.source.shape.channels;
        let blocks = channels.div_ceil(BLOCK / self.width);
        for panel in 0..self.columns.div_ceil(self.width) {
            let (weights, first, columns) = self.panel(memory, panel);
            for terms in (0..blocks).map(|block| share(channels, blocks, block)) {
                let at = |term: usize| weights.wrapping_add(term * columns.next_multiple_of(V::LANES)).cast_const();
                let product = Product {
                    source: memory.source.wrapping_add(image * self.source.strides().batch),
                    places: &self.places,
                    segments: &[Segment { offset: terms.start, len: terms.len() }],
                    weights: at(terms.start),
                    channels: (first, columns),
                    partial: products.wrapping_add(first),
                    partial_stride: self.stride,
                    resume: terms.start > 0,
                    finish: None,
                    wanted: None,
                    upcoming: at(terms.end),
                };
                // SAFETY: passed on from the caller.
                unsafe { product.run::<V>() };
            }
        }
    }

    #[inline(always)]
    unsafe fn sum<const N: usize>(&self, memory: &Memory, image: usize, from: *const f32, channels: (usize, usize)) {
        let (input, shape, [down, across]) = (self.source.shape, self.store.shape, self.source.windows);
        let next_tap = across.dilation.wrapping_mul(self.stride).wrapping_add(shape.channels);
        for y in 0..shape.height {
            let rows = taps_inside(down, y, input.height);
            for x in 0..shape.width {
                let columns = taps_inside(across, x, input.width);
                let left = (x * across.stride + columns.start * across.dilation).wrapping_sub(across.pad_before);
                // SAFETY: only taps inside the image are read, and a pixel's products end in a spare vector.
                unsafe {
                    let mut sums = [V::splat(0.0); N];
                    for row in rows.clone() {
                        let top = y * down.stride + row * down.dilation - down.pad_before;
                        let tap = (row * across.kernel + columns.start) * shape.channels + channels.0;
                        let mut from = from.wrapping_add((top * input.width + left).wrapping_mul(self.stride) + tap);
                        for _ in columns.clone() {
                            for column in 0..N {
                                sums[column] = sums[column].add(V::load(from.add(column * V::LANES)));
                            }
                            from = from.wrapping_add(next_tap);
                        }
                    }
                    self.store.write::<V, 1, N>(memory, [sums], &self.store.place(Pixel { image, y, x }, 0), channels);
                }
            }
        }
    }
}

impl<V: Vector> Routine for Spread<V> {
    fn scratch(&self) -> usize {
        let filter = self.columns.next_multiple_of(V::LANES).saturating_mul(self.source.shape.channels);
        filter.saturating_add(self.threads * self.places.len() * self.stride)
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let shape = self.store.shape;
        // SAFETY: passed on from the caller; each task writes its own panel, and then its own image.
        unsafe {
            team.run(self.columns.div_ceil(self.width), &|panel, _| self.pack(memory, panel));
            team.run(shape.batch, &|image, thread| {
                let products = memory.scratch.add(thread * self.places.len() * self.stride);
                self.multiply(memory, image, products);
                V::enter(
                    #[inline(always)]
                    || by_columns!(shape.channels, |N, channels| self.sum::<N>(memory, image, products, channels)),
                );
            });
        }
    }
}
