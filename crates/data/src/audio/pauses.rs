//! Where a recording has sound, and where it can be cut. Lengths are in frames, which are taken to last about 10 ms, and
//! levels in decibels.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sextant_graph::{Error, Result, limits};

use super::Powers;

/// The shortest quiet that parts two stretches of sound. The closure of a stop consonant is shorter.
const GAP: usize = 15;
/// The quiet that is kept around sound, where a weak consonant may hide.
const MARGIN: usize = GAP / 2;
/// How far to each side the background and the speaker's level are looked for.
const REACH: usize = 150;

/// No frame this near the recording's loudest is quiet.
const LOUD: f32 = 15.0;
/// Any other is quiet if it is this near the background, or this far below the speaker.
const BACKGROUND: f32 = 8.0;
const FAINT: f32 = 45.0;
/// Digital silence counts as this far below the loudest frame.
const DEEPEST: f32 = 120.0;

/// A click or a breath: a stretch that is shorter than the first number, and weaker than a neighbour by the second.
const BLIPS: [(usize, f32); 2] = [(10, 10.0), (20, 25.0)];

/// How a recording is cut into pieces like those that a model learnt from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cutting {
    /// It is cut at every pause that lasts this long.
    pub pause: usize,
    /// A piece that is longer is cut where it is quietest.
    pub longest: usize,
}

impl Cutting {
    /// Refuses what a damaged model might hold.
    pub fn check(&self) -> Result<()> {
        match self.longest {
            ..GAP => Err(Error::invalid(format!("pieces of at most {} frames are too short", self.longest))),
            _ => Ok(()),
        }
    }
}

/// The stretches of a recording that are not quiet.
pub struct Sound {
    levels: Vec<f32>,
    /// In order, and at least one.
    stretches: Vec<Range<usize>>,
}

fn around(values: &[f32], at: usize, reach: usize) -> &[f32] {
    &values[at.saturating_sub(reach)..values.len().min(at + reach + 1)]
}

fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}

fn peak(values: &[f32]) -> f32 {
    values.iter().copied().fold(f32::MIN, f32::max)
}

impl Sound {
    /// Of powers that are not all 0.
    pub fn of(powers: &Powers) -> Result<Self> {
        let mut levels = limits::collected(powers.levels(0..powers.frames).map(|level| 10.0 * level.log10()))?;
        let loudest = peak(&levels);
        levels.iter_mut().for_each(|level| *level = (*level - loudest).max(-DEEPEST));
        let smooth = limits::collected((0..levels.len()).map(|at| mean(around(&levels, at, 2))))?;
        let is_quiet = |at: usize| {
            let background = || around(&smooth, at, REACH).iter().copied().fold(0.0, f32::min);
            levels[at] < -LOUD
                && (smooth[at] < background() + BACKGROUND || levels[at] < peak(around(&levels, at, REACH)) - FAINT)
        };
        let mut found: Vec<Range<usize>> = Vec::new();
        for at in (0..levels.len()).filter(|&at| !is_quiet(at)) {
            match found.last_mut() {
                Some(last) if at - last.end < GAP => last.end = at + 1,
                _ => found.push(at..at + 1),
            }
        }
        let peaks: Vec<f32> = found.iter().map(|stretch| peak(&levels[stretch.clone()])).collect();
        let is_blip = |index: usize| {
            let below = peak(around(&peaks, index, 1)) - peaks[index];
            BLIPS.iter().any(|&(length, weakness)| found[index].len() < length && below > weakness)
        };
        let stretches = (0..found.len()).filter(|&index| !is_blip(index)).map(|index| found[index].clone()).collect();
        Ok(Self { levels, stretches })
    }

    /// The longest quiet between two stretches.
    pub fn longest_pause(&self) -> usize {
        self.stretches.windows(2).map(|pair| pair[1].start - pair[0].end).max().unwrap_or(0)
    }

    /// All the sound as one piece.
    pub fn span(&self) -> Range<usize> {
        self.pieces(Cutting { pause: usize::MAX, longest: usize::MAX }).pop().unwrap_or(0..self.levels.len())
    }

    /// In order. None is empty, and none has silence at its ends.
    pub fn pieces(&self, Cutting { pause, longest }: Cutting) -> Vec<Range<usize>> {
        let (mut pieces, frames) = (Vec::new(), self.levels.len());
        for joined in self.stretches.chunk_by(|first, second| second.start - first.end < pause) {
            let (first, last) = (joined[0].start, joined[joined.len() - 1].end);
            let mut start = if first < GAP { 0 } else { first - MARGIN };
            let end = if frames - last < GAP { frames } else { last + MARGIN };
            while end - start > longest {
                let level = |at: &usize| mean(around(&self.levels, *at, MARGIN));
                let places = start + longest / 4..=(start + longest).min(end - longest / 4);
                let cut = places.min_by(|a, b| level(a).total_cmp(&level(b))).unwrap_or(start + longest);
                pieces.push(self.trimmed(std::mem::replace(&mut start, cut)..cut));
            }
            pieces.push(self.trimmed(start..end));
        }
        pieces
    }

    fn trimmed(&self, piece: Range<usize>) -> Range<usize> {
        let least = peak(&self.levels[piece.clone()]) - FAINT;
        let mut heard = piece.clone().filter(|&at| self.levels[at] >= least);
        let first = heard.next().unwrap_or(piece.start);
        first..heard.next_back().unwrap_or(first) + 1
    }
}
