//! An expression with no reduction, in the order of the output's memory.

use std::marker::PhantomData;

use sextant_graph::shape;
use sextant_plan::Step;

use super::evaluator::{BLOCK, Evaluator, Needs, block_len};
use super::walk::Walk;
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::Vector;

/// The blocks in a task, unless that would make many more tasks than threads.
const TASK: usize = 16;

pub struct Map<V> {
    evaluator: Evaluator,
    result: Needs,
    block: usize,
    len: usize,
    threads: usize,
    vector: PhantomData<V>,
}

impl<V: Vector> Map<V> {
    pub fn new(step: &Step, threads: usize) -> Self {
        let order = step.output.axis_order();
        let periods = step.operands.iter().map(|view| Walk::new(&step.shape, view, &order).period());
        let period = periods.filter(|&period| period <= BLOCK).max().unwrap_or(1);
        let (evaluator, len) = (Evaluator::new(step, &order, period), shape::len(&step.shape));
        let result = evaluator.needs(step, step.expression.result());
        Self { evaluator, result, block: block_len(period), len, threads, vector: PhantomData }
    }
}

impl<V: Vector> Routine for Map<V> {
    fn scratch(&self) -> usize {
        self.threads * self.evaluator.scratch()
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let blocks = self.len.div_ceil(self.block);
        let tasks = blocks.div_ceil(TASK).min(16 * self.threads);
        // SAFETY: passed on from the caller; each task stores its own positions.
        team.run(tasks, &|task, thread| unsafe {
            V::enter(
                #[inline(always)]
                || {
                    let mut frame = self.evaluator.frame(memory, memory.scratch, thread, self.len);
                    for (index, start) in share(blocks, tasks, task).map(|block| block * self.block).enumerate() {
                        frame.store::<V>(self.result.at(index == 0), start, self.block.min(self.len - start));
                    }
                },
            )
        });
    }
}
