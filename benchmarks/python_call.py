#!/usr/bin/env python3
"""Times what a call from Python adds to a run, on a model that does next to nothing.

`sextant bench` times the kernels alone, with the data already on the device. So the difference also holds what Rust's
`Instance::run` does around them, and is an upper bound. It exits with 1 if that is 20 µs or more.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import sextant
import sextant.onnxruntime

NET = """
input: "x"
input_shape { dim: 1 dim: 16 }
layer { name: "y" type: "ReLU" bottom: "x" top: "y" }
"""
LIMIT_US = 20.0
CALLS = 5000


def microseconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=CALLS, repeat=21)) / CALLS * 1e6


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        net, file = Path(folder, "tiny.prototxt"), Path(folder, "tiny.onnx")
        net.write_text(NET)
        sextant.load(net).save(file)
        bench = [sys.executable, "-m", "sextant", "bench", str(file), "--device", "cpu", "--json", "-q"]
        kernels = json.loads(subprocess.check_output(bench))["median_ms"] * 1e3
        model = sextant.load(file, "cpu")
        session = sextant.onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])

        x = np.linspace(-1, 1, 16, dtype=np.float32)[None]
        strided = np.repeat(x, 2, axis=1)[:, ::2]
        calls: dict[str, Callable[[], object]] = {
            "Model.run": lambda: model.run({"x": x})["y"],
            "Model.run, strided": lambda: model.run({"x": strided})["y"],
            "InferenceSession.run": lambda: session.run(None, {"x": x})[0],
        }
        print(f"{'sextant bench':22}{kernels:6.1f} µs")
        added = []
        for name, call in calls.items():
            np.testing.assert_array_equal(call(), np.maximum(x, 0))
            took = microseconds(call)
            added.append(took - kernels)
            print(f"{name:22}{took:6.1f} µs, {added[-1]:.1f} more")
    return int(max(added) >= LIMIT_US)


if __name__ == "__main__":
    sys.exit(main())
