//! Evaluating an expression over one block of positions. Each term has a register of one block.

use sextant_graph::primitive::Function;
use sextant_plan::{Step, Term};

use super::functions;
use super::walk::Walk;
use crate::routine::Memory;
use crate::vector::{CACHE_LINE, Vector};

/// The most positions at once.
pub const BLOCK: usize = 512;

/// More than the scheduler puts in one expression.
const MAX_TERMS: usize = 128;

pub struct Evaluator {
    terms: Vec<Term>,
    operands: Vec<Walk>,
    output: Walk,
    /// For each term, whether it is the same in every block of a series.
    steady: Vec<bool>,
}

/// The terms to compute for a series of blocks, in order.
pub struct Needs {
    first: Vec<usize>,
    later: Vec<usize>,
}

impl Needs {
    #[inline(always)]
    pub fn at(&self, is_first: bool) -> &[usize] {
        if is_first { &self.first } else { &self.later }
    }
}

/// The longest block that is a multiple of `period`, and of a cache line too if that can be.
pub fn block_len(period: usize) -> usize {
    let unit = (period..=BLOCK).step_by(period).find(|len| len.is_multiple_of(CACHE_LINE)).unwrap_or(period);
    BLOCK / unit * unit
}

/// One thread's registers.
pub struct Frame<'a> {
    evaluator: &'a Evaluator,
    memory: &'a Memory,
    registers: *mut f32,
    /// Where each term's values are: in its register, or still in a tensor.
    values: [*const f32; MAX_TERMS],
}

/// Asks for a later block of a tensor. Each term reads in a burst, which the processor does not see coming.
#[inline(always)]
fn fetch_ahead<V: Vector>(block: *const f32, len: usize) {
    for line in (0..len).step_by(CACHE_LINE) {
        V::prefetch(block.wrapping_add(2 * BLOCK + line));
    }
}

impl Evaluator {
    /// Positions count through `axes`, outermost first. The blocks of a series start a multiple of `period` apart, and
    /// share their reductions, so what repeats that often (a factor for each channel) is computed for the first alone.
    pub fn new(step: &Step, axes: &[usize], period: usize) -> Self {
        let walk = |view| Walk::new(&step.shape, view, axes);
        let operands: Vec<Walk> = step.operands.iter().map(walk).collect();
        let mut steady = Vec::new();
        for term in &step.expression.terms {
            steady.push(match term {
                Term::Core => false,
                Term::Number(_) | Term::Reduce(..) => true,
                Term::Operand(index) => period.is_multiple_of(operands[*index].period()),
                Term::Apply(_, arguments) => arguments.iter().all(|&argument| steady[argument]),
            });
        }
        Self { terms: step.expression.terms.clone(), operands, output: walk(&step.output), steady }
    }

    /// What it takes to get `term`.
    pub fn needs(&self, step: &Step, term: usize) -> Needs {
        let first = step.expression.needed_for(term);
        Needs { later: first.iter().copied().filter(|&term| !self.steady[term]).collect(), first }
    }

    /// The floats of scratch memory for one thread.
    pub fn scratch(&self) -> usize {
        self.terms.len() * BLOCK
    }

    /// # Safety
    /// As for [`crate::routine::Routine::run`]. `scratch` has room for every thread, and this one has no other frame.
    #[inline(always)]
    pub unsafe fn frame<'a>(
        &'a self,
        memory: &'a Memory,
        scratch: *mut f32,
        thread: usize,
        longest: usize,
    ) -> Frame<'a> {
        let registers = scratch.wrapping_add(thread * self.scratch());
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

    #[inline(always)]
    unsafe fn apply<V: Vector>(&self, function: Function, arguments: &[usize], to: *mut f32, len: usize) {
        let mut values: [&[f32]; 3] = [&[]; 3];
        // SAFETY: the caller vouches that each argument holds `len` values, and that `to` overlaps none.
        unsafe {
            for index in 0..3 {
                let argument = arguments[index.min(arguments.len() - 1)];
                values[index] = std::slice::from_raw_parts(self.values[argument], len);
            }
            functions::apply::<V>(function, std::slice::from_raw_parts_mut(to, len), values);
        }
    }

    /// Computes `terms`, in order, at `len` positions from `start` on.
    ///
    /// # Safety
    /// The positions exist and fit in a block, and `terms` holds all that they need but the reductions.
    #[inline(always)]
    pub unsafe fn evaluate<V: Vector>(&mut self, terms: &[usize], start: usize, len: usize) {
        for &term in terms {
            let register = self.address(term);
            let (walk, tensor) = match &self.evaluator.terms[term] {
                Term::Operand(index) => (&self.evaluator.operands[*index], self.memory.operands[*index]),
                // The core has already stored its results in the output.
                Term::Core => (&self.evaluator.output, self.memory.output.cast_const()),
                Term::Apply(function, arguments) => {
                    // SAFETY: passed on from the caller; the arguments are earlier terms, so not this register.
                    unsafe { self.apply::<V>(*function, arguments, register, len) };
                    continue;
                }
                Term::Number(_) | Term::Reduce(..) => continue,
            };
            self.values[term] = match walk.contiguous(start, len) {
                Some(offset) => {
                    fetch_ahead::<V>(tensor.wrapping_add(offset), len);
                    tensor.wrapping_add(offset)
                }
                None => {
                    // SAFETY: passed on from the caller; gathering does not write to the tensor.
                    unsafe { walk.copy::<V, true>(tensor.cast_mut(), start, len, register) };
                    register
                }
            };
        }
    }

    /// Computes `terms` and stores the result, which goes straight to the output where it can.
    ///
    /// # Safety
    /// As for [`Self::evaluate`]. No other thread stores these positions, and the result is not the bare core.
    #[inline(always)]
    pub unsafe fn store<V: Vector>(&mut self, terms: &[usize], start: usize, len: usize) {
        let Evaluator { terms: all, output, steady, .. } = self.evaluator;
        let result = all.len() - 1;
        let place = output.contiguous(start, len).map(|offset| self.memory.output.wrapping_add(offset));
        // SAFETY: passed on from the caller. An operand overlaps the output wholly or not at all, and scattering does
        // not write to the block.
        unsafe {
            if let Some(place) = place {
                fetch_ahead::<V>(place, len);
            }
            let mut split = terms.len();
            if let (Term::Apply(..), Some(_), false) = (&all[result], place, steady[result]) {
                split -= 1;
            }
            self.evaluate::<V>(&terms[..split], start, len);
            if let (Term::Apply(function, arguments), Some(place), true) = (&all[result], place, split < terms.len()) {
                let is_read = arguments.iter().any(|&argument| self.values[argument] == place.cast_const());
                self.apply::<V>(*function, arguments, if is_read { self.address(result) } else { place }, len);
                if !is_read {
                    return;
                }
            }
            if place != Some(self.values[result].cast_mut()) {
                output.copy::<V, false>(self.memory.output, start, len, self.values[result].cast_mut());
            }
        }
    }
}
