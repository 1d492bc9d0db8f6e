"""Makes `expected.npz` with PyTorch in f64. For each case, under `CASE/`:

- `given/NAME`: the inputs (`0`, `1`, ...), the weights, and `probe`, which weights the result in the sum that is
  differentiated;
- `training/y`, `training/gradient/NAME` and `training/updated/NAME`: what a training step computes;
- `inference/y`.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

ARRAYS: dict[str, np.ndarray] = {}


def normal(*shape: int, mean: float = 0.0) -> Tensor:
    """Values that f32 holds exactly, and that get a gradient."""
    return (torch.randn(shape) + mean).double().requires_grad_()


def shares(*shape: int) -> Tensor:
    return torch.randn(shape).softmax(1).double().requires_grad_()


def case(name: str, function: Callable[..., Tensor], *inputs: Tensor, weights: dict[str, Tensor] | None = None) -> None:
    """`function` takes the inputs, then the weights, and for a layer with running statistics `training`."""
    given = {str(position): value for position, value in enumerate(inputs)} | (weights or {})
    ARRAYS.update({f"{name}/given/{key}": value.detach().numpy().astype("f4") for key, value in given.items()})
    running = [key for key in given if "running" in key]
    found = {"inference/y": function(*given.values(), **({"training": False} if running else {}))}
    y = function(*given.values(), **({"training": True} if running else {}))
    probe = torch.randn(y.shape).double()
    if y.requires_grad:
        (y * probe).sum().backward()
    found |= {"given/probe": probe, "training/y": y} | {f"training/updated/{key}": given[key] for key in running}
    found |= {f"training/gradient/{key}": value.grad for key, value in given.items() if value.grad is not None}
    ARRAYS.update({f"{name}/{key}": value.detach().numpy().astype("f4") for key, value in found.items()})


def losses() -> None:
    labels, weights = torch.tensor([4, 0, 2]), torch.tensor([0.5, 2.0, 1.0, 0.25, 3.0]).double()
    some = torch.tensor([[1, 255], [4, 0], [255, 3]])
    options = {"weight": weights, "ignore_index": 255}
    case("cross entropy", F.cross_entropy, normal(3, 5), labels)
    case("huge scores", F.cross_entropy, (normal(3, 5) * 256).detach().requires_grad_(), labels)
    case("weighted cross entropy", lambda x, t: F.cross_entropy(x, t, **options), normal(3, 5, 2), some)
    case("last axis", lambda x, t: F.cross_entropy(x.transpose(1, 2), t, ignore_index=255), normal(3, 2, 5), some)
    case("soft labels", lambda x, t: F.cross_entropy(x, t, weights), normal(3, 5, 2), shares(3, 5, 2))
    case("likelihood", lambda x, t: F.nll_loss(x, t, **options), normal(3, 5, 2), some)
    case("squared error", F.mse_loss, normal(3, 5, 2), normal(3, 5, 2))
    case("l1", F.l1_loss, normal(3, 5, 2), normal(3, 5, 2))
    case("sigmoid cross entropy", F.binary_cross_entropy_with_logits, normal(3, 5), shares(3, 5).detach())
    case("hinge", F.multi_margin_loss, normal(3, 5), labels)
    case("squared hinge", lambda x, t: F.multi_margin_loss(x, t, p=2, margin=0.5), normal(3, 5), labels)

    def contrastive(first: Tensor, second: Tensor, alike: Tensor) -> Tensor:
        distance = (first - second).norm(dim=1)
        return torch.where(alike != 0, distance, (4 - distance).relu()).square().mean() / 2

    def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
        own, standard = torch.distributions.Normal(mean, (log_variance / 2).exp()), torch.distributions.Normal(0, 1)
        return torch.distributions.kl_divergence(own, standard).sum(1).mean()

    def wasserstein(source: Tensor, target: Tensor) -> Tensor:
        """With plain scalings, whose kernel would underflow in f32."""
        metric = (torch.arange(5)[:, None] - torch.arange(4)).abs().double()
        kernel, u = (-30 * metric).exp(), torch.ones_like(source)
        for _ in range(7):
            u = source / ((target / (u @ kernel)) @ kernel.T)
        return ((u @ (kernel * metric)) * target / (u @ kernel)).sum(1).mean()

    gains = torch.arange(25).reshape(5, 5).double() / 16
    case("contrastive", contrastive, normal(3, 5), normal(3, 5), torch.tensor([0, 1, 0]))
    case("infogain", lambda x, t: F.cross_entropy(x, gains[t].transpose(1, 2)), normal(3, 5, 2), some % 5)
    case("gaussian kl", divergence, normal(3, 5), normal(3, 5))
    case("wasserstein", wasserstein, shares(3, 5), shares(3, 4))
    case("wasserstein to one bin", wasserstein, shares(3, 5), F.one_hot(labels % 4, 4).double())
    classes = torch.arange(7) % 5
    case("top 2", lambda x, t: (x.topk(2).indices == t[:, None]).any(1).double().mean(), normal(7, 5), classes)


def affine(*shape: int) -> dict[str, Tensor]:
    return {"y.weight": normal(*shape), "y.bias": normal(*shape)}


def running(channels: int) -> dict[str, Tensor]:
    return {"y.running_mean": normal(channels).detach(), "y.running_var": normal(channels).detach().abs()}


def layers() -> None:
    case("batch norm", F.batch_norm, normal(3, 5, 2, 7, mean=30), weights=running(5) | affine(5))
    case(
        "plain batch norm",
        lambda *given, training: F.batch_norm(*given, training=training, momentum=0.25, eps=0.5),
        normal(7, 3),
        weights=running(3),
    )
    case("layer norm", lambda x, w, b: F.layer_norm(x, [7], w, b), normal(3, 5, 7), weights=affine(7))
    case("wide layer norm", lambda x: F.layer_norm(x, [5, 7], eps=0.5), normal(3, 5, 7))
    table = {"y.weight": normal(5, 7)}
    case("embedding", F.embedding, torch.tensor([[4, 0], [2, 4], [4, 1]]), weights=table)
    case("linear by step", F.linear, normal(3, 2, 5), weights={"y.weight": normal(7, 5), "y.bias": normal(7)})
    filters = {"y.weight": normal(4, 3, 3, 3), "y.bias": normal(6)}
    case("deconv", lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, groups=2), normal(2, 4, 3, 5), weights=filters)
    case("channel max", lambda x: F.max_pool3d(x, (3, 1, 1), (2, 1, 1), (1, 0, 0)), normal(2, 7, 3, 5))
    case("channel mean", lambda x: F.avg_pool1d(x, 3, 2, 1), normal(2, 7))
    case("leaky relu", lambda x: F.leaky_relu(x, 0.25), normal(3, 5))
    case("sigmoid", torch.sigmoid, normal(3, 5))
    case("tanh", torch.tanh, normal(3, 5))
    case("softmax", lambda x: x.softmax(1), normal(3, 5, 2))
    case("log softmax", lambda x: x.log_softmax(-1), normal(3, 5, 2))
    tied = {"encoder.weight": normal(2, 5), "encoder.bias": normal(2), "y.bias": normal(5)}
    case("tied", lambda x, w, b, c: F.linear(F.linear(x, w, b), w.T, c), normal(3, 5), weights=tied)
    shared = {"first.weight": normal(5, 5), "first.bias": normal(5)}
    case("shared", lambda x, w, b: F.linear(F.linear(x, w, b), w, b), normal(3, 5), weights=shared)


def formulas() -> None:
    def attention(x: Tensor, keys: Tensor) -> Tensor:
        return ((x @ keys) @ x.transpose(1, 2) / x.shape[-1] ** 0.5).softmax(-1) @ x

    def focal(scores: Tensor, labels: Tensor) -> Tensor:
        surprise = F.cross_entropy(scores, labels, reduction="none")
        return ((1 - (-surprise).exp()) ** 2 * surprise).mean()

    def huber(x: Tensor, target: Tensor) -> Tensor:
        return F.huber_loss(x, target, reduction="sum")

    def medley(x: Tensor) -> Tensor:
        rows = x.permute(2, 0, 1).reshape(x.shape[2], -1)
        gated = F.glu(rows).clamp(-0.5, 0.25) * rows.amax(1, keepdim=True).detach()
        return torch.cat([gated.tanh(), rows.mean(1, keepdim=True) + (rows == rows.max()).sum()], 1)

    case("attention", attention, normal(2, 3, 5), weights={"y.keys": normal(5, 5)})
    case("focal", focal, normal(3, 5), torch.tensor([4, 0, 2]))
    case("huber", huber, normal(3, 5), normal(3, 5))
    case("medley", medley, normal(2, 3, 5))


if __name__ == "__main__":
    torch.manual_seed(0)
    losses()
    layers()
    formulas()
    np.savez_compressed(Path(__file__).parent / "expected.npz", allow_pickle=False, **ARRAYS)
