"""Each wrong argument of building and training gets an exception that says what is wrong."""

from math import inf, nan

import numpy as np
import pytest

from sextant import Builder, Dataset, Error, Evaluator, Filler, Schedule, Solver, Trainer, layers, series, speech
from sextant.layers import Conv, Formula, Linear

X = np.ones((4, 2))
DATA = Dataset.from_tensors({"x": X})
RAMP = series.Series("ramp", np.arange(60))


def model(layer=None, shape=(4, 2)):
    net = Builder("one")
    y = net.add("layer", layer or Linear(2), net.input("x", shape))
    net.loss(net.add("loss", Formula(lambda f, y: (y * y).mean_all()), y))
    net.output("y", y)
    return net.build().on("cpu")


def fit(**settings):
    return Trainer(model(), **{"data": DATA, **settings}).fit()


def crossed():
    net = Builder("one")
    net.output("y", net.add("relu", layers.Relu(), Builder("other").input("x", [1])))
    net.build()


def built_twice():
    net = Builder("one")
    net.output("y", net.add("relu", layers.Relu(), net.input("x", [1])))
    net.build()
    net.build()


MISTAKES = [
    (lambda: Conv(-1, 3), Error, "Conv: `outputs` must be a whole number that is not negative, not -1"),
    (lambda: Conv(1.5, 3), TypeError, "`outputs`"),
    (lambda: Conv(2**64, 3), Error, "`outputs`"),
    (lambda: Conv(1, (3, 3, 3)), Error, "height, width"),
    (lambda: Conv(1, None), TypeError, "`kernel`"),
    (lambda: Conv(1, 3, padding=1), TypeError, "padding"),
    (lambda: Conv(1, 3, bias="no"), TypeError, "True or False"),
    (lambda: model(Conv(1, 3, stride=0), [1, 1, 4, 4]), Error, "stride"),
    (lambda: model(Conv(2**63, 2**63, pad=2**63), [1, 1, 4, 4]), Error, "layer"),
    (lambda: model(Linear(2**62)), Error, "layer"),
    (lambda: model(layers.Lstm(2**63, layers=2**63), [2, 2, 2]), Error, "layer"),
    (lambda: model(layers.Dropout(1)), Error, "ratio"),
    (lambda: model(layers.Relu), TypeError, r"such as Relu\(\)"),
    (lambda: model(Solver.sgd(1)), TypeError, "a layer"),
    (lambda: model(shape=[-1, 2]), Error, "`shape`"),
    (lambda: layers.Dropout(nan), Error, "finite"),
    (lambda: layers.Pool(2), TypeError, "Pool.max, Pool.average"),
    (lambda: layers.Gru(2, bidirectional=True, reversed=True), Error, "not both"),
    (lambda: layers.CtcLoss(reduction="none"), Error, "'per_sample'"),
    (lambda: layers.InfogainLoss("abc"), TypeError, "`matrix`"),
    (lambda: Builder("one").add("relu", layers.Relu(), "x"), TypeError, "a Node"),
    (crossed, Error, "another builder"),
    (built_twice, RuntimeError, "make another"),
    (lambda: Formula(lambda x: x), TypeError, "a scope and then its inputs"),
    (lambda: Formula(lambda f, *x: x[0]), TypeError, "`inputs`"),
    (lambda: Formula(lambda f, *x: x[0], inputs=17), Error, "16"),
    (lambda: Formula(lambda f, x: 1), TypeError, "must return an Expression"),
    (lambda: Formula(lambda f, x: x * nan), Error, "finite"),
    (lambda: Formula(lambda f, x: x * X), TypeError, "operand"),
    (lambda: Formula(lambda f, x: x if x > 0 else -x), TypeError, "select"),
    (lambda: Formula(lambda f, x: x * (x == 0)), TypeError, "equal"),
    (lambda: Formula(lambda f, x: x.sum(None)), TypeError, "`axes`"),
    (lambda: Formula(lambda f, x: Formula(lambda g, y: x + y)), ValueError, "another"),
    (lambda: model(Formula(lambda f, x: x.reshape([2**24 + 1]))), Error, "16777217"),
    (lambda: Filler.xavier("both"), Error, "'in', 'out' or 'average'"),
    (lambda: model().set_learning("layer", rate=1), TypeError, "it takes rate_factor"),
    (lambda: model().set_learning("layer", rate_factor=-1), Error, "negative"),
    (lambda: Schedule.constant(1).at(-1), Error, "`iteration`"),
    (lambda: Solver.sgd(inf), Error, "`rate`"),
    (lambda: Solver.sgd("0.1"), TypeError, "a Schedule"),
    (lambda: Solver.sgd(1, betas=1), TypeError, "no argument `betas`"),
    (lambda: Solver.sgd(1, weight_decay=1, l1_decay=1), Error, "not both"),
    (lambda: fit(solver=Solver.sgd(1, epsilon=1)), Error, "takes no epsilon"),
    (lambda: fit(solver=Solver.sgd(-1)), Error, "rate"),
    (lambda: fit(solver=Solver.sgd(1, accumulate=0)), Error, "batch"),
    (lambda: fit(solver=Solver.sgd(1e20)), Error, "loss"),
    (lambda: fit(epoch=3), TypeError, "no argument `epoch`"),
    (lambda: fit(epochs=-1), Error, "`epochs`"),
    (lambda: fit(batch_size=0), Error, "batch"),
    (lambda: fit(data=X), TypeError, "a Dataset"),
    (lambda: fit(data=None), Error, "no training data"),
    (lambda: fit(resume=True), Error, "output"),
    (lambda: Trainer("lenet"), TypeError, "a Model"),
    (lambda: Trainer(model(), data=DATA).fit(on_test=3), TypeError, "callable"),
    (lambda: Trainer(model()).start().step({"z": X}), Error, "no input `z`"),
    (lambda: Trainer.from_solver("no solver.prototxt"), FileNotFoundError, "no solver"),
    (lambda: Evaluator(model(), data=DATA).run(), Error, "weight"),
    (lambda: DATA.hold_out(0), Error, "hold out"),
    (lambda: Dataset.from_tensors({"x": X, "y": X[:3]}), Error, "`y`"),
    (lambda: Dataset.from_sequences([(X, [1]), (X, [-1])]), Error, "sample 1"),
    (lambda: Dataset.from_transcribed([]), Error, "no samples"),
    (lambda: series.Series("x", X), Error, "one axis"),
    (lambda: series.Series("x", [inf]), Error, "too large"),
    (lambda: series.Series.mackey_glass(2**62), Error, "."),
    (lambda: series.Trainer(RAMP, horizon=0).fit("cpu"), Error, "horizon"),
    (lambda: series.Trainer(RAMP, iterations=1).fit("cpu").forecaster.predict(RAMP, 2**62), Error, "."),
    (lambda: speech.Audio.from_samples([0.5], 0), Error, "rate"),
    (lambda: speech.Audio.from_samples([nan], 8000), Error, "sample"),
    (lambda: speech.Trainer("list.tsv", features="mfcc"), Error, "'mel'"),
    (lambda: speech.Recognizer(model()), Error, "speech"),
]


@pytest.mark.parametrize(("mistake", "exception", "words"), MISTAKES, ids=[case[2] for case in MISTAKES])
def test_a_mistake_is_named(mistake, exception, words):
    with pytest.raises(exception, match=words):
        mistake()
