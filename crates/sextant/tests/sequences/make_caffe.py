"""Makes `caffe/streams.h5`, and `caffe/training.npz` with the data, the first weights of `caffe/net.prototxt`, and
those after the steps of `caffe/solver.prototxt`, from Caffe's formulas in f64. Needs PyTorch and h5py."""

from pathlib import Path

import h5py
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

FOLDER = Path(__file__).parent / "caffe"
FRAMES, STREAMS, WORDS = 6, 2, 7
SHAPES = {
    "embed.weight": [WORDS, 3],
    "lstm.weight_ih": [20, 3],
    "lstm.bias": [20],
    "lstm.weight_hh": [20, 5],
    "rnn.weight_ih": [4, 5],
    "rnn.bias": [4],
    "rnn.weight_hh": [4, 4],
    "rnn.weight_ho": [4, 4],
    "rnn.bias_ho": [4],
    "scores.weight": [WORDS, 4],
    "scores.bias": [WORDS],
}
# `lr_mult` and `decay_mult`, where the net states them.
FACTORS = {"lstm.bias": (2, 0), "lstm.weight_hh": (0.5, 3), "rnn.weight_hh": (0, 1), "rnn.weight_ho": (3, 1)}


def loss(w: dict[str, Tensor], words: Tensor, cont: Tensor, label: Tensor) -> Tensor:
    h = c = torch.zeros(STREAMS, 5).double()
    state, scores = torch.zeros(STREAMS, 4).double(), []
    for x, kept in zip(w["embed.weight"][words], cont[..., None], strict=True):
        i, f, o, g = (F.linear(x, w["lstm.weight_ih"], w["lstm.bias"]) + (kept * h) @ w["lstm.weight_hh"].T).chunk(4, 1)
        c = kept * f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        state = (F.linear(h, w["rnn.weight_ih"], w["rnn.bias"]) + (kept * state) @ w["rnn.weight_hh"].T).tanh()
        output = F.linear(state, w["rnn.weight_ho"], w["rnn.bias_ho"]).tanh()
        scores.append(F.linear(output, w["scores.weight"], w["scores.bias"]))
    return F.cross_entropy(torch.cat(scores), label.flatten())


if __name__ == "__main__":
    torch.manual_seed(0)
    rows = (3 * FRAMES, STREAMS)
    data = {"words": torch.randint(WORDS, rows), "cont": torch.rand(rows) > 0.2, "label": torch.randint(WORDS, rows)}
    data["cont"][::FRAMES] = False
    weights = {name: (torch.randn(shape) * 0.7).double().requires_grad_() for name, shape in SHAPES.items()}
    arrays = {f"data/{name}": value.numpy().astype("f4") for name, value in data.items()}
    arrays |= {f"first/{name}": value.detach().numpy().astype("f4") for name, value in weights.items()}
    history = {name: torch.zeros_like(value) for name, value in weights.items()}
    for step in range(4):
        batch = {name: value.split(FRAMES)[step % 3] for name, value in data.items()}
        gradients = torch.autograd.grad(loss(weights, **batch), list(weights.values()))
        for (name, weight), gradient in zip(weights.items(), gradients, strict=True):
            rate, decay = FACTORS.get(name, (1, 1))
            history[name] = 0.9 * history[name] + 0.2 * rate * (gradient + 0.01 * decay * weight.data)
            weight.data -= history[name]
    arrays |= {f"last/{name}": value.detach().numpy().astype("f4") for name, value in weights.items()}
    np.savez_compressed(FOLDER / "training.npz", allow_pickle=False, **arrays)
    with h5py.File(FOLDER / "streams.h5", "w") as file:
        for name in data:
            file[name] = arrays[f"data/{name}"]
