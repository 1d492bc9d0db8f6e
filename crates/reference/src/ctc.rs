//! CTC by the forward and backward sums, in logarithms.

use sextant_graph::sequence::{Ctc, real_frames};
use sextant_graph::{Result, limits};

use crate::array::Array;

const NEVER: f64 = f64::NEG_INFINITY;

fn log_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    match terms.clone().fold(NEVER, f64::max) {
        NEVER => terms.sum::<f64>() + NEVER,
        largest => largest + terms.map(|term| (term - largest).exp()).sum::<f64>().ln(),
    }
}

/// The sums over the ways into each of `states` from the sums of the frame before, before this frame's own factor.
/// Without a frame before, a path starts in one of the first two states.
fn arrivals(states: &[usize], before: Option<&[f64]>) -> Vec<f64> {
    let arrive = |state: usize| match before {
        None => [0.0, NEVER][usize::from(state > 1)],
        Some(before) => {
            let skips = state >= 2 && states[state] != states[state - 2];
            log_sum(before[state.saturating_sub(if skips { 2 } else { 1 })..=state].iter().copied())
        }
    };
    (0..states.len()).map(arrive).collect()
}

/// The loss of one sample. It writes the sample's gradient, if one is wanted, unless the loss is not finite.
fn sample(ctc: Ctc, frames: &[&[f64]], label: &[f32], mut gradient: impl FnMut(usize, usize, f64)) -> Result<f64> {
    if frames.is_empty() {
        return Ok(if label.is_empty() { 0.0 } else { f64::INFINITY });
    }
    let mut states: Vec<usize> =
        label.iter().flat_map(|&class| [ctc.blank, class as usize]).chain([ctc.blank]).collect();
    let total = |row: &&[f64]| match ctc.takes_logarithms {
        true if states.iter().all(|&class| row[class] < f64::INFINITY) => 0.0,
        true => f64::NAN,
        false => log_sum(row.iter().copied()),
    };
    let (count, totals) = (states.len(), frames.iter().map(total).collect::<Vec<_>>());
    if totals.iter().any(|total| !total.is_finite()) {
        return Ok(f64::NAN);
    }
    let factor = |frame: usize, class: usize| frames[frame][class] - totals[frame];
    let mut forward: Vec<f64> = limits::reserved(frames.len().saturating_mul(count))?;
    for frame in 0..frames.len() {
        let sums = arrivals(&states, (frame > 0).then(|| &forward[(frame - 1) * count..]));
        forward.extend(sums.iter().zip(&states).map(|(sum, &class)| sum + factor(frame, class)));
    }
    let likelihood = log_sum(forward.iter().rev().take(count.min(2)).copied());
    if !ctc.has_gradient || likelihood == NEVER {
        return Ok(-likelihood);
    }

    states.reverse();
    let mut later: Option<Vec<f64>> = None;
    for frame in (0..frames.len()).rev() {
        (0..ctc.classes).for_each(|class| gradient(frame, class, factor(frame, class).exp()));
        let sums = arrivals(&states, later.as_deref());
        for ((sum, &class), earlier) in sums.iter().zip(&states).zip(forward[frame * count..][..count].iter().rev()) {
            gradient(frame, class, -(earlier + sum - likelihood).exp());
        }
        later = Some(sums.iter().zip(&states).map(|(sum, &class)| sum + factor(frame, class)).collect());
    }
    Ok(-likelihood)
}

/// Fills in `result`, which holds zeros.
pub fn losses(ctc: Ctc, operands: &[&Array], result: &mut [f64]) -> Result<()> {
    let Ctc { batch, classes, longest, .. } = ctc;
    let (gradient, losses) = result.split_at_mut(result.len() - batch);
    for (index, loss) in losses.iter_mut().enumerate() {
        let row: Vec<f32> =
            operands[1].values[index * longest..][..longest].iter().map(|&class| class as f32).collect();
        let (length, label_length) = (operands[2].values[index] as f32, operands[3].values[index] as f32);
        if ctc.flaw(&row, length, label_length).is_some() {
            *loss = f64::NAN;
            continue;
        }
        let steps = operands.get(4).map(|steps| [steps.values[0] as f32, steps.values[1] as f32]);
        let logits = |frame: usize| &operands[0].values[ctc.row(steps, frame, index) * classes..][..classes];
        let frames = (0..real_frames(length, ctc.frames)).map(logits);
        let factor = operands.get(5).map_or(1.0, |factors| factors.values[index]);
        let add = |frame, class, term| gradient[(frame * batch + index) * classes + class] += factor * term;
        *loss = sample(ctc, &frames.collect::<Vec<_>>(), &row[..label_length as usize], add)?;
    }
    Ok(())
}
