//! A filter's gradient as several partial sums, each over its own pixels, and their total.
//!
//! The number of parts follows from the shapes alone, so that any number of threads gives the same bits.

use sextant_plan::{Nchw, Step};

use crate::crew::Team;
use crate::routine::{Memory, share};
use crate::vector::Vector;

/// The floats that are worth a task.
const TASK: usize = 1 << 14;

/// In a part.
const FEWEST_PIXELS: usize = 384;

/// In all the parts, if there are several.
const MOST_SUMS: usize = 512 << 10;

/// `[part][row][column]`, at the start of the scratch memory.
pub struct Partials {
    pub parts: usize,
    pub rows: usize,
    /// The floats between rows, in whole vectors.
    pub stride: usize,
    /// The filter's extents and strides, with its outputs as the batch.
    shape: Nchw,
    output: Nchw,
}

impl Partials {
    pub fn new(step: &Step, parts: usize, rows: usize, stride: usize) -> Self {
        Self { parts, rows, stride, shape: Nchw::of(&step.shape), output: Nchw::of(&step.output.strides) }
    }

    /// Into how many parts to cut the pixels of a filter of so many weights, whose work is worth so many tasks.
    pub fn count(pixels: usize, weights: usize, worthwhile: usize) -> usize {
        1 << (pixels / FEWEST_PIXELS).min(worthwhile).min(MOST_SUMS / weights).clamp(1, 64).ilog2()
    }

    /// With the parts of outputs and input channels exchanged.
    pub fn transposed(self) -> Self {
        let swap = |axes: Nchw| Nchw { batch: axes.channels, channels: axes.batch, ..axes };
        Self { shape: swap(self.shape), output: swap(self.output), ..self }
    }

    pub fn len(&self) -> usize {
        self.parts.saturating_mul(self.rows).saturating_mul(self.stride).min(usize::MAX / 2).next_multiple_of(16)
    }

    #[inline(always)]
    pub fn row(&self, memory: &Memory, part: usize, row: usize) -> *mut f32 {
        memory.scratch.wrapping_add((part * self.rows + row) * self.stride)
    }

    /// The output's offset for a tap, counted in row-major order.
    #[inline(always)]
    fn tap(&self, tap: usize) -> usize {
        tap / self.shape.width * self.output.height + tap % self.shape.width * self.output.width
    }

    /// Stores the totals of rows that are each `[tap][channel]` of one output.
    ///
    /// # Safety
    /// As for [`crate::routine::Routine::run`], and every row of every part has been written.
    pub unsafe fn store_outputs<V: Vector>(&self, memory: &Memory, team: &mut Team<'_>) {
        let (channels, strides) = (self.shape.channels, self.output);
        // SAFETY: passed on from the caller.
        unsafe {
            self.total::<V>(memory, team, &|output, totals| {
                for tap in 0..self.shape.plane() {
                    let to = memory.output.add(output * strides.batch + self.tap(tap));
                    scatter(totals.add(tap * channels), to, strides.channels, channels);
                }
            });
        }
    }

    /// Stores the totals of rows that are each one channel of one tap, for every output.
    ///
    /// # Safety
    /// As for [`Self::store_outputs`].
    pub unsafe fn store_terms<V: Vector>(&self, memory: &Memory, team: &mut Team<'_>) {
        let channels = self.shape.channels;
        // SAFETY: passed on from the caller.
        unsafe {
            self.total::<V>(memory, team, &|term, totals| {
                let to = memory.output.add(self.tap(term / channels) + term % channels * self.output.channels);
                scatter(totals, to, self.output.batch, self.shape.batch);
            });
        }
    }

    /// Adds the other parts to the first, and gives each row to `store`.
    unsafe fn total<V: Vector>(
        &self,
        memory: &Memory,
        team: &mut Team<'_>,
        store: &(dyn Fn(usize, *const f32) + Sync),
    ) {
        let tasks = self.len().div_ceil(TASK).min(self.rows);
        // SAFETY: passed on from the caller; each task has its own rows.
        team.run(tasks, &|task, _| unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for row in share(self.rows, tasks, task) {
                        let totals = self.row(memory, 0, row);
                        for others in (1..self.parts).map(|part| self.row(memory, part, row)) {
                            for at in (0..self.stride).step_by(V::LANES) {
                                V::load(totals.add(at)).add(V::load(others.add(at))).store(totals.add(at));
                            }
                        }
                        store(row, totals);
                    }
                },
            )
        });
    }
}

#[inline(always)]
unsafe fn scatter(from: *const f32, to: *mut f32, stride: usize, len: usize) {
    for index in 0..len {
        // SAFETY: passed on from the caller.
        unsafe { *to.add(index * stride) = *from.add(index) };
    }
}
