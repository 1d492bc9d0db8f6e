//! Cutting at pauses, and varying what is cut out.

use std::ops::Range;

use sextant_data::audio::{Cutting, Powers, Sound};

const SILENT: f32 = f32::NEG_INFINITY;

/// Two bands, from runs of frames at a level in decibels.
fn powers(runs: &[(usize, f32)]) -> Powers {
    let run = |&(frames, level): &(usize, f32)| std::iter::repeat_n(10f32.powf(level / 10.0), 2 * frames);
    let values: Vec<f32> = runs.iter().flat_map(run).collect();
    Powers { frames: values.len() / 2, bands: 2, values }
}

fn pieces(runs: &[(usize, f32)]) -> Vec<(usize, usize)> {
    let pieces = Sound::of(&powers(runs)).unwrap().pieces(Cutting { pause: 20, longest: 100 });
    pieces.into_iter().map(|Range { start, end }| (start, end)).collect()
}

#[test]
fn a_recording_is_cut_at_its_pauses() {
    for (what, runs, expected) in [
        ("steady sound", &[(60, 0.0)][..], &[(0, 60)][..]),
        ("one frame", &[(1, 0.0)], &[(0, 1)]),
        ("added silence", &[(50, SILENT), (40, 0.0), (300, SILENT)], &[(50, 90)]),
        ("a short pause", &[(30, 0.0), (19, SILENT), (30, 0.0)], &[(0, 79)]),
        ("a quiet speaker", &[(30, 0.0), (30, SILENT), (30, -35.0)], &[(0, 30), (60, 90)]),
        ("a click", &[(30, 0.0), (30, SILENT), (4, -15.0), (30, SILENT)], &[(0, 30)]),
        // The level is a mean of five frames, and seven more are kept.
        ("noise", &[(50, -30.0), (30, 0.0), (50, -30.0), (30, 0.0)], &[(42, 88), (122, 160)]),
        ("no pause", &[(70, 0.0), (15, -9.0), (70, 0.0)], &[(0, 77), (77, 155)]),
    ] {
        assert_eq!(pieces(runs), expected, "{what}");
    }
    let sound = Sound::of(&powers(&[(20, SILENT), (30, 0.0), (40, SILENT), (30, 0.0), (5, SILENT)])).unwrap();
    assert_eq!((sound.span(), sound.longest_pause()), (20..120, 40));
}

#[test]
fn endless_sound_is_covered_by_short_pieces() {
    let found = pieces(&[(10_000, 0.0)]);
    assert!(found.iter().all(|(start, end)| (25..=100).contains(&(end - start))));
    assert!(found.windows(2).all(|pair| pair[0].1 == pair[1].0) && found[found.len() - 1].1 == 10_000);
}

#[test]
fn a_variation_follows_its_seed_and_keeps_its_length_within_bounds() {
    let plain = powers(&[(40, 0.0)]);
    let mut lengths = std::collections::BTreeSet::new();
    for seed in 0..300 {
        let varied = plain.varied(seed, 38..=48).unwrap();
        assert_eq!(varied, plain.varied(seed, 38..=48).unwrap());
        let heard = varied.values.chunks(2).filter(|frame| frame[1] > 0.2).count();
        assert!((38..=46).contains(&heard) && varied.frames <= 48, "{heard} of {}", varied.frames);
        lengths.insert(varied.frames);
    }
    assert_eq!(lengths.len(), 11);
}
