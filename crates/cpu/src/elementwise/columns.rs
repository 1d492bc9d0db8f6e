//! Reductions down the columns of a tall matrix: a sum for each channel over channels-last images, or one over all.
//!
//! A block is some whole lines of the matrix, or part of one. The lines are cut into pieces by their number alone, and
//! the threads total those for each reduction in turn. The scratch memory holds `[reduction][column]` totals, then
//! `[piece][column]` ones, then each thread's registers.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_plan::Step;

use super::evaluator::{BLOCK, Evaluator, Frame, Needs, block_len};
use super::functions::accumulate;
use super::pass::Pass;
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::Vector;

/// The elements that are worth a piece.
const PIECE: usize = 1 << 14;

const MAX_PIECES: usize = 64;

pub struct Columns<V> {
    evaluator: Evaluator,
    passes: Vec<Pass>,
    result: Needs,
    lines: usize,
    columns: usize,
    /// The lines in a block.
    height: usize,
    pieces: usize,
    reduced: bool,
    threads: usize,
    vector: PhantomData<V>,
}

impl<V: Vector> Columns<V> {
    /// None unless the reduced axes are long, and the outermost in memory.
    pub fn new(step: &Step, axes: &[usize], reduced: bool, threads: usize) -> Option<Self> {
        let order = step.walk_order();
        let (within, between) = order.split_at(order.iter().take_while(|axis| axes.contains(axis)).count());
        let (lines, columns) = (step.extent(within), step.extent(between));
        if lines < 32 || lines * columns < 4 * BLOCK || between.iter().any(|axis| axes.contains(axis)) {
            return None;
        }
        let evaluator = Evaluator::new(step, &order, columns);
        let height = if columns <= BLOCK { block_len(columns) / columns } else { 1 };
        let pieces = (lines * columns / PIECE).min(lines.div_ceil(height) / 16).clamp(1, MAX_PIECES);
        Some(Self {
            passes: Pass::all(step, &evaluator),
            result: evaluator.needs(step, step.expression.result()),
            evaluator,
            lines,
            columns,
            height,
            pieces,
            reduced,
            threads,
            vector: PhantomData,
        })
    }

    /// One line of totals: those of a reduction, or after those, of a piece.
    fn totals(&self, memory: &Memory, index: usize) -> *mut f32 {
        memory.scratch.wrapping_add(index * self.columns.next_multiple_of(16))
    }

    /// The start and the length of a block.
    #[inline(always)]
    fn block(&self, index: usize, lines: usize, columns: &Range<usize>) -> (usize, usize) {
        let line = index * self.height;
        (line * self.columns + columns.start, self.height.min(lines - line) * columns.len())
    }

    /// Registers that hold the totals of the first `known` reductions, for blocks of these columns.
    #[inline(always)]
    unsafe fn frame<'a>(
        &'a self,
        memory: &'a Memory,
        thread: usize,
        known: usize,
        columns: &Range<usize>,
    ) -> Frame<'a> {
        let registers = self.totals(memory, self.passes.len() + self.pieces);
        // SAFETY: passed on from the caller; nothing writes the totals that are known.
        unsafe {
            let mut frame = self.evaluator.frame(memory, registers, thread, BLOCK);
            for (index, pass) in self.passes[..known].iter().enumerate() {
                let totals = std::slice::from_raw_parts(self.totals(memory, index).add(columns.start), columns.len());
                let register = &mut frame.register(pass.term)[..self.height * columns.len()];
                for (total, value) in register.iter_mut().zip(totals.iter().cycle()) {
                    *total = *value;
                }
            }
            frame
        }
    }

    /// Totals one piece for the reduction at `index`, or stores it if all are known.
    #[inline(always)]
    unsafe fn piece(&self, memory: &Memory, index: usize, piece: usize, columns: Range<usize>, thread: usize) {
        let blocks = share(self.lines.div_ceil(self.height), self.pieces, piece);
        // SAFETY: passed on from the caller; the blocks exist, and the first is the longest.
        unsafe {
            let mut frame = self.frame(memory, thread, index, &columns);
            let Some(pass) = self.passes.get(index) else {
                let (blocks, lines) = if self.reduced { (0..1, 1) } else { (blocks, self.lines) };
                for block in blocks.clone() {
                    let (start, len) = self.block(block, lines, &columns);
                    frame.store::<V>(self.result.at(block == blocks.start), start, len);
                }
                return;
            };
            let block = |block: usize| self.block(blocks.start + block, self.lines, &columns);
            pass.total::<V>(&mut frame, self.height * columns.len(), blocks.len(), block);
            let totals = pass.fold(&mut frame, self.height, columns.len());
            let to = self.totals(memory, self.passes.len() + piece).add(columns.start);
            to.copy_from_nonoverlapping(totals.as_ptr(), columns.len());
        }
    }
}

impl<V: Vector> Routine for Columns<V> {
    fn scratch(&self) -> usize {
        let totals = (self.passes.len() + self.pieces).saturating_mul(self.columns.next_multiple_of(16));
        totals.saturating_add(self.threads * self.evaluator.scratch())
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let strips = self.columns.div_ceil(BLOCK);
        for index in 0..=self.passes.len() {
            let pieces = if index == self.passes.len() && self.reduced { 1 } else { self.pieces };
            // SAFETY: passed on from the caller; each task writes its own columns of its own piece.
            unsafe {
                team.run(pieces * strips, &|task, thread| {
                    let columns = task % strips * BLOCK..self.columns.min((task % strips + 1) * BLOCK);
                    V::enter(
                        #[inline(always)]
                        || self.piece(memory, index, task / strips, columns, thread),
                    )
                });
                let Some(pass) = self.passes.get(index) else { return };
                let totals = std::slice::from_raw_parts_mut(self.totals(memory, index), self.columns);
                totals.fill(pass.reduction.identity());
                for piece in (0..pieces).map(|piece| self.totals(memory, self.passes.len() + piece)) {
                    accumulate(pass.reduction, totals, std::slice::from_raw_parts(piece, self.columns));
                }
            }
        }
    }
}
