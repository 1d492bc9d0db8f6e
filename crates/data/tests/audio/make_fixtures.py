"""Writes fixtures/: tones and a chirp in each format, by libsndfile, and the chirp's features, by NumPy in f64.

Needs numpy and soundfile.
"""

from pathlib import Path

import numpy as np
import soundfile

FOLDER = Path(__file__).parent / "fixtures"

# Name, format, encoding, rate and channels. Each lasts a quarter of a second.
FILES = [
    ("u8.wav", "WAV", "PCM_U8", 8000, 1),
    ("i16.wav", "WAV", "PCM_16", 8000, 2),
    ("i24.wav", "WAVEX", "PCM_24", 4000, 6),
    ("i32.wav", "WAV", "PCM_32", 4000, 1),
    ("f32.wav", "WAV", "FLOAT", 4000, 1),
    ("f64.wav", "WAV", "DOUBLE", 4000, 1),
    ("ulaw.wav", "WAV", "ULAW", 8000, 1),
    ("stereo.flac", "FLAC", "PCM_16", 44100, 2),
    ("stereo.mp3", "MP3", "MPEG_LAYER_III", 44100, 2),
    ("mono.mp3", "MP3", "MPEG_LAYER_III", 16000, 1),
    ("stereo.ogg", "OGG", "VORBIS", 48000, 2),
    ("flac_named.wav", "FLAC", "PCM_24", 8000, 1),
    ("opus.ogg", "OGG", "OPUS", 8000, 1),
]


def write_tones() -> None:
    for name, container, encoding, rate, channels in FILES:
        time = np.arange(rate // 4) / rate
        tones = 0.3 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(2 * np.pi * 1130 * time)
        gains = np.linspace(0.5, 1.5, channels) if channels > 1 else np.ones(1)
        soundfile.write(FOLDER / name, np.outer(tones, gains), rate, subtype=encoding, format=container)


def write_copies(chirp: np.ndarray) -> None:
    """Quieter, in stereo, and at 44.1 kHz by padding the spectrum."""
    copy = np.fft.irfft(np.fft.rfft(chirp, 8000), 44100)[: chirp.size * 44100 // 8000] * 44100 / 8000
    for extension in ["flac", "mp3", "ogg"]:
        soundfile.write(FOLDER / f"chirp.{extension}", np.outer(copy, [0.5, 0.3]), 44100, compression_level=0)


def write_features() -> None:
    time = np.arange(1003) / 8000
    noise = np.random.default_rng(0).normal(0, 0.01, time.size)
    chirp = np.concatenate([0.4 * np.sin(2 * np.pi * (200 + 12000 * time) * time) + noise + 0.05, np.zeros(400)])
    chirp.astype("<f4").tofile(FOLDER / "chirp.f32")
    write_copies(chirp)
    padded = np.pad(chirp.astype("f4").astype("f8"), 100, constant_values=np.nan)
    frames = np.lib.stride_tricks.sliding_window_view(padded, 200)[::80]
    frames = np.nan_to_num(frames - np.nanmean(frames, axis=1, keepdims=True))
    power = np.abs(np.fft.rfft(frames * np.hanning(201)[:-1], 256)) ** 2
    hertz = np.fft.rfftfreq(256, 1 / 8000)
    mels = np.linspace(2595 * np.log10(1 + 60 / 700), 2595 * np.log10(1 + 3600 / 700), 42)
    edges = 700 * (10 ** (mels / 2595) - 1)
    mel = power @ np.stack([np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(40)], axis=1)
    linear = power[:, (hertz >= 60) & (hertz <= 3600)]
    for name, bands in [("mel", mel), ("linear", linear)]:
        values = np.log1p(bands / bands.mean(axis=1).max() * 1e5) / 4
        values.astype("<f4").tofile(FOLDER / f"{name}.f32")


if __name__ == "__main__":
    write_tones()
    write_features()
