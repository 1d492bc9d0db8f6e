//! Pooling and depthwise convolution: each channel on its own, a window at a time.
//!
//! A task is one row of the output. Windows are clipped to the image, so nothing is copied; those that lie wholly
//! inside it go several at once. A depthwise filter is panels of `[tap][channel]`.

use std::ops::Range;
use std::sync::Arc;

use sextant_graph::primitive::{Reduction, Window};
use sextant_plan::{Conv, Packing, Panels, Pool, Source, Step, TermOrder};

use crate::conv::Packer;
use crate::crew::Team;
use crate::elementwise::Lines;
use crate::routine::{Memory, Routine, share};
use crate::store::{Fused, Pixel, Place, Store};
use crate::vector::{CACHE_LINE, FAR, Vector, by_columns, lanes_in};

const MAX: u8 = 0;
const SUM: u8 = 1;
const WEIGHTED: u8 = 2;

/// The windows that go at once.
const ABREAST: usize = 4;

/// The least work, in taps of one channel, that is worth a task.
const TASK: usize = 1 << 14;

pub struct Sliding<V> {
    source: Source,
    store: Store,
    /// The expression, if the store cannot apply it.
    finish: Option<Lines<V>>,
    operation: u8,
    is_far: bool,
    filter: Option<Panels>,
    packer: Option<Packer<V>>,
}

/// The taps of a window that lie inside the image.
#[derive(Clone)]
struct Inside {
    rows: Range<usize>,
    columns: Range<usize>,
}

/// The taps of the window at `output` that lie inside an input of this extent.
#[inline(always)]
pub fn taps_inside(window: Window, output: usize, extent: usize) -> Range<usize> {
    let start = output * window.stride;
    let [before, within] = [window.pad_before, window.pad_before + extent].map(|edge| edge.saturating_sub(start));
    match window.dilation {
        1 => before..within.min(window.kernel),
        dilation => before.div_ceil(dilation)..within.div_ceil(dilation).min(window.kernel),
    }
}

impl<V: Vector> Sliding<V> {
    fn new(step: &Step, source: &Source, fused: Fused, finish: Option<Lines<V>>, operation: u8) -> Self {
        let (store, is_far) = (Store::new(step, fused), source.view.span(&source.shape.array()) > FAR);
        Self { source: source.clone(), store, finish, operation, is_far, filter: None, packer: None }
    }

    pub fn pool(step: &Step, pool: &Pool, fused: Fused, finish: Option<Lines<V>>) -> Self {
        let operation = if pool.reduction == Reduction::Max { MAX } else { SUM };
        Self::new(step, &pool.source, fused, finish, operation)
    }

    pub fn depthwise(step: &Step, conv: &Conv, fused: Fused, finish: Option<Lines<V>>) -> Self {
        let panels = Panels::new(conv, V::COLUMNS * V::LANES, TermOrder::ByTap);
        let panels = Panels { groups: 1, group_outputs: conv.outputs(), granule: V::LANES, ..panels };
        let packer = Packer::new(conv, &panels);
        let filter = packer.is_none().then_some(panels);
        Self { filter, packer, ..Self::new(step, &conv.source, fused, finish, WEIGHTED) }
    }

    #[inline(always)]
    unsafe fn row<const OPERATION: u8>(&self, memory: &Memory, row: usize) {
        let (shape, [down, across]) = (self.store.shape, self.source.windows);
        let mut pixel = Pixel::at(row * shape.width, shape);
        let rows = taps_inside(down, pixel.y, self.source.shape.height);
        while pixel.x < shape.width {
            let inside = Inside { rows: rows.clone(), columns: taps_inside(across, pixel.x, self.source.shape.width) };
            let last = pixel.x + ABREAST - 1;
            // SAFETY: the pixels exist, and the taps lie inside the image for the first and the last, so for all.
            unsafe {
                if last < shape.width && taps_inside(across, last, self.source.shape.width) == inside.columns {
                    self.pixels::<OPERATION, ABREAST>(memory, pixel, &inside);
                    pixel.x += ABREAST;
                } else {
                    self.pixels::<OPERATION, 1>(memory, pixel, &inside);
                    pixel.x += 1;
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn pixels<const OPERATION: u8, const P: usize>(&self, memory: &Memory, first: Pixel, inside: &Inside) {
        let (strides, [down, across]) = (self.source.strides(), self.source.windows);
        let padding = down.pad_before.wrapping_mul(strides.height).wrapping_add(across.pad_before * strides.width);
        let mut places = [Place::default(); P];
        for index in 0..P {
            let pixel = Pixel { x: first.x + index, ..first };
            let corner = Pixel { y: pixel.y * down.stride, x: pixel.x * across.stride, ..pixel };
            // The window's corner may lie before the image: the offset wraps, and wraps back at a tap inside.
            places[index] = self.store.place(pixel, corner.offset(strides).wrapping_sub(padding));
        }
        let all = self.store.shape.channels;
        if self.is_far {
            self.fetch_below(memory, first, &places);
        }
        // SAFETY: passed on from the caller; the channels reach into the last vector.
        unsafe { by_columns!(all, |N, channels| self.tile::<OPERATION, P, N>(memory, &places, inside, channels)) }
    }

    /// Asks for what the windows below these will be the first to touch.
    #[inline(always)]
    fn fetch_below(&self, memory: &Memory, first: Pixel, places: &[Place]) {
        let (strides, [down, across], all) = (self.source.strides(), self.source.windows, self.store.shape.channels);
        for (x, place) in (first.x..).zip(places) {
            self.store.prefetch::<V>(memory, &[self.store.place(Pixel { x, y: first.y + 1, ..first }, 0)], (0, all));
            for row in down.span()..down.span() + down.stride.min(down.kernel) {
                for column in 0..across.stride.min(across.kernel) {
                    let offset = row.wrapping_mul(strides.height).wrapping_add(column.wrapping_mul(strides.width));
                    let pixel = memory.source.wrapping_add(place.source).wrapping_add(offset);
                    (0..all).step_by(CACHE_LINE).for_each(|line| V::prefetch(pixel.wrapping_add(line)));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn tile<const OPERATION: u8, const P: usize, const N: usize>(
        &self,
        memory: &Memory,
        places: &[Place; P],
        inside: &Inside,
        (first, channels): (usize, usize),
    ) {
        let (strides, [down, across]) = (self.source.strides(), self.source.windows);
        let filter = if self.packer.is_some() { memory.scratch.cast_const() } else { memory.filter };
        let panel = filter.wrapping_add(first * down.kernel * across.kernel);
        // SAFETY: only taps inside the image are read, and a panel holds `N` vectors for each tap.
        unsafe {
            let mut sums = [[V::splat(if OPERATION == MAX { f32::NEG_INFINITY } else { 0.0 }); N]; P];
            for r in inside.rows.clone() {
                for s in inside.columns.clone() {
                    let tap = first + r * down.dilation * strides.height + s * across.dilation * strides.width;
                    for column in 0..N {
                        let weights = panel.wrapping_add(((r * across.kernel + s) * N + column) * V::LANES);
                        let weight = if OPERATION == WEIGHTED { V::load(weights) } else { sums[0][column] };
                        for row in 0..P {
                            let from = memory.source.add(places[row].source.wrapping_add(tap + column * V::LANES));
                            let (x, sum) = (V::load_up_to(from, lanes_in::<V, N>(column, channels)), sums[row][column]);
                            sums[row][column] = match OPERATION {
                                MAX => x.greater_or(sum),
                                SUM => x.add(sum),
                                _ => x.mul_add(weight, sum),
                            };
                        }
                    }
                }
            }
            self.store.write::<V, P, N>(memory, sums, places.as_ptr(), (first, channels));
        }
    }

    unsafe fn rows<const OPERATION: u8>(&self, memory: &Memory, rows: Range<usize>) {
        // SAFETY: passed on from the caller.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for row in rows {
                        self.row::<OPERATION>(memory, row);
                        if let Some(lines) = &self.finish {
                            let shape = self.store.shape;
                            lines.finish(memory, row * shape.width..(row + 1) * shape.width, 0..shape.channels, 0);
                        }
                    }
                },
            )
        }
    }
}

impl<V: Vector> Routine for Sliding<V> {
    fn scratch(&self) -> usize {
        self.packer.as_ref().map_or(0, Packer::len)
    }

    fn packing(&self) -> Option<Arc<dyn Packing>> {
        self.filter.clone().map(|panels| Arc::new(panels) as Arc<dyn Packing>)
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let shape = self.store.shape;
        let rows = shape.batch * shape.height;
        let taps = self.source.windows.iter().fold(shape.width * shape.channels, |n, w| n.saturating_mul(w.kernel));
        let tasks = rows.div_ceil(TASK.div_ceil(taps));
        if let Some(packer) = &self.packer {
            // SAFETY: passed on from the caller.
            unsafe { packer.pack_all(memory, 0, team) };
        }
        // SAFETY: passed on from the caller; each task writes its own rows.
        team.run(tasks, &|task, _| unsafe {
            match self.operation {
                MAX => self.rows::<MAX>(memory, share(rows, tasks, task)),
                SUM => self.rows::<SUM>(memory, share(rows, tasks, task)),
                _ => self.rows::<WEIGHTED>(memory, share(rows, tasks, task)),
            }
        });
    }
}
