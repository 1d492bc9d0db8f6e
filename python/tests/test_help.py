"""The help in an exception names Python's own calls."""

import numpy as np
import pytest
from small_models import endless

import sextant


def lenet():
    model = sextant.load("lenet")
    model.randomize_weights()
    return model


def cropped_too_much():
    model = lenet()
    model.preprocessing = sextant.Preprocessing(resize=20, crop=28)
    model.classify(np.zeros((30, 30), np.uint8))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (
            lambda: sextant.load("lenet").run(np.zeros((1, 1, 28, 28))),
            "`weights=`, or call `model.randomize_weights()`",
        ),
        (lambda: lenet().run(np.zeros((1, 1, 40, 40))), "`Preprocessing(resize=(28, 28))`"),
        (lambda: sextant.load(endless()).tune(budget=1), '`model.set_input_shape("x", [1, 64])`'),
        (cropped_too_much, "`Preprocessing(resize=28)` or more, or a smaller crop"),
        (lambda: sextant.Trainer.fine_tune(lenet()).start(), "(`data=`)"),
        (lambda: sextant.ctc.greedy(np.zeros((5, 2, 3))), "`logits[:length, sample]`"),
    ],
)
def test_a_mistake_is_told_of_a_call(mistake, words):
    with pytest.raises(sextant.Error) as caught:
        mistake()
    assert words in caught.value.help and str(caught.value).endswith(f"help: {caught.value.help}")
