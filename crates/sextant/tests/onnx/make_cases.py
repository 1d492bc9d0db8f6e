"""Writes the small models of `cases.rs` into `cases`, from ONNX's textual syntax.

`expected.json` has ONNX Runtime's outputs for some of them.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

HERE = Path(__file__).parent / "cases"
CONV = """g (float[1,1,N] x) => (float[1,1,M] y) <float[1,1,3] w = {1,1,1}> {
    y = Conv<strides=[2], auto_pad="%s">(x, w) }"""
RESIZE = """g (float[1,N] x) => (float[1,4] y) <int64[2] sizes = {1,4}> {
    y = Resize<mode="linear", coordinate_transformation_mode="%s">(x, , , sizes) }"""
SOFTMAX = "g (float[1,2,3] x) => (float[1,2,3] y) { y = Softmax(x) }"
# A classifier with a batch of 1, whose scores `y` would change in a larger one.
MIXING = """g (float[1,3] x) => (float[1,3] y) <int64 zero = {0}, float[1,3] bias = {0, 0.3, -0.3}> { %s }"""
MIXTURES = {
    "mixing_mean": "m = ReduceMean<axes=[0]>(x) y = Add(x, m)",
    "mixing_softmax": "s = Softmax<axis=0>(x) y = Mul(x, s)",
    "mixing_sum": "y = CumSum(x, zero)",
    "mixing_product": "t = Transpose(x) p = MatMul(x, t) y = MatMul(p, x)",
    "mixing_size": "s = Shape(x) n = Gather(s, zero) f = Cast<to=1>(n) d = Div(x, f) y = Add(d, bias)",
}
SAMPLES = np.sin(np.arange(16 * 3, dtype=np.float64) ** 2).astype(np.float32).reshape(16, 1, 3)
MODELS = {
    "same_upper": (13, CONV % "SAME_UPPER"),
    "same_lower": (13, CONV % "SAME_LOWER"),
    "half_pixel": (13, RESIZE % "half_pixel"),
    "align_corners": (13, RESIZE % "align_corners"),
    "softmax11": (11, SOFTMAX),
    "softmax13": (13, SOFTMAX),
    "ceiling": (
        19,
        """g (float[1,1,N] x) => (float[1,1,M] y) {
        y = AveragePool<kernel_shape=[2], strides=[2], dilations=[2], ceil_mode=1, count_include_pad=1>(x) }""",
    ),
    "unsupported": (
        13,
        "g (float[2,2] x) => (float y) { a = Det(x) b = Det(x) c = com.example.Fold(a) y = Bernoulli(c) }",
    ),
    "cyclic": (13, "g (float[2] x) => (float[2] y) { a = Add(x, y) y = Relu(a) }"),
    "recursive": (
        13,
        """g (float[2] x) => (float[2] y) { y = own.F(x) }
        <domain: "own", opset_import: ["": 13]> F (a) => (b) { b = own.F(a) }""",
    ),
    "function": (
        13,
        """g (float[1,N] x) => (float[1,N] y) { y = own.F<slope=0.5>(h) h = own.F(x) }
        <domain: "own", opset_import: ["": 13]> F <slope: float = 0.25> (a) => (b) {
        b = LeakyRelu<alpha: float = @slope>(a) }""",
    ),
    # It doubles x while the sum is below 100, and then branches on the batch.
    "control": (
        16,
        """g (float[B,N] x) => (float[B,N] y) <float limit = {100}, int64[1] one = {1}, bool go = {1}> {
        grown = Loop(, go, x) <body = b (int64 i, bool c, float[B,N] v) => (bool more, float[B,N] w) {
            w = Add(v, v) total = ReduceSum<keepdims=0>(w) more = Less(total, limit) }>
        batch = Shape<end=1>(grown) single = Equal(batch, one)
        y = If(single) <then_branch = t () => (float[B,N] r) { r = Sub(grown, x) },
                        else_branch = e () => (float[B,N] r) { r = Neg(grown) }> }""",
    ),
    "endless": (
        16,
        """g (float[1] x) => (float[1] y) <bool go = {1}> {
        y = Loop(, go, x) <body = b (int64 i, bool c, float[1] v) => (bool c, float[1] v) {}> }""",
    ),
    "integers": (
        13,
        """g (int64[N] ids) => (int64[N] next, float[N] y) <int64 step = {16777217}, float[3] table = {5, 6, 7}> {
        next = Add(ids, step) y = Gather(table, ids) }""",
    ),
    # T5's buckets of distances, which start from log(0); and whole parts in the scheduler and on the host.
    "buckets": (
        17,
        """g (float[N] x) => (float[N] buckets, float[N] added, float[N] parts, float[N] positive)
        <int64 zero = {0}, int64 one = {1}, int64 near = {8}, float eight = {8}, float span = {2.7725887},
         float scale = {0.7}, float none = {0}> {
        n = Size(x) r = Range(zero, n, one) f = Cast<to=1>(r)
        a = Div(f, eight) l = Log(a) q = Div(l, span) m = Mul(q, eight) c = Cast<to=7>(m) far = Add(c, near)
        close = Less(r, near) b = Where(close, r, far) buckets = Cast<to=1>(b)
        s = Mul(f, scale) parts = Floor(s) added = Add(x, parts)
        lx = Log(x) cx = Cast<to=7>(lx) more = Add(cx, near) has = Greater(x, none) p = Where(has, more, zero)
        positive = Cast<to=1>(p) }""",
    ),
    "saturating": (
        17,
        "g (float[N] x) => (int32[N] wide, uint8[N] small) { wide = Cast<to=6>(x) small = Cast<to=2>(x) }",
    ),
    "quotient": (17, "g (int64[N] ids) => (int64[N] y) { y = Div(ids, ids) }"),
    "remainder": (17, "g (int64[N] ids) => (int64[N] y) { y = Mod(ids, ids) }"),
    "quantized": (17, "g (uint8[2] x) => (uint8[2] y) { y = com.microsoft.QLinearAdd(x, x) }"),
    "picking": (
        17,
        """g (float[1,1,H,W] x, float[1,2,2,2] grid) => (float[1,1,2,1] y) <int64[1] k = {1}> {
        sampled = GridSample(x, grid) positive = Relu(sampled) y, places = TopK(positive, k) }""",
    ),
} | {name: (17, MIXING % nodes) for name, nodes in MIXTURES.items()}


def parse(opset, text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]> {text}')


def external(location):
    model = parse(13, "g (float[1,12] x) => (float[1,12] y) { y = Add(x, w) }")
    weight = onnx.TensorProto(name="w", data_type=1, dims=[12], data_location=1)
    for key, value in {"location": location, "offset": "4"}.items():
        weight.external_data.add(key=key, value=value)
    model.graph.initializer.append(weight)
    return model


def nested(depth):
    model = parse(13, "g (bool x) => (float y) { y = Cast<to=1>(x) }")
    for _ in range(depth):
        inner = helper.make_graph(model.graph.node, "b", [], model.graph.output)
        other = helper.make_graph([], "e", [], model.graph.output, [numpy_helper.from_array(np.float32(0), "y")])
        model.graph.ClearField("node")
        model.graph.node.append(helper.make_node("If", ["x"], ["y"], then_branch=inner, else_branch=other))
    return model


def half():
    model = parse(17, "g (float16[N,3] x) => (float16[N,3] y) { h = Tanh(x) y = Gemm<transB=1>(h, w, b) }")
    for name, values in {"w": SAMPLES[1:4, 0], "b": SAMPLES[4, 0]}.items():
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float16), name))
    return model


def outputs(name, batches):
    """Each output's values for all the batches, end to end."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(HERE / f"{name}.onnx", options)
    results = zip(*(session.run(None, {"x": x}) for x in batches), strict=True)
    return {port.name: np.ravel(parts).tolist() for port, parts in zip(session.get_outputs(), results, strict=True)}


def main():
    HERE.mkdir(exist_ok=True)
    models = {name: parse(*row) for name, row in MODELS.items()}
    models |= {"external": external("external.bin"), "escaping": external("../main.rs"), "deep": nested(32)}
    models["half"] = half()
    for name, model in models.items():
        (HERE / f"{name}.onnx").write_bytes(model.SerializeToString())
    np.arange(-1, 12, dtype="<f4").tofile(HERE / "external.bin")
    expected = {name: outputs(name, SAMPLES) for name in MIXTURES}
    expected["buckets"] = outputs("buckets", [np.arange(130, dtype=np.float32)])
    expected["half"] = outputs("half", SAMPLES.astype(np.float16))
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
