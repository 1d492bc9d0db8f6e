"""Writes the node tests of the `onnx` package whose values are plain arrays: make_node_tests.py FOLDER.

Each is NAME.onnx and NAME.npz, which has `in/NAME` and `out/NAME`. cases.json lists each one's name, its rtol, and its
outputs' types.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from onnx.backend.test.case.node import collect_testcases

TYPES = {"float": "f", "uint": "u", "int": "i"}
# Its stored output counts what `ceil_mode` adds as padding, which is only `pads`. `cases.rs` checks that.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def type_name(array):
    name = array.dtype.name
    kind = name.rstrip("0123456789")
    return TYPES.get(kind, kind) + name[len(kind) :]


def is_plain(value):
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biuf"


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    cases = []
    for case in collect_testcases(None):
        inputs, outputs = case.data_sets[0]
        if case.name in DISPUTED or not all(map(is_plain, [*inputs, *outputs])):
            continue
        graph = case.model.graph
        given = {f"in/{port.name}": np.asarray(value) for port, value in zip(graph.input, inputs, strict=False)}
        expected = {port.name: np.asarray(value) for port, value in zip(graph.output, outputs, strict=False)}
        arrays = given | {f"out/{name}": value for name, value in expected.items()}
        np.savez(folder / f"{case.name}.npz", **arrays)
        (folder / f"{case.name}.onnx").write_bytes(case.model.SerializeToString())
        cases.append({"name": case.name, "rtol": case.rtol, "types": {k: type_name(v) for k, v in expected.items()}})
    (folder / "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
