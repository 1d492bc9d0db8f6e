//! An expression with reductions: one pass over a row for each, then one to store.
//!
//! A block runs along one row where rows are long and contiguous, and otherwise across many rows at once.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_plan::Step;

use super::evaluator::{BLOCK, Evaluator, Frame, Needs};
use super::pass::Pass;
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::Vector;

/// The elements that are worth a task.
const TASK: usize = 1 << 13;

pub struct Rows<V> {
    evaluator: Evaluator,
    passes: Vec<Pass>,
    result: Needs,
    rows: usize,
    row_len: usize,
    /// The positions in a row that are stored.
    stored: usize,
    along: bool,
    threads: usize,
    vector: PhantomData<V>,
}

impl<V: Vector> Rows<V> {
    pub fn new(step: &Step, axes: &[usize], reduced: bool, threads: usize) -> Self {
        let order = step.walk_order();
        let (within, between): (Vec<usize>, Vec<usize>) = order.iter().partition(|axis| axes.contains(axis));
        let (row_len, rows) = (step.extent(&within), step.extent(&between));
        let along = rows < 8 || (row_len >= 32 && order.last() == within.last());
        let order = if along { [between, within] } else { [within, between] }.concat();

        let evaluator = Evaluator::new(step, &order, if along { 1 } else { rows });
        Self {
            passes: Pass::all(step, &evaluator),
            result: evaluator.needs(step, step.expression.result()),
            evaluator,
            rows,
            row_len,
            stored: if reduced { 1 } else { row_len },
            along,
            threads,
            vector: PhantomData,
        }
    }

    #[inline(always)]
    unsafe fn along(&self, frame: &mut Frame<'_>, row: usize) {
        let width = self.row_len.min(BLOCK);
        let block = |index: usize, len: usize| (row * self.row_len + index * BLOCK, BLOCK.min(len - index * BLOCK));
        // SAFETY: passed on from the caller; the blocks lie in the row.
        unsafe {
            for pass in &self.passes {
                pass.total::<V>(frame, width, self.row_len.div_ceil(BLOCK), |index| block(index, self.row_len));
                let totals = pass.fold(frame, width, 1);
                let total = totals[0];
                totals[..width].fill(total);
            }
            for index in 0..self.stored.div_ceil(BLOCK) {
                let (start, len) = block(index, self.stored);
                frame.store::<V>(self.result.at(index == 0), start, len);
            }
        }
    }

    #[inline(always)]
    unsafe fn across(&self, frame: &mut Frame<'_>, rows: Range<usize>) {
        let block = |position: usize| (position * self.rows + rows.start, rows.len());
        // SAFETY: passed on from the caller; the rows fit in a block.
        unsafe {
            for pass in &self.passes {
                pass.total::<V>(frame, rows.len(), self.row_len, block);
            }
            for index in 0..self.stored {
                let (start, len) = block(index);
                frame.store::<V>(self.result.at(index == 0), start, len);
            }
        }
    }
}

impl<V: Vector> Routine for Rows<V> {
    fn scratch(&self) -> usize {
        self.threads * self.evaluator.scratch()
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let worthwhile = self.rows.div_ceil(TASK.div_ceil(self.row_len));
        let across = self.rows.div_ceil(BLOCK).max(worthwhile.min(self.threads).min(self.rows / 32));
        let tasks = if self.along { worthwhile } else { across };
        // SAFETY: passed on from the caller; each task stores its own rows.
        team.run(tasks, &|task, thread| unsafe {
            V::enter(
                #[inline(always)]
                || {
                    let (mut frame, rows) =
                        (self.evaluator.frame(memory, memory.scratch, thread, BLOCK), share(self.rows, tasks, task));
                    if !self.along {
                        return self.across(&mut frame, rows);
                    }
                    for row in rows {
                        self.along(&mut frame, row);
                    }
                },
            )
        });
    }
}
