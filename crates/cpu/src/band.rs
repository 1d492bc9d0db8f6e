//! Depthwise convolution with a filter of 3, 5 or 7 columns, which loads each input once for all the taps of a row.
//!
//! A tile is one vector of channels in a band of neighbouring outputs. The filter is panels of `[tap][lane]`.

use std::ops::Range;
use std::sync::Arc;

use sextant_plan::{Conv, Packing, Panels, Source, Step, TermOrder};

use crate::conv::Packer;
use crate::crew::Team;
use crate::elementwise::Lines;
use crate::routine::{Memory, Routine, share};
use crate::sliding::taps_inside;
use crate::store::{Fused, Pixel, Place, Store};
use crate::vector::{CACHE_LINE, Vector};

/// The outputs in a band.
const BAND: usize = 8;
/// The least work, in taps of one channel, that is worth a task.
const TASK: usize = 1 << 16;

pub struct Band<V> {
    source: Source,
    store: Store,
    /// The expression, if the store cannot apply it.
    finish: Option<Lines<V>>,
    panels: Panels,
    packer: Option<Packer<V>>,
}

/// For a depthwise convolution.
pub fn applies(conv: &Conv) -> bool {
    let across = conv.source.windows[1];
    matches!((across.kernel, across.stride, across.dilation), (3 | 5, 1 | 2, 1) | (7, 1, 1))
}

pub fn pays(step: &Step) -> bool {
    step.shape[3] > BAND / 2
}

/// What the tiles of one band share.
struct Stretch {
    /// Of its outputs, the last first.
    places: [Place; BAND],
    /// The distance of the first window's corner from the first input. It wraps where that lies before the image.
    corner: usize,
    /// The filter's rows, and the columns from the corner on, that lie inside the image.
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<V: Vector> Band<V> {
    pub fn new(step: &Step, conv: &Conv, fused: Fused, finish: Option<Lines<V>>) -> Self {
        let panels =
            Panels { groups: 1, group_outputs: conv.outputs(), ..Panels::new(conv, V::LANES, TermOrder::ByTap) };
        let (source, packer) = (conv.source.clone(), Packer::new(conv, &panels));
        Self { source, store: Store::new(step, fused), finish, panels, packer }
    }

    /// Asks for a tile's share of the memory that the next band adds, because the processor cannot follow so many strides.
    #[inline(always)]
    fn prefetch<const K: usize, const S: usize>(
        &self,
        memory: &Memory,
        stretch: &Stretch,
        [row_step, step]: [usize; 2],
        first: usize,
    ) {
        let fetch = |band: *const f32, pixels: usize| {
            for line in 0..pixels * V::LANES / CACHE_LINE {
                V::prefetch(band.wrapping_add(first * pixels + line * CACHE_LINE));
            }
        };
        let inputs = memory.source.wrapping_add(stretch.corner).wrapping_add(step.wrapping_mul((BAND - 1) * S + K));
        for row in stretch.rows.end.saturating_sub(S)..stretch.rows.end {
            fetch(inputs.wrapping_add(row * row_step), BAND * S);
        }
        fetch(memory.output.wrapping_add(stretch.places[0].output + self.store.shape.channels), BAND);
    }

    /// For a filter of `K` columns and a stride of `S`. With `WHOLE`, no column lies outside the image.
    #[inline(always)]
    unsafe fn tile<const K: usize, const S: usize, const WHOLE: bool>(
        &self,
        memory: &Memory,
        stretch: &Stretch,
        [row_step, step]: [usize; 2],
        (first, count): (usize, usize),
    ) {
        self.prefetch::<K, S>(memory, stretch, [row_step, step], first);
        let filter = if self.packer.is_some() { memory.scratch.cast_const() } else { memory.filter };
        // SAFETY: passed on from the caller; only inputs inside the image are read.
        unsafe {
            let mut sums = [[V::splat(0.0)]; BAND];
            for row in stretch.rows.clone() {
                let mut weights = [V::splat(0.0); K];
                for tap in 0..K {
                    weights[tap] = V::load(filter.add(first * self.panels.taps + (row * K + tap) * V::LANES));
                }
                let mut from = memory.source.wrapping_add(stretch.corner).wrapping_add(row * row_step + first);
                // The compiler does not unroll a loop of this length by itself.
                macro_rules! columns {
                    ($($column:literal)*) => {$(
                        if $column < (BAND - 1) * S + K && (WHOLE || stretch.columns.contains(&$column)) {
                            let x = V::load_up_to(from, count);
                            for output in 0..BAND {
                                if let Some(tap) = usize::checked_sub($column, output * S).filter(|&tap| tap < K) {
                                    let [sum] = &mut sums[BAND - 1 - output];
                                    *sum = x.mul_add(weights[tap], *sum);
                                }
                            }
                        }
                        from = from.wrapping_add(step);
                    )*};
                }
                columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18);
                let _ = from;
            }
            self.store.write::<V, BAND, 1>(memory, sums, stretch.places.as_ptr(), (first, count));
        }
    }

    #[inline(always)]
    unsafe fn row<const K: usize, const S: usize>(&self, memory: &Memory, row: usize) {
        let (shape, strides, [down, across]) = (self.store.shape, self.source.strides(), self.source.windows);
        let (pixel, steps) = (Pixel::at(row * shape.width, shape), [down.dilation * strides.height, strides.width]);
        let rows = taps_inside(down, pixel.y, self.source.shape.height);
        let top = (pixel.y * down.stride).wrapping_sub(down.pad_before).wrapping_mul(strides.height);
        let (whole, rest) = (shape.channels / V::LANES * V::LANES, shape.channels % V::LANES);
        for x in (0..shape.width).step_by(BAND) {
            // Outputs beyond the image repeat the last place. They are stored first, so the real one wins.
            let mut places = [Place::default(); BAND];
            for index in 0..BAND {
                places[BAND - 1 - index] = self.store.place(Pixel { x: (x + index).min(shape.width - 1), ..pixel }, 0);
            }
            let left = (x * S).wrapping_sub(across.pad_before).wrapping_mul(strides.width);
            let corner = (pixel.image * strides.batch).wrapping_add(top).wrapping_add(left);
            let [start, end] =
                [0, self.source.shape.width].map(|edge| (across.pad_before + edge).saturating_sub(x * S));
            let stretch = Stretch { places, corner, rows: rows.clone(), columns: start..end };
            // SAFETY: passed on from the caller; the places are of real pixels.
            unsafe {
                if start == 0 && end >= (BAND - 1) * S + K {
                    for first in (0..whole).step_by(V::LANES) {
                        self.tile::<K, S, true>(memory, &stretch, steps, (first, V::LANES));
                    }
                } else {
                    for first in (0..whole).step_by(V::LANES) {
                        self.tile::<K, S, false>(memory, &stretch, steps, (first, V::LANES));
                    }
                }
                if rest > 0 {
                    self.tile::<K, S, false>(memory, &stretch, steps, (whole, rest));
                }
            }
        }
    }
}

impl<V: Vector> Routine for Band<V> {
    fn scratch(&self) -> usize {
        self.packer.as_ref().map_or(0, Packer::len)
    }

    fn packing(&self) -> Option<Arc<dyn Packing>> {
        self.packer.is_none().then(|| Arc::new(self.panels.clone()) as _)
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let (shape, across) = (self.store.shape, self.source.windows[1]);
        let rows = shape.batch * shape.height;
        let tasks = rows.div_ceil(TASK.div_ceil((shape.width * shape.channels).saturating_mul(self.panels.taps)));
        // SAFETY: passed on from the caller; each task writes its own rows.
        unsafe {
            if let Some(packer) = &self.packer {
                packer.pack_all(memory, 0, team);
            }
            team.run(tasks, &|task, _| {
                for row in share(rows, tasks, task) {
                    macro_rules! by_window {
                        ($($kernel:literal $stride:literal,)*) => {
                            match (across.kernel, across.stride) {
                                $(($kernel, $stride) => V::enter(#[inline(always)] || self.row::<$kernel, $stride>(memory, row)),)*
                                _ => unreachable!("it applies to no other window"),
                            }
                        };
                    }
                    by_window!(3 1, 3 2, 5 1, 5 2, 7 1,);
                    if let Some(lines) = &self.finish {
                        lines.finish(memory, row * shape.width..(row + 1) * shape.width, 0..shape.channels, 0);
                    }
                }
            });
        }
    }
}
