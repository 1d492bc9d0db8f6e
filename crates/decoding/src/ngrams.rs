//! A back-off n-gram model in memory.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::f64::consts::LN_10;

/// The n-grams of one order, sorted by their words: `4 * order + 8` bytes each, and 4 fewer in the highest order.
/// Unlike a tree, this can hold an n-gram whose context was pruned away.
#[derive(Debug, Default)]
pub(crate) struct Table {
    pub words: Vec<u32>,
    /// In base 10, as in the file.
    pub log_probabilities: Vec<f32>,
    /// Empty in the highest order.
    pub backoffs: Vec<f32>,
}

/// A language model of any order, which [`NgramModel::read`] takes from an ARPA file.
#[derive(Debug)]
pub struct NgramModel {
    /// A word's number is its row in the first table.
    pub(crate) vocabulary: HashMap<Box<str>, u32>,
    pub(crate) tables: Vec<Table>,
    pub(crate) unknown: u32,
}

impl NgramModel {
    /// The most words in an n-gram.
    pub fn order(&self) -> usize {
        self.tables.len()
    }

    /// The log probability of the words between `<s>` and `</s>`, where the model has those. A word that it lacks
    /// counts as `<unk>`.
    pub fn sentence_score<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> f64 {
        let (mut history, mut score) = (self.start(), 0.0);
        for word in words {
            let word = self.vocabulary.get(word).copied().unwrap_or(self.unknown);
            score += self.score(&history, word);
            history = self.extended(&history, word).collect();
        }
        score + self.end_score(&history)
    }

    pub(crate) fn start(&self) -> Vec<u32> {
        self.vocabulary.get("<s>").map_or(Vec::new(), |&start| self.extended(&[], start).collect())
    }

    pub(crate) fn end_score(&self, history: &[u32]) -> f64 {
        self.vocabulary.get("</s>").map_or(0.0, |&end| self.score(history, end))
    }

    /// The history after `word`, cut to the words that can matter.
    pub(crate) fn extended(&self, history: &[u32], word: u32) -> impl Iterator<Item = u32> {
        history.iter().copied().chain([word]).skip((history.len() + 2).saturating_sub(self.order()))
    }

    /// The natural log of the probability of `word` after `history`, which is shorter than the order.
    pub(crate) fn score(&self, mut history: &[u32], word: u32) -> f64 {
        let mut backoff = 0.0;
        while let Some((&last, earlier)) = history.split_last() {
            if let Some(row) = self.find(history, word) {
                return LN_10 * (backoff + f64::from(self.tables[history.len()].log_probabilities[row]));
            }
            if let Some(row) = self.find(earlier, last) {
                backoff += f64::from(self.tables[earlier.len()].backoffs[row]);
            }
            history = &history[1..];
        }
        LN_10 * (backoff + f64::from(self.tables[0].log_probabilities[word as usize]))
    }

    fn find(&self, context: &[u32], word: u32) -> Option<usize> {
        if context.is_empty() {
            return Some(word as usize);
        }
        let (table, order) = (&self.tables[context.len()], context.len() + 1);
        let (mut low, mut high) = (0, table.log_probabilities.len());
        while low < high {
            let middle = low.midpoint(high);
            let row = &table.words[middle * order..][..order];
            match (&row[..order - 1], row[order - 1]).cmp(&(context, word)) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Some(middle),
            }
        }
        None
    }
}
