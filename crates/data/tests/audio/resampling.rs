use sextant_data::audio::Audio;

use crate::{assert_refused, distance, tones};

const PAIRS: [(u32, u32); 6] =
    [(44_100, 8_000), (48_000, 16_000), (44_101, 16_000), (8_000, 44_100), (11_025, 16_000), (192_000, 8_000)];

/// How far a resampled tone is from the tone times `gain`, away from its abrupt ends.
fn error(from: u32, to: u32, hertz: f64, gain: f64) -> f32 {
    let actual = Audio::new(tones(from, &[(hertz, 1.0)]), from).unwrap().resampled(to).unwrap();
    let expected = tones(to, &[(hertz, gain)]);
    assert!(actual.samples().len().abs_diff(expected.len()) <= 2);
    let middle = expected.len() / 4..expected.len() * 3 / 4;
    distance(&actual.samples()[middle.clone()], &expected[middle])
}

#[test]
fn tones_in_the_pass_band_keep_their_level_and_phase() {
    for (from, to) in PAIRS {
        for share in [0.01, 0.2, 0.37, 0.45] {
            let error = error(from, to, share * f64::from(from.min(to)), 1.0);
            assert!(error < 2e-5, "{from} to {to} at {share}: {error}");
        }
    }
}

#[test]
fn tones_that_would_alias_lose_90_decibels() {
    for (from, to) in PAIRS.into_iter().filter(|(from, to)| from > to) {
        for share in [0.501, 0.52, 0.9, 1.3] {
            let error = error(from, to, share * f64::from(to), 0.0);
            assert!(error < 2e-5, "{from} to {to} at {share}: {error}");
        }
    }
}

#[test]
fn one_sample_is_enough_and_absurd_rates_are_refused() {
    let audio = Audio::new(vec![0.5], 8_000).unwrap();
    assert_eq!(audio.resampled(8_000).unwrap(), audio);
    assert_eq!([1_000, 48_000].map(|rate| audio.resampled(rate).unwrap().samples().len()), [1, 6]);
    assert_refused(audio.resampled(0), "rate of 0 Hz");
    assert_refused(Audio::new(vec![0.5], u32::MAX), "rate of 4294967295 Hz");
}
