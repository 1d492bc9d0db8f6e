"""The CTC loss and its decoding, against a sum over every path."""

import itertools
import math
import pickle
from collections import defaultdict

import numpy as np
import pytest

import sextant
from sextant import ctc

LOGITS = np.random.default_rng(1).normal(size=(5, 3, 3)) * 2
ARPA = "\\data\\\nngram 1=4\n\n\\1-grams:\n-99 <s>\n-0.1 </s>\n-6 a\n-0.1 b\n\n\\end\\\n"


def paths(logits, blank):
    """For each labelling, the probabilities of its paths."""
    probabilities, found = np.exp(logits) / np.exp(logits).sum(1, keepdims=True), defaultdict(list)
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != blank)
        found[labels].append(probabilities[range(len(path)), path].prod())
    return found


@pytest.mark.parametrize(("blank", "device"), [(0, None), (2, "reference")])
def test_the_loss_and_its_gradient(blank, device):
    one, two = sorted({0, 1, 2} - {blank})
    labels, lengths, label_lengths = [[one, one, two], [two, -1, -1], [-1, -1, -1]], [5, 3, 4], np.array([3, 1, 0])

    def losses(logits):
        spelled = [tuple(row[:length]) for row, length in zip(labels, label_lengths, strict=True)]
        return np.array([-math.log(sum(paths(logits[: lengths[n], n], blank)[spelled[n]])) for n in range(3)])

    loss, gradient = sextant.ctc_loss(LOGITS, labels, lengths, label_lengths, blank=blank, device=device)
    assert loss.dtype == gradient.dtype == np.float32
    np.testing.assert_allclose(loss, losses(LOGITS), rtol=1e-5)
    steps = np.eye(LOGITS.size).reshape(-1, *LOGITS.shape) * 1e-6
    slopes = [(losses(LOGITS + step) - losses(LOGITS - step)).sum() / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient, np.reshape(slopes, LOGITS.shape), atol=1e-5)


def test_an_impossible_label_and_an_empty_batch():
    loss, gradient = sextant.ctc_loss(LOGITS[:2, :1], [[1, 1]], [2], [2])
    assert loss.tolist() == [math.inf] and not gradient.any()
    loss, gradient = sextant.ctc_loss(LOGITS[:, :0], np.zeros((0, 2), int), [], [])
    assert (loss.shape, gradient.shape) == ((0,), (5, 0, 3))


@pytest.mark.parametrize(
    ("labels", "lengths", "message"),
    [
        ([[1], [0], [1]], [5, 5, 5], "sample 1"),
        ([[1], [1], [1]], [5, 5, 6], "sample 2"),
        ([[1], [1], [1]], [5, -1, 5], "input lengths must be whole numbers"),
        ([[1], [1], [1]], [5, 2.5, 5], "input lengths must be whole numbers"),
        ([[1], [1], [1]], [5, 5], "2 lengths for a batch of 3"),
        ([1, 1, 1], [5, 5, 5], "batch x longest"),
    ],
)
def test_a_wrong_batch_is_named(labels, lengths, message):
    with pytest.raises(sextant.Error, match=message):
        sextant.ctc_loss(LOGITS, labels, lengths, [1, 1, 1])


@pytest.mark.parametrize("blank", [0, 1])
def test_decoding(blank):
    sample = LOGITS[:, 1]
    every = paths(sample, blank)
    likeliest = sorted(every, key=lambda labels: -sum(every[labels]))[:3]
    found = ctc.beam_search(sample, blank, ctc.Beam(200, best=3))
    assert [tuple(one.labels) for one in found] == likeliest
    assert [one.score for one in found] == pytest.approx([math.log(sum(every[one])) for one in likeliest], abs=1e-5)
    assert tuple(ctc.greedy(sample, blank).labels) == max(every, key=lambda labels: max(every[labels]))
    assert ctc.align(sample, [2, 2], blank).score == pytest.approx(math.log(max(every[2, 2])), abs=1e-5)


def test_spans_and_words():
    alphabet = ctc.Alphabet("ab ")
    path = ctc.greedy(np.eye(4)[[1, 1, 0, 2, 3, 2]] * 9)
    assert alphabet.decode(path.labels) == "ab b"
    assert [(one.label, list(one.frames)) for one in path.spans] == [(1, [0, 1]), (2, [3]), (3, [4]), (2, [5])]
    assert [(one.text, one.frames) for one in path.words(alphabet)] == [("ab", range(4)), ("b", range(5, 6))]


def test_words_and_a_language_model_steer_the_search(tmp_path, caplog):
    alphabet, logits = ctc.Alphabet("ab "), [[-9, 1, 0, -9]]
    (tmp_path / "words.txt").write_text("b\n")
    (tmp_path / "model.arpa").write_text(ARPA)

    def text(**language):
        beam = ctc.Beam(language=ctc.Language(alphabet, **language))
        return alphabet.decode(ctc.beam_search(logits, beam=beam)[0].labels)

    assert alphabet.decode(ctc.beam_search(logits)[0].labels) == "a"
    assert text(words=tmp_path / "words.txt") == text(words={"b", "xyz"}) == "b"
    assert text(model=ctc.LanguageModel(tmp_path / "model.arpa")) == "b"
    assert text(model=ctc.LanguageModel(tmp_path / "model.arpa", weight=0.01)) == "a"
    (warning,) = caplog.records
    assert (warning.name, warning.levelname) == ("sextant", "WARNING") and "`xyz`" in warning.message


def test_an_alphabet():
    alphabet = ctc.Alphabet.from_texts(text for text in ["né", "e\u0301a"])
    assert (alphabet.characters, alphabet.classes, alphabet.blank) == ("ané", 4, 0)
    assert alphabet.encode("éa") == [3, 1] and alphabet.decode(np.array([3, 1])) == "éa"
    assert pickle.loads(pickle.dumps(alphabet)) == eval(repr(alphabet), vars(ctc)) == alphabet != ctc.Alphabet("ané", 3)
    with pytest.raises(sextant.Error, match="z"):
        alphabet.encode("z")


def test_error_rates():
    rates = ctc.error_rates(zip(["one two", "kitten"], ["one too", "sitting"], strict=True))
    assert (rates.cer, rates.wer, rates.characters) == (4 / 13, 2 / 3, ctc.ErrorCount(edits=4, length=13))
    assert ctc.error_rates([]).cer is None


def test_rows_of_labels_need_no_padding():
    logits = np.random.default_rng(0).normal(size=(6, 3, 4))
    ragged = sextant.ctc_loss(logits, [[1, 2, 3], np.array([2]), []], [6, 5, 4], [3, 1, 0])
    padded = sextant.ctc_loss(logits, np.array([[1, 2, 3], [2, 0, 0], [0, 0, 0]]), [6, 5, 4], [3, 1, 0])
    np.testing.assert_equal(ragged, padded)
    with pytest.raises(sextant.Error, match="sample 1"):
        sextant.ctc_loss(logits, [[1, 2, 3], [2], []], [6, 5, 4], [3, 2, 0])
