"""Steps of each solver against PyTorch's, and schedules, fillers and the settings of single weights."""

import math

import numpy as np
import pytest
from conftest import require
from weights import weights_of

from sextant import Builder, Filler, Schedule, Solver, Trainer
from sextant.layers import CrossEntropyLoss, Deconv, Formula, Linear, Tanh

random = np.random.default_rng(0)
BATCHES = [{"x": random.standard_normal((8, 4), dtype=np.float32), "y": random.integers(3, size=8)} for _ in range(4)]


def classifier():
    net = Builder("classifier")
    hidden = net.add("tanh", Tanh(), net.add("hidden", Linear(6), net.input("x", [8, 4])))
    scores = net.add("classes", Linear(3), hidden)
    net.loss(net.add("loss", CrossEntropyLoss(), [scores, net.input("y", [8])]))
    net.output("scores", scores)
    return net


def stepped(model, solver):
    """The weights before and after the batches, and the last loss."""
    run = Trainer(model, solver=solver).start("cpu")
    first = weights_of(run.model())
    for batch in BATCHES:
        run.step(batch)
    assert run.iteration == len(BATCHES)
    return first, weights_of(run.model()), run.loss()


# Caffe's Adam adds its epsilon elsewhere, so that case has a tiny one.
SOLVERS = [
    (Solver.sgd(0.1, momentum=0.8, weight_decay=0.05), "SGD", {"lr": 0.1, "momentum": 0.8, "weight_decay": 0.05}),
    (Solver.sgd(Schedule.constant(0.1), accumulate=2), "SGD", {"lr": 0.1}),
    (Solver.sgd(0.1, clip_gradients=0.05), "SGD", {"lr": 0.1, "clip": 0.05}),
    (Solver.sgd(0.1, l1_decay=0.02), "SGD", {"lr": 0.1, "l1": 0.02}),
    (Solver.nesterov(0.1), "SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    (Solver.adagrad(0.1, epsilon=0.01), "Adagrad", {"lr": 0.1, "eps": 0.01}),
    (Solver.adadelta(1), "Adadelta", {}),
    (Solver.rmsprop(0.01, second_momentum=0.9), "RMSprop", {"lr": 0.01, "alpha": 0.9}),
    (Solver.adam(0.01, momentum=0.7, epsilon=1e-12), "Adam", {"lr": 0.01, "betas": (0.7, 0.999), "eps": 1e-12}),
    (Solver.adamw(0.05), "AdamW", {"lr": 0.05}),
]


@pytest.mark.parametrize(("solver", "method", "options"), SOLVERS, ids=[repr(case[0]) for case in SOLVERS])
def test_steps_are_those_of_pytorch(solver, method, options):
    torch = require("torch")
    first, last, last_loss = stepped(classifier().build(), solver)
    w, options = {name: torch.tensor(one, requires_grad=True) for name, one in first.items()}, dict(options)
    clip, l1 = options.pop("clip", math.inf), options.pop("l1", 0)
    oracle = getattr(torch.optim, method)(w.values(), **options)
    for batch in BATCHES:
        hidden = (torch.from_numpy(batch["x"]) @ w["hidden.weight"].T + w["hidden.bias"]).tanh()
        scores = hidden @ w["classes.weight"].T + w["classes.bias"]
        loss = torch.nn.functional.cross_entropy(scores, torch.from_numpy(batch["y"]))
        oracle.zero_grad()
        (loss + l1 * sum(one.abs().sum() for one in w.values())).backward()
        torch.nn.utils.clip_grad_norm_(w.values(), clip)
        oracle.step()
    assert last_loss == pytest.approx(loss.item(), rel=1e-5)
    for name, expected in w.items():
        np.testing.assert_allclose(last[name], expected.detach(), rtol=1e-4, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("schedule", "value"),
    [
        (Schedule.constant(2).warm_up(12), 1),
        (Schedule.step(8, 0.5, 2), 2),
        (Schedule.multistep(8, 0.5, [1, 2, 5, 6]), 1),
        (Schedule.exponential(64, 0.5), 2),
        (Schedule.inverse(8, 0.2, 3), 1),
        (Schedule.polynomial(8, 2, 10), 2),
        (Schedule.sigmoid(2, 1, 4), 2 / (1 + math.exp(-1))),
        (Schedule.cosine(5, 1, 15), 4),
        (Schedule.constant(9).then(3, Schedule.linear(1, 5, 8)), 2),
        (Schedule.constant(9).then(3, 7), 7),
    ],
    ids=repr,
)
def test_a_schedule_at_the_sixth_iteration(schedule, value):
    assert schedule.at(5) == pytest.approx(value)


def drawn(layer, shape, filler):
    net = Builder("drawn")
    y = net.add("layer", layer, net.input("x", shape))
    net.loss(net.add("loss", Formula(lambda f, y: y.mean_all()), y))
    net.output("y", y)
    net.set_learning("layer", filler=filler)
    return weights_of(Trainer(net.build()).start("cpu").model())["layer.weight"]


@pytest.mark.parametrize(
    ("filler", "measure", "expected"),
    [
        (Filler.constant(3), np.mean, 3),
        (Filler.uniform(1, 2), lambda w: [w.min(), w.max()], [1, 2]),
        (Filler.gaussian(5, 2), lambda w: [w.mean(), w.std()], [5, 2]),
        (Filler.sparse(2, 25), lambda w: [(w != 0).mean(), w[w != 0].std()], [0.25, 2]),
        (Filler.positive_unitball(), lambda w: w.sum(1), 1),
        (Filler.xavier("in"), np.var, 1 / 400),
        (Filler.xavier("average"), np.var, 1 / 250),
        (Filler.msra("out"), np.var, 2 / 100),
        (Filler.orthogonal(3), lambda w: np.linalg.svd(w, compute_uv=False), 3),
    ],
)
def test_a_filler_has_its_distribution(filler, measure, expected):
    np.testing.assert_allclose(measure(drawn(Linear(100), [1, 400], filler)), expected, rtol=0.03)


def test_the_bilinear_filler_interpolates():
    taps = np.array([0.25, 0.75, 0.75, 0.25])
    assert (drawn(Deconv(1, 4, stride=2), [1, 1, 3, 3], Filler.bilinear()) == np.outer(taps, taps)).all()


def test_single_weights_learn_as_they_are_told():
    net = classifier()
    net.freeze("hidden")
    net.set_learning("classes", max_norm=0.1)
    model = net.build()
    model.set_learning("classes.bias", rate_factor=0, decay_factor=0, filler=Filler.constant(2))
    first, last, _ = stepped(model, Solver.sgd(0.1))
    assert (last["hidden.weight"] == first["hidden.weight"]).all() and (last["classes.bias"] == 2).all()
    assert np.linalg.norm(last["classes.weight"], axis=1).max() == pytest.approx(0.1, rel=1e-5)


def test_weights_are_shared_and_tied():
    net = Builder("tied")
    x = net.input("x", [1, 4])
    net.output("twin_y", net.add("twin", Linear(2, bias=False), x))
    net.output("y", net.add("decoder", Linear(4, bias=False), net.add("encoder", Linear(2, bias=False), x)))
    net.share("twin", "encoder")
    net.tie("decoder", "encoder")
    model, x = net.build().on("cpu"), BATCHES[0]["x"]
    model.randomize_weights()
    (weight,), found = weights_of(model).values(), model.run(x)
    np.testing.assert_allclose(found["twin_y"], x @ weight.T, atol=1e-5)
    np.testing.assert_allclose(found["y"], x @ weight.T @ weight, atol=1e-5)
