"""Writes one case: a Caffe network of independent layers, its weights, and its inputs with the right outputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
FOLDER = Path(__file__).parent / "cases"


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def delimited(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def stored_layer(name: str, kind: str, blobs: Sequence[Array]) -> bytes:
    """One `layer` of a binary NetParameter."""
    fields = delimited(1, name.encode()) + delimited(2, kind.encode())
    for blob in blobs:
        shape = delimited(1, b"".join(varint(extent) for extent in blob.shape))
        fields += delimited(7, delimited(5, blob.astype("<f4").tobytes()) + delimited(7, shape))
    return delimited(100, fields)


def declaration(name: str, value: Array) -> str:
    return f'input: "{name}" input_shape {{ dim: {list(value.shape)} }}\n'


def in_ssds_order(detections: Array) -> Array:
    """OpenCV lists an image's detections by score and fills up with zeros; SSD lists them by class first."""
    rows = sorted((row for row in detections[0, 0] if row[2] != 0), key=lambda row: (row[0], row[1], -row[2]))
    return np.array([[rows]])


class Case:
    """Collects layers. Each one's outputs are given, or else computed by OpenCV from that layer alone."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.text = ""
        self.weights = b""
        self.tensors: dict[str, Array] = {}
        self.generator = np.random.default_rng(list(name.encode()))

    def random(self, *shape: int) -> Array:
        return np.asarray(self.generator.standard_normal(shape), np.float32)

    def input(self, name: str, value: ArrayLike) -> Array:
        """Declares an input, and returns it in double precision."""
        self.tensors[name] = np.asarray(value, np.float32)
        self.text += declaration(name, self.tensors[name])
        return self.tensors[name].astype(np.float64)

    def layer(
        self,
        kind: str,
        bottoms: str,
        tops: str,
        fields: str = "",
        blobs: Sequence[Array] = (),
        expected: Sequence[ArrayLike] | None = None,
    ) -> None:
        name = (tops or kind).split()[0]
        links = [f'bottom: "{bottom}"' for bottom in bottoms.split()] + [f'top: "{top}"' for top in tops.split()]
        text = f'layer {{\n  name: "{name}" type: "{kind}" {" ".join(links)}\n'
        text += f"  {fields}\n}}\n" if fields else "}\n"
        weights = stored_layer(name, kind, blobs)
        self.text += text
        self.weights += weights if blobs else b""
        if expected is None:
            expected = self.opencv(text, weights, bottoms.split(), name)[: len(tops.split())]
            if kind == "DetectionOutput":
                expected = [in_ssds_order(np.asarray(expected[0]))]
        for top, value in zip(tops.split(), expected, strict=True):
            self.tensors[top] = np.asarray(value, np.float32)

    def opencv(self, text: str, weights: bytes, bottoms: list[str], name: str) -> Sequence[Array]:
        text = "".join(declaration(bottom, self.tensors[bottom]) for bottom in bottoms) + text
        net = cv2.dnn.readNetFromCaffe(np.frombuffer(text.encode(), np.uint8), np.frombuffer(weights, np.uint8))
        net.enableFusion(False)
        net.enableWinograd(False)
        for bottom in bottoms:
            net.setInput(self.tensors[bottom], bottom)
        return net.forwardAndRetrieve([name])[0]

    def write(self) -> None:
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{self.name}.prototxt").write_text(self.text)
        if self.weights:
            (FOLDER / f"{self.name}.caffemodel").write_bytes(self.weights)
        np.savez_compressed(FOLDER / f"{self.name}.npz", allow_pickle=False, **self.tensors)
