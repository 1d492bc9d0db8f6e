//! Forced alignment, by Viterbi's algorithm. State `2 * i + 1` emits label `i`, and the even states emit blanks.

use sextant_graph::{Error, Result, limits};

use crate::{Alignment, Logits};

/// The most states that a frame keeps. Without a limit, the cost would grow with the square of a recording's length.
const BAND: usize = 4096;

/// The likeliest path that spells `labels`.
///
/// It is exact up to 2,047 labels. Beyond that, a path is dropped once it is about 1,000 labels from the best one so
/// far, which keeps time and memory (1 KB a frame) linear.
pub fn align(logits: &Logits, labels: &[usize]) -> Result<Alignment> {
    check(logits, labels)?;
    let (frames, states) = (logits.frames(), 2 * labels.len() + 1);
    let class = |state: usize| if state % 2 == 1 { labels[state / 2] } else { logits.blank() };
    let can_skip = |state: usize| state % 2 == 1 && state >= 3 && class(state) != class(state - 2);
    // The fewest further frames in which each state can reach the end.
    let mut needed = limits::filled(states, 0)?;
    for state in (0..states.saturating_sub(2)).rev() {
        needed[state] = 1 + needed[state + if can_skip(state + 2) { 2 } else { 1 }];
    }

    // For each frame, its first state, and two bits for each of its states: how far back the path into it came from.
    let band = states.min(BAND);
    let row_bytes = band.div_ceil(4);
    let mut steps = limits::filled(frames.saturating_mul(row_bytes), 0u8)?;
    let mut starts = limits::reserved(frames)?;
    let (mut previous, mut current) = (vec![0.0], Vec::with_capacity(band));
    let (mut previous_start, mut best) = (0, 0usize);
    for (frame, row) in steps.chunks_exact_mut(row_bytes).enumerate() {
        let start = best.saturating_sub(band / 2).min(states - band);
        let before = |state: usize| *previous.get(state.wrapping_sub(previous_start)).unwrap_or(&f64::NEG_INFINITY);
        let mut best_score = f64::NEG_INFINITY;
        current.clear();
        for (offset, &needed) in needed[start..start + band].iter().enumerate() {
            let state = start + offset;
            let (mut score, mut step) = (before(state), 0);
            if state > 0 && before(state - 1) > score {
                (score, step) = (before(state - 1), 1);
            }
            if can_skip(state) && before(state - 2) > score {
                (score, step) = (before(state - 2), 2);
            }
            score +=
                if needed < frames - frame { logits.log_probability(frame, class(state)) } else { f64::NEG_INFINITY };
            if score > best_score {
                (best_score, best) = (score, state);
            }
            row[offset / 4] |= step << (offset % 4 * 2);
            current.push(score);
        }
        if best_score == f64::NEG_INFINITY {
            return Err(Error::invalid(format!("the labels cannot be aligned: no path gets past frame {frame}"))
                .with_help("a class that they need has a score of -inf"));
        }
        std::mem::swap(&mut previous, &mut current);
        previous_start = start;
        starts.push(start);
    }

    let mut path = limits::filled(frames, 0)?;
    for frame in (0..frames).rev() {
        path[frame] = class(best);
        let offset = best - starts[frame];
        best -= usize::from((steps[frame * row_bytes + offset / 4] >> (offset % 4 * 2)) & 3);
    }
    Ok(Alignment::of_path(logits, path.into_iter()))
}

fn check(logits: &Logits, labels: &[usize]) -> Result<()> {
    let (frames, classes) = (logits.frames(), logits.classes());
    for (index, &label) in labels.iter().enumerate() {
        if label == logits.blank() {
            return Err(Error::invalid(format!("label {index} is class {label}, which is the blank")));
        }
        if label >= classes {
            return Err(Error::invalid(format!("label {index} is class {label}, but there are {classes} classes")));
        }
    }
    let needed = labels.len() + labels.windows(2).filter(|pair| pair[0] == pair[1]).count();
    if needed > frames {
        return Err(Error::invalid(format!("the transcript is too long: it needs {needed} frames and has {frames}"))
            .with_help("each label takes a frame, and a repeated one takes two; check that it belongs to this input"));
    }
    Ok(())
}
