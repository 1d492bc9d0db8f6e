//! One reduction of an expression, and its totals over blocks.

use sextant_graph::primitive::Reduction;
use sextant_plan::Step;

use super::evaluator::{BLOCK, Evaluator, Frame, Needs};
use super::functions::accumulate;
use crate::vector::Vector;

/// Running totals are set aside after this many terms, so that the error of a long sum stays small.
const RUN: usize = 512;

pub struct Pass {
    pub term: usize,
    pub reduction: Reduction,
    argument: usize,
    needs: Needs,
}

impl Pass {
    /// In the order that they must run.
    pub fn all(step: &Step, evaluator: &Evaluator) -> Vec<Self> {
        let pass =
            |(term, reduction, argument)| Self { term, reduction, argument, needs: evaluator.needs(step, argument) };
        step.expression.reductions().map(pass).collect()
    }

    /// Leaves in its register `width` totals over `count` blocks; `block` gives each one's start and length.
    ///
    /// # Safety
    /// As for [`Frame::evaluate`]. The earlier reductions are in their registers, and the first block is the longest.
    #[inline(always)]
    pub unsafe fn total<V: Vector>(
        &self,
        frame: &mut Frame<'_>,
        width: usize,
        count: usize,
        block: impl Fn(usize) -> (usize, usize),
    ) {
        frame.register(self.term)[..width].fill(self.reduction.identity());
        for first in (0..count).step_by(RUN) {
            let mut earlier = None;
            if first > 0 {
                let earlier = earlier.insert([self.reduction.identity(); BLOCK]);
                earlier[..width].swap_with_slice(&mut frame.register(self.term)[..width]);
            }
            for index in first..count.min(first + RUN) {
                let (start, len) = block(index);
                // SAFETY: passed on from the caller.
                let (totals, values) = unsafe {
                    frame.evaluate::<V>(self.needs.at(index == 0), start, len);
                    frame.totals_and_values(self.term, self.argument, len)
                };
                accumulate(self.reduction, totals, values);
            }
            if let Some(earlier) = &earlier {
                accumulate(self.reduction, frame.register(self.term), &earlier[..width]);
            }
        }
    }

    /// Folds `lines` lines of totals, each `columns` long, into the first. It returns the whole register.
    #[inline(always)]
    pub fn fold<'a>(&self, frame: &'a mut Frame<'_>, mut lines: usize, columns: usize) -> &'a mut [f32] {
        let totals = frame.register(self.term);
        while lines > 1 {
            let (kept, folded) = totals[..lines * columns].split_at_mut(lines.div_ceil(2) * columns);
            accumulate(self.reduction, kept, folded);
            lines = lines.div_ceil(2);
        }
        totals
    }
}
