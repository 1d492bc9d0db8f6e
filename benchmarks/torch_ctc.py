#!/usr/bin/env python3
"""Time `sextant.torch.ctc_loss` beside PyTorch's own, in one process, on the CTC workloads. Prints a table.

A call is the mean loss and its gradient, through autograd. PyTorch's own routine takes the same arguments, and cuDNN's
takes its labels from the host. The floor is an autograd function that computes nothing. Each is timed from log
probabilities, and again from logits, which adds PyTorch's `log_softmax` and its gradient.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import sextant.torch

ROOT = Path(__file__).resolve().parent.parent
# The host sets most of these times, and its speed wanders, so the routines take turns and each has its median.
ROUNDS = 7

Loss = Callable[[torch.Tensor], torch.Tensor]


class Idle(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        ctx.shape = x.shape
        return x.new_empty(())

    @staticmethod
    def backward(ctx: Any, *upstreams: torch.Tensor) -> torch.Tensor:
        return upstreams[0].new_empty(ctx.shape)


def rows(size: tuple[int, int, int, int], device: str, median_ms: Callable[[Callable[[], object], str], float]) -> str:
    frames, length, classes, batch = size
    logits = torch.randn(frames, batch, classes, device=device, requires_grad=True)
    log_probs = logits.detach().log_softmax(-1).requires_grad_()
    labels, lengths = torch.randint(1, classes, (batch, length), device=device), ([frames] * batch, [length] * batch)
    flat = labels.flatten().int().cpu()
    losses: list[Loss] = [
        lambda x: sextant.torch.ctc_loss(x, labels, *lengths),
        lambda x: torch.nn.functional.ctc_loss(x, labels, *lengths),
        # Labels of this form on the host select cuDNN.
        lambda x: torch.nn.functional.ctc_loss(x, flat, *lengths),
        Idle.apply,
    ]

    exact = log_probs.detach().double().requires_grad_()
    ours, expected = (
        (loss, *torch.autograd.grad(loss, x))
        for x, loss in [(log_probs, losses[0](log_probs)), (exact, losses[1](exact))]
    )
    errors = [
        ((found - right).abs().max() / right.abs().max()).item() for found, right in zip(ours, expected, strict=True)
    ]
    if not max(errors) < 1e-5:
        sys.exit(f"{size}: the loss and the gradient are off by {errors}")
    del exact, ours, expected

    def timed(loss: Loss, x: torch.Tensor) -> float:
        return median_ms(lambda: torch.autograd.grad(loss(x.log_softmax(-1) if x is logits else x), x), device)

    lines, first = [], f"`ctc/t{frames}_l{length}_a{classes}/b{batch}` | {max(errors):.0e}"
    for x, name in [(log_probs, f"{first} | log probabilities"), (logits, " | | logits")]:
        rounds = [[timed(loss, x) for loss in losses] for _ in range(ROUNDS)]
        own, native, cudnn, floor = map(statistics.median, zip(*rounds, strict=True))
        cells = f"{own:.3f} | {native:.3f} | {native / own:.1f} | {cudnn:.3f} | {cudnn / own:.1f} | {floor:.3f}"
        lines.append(f"| {name} | {cells} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--peers-folder", type=Path, default=ROOT.parent / "shared/peers", help="with workloads.py")
    args = parser.parse_args()
    sys.path.insert(0, str(args.peers_folder))
    import torch_peer
    import workloads

    torch.manual_seed(0)
    print("| Workload | Error | From | Sextant, ms | PyTorch, ms | Ratio | cuDNN, ms | Ratio | Floor, ms |")
    print("|---" * 9 + "|")
    for size in workloads.CTC_SIZES:
        print(rows(size, args.device, torch_peer.median_ms), flush=True)


if __name__ == "__main__":
    main()
