//! Internal to Sextant: turns CTC scores into text.
//!
//! [`Logits`] are one sample's scores. [`greedy`] and [`beam_search`] find its labels, [`align`] finds when known
//! labels occur, and an [`Alphabet`] converts between labels and text. A label is the index of a class other than the
//! blank. Every score is a natural logarithm.

mod alignment;
mod alphabet;
mod arpa;
mod beam;
mod error_rates;
mod language;
mod lines;
mod logits;
mod ngrams;
mod path;
mod trie;

pub use alignment::align;
pub use alphabet::{Alphabet, normalize};
pub use beam::{BeamOptions, Hypothesis, beam_search};
pub use error_rates::{ErrorCount, ErrorRates};
pub use language::{Language, Weights, read_words};
pub use logits::Logits;
pub use ngrams::NgramModel;
pub use path::{Alignment, LabelSpan, WordSpan, greedy};
