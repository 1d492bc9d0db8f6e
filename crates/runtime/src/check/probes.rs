//! The made-up inputs that a kernel is checked on.

use sextant_graph::primitive::Function;
use sextant_graph::{Result, Tensor, Weight, limits, shape};
use sextant_plan::{Conv, Core, Step, Term, positions};

use super::oracle::Inputs;
use super::windows::Filter;

/// Lies between and around the elements of an input, and shows in any result that it reaches.
pub const SURROUNDING: f32 = f32::INFINITY;

/// The terms of each sum in [`Probe::Fractions`]: so few that rounding is far below what TF32 loses.
const SPARSE_TERMS: usize = 24;

/// One set of inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// Small integers, none zero, times a power of two. Sums of them are exact, so each term must be there.
    Integers,
    /// Those with their signs turned, so that what a ReLU hid before now shows.
    Opposites,
    /// Values that use every bit, under a sparse filter.
    Fractions,
    /// Values that use every bit, whatever the domains, under a full filter. The reference does all the work.
    Unrestricted,
}

/// How the expression uses one of the inputs.
#[derive(Clone, Copy, Default)]
struct Role {
    /// A root, a logarithm or a power is taken of it.
    is_positive: bool,
    /// It multiplies something whose sign is turned already.
    is_factor: bool,
}

/// The role of each of [`Inputs::memory`].
fn roles(step: &Step) -> Vec<Role> {
    use Function::*;
    let terms = &step.expression.terms;
    let mut roles = vec![Role::default(); terms.len()];
    for (position, term) in terms.iter().enumerate().rev() {
        let is_positive = roles[position].is_positive;
        let (function, arguments) = match term {
            Term::Apply(function, arguments) => (*function, arguments.as_slice()),
            Term::Reduce(_, argument) => (Add, std::slice::from_ref(argument)),
            _ => continue,
        };
        let positive = match (function, arguments) {
            (Log | Sqrt | Pow, _) => &arguments[..1],
            (Mul, [a, b]) if a == b => &[],
            (Add | Mul | Div | Max | Min, _) if is_positive => arguments,
            (Sub | Tanh, _) if is_positive => &arguments[..1],
            (Select, _) if is_positive => &arguments[1..],
            _ => &[],
        };
        positive.iter().for_each(|&argument| roles[argument].is_positive = true);
        if let (Mul | Div, &[a, b]) = (function, arguments) {
            let factor = if matches!(terms[b], Term::Operand(_) | Term::Number(_)) { b } else { a };
            roles[factor].is_factor |= a != b && terms[factor] != Term::Core;
        }
    }
    let leaves = step.source().map(|_| Term::Core).into_iter().chain((0..step.operands.len()).map(Term::Operand));
    leaves.map(|leaf| terms.iter().position(|term| *term == leaf).map_or_else(Role::default, |at| roles[at])).collect()
}

/// `len` values from -1 to 1.
fn uniform(len: usize, seed: u64) -> Result<Vec<f32>> {
    let mut values = limits::filled(len, 0.0)?;
    Weight::uniform(&[len], seed, 0.0, 1.0)?.reader()?(0, &mut values)?;
    Ok(values)
}

/// A whole number from 1 to `most`, with the sign of `draw`, which is from -1 to 1.
fn whole(draw: f32, most: f32) -> f32 {
    ((draw.abs() * most) as i32 as f32 + 1.0).min(most).copysign(draw)
}

impl Probe {
    /// The filter of a convolution. [`Self::Opposites`] has that of [`Self::Integers`].
    pub fn filter(self, step: &Step) -> Result<Option<Filter>> {
        let Core::Conv(conv) = &step.core else { return Ok(None) };
        let is_positive = roles(step)[0].is_positive;
        match self {
            Self::Integers | Self::Opposites => integer_filter(conv, is_positive),
            Self::Fractions => sparse_filter(conv, is_positive),
            Self::Unrestricted => {
                Filter::whole(Weight::uniform(conv.filter.shape(), 3, 0.0, (3.0 / conv.depth() as f32).sqrt())?.load()?)
            }
        }
        .map(Some)
    }

    /// The step's inputs, the same each time.
    pub fn inputs(self, step: &Step, filter: Option<Filter>) -> Result<Inputs> {
        let mut memory = Vec::new();
        for (((view, shape), role), index) in step.tensors().skip(1).zip(roles(step)).zip(1..) {
            // Products must stay exact, and a maximum needs many values to choose from.
            let most = if index == 1 && filter.is_some() { 4.0 } else { 64.0 };
            let value = |draw: f32| match (self, role.is_positive) {
                (Self::Integers, true) => whole(draw.abs(), most) * 2.0 / most,
                // Large, because what is positive is often a small correction, as in LRN.
                (Self::Opposites, true) => whole(1.0 - draw.abs(), most) * 64.0 / most,
                (Self::Opposites, false) if !role.is_factor => whole(draw, most) * -2.0 / most,
                (Self::Integers | Self::Opposites, false) => whole(draw, most) * 2.0 / most,
                (Self::Fractions, true) => 0.1 + 1.9 * draw.abs(),
                (Self::Fractions | Self::Unrestricted, _) => 1.9 * draw,
            };
            let seed = index * 16 + if self == Self::Opposites { Self::Integers } else { self } as u64;
            let mut values = uniform(view.span(&shape), seed)?;
            values.iter_mut().for_each(|draw| *draw = value(*draw));
            if values.len() != shape::len(&shape) {
                let mut spaced = limits::filled(values.len(), SURROUNDING)?;
                positions(&shape, &view.strides, &view.axis_order()).for_each(|at| spaced[at] = values[at]);
                values = spaced;
            }
            memory.push(values);
        }
        Ok(Inputs { memory, filter })
    }
}

fn filter_of(conv: &Conv, rank: usize, basis: Vec<f32>, mix: Vec<f32>) -> Result<Filter> {
    let shape = [&[conv.groups * rank], &conv.filter.shape()[1..]].concat();
    Ok(Filter { basis: Tensor::new(&shape, basis)?, mix: Tensor::new(&[conv.outputs(), rank], mix)? })
}

/// Each weight is an odd number times an odd one, plus an even one, so none is zero. A power of two brings the sums
/// near 1, where activations bend.
fn integer_filter(conv: &Conv, is_positive: bool) -> Result<Filter> {
    let (rank, depth) = (conv.group_outputs().min(2), conv.depth());
    let typical = if is_positive { 4.0 * depth as f32 } else { (depth as f32).sqrt() };
    let scale = (-(6.0 * typical).log2().round()).exp2();
    let number = |draw: f32, row: usize| {
        let draw = if is_positive { draw.abs() } else { draw };
        2.0 * whole(draw, 2.0) - if row.is_multiple_of(rank) { 1f32.copysign(draw) } else { 0.0 }
    };
    let (mut basis, mut mix) = (uniform(conv.groups * rank * depth, 1)?, uniform(conv.outputs() * rank, 2)?);
    basis.iter_mut().enumerate().for_each(|(at, draw)| *draw = number(*draw, at / depth) * scale);
    mix.iter_mut().enumerate().for_each(|(at, draw)| *draw = number(*draw, at) / (1 + at % rank) as f32);
    filter_of(conv, rank, basis, mix)
}

fn sparse_filter(conv: &Conv, is_positive: bool) -> Result<Filter> {
    let (depth, terms) = (conv.depth(), conv.depth().min(SPARSE_TERMS));
    let away_from_zero = |draw: f32| (0.5 + draw.abs()).copysign(if is_positive { 1.0 } else { draw });
    let (draws, mut basis) = (uniform(conv.groups * terms, 4)?, limits::filled(conv.groups * depth, 0.0)?);
    for (row, draws) in basis.chunks_mut(depth).zip(draws.chunks(terms)) {
        for (term, &draw) in draws.iter().enumerate() {
            let at = (term as u64 * (depth as u64 - 1) / (terms as u64 - 1).max(1)) as usize;
            row[at] = away_from_zero(draw) / (terms as f32).sqrt();
        }
    }
    filter_of(conv, 1, basis, uniform(conv.outputs(), 5)?.into_iter().map(away_from_zero).collect())
}
