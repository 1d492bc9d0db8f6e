//! The made-up inputs of a recurrence and of its gradient.

use sextant_graph::sequence::{Cell, Part, Recurrence, Sequence};
use sextant_graph::{Result, Tensor, limits, shape};

use super::{falling_length, spoil_padding};
use crate::check::filter::Filter;
use crate::check::oracle::Inputs;
use crate::check::probes::{Probe, uniform};

/// The terms of each sum under sparse weights: so few that rounding is far below what TF32 loses.
const SPARSE_TERMS: usize = 12;

/// About what a product makes of a state's size. It is small enough that a ReLU's state, which nothing bounds, fades.
const GAIN: f32 = 0.4;

/// See [`super::inputs`].
pub fn inputs(sequence: Sequence, sizes: Recurrence, probe: Probe) -> Result<Inputs> {
    let Recurrence { frames, batch, hidden, .. } = sizes;
    let lengths = lengths(sizes, probe)?;
    let is_gradient = matches!(sequence, Sequence::RecurrenceGradient(_));
    let filter = (probe != Probe::Unrestricted).then(|| factors(sizes, probe, is_gradient)).transpose()?;
    let mut memory = Vec::new();
    for ((part, shape), index) in sequence.operands().into_iter().zip(1..) {
        let (source, sign) = if probe == Probe::Opposites { (Probe::Integers, -1.0) } else { (probe, 1.0) };
        let draws = |reach: f32| -> Result<Vec<f32>> {
            let mut draws = uniform(shape::len(&shape), index * 16 + source as u64)?;
            draws.iter_mut().for_each(|draw| *draw *= sign * reach);
            Ok(draws)
        };
        let mut values = match (part, &filter) {
            (Part::Lengths, _) => lengths.clone(),
            (Part::Weights, Some(factors)) => multiplied(factors, hidden)?,
            (Part::Weights, None) => draws(1.0 / (hidden as f32).sqrt())?,
            (Part::Carry, _) => limits::collected((0..frames * batch).map(|at| carry(probe, at / batch, at % batch)))?,
            (Part::Tape, _) => tape(sizes, draws(0.9)?),
            // Gates do not saturate, so each shows what went into it.
            (Part::Projected, _) => draws(1.9)?,
            _ => draws(0.9)?,
        };
        match part {
            Part::Tape => spoil_padding(&mut values, &lengths, frames, shape::len(&shape[3..])),
            Part::Projected | Part::OutputGradient | Part::Carry => {
                spoil_padding(&mut values, &lengths, frames, shape::len(&shape[2..]));
            }
            _ => {}
        }
        memory.push(values);
    }
    Ok(Inputs { memory, filter })
}

fn lengths(Recurrence { frames, batch, .. }: Recurrence, probe: Probe) -> Result<Vec<f32>> {
    let all = frames as f32;
    let length = |(sample, draw): (usize, f32)| match (probe, sample) {
        // A layer that is given no lengths passes the largest number.
        (Probe::Integers, _) => [all, f32::MAX, all - 0.5][sample % 3],
        (Probe::Opposites, _) => falling_length(frames, batch, sample),
        (Probe::Fractions, 0..5) => [(0.7 * all).floor() + 0.25, 0.0, 1.0, all, all - 1.0][sample],
        (Probe::Unrestricted, 0..6) => [all, 1.0, all - 1.0, -1.0, f32::NAN, all + 1.0][sample],
        _ => (draw.abs() * all).round(),
    };
    Ok(uniform(batch, 7 + probe as u64)?.into_iter().enumerate().map(length).collect())
}

/// Mostly 1. Even a single frame gets a 0 in one probe.
fn carry(probe: Probe, frame: usize, sample: usize) -> f32 {
    [1.0, 1.0, 0.0, 1.0, 1.0, 0.75, 1.0][(frame + 3 * sample + if probe == Probe::Opposites { 2 } else { 0 }) % 7]
}

/// Each plane within the range of what a forward pass puts there.
fn tape(sizes: Recurrence, mut draws: Vec<f32>) -> Vec<f32> {
    let plane = sizes.plane();
    let sigmoids: &[usize] = match sizes.cell {
        Cell::Tanh | Cell::Relu => &[],
        Cell::Lstm => &[1, 2, 4],
        Cell::Gru | Cell::GruResetFirst => &[1, 2],
    };
    for index in sigmoids {
        draws[index * plane..][..plane].iter_mut().for_each(|draw| *draw = 0.5 + 0.45 * *draw);
    }
    match sizes.cell {
        Cell::Relu => draws.iter_mut().for_each(|draw| *draw = draw.max(0.0)),
        Cell::GruResetFirst => (0..plane).for_each(|at| draws[4 * plane + at] = draws[plane + at] * draws[at]),
        _ => {}
    }
    draws
}

/// Weights of rank 1 for each gate and direction: `mix` has a factor for each output, and `basis` one for each input.
fn factors(sizes: Recurrence, probe: Probe, is_gradient: bool) -> Result<Filter> {
    let (hidden, squares) = (sizes.hidden, sizes.direction.count() * sizes.cell.gates());
    let draws = |seed: u64| -> Result<Vec<f32>> {
        let draws = uniform(squares * hidden, seed + 2 * probe as u64)?;
        Ok(draws.into_iter().map(|draw| (0.5 + draw.abs()).copysign(draw)).collect())
    };
    let terms = if probe == Probe::Fractions { hidden.min(SPARSE_TERMS) } else { hidden };
    let mut summed = limits::filled(squares * hidden, 0.0)?;
    for (row, draws) in summed.chunks_mut(hidden).zip(draws(200)?.chunks(hidden)) {
        for at in (0..terms).map(|term| term * (hidden - 1) / (terms - 1).max(1)) {
            row[at] = draws[at] * GAIN / (terms as f32).sqrt();
        }
    }
    let (basis, mix) = if is_gradient { (draws(201)?, summed) } else { (summed, draws(201)?) };
    Ok(Filter { basis: Tensor::new(&[squares, hidden], basis)?, mix: Tensor::new(&[squares * hidden, 1], mix)? })
}

fn multiplied(Filter { basis, mix }: &Filter, hidden: usize) -> Result<Vec<f32>> {
    let (basis, mix) = (basis.values::<f32>()?, mix.values::<f32>()?);
    let mut weights = limits::reserved(mix.len() * hidden)?;
    for (inputs, outputs) in basis.chunks(hidden).zip(mix.chunks(hidden)) {
        outputs.iter().for_each(|output| weights.extend(inputs.iter().map(|input| output * input)));
    }
    Ok(weights)
}
