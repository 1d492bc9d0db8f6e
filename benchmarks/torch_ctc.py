#!/usr/bin/env python3
"""Time `sextant.torch.ctc_loss` beside PyTorch's own, in one process, on the CTC workloads. Prints a table.

A call is the mean loss and its gradient, through autograd. With rows of labels on the device, PyTorch uses its own
routine; with flat labels on the host, it uses cuDNN's. The floor is an autograd function that computes nothing.
Each is timed from log probabilities; again with autograd kept on the caller's thread; and from logits, which adds
PyTorch's `log_softmax` and its gradient.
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
        lambda x: sextant.torch.ctc_loss(x, flat, *lengths),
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
    for x, has_own_thread, name in [
        (log_probs, True, f"{first} | log probabilities"),
        (log_probs, False, " | | the same, on one thread"),
        (logits, True, " | | logits"),
    ]:
        with torch.autograd.set_multithreading_enabled(has_own_thread):
            rounds = [[timed(loss, x) for loss in losses] for _ in range(ROUNDS)]
        *times, floor = map(statistics.median, zip(*rounds, strict=True))
        cells = [f"{own:.3f} | {peer:.3f} | {peer / own:.1f}" for own, peer in (times[:2], times[2:])]
        lines.append(f"| {name} | {' | '.join(cells)} | {floor:.3f} |")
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
    print("| Workload | Error | From | Rows, ms | PyTorch, ms | Ratio | Flat, ms | cuDNN, ms | Ratio | Floor, ms |")
    print("|---" * 10 + "|")
    for size in workloads.CTC_SIZES:
        print(rows(size, args.device, torch_peer.median_ms), flush=True)


if __name__ == "__main__":
    main()
