"""Writes the folder `snapshot`: a network, its weights and Adam's state as Python's protobuf encodes them, and what
OpenCV computes with those weights."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from numpy.typing import NDArray

FOLDER = Path(__file__).parent / "snapshot"

# For each field of caffe.proto that is needed: its number, its type, and whether it repeats.
MESSAGES = {
    "Shape": {"dim": (1, "int64", True)},
    "Blob": {"data": (5, "float", True), "shape": (7, "Shape", False), "double_data": (8, "double", True)},
    "Layer": {
        "name": (1, "string", False),
        "type": (2, "string", False),
        "bottom": (3, "string", True),
        "top": (4, "string", True),
        "blobs": (7, "Blob", True),
    },
    "Net": {"name": (1, "string", False), "layer": (100, "Layer", True)},
    "State": {
        "iter": (1, "int32", False),
        "learned_net": (2, "string", False),
        "history": (3, "Blob", True),
        "current_step": (4, "int32", False),
    },
}


def message_classes() -> dict[str, Any]:
    file, kinds = descriptor_pb2.FileDescriptorProto(name="snapshot.proto"), descriptor_pb2.FieldDescriptorProto
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind, repeats) in fields.items():
            label = kinds.LABEL_REPEATED if repeats else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
                field.options.packed = repeats and kind != "string"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in MESSAGES}


CLASSES = message_classes()
GENERATOR = np.random.default_rng(4)


def random(*shape: int) -> NDArray[Any]:
    return np.asarray(GENERATOR.uniform(-1, 1, shape), np.float32)


def blob(values: NDArray[Any]) -> Any:
    message = CLASSES["Blob"](data=values.astype(np.float32).ravel().tolist())
    if values.ndim:
        message.shape.dim.extend(values.shape)
    if values.dtype == np.float64:
        message.double_data.extend(values.ravel().tolist())
    return message


def main() -> None:
    shared, factor = random(3, 3, 1, 1), np.array([37.7], np.float32)
    sums = [statistic.astype(np.float64) * float(factor[0]) for statistic in (random(3), random(3) + np.float32(2))]
    convolution = "convolution_param { num_output: 3 kernel_size: 1 }"
    layers = [
        ("first", "Convolution", f'param {{ name: "w" }} param {{ lr_mult: 0 }} {convolution}', [shared, random(3)]),
        ("norm", "BatchNorm", "", [*sums, factor]),
        ("scale", "Scale", "scale_param { bias_term: true }", [random(3), random(3)]),
        ("leak", "PReLU", "prelu_param { channel_shared: true }", [random()]),
        ("second", "Convolution", f'param {{ name: "w" }} {convolution}', [shared, random(3)]),
        ("y", "InnerProduct", "inner_product_param { num_output: 5 }", [random(5, 24), random(5)]),
    ]
    text, bottom = 'name: "snapshot"\ninput: "x" input_shape { dim: [1, 3, 2, 4] }\n', "x"
    net, learnable = CLASSES["Net"](name="snapshot"), []
    for name, kind, fields, blobs in layers:
        text += f'layer {{ name: "{name}" type: "{kind}" bottom: "{bottom}" top: "{name}" {fields} }}\n'
        net.layer.add(name=name, type=kind, bottom=[bottom], top=[name], blobs=map(blob, blobs))
        learnable += [(kind, one) for one in blobs if not (name == "second" and one is shared)]
        bottom = name

    # Each blob of history is filled with its own position, so that a test can tell which it got.
    state = CLASSES["State"](iter=1234, learned_net="elsewhere/net.caffemodel", current_step=2)
    for position, (kind, one) in enumerate(learnable * 2):
        state.history.append(blob(np.full(one.shape, 0 if kind == "BatchNorm" else position, np.float32)))

    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "net.prototxt").write_text(text)
    (FOLDER / "net.caffemodel").write_bytes(net.SerializeToString())
    (FOLDER / "net.solverstate").write_bytes(state.SerializeToString())
    opencv = cv2.dnn.readNetFromCaffe(str(FOLDER / "net.prototxt"), str(FOLDER / "net.caffemodel"))
    x = random(1, 3, 2, 4)
    opencv.setInput(x)
    np.savez_compressed(FOLDER / "net.npz", x=x, y=opencv.forward())


if __name__ == "__main__":
    main()
