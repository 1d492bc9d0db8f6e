#!/usr/bin/env python3
"""Time Sextant beside cuDNN's convolution alone, in f32, on each shape of a CSV file. Prints a summary.

cuDNN is called through PyTorch, chooses its algorithm by timing, and is replayed as a CUDA graph.
"""

import argparse
import csv
import json
import statistics
import subprocess

import torch

CHAIN = 10


def cudnn_ms(shape: dict[str, int]) -> float:
    x = torch.randn(shape["batch"], shape["in_channels"], shape["height"], shape["width"], device="cuda")
    weight = torch.randn(shape["out_channels"], shape["in_channels"], shape["kernel"], shape["kernel"], device="cuda")

    def chain() -> None:
        for _ in range(CHAIN):
            torch.nn.functional.conv2d(x, weight, None, shape["stride"], shape["pad"])

    chain()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        chain()
    times = []
    for _ in range(5):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        start.record()
        for _ in range(CHAIN):
            graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / CHAIN**2)
    return float(statistics.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sextant")
    parser.add_argument("shapes", metavar="SHAPES.csv")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    command = [args.sextant, "bench", "--convolutions", args.shapes, "--device", "cuda", "--json"]
    ours = json.loads(subprocess.check_output(command))["convolutions"]
    with open(args.shapes, newline="", encoding="utf-8") as file:
        shapes = [{key: int(value) for key, value in row.items()} for row in csv.DictReader(file)]
    ratios = [cudnn_ms(shape) / row["ms"] for shape, row in zip(shapes, ours, strict=True)]
    mean, ahead = statistics.geometric_mean(ratios), sum(ratio > 1 for ratio in ratios)
    print(f"{torch.cuda.get_device_name()}: {mean:.2f}x cuDNN, ahead on {ahead} of {len(ratios)} shapes")
    print(f"the lowest ratio is {min(ratios):.2f}, for {shapes[ratios.index(min(ratios))]}")


if __name__ == "__main__":
    main()
