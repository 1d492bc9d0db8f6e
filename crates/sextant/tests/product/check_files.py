"""Holds the files that `sextant convert` writes against OpenCV and Python's safetensors.

    python check_files.py SEXTANT MODELS

Each `.prototxt` in the folder MODELS that has a `.caffemodel` of its name goes through `.sextant` to the other formats.
"""

import json
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file


def opencv(prototxt: Path, weights: Path, shape: list[int]) -> NDArray[Any]:
    net = cv2.dnn.readNetFromCaffe(str(prototxt), str(weights))
    net.setInput(np.random.default_rng(0).uniform(0, 1, shape).astype(np.float32))
    return net.forward()


def check(binary: str, prototxt: Path, folder: Path) -> None:
    whole, tensors, blobs = (folder / f"model.{ending}" for ending in ("sextant", "safetensors", "caffemodel"))
    for source, output in (prototxt, whole), (whole, tensors), (whole, blobs):
        subprocess.run([binary, "convert", "-q", source, output], check=True)

    with safe_open(whole, "np") as file:
        metadata, plain = file.metadata(), load_file(tensors)
        assert sorted(file.keys()) == sorted(plain)
        assert all(np.array_equal(file.get_tensor(name), plain[name]) for name in plain)
    content = whole.read_bytes()
    assert metadata["sextant.checksum"] == f"{zlib.crc32(content[:45] + b'00000000' + content[53:]):08x}"

    shape = json.loads(metadata["sextant.model"])["inputs"][0]["shape"]
    found, expected = (opencv(prototxt, weights, shape) for weights in (blobs, prototxt.with_suffix(".caffemodel")))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6 * np.abs(expected).max())
    print(f"{prototxt.stem}: {len(plain)} tensors agree")


def main() -> None:
    binary, models = sys.argv[1:]
    for weights in sorted(Path(models).glob("*.caffemodel")):
        with tempfile.TemporaryDirectory() as folder:
            check(binary, weights.with_suffix(".prototxt"), Path(folder))


if __name__ == "__main__":
    main()
