//! What each output of a step may be, given its inputs.

use sextant_graph::primitive::Function;
use sextant_graph::{Result, limits, shape};
use sextant_plan::{Core, Kernel, Positions, Precision, Run, Step, Term, positions, runs};

use super::bounds::{Bound, Total};
use super::filter::Filter;
use super::results::Results;

/// The elements that each term is computed for at a time.
const BLOCK: usize = 256;

/// What a step reads.
#[derive(Clone)]
pub struct Inputs {
    /// All that each of [`Step::views`] but the output reaches over.
    pub memory: Vec<Vec<f32>>,
    /// A fixed filter. Or a shorter form of the second input, where that is a made-up filter, or a made-up gradient
    /// that a filter's is summed from.
    pub filter: Option<Filter>,
}

impl Inputs {
    /// The factors as a kernel of this precision sees them. So its sums are held as tightly as any other's.
    fn rounded(&self, step: &Step, precision: Precision) -> Result<Self> {
        let rounded = |values: &[f32]| limits::collected(values.iter().map(|&value| precision.round(value)));
        let filter = self.filter.as_ref().map(|filter| filter.rounded(precision));
        let factors = &self.memory[..self.memory.len() - step.operands.len()];
        Ok(Self {
            memory: factors.iter().map(|values| rounded(values)).collect::<Result<_>>()?,
            filter: filter.transpose()?,
        })
    }
}

pub struct Oracle<'a> {
    step: &'a Step,
    operands: &'a [Vec<f32>],
    core: Option<Results>,
    /// The step's shape with an extent of 1 along each row.
    row_shape: Vec<usize>,
    /// For each term that is a reduction, its result in each row.
    totals: Vec<Vec<Bound>>,
}

/// Row-major strides over `shape`, and 0 where it has an extent of 1, so that it can be broadcast.
fn broadcast_strides(shape: &[usize]) -> Vec<usize> {
    shape.iter().zip(shape::strides(shape)).map(|(&extent, stride)| if extent == 1 { 0 } else { stride }).collect()
}

impl<'a> Oracle<'a> {
    pub fn new(step: &'a Step, inputs: &'a Inputs, kernel: &Kernel) -> Result<Self> {
        let core = match kernel.precision {
            Precision::F32 => Results::of(step, inputs, kernel.error_growth)?,
            precision => Results::of(step, &inputs.rounded(step, precision)?, kernel.error_growth)?,
        };
        let operands = &inputs.memory[inputs.memory.len() - step.operands.len()..];
        let mut row_shape = step.shape.clone();
        if let Core::Rows { axes, .. } = &step.core {
            axes.iter().for_each(|&axis| row_shape[axis] = 1);
        }
        let (rows, totals) = (shape::len(&row_shape), vec![Vec::new(); step.expression.terms.len()]);
        let mut oracle = Self { step, operands, core, row_shape, totals };
        for (term, reduction, argument) in step.expression.reductions() {
            let mut totals = limits::filled(rows, Total::new(reduction))?;
            let strides = broadcast_strides(&oracle.row_shape);
            let take = |row: usize, term| totals[row].take(reduction, term);
            oracle.each(argument, &step.shape, &strides, &step.walk_order(), take);
            let length = shape::len(&step.shape) / rows.max(1);
            oracle.totals[term] = limits::collected(totals.into_iter().map(|total| total.finish(length)))?;
        }
        Ok(oracle)
    }

    /// Shows `visit` each output, by its distance from the first.
    pub fn outputs(&self, mut visit: impl FnMut(usize, Bound)) {
        let step = self.step;
        let shape = if matches!(step.core, Core::Rows { reduced: true, .. }) { &self.row_shape } else { &step.shape };
        let stored = |at, bound| match step.output.format {
            Precision::F16 => visit(at, Bound::apply(Function::Half, [bound, ZEROS[0], ZEROS[0]])),
            Precision::Bf16 => visit(at, Bound::apply(Function::Brain, [bound, ZEROS[0], ZEROS[0]])),
            Precision::F32 | Precision::Tf32 => visit(at, bound),
        };
        self.each(step.expression.result(), shape, &step.output.strides, &step.output.axis_order(), stored);
    }

    /// Shows `visit` the term `result` for each element of `shape`, with the element's position by `strides`. The axes
    /// are walked in `order`.
    fn each(
        &self,
        result: usize,
        shape: &[usize],
        strides: &[usize],
        order: &[usize],
        mut visit: impl FnMut(usize, Bound),
    ) {
        let terms = &self.step.expression.terms;
        let walk = |strides: &[usize]| Walk::new(shape, strides, order);
        let expression = &self.step.expression;
        let mut needed = expression.needed_for(result);
        needed.extend(expression.reductions().map(|(term, ..)| term).filter(|&term| term <= result));
        needed.retain(|&term| !matches!(terms[term], Term::Reduce(..)) || !self.totals[term].is_empty());
        needed.sort_unstable();
        let reader = |term: &Term| match term {
            Term::Operand(index) => walk(&self.step.operands[*index].strides),
            _ => walk(&broadcast_strides(&self.row_shape)),
        };
        let mut readers: Vec<Walk> = terms.iter().map(reader).collect();
        let mut core = self.core.as_ref().map(|core| (core, walk(&broadcast_strides(&core.error_shape))));
        let start = |term: &Term| [if let Term::Number(number) = term { Bound::of(*number) } else { ZEROS[0] }; BLOCK];
        let mut blocks: Vec<_> = terms.iter().map(start).collect();
        let (mut targets, count) = (walk(strides), shape::len(shape));
        for len in (0..count).step_by(BLOCK).map(|done| BLOCK.min(count - done)) {
            for &term in &needed {
                let (earlier, block) = blocks.split_at_mut(term);
                let (block, reader) = (&mut block[0][..len], &mut readers[term]);
                match (&terms[term], &mut core) {
                    (Term::Operand(index), _) => {
                        let values = &self.operands[*index][..];
                        reader.zip(block, |to, at| *to = Bound::of(values[at]));
                    }
                    (Term::Reduce(..), _) => reader.zip(block, |to, row| *to = self.totals[term][row]),
                    (Term::Core, Some((core, errors))) => {
                        errors.zip(block, |to, at| to.error = core.errors[at]);
                        reader.zip(block, |to, at| *to = core.at(at, to.error));
                    }
                    (Term::Number(_) | Term::Core, _) => {}
                    (Term::Apply(function, arguments), _) => {
                        let argument = |index| arguments.get(index).map_or(&ZEROS, |&term: &usize| &earlier[term]);
                        apply(*function, block, [0, 1, 2].map(argument));
                    }
                }
            }
            targets.zip(&mut blocks[result][..len], |bound, at| visit(at, *bound));
        }
    }
}

/// The positions of a strided tensor, a run at a time.
struct Walk {
    starts: Positions,
    inner: Run,
    /// The next position, and how many are left in its run.
    at: usize,
    left: usize,
}

impl Walk {
    fn new(shape: &[usize], strides: &[usize], order: &[usize]) -> Self {
        let mut runs = runs(shape, strides, order);
        let inner = runs.pop().unwrap_or(Run { extent: 1, stride: 0 });
        let (extents, strides): (Vec<_>, Vec<_>) = runs.iter().map(|run| (run.extent, run.stride)).unzip();
        let starts = positions(&extents, &strides, &(0..runs.len()).collect::<Vec<_>>());
        Self { starts, inner, at: 0, left: 0 }
    }

    /// Shows `visit` each bound with the next position.
    #[inline]
    fn zip(&mut self, mut bounds: &mut [Bound], mut visit: impl FnMut(&mut Bound, usize)) {
        while !bounds.is_empty() {
            if self.left == 0 {
                (self.at, self.left) = (self.starts.next().unwrap_or_default(), self.inner.extent);
            }
            let (run, rest) = bounds.split_at_mut(self.left.min(bounds.len()));
            let (start, stride) = (self.at, self.inner.stride);
            run.iter_mut().enumerate().for_each(|(index, bound)| visit(bound, start + index * stride));
            (self.at, self.left, bounds) = (start + run.len() * stride, self.left - run.len(), rest);
        }
    }
}

static ZEROS: [Bound; BLOCK] = [Bound { value: 0.0, error: 0.0 }; BLOCK];

fn apply(function: Function, results: &mut [Bound], [a, b, c]: [&[Bound; BLOCK]; 3]) {
    macro_rules! all {
        ($function:expr) => {
            for (((result, &a), &b), &c) in results.iter_mut().zip(a).zip(b).zip(c) {
                *result = Bound::apply($function, [a, b, c]);
            }
        };
    }
    // What follows nearly every convolution or gradient gets a loop of its own, with no choice of function inside.
    match function {
        Function::Add => all!(Function::Add),
        Function::Mul => all!(Function::Mul),
        Function::Max => all!(Function::Max),
        Function::Sub => all!(Function::Sub),
        Function::Greater => all!(Function::Greater),
        Function::Select => all!(Function::Select),
        _ => all!(function),
    }
}
