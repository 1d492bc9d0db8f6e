//! The gradient of pooling. Each input sums the gradients of the windows that hold it, so it is stored once.
//!
//! A task is a band of an image's rows. For a maximum it first marks each window that reaches the band with the
//! position of its largest input, as `[window][channel]`, and an input takes only from the windows that bear its mark.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_graph::primitive::Window;
use sextant_plan::{Nchw, PoolGradient, Step};

use crate::crew::Team;
use crate::routine::{Memory, Routine};
use crate::sliding::taps_inside;
use crate::store::{Fused, Pixel, Place, Store};
use crate::vector::{CACHE_LINE, Vector, by_columns, lanes_in};

/// The inputs, or the windows, that go at once.
const ABREAST: usize = 4;

/// The floats of a band, unless that is less than a few windows high.
const BAND: usize = 1 << 14;

pub struct Unpool<V> {
    store: Store,
    windows: [Window; 2],
    /// The extents and the strides of the gradient.
    shape: Nchw,
    strides: Nchw,
    /// The strides of a maximum's input.
    input: Option<Nchw>,
    stretches: Vec<Stretch>,
    band: usize,
    /// The distances to the next input of a stretch, and to the rows that are fetched ahead.
    next: Place,
    below: Place,
    /// The floats of marks for one window, and for one thread.
    mark_stride: usize,
    marks: usize,
    threads: usize,
    vector: PhantomData<V>,
}

/// Inputs of a row that lie a stride apart, each under the windows after those of the one before.
struct Stretch {
    x: usize,
    len: usize,
    /// Those of the first.
    windows: Range<usize>,
}

/// The windows whose span holds any of these inputs.
fn reaching(window: Window, inputs: Range<usize>, outputs: usize) -> Range<usize> {
    let first = (inputs.start + window.pad_before + 1).saturating_sub(window.span()).div_ceil(window.stride);
    first.min(outputs)..((inputs.end - 1 + window.pad_before) / window.stride + 1).min(outputs)
}

/// Whether an input within a window's span is under a tap.
#[inline(always)]
fn is_tapped(window: Window, input: usize, output: usize) -> bool {
    window.dilation == 1 || (input + window.pad_before - output * window.stride).is_multiple_of(window.dilation)
}

/// A normal number that no other position in an image has.
#[inline(always)]
fn mark(position: usize) -> f32 {
    f32::from_bits((position as u32).wrapping_add(f32::MIN_POSITIVE.to_bits()))
}

fn stretches(window: Window, inputs: usize, outputs: usize) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for x in (0..window.stride.min(inputs)).flat_map(|phase| (phase..inputs).step_by(window.stride)) {
        let windows = reaching(window, x..x + 1, outputs);
        match stretches.last_mut() {
            Some(last)
                if x >= window.stride && windows == (last.windows.start + last.len..last.windows.end + last.len) =>
            {
                last.len += 1;
            }
            _ => stretches.push(Stretch { x, len: 1, windows }),
        }
    }
    stretches
}

impl<V: Vector> Unpool<V> {
    pub fn new(step: &Step, core: &PoolGradient, fused: Fused, threads: usize) -> Self {
        let (store, shape, [down, across]) = (Store::new(step, fused), core.gradient.shape, core.windows);
        let overlap = down.span().saturating_sub(down.stride);
        let band = BAND.div_ceil(store.shape.width * shape.channels).max(8 * overlap).next_multiple_of(down.stride);
        let mark_stride = shape.channels.next_multiple_of(V::LANES);
        let rows = ((band + down.span()).div_ceil(down.stride)).min(shape.height);
        let input = core.input.as_ref().map(|view| Nchw::of(&view.strides));
        let distance = |y: usize, x: usize| {
            let pixel = Pixel { image: 0, y: y.min(store.shape.height), x: x.min(store.shape.width) };
            store.place(pixel, input.map_or(0, |strides| pixel.offset(strides)))
        };
        Self {
            windows: core.windows,
            shape,
            strides: core.gradient.strides(),
            input,
            stretches: stretches(across, store.shape.width, shape.width),
            band,
            next: distance(0, across.stride),
            below: Place { source: distance(band, 0).source, ..distance(2, 0) },
            mark_stride,
            marks: if core.input.is_some() { (rows * shape.width).saturating_mul(mark_stride) } else { 0 },
            store,
            threads,
            vector: PhantomData,
        }
    }

    /// Marks `P` windows, from `window` on, that have the same taps inside the image.
    #[inline(always)]
    unsafe fn mark<const P: usize, const N: usize>(
        &self,
        (input, strides): (*const f32, Nchw),
        window: Pixel,
        [rows, columns]: [Range<usize>; 2],
        to: *mut f32,
        (first, channels): (usize, usize),
    ) {
        let [down, across] = self.windows;
        let next = across.stride.wrapping_mul(strides.width);
        // SAFETY: passed on from the caller; only taps inside the image are read.
        unsafe {
            let (mut best, mut marks) = ([[V::splat(f32::NEG_INFINITY); N]; P], [[V::splat(0.0); N]; P]);
            // Backwards, so that the first of equals wins even where they are minus infinity.
            for y in rows.rev().map(|tap| window.y * down.stride + tap * down.dilation - down.pad_before) {
                for tap in columns.clone().rev() {
                    let x = window.x * across.stride + tap * across.dilation - across.pad_before;
                    let from = input.add(Pixel { y, x, ..window }.offset(strides) + first);
                    for index in 0..P {
                        let own = V::splat(mark(y * self.store.shape.width + x + index * across.stride));
                        for column in 0..N {
                            let from = from.add(index * next + column * V::LANES);
                            let value = V::load_up_to(from, lanes_in::<V, N>(column, channels));
                            marks[index][column] = value.if_at_least(best[index][column], own, marks[index][column]);
                            best[index][column] = value.greater_or(best[index][column]);
                        }
                    }
                }
            }
            for index in 0..P {
                for column in 0..N {
                    marks[index][column].store(to.add(index * self.mark_stride + first + column * V::LANES));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn mark_row<const N: usize>(
        &self,
        input: (*const f32, Nchw),
        mut window: Pixel,
        to: *mut f32,
        channels: (usize, usize),
    ) {
        let (shape, [down, across]) = (self.store.shape, self.windows);
        let rows = taps_inside(down, window.y, shape.height);
        while window.x < self.shape.width {
            let (columns, to) =
                (taps_inside(across, window.x, shape.width), to.wrapping_add(window.x * self.mark_stride));
            // SAFETY: passed on from the caller.
            unsafe {
                if window.x + 1 < self.shape.width && taps_inside(across, window.x + 1, shape.width) == columns {
                    self.mark::<2, N>(input, window, [rows.clone(), columns], to, channels);
                    window.x += 2;
                } else {
                    self.mark::<1, N>(input, window, [rows.clone(), columns], to, channels);
                    window.x += 1;
                }
            }
        }
    }

    /// Stores `P` inputs of a stretch, from `pixel` on. `marks` is where those of the image's first window would be.
    #[inline(always)]
    unsafe fn inputs<const MAX: bool, const P: usize, const N: usize>(
        &self,
        memory: &Memory,
        pixel: Pixel,
        [rows, columns]: [Range<usize>; 2],
        marks: *const f32,
        (first, channels): (usize, usize),
    ) {
        let [down, across] = self.windows;
        // SAFETY: passed on from the caller; the windows exist, and for a maximum they have been marked.
        unsafe {
            let zero = V::splat(0.0);
            let mut sums = [[zero; N]; P];
            for y in rows.filter(|&y| MAX || is_tapped(down, pixel.y, y)) {
                for x in columns.clone().filter(|&x| MAX || is_tapped(across, pixel.x, x)) {
                    let from = memory.source.add(Pixel { y, x, ..pixel }.offset(self.strides) + first);
                    let marks = marks.wrapping_add((y * self.shape.width + x) * self.mark_stride + first);
                    for index in 0..P {
                        let own = V::splat(mark(pixel.y * self.store.shape.width + pixel.x + index * across.stride));
                        for column in 0..N {
                            let from = from.add(index * self.strides.width + column * V::LANES);
                            let mut value = V::load_up_to(from, lanes_in::<V, N>(column, channels));
                            if MAX {
                                let found = V::load(marks.add(index * self.mark_stride + column * V::LANES));
                                value = found.if_equal(own, value, zero);
                            }
                            sums[index][column] = sums[index][column].add(value);
                        }
                    }
                }
            }
            let mut places = [self.store.place(pixel, self.input.map_or(0, |strides| pixel.offset(strides))); P];
            for index in 1..P {
                places[index] = places[index - 1].plus(self.next);
            }
            // Later rows are asked for here, where nothing waits for memory.
            let below = places.map(|place| place.plus(self.below));
            self.store.prefetch::<V>(memory, &below, (first, N * V::LANES));
            for below in below {
                for line in (0..if MAX { N * V::LANES } else { 0 }).step_by(CACHE_LINE) {
                    V::prefetch(memory.second.wrapping_add(below.source).wrapping_add(first + line));
                }
            }
            self.store.write::<V, P, N>(memory, sums, places.as_ptr(), (first, channels));
        }
    }

    #[inline(always)]
    unsafe fn row<const MAX: bool, const N: usize>(
        &self,
        memory: &Memory,
        row: Pixel,
        marks: *const f32,
        channels: (usize, usize),
    ) {
        let rows = reaching(self.windows[0], row.y..row.y + 1, self.shape.height);
        for stretch in &self.stretches {
            let mut done = 0;
            while done < stretch.len {
                let pixel = Pixel { x: stretch.x + done * self.windows[1].stride, ..row };
                let windows = [rows.clone(), stretch.windows.start + done..stretch.windows.end + done];
                // SAFETY: passed on from the caller.
                unsafe {
                    if done + ABREAST <= stretch.len {
                        self.inputs::<MAX, ABREAST, N>(memory, pixel, windows, marks, channels);
                        done += ABREAST;
                    } else {
                        self.inputs::<MAX, 1, N>(memory, pixel, windows, marks, channels);
                        done += 1;
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn band(&self, memory: &Memory, image: usize, rows: Range<usize>, thread: usize) {
        let (all, row_len) = (self.shape.channels, self.shape.width * self.mark_stride);
        let windows = reaching(self.windows[0], rows.clone(), self.shape.height);
        let marks = memory.scratch.wrapping_add(thread * self.marks).wrapping_sub(windows.start * row_len);
        let row = |y: usize| Pixel { image, y, x: 0 };
        // SAFETY: passed on from the caller; the thread's marks have room for the windows of any band.
        unsafe {
            let Some(strides) = self.input else {
                for y in rows {
                    by_columns!(all, |N, channels| self.row::<false, N>(memory, row(y), marks, channels));
                }
                return;
            };
            for y in windows {
                let (input, to) = ((memory.second, strides), marks.wrapping_add(y * row_len));
                by_columns!(all, |N, channels| self.mark_row::<N>(input, row(y), to, channels));
            }
            for y in rows {
                by_columns!(all, |N, channels| self.row::<true, N>(memory, row(y), marks, channels));
            }
        }
    }
}

impl<V: Vector> Routine for Unpool<V> {
    fn scratch(&self) -> usize {
        self.threads.saturating_mul(self.marks)
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let shape = self.store.shape;
        let bands = shape.height.div_ceil(self.band);
        // SAFETY: passed on from the caller; each task writes its own rows.
        team.run(shape.batch * bands, &|task, thread| unsafe {
            let top = task % bands * self.band;
            V::enter(
                #[inline(always)]
                || self.band(memory, task / bands, top..shape.height.min(top + self.band), thread),
            )
        });
    }
}
