//! An expression with no reduction, in the order of the output's memory.

use std::marker::PhantomData;

use sextant_graph::shape;
use sextant_plan::Step;

use super::evaluator::{BLOCK, Evaluator};
use crate::crew::Team;
use crate::routine::{Memory, Routine};
use crate::vector::Vector;

/// The positions in a task.
const TASK: usize = 16 * BLOCK;

pub struct Map<V> {
    evaluator: Evaluator,
    terms: Vec<usize>,
    len: usize,
    threads: usize,
    vector: PhantomData<V>,
}

impl<V: Vector> Map<V> {
    pub fn new(step: &Step, threads: usize) -> Self {
        let evaluator = Evaluator::new(step, &step.output.axis_order());
        let terms = step.expression.needed_for(step.expression.result());
        Self { evaluator, terms, len: shape::len(&step.shape), threads, vector: PhantomData }
    }
}

impl<V: Vector> Routine for Map<V> {
    fn scratch(&self) -> usize {
        self.threads * self.evaluator.scratch()
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        // SAFETY: passed on from the caller; each task stores its own positions.
        team.run(self.len.div_ceil(TASK), &|task, thread| unsafe {
            V::enter(
                #[inline(always)]
                || {
                    let mut frame = self.evaluator.frame(memory, thread, self.len);
                    for start in (task * TASK..self.len.min((task + 1) * TASK)).step_by(BLOCK) {
                        let len = BLOCK.min(self.len - start);
                        frame.evaluate(&self.terms, start, len);
                        frame.store(start, len);
                    }
                },
            )
        });
    }
}
