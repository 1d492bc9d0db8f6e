//! Character and word error rates.

use crate::normalize;

/// Edits and reference lengths, each summed over a corpus.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ErrorCount {
    /// The fewest substitutions, insertions and deletions.
    pub edits: u64,
    /// The length of the references.
    pub length: u64,
}

impl ErrorCount {
    /// Edits over length, which can exceed 1. There is none while every reference is empty.
    pub fn rate(&self) -> Option<f64> {
        (self.length > 0).then(|| self.edits as f64 / self.length as f64)
    }

    fn add<T: PartialEq>(&mut self, reference: Vec<T>, hypothesis: Vec<T>) {
        self.edits += strsim::generic_levenshtein(&reference, &hypothesis) as u64;
        self.length += reference.len() as u64;
    }
}

/// The errors of a corpus, in which a long sample counts for more than a short one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ErrorRates {
    /// In Unicode scalar values, with the spaces between words.
    pub characters: ErrorCount,
    /// In words, which spaces part.
    pub words: ErrorCount,
}

impl ErrorRates {
    /// Adds a sample, in Unicode's composed form and with one space between words. It takes time by the product of the
    /// two lengths, and memory by their sum.
    pub fn add(&mut self, reference: &str, hypothesis: &str) {
        let (reference, hypothesis) = (normalize(reference), normalize(hypothesis));
        self.characters.add(reference.chars().collect(), hypothesis.chars().collect());
        self.words.add(reference.split_whitespace().collect(), hypothesis.split_whitespace().collect());
    }
}
