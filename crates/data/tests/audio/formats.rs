use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use sextant_data::audio::{Audio, Extractor, Settings, Sound};

use crate::{assert_refused, bytes, distance, fixture, tones};

/// Name, rate, and the error that the encoding allows. One sample's delay would be an error of over 0.02.
const FILES: [(&str, u32, f32); 12] = [
    ("u8.wav", 8_000, 8e-3),
    ("i16.wav", 8_000, 3e-5),
    ("i24.wav", 4_000, 2e-7),
    ("i32.wav", 4_000, 1e-7),
    ("f32.wav", 4_000, 1e-7),
    ("f64.wav", 4_000, 1e-7),
    ("ulaw.wav", 8_000, 8e-3),
    ("stereo.flac", 44_100, 3e-5),
    ("stereo.mp3", 44_100, 1e-2),
    ("mono.mp3", 16_000, 1e-2),
    ("stereo.ogg", 48_000, 1e-2),
    ("flac_named.wav", 8_000, 2e-7),
];

#[test]
fn each_format_gives_the_mean_of_its_channels_with_no_delay() {
    for (name, rate, allowed) in FILES {
        let audio = Audio::open(&fixture(name)).unwrap();
        assert_eq!((audio.rate(), audio.samples().len(), audio.damage()), (rate, rate as usize / 4, None), "{name}");
        let error = distance(audio.samples(), &tones(rate, &[(440.0, 0.3), (1130.0, 0.2)]));
        assert!(error < allowed, "{name}: {error}");
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    assert_refused(Audio::open(&fixture("opus.ogg")), "is Opus");
    assert_refused(Audio::open(&fixture("opus.ogg")), "opus.ogg");
    assert_refused(Audio::open(&fixture("absent.wav")), "absent.wav");
    assert_refused(Audio::decode(b"\0\0\0\x20ftypM4A ".to_vec()), "M4A");
    assert_refused(Audio::decode(b"some words\n".repeat(50)), "not audio");
    assert_refused(Audio::decode(Vec::new()), "the file is empty");
    assert_refused(Audio::decode([&bytes("i16.wav")[..40], &[0; 4]].concat()), "no samples");
    let floats = bytes("f32.wav");
    assert_refused(Audio::decode([&floats[..floats.len() - 4], &f32::NAN.to_le_bytes()].concat()), "0.250 s is NaN");
}

#[test]
fn a_wav_file_with_an_unfinished_header_is_read_to_its_end() {
    for length in [0, 0x7fff_ffff, u32::MAX] {
        let mut file = bytes("i16.wav");
        [4, 40].into_iter().for_each(|at| file[at..at + 4].copy_from_slice(&length.to_le_bytes()));
        assert_eq!(Audio::decode(file).unwrap(), Audio::decode(bytes("i16.wav")).unwrap());
    }
}

#[test]
fn joined_ogg_files_of_two_rates_are_refused() {
    assert_refused(Audio::decode([bytes("stereo.ogg"), bytes("chirp.ogg")].concat()), "from 48000 to 44100 Hz");
}

#[test]
fn channels_that_cancel_give_the_first() {
    let mut file = bytes("i16.wav");
    for instant in file[44..].chunks_mut(4) {
        let opposite = -i16::from_le_bytes([instant[0], instant[1]]);
        instant[2..].copy_from_slice(&opposite.to_le_bytes());
    }
    assert!(distance(Audio::decode(file).unwrap().samples(), &tones(8_000, &[(440.0, 0.15), (1130.0, 0.1)])) < 3e-5);
}

#[test]
fn a_cut_file_never_passes_for_whole() {
    for (name, ..) in FILES {
        let file = bytes(name);
        for len in (0..file.len() - 8).step_by(97) {
            let audio = Audio::decode(file[..len].to_vec());
            assert!(audio.ok().is_none_or(|audio| audio.damage().is_some()), "{name} cut to {len}");
        }
    }
    assert_eq!(Audio::decode(bytes("i16.wav")[..44 + 4 * 1500].to_vec()).unwrap().samples().len(), 1500);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damage_gives_an_error_or_finite_features(
        (name, ..) in select(&FILES[..]),
        changes in prop::collection::vec((any::<Index>(), any::<u8>(), select(&[64, usize::MAX][..])), 1..5),
    ) {
        let mut file = bytes(name);
        for (place, byte, within) in changes {
            let at = place.index(file.len().min(within));
            file[at] = byte;
        }
        let extractor = Extractor::new(&Settings::speech(8_000)).unwrap();
        let powers = Audio::decode(file).and_then(|audio| extractor.powers(&audio));
        match powers.and_then(|powers| Ok(extractor.features(powers.relative(Sound::of(&powers)?.span())?))) {
            Ok(features) => prop_assert!(features.values.iter().all(|value| value.is_finite())),
            Err(error) => prop_assert!(!error.message().is_empty()),
        }
    }
}
