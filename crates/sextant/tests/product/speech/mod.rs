//! `sextant speech`, on a language whose letters are chords.

mod faults;
mod hearing;
mod learning;
pub mod tones;
