"""The help in an exception names Python's own calls."""

import re

import numpy as np
import pytest
from conftest import ROOT
from small_models import endless

import sextant
from sextant._help import in_python

FOREIGN = re.compile(r"(?<![\w-])--[a-z]{3}|`\w+::\w+`")
# Flags of Docker, NVRTC and Caffe, and words that no exception in Python has as its help.
OTHERS = ("--gpus all", "--std=", "--gpu-architecture", "--backend=", "--verify accepts", "--save-step")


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
        (lambda: sextant.load(endless()).tune(budget=1), "`model.set_input_shape('x', [1, 64])`"),
        (cropped_too_much, "`Preprocessing(resize=28)` or more, or a smaller `crop=`"),
        (lambda: sextant.Trainer.fine_tune(lenet()).start(), "(`data=`)"),
        (lambda: sextant.ctc.greedy(np.zeros((5, 2, 3))), "`logits[:length, sample]`"),
    ],
)
def test_a_mistake_is_told_of_a_call(mistake, words):
    with pytest.raises(sextant.Error) as caught:
        mistake()
    assert words in caught.value.help and str(caught.value).endswith(f"help: {caught.value.help}")


def test_no_flag_in_the_library_is_forgotten():
    texts = []
    for path in ROOT.glob("crates/*/src/**/*.rs"):
        if not {"cli", "capi", "snippets", "testing", "tests", "tests.rs"} & set(path.relative_to(ROOT).parts):
            code = re.sub(r"(?m)^\s*//.*", "", path.read_text(encoding="utf-8").partition("#[cfg(test)]")[0])
            texts += [re.sub(r"\{\w*\}", "1", text) for text in re.findall(r'"(.*)"', code) if FOREIGN.search(text)]
    left = [text for text in texts if FOREIGN.search(in_python(text)) and not any(other in text for other in OTHERS)]
    assert len(texts) > 20 and left == []
