"""Every layer, option and expression gives what PyTorch does."""

import numpy as np
import pytest
from conftest import require
from weights import weights_of

from sextant import Builder, Filler, Trainer
from sextant import layers as nn

torch = require("torch")
F = torch.nn.functional

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, dtype=np.float32)


IMAGE, SCORES, OTHER, FRAMES = normal(2, 4, 7, 8), normal(6, 5), normal(6, 5), normal(7, 3, 5)
LABELS, ALIKE, LENGTHS = np.array([0, 4, 2, 2, 1, 3]), np.array([1, 0, 0, 1, 0, 1]), np.array([7, 4, 6])
SHARES, SHARES2 = (np.exp(one) / np.exp(one).sum(1, keepdims=True) for one in (SCORES, OTHER))
CLASS_WEIGHTS, COSTS = torch.tensor([1.0, 2.0, 0.5, 3.0, 1.0]), torch.from_numpy(np.abs(normal(5, 5)))
SPELLED = [FRAMES, np.array([[1, 2], [3, 1], [2, 2]]), LENGTHS, np.array([2, 1, 2])]


def applied(layer, inputs):
    """All the layer's results with random weights, and those weights by their roles."""
    net, names = Builder("one"), [f"x{index}" for index in range(len(inputs))]
    nodes = [net.input(name, array.shape) for name, array in zip(names, inputs, strict=True)]
    for index, node in enumerate(net.add_with_results("layer", layer, nodes)):
        net.output(f"y{index}", node)
    model = net.build().on("cpu")
    model.randomize_weights(1)
    results = list(model.run(dict(zip(names, inputs, strict=True))).values())
    return results, {name.partition(".")[2]: torch.from_numpy(one) for name, one in weights_of(model).items()}


def assert_close(found, expected):
    expected = np.asarray(expected.detach(), np.float32)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def ctc(x, labels, frames, lengths, **options):
    return F.ctc_loss(x.log_softmax(2), labels, frames, lengths, **options)


def contrastive(a, b, alike):
    distance = (a - b).norm(dim=1)
    return torch.where(alike > 0, distance**2, (4 - distance).clamp(min=0) ** 2).mean() / 2


def sinkhorn(predicted, target):
    kernel, u = (-5 * COSTS).exp(), torch.ones_like(predicted)
    for _ in range(200):
        v = target / (u @ kernel)
        u = predicted / (v @ kernel.T)
    return (u[:, :, None] * kernel * COSTS * v[:, None, :]).sum((1, 2)).mean()


def across(pool, x, *sizes):
    return pool(x.flatten(2).mT, *sizes).mT.unflatten(2, x.shape[2:])


# The oracle is given the inputs, and the weights as keyword arguments.
LAYERS = [
    (nn.Conv(3, 3), [IMAGE], F.conv2d),
    (
        nn.Conv(6, (3, 2), stride=(2, 1), pad=(1, 0), dilation=(1, 2), groups=2, bias=False),
        [IMAGE],
        lambda x, weight: F.conv2d(x, weight, None, (2, 1), (1, 0), (1, 2), 2),
    ),
    (nn.Conv(2, 3, stride=2, pad=1), [FRAMES], lambda x, **w: F.conv1d(x, **w, stride=2, padding=1)),
    (
        nn.Deconv(6, [2, 3], stride=2, pad=(0, 1), groups=2, bias=False),
        [IMAGE],
        lambda x, weight: F.conv_transpose2d(x, weight, None, 2, (0, 1), groups=2),
    ),
    (nn.Linear(3), [IMAGE], lambda x, **w: F.linear(x.flatten(1), **w)),
    (nn.Linear(3, bias=False, axis=-1), [IMAGE], lambda x, weight: F.linear(x, weight)),
    (nn.Embedding(5, 3), [LABELS], F.embedding),
    (nn.Pool.max(2), [IMAGE], lambda x: F.max_pool2d(x, 2)),
    (nn.Pool.max((2, 3), stride=2, round_up=True), [IMAGE], lambda x: F.max_pool2d(x, (2, 3), 2, ceil_mode=True)),
    (nn.Pool.average(3, stride=(1, 2), pad=1), [IMAGE], lambda x: F.avg_pool2d(x, 3, (1, 2), 1)),
    (nn.Pool.global_average(), [IMAGE], lambda x: F.adaptive_avg_pool2d(x, 1)),
    (nn.ChannelPool.max(2), [IMAGE], lambda x: across(F.max_pool1d, x, 2)),
    (nn.ChannelPool.average(3, stride=1, pad=1), [IMAGE], lambda x: across(F.avg_pool1d, x, 3, 1, 1)),
    (nn.BatchNorm(), [IMAGE], F.batch_norm),
    (
        nn.BatchNorm(epsilon=0.5, affine=False),
        [IMAGE],
        lambda x, running_mean, running_var: F.batch_norm(x, running_mean, running_var, eps=0.5),
    ),
    (nn.LayerNorm(), [IMAGE], lambda x, **w: F.layer_norm(x, [8], **w)),
    (nn.LayerNorm(axis=2, epsilon=0.5, affine=False), [IMAGE], lambda x: F.layer_norm(x, [7, 8], eps=0.5)),
    (nn.Dropout(0.5), [IMAGE], lambda x: x),
    (nn.Relu(), [IMAGE], F.relu),
    (nn.Relu.leaky(0.2), [IMAGE], lambda x: F.leaky_relu(x, 0.2)),
    (nn.Sigmoid(), [IMAGE], F.sigmoid),
    (nn.Tanh(), [IMAGE], F.tanh),
    (nn.Softmax(axis=-1), [IMAGE], lambda x: x.softmax(-1)),
    (nn.LogSoftmax(axis=2), [IMAGE], lambda x: x.log_softmax(2)),
    (nn.Add(), [SCORES, OTHER], torch.add),
    (nn.Concat(), [SCORES, OTHER], lambda *parts: torch.cat(parts, 1)),
    (nn.Flatten(), [IMAGE], lambda x: x.flatten(1)),
    (nn.Permute([3, 0]), [IMAGE], lambda x: x.permute(3, 0, 1, 2)),
    (nn.Mask(axis=1), [FRAMES.swapaxes(0, 1), LENGTHS], lambda x, n: x * (torch.arange(7) < n[:, None])[..., None]),
    (nn.Conv(1, 3, stride=1).lengths(), [LENGTHS], lambda n: n - 2),
    (nn.Pool.max(2, stride=1, pad=1).lengths(), [LENGTHS], lambda n: n + 1),
    (nn.Gru(5, layers=7).last_layer(), [FRAMES], lambda state: state[-1]),
    (
        nn.CrossEntropyLoss(class_weights=CLASS_WEIGHTS.numpy(), ignore_label=2),
        [SCORES, LABELS],
        lambda x, y: F.cross_entropy(x, y, CLASS_WEIGHTS, ignore_index=2),
    ),
    (nn.CrossEntropyLoss(axis=-1), [SCORES[None], LABELS[None]], lambda x, y: F.cross_entropy(x[0], y[0])),
    (
        nn.NegativeLogLikelihoodLoss(class_weights=CLASS_WEIGHTS.tolist(), ignore_label=0),
        [SCORES, LABELS],
        lambda x, y: F.nll_loss(x, y, CLASS_WEIGHTS, ignore_index=0),
    ),
    (nn.SquaredErrorLoss(), [SCORES, OTHER], F.mse_loss),
    (nn.L1Loss(), [SCORES, OTHER], F.l1_loss),
    (
        nn.SigmoidCrossEntropyLoss(ignore_label=-1),
        [SCORES, np.where(OTHER > 0, SHARES, -1)],
        lambda x, y: F.binary_cross_entropy_with_logits(x[y >= 0], y[y >= 0]),
    ),
    (nn.HingeLoss(margin=2, squared=True), [SCORES, LABELS], lambda x, y: F.multi_margin_loss(x, y, 2, 2)),
    (nn.ContrastiveLoss(margin=4), [SCORES, OTHER, ALIKE], contrastive),
    (nn.InfogainLoss(COSTS.double().numpy()), [SCORES, LABELS], lambda x, y, weight: F.cross_entropy(x, COSTS[y])),
    (nn.GaussianKlLoss(), [SCORES, OTHER], lambda mean, log: (mean**2 + log.exp() - 1 - log).sum(1).mean() / 2),
    (
        nn.WassersteinLoss(COSTS.numpy(), lambda_=5, iterations=200),
        [SHARES, SHARES2],
        lambda a, b, ground_metric: sinkhorn(a, b),
    ),
    (nn.CtcLoss(), SPELLED, ctc),
    (nn.CtcLoss(blank=-1, reduction="sum"), SPELLED, lambda *x: ctc(*x, blank=4, reduction="sum")),
    (nn.CtcLoss(reduction="batch_mean"), SPELLED, lambda *x: ctc(*x, reduction="none").mean()),
    (
        nn.CtcLoss(reduction="per_sample", batch_first=True, zero_infinity=True),
        [FRAMES.swapaxes(0, 1), SPELLED[1], np.array([7, 4, 2]), SPELLED[3]],
        lambda x, *rest: ctc(x.swapaxes(0, 1), *rest, reduction="none", zero_infinity=True),
    ),
    (nn.Accuracy(ignore_label=2), [SCORES, LABELS], lambda x, y: (x.argmax(1) == y)[y != 2].float().mean()),
    (nn.Accuracy.top(3), [SCORES, LABELS], lambda x, y: (x.topk(3).indices == y[:, None]).any(1).float().mean()),
]


def joined(f, x):
    gain = f.weight("gain", [x.extent(1)], Filler.constant(1))
    return f.concat([x * gain, f.number(2) - x.narrow(1, 1, x.extent(1) - 2)], -1)


def mixed(x, y):
    """The same text serves both sides."""
    return (1 - x) / (2 + abs(y)) + np.float32(3) * -x.tanh() * y.sigmoid() - 2**x + 1 / y.exp().sqrt() ** 3


FORMULAS = [
    (joined, [SCORES], lambda x, gain: torch.cat([x * gain, 2 - x[:, 1:-1]], 1)),
    (lambda f, x, y: mixed(x, y), [SCORES, OTHER], mixed),
    (
        lambda f, x, y: (x > y).select(x.maximum(0.5), y.minimum(1)),
        [SCORES, OTHER],
        lambda x, y: torch.where(x > y, x.clamp(min=0.5), y.clamp(max=1)),
    ),
    (lambda f, x, y: (x < y) + 2 * (0 < x) + 4 * x.equal(x), [SCORES, OTHER], lambda x, y: (x < y) + 2 * (x > 0) + 4),
    (lambda f, x: x.abs().log().pow(2).detach() + x.noise(), [SCORES], lambda x: x.abs().log() ** 2),
    (
        lambda f, x: x.sum(1) + x.mean([0, -1]) * x.max(2),
        [IMAGE],
        lambda x: x.sum(1, True) + x.mean([0, -1], True) * x.amax(2, True),
    ),
    (lambda f, x: x.sum_all() + x.mean_all() * x.max_all(), [SCORES], lambda x: x.sum() + x.mean() * x.max()),
    (lambda f, x: x.softmax(0) * x.log_softmax(1), [SCORES], lambda x: x.softmax(0) * x.log_softmax(1)),
    (lambda f, x, y: x @ y.transpose(0, 1), [SCORES, OTHER], lambda x, y: x @ y.T),
    (lambda f, x: x.permute([2, 0, 1]).reshape((x.extent(2), -1)), [FRAMES], lambda x: x.permute(2, 0, 1).flatten(1)),
    (lambda f, x: x.one_hot(5), [LABELS], lambda x: F.one_hot(x, 5)),
]
CASES = LAYERS + [(nn.Formula(write), inputs, oracle) for write, inputs, oracle in FORMULAS]


@pytest.mark.parametrize(("layer", "inputs", "oracle"), CASES, ids=[type(case[0]).__name__ for case in CASES])
def test_a_layer_gives_what_pytorch_does(layer, inputs, oracle):
    results, weights = applied(layer, inputs)
    assert_close(results[0], oracle(*map(torch.from_numpy, inputs), **weights))


def loaded(module, weights):
    module.load_state_dict(weights)
    return module


def test_an_lstm_takes_lengths_and_states_and_gives_its_own():
    h0, c0 = normal(4, 3, 6), normal(4, 3, 6)
    lstm = nn.Lstm(6, layers=2, dropout=0.5, bidirectional=True, initial_state=True)
    results, weights = applied(lstm, [FRAMES, LENGTHS, h0, c0])
    packed = torch.nn.utils.rnn.pack_padded_sequence(torch.from_numpy(FRAMES), LENGTHS.tolist(), enforce_sorted=False)
    oracle = loaded(torch.nn.LSTM(5, 6, 2, bidirectional=True), weights)
    y, states = oracle(packed, (torch.from_numpy(h0), torch.from_numpy(c0)))
    for found, expected in zip(results, [torch.nn.utils.rnn.pad_packed_sequence(y)[0], *states], strict=True):
        assert_close(found, expected)


def test_the_options_of_gru_and_rnn():
    x = torch.from_numpy(FRAMES)
    (y, h), weights = applied(nn.Gru(4, bias=False, batch_first=True), [FRAMES])
    expected = loaded(torch.nn.GRU(5, 4, bias=False, batch_first=True), weights)(x)
    assert_close(y, expected[0])
    assert_close(h, expected[1])

    (y, _), weights = applied(nn.Rnn(4, relu=True, reversed=True), [FRAMES])
    assert_close(y, loaded(torch.nn.RNN(5, 4, nonlinearity="relu"), weights)(x.flip(0))[0].flip(0))

    (_, h), weights = applied(nn.Gru(4, bias=False, reset_first=True), [FRAMES])
    state, (reset, update, new) = torch.zeros(3, 4), weights["weight_hh_l0"].chunk(3)
    for r, z, n in (F.linear(frame, weights["weight_ih_l0"]).chunk(3, 1) for frame in x):
        candidate = (n + (r + state @ reset.T).sigmoid() * state @ new.T).tanh()
        state = candidate.lerp(state, (z + state @ update.T).sigmoid())
    assert_close(h[0], state)


def test_a_batch_norm_moves_its_statistics_by_its_momentum():
    net = Builder("norm")
    x = net.input("x", IMAGE.shape)
    y = net.add("norm", nn.BatchNorm(momentum=0.3), x)
    net.loss(net.add("loss", nn.L1Loss(), [y, x]))
    net.output("y", y)
    run, oracle = Trainer(net.build()).start("cpu"), torch.nn.BatchNorm2d(4, momentum=0.3)
    run.step({"x": IMAGE})
    oracle(torch.from_numpy(IMAGE))
    assert_close(weights_of(run.model())["norm.running_var"], oracle.running_var)
