//! Recordings and their features. `make_fixtures.py` makes the files and the expected values.

mod features;
mod formats;
mod lists;
mod pieces;
mod resampling;

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/audio/fixtures").join(name)
}

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

/// A quarter of a second of a sum of sines, each a frequency and an amplitude.
fn tones(rate: u32, sines: &[(f64, f64)]) -> Vec<f32> {
    let at = |time: f64| sines.iter().map(|(hertz, amplitude)| amplitude * (TAU * hertz * time).sin()).sum::<f64>();
    (0..rate.div_ceil(4)).map(|index| at(f64::from(index) / f64::from(rate)) as f32).collect()
}

/// The root of the mean square.
fn distance(actual: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(actual.len(), expected.len());
    (actual.iter().zip(expected).map(|(left, right)| (left - right).powi(2)).sum::<f32>() / actual.len() as f32).sqrt()
}

#[track_caller]
fn assert_refused<T>(result: sextant_graph::Result<T>, words: &str) {
    let message = result.err().unwrap_or_else(|| panic!("no error with `{words}`")).to_string();
    assert!(message.contains(words), "{message}");
}
