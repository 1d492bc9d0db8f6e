#!/usr/bin/env python3
"""Print the most GPU memory that PyTorch's tensors take in a training step, and what it reserves for them, in MB."""

import argparse
import importlib
import json
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", help="one of the peers' training workloads, such as resnet18")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--peers-folder", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "peers")
    args = parser.parse_args()
    sys.path.insert(0, str(args.peers_folder))
    torch, work = importlib.import_module("torch"), importlib.import_module("workloads").TRAINING[args.network]
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    model, inputs, targets = work.model().cuda(), torch.randn(work.inputs, device="cuda"), work.targets().cuda()
    solver = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)
    forward = torch.compile(model, dynamic=False) if args.compile else model
    for step in range(6):
        # cuDNN's search in the first steps takes memory that later ones do not need.
        if step == 3:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        solver.zero_grad()
        work.loss(forward(inputs), targets).backward()
        solver.step()
    peaks = {"allocated_mb": torch.cuda.max_memory_allocated(), "reserved_mb": torch.cuda.max_memory_reserved()}
    row = {"workload": f"train/{args.network}", "mode": "compile" if args.compile else "eager"}
    print(json.dumps(row | {name: round(size / 1e6) for name, size in peaks.items()}))


if __name__ == "__main__":
    main()
