//! The CTC loss and its gradient: a softmax over each frame, then a walk through each sample's label.
//!
//! The scratch memory holds a [`Normaliser`] for each frame of each sample, then the lattices that are in use at once.
//! A frame, and then a sample, is the work of one task, so any number of threads gives the same bits.

mod lattice;
mod softmax;
mod wide;

use std::marker::PhantomData;

use sextant_graph::sequence::{Ctc, Sequence, real_frames};

use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::{CACHE_LINE, Vector};
use lattice::Lattice;
use softmax::{Normaliser, exponentials, softmax};

/// The logits that are worth a task.
const TASK: usize = 1 << 15;
/// How many frames ahead a lattice asks for its classes. A sample's frames are too far apart for the processor to guess.
const AHEAD: usize = 3;

struct Loss<V> {
    ctc: Ctc,
    threads: usize,
    vector: PhantomData<V>,
}

pub fn build<V: Vector>(sequence: Sequence, threads: usize) -> Option<Box<dyn Routine>> {
    let Sequence::Ctc(ctc) = sequence else { return None };
    Some(Box::new(Loss::<V> { ctc, threads, vector: PhantomData }))
}

impl<V: Vector> Loss<V> {
    /// A row is one frame of one sample.
    fn rows(&self) -> usize {
        self.ctc.frames * self.ctc.batch
    }

    /// Where this one starts in the scratch memory.
    fn lattice_start(&self, index: usize) -> usize {
        let steps = if self.ctc.has_gradient { self.ctc.frames + 1 } else { 0 };
        let lattices = lattice::scratch(self.ctc.longest, steps).saturating_mul(index);
        (2 * self.rows()).next_multiple_of(CACHE_LINE).saturating_add(lattices)
    }

    #[inline(always)]
    unsafe fn logits(&self, memory: &Memory, frame: usize, sample: usize) -> *const f32 {
        // SAFETY: passed on from the caller.
        let steps = memory.reads.get(4).map(|steps| unsafe { steps.cast::<[f32; 2]>().read() });
        memory.reads[0].wrapping_add(self.ctc.row(steps, frame, sample).wrapping_mul(self.ctc.classes))
    }

    /// Of a sample's gradient.
    #[inline(always)]
    unsafe fn factor(&self, memory: &Memory, sample: usize) -> f32 {
        // SAFETY: passed on from the caller.
        memory.reads.get(5).map_or(1.0, |factors| unsafe { *factors.add(sample) })
    }

    #[inline(always)]
    fn gradient(&self, memory: &Memory, row: usize) -> *mut f32 {
        memory.output.wrapping_add(row.wrapping_mul(self.ctc.classes))
    }

    #[inline(always)]
    unsafe fn normalise(&self, memory: &Memory, row: usize) {
        let Ctc { frames, batch, classes, has_gradient, takes_logarithms, .. } = self.ctc;
        let (gradient, frame, sample) = (has_gradient.then(|| self.gradient(memory, row)), row / batch, row % batch);
        // SAFETY: passed on from the caller.
        unsafe {
            if frame < real_frames(*memory.reads[2].add(sample), frames) {
                let logits = self.logits(memory, frame, sample);
                if let (true, Some(gradient)) = (takes_logarithms, gradient) {
                    exponentials::<V>(logits, classes, self.factor(memory, sample), gradient);
                }
                *memory.scratch.cast::<Normaliser>().add(row) = match takes_logarithms {
                    true => Normaliser { top: 0.0, scale: 1.0 },
                    false => softmax::<V>(logits, classes, gradient),
                };
            } else if let Some(gradient) = gradient {
                gradient.write_bytes(0, classes);
            }
        }
    }

    /// The loss of a sample. If that is finite, its gradient is complete.
    #[inline(always)]
    unsafe fn walk(&self, memory: &Memory, sample: usize, scratch: *mut f32) -> f32 {
        let Ctc { frames, batch, classes, longest, blank, has_gradient, takes_logarithms } = self.ctc;
        // SAFETY: passed on from the caller. Without a flaw, the label lies in its row and holds only classes.
        unsafe {
            let labels = std::slice::from_raw_parts(memory.reads[1].add(sample * longest), longest);
            let (length, label_length) = (*memory.reads[2].add(sample), *memory.reads[3].add(sample));
            if self.ctc.flaw(labels, length, label_length).is_some() {
                return f32::NAN;
            }
            let (label, frames) = (&labels[..label_length as usize], real_frames(length, frames));
            let lattice = Lattice::<V>::new(label, blank, scratch, has_gradient);
            let prefetch = |row: *const f32| match classes > label.len() * CACHE_LINE {
                true => lattice.prefetch(row),
                false => {
                    (0..=classes.div_ceil(CACHE_LINE)).for_each(|line| V::prefetch(row.wrapping_add(line * CACHE_LINE)))
                }
            };
            for frame in 0..frames {
                let normaliser = *memory.scratch.cast::<Normaliser>().add(frame * batch + sample);
                if normaliser.scale.is_nan() {
                    return f32::NAN;
                }
                let logits = self.logits(memory, frame, sample);
                prefetch(self.logits(memory, frame + AHEAD, sample));
                lattice.advance(frame, logits, normaliser);
                if takes_logarithms && lattice.met_fault(*logits.add(blank)) {
                    return f32::NAN;
                }
            }
            // Rounding can take a softmax's probability just above 1.
            let loss = lattice.finish(frames).max(if takes_logarithms { f32::NEG_INFINITY } else { 0.0 });
            if has_gradient && loss.is_finite() {
                lattice.turn(frames, self.factor(memory, sample));
                for frame in (0..frames).rev() {
                    prefetch(self.gradient(memory, frame.saturating_sub(AHEAD) * batch + sample));
                    lattice.retreat(frame, self.gradient(memory, frame * batch + sample));
                }
            }
            loss
        }
    }
}

impl<V: Vector> Routine for Loss<V> {
    fn scratch(&self) -> usize {
        self.lattice_start(self.threads.min(self.ctc.batch))
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let (Ctc { batch, classes, has_gradient, .. }, rows) = (self.ctc, self.rows());
        let tasks = rows.div_ceil(TASK.div_ceil(classes));
        // SAFETY: passed on from the caller; each task has its own rows.
        team.run(tasks, &|task, _| unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for row in share(rows, tasks, task) {
                        self.normalise(memory, row);
                    }
                },
            )
        });
        let gradient_rows = if has_gradient { rows } else { 0 };
        // SAFETY: passed on from the caller; each task has its own sample, and a lattice that no other is using.
        team.run(batch, &|sample, thread| unsafe {
            let scratch = memory.scratch.add(self.lattice_start(if batch < self.threads { sample } else { thread }));
            let loss = V::enter(
                #[inline(always)]
                || self.walk(memory, sample, scratch),
            );
            *memory.output.add(gradient_rows * classes + sample) = loss;
            if !loss.is_finite() {
                for row in (sample..gradient_rows).step_by(batch) {
                    self.gradient(memory, row).write_bytes(0, classes);
                }
            }
        });
    }
}
