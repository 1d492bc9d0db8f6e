//! Where one sample in one direction lies in the tensors, and what a pass does with it.

use std::ops::Range;

use sextant_graph::sequence::{Cell, Part, Recurrence, Sequence};

use crate::routine::Memory;
use crate::vector::Vector;

/// The most rows of tensors that a track reads and writes at a step.
pub const MAX_TOUCHED: usize = 11;

/// One product of a frame.
#[derive(Clone, Debug)]
pub struct Phase {
    /// Those whose weights it uses.
    pub gates: Range<usize>,
    /// Where its inputs start in a track's state, at even and at odd steps.
    pub inputs: [usize; 2],
}

/// What is done between the products, going forward or going back. A track's step counts the frames that it has done.
pub trait Pass: Sync + 'static {
    /// Whether the products are with the transposed weights, so that a unit has one sum over all the gates.
    const IS_TRANSPOSED: bool;

    fn phases(sizes: &Sizes) -> Vec<Phase>;

    /// The floats that a track keeps.
    fn state_len(sizes: &Sizes) -> usize;

    /// With the tensors of one call.
    fn bind(sizes: Sizes, places: &Places, memory: &Memory) -> Self;

    /// Sets these units up for the first step, and writes their zeros past the track's length.
    ///
    /// # Safety
    /// As for [`crate::routine::Routine::run`], and no other thread has these units of the track.
    unsafe fn begin<V: Vector>(&self, track: Track, units: Range<usize>);

    /// Gives `row` each row of a tensor that [`Self::finish`] will touch.
    fn touched(&self, track: Track, step: usize, row: impl FnMut(*const f32));

    /// Takes the sums of a phase, as `[vector of units][gate][lane]`.
    ///
    /// # Safety
    /// As for [`Self::begin`], and the step is below the track's length.
    unsafe fn finish<V: Vector>(&self, track: Track, turn: Turn, units: Range<usize>, sums: *const f32);
}

/// One phase of one step.
#[derive(Clone, Copy)]
pub struct Turn {
    pub step: usize,
    pub phase: usize,
}

/// Where a sequence's operands and results are.
pub struct Places {
    operands: Vec<Part>,
    results: Vec<(Part, usize)>,
}

impl Places {
    pub fn new(sequence: Sequence) -> Self {
        let results = sequence.results().into_iter().filter_map(|(part, _)| Some((part, sequence.offset(part)?)));
        Self { operands: sequence.operands().into_iter().map(|(part, _)| part).collect(), results: results.collect() }
    }

    /// Null if there is none.
    pub fn operand(&self, memory: &Memory, part: Part) -> *const f32 {
        self.operands.iter().position(|&other| other == part).map_or(std::ptr::null(), |index| memory.reads[index])
    }

    /// Null if there is none.
    pub fn result(&self, memory: &Memory, part: Part) -> *mut f32 {
        let found = self.results.iter().find(|(other, _)| *other == part);
        found.map_or(std::ptr::null_mut(), |(_, offset)| memory.output.wrapping_add(*offset))
    }
}

/// A recurrence's sizes, and what follows from them.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub cell: Cell,
    pub frames: usize,
    pub batch: usize,
    pub directions: usize,
    pub hidden: usize,
    pub gates: usize,
    pub states: usize,
    /// Of the tape; 0 if there is none.
    pub planes: usize,
    /// The floats in one.
    pub plane: usize,
    /// For each direction.
    pub is_reverse: [bool; 2],
}

impl Sizes {
    pub fn new(recurrence: &Recurrence) -> Self {
        let Recurrence { cell, direction, frames, batch, hidden, has_tape, .. } = *recurrence;
        let (directions, gates, states) = (direction.count(), cell.gates(), cell.states());
        let (planes, plane) = (if has_tape { cell.tape_planes() } else { 0 }, recurrence.plane());
        let is_reverse = [0, 1].map(|index| direction.is_reverse(index));
        Self { cell, frames, batch, directions, hidden, gates, states, planes, plane, is_reverse }
    }
}

/// One sample in one direction.
#[derive(Clone, Copy)]
pub struct Track {
    pub sample: usize,
    pub direction: usize,
    /// Its real frames.
    pub len: usize,
    /// What it keeps from one product to the next, in the scratch memory.
    pub state: *mut f32,
}

impl Track {
    /// The frame that the forward pass does at this step.
    #[inline(always)]
    pub fn frame(&self, sizes: &Sizes, step: usize) -> usize {
        if sizes.is_reverse[self.direction % 2] { self.len - 1 - step } else { step }
    }

    /// Where its units start in a tensor of `[any, B, D, H]`.
    #[inline(always)]
    pub fn at(&self, sizes: &Sizes, outer: usize) -> usize {
        ((outer * sizes.batch + self.sample) * sizes.directions + self.direction) * sizes.hidden
    }

    /// What its states are multiplied by as they enter a frame.
    ///
    /// # Safety
    /// `carry` is null or the whole operand, and the frame exists.
    #[inline(always)]
    pub unsafe fn carry(&self, sizes: &Sizes, carry: *const f32, frame: usize) -> f32 {
        // SAFETY: passed on from the caller.
        if carry.is_null() { 1.0 } else { unsafe { *carry.add(frame * sizes.batch + self.sample) } }
    }
}

/// The units in one vector. Its methods take the address of a row's unit 0, and touch only these.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub first: usize,
    count: usize,
}

impl Lanes {
    /// Calls `work` for each vector of `units`. Whole vectors get a copy of it that tests no count.
    #[inline(always)]
    pub fn each<V: Vector>(units: &Range<usize>, work: impl Fn(Self)) {
        let mut first = units.start;
        while first + V::LANES <= units.end {
            work(Self { first, count: V::LANES });
            first += V::LANES;
        }
        if first < units.end {
            work(Self { first, count: (units.end - first) % V::LANES });
        }
    }

    #[inline(always)]
    pub unsafe fn load<V: Vector>(self, row: *const f32) -> V {
        // SAFETY: the caller vouches for the instruction set and for these units of the row.
        unsafe { V::load_up_to(row.wrapping_add(self.first), self.count) }
    }

    #[inline(always)]
    pub unsafe fn store<V: Vector>(self, row: *mut f32, value: V) {
        // SAFETY: as in `load`.
        unsafe { value.store_up_to(row.wrapping_add(self.first), self.count) }
    }

    /// Stores each value in a row of its own.
    #[inline(always)]
    pub unsafe fn store_rows<V: Vector, const N: usize>(self, first_row: *mut f32, stride: usize, values: [V; N]) {
        for row in 0..N {
            // SAFETY: as in `load`.
            unsafe { self.store(first_row.add(row * stride), values[row]) }
        }
    }
}

/// Writes zeros to these units of `rows` rows.
///
/// # Safety
/// The rows have those units.
pub unsafe fn clear(first_row: *mut f32, rows: usize, stride: usize, units: &Range<usize>) {
    for row in 0..rows {
        // SAFETY: passed on from the caller.
        unsafe { first_row.add(row * stride + units.start).write_bytes(0, units.len()) }
    }
}
