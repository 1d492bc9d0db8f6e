"""Makes `expected.safetensors.gz` with PyTorch in f64, or larger cases of fresh random sizes:

    python make_expected.py --large /tmp/large.safetensors [--seed N] [--rounds N]
    SEXTANT_TEST_SEQUENCES=/tmp/large.safetensors cargo test --test sequences pytorch

A case is named `KIND NUMBER DESCRIPTION`. Under `CASE/` it has:

- `options/NAME`: how its layer is set up, and for CTC, how far off PyTorch's own gradient is in f32;
- `given/NAME`: the inputs (`0`, `1`, ...), the weights, and `probe`, which weights the results in the sum that is
  differentiated. What lies past a sample's length is NaN;
- `inference/NAME`: the results of the layer, which is called `it`;
- `training/y`: the probed results, flattened and joined; `training/gradient/NAME` and `training/updated/NAME`.
"""

import argparse
import gzip
import json
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

ARRAYS: dict[str, np.ndarray] = {}
CELLS = ["tanh", "relu", "lstm", "gru", "reset_first"]
TOTALS = ["by_label", "each", "sum", "mean"]

# Every cell is tried with each of these.
FORMS = [
    "both stacked lengths initial finals",
    "",
    "reversed lengths batch_first finals",
    "both unbiased initial batch_first",
    "stacked lengths finals only_finals",
]


@dataclass
class Bounds:
    frames: int
    batch: int
    features: int
    hidden: int
    classes: int


def normal(*shape: int) -> Tensor:
    """Values that f32 holds exactly, and that get a gradient."""
    return torch.randn(shape).double().requires_grad_()


def sizes(*bounds: int) -> list[int]:
    """One from 2 up to each bound, no two alike."""
    while len(set(drawn := [random.randint(2, bound) for bound in bounds])) < len(bounds):
        pass
    return drawn


def ragged(batch: int, frames: int) -> Tensor:
    """In no order, with the longest and the shortest that there can be."""
    return torch.tensor(random.sample([frames, 1] + [random.randint(1, frames) for _ in range(batch - 2)], batch))


def is_real(lengths: Tensor, frames: int) -> Tensor:
    """As frames x batch x 1."""
    return (torch.arange(frames)[:, None] < lengths)[..., None]


def record(case: str, folder: str, values: dict[str, Tensor] | dict[str, float]) -> None:
    for name, value in values.items():
        ARRAYS[f"{case}/{folder}/{name}"] = torch.as_tensor(value).detach().numpy().astype("<f4")


def record_given(case: str, inputs: list[Tensor], weights: dict[str, Tensor], real: Tensor) -> dict[str, Tensor]:
    given = {str(position): value for position, value in enumerate(inputs)}
    given |= {f"it.{role}": value for role, value in weights.items()}
    record(case, "given", given | {"0": torch.where(real, inputs[0], torch.nan)})
    return given


def record_training(case: str, given: dict[str, Tensor], results: list[Tensor]) -> None:
    y = torch.cat([result.reshape(1, -1) for result in results], 1)
    probe = torch.randn(y.shape).half().double()
    (y * probe).sum().backward()
    record(case, "given", {"probe": probe})
    record(case, "training", {"y": y} | {f"gradient/{key}": it.grad for key, it in given.items() if it.requires_grad})


def turned(x: Tensor, lengths: Tensor) -> Tensor:
    """Each sample's real frames in reverse."""
    samples = [torch.cat([x[:end, sample].flip(0), x[end:, sample]]) for sample, end in enumerate(lengths)]
    return torch.stack(samples, 1)


def by_module(module: nn.RNNBase, x: Tensor, lengths: Tensor, states: list[Tensor]) -> list[Tensor]:
    is_lstm = isinstance(module, nn.LSTM)
    y, finals = module(pack_padded_sequence(x, lengths, enforce_sorted=False), tuple(states) if is_lstm else states[0])
    return [pad_packed_sequence(y, total_length=len(x))[0], *(finals if is_lstm else [finals])]


def by_formula(module: nn.RNNBase, x: Tensor, lengths: Tensor, initial: Tensor, reset_first: bool) -> list[Tensor]:
    """A GRU as ONNX defines it, on the module's weights. PyTorch has only the form that resets last."""
    real, finals = is_real(lengths, len(x)), []
    for layer in range(module.num_layers):
        passes = []
        for suffix in ["", "_reverse"][: 1 + module.bidirectional]:
            w, u = (getattr(module, f"weight_{role}_l{layer}{suffix}") for role in ["ih", "hh"])
            b, c = (getattr(module, f"bias_{role}_l{layer}{suffix}", w[:, 0] * 0) for role in ["ih", "hh"])
            h, outputs = initial[len(finals)], [torch.empty(0)] * len(x)
            for frame in range(len(x))[:: -1 if suffix else 1]:
                (xr, xz, xn), (hr, hz, hn) = F.linear(x[frame], w, b).chunk(3, 1), F.linear(h, u, c).chunk(3, 1)
                r, z = (xr + hr).sigmoid(), (xz + hz).sigmoid()
                n = (xn + (F.linear(r * h, u, c).chunk(3, 1)[2] if reset_first else r * hn)).tanh()
                h = torch.where(real[frame], (1 - z) * n + z * h, h)
                outputs[frame] = h * real[frame]
            passes.append(torch.stack(outputs))
            finals.append(h)
        x = torch.cat(passes, 2)
    return [x, torch.stack(finals)]


def recurrent(number: int, cell: str, form: list[str], most: Bounds) -> None:
    # Among millions of a ReLU's sums, one is so near 0 that f32 has the other sign, and another gradient.
    few = [min(most.frames, 12), min(most.batch, 8)] if cell == "relu" else [most.frames, most.batch]
    frames, batch, features, hidden = sizes(*few, most.features, most.hidden)
    layers, directions = random.choice([2, 2, 3]) if "stacked" in form else 1, 1 + ("both" in form)
    case = f"recurrent {number:03} {cell} {frames}x{batch}x{features}x{hidden} {' '.join(form)}".strip()
    record(case, "options", {"cell": CELLS.index(cell), "hidden": hidden, "layers": layers} | dict.fromkeys(form, 1))

    options = {"num_layers": layers, "bidirectional": directions == 2, "bias": "unbiased" not in form}
    kind = {"tanh": nn.RNN, "relu": nn.RNN, "lstm": nn.LSTM}.get(cell, nn.GRU)
    module = kind(features, hidden, **options, **({"nonlinearity": cell} if kind is nn.RNN else {})).double()
    x = normal(batch, frames, features) if "batch_first" in form else normal(frames, batch, features)
    order = (1, 0, 2) if "batch_first" in form else (0, 1, 2)
    lengths = ragged(batch, frames) if "lengths" in form else torch.full([batch], frames)
    states = [normal(layers * directions, batch, hidden) for _ in range(1 + (cell == "lstm"))]
    inputs = [x] + [lengths] * ("lengths" in form) + states * ("initial" in form)
    if "initial" not in form:
        states = [torch.zeros_like(state) for state in states]
    given = record_given(case, inputs, dict(module.named_parameters()), is_real(lengths, frames).permute(order))

    fed = turned(x.permute(order), lengths) if "reversed" in form else x.permute(order)
    y, *finals = by_module(module, fed, lengths, states)
    if cell == "reset_first":
        torch.testing.assert_close(by_formula(module, fed, lengths, states[0], False), [y, *finals])
        y, *finals = by_formula(module, fed, lengths, states[0], True)
    results = [(turned(y, lengths) if "reversed" in form else y).permute(order)] + finals * ("finals" in form)
    named = list(zip(["it", "it.hidden", "it.cell"], results, strict=False))["only_finals" in form :]
    record(case, "inference", dict(named))
    record_training(case, given, [result for _, result in named])


def own_losses(logits: Tensor, sizes: list[Tensor], blank: int) -> tuple[Tensor, Tensor]:
    """Each sample's loss, and its gradient."""
    logits = logits.detach().requires_grad_()
    losses = F.ctc_loss(logits.log_softmax(2), *sizes, blank, reduction="none", zero_infinity=True)
    return losses, torch.autograd.grad(losses.sum(), logits)[0]


def record_own_gradient(case: str, logits: Tensor, sizes: list[Tensor], blank: int) -> Tensor:
    """Notes PyTorch's largest error in f32: on a GPU if there is one, else on the CPU."""
    exact, device = own_losses(logits, sizes, blank)[1], "cuda" if torch.cuda.is_available() else "cpu"
    rounded = own_losses(logits.float().to(device), [size.to(device) for size in sizes], blank)[1]
    record(case, "options", {"pytorch_error": (rounded.cpu() - exact).abs().max()})
    return exact


def ctc(number: int, total: str, form: list[str], most: Bounds) -> None:
    frames, batch, classes, longest = sizes(3 * most.frames, most.batch, most.classes, most.frames)
    frames, blank = max(frames, 2 * longest + 1), [0, classes - 1, classes // 2][number % 3]
    case = f"ctc {number:03} {total} {frames}x{batch}x{classes}x{longest} {' '.join(form)}".strip()
    stated = -1 if blank == classes - 1 else blank
    record(case, "options", {"total": TOTALS.index(total), "blank": stated} | dict.fromkeys(form, 1))

    order = (1, 0, 2) if "batch_first" in form else (0, 1, 2)
    x = (2 * normal(frames, batch, classes).permute(order)).detach().contiguous().requires_grad_()
    labels = torch.randint(classes - 1, (batch, longest))
    labels += labels >= blank
    labels[:, 1] = torch.where(torch.arange(batch) % 2 == 0, labels[:, 0], labels[:, 1])
    label_lengths = ragged(batch, longest + 1) - 1
    lengths = torch.full([batch], frames)
    if "lengths" in form:
        lengths = torch.maximum(ragged(batch, frames), 2 * label_lengths)
    if "zero_infinity" in form:
        lengths[label_lengths.argmax()] = longest - 1
    # With their own lengths, rows of labels may be padded with anything, such as the blank.
    padded = torch.where(is_real(label_lengths, longest)[..., 0].T, labels, blank if "label_lengths" in form else -1)
    inputs = [x, padded] + [lengths] * ("lengths" in form) + [label_lengths] * ("label_lengths" in form)
    given = record_given(case, inputs, {}, is_real(lengths, frames).permute(order))

    reduction = {"by_label": "mean", "sum": "sum"}.get(total, "none")
    loss = F.ctc_loss(x.permute(order).log_softmax(2), labels, lengths, label_lengths, blank, reduction, True)
    loss = loss.mean() if total == "mean" else loss
    gradient = record_own_gradient(case, x.permute(order), [labels, lengths, label_lengths], blank)
    record(case, "inference", {"it": loss, "it.gradient": gradient.permute(order)})
    record_training(case, given, [loss])


def harsh_ctc(number: int, batch: int, classes: int, longest: int) -> None:
    """1,000 frames of random logits with a deviation of 8."""
    case, logits = f"harsh {number:03} 1000x{batch}x{classes}x{longest}", (8 * torch.randn(1000, batch, classes)).half()
    sizes = [torch.randint(1, classes, (batch, longest)), torch.full([batch], 1000), torch.full([batch], longest)]
    record(case, "given", {"0": logits, "1": sizes[0]})
    gradient = record_own_gradient(case, logits.double(), sizes, 0)
    record(case, "inference", {"it": own_losses(logits.double(), sizes, 0)[0], "it.gradient": gradient})


def masked(number: int, form: list[str], most: Bounds) -> None:
    """A batch norm of the real frames alone."""
    frames, batch, channels, rows = sizes(most.frames, most.batch, most.features, 7)
    shape = [batch, channels] + [rows] * ("rows" in form) + [frames]
    case = f"masked {number:03} {'x'.join(map(str, shape))} {' '.join(form)}".strip()
    record(case, "options", dict.fromkeys(form, 1))
    x, lengths = (normal(*shape) + 3).float().double().detach().requires_grad_(), ragged(batch, frames)
    real = is_real(lengths, frames)[..., 0].T
    running = {"running_mean": normal(channels).detach(), "running_var": normal(channels).detach().abs()}
    affine = {} if "plain" in form else {"weight": normal(channels), "bias": normal(channels)}
    given = record_given(case, [x, lengths], running | affine, real.reshape([batch] + [1] * (x.ndim - 2) + [frames]))

    def normalized(training: bool) -> Tensor:
        by_frame = x.movedim(-1, 1)
        packed = F.batch_norm(by_frame[real], **running, **affine, training=training)
        return torch.zeros_like(by_frame).index_put((real,), packed).movedim(1, -1)

    record(case, "inference", {"it": normalized(False)})
    record_training(case, given, [normalized(True)])
    record(case, "training", {f"updated/it.{role}": value for role, value in running.items()})


def cases(rounds: int, most: Bounds) -> None:
    for number, (form, cell) in enumerate([(form, cell) for form in FORMS for cell in CELLS] * rounds):
        recurrent(number, cell, form.split(), most)
    forms = ["lengths label_lengths", "batch_first", "lengths zero_infinity"]
    for number, (form, total) in enumerate([(form, total) for form in forms for total in TOTALS] * rounds):
        ctc(number, total, form.split(), most)
    for number, form in enumerate(["rows", "", "plain"] * rounds):
        masked(number, form.split(), most)


def encoded() -> bytes:
    """As safetensors. An `.npz` would spend more on each array's name than on its values."""
    header, end = {}, 0
    for name, array in ARRAYS.items():
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}
    text = json.dumps(header).encode()
    return b"".join([len(text).to_bytes(8, "little"), text, *(array.tobytes() for array in ARRAYS.values())])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--large", type=Path, help="write larger cases to this file")
    parser.add_argument("--seed", type=int, help="by default 0, or a fresh one with --large")
    parser.add_argument("--rounds", type=int, default=1, help="how many sizes each form is tried at")
    arguments = parser.parse_args()
    seed = arguments.seed if arguments.seed is not None else random.randrange(1 << 30) if arguments.large else 0
    print(f"seed {seed}")
    random.seed(seed)
    torch.manual_seed(seed)
    if arguments.large:
        cases(arguments.rounds, Bounds(frames=60, batch=40, features=70, hidden=300, classes=300))
        for number in range(2 * arguments.rounds):
            harsh_ctc(number, *sizes(6, 60, 400))
    else:
        cases(arguments.rounds, Bounds(frames=7, batch=4, features=5, hidden=5, classes=7))
        harsh_ctc(0, 1, 7, 120)
    if arguments.large:
        arguments.large.write_bytes(encoded())
    else:
        (Path(__file__).parent / "expected.safetensors.gz").write_bytes(gzip.compress(encoded(), mtime=0))
