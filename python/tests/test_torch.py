"""`sextant.torch`, with PyTorch's own loss in float64 as the oracle."""

import threading

import pytest
from conftest import require

import sextant

torch = require("torch")
from sextant.torch import CTCLoss, ctc_loss  # noqa: E402

F = torch.nn.functional


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    torch.manual_seed(1)
    return request.param


def batch(device, frames=23, samples=5, classes=11, longest=7, blank=0):
    log_probs = torch.randn(frames, samples, classes, device=device).log_softmax(2)
    targets = (blank + torch.randint(1, classes, (samples, longest), device=device)) % classes
    input_lengths = [frames] + torch.randint(2 * longest, frames + 1, (samples - 1,)).tolist()
    target_lengths = [longest, 0, *torch.randint(0, longest + 1, (samples,)).tolist()][:samples]
    return log_probs, targets, input_lengths, target_lengths


def assert_same(log_probs, *rest, **options):
    """For an upstream gradient that differs from sample to sample."""
    ours, theirs = log_probs.detach().requires_grad_(), log_probs.detach().cpu().double().requires_grad_()
    loss = ctc_loss(ours, *rest, **options)
    expected = F.ctc_loss(theirs, *(one.cpu() if torch.is_tensor(one) else one for one in rest), **options)
    assert (loss.shape, loss.dtype, loss.device) == (expected.shape, torch.float32, log_probs.device)
    torch.testing.assert_close(loss.cpu().double(), expected, rtol=1e-5, atol=1e-5)
    upstream = torch.randn(expected.shape) + 3
    loss.backward(upstream.to(loss.device))
    expected.backward(upstream.double())
    scale = theirs.grad.abs().max().item()
    torch.testing.assert_close(ours.grad.cpu().double(), theirs.grad, rtol=0, atol=2e-5 * scale)


@pytest.mark.parametrize(("reduction", "blank"), [("none", 0), ("none", 10), ("sum", 10), ("mean", 0)])
def test_each_reduction(device, reduction, blank):
    assert_same(*batch(device, blank=blank), blank=blank, reduction=reduction)


@pytest.mark.parametrize(
    "sizes", [(150, 6, 28, 40), (61, 3, 5003, 20), (420, 2, 37, 200), (700, 2, 5, 300), (2, 1, 2, 1)]
)
def test_each_kind_of_size(device, sizes):
    assert_same(*batch(device, *sizes))


@pytest.mark.parametrize("shift", [-2.5, 3.0])
def test_scores_are_not_normalised(device, shift):
    log_probs, *rest = batch(device)
    assert_same(log_probs + shift + torch.randn_like(log_probs), *rest, reduction="none")


def test_each_layout(device):
    log_probs, *rest = batch(device)
    assert_same(log_probs.transpose(0, 1).contiguous().transpose(0, 1), *rest)
    assert_same(log_probs.permute(1, 2, 0).contiguous().permute(2, 0, 1), *rest)
    assert_same(torch.cat([log_probs[:1], log_probs])[1:], *rest)
    assert_same(log_probs[:, :1].expand(-1, 5, -1), *rest)


def test_each_form_of_targets_and_lengths(device):
    log_probs, targets, input_lengths, target_lengths = batch(device)
    flat = torch.cat([row[:length] for row, length in zip(targets, target_lengths, strict=True)])
    wide = F.pad(targets, (0, 90), value=-100)
    for form in [flat, flat.int().cpu(), wide, wide.cpu(), targets.T.contiguous().T.int()]:
        assert_same(log_probs, form, torch.tensor(input_lengths), torch.tensor(target_lengths, device=device))
    assert_same(log_probs, targets[:, :0], input_lengths, [0] * 5)
    for reduction in ["none", "mean"]:
        assert_same(log_probs[:, 0], targets[0], torch.tensor(20), torch.tensor(7), reduction=reduction)


def test_a_label_that_does_not_fit(device):
    log_probs, targets, input_lengths, target_lengths = batch(device)
    input_lengths[0] = 3
    assert_same(log_probs, targets, input_lengths, target_lengths, zero_infinity=True)
    losses = ctc_loss(log_probs.requires_grad_(), targets, input_lengths, target_lengths, reduction="none")
    losses.sum().backward()
    assert losses[0] == torch.inf and losses[1:].isfinite().all()
    assert log_probs.grad[:, 0].count_nonzero() == 0 and log_probs.grad.isfinite().all()


def test_nan_spoils_its_own_sample(device):
    log_probs, targets, input_lengths, target_lengths = batch(device)
    log_probs[4, 0, targets[0, 2]] = torch.nan
    losses = ctc_loss(log_probs, targets, input_lengths, target_lengths, reduction="none", zero_infinity=True)
    assert losses.isnan().tolist() == [True, False, False, False, False]


def test_in_a_network_twice_back_and_offloaded(device):
    _, *rest = batch(device)
    linear, x = torch.nn.Linear(4, 11).to(device), torch.randn(5, 23, 4, device=device)
    found = []
    for criterion in [CTCLoss(), torch.nn.CTCLoss()]:
        linear.zero_grad()
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.contiguous().clone(), lambda saved: saved):
            loss = criterion(linear(x).log_softmax(2).transpose(0, 1), *rest[:1], *map(tuple, rest[1:]))
        loss.backward(retain_graph=True)
        (2 * loss).backward()
        found.append(linear.weight.grad.clone())
    torch.testing.assert_close(*found)


def test_other_types(device):
    log_probs, *rest = batch(device)
    assert ctc_loss(log_probs.double(), *rest) == F.ctc_loss(log_probs.double(), *rest)
    half = log_probs.bfloat16().requires_grad_()
    loss = ctc_loss(half, *rest)
    loss.backward()
    torch.testing.assert_close(loss, F.ctc_loss(half.float(), *rest))
    assert half.grad.dtype == torch.bfloat16


def test_a_second_derivative_is_refused(device):
    log_probs, *rest = batch(device)
    (gradient,) = torch.autograd.grad(ctc_loss(log_probs.requires_grad_(), *rest) ** 2, log_probs, create_graph=True)
    with pytest.raises(RuntimeError, match="twice"):
        gradient.sum().backward()


def test_a_changed_input_is_noticed(device):
    log_probs, *rest = batch(device)
    changed = log_probs.requires_grad_() + 0
    loss = ctc_loss(changed, *rest)
    changed += 1
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_under_the_compiler(device):
    log_probs, *rest = batch(device)
    found = []
    for loss in [
        torch.compile(lambda x: ctc_loss(x.log_softmax(2), *rest), backend="eager"),
        lambda x: F.ctc_loss(x.log_softmax(2), *rest),
    ]:
        found.append(torch.autograd.grad(loss(log_probs.requires_grad_()), log_probs))
    torch.testing.assert_close(*found)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("transform", ["vmap", "functionalize", "make_fx", "negated"])
def test_under_a_transform_or_a_tracer(device, transform):
    from torch.fx.experimental.proxy_tensor import make_fx

    (example, *rest), log_probs = batch(device), batch(device)[0]

    def loss(x):
        return ctc_loss(x, *rest, reduction="sum")

    found = {
        "vmap": lambda: torch.vmap(loss)(torch.stack([example, log_probs]))[1],
        "functionalize": lambda: torch.func.functionalize(loss)(log_probs),
        "make_fx": lambda: make_fx(loss)(example)(log_probs),
        "negated": lambda: loss(torch._neg_view(-log_probs)),
    }[transform]()
    torch.testing.assert_close(found, F.ctc_loss(log_probs, *rest, reduction="sum"))


def test_in_the_place_of_pytorchs_own(device, monkeypatch):
    log_probs, *rest = batch(device)
    expected = F.ctc_loss(log_probs.double(), *rest)
    monkeypatch.setattr(F, "ctc_loss", ctc_loss)
    assert torch.nn.CTCLoss()(log_probs.double(), *rest) == expected


def test_a_tensor_whose_storage_was_freed_is_refused(device):
    log_probs, *rest = batch(device)
    loss = ctc_loss(log_probs.requires_grad_(), *rest)
    log_probs.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="no memory"):
        loss.backward()


def test_threads(device):
    batches = [batch(device, frames=20 + index) for index in range(4)]
    found = {}
    threads = [threading.Thread(target=lambda at=at: found.update({at: ctc_loss(*batches[at])})) for at in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    torch.testing.assert_close([found[at] for at in range(4)], [F.ctc_loss(*one) for one in batches])


def test_it_keeps_to_the_callers_stream_and_does_not_wait():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    log_probs, *rest = batch("cuda")
    (expected,) = torch.autograd.grad(ctc_loss(log_probs.requires_grad_(), *rest), log_probs)
    late, stream = torch.zeros_like(log_probs), torch.cuda.Stream()
    for cycles in (1, 2_000_000_000):
        late = torch.zeros_like(late)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(cycles)
            late.copy_(log_probs.detach())
            (gradient,) = torch.autograd.grad(ctc_loss(late.requires_grad_(), *rest), late)
    assert not stream.query()
    stream.synchronize()
    assert torch.equal(gradient, expected)


def test_kernels_are_checked_while_pytorch_reserves_all_memory():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    arguments = batch("cuda", 97, 41, 4001, 9)
    torch.empty(torch.cuda.mem_get_info()[0] - (32 << 20), dtype=torch.uint8, device="cuda")
    assert_same(*arguments)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"input_lengths": [24] * 5}, "sample 0 of the batch: its input length is 24, but must be from 0 to 23"),
        ({"target_lengths": [1, 8, 1, 1, 1]}, "sample 1 of the batch: its target length is 8"),
        ({"target_lengths": [1, -1, 1, 1, 1]}, "its target length is -1"),
        ({"input_lengths": [23]}, "1 input lengths for a batch of 5"),
        ({"input_lengths": torch.full((5,), 23.0)}, "whole numbers"),
        ({"targets": torch.ones(99, dtype=torch.long)}, "their lengths add up to"),
        ({"targets": torch.ones(4, 7, dtype=torch.long)}, "the targets are 4x7"),
        ({"targets": torch.full((5, 7), 11)}, "the classes are 0 to 10"),
        ({"targets": torch.zeros(5, 7, dtype=torch.long)}, "which is the blank"),
        ({"blank": 11}, "only 11 classes"),
        ({"blank": -1}, "below 0"),
        ({"reduction": "average"}, "not none, sum or mean"),
        ({"log_probs": torch.zeros(0, 5, 11)}, "empty"),
        ({"log_probs": torch.zeros(11)}, "frames x batch x classes"),
    ],
)
def test_bad_input(device, change, words):
    arguments = dict(zip(["log_probs", "targets", "input_lengths", "target_lengths"], batch(device), strict=True))
    with pytest.raises((sextant.Error, ValueError, TypeError), match=words):
        ctc_loss(**arguments | change)
