"""ONNX models that tests write for themselves, as bytes."""

import numpy as np
from conftest import require

WEIGHT = np.arange(12, dtype=np.float32).reshape(3, 4) / 4 - 1


def written(nodes, inputs, outputs, stored=None, **header):
    """A node is (operator, inputs, outputs) with any attributes, and a port is (name, ONNX's type, shape)."""
    onnx = require("onnx")
    helper = onnx.helper

    def ports(listed):
        return [helper.make_tensor_value_info(name, getattr(onnx.TensorProto, of), shape) for name, of, shape in listed]

    nodes = [helper.make_node(*node[:3], **dict(*node[3:])) for node in nodes]
    stored = [onnx.numpy_helper.from_array(value, name) for name, value in (stored or {}).items()]
    graph = helper.make_graph(nodes, "small", ports(inputs), ports(outputs), stored, doc_string="of the graph")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, **header)
    helper.set_model_props(model, {"character": "a\nb", "größe": "7"})
    return model.SerializeToString()


def identity(element="FLOAT"):
    """From `x` of any shape to `y`."""
    return written([("Identity", ["x"], ["y"])], [("x", element, None)], [("y", element, None)])


def dense(**header):
    """`product` = x @ WEIGHT; `sum` = product + offset; `active` = relu(sum). The outputs are out of sorted order."""
    nodes = [
        ("MatMul", ["x", "w"], ["product"]),
        ("Add", ["product", "offset"], ["sum"]),
        ("Relu", ["sum"], ["active"]),
    ]
    inputs = [("x", "FLOAT", ["batch", 3]), ("offset", "FLOAT", [None, 4])]
    outputs = [("sum", "FLOAT", ["batch", 4]), ("active", "FLOAT", ["batch", 4])]
    return written(nodes, inputs, outputs, {"w": WEIGHT}, **header)


def endless():
    """Products of `x` with itself, which at 3000 x 3000 take the reference many minutes."""
    nodes = [("MatMul", [f"x{step or ''}", "x"], [f"x{step + 1}"]) for step in range(40)]
    return written(nodes, [("x", "FLOAT", ["n", "n"])], [("x40", "FLOAT", ["n", "n"])])
