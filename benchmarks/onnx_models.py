#!/usr/bin/env python3
"""Time Sextant beside ONNX Runtime, and OpenVINO if it is installed, on ONNX files. Prints a table.

    onnx_models.py SEXTANT rec.onnx:1x3x48x320 minilm.onnx:1x128

Every input of a model gets the shape after its colon. The runtimes take turns, and each keeps its best median.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

ROUNDS = 3
TOLERANCE = 1e-3

Inputs = dict[str, Any]


def median_ms(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 10 or sum(times) < 0.5:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[len(times) // 5 :])


def session_of(model: str, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def onnx_runtime_ms(model: str, inputs: Inputs, threads: int) -> float:
    session = session_of(model, threads)
    return median_ms(lambda: session.run(None, inputs))


def openvino_ms(model: str, inputs: Inputs, threads: int) -> float:
    core = importlib.import_module("openvino").Core()
    graph = core.read_model(model)
    graph.reshape({name: list(value.shape) for name, value in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return median_ms(lambda: request.infer(inputs))


def checked_inputs(command: list[str], model: str, shape: list[int], threads: int) -> Inputs:
    """Random inputs, on which Sextant has given ONNX Runtime's answer."""
    session, random = session_of(model, threads), np.random.default_rng(0)
    inputs: Inputs = {
        port.name: random.uniform(-1, 1, shape).astype(np.float32)
        if port.type == "tensor(float)"
        else np.ones(shape, np.int64)
        for port in session.get_inputs()
    }
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", **inputs)
        files = ["--input", f"{folder}/in.npz", "--output", f"{folder}/out.npz"]
        subprocess.run([command[0], "run", *command[1:], *files], check=True, capture_output=True)
        actual = dict(np.load(f"{folder}/out.npz"))
    for port, expected in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        if not np.abs(actual[port.name] - expected).max() <= TOLERANCE * max(np.abs(expected).max(), 1e-2):
            raise SystemExit(f"error: `{port.name}` of {model} is not ONNX Runtime's")
    return inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sextant")
    parser.add_argument("models", nargs="+", metavar="FILE:SHAPE")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    peers = {"ONNX Runtime": onnx_runtime_ms}
    if importlib.util.find_spec("openvino"):
        peers["OpenVINO"] = openvino_ms
    print(f"| Model | Input | Sextant, ms | {' | '.join(f'{peer}, ms' for peer in peers)} | Ratio to the faster |")
    print("|---" * (4 + len(peers)) + "|")
    for model, _, shape in (word.rpartition(":") for word in args.models):
        command = [args.sextant, model, "--device", "cpu", "--threads", str(args.threads)]
        inputs = checked_inputs(command, model, [int(extent) for extent in shape.split("x")], args.threads)
        bench = [command[0], "bench", *command[1:], "--json", *(f"--shape={name}={shape}" for name in inputs)]
        rounds = [
            [json.loads(subprocess.check_output(bench))["median_ms"]]
            + [measure(model, inputs, args.threads) for measure in peers.values()]
            for _ in range(ROUNDS)
        ]
        best = [min(column) for column in zip(*rounds, strict=True)]
        cells = [Path(model).stem, shape, *(f"{ms:.3g}" for ms in best), f"{min(best[1:]) / best[0]:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
