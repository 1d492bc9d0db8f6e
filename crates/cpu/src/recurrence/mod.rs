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
mod track;

use std::cmp::Reverse;
use std::marker::PhantomData;
use std::ops::Range;

use sextant_graph::sequence::{Part, Recurrence, Sequence, real_frames};

use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::{CACHE_LINE, Vector};
use backward::Backward;
use forward::Forward;
use product::{Product, pack_rows, strip_len};
use split::Split;
use track::{Pass, Phase, Places, Track, Turn};

/// The vectors of units in a block.
const BLOCK: usize = 8;

/// The weights that are worth a task to pack.
const PACKING_TASK: usize = 1 << 14;

pub fn build<V: Vector>(sequence: Sequence, threads: usize) -> Option<Box<dyn Routine>> {
    match sequence {
        Sequence::Recurrence(sizes) => Some(Box::new(Walk::<V, Forward>::new(sequence, sizes, threads))),
        Sequence::RecurrenceGradient(sizes) => Some(Box::new(Walk::<V, Backward>::new(sequence, sizes, threads))),
        Sequence::Ctc(_) => None,
    }
}

#[derive(Clone, Copy)]
struct Sample {
    index: usize,
    len: usize,
}

/// A phase, and its packed weights: `[direction][vector of units][strip]`.
struct Stage {
    phase: Phase,
    /// For each vector of units.
    strips: usize,
    depth: usize,
    /// In the scratch memory.
    offset: usize,
}

struct Walk<V, P> {
    sizes: Recurrence,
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
    kinds: PhantomData<fn(V, P)>,
}

/// Some units of the tracks of one group.
struct Task<'a> {
    samples: &'a [Sample],
    direction: usize,
    group: usize,
    vectors: Range<usize>,
    states: *mut f32,
    sums: *mut f32,
}

impl<V: Vector, P: Pass> Walk<V, P> {
    fn new(sequence: Sequence, sizes: Recurrence, threads: usize) -> Self {
        let (directions, vectors) = (sizes.direction.count(), sizes.hidden.div_ceil(V::LANES));
        let split = Split::choose(&sizes, vectors, threads);
        let (rows, mut scratch) = (sizes.batch.div_ceil(split.groups), 0usize);
        let mut reserve = |count: usize, each: usize| {
            let start = scratch;
            scratch = start.saturating_add(count.saturating_mul(each)).min(usize::MAX / 2).next_multiple_of(CACHE_LINE);
            (start, each)
        };
        reserve(sizes.batch, size_of::<Sample>() / size_of::<f32>());
        let states =
            reserve(directions * split.groups * rows, (P::state_len(&sizes).div_ceil(CACHE_LINE) | 1) * CACHE_LINE);
        let sums = reserve(threads, rows * BLOCK * sizes.cell.gates() * V::LANES);
        let stage = |phase: Phase| {
            let gates = phase.gates.len();
            let (strips, depth) = if P::IS_TRANSPOSED { (1, gates * sizes.hidden) } else { (gates, sizes.hidden) };
            Stage { phase, strips, depth, offset: reserve(directions * vectors * strips, strip_len::<V>(depth)).0 }
        };
        let (stages, places) = (P::phases(&sizes).into_iter().map(stage).collect(), Places::new(sequence));
        Self { sizes, places, split, stages, vectors, rows, states, sums, scratch, kinds: PhantomData }
    }

    fn units(&self, vectors: &Range<usize>) -> Range<usize> {
        vectors.start * V::LANES..self.sizes.hidden.min(vectors.end * V::LANES)
    }

    /// The first strip of a vector of units.
    #[inline(always)]
    fn strips(&self, memory: &Memory, stage: &Stage, direction: usize, vector: usize) -> *mut f32 {
        let before = (direction * self.vectors + vector) * stage.strips;
        memory.scratch.wrapping_add(stage.offset + before * strip_len::<V>(stage.depth))
    }

    #[inline(always)]
    unsafe fn pack(&self, memory: &Memory, stage: &Stage, direction: usize, vectors: Range<usize>) {
        let (hidden, first_gate) = (self.sizes.hidden, direction * self.sizes.cell.gates() + stage.phase.gates.start);
        // SAFETY: as for `Routine::run`; only weights of real units are read.
        unsafe {
            let weights = self.places.operand(memory, Part::Weights).add(first_gate * hidden * hidden);
            if P::IS_TRANSPOSED {
                let (strips, strip_len) = (self.strips(memory, stage, direction, 0), strip_len::<V>(stage.depth));
                for term in 0..stage.depth {
                    for vector in vectors.clone() {
                        let (from, left) = (weights.add(term * hidden + vector * V::LANES), hidden - vector * V::LANES);
                        V::load_up_to(from, left).store(strips.add(vector * strip_len + term * V::LANES));
                    }
                }
                return;
            }
            for vector in vectors {
                for gate in 0..stage.strips {
                    let strip = self.strips(memory, stage, direction, vector).add(gate * strip_len::<V>(hidden));
                    let from = weights.add((gate * hidden + vector * V::LANES) * hidden);
                    pack_rows::<V>(from, hidden - vector * V::LANES, hidden, strip);
                }
            }
        }
    }

    unsafe fn pack_all(&self, memory: &Memory, team: &mut Team<'_>) {
        let (directions, weights) = (self.sizes.direction.count(), self.sizes.cell.gates() * self.sizes.hidden.pow(2));
        let blocks = self.vectors.div_ceil(BLOCK / 2);
        let tasks = (directions * blocks).min((directions * weights).div_ceil(PACKING_TASK));
        // SAFETY: as for `Routine::run`; each task writes its own strips.
        team.run(tasks, &|task, _| unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for block in share(directions * blocks, tasks, task) {
                        for stage in &self.stages {
                            self.pack(memory, stage, block / blocks, share(self.vectors, blocks, block % blocks));
                        }
                    }
                },
            )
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
        Task {
            samples,
            direction,
            group,
            vectors: 2 * pairs.start..self.vectors.min(2 * pairs.end),
            states: memory.scratch.wrapping_add(states),
            sums: memory.scratch.wrapping_add(self.sums.0 + thread * self.sums.1),
        }
    }

    #[inline(always)]
    fn tracks(&self, task: &Task<'_>) -> impl Iterator<Item = Track> {
        task.samples[task.group..].iter().step_by(self.split.groups).enumerate().map(|(row, sample)| Track {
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
        for first in task.vectors.clone().step_by(BLOCK).filter(|_| rows > 0) {
            let vectors = first..task.vectors.end.min(first + BLOCK);
            let product = Product {
                inputs: task.states.wrapping_add(stage.phase.inputs[turn.step % 2]),
                input_stride: self.states.1,
                rows,
                depth: stage.depth,
                weights: self.strips(memory, stage, task.direction, first),
                strips: vectors.len() * stage.strips,
                sums: task.sums,
            };
            // SAFETY: as in `begin`. No phase writes the inputs of its own product.
            unsafe {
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
        let tasks = self.sizes.direction.count() * self.split.groups * self.split.parts;
        // SAFETY: passed on from the caller. A product starts only when all the units of its inputs are written.
        unsafe {
            let samples = self.sort(memory);
            self.pack_all(memory, team);
            team.run(tasks, &|index, thread| {
                let task = self.task(memory, samples, index, thread);
                self.begin(&pass, &task);
                if self.split.parts == 1 {
                    self.turns(samples[task.group].len).for_each(|turn| self.advance(memory, &pass, &task, turn));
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
