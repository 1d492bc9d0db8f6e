//! An expression with reductions: one pass over a row for each, then one to store.
//!
//! A block runs along one row where rows are long and contiguous, and otherwise across many rows at once.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_graph::primitive::Reduction;
use sextant_plan::Step;

use super::evaluator::{BLOCK, Evaluator, Frame};
use super::functions::accumulate;
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::Vector;

/// The elements that are worth a task.
const TASK: usize = 1 << 13;

/// Running totals are set aside after this many terms, so that the error of a long sum stays small.
const RUN: usize = 512;

struct Pass {
    term: usize,
    reduction: Reduction,
    argument: usize,
    needs: Vec<usize>,
}

pub struct Rows<V> {
    evaluator: Evaluator,
    passes: Vec<Pass>,
    last_pass: Vec<usize>,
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

        let expression = &step.expression;
        let pass =
            |(term, reduction, argument)| Pass { term, reduction, argument, needs: expression.needed_for(argument) };
        Self {
            evaluator: Evaluator::new(step, &order),
            passes: expression.reductions().map(pass).collect(),
            last_pass: expression.needed_for(expression.result()),
            rows,
            row_len,
            stored: if reduced { 1 } else { row_len },
            along,
            threads,
            vector: PhantomData,
        }
    }

    /// Leaves in the pass's register `width` totals over `count` blocks; `block` gives each one's start and length.
    #[inline(always)]
    unsafe fn total(
        frame: &mut Frame<'_>,
        pass: &Pass,
        width: usize,
        count: usize,
        block: impl Fn(usize) -> (usize, usize),
    ) {
        frame.register(pass.term)[..width].fill(pass.reduction.identity());
        for first in (0..count).step_by(RUN) {
            let mut earlier = None;
            if first > 0 {
                let earlier = earlier.insert([pass.reduction.identity(); BLOCK]);
                earlier[..width].swap_with_slice(&mut frame.register(pass.term)[..width]);
            }
            for index in first..count.min(first + RUN) {
                let (start, len) = block(index);
                // SAFETY: passed on from the caller.
                let (totals, values) = unsafe {
                    frame.evaluate(&pass.needs, start, len);
                    frame.totals_and_values(pass.term, pass.argument, len)
                };
                accumulate(pass.reduction, totals, values);
            }
            if let Some(earlier) = &earlier {
                accumulate(pass.reduction, frame.register(pass.term), &earlier[..width]);
            }
        }
    }

    #[inline(always)]
    unsafe fn along(&self, frame: &mut Frame<'_>, row: usize) {
        let width = self.row_len.min(BLOCK);
        let block = |index: usize, len: usize| (row * self.row_len + index * BLOCK, BLOCK.min(len - index * BLOCK));
        // SAFETY: passed on from the caller; the blocks lie in the row.
        unsafe {
            for pass in &self.passes {
                Self::total(frame, pass, width, self.row_len.div_ceil(BLOCK), |index| block(index, self.row_len));
                let (totals, mut len) = (frame.register(pass.term), width);
                while len > 1 {
                    let (kept, folded) = totals[..len].split_at_mut(len.div_ceil(2));
                    accumulate(pass.reduction, kept, folded);
                    len = len.div_ceil(2);
                }
                let total = totals[0];
                totals[..width].fill(total);
            }
            for index in 0..self.stored.div_ceil(BLOCK) {
                let (start, len) = block(index, self.stored);
                frame.evaluate(&self.last_pass, start, len);
                frame.store(start, len);
            }
        }
    }

    #[inline(always)]
    unsafe fn across(&self, frame: &mut Frame<'_>, rows: Range<usize>) {
        let block = |position: usize| (position * self.rows + rows.start, rows.len());
        // SAFETY: passed on from the caller; the rows fit in a block.
        unsafe {
            for pass in &self.passes {
                Self::total(frame, pass, rows.len(), self.row_len, block);
            }
            for (start, len) in (0..self.stored).map(block) {
                frame.evaluate(&self.last_pass, start, len);
                frame.store(start, len);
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
                        (self.evaluator.frame(memory, thread, BLOCK), share(self.rows, tasks, task));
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
