//! Made-up filters of low rank.

use sextant_graph::{Result, Tensor, Weight, limits};

use super::bounds::EXACT_UNITS;
use super::filter::{Filter, Form};
use super::probes::{uniform, whole};

/// The terms of each sum under a sparse filter: so few that rounding is far below what TF32 loses.
const SPARSE_TERMS: usize = 24;

/// How large the integers in sums of some length can be, so that those stay exact in any order.
#[derive(Clone, Copy)]
pub struct Digits {
    /// The largest in the input.
    pub input: f32,
    /// How many magnitudes each factor of a weight has to choose from.
    choices: f32,
    /// The share of the terms that are not 0.
    density: f32,
}

impl Digits {
    pub fn of(form: &Form) -> Self {
        // Weights average at most 12 with two choices, and are at most 3 with one. A tenth is spared for chance.
        let room = (0.9 * EXACT_UNITS / form.depth() as f64) as f32;
        let (input, choices) = match room {
            48.0.. => (4.0, 2.0),
            12.0.. => (1.0, 2.0),
            _ => (1.0, 1.0),
        };
        Self { input, choices, density: (room / 3.0).min(1.0) }
    }
}

fn filter_of(form: &Form, rank: usize, basis: Vec<f32>, mix: Vec<f32>) -> Result<Filter> {
    let shape = [&[form.groups * rank], &form.shape[1..]].concat();
    Ok(Filter { basis: Tensor::new(&shape, basis)?, mix: Tensor::new(&[form.shape[0], rank], mix)? })
}

/// Each weight is an odd number times an odd one, plus an even one, so none is zero unless the sums have more than five
/// million terms. A power of two brings the sums near 1, where activations bend.
pub fn integers(form: &Form, is_positive: bool) -> Result<Filter> {
    let (rank, depth, digits) = ((form.shape[0] / form.groups).min(2), form.depth(), Digits::of(form));
    let typical = if is_positive { 4.0 * depth as f32 } else { (depth as f32).sqrt() };
    let scale = (-(6.0 * typical).log2().round()).exp2();
    let number = |draw: f32, row: usize| {
        let draw = if is_positive { draw.abs() } else { draw };
        2.0 * whole(draw, digits.choices) - if row.is_multiple_of(rank) { 1f32.copysign(draw) } else { 0.0 }
    };
    let (mut basis, mut mix) = (uniform(form.groups * rank * depth, 1)?, uniform(form.shape[0] * rank, 2)?);
    basis.iter_mut().enumerate().for_each(|(at, draw)| *draw = number(*draw, at / depth) * scale);
    mix.iter_mut().enumerate().for_each(|(at, draw)| *draw = number(*draw, at) / (1 + at % rank) as f32);
    if digits.density < 1.0 {
        let draws = uniform(basis.len(), 6)?;
        basis.iter_mut().zip(draws).filter(|(_, draw)| draw.abs() > digits.density).for_each(|(term, _)| *term = 0.0);
    }
    filter_of(form, rank, basis, mix)
}

/// Every weight is its own, and uses every bit.
pub fn unrestricted(form: &Form) -> Result<Filter> {
    Filter::whole(Weight::uniform(&form.shape, 3, 0.0, (3.0 / form.depth() as f32).sqrt())?.load()?)
}

/// A few weights that use every bit, the first and the last among them.
pub fn sparse(form: &Form, is_positive: bool) -> Result<Filter> {
    let (depth, terms) = (form.depth(), form.depth().min(SPARSE_TERMS));
    let away_from_zero = |draw: f32| (0.5 + draw.abs()).copysign(if is_positive { 1.0 } else { draw });
    let (draws, mut basis) = (uniform(form.groups * terms, 4)?, limits::filled(form.groups * depth, 0.0)?);
    for (row, draws) in basis.chunks_mut(depth).zip(draws.chunks(terms)) {
        for (term, &draw) in draws.iter().enumerate() {
            let at = (term as u64 * (depth as u64 - 1) / (terms as u64 - 1).max(1)) as usize;
            row[at] = away_from_zero(draw) / (terms as f32).sqrt();
        }
    }
    filter_of(form, 1, basis, uniform(form.shape[0], 5)?.into_iter().map(away_from_zero).collect())
}
