//! Recordings in which each letter is a chord, and a space a short silence.

use std::f32::consts::TAU;

use crate::command::Sandbox;

/// A network that learns these in a second or two.
pub const TINY: &str =
    "--conv-layers 1 --conv-channels 16 --rnn-layers 1 --rnn-size 16 --learning-rate 0.02 --threads 1";

/// Each letter is also its Greek twin.
pub fn speak(text: &str, rate: u32) -> Vec<f32> {
    let mut samples = Vec::new();
    for letter in text.chars() {
        let pitch =
            "abcdαβγδ".chars().position(|other| other == letter).map(|index| 300.0 + 330.0 * (index % 4) as f32);
        let length = (rate / 10) as usize;
        samples.extend((0..length).map(|index| {
            let (time, swell) = (index as f32 / rate as f32, (0.5 * TAU * index as f32 / length as f32).sin());
            pitch
                .map_or(0.0, |pitch| 0.2 * swell * ((TAU * pitch * time).sin() + (TAU * (pitch + 1700.0) * time).sin()))
        }));
    }
    samples
}

/// Different texts of these letters, with words of one to three.
pub fn texts(letters: &str, words: usize, numbers: std::ops::Range<usize>) -> Vec<String> {
    let letters: Vec<char> = letters.chars().collect();
    let word = |bits: usize| (0..=bits % 3).map(|place| letters[(bits >> (2 + 2 * place)) % 4]).collect::<String>();
    let text = |number: usize| {
        let bits = (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (0..=number % words)
            .map(|index| word((bits >> (54 - 10 * index)) as usize % 1024))
            .collect::<Vec<_>>()
            .join(" ")
    };
    numbers.map(text).collect()
}

impl Sandbox {
    /// Writes 16-bit WAV, the same in each channel.
    pub fn wav(&self, name: &str, samples: &[f32], rate: u32, channels: u16) {
        let instant = |sample: &f32| ((sample * 32767.0).round() as i16).to_le_bytes().repeat(channels.into());
        let data: Vec<u8> = samples.iter().flat_map(instant).collect();
        let [size, bytes] = [data.len() as u32, 2 * u32::from(channels)];
        let format = [16, 1 | u32::from(channels) << 16, rate, rate * bytes, bytes | 16 << 16].map(u32::to_le_bytes);
        let head = [&b"RIFF"[..], &(36 + size).to_le_bytes(), b"WAVEfmt ", format.as_flattened(), b"data"].concat();
        self.write(name, [&head[..], &size.to_le_bytes(), &data].concat());
    }

    /// Writes `NAME.tsv`, and a recording of each text in the folder `NAME`.
    pub fn corpus(&self, name: &str, texts: &[String], rate: u32, channels: u16) {
        let line = |(index, text): (usize, &String)| {
            self.wav(&format!("{name}/{index}.wav"), &speak(text, rate), rate, channels);
            format!("{name}/{index}.wav\t{text}\n")
        };
        self.write(&format!("{name}.tsv"), texts.iter().enumerate().map(line).collect::<String>());
    }

    /// With `kept.sextant`, which learnt single words of `abcd`. It must give the same answers in every later version.
    pub fn with_recognizer() -> Self {
        let sandbox = Self::new();
        sandbox.write("kept.sextant", include_bytes!("kept.sextant"));
        sandbox
    }
}
