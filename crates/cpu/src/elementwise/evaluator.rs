//! Evaluating an expression over one block of positions. Each term has a register of one block.

use sextant_plan::{Step, Term};

use super::functions;
use super::walk::Walk;
use crate::routine::Memory;

/// The most positions at once.
pub const BLOCK: usize = 512;

/// More than the scheduler puts in one expression.
const MAX_TERMS: usize = 128;

pub struct Evaluator {
    terms: Vec<Term>,
    operands: Vec<Walk>,
    output: Walk,
}

/// One thread's registers.
pub struct Frame<'a> {
    evaluator: &'a Evaluator,
    memory: &'a Memory,
    registers: *mut f32,
    /// Where each term's values are: in its register, or still in a tensor.
    values: [*const f32; MAX_TERMS],
}

impl Evaluator {
    /// Positions count through `axes`, outermost first.
    pub fn new(step: &Step, axes: &[usize]) -> Self {
        let walk = |view| Walk::new(&step.shape, view, axes);
        let operands = step.operands.iter().map(walk).collect();
        Self { terms: step.expression.terms.clone(), operands, output: walk(&step.output) }
    }

    /// The floats of scratch memory for one thread.
    pub fn scratch(&self) -> usize {
        self.terms.len() * BLOCK
    }

    /// # Safety
    /// As for [`crate::routine::Routine::run`]. No other frame of this `thread` exists.
    #[inline(always)]
    pub unsafe fn frame<'a>(&'a self, memory: &'a Memory, thread: usize, longest: usize) -> Frame<'a> {
        let registers = memory.scratch.wrapping_add(thread * self.scratch());
        let mut frame = Frame { evaluator: self, memory, registers, values: [std::ptr::null(); MAX_TERMS] };
        for (position, term) in self.terms.iter().enumerate() {
            frame.values[position] = frame.address(position);
            if let Term::Number(number) = *term {
                frame.register(position)[..longest.min(BLOCK)].fill(number);
            }
        }
        frame
    }
}

impl Frame<'_> {
    #[inline(always)]
    fn address(&self, term: usize) -> *mut f32 {
        self.registers.wrapping_add(term * BLOCK)
    }

    #[inline(always)]
    pub fn register(&mut self, term: usize) -> &mut [f32] {
        assert!(term < self.evaluator.terms.len());
        // SAFETY: the frame owns a register for each term.
        unsafe { std::slice::from_raw_parts_mut(self.address(term), BLOCK) }
    }

    /// The register of the reduction at `term`, and the first `len` values of its earlier `argument`.
    ///
    /// # Safety
    /// `argument` has been evaluated for that many positions.
    #[inline(always)]
    pub unsafe fn totals_and_values(&mut self, term: usize, argument: usize, len: usize) -> (&mut [f32], &[f32]) {
        // SAFETY: passed on from the caller; different terms never share memory that is written.
        let values = unsafe { std::slice::from_raw_parts(self.values[argument], len) };
        (self.register(term), values)
    }

    /// Computes `terms`, in order, at `len` positions from `start` on.
    ///
    /// # Safety
    /// The positions exist and fit in a block, and `terms` holds all that they need but the reductions.
    #[inline(always)]
    pub unsafe fn evaluate(&mut self, terms: &[usize], start: usize, len: usize) {
        for &term in terms {
            let register = self.address(term);
            let (walk, tensor) = match &self.evaluator.terms[term] {
                Term::Operand(index) => (&self.evaluator.operands[*index], self.memory.operands[*index]),
                // The core has already stored its results in the output.
                Term::Core => (&self.evaluator.output, self.memory.output.cast_const()),
                Term::Apply(function, arguments) => {
                    let mut values: [&[f32]; 3] = [&[]; 3];
                    // SAFETY: the arguments are earlier terms, so they hold `len` values and are not this register.
                    unsafe {
                        for index in 0..3 {
                            let argument = arguments[index.min(arguments.len() - 1)];
                            values[index] = std::slice::from_raw_parts(self.values[argument], len);
                        }
                        functions::apply(*function, std::slice::from_raw_parts_mut(register, len), values);
                    }
                    continue;
                }
                Term::Number(_) | Term::Reduce(..) => continue,
            };
            self.values[term] = match walk.contiguous(start, len) {
                Some(offset) => tensor.wrapping_add(offset),
                None => {
                    // SAFETY: passed on from the caller; gathering does not write to the tensor.
                    unsafe { walk.copy::<true>(tensor.cast_mut(), start, len, register) };
                    register
                }
            };
        }
    }

    /// Stores the result that was last evaluated.
    ///
    /// # Safety
    /// It was evaluated at these positions, which no other thread stores, and it is not the bare core.
    #[inline(always)]
    pub unsafe fn store(&self, start: usize, len: usize) {
        let result = self.values[self.evaluator.terms.len() - 1].cast_mut();
        // SAFETY: passed on from the caller; scattering does not write to the block.
        unsafe { self.evaluator.output.copy::<false>(self.memory.output, start, len, result) }
    }
}
