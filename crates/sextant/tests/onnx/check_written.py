"""Converts models to ONNX, checks the files, and holds ONNX Runtime against `sextant run` on the originals.

    check_written.py SEXTANT "MODEL [FLAG...]"...

Each free axis gets another size than the model's own.
"""

import subprocess
import sys
import tempfile

import numpy as np
import onnx
import onnxruntime


def error(binary, model, folder):
    def sextant(command, *more):
        subprocess.run([binary, command, *model.split(), *more, "-q"], check=True, stdout=subprocess.DEVNULL)

    sextant("convert", f"{folder}/m.onnx")
    onnx.checker.check_model(f"{folder}/m.onnx", full_check=True)
    session, random, inputs = onnxruntime.InferenceSession(f"{folder}/m.onnx"), np.random.default_rng(0), {}
    for port in session.get_inputs():
        shape = [size if isinstance(size, int) else 37 if axis else 3 for axis, size in enumerate(port.shape)]
        values = random.integers(5, 38, shape) if port.name == "lengths" else random.uniform(0.5, 1.5, shape)
        inputs[port.name] = values.astype(np.int64 if "int" in port.type else np.float32)
    np.savez(f"{folder}/in.npz", **inputs)
    sextant("run", "--input", f"{folder}/in.npz", "--output", f"{folder}/out.npz", "--device", "cpu")
    ours = np.load(f"{folder}/out.npz")
    print(model, {port.name: port.shape for port in session.get_inputs()}, end=" ")
    theirs = zip(session.get_outputs(), session.run(None, inputs), strict=True)
    pairs = [(ours[port.name], value) for port, value in theirs]
    assert all(one.shape == other.shape for one, other in pairs)
    return max(np.abs(one - other).max() / np.abs(one).max() for one, other in pairs)


def main(binary, *models):
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            found = error(binary, model, folder)
        print(f"is off by {found:.1e} of the largest value")
        assert found < 1e-4


if __name__ == "__main__":
    main(*sys.argv[1:])
