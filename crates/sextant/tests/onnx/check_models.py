"""Holds `sextant run` against ONNX Runtime on real models: check_models.py SEXTANT DEVICE MODEL.onnx...

Each runs at several sizes, on random inputs. A model with an input `state` gets its last output back, five times.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

TOLERANCE = 1e-3
TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64}
# By turn: the batch, an image's height and width, and the length of anything else.
SIZES = [(1, 48, 320, 7), (2, 48, 192, 33), (3, 48, 97, 128)]


def extent(port, axis, stated, turn, name):
    batch, height, width, length = SIZES[turn]
    if isinstance(stated, int) and stated > 0:
        return stated
    if len(port.shape) == 4:
        # A detector halves its input five times.
        return [batch, 3, *([2 * height, width // 32 * 32] if "det" in name else [height, width])][axis]
    if port.name == "state":
        return batch
    return batch if axis == 0 else 576 if "silero" in name else length


def draw(port, turn, name, random):
    shape = [extent(port, axis, stated, turn, name) for axis, stated in enumerate(port.shape)]
    if port.type == "tensor(float)":
        return random.uniform(-1, 1, shape).astype(np.float32) * (port.name != "state")
    ends = {"sr": (16_000, 16_001), "input_ids": (0, 30_000)}.get(port.name, (0, 2))
    return random.integers(*ends, shape).astype(TYPES[port.type])


def run(binary, device, model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", **inputs)
        files = ["--input", f"{folder}/in.npz", "--output", f"{folder}/out.npz"]
        subprocess.run([binary, "run", model, *files, "--device", device, "-q"], check=True, stdout=subprocess.DEVNULL)
        return dict(np.load(f"{folder}/out.npz"))


def worst_error(binary, device, model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session, random, worst = onnxruntime.InferenceSession(model, options), np.random.default_rng(0), 0.0
    ports, names, seen = session.get_inputs(), [port.name for port in session.get_outputs()], set()
    for turn in range(len(SIZES)):
        ours = {port.name: draw(port, turn, Path(model).name, random) for port in ports}
        shapes = tuple(value.shape for value in ours.values())
        theirs = dict(ours)
        for _ in range(0 if shapes in seen else 5 if "state" in ours else 1):
            actual, expected = run(binary, device, model, ours), session.run(None, theirs)
            for name, value in zip(names, expected, strict=True):
                assert (actual[name].shape, actual[name].dtype) == (value.shape, value.dtype), name
                error = np.abs(actual[name] - value).max() / max(np.abs(value).max(), 1e-2)
                worst = max(worst, float(np.nan_to_num(error, nan=np.inf)))
            if "state" in ours:
                ours["state"], theirs["state"] = actual[names[-1]], expected[-1]
        seen.add(shapes)
    return worst


def main(binary, device, *models):
    errors = []
    for model in models:
        try:
            errors.append(worst_error(binary, device, model))
        except subprocess.CalledProcessError:
            errors.append(np.inf)
        print(f"{Path(model).name} on {device}: off by {errors[-1]:.1e} of the largest value", flush=True)
    sys.exit(max(errors) > TOLERANCE)


if __name__ == "__main__":
    main(*sys.argv[1:])
