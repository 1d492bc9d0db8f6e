use sextant_data::audio::{Audio, Bands, Extractor, Features, Masking, Settings};
use sextant_graph::Result;
use sextant_testing::assert_close;

use crate::{assert_refused, bytes, distance, fixture};

fn floats(name: &str) -> Vec<f32> {
    bytes(&format!("{name}.f32")).as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

fn features(bands: Bands, audio: &Audio) -> Result<Features> {
    let extractor = Extractor::new(&Settings { bands, ..Settings::speech(8_000) })?;
    let powers = extractor.powers(audio)?;
    Ok(extractor.features(powers.relative(0..powers.frames)?))
}

fn extract(samples: Vec<f32>) -> Result<Features> {
    features(Bands::Mel(40), &Audio::new(samples, 8_000)?)
}

#[test]
fn features_agree_with_numpy() {
    for (name, bands) in [("mel", Bands::Mel(40)), ("linear", Bands::Linear)] {
        let features = features(bands, &Audio::new(floats("chirp"), 8_000).unwrap()).unwrap();
        assert_eq!(features.frames, 18);
        assert_close(name, &features.values, &floats(name), 1e-4);
        assert_eq!(features.by_band().unwrap()[5 * 18 + 7], features.values[7 * features.bands + 5]);
    }
}

#[test]
fn the_level_and_added_silence_change_nothing() {
    let expected = floats("mel");
    for gain in [1e-3, 32_768.0, 2e9] {
        let mut samples: Vec<_> = floats("chirp").iter().map(|sample| sample * gain).collect();
        samples.resize(40_000, 0.0);
        assert_close("features", &extract(samples).unwrap().values[..expected.len()], &expected, 1e-4);
    }
}

#[test]
fn copies_at_other_rates_and_in_other_formats_give_nearly_the_same_features() {
    for (name, allowed) in [("chirp.flac", 0.01), ("chirp.mp3", 0.1), ("chirp.ogg", 0.2)] {
        // The chirp starts with a step, whose ringing before the first sample no copy can hold.
        let copy = features(Bands::Mel(40), &Audio::open(&fixture(name)).unwrap()).unwrap();
        let error = distance(&copy.values[40..], &floats("mel")[40..]);
        assert!(error < allowed, "{name}: {error}");
    }
}

#[test]
fn empty_short_and_silent_recordings_are_told_apart() {
    assert_refused(extract(Vec::new()), "is empty");
    assert_refused(extract(floats("chirp")[..80].to_vec()), "lasts 10.0 ms, and a frame takes 25.0 ms");
    assert_eq!(extract(floats("chirp")[..200].to_vec()).unwrap().frames, 3);
    for samples in [vec![0.0; 900], vec![0.25; 900], [-1.0 / 32768.0, 0.0, 1.0 / 32768.0].repeat(300)] {
        assert_refused(extract(samples), "is silent");
    }
}

#[test]
fn stored_settings_keep_their_form_and_are_checked() {
    let stored = concat!(
        r#"{"rate":8000,"window":200,"fft":256,"hop":80,"bands":{"mel":40},"#,
        r#""low":60.0,"high":3600.0,"floor":50.0}"#
    );
    assert_eq!(serde_json::to_string(&Settings::speech(8_000)).unwrap(), stored);
    for (good, bad, words) in [
        ("8000", "0", "rate of 0"),
        (":200", ":300", "window of 300"),
        ("256", "4000000000", "FFT of 4000000000"),
        (":80,", ":0,", "hop of 0"),
        (":40", ":0", "mel bands"),
        (":40", ":500", "fewer bands"),
        ("3600", "4001", "to 4001 Hz"),
        ("50.0", "-3", "floor of -3"),
    ] {
        assert_refused(Extractor::new(&serde_json::from_str(&stored.replace(good, bad)).unwrap()), words);
    }
    for rate in [11_025, 16_000, 22_050, 44_100, 48_000] {
        assert_eq!(Extractor::new(&Settings::speech(rate)).unwrap().bands(), 40);
    }
}

#[test]
fn masks_are_whole_frames_and_bands_and_follow_the_seed() {
    let masked = |seed| {
        let mut features = Features { values: (0..4000u16).map(f32::from).collect(), frames: 100, bands: 40 };
        Masking::default().apply(&mut features, seed);
        features.values
    };
    let mut ever_hidden = [false; 40];
    for seed in 0..300 {
        let values = masked(seed);
        assert_eq!(values, masked(seed));
        assert_ne!(values, masked(seed + 1));
        let frames: Vec<_> = values.chunks(40).map(|frame| frame == [1999.5; 40]).collect();
        let bands: Vec<_> = (0..40).map(|band| values.chunks(40).all(|frame| frame[band] == 1999.5)).collect();
        assert!(frames.iter().filter(|&&it| it).count() <= 20 && bands.iter().filter(|&&it| it).count() <= 12);
        for (at, &value) in values.iter().enumerate() {
            assert_eq!(value, if frames[at / 40] || bands[at % 40] { 1999.5 } else { at as f32 });
            ever_hidden[at % 40] |= bands[at % 40];
        }
    }
    assert_eq!(ever_hidden, [true; 40]);
}
