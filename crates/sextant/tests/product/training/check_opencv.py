"""Trains Caffe's LeNet with `sextant`, and holds the `.caffemodel` that comes of it against OpenCV.

    python check_opencv.py SEXTANT DATA [FLAG...]

DATA is the folder with `caffe/nets` and `mnist`. The flags go to `sextant train`, such as `--max-iter 500`.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray


def read_idx(path: Path, header_bytes: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def opencv(prototxt: Path, weights: Path, digits: NDArray[np.float32]) -> NDArray[Any]:
    net = cv2.dnn.readNetFromCaffe(str(prototxt), str(weights))
    probabilities = []
    for batch in np.split(digits, 100):
        net.setInput(batch)
        probabilities.append(net.forward())
    return np.concatenate(probabilities)


def check(binary: str, data: Path, flags: list[str], folder: Path) -> None:
    def sextant(*arguments: str | Path) -> Any:
        return json.loads(subprocess.check_output([binary, *arguments, "-q", "--json"]))

    solver, deploy = (data / f"caffe/nets/lenet_{part}.prototxt" for part in ("solver", "deploy"))
    train, test = (data / f"mnist/{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    model, weights = folder / "lenet.sextant", folder / "lenet.caffemodel"
    report = sextant("train", "--solver", solver, "--train-data", train, "--test-data", test, "--output", model, *flags)
    sextant("convert", model, weights)

    digits = read_idx(test, 16).reshape(-1, 1, 28, 28).astype(np.float32) / 256
    np.save(folder / "digits.npy", digits)
    sextant("run", deploy, "--weights", weights, "--input", folder / "digits.npy", "--output", folder / "own.npz")
    expected = opencv(deploy, weights, digits)
    np.testing.assert_allclose(np.load(folder / "own.npz")["prob"], expected, rtol=0, atol=1e-4)

    accuracy = np.mean(expected.argmax(1) == read_idx(data / "mnist/t10k-labels-idx1-ubyte.gz", 8))
    print(f"after {report['iterations']} iterations: Sextant {report['accuracy']:.2%}, OpenCV {accuracy:.2%}")
    # Two classes of one digit may be tied to within rounding.
    assert abs(accuracy - report["accuracy"]) < 1.5e-4 and accuracy > 0.9


def main() -> None:
    binary, data, *flags = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        check(binary, Path(data), flags, Path(folder))


if __name__ == "__main__":
    main()
