//! A path, which has one class for each frame, as labels and words with their times.

use std::ops::Range;

use sextant_graph::Result;

use crate::{Alphabet, Logits};

/// A label and the frames that emit it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LabelSpan {
    /// The class.
    pub label: usize,
    /// Never empty.
    pub frames: Range<usize>,
    /// The mean log probability of the label in those frames.
    pub score: f64,
}

/// A word and its frames.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WordSpan {
    /// The word.
    pub text: String,
    /// From the start of its first label to the end of its last.
    pub frames: Range<usize>,
    /// The mean log probability in the frames of its labels; blanks between them do not count.
    pub score: f64,
}

impl LabelSpan {
    /// When it starts and ends, where the frames of the logits lie `frame_seconds` apart.
    pub fn seconds(&self, frame_seconds: f64) -> Range<f64> {
        scaled(&self.frames, frame_seconds)
    }
}

impl WordSpan {
    /// As [`LabelSpan::seconds`].
    pub fn seconds(&self, frame_seconds: f64) -> Range<f64> {
        scaled(&self.frames, frame_seconds)
    }
}

fn scaled(frames: &Range<usize>, factor: f64) -> Range<f64> {
    frames.start as f64 * factor..frames.end as f64 * factor
}

/// One path through the frames.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alignment {
    /// In order. Frames in no span are blank.
    pub spans: Vec<LabelSpan>,
    /// The log probability of the whole path, with its blanks.
    pub score: f64,
}

impl Alignment {
    pub(crate) fn of_path(logits: &Logits, path: impl Iterator<Item = usize>) -> Self {
        let mut alignment = Self::default();
        for (frame, label) in path.enumerate() {
            let score = logits.log_probability(frame, label);
            alignment.score += score;
            match alignment.spans.last_mut() {
                _ if label == logits.blank() => {}
                Some(span) if span.label == label && span.frames.end == frame => {
                    span.frames.end += 1;
                    span.score += (score - span.score) / span.frames.len() as f64;
                }
                _ => alignment.spans.push(LabelSpan { label, frames: frame..frame + 1, score }),
            }
        }
        alignment
    }

    /// The labels without their times.
    pub fn labels(&self) -> Vec<usize> {
        self.spans.iter().map(|span| span.label).collect()
    }

    /// The runs of labels between spaces; or each label, in a script that has none.
    pub fn words(&self, alphabet: &Alphabet) -> Result<Vec<WordSpan>> {
        let space = alphabet.space();
        let word = |spans: &[LabelSpan]| {
            let labels: Vec<_> = spans.iter().map(|span| span.label).collect();
            let frames: usize = spans.iter().map(|span| span.frames.len()).sum();
            Ok(WordSpan {
                text: alphabet.decode(&labels)?,
                frames: spans[0].frames.start..spans[spans.len() - 1].frames.end,
                score: spans.iter().map(|span| span.score * span.frames.len() as f64).sum::<f64>() / frames as f64,
            })
        };
        let longest = if alphabet.is_unspaced() { 1 } else { usize::MAX };
        self.spans.split(|span| Some(span.label) == space).flat_map(|spans| spans.chunks(longest)).map(word).collect()
    }
}

/// The likeliest class of each frame (the lowest of equals), with repeats merged and blanks dropped.
pub fn greedy(logits: &Logits) -> Alignment {
    let likeliest =
        |row: &[f32]| (1..row.len()).fold(0, |best, class| if row[class] > row[best] { class } else { best });
    Alignment::of_path(logits, (0..logits.frames()).map(|frame| likeliest(logits.row(frame))))
}
