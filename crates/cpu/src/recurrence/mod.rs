//! A recurrence and its gradient.
//!
//! A track is one sample in one direction. The samples are sorted by length and dealt out to groups, so that the groups
//! have equal work, and the tracks of a group that still have frames are its first ones. A thread takes a group through
//! every frame; or, where samples are few or weights many, some of its units through one product. Each block of units
//! goes through its cell as soon as it has its sums.
//!
//! The scratch memory holds the sorted samples, each track's state, each thread's sums, and the packed weights.

mod activation;
mod backward;
mod forward;
mod product;
mod split;
#[cfg(test)]
mod tests;
mod track;

use std::cmp::Reverse;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use sextant_graph::sequence::{Part, Recurrence, Sequence, real_frames};

use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::{CACHE_LINE, FAR, Vector};
use backward::Backward;
use forward::Forward;
use product::{Product, pack_columns, pack_rows, strip_len};
use split::{MAX_ROWS, Split};
use track::{MAX_TOUCHED, Pass, Phase, Places, Sizes, Track, Turn};

/// The vectors of units in a block.
const BLOCK: usize = 8;

/// The same, where a block is packed for one use.
const SHORT_BLOCK: usize = 2;

/// The weights that are worth a task to pack.
const PACKING_TASK: usize = 1 << 14;

pub fn build<V: Vector>(sequence: Sequence, threads: usize) -> Option<Box<dyn Routine>> {
    match sequence {
        Sequence::Recurrence(sizes) => Some(Box::new(Walk::<V, Forward>::new(sequence, Sizes::new(&sizes), threads))),
        Sequence::RecurrenceGradient(sizes) => Some(Box::new(Walk::<V, Backward>::new(
            sequence,
            Sizes::new(&Recurrence { has_tape: true, ..sizes }),
            threads,
        ))),
        Sequence::Ctc(_) => None,
    }
}

#[derive(Clone, Copy)]
struct Sample {
    index: usize,
    len: usize,
}

/// A phase, and its packed weights: `[direction][vector of units][strip]`, or one block for each thread.
struct Stage {
    phase: Phase,
    /// For each vector of units.
    strips: usize,
    depth: usize,
    /// In the scratch memory.
    offset: usize,
}

struct Walk<V, P> {
    sizes: Sizes,
    places: Places,
    split: Split,
    stages: Vec<Stage>,
    /// How many hold the units.
    vectors: usize,
    /// The most samples in a group.
    rows: usize,
    /// Where the first lies in the scratch memory, and the floats from one to the next.
    states: (usize, usize),
    sums: (usize, usize),
    scratch: usize,
    threads: usize,
    /// Whether each weight is used once, so that a thread packs a block just before its product.
    packs_blocks: bool,
    /// Whether the tensors are too large for the caches.
    is_far: bool,
    kinds: PhantomData<fn(V, P)>,
}

/// Some units of the tracks of one group.
struct Task<'a> {
    /// Its own are every `dealt`th of these.
    samples: &'a [Sample],
    dealt: usize,
    direction: usize,
    vectors: Range<usize>,
    thread: usize,
    states: *mut f32,
    sums: *mut f32,
}

impl<V: Vector, P: Pass> Walk<V, P> {
    fn new(sequence: Sequence, sizes: Sizes, threads: usize) -> Self {
        Self::with_split(sequence, sizes, Split::choose(&sizes, sizes.hidden.div_ceil(V::LANES), threads), threads)
    }

    fn with_split(sequence: Sequence, sizes: Sizes, split: Split, threads: usize) -> Self {
        let (directions, vectors) = (sizes.directions, sizes.hidden.div_ceil(V::LANES));
        let (rows, mut scratch) = (sizes.batch.div_ceil(split.groups), 0usize);
        let mut reserve = |count: usize, each: usize| {
            let start = scratch;
            scratch = start.saturating_add(count.saturating_mul(each)).min(usize::MAX / 2).next_multiple_of(CACHE_LINE);
            (start, each)
        };
        reserve(sizes.batch, size_of::<Sample>() / size_of::<f32>());
        let states =
            reserve(directions * split.groups * rows, (P::state_len(&sizes).div_ceil(CACHE_LINE) | 1) * CACHE_LINE);
        let sums = reserve(threads, rows * BLOCK * sizes.gates * V::LANES);
        let packs_blocks = sizes.frames == 1 && split.groups == 1;
        let packed = if packs_blocks { threads * SHORT_BLOCK } else { directions * vectors };
        let stage = |phase: Phase| {
            let gates = phase.gates.len();
            let (strips, depth) = if P::IS_TRANSPOSED { (1, gates * sizes.hidden) } else { (gates, sizes.hidden) };
            Stage { phase, strips, depth, offset: reserve(packed * strips, strip_len::<V>(depth)).0 }
        };
        let (stages, places) = (P::phases(&sizes).into_iter().map(stage).collect(), Places::new(sequence));
        let is_far = sizes.plane > FAR / MAX_TOUCHED;
        Self {
            sizes,
            places,
            split,
            stages,
            vectors,
            rows,
            states,
            sums,
            scratch,
            threads,
            packs_blocks,
            is_far,
            kinds: PhantomData,
        }
    }

    fn units(&self, vectors: &Range<usize>) -> Range<usize> {
        vectors.start * V::LANES..self.sizes.hidden.min(vectors.end * V::LANES)
    }

    /// The first strip of a vector of units.
    fn strips(&self, memory: &Memory, stage: &Stage, direction: usize, vector: usize) -> *mut f32 {
        let before = (direction * self.vectors + vector) * stage.strips;
        memory.scratch.wrapping_add(stage.offset + before * strip_len::<V>(stage.depth))
    }

    /// Writes the strips of these vectors of units.
    unsafe fn pack(&self, memory: &Memory, stage: &Stage, direction: usize, vectors: &Range<usize>, to: *mut f32) {
        let (hidden, first_gate) = (self.sizes.hidden, direction * self.sizes.gates + stage.phase.gates.start);
        let (units, strip_len) = (self.units(vectors), strip_len::<V>(stage.depth));
        // SAFETY: as for `Routine::run`; only weights of real units are read.
        unsafe {
            let weights = self.places.operand(memory, Part::Weights).add(first_gate * hidden * hidden);
            V::enter(
                #[inline(always)]
                || {
                    if P::IS_TRANSPOSED {
                        return pack_columns::<V>(weights.add(units.start), hidden, units.len(), stage.depth, to);
                    }
                    for (vector, unit) in units.clone().step_by(V::LANES).enumerate() {
                        for gate in 0..stage.strips {
                            let strip = to.add((vector * stage.strips + gate) * strip_len);
                            pack_rows::<V>(weights.add((gate * hidden + unit) * hidden), hidden - unit, hidden, strip);
                        }
                    }
                },
            )
        }
    }

    unsafe fn pack_all(&self, memory: &Memory, team: &mut Team<'_>) {
        let Sizes { directions, gates, hidden, .. } = self.sizes;
        let cuts = (gates * hidden * hidden).div_ceil(PACKING_TASK).min(2 * self.threads).min(self.vectors);
        team.run(directions * cuts, &|task, _| {
            let (direction, vectors) = (task / cuts, share(self.vectors, cuts, task % cuts));
            for stage in &self.stages {
                let to = self.strips(memory, stage, direction, vectors.start);
                // SAFETY: as for `Routine::run`; each task writes its own strips.
                unsafe { self.pack(memory, stage, direction, &vectors, to) };
            }
        });
    }

    /// The samples, the longest first.
    unsafe fn sort<'a>(&self, memory: &'a Memory) -> &'a [Sample] {
        let (lengths, samples) = (self.places.operand(memory, Part::Lengths), memory.scratch.cast::<Sample>());
        // SAFETY: as for `Routine::run`. The scratch memory starts on a cache line, and nothing else uses this part.
        let samples = unsafe {
            for index in 0..self.sizes.batch {
                samples.add(index).write(Sample { index, len: real_frames(*lengths.add(index), self.sizes.frames) });
            }
            std::slice::from_raw_parts_mut(samples, self.sizes.batch)
        };
        samples.sort_unstable_by_key(|sample| (Reverse(sample.len), sample.index));
        samples
    }

    /// Neighbouring tasks have the same weights.
    fn task<'a>(&self, memory: &Memory, samples: &'a [Sample], index: usize, thread: usize) -> Task<'a> {
        let Split { groups, parts } = self.split;
        let (direction, part, group) = (index / groups / parts, index / groups % parts, index % groups);
        let pairs = share(self.vectors.div_ceil(2), parts, part);
        let states = self.states.0 + (direction * groups + group) * self.rows * self.states.1;
        // Neighbours in memory stay together where that costs no balance.
        let is_even = samples[0].len == samples[samples.len() - 1].len;
        let (own, dealt) =
            if is_even { (share(samples.len(), groups, group), 1) } else { (group..samples.len(), groups) };
        Task {
            samples: &samples[own],
            dealt,
            direction,
            vectors: 2 * pairs.start..self.vectors.min(2 * pairs.end),
            thread,
            states: memory.scratch.wrapping_add(states),
            sums: memory.scratch.wrapping_add(self.sums.0 + thread * self.sums.1),
        }
    }

    #[inline(always)]
    fn tracks(&self, task: &Task<'_>) -> impl Iterator<Item = Track> {
        task.samples.iter().step_by(task.dealt).enumerate().map(|(row, sample)| Track {
            sample: sample.index,
            direction: task.direction,
            len: sample.len,
            state: task.states.wrapping_add(row * self.states.1),
        })
    }

    unsafe fn begin(&self, pass: &P, task: &Task<'_>) {
        // SAFETY: as for `Routine::run`; the task's units of its tracks are its own.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for track in self.tracks(task) {
                        pass.begin::<V>(track, self.units(&task.vectors));
                    }
                },
            )
        }
    }

    unsafe fn advance(&self, memory: &Memory, pass: &P, task: &Task<'_>, turn: Turn) {
        let (stage, rows) =
            (&self.stages[turn.phase], self.tracks(task).take_while(|track| turn.step < track.len).count());
        let (mut touched, mut count) = ([const { MaybeUninit::uninit() }; MAX_ROWS * MAX_TOUCHED], 0);
        if self.is_far {
            for track in self.tracks(task).take(rows) {
                pass.touched(track, turn.step, |row| {
                    touched[count].write(row);
                    count += 1;
                });
            }
        }
        // SAFETY: that many were just written.
        let touched = unsafe { std::slice::from_raw_parts(touched.as_ptr().cast(), count) };
        let size = if self.packs_blocks { SHORT_BLOCK } else { BLOCK };
        let blocks = if rows > 0 { task.vectors.len().div_ceil(size) } else { 0 };
        for block in 0..blocks {
            // There and back, so that a step starts with the weights that are still in the cache.
            let block = if turn.step.is_multiple_of(2) { block } else { blocks - 1 - block };
            let first = task.vectors.start + size * block;
            let vectors = first..task.vectors.end.min(first + size);
            let (direction, vector) = if self.packs_blocks { (0, task.thread * size) } else { (task.direction, first) };
            let weights = self.strips(memory, stage, direction, vector);
            let product = Product {
                inputs: task.states.wrapping_add(stage.phase.inputs[turn.step % 2]),
                input_stride: self.states.1,
                rows,
                depth: stage.depth,
                weights,
                strips: vectors.len() * stage.strips,
                sums: task.sums,
                wanted: (touched, self.units(&vectors)),
            };
            // SAFETY: as in `begin`. No phase writes the inputs of its own product.
            unsafe {
                if self.packs_blocks {
                    self.pack(memory, stage, task.direction, &vectors, weights);
                }
                product.run::<V>();
                V::enter(
                    #[inline(always)]
                    || {
                        for (row, track) in self.tracks(task).take(rows).enumerate() {
                            let sums = task.sums.add(row * product.strips * V::LANES);
                            pass.finish::<V>(track, turn, self.units(&vectors), sums);
                        }
                    },
                )
            }
        }
    }

    fn turns(&self, steps: usize) -> impl Iterator<Item = Turn> {
        (0..steps).flat_map(|step| (0..self.stages.len()).map(move |phase| Turn { step, phase }))
    }
}

impl<V: Vector, P: Pass> Routine for Walk<V, P> {
    fn scratch(&self) -> usize {
        self.scratch
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let pass = P::bind(self.sizes, &self.places, memory);
        let tasks = self.sizes.directions * self.split.groups * self.split.parts;
        // SAFETY: passed on from the caller. A product starts only when all the units of its inputs are written.
        unsafe {
            let samples = self.sort(memory);
            if !self.packs_blocks {
                self.pack_all(memory, team);
            }
            team.run(tasks, &|index, thread| {
                let task = self.task(memory, samples, index, thread);
                self.begin(&pass, &task);
                if self.split.parts == 1 {
                    self.turns(task.samples[0].len).for_each(|turn| self.advance(memory, &pass, &task, turn));
                }
            });
            if self.split.parts > 1 {
                for turn in self.turns(samples[0].len) {
                    team.run(tasks, &|index, thread| {
                        self.advance(memory, &pass, &self.task(memory, samples, index, thread), turn)
                    });
                }
            }
        }
    }
}
