//! The made-up inputs of CTC.

use sextant_graph::sequence::{Ctc, real_frames};
use sextant_graph::{Result, limits};

use super::{falling_length, spoil_padding};
use crate::check::oracle::Inputs;
use crate::check::probes::{Probe, uniform};

/// About the states of all lattices together that the reference gets through in a tenth of a second. Beyond that, only
/// the first and the last sample keep long labels.
const MAX_STATES: usize = 1 << 21;

/// What is special about a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// All the frames, and as long a label as leaves some of them to choose.
    Full,
    /// Fewer frames, and a shorter label.
    Short,
    EmptyLabel,
    /// One frame fewer than its label needs.
    Infeasible,
    /// The label's last entry is the blank, or no class.
    BadEntry,
    /// Just the frames that its label needs.
    Tight,
    /// Some logits are minus infinity.
    Masked,
    NoFrames,
    OneFrame,
    /// One of its two lengths is beyond the tensor.
    BadLength,
    /// A real frame holds NaN.
    Spoilt,
}

/// In the order in which a small batch gets them.
pub const KINDS: [Kind; 11] = {
    use Kind::*;
    [Short, EmptyLabel, Infeasible, BadEntry, Tight, Masked, NoFrames, OneFrame, BadLength, Spoilt, Full]
};

fn kind(probe: Probe, sample: usize) -> Kind {
    match probe {
        Probe::Integers => Kind::Full,
        Probe::Opposites => Kind::Short,
        Probe::Fractions => KINDS.get(sample).copied().unwrap_or([Kind::Short, Kind::Full][(sample % 8).min(1)]),
        // A small batch gets the kinds that it has not had.
        Probe::Unrestricted => KINDS[(sample + 4) % KINDS.len()],
    }
}

/// The longest label that these draws give, of `most` entries at most, that fits in `frames`. With it comes a shortest
/// path that spells it. It has repeats, both side by side and apart, and the first and the last class.
fn label(Ctc { classes, blank, .. }: Ctc, draws: &[f32], most: usize, frames: usize) -> (Vec<usize>, Vec<usize>) {
    let (mut label, mut path) = (Vec::<usize>::new(), Vec::new());
    for (at, draw) in draws.iter().enumerate().take(if classes > 1 { most } else { 0 }) {
        let other = |rank: usize| rank + usize::from(rank >= blank);
        let class = match at % 16 {
            2 | 13 => label[at - 1],
            5 | 10 => label[at - 4],
            1 if at == 1 => other(classes - 2),
            3 if at == 3 => other(0),
            _ => other(((draw.abs() * (classes - 1) as f32) as usize).min(classes - 2)),
        };
        let repeats = label.last() == Some(&class);
        if path.len() + usize::from(repeats) >= frames {
            break;
        }
        path.extend(repeats.then_some(blank).into_iter().chain([class]));
        label.push(class);
    }
    (label, path)
}

/// Raises the logits along a path, as training would, and less so those of its neighbours. The loss is then small
/// however long the sample is, and so is the rounding that a kernel is allowed.
fn favour<'a>(sizes: Ctc, shortest: &[usize], rows: impl ExactSizeIterator<Item = &'a mut [f32]>) {
    let (frames, mut path) = (rows.len(), Vec::new());
    let mut spare = frames.saturating_sub(shortest.len());
    for (at, &class) in shortest.iter().enumerate() {
        let pauses = at % 3 == 1 && spare > 0;
        spare -= usize::from(pauses);
        path.extend(pauses.then_some(sizes.blank).into_iter().chain([class]));
    }
    path.extend((spare > 0).then_some(sizes.blank));
    let level = (sizes.classes as f32).ln();
    for (frame, row) in rows.enumerate() {
        let at = (frame as u64 * path.len() as u64 / frames as u64) as usize;
        for class in [sizes.blank, path[at.saturating_sub(1)]] {
            row[class] = 0.3 * row[class] + level - 0.5;
        }
        row[path[at]] = 0.3 * row[path[at]] + level + (2.0 + frames as f32 / 50.0).ln();
    }
}

/// See [`super::inputs`].
pub fn inputs(sizes: Ctc, probe: Probe) -> Result<Inputs> {
    let Ctc { frames, batch, classes, longest, blank, .. } = sizes;
    let (seed, all) = (probe as u64, frames as f32);
    let mut logits = uniform(frames * batch * classes, 16 + seed)?;
    logits.iter_mut().for_each(|draw| *draw *= if probe == Probe::Unrestricted { 6.0 } else { 1.9 });
    let mut labels = uniform(batch * longest, 32 + seed)?;
    let (mut lengths, mut label_lengths) = (uniform(batch, 48 + seed)?, limits::filled(batch, 0.0)?);
    for (sample, row) in labels.chunks_mut(longest).enumerate() {
        let (kind, share) = (kind(probe, sample), 0.4 + 0.5 * lengths[sample].abs());
        let mut length = match kind {
            Kind::Short if probe == Probe::Opposites => falling_length(frames, batch, sample),
            Kind::Short | Kind::EmptyLabel => share * all,
            Kind::NoFrames => 0.0,
            Kind::OneFrame => 1.0,
            _ => all,
        };
        let most = match kind {
            Kind::EmptyLabel => 0,
            Kind::Short => (share * longest as f32).ceil() as usize,
            _ if sample == 0 || sample == batch - 1 => longest,
            _ => longest - sample % 2 * (sample % longest),
        };
        let affordable = (MAX_STATES / 2 / (frames * batch)).max(8);
        let most = if sample == 0 || sample == batch - 1 { most } else { most.min(affordable) };
        let room = real_frames(length, frames);
        let (label, path) = label(sizes, row, most, room - if kind == Kind::Tight { 0 } else { room / 16 });
        let junk = [f32::NAN, -1.0, blank as f32, 2f32.powi(31), classes as f32];
        for (at, entry) in row.iter_mut().enumerate() {
            *entry = label.get(at).map_or(junk[(at + sample) % junk.len()], |&class| class as f32);
        }
        label_lengths[sample] = label.len() as f32;
        match (kind, probe == Probe::Unrestricted) {
            (Kind::Tight, _) => length = path.len() as f32,
            (Kind::Infeasible, _) => length = path.len().saturating_sub(1) as f32,
            (Kind::BadEntry, false) => row[label.len().max(1) - 1] = blank as f32,
            (Kind::BadEntry, true) => row[label.len().max(1) - 1] = classes as f32,
            (Kind::BadLength, false) => length = all + 1.0,
            (Kind::BadLength, true) => label_lengths[sample] = longest as f32 + 1.0,
            _ => {}
        }
        lengths[sample] = length;

        let real = real_frames(length, frames);
        let rows = logits.chunks_mut(classes).skip(sample).step_by(batch).take(real);
        match kind {
            Kind::Masked => rows.enumerate().for_each(|(frame, row)| {
                let class = label.get(frame % (label.len() + 1)).copied().unwrap_or(frame % classes);
                row[class] = if class == blank { row[class] } else { f32::NEG_INFINITY };
            }),
            // With no softmax, only some classes spoil the loss.
            Kind::Spoilt if sizes.takes_logarithms && probe == Probe::Unrestricted => {
                logits[(real / 2 * batch + sample) * classes + label.last().unwrap_or(&blank)] = f32::NAN;
            }
            Kind::Spoilt => logits[(real / 2 * batch + sample) * classes + classes / 2] = f32::NAN,
            // The others stay flat, so that many paths count.
            _ if (sample + usize::from(probe == Probe::Opposites)).is_multiple_of(2) => favour(sizes, &path, rows),
            _ => {}
        }
    }
    spoil_padding(&mut logits, &lengths, frames, classes);
    let mut memory = vec![logits, labels, lengths, label_lengths];
    if sizes.takes_logarithms {
        add_for_logarithms(sizes, probe, &mut memory)?;
    }
    Ok(Inputs { memory, filter: None })
}

/// Brings the probabilities' sums near 1, puts the batch first for some probes, and adds the further operands.
fn add_for_logarithms(sizes: Ctc, probe: Probe, memory: &mut Vec<Vec<f32>>) -> Result<()> {
    let Ctc { frames, batch, classes, .. } = sizes;
    let is_batch_first = matches!(probe, Probe::Opposites | Probe::Unrestricted);
    let steps = if is_batch_first { [1.0, frames as f32] } else { [batch as f32, 1.0] };
    let (mut logarithms, level) = (limits::filled(memory[0].len(), 0.0)?, (classes as f32).ln() + 1.0);
    for (index, row) in memory[0].chunks(classes).enumerate() {
        let start = sizes.row(Some(steps), index / batch, index % batch) * classes;
        logarithms[start..].iter_mut().zip(row).for_each(|(logarithm, logit)| *logarithm = logit - level);
    }
    memory[0] = logarithms;
    memory.push(steps.to_vec());
    if sizes.has_gradient {
        memory.push(uniform(batch, 64 + probe as u64)?.iter().map(|draw| draw + 0.5f32.copysign(*draw)).collect());
    }
    Ok(())
}
