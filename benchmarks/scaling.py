#!/usr/bin/env python3
"""Time a training step on 1 to 8 ranks of this machine's CPU, beside PyTorch's DistributedDataParallel. Prints a table.

The whole batch stays the same, and each rank takes its share. Efficiency is the time of one rank, over that of several
times their number. Both run under Open MPI's `mpirun`, each rank on cores of its own; PyTorch sums through Gloo.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BATCHES = {"resnet18": 64, "speech_ctc": 32}
# The seconds after which a launch is taken to hang.
PATIENCE = 120


def launched(ranks: int, threads: int, command: list[str]) -> float:
    """The `median_ms` that the command prints."""
    cores = sorted(os.sched_getaffinity(0))
    groups = [",".join(map(str, cores[rank * threads :][:threads])) for rank in range(ranks)]
    pinned = f'set -- {" ".join(groups)} "$@"; shift $OMPI_COMM_WORLD_RANK; own=$1; '
    pinned += f'shift $(({ranks} - OMPI_COMM_WORLD_RANK)); exec taskset -c $own "$@"'
    launcher = ["mpirun", "-n", str(ranks), "--bind-to", "none", "--oversubscribe", "--allow-run-as-root"]
    launcher += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--timeout", str(PATIENCE)]
    whole = [*launcher, "sh", "-c", pinned, "sh", *command]
    done = subprocess.run(whole, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=PATIENCE + 10)
    return float(json.loads(done.stdout)["median_ms"])


def ours(args: argparse.Namespace, folder: Path, name: str, ranks: int) -> float:
    share = BATCHES[name] // ranks
    model = ["resnet18", "--random-weights", "--shape", f"image={share}x3x224x224"]
    if name == "speech_ctc":
        model = [str(folder / f"{name}.sextant"), "--shape", f"x={share}x1x80x400", "--shape", f"labels={share}x40"]
    flags = ["--train", "--device", "cpu", "--threads", str(args.threads), "--json", "--quiet"]
    return launched(ranks, args.threads, [args.binary, "bench", *model, *flags])


def theirs(args: argparse.Namespace, folder: Path, name: str, ranks: int) -> float:
    flags = ["--threads", str(args.threads), "--peers-folder", str(args.peers_folder), "--only", name]
    meeting = ["--as-rank", str(folder / f"{name}-{ranks}")]
    return launched(ranks, args.threads, [sys.executable, __file__, args.binary, *flags, *meeting])


def as_rank(args: argparse.Namespace) -> None:
    """One rank of PyTorch's, timed as `sextant bench --train` times its own."""
    sys.path.insert(0, str(args.peers_folder))
    import torch
    import workloads

    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(args.threads)
    torch.distributed.init_process_group("gloo", f"file://{args.as_rank}", rank=rank, world_size=ranks)
    work, share = workloads.TRAINING[args.only], BATCHES[args.only] // ranks
    layout = torch.channels_last if args.only == "resnet18" else torch.contiguous_format
    x, y = torch.randn(share, *work.inputs[1:]).to(memory_format=layout), work.targets()[:share]
    model = work.model().to(memory_format=layout)
    model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    solver = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)
    times = []
    for _ in range(7):
        start = time.perf_counter()
        solver.zero_grad()
        work.loss(model(x), y).backward()
        solver.step()
        slowest = torch.tensor(time.perf_counter() - start)
        torch.distributed.all_reduce(slowest, torch.distributed.ReduceOp.MAX)
        times.append(1e3 * slowest.item())
    if rank == 0:
        print(json.dumps({"median_ms": statistics.median(times[2:])}), flush=True)
    torch.distributed.barrier()
    # Taking Gloo's group down can hang a rank.
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the `sextant` command")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8], choices=[2, 4, 8, 16], help="besides 1")
    parser.add_argument("--threads", type=int, default=2, help="of each rank")
    parser.add_argument("--only", default="", help="run the workloads whose name contains this")
    parser.add_argument("--peers-folder", type=Path, default=ROOT.parent / "shared/peers", help="with workloads.py")
    parser.add_argument("--no-peer", action="store_true", help="time Sextant alone")
    parser.add_argument("--as-rank", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_rank:
        return as_rank(args)
    if max(args.ranks) * args.threads > len(os.sched_getaffinity(0)):
        parser.error("this machine has too few cores for so many ranks and threads")

    print("| Workload | Ranks | Sextant, ms | Efficiency |" + ("" if args.no_peer else " PyTorch, ms | Efficiency |"))
    print("|---" * (4 if args.no_peer else 6) + "|")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([args.binary, "workloads", folder], check=True)
        for name in (name for name in BATCHES if args.only in name):
            alone: list[float] = []
            for ranks in [1, *args.ranks]:
                times = [timer(args, Path(folder), name, ranks) for timer in (ours, theirs)[: 2 - args.no_peer]]
                alone = alone or times
                cells = (f"{ms:.0f} | {one / ms / ranks:.2f}" for one, ms in zip(alone, times, strict=True))
                print(f"| `train/{name}` | {ranks} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
