"""Speech to text, on a language of two tones."""

import wave

import numpy as np
import pytest

import sextant
from sextant.speech import Audio, Recognizer, Trainer

RATE, PITCHES = 8000, {"a": 400, "b": 1800}
WORDS = ["a", "b", "ab", "ba"]
SIZES = {"conv_layers": 1, "conv_channels": 16, "rnn_layers": 1, "rnn_size": 16}


def spoken(word, seed, rate=RATE):
    time, random = np.arange(rate // 8) / rate, np.random.default_rng(seed)
    tones = [np.sin(2 * np.pi * PITCHES[letter] * random.uniform(0.9, 1.1) * time) for letter in word]
    sound = np.pad(np.concatenate(tones), rate // 20)
    return (8000 * sound + random.normal(0, 30, len(sound))).astype("<i2")


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    folder, words = tmp_path_factory.mktemp("speech"), WORDS * 8
    for index, word in enumerate(words):
        with wave.open(str(folder / f"{index}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(spoken(word, index).tobytes())
    (folder / "list.tsv").write_text("".join(f"{index}.wav\t{word}\n" for index, word in enumerate(words)))
    return folder / "list.tsv"


@pytest.fixture(scope="module")
def model(listed):
    return Trainer(listed, epochs=100, batch_size=8, learning_rate=0.01, seed=1, **SIZES).fit("cpu").model


def test_files_and_samples_are_transcribed(listed, model):
    recognizer, file = Recognizer(model), listed.with_name("3.wav")
    for audio in (file, str(file), Audio.open(file), Audio.decode(file.read_bytes())):
        assert recognizer.transcribe(audio).text == "ba"
    assert Audio.open(file).rate == RATE and (Audio.open(file).samples == spoken("ba", 3) / 32768).all()
    transcript = recognizer.transcribe(Audio.from_samples(spoken("ab", 99, 44100), 44100))
    (word,) = transcript.words
    assert word.text == transcript.text == "ab" and 0 <= word.start < word.end < 0.4 and not transcript.alternatives
    test = recognizer.test(listed)
    assert (test.count, test.cer, test.wer) == (32, 0, 0)


def test_a_beam_search_keeps_to_a_word_list(listed, model):
    file = listed.with_name("3.wav")
    found = Recognizer(model, "cpu", beam=sextant.ctc.Beam(8, best=2)).transcribe(file).alternatives
    assert found[0].text == "ba" and found[0].score > found[1].score
    language = sextant.ctc.Language(Recognizer(model).alphabet, ["bab"])
    assert Recognizer(model, beam=sextant.ctc.Beam(language=language)).transcribe(file).text == "bab"


def test_a_run_stops_and_resumes(listed, tmp_path):
    settings = {"test_data": listed, "output": tmp_path / "a.sextant", "epochs": 3, "batch_size": 8, **SIZES}
    settings |= {"features": "spectrogram", "conv_2d": False, "cache_bytes": 0, "checkpoint_interval": 2}
    assert Trainer(listed, **settings).fit("cpu", on_test=lambda test: True).iterations == 4
    run = Trainer(listed, resume=True, **settings).start("cpu")
    assert (run.iteration, run.fit().iterations) == (4, 12)
    assert Trainer(listed, weights=tmp_path / "a.sextant").start("cpu").model().input_shape("features")[1] > 40


def test_what_is_no_speech_is_refused(model):
    with pytest.raises(sextant.Error, match="silent"):
        Recognizer(model).transcribe(Audio.from_samples(np.zeros(RATE), RATE))
    with pytest.raises(TypeError, match="Audio.from_samples"):
        Recognizer(model).transcribe(np.ones(RATE))
