"""Makes the folder `cases`. Needs NumPy, PyTorch and OpenCV 4.

A layer with no `expected` is computed by OpenCV. Where OpenCV lacks a layer or a field, or departs from Caffe, the
answer is written here from Caffe's definition.
"""

from typing import Any

import numpy as np
import torch
from case_writer import Array, Case
from torch.nn import functional


def by_torch(function: str, *arrays: Array, **options: Any) -> list[Array]:
    result = getattr(functional, function)(*(torch.tensor(array).double() for array in arrays), **options)
    return [part.numpy() for part in (result if isinstance(result, tuple) else [result])]


def activations(case: Case) -> None:
    x = case.input("x", case.random(2, 3, 4, 5) * 2)
    positive = case.input("positive", np.abs(case.random(2, 7)) + 0.1)
    huge = case.input("huge", [[-200, -90, -1, 0, 1, 90, 200]])
    case.layer("AbsVal", "x", "abs")
    case.layer("BNLL", "x", "bnll")
    case.layer("BNLL", "huge", "bnll_huge", expected=[np.logaddexp(0, huge)])
    case.layer("Clip", "x", "clip", "clip_param { min: -0.5 max: 1.5 }", expected=[x.clip(-0.5, 1.5)])
    case.layer("Dropout", "x", "dropout", "dropout_param { dropout_ratio: 0.3 }")
    case.layer("ELU", "x", "elu")
    case.layer("ELU", "x", "elu_alpha", "elu_param { alpha: 0.3 }")
    case.layer("Exp", "x", "exp")
    case.layer("Exp", "x", "exp_base", "exp_param { base: 2 scale: 0.5 shift: -1 }")
    case.layer("Log", "positive", "log", expected=[np.log(positive)])
    fields = "log_param { base: 10 scale: 2 shift: 1 }"
    case.layer("Log", "positive", "log_base", fields, expected=[np.log10(2 * positive + 1)])
    case.layer("Power", "x", "linear", "power_param { scale: -2 shift: 1 }")
    case.layer("Power", "x", "square", "power_param { power: 2 shift: 1 }")
    case.layer("Power", "x", "cube", "power_param { power: 3 }")
    case.layer("Power", "positive", "root", "power_param { power: -0.5 scale: 3 }")
    case.layer("PReLU", "x", "prelu", blobs=[case.random(3)])
    slope = case.random()
    fields = "prelu_param { channel_shared: true }"
    case.layer("PReLU", "x", "prelu_shared", fields, [slope], [np.where(x > 0, x, x * slope)])
    case.layer("ReLU", "x", "relu")
    case.layer("ReLU", "x", "leaky", "relu_param { negative_slope: 0.1 }")
    case.layer("Sigmoid", "x", "sigmoid")
    case.layer("Sigmoid", "huge", "sigmoid_huge")
    case.layer("Softmax", "x", "softmax")
    case.layer("Softmax", "x", "softmax_last", "softmax_param { axis: -1 }")
    case.layer("Softmax", "huge", "softmax_huge")
    case.layer("Swish", "x", "swish", "swish_param { beta: 1.5 }", expected=[x / (1 + np.exp(-1.5 * x))])
    case.layer("TanH", "x", "tanh")
    case.layer("Threshold", "huge", "threshold", "threshold_param { threshold: 1 }", expected=[huge > 1])


def filters(case: Case, kind: str, bottom: str, top: str, fields: str, shape: list[int], **torch_form: Any) -> None:
    """A convolution or its transpose; with `torch_form`, PyTorch gives the answer."""
    outputs = shape[0] if kind == "Convolution" else shape[1] * torch_form.get("groups", 1)
    blobs = [case.random(*shape)] + ([] if "bias_term: false" in fields else [case.random(outputs)])
    function = f"{'conv' if kind == 'Convolution' else 'conv_transpose'}{len(shape) - 2}d"
    expected = by_torch(function, case.tensors[bottom], *blobs, **torch_form) if torch_form else None
    case.layer(kind, bottom, top, f"convolution_param {{ num_output: {outputs} {fields} }}", blobs, expected)


def convolution(case: Case) -> None:
    x = case.input("x", case.random(2, 4, 7, 6))
    line, volume = case.input("line", case.random(2, 4, 9)), case.input("volume", case.random(2, 2, 5, 4, 3))
    for top, fields, shape in [
        ("plain", "kernel_size: 3", [5, 4, 3, 3]),
        ("point", "kernel_size: 1 stride: 2 bias_term: false", [3, 4, 1, 1]),
        ("grouped", "kernel_size: 3 stride: 2 pad: 1 group: 2", [6, 2, 3, 3]),
        ("depthwise", "kernel_size: 3 pad: 1 group: 4", [4, 1, 3, 3]),
        ("dilated", "kernel_size: 3 dilation: 2 pad: 1", [3, 4, 3, 3]),
        ("oblong", "kernel_h: 1 kernel_w: 4 stride_h: 3 stride_w: 2 pad_h: 0 pad_w: 2", [3, 4, 1, 4]),
        ("listed", "kernel_size: [3, 2] stride: [2, 1] pad: [1, 0] dilation: [1, 3]", [3, 4, 3, 2]),
    ]:
        filters(case, "Convolution", "x", top, fields, shape)
    filters(case, "Convolution", "line", "one_axis", "kernel_size: 3 stride: 2 pad: 1", [3, 4, 3], stride=2, padding=1)
    fields = "kernel_size: [3, 2, 1] stride: [2, 1, 2] pad: 1 group: 2"
    filters(case, "Convolution", "volume", "three_axes", fields, [4, 1, 3, 2, 1], stride=(2, 1, 2), padding=1, groups=2)

    blobs = [case.random(3, 5, 2, 2), case.random(3)]
    folded = by_torch("conv2d", volume.reshape(4, 5, 4, 3), *blobs)[0].reshape(2, 2, 3, 3, 2)
    fields = "convolution_param { num_output: 3 kernel_size: 2 axis: 2 }"
    case.layer("Convolution", "volume", "later_axis", fields, blobs, [folded])
    other, blobs = case.input("other", case.random(*line.shape)), [case.random(3, 4, 2), case.random(3)]
    both = [by_torch("conv1d", each, *blobs)[0] for each in (line, other)]
    fields = "convolution_param { num_output: 3 kernel_size: 2 }"
    case.layer("Convolution", "line other", "first second", fields, blobs, both)

    columns = by_torch("unfold", x, kernel_size=(3, 2), stride=2, padding=(1, 0), dilation=(1, 2))[0]
    fields = "convolution_param { kernel_size: [3, 2] stride: 2 pad_h: 1 dilation: [1, 2] }"
    case.layer("Im2col", "x", "columns", fields, expected=[columns.reshape(2, 24, 4, 2)])


def deconvolution(case: Case) -> None:
    case.input("x", case.random(2, 4, 3, 5))
    case.input("line", case.random(2, 3, 5))
    case.input("volume", case.random(1, 2, 3, 2, 4))
    kind = "Deconvolution"
    filters(case, kind, "x", "doubled", "kernel_size: 4 stride: 2 pad: 1", [4, 3, 4, 4])
    filters(case, kind, "x", "odd", "kernel_size: 3 stride: 2 bias_term: false", [4, 1, 3, 3])
    filters(case, kind, "x", "unit_stride", "kernel_size: 3 pad: 1", [4, 2, 3, 3])
    filters(
        case, kind, "x", "oblong", "kernel_h: 2 kernel_w: 5 stride_h: 1 stride_w: 3 pad_h: 0 pad_w: 2", [4, 2, 2, 5]
    )
    filters(case, kind, "x", "gaps", "kernel_size: 2 stride: 3", [4, 1, 2, 2], stride=3)
    filters(
        case,
        kind,
        "x",
        "grouped",
        "kernel_size: 3 stride: 2 pad: 1 group: 2",
        [4, 3, 3, 3],
        stride=2,
        padding=1,
        groups=2,
    )
    filters(
        case,
        kind,
        "x",
        "dilated",
        "kernel_size: 3 stride: 2 dilation: 3 pad: 2",
        [4, 1, 3, 3],
        stride=2,
        padding=2,
        dilation=3,
    )
    filters(case, kind, "line", "wide_pad", "kernel_size: 2 stride: 3 pad: 4", [3, 2, 2], stride=3, padding=4)
    filters(
        case,
        kind,
        "volume",
        "three_axes",
        "kernel_size: [2, 3, 1] stride: [2, 2, 1]",
        [2, 3, 2, 3, 1],
        stride=(2, 2, 1),
    )


def pyramid(x: Array, levels: int, function: str) -> Array:
    parts = []
    for cells in 2 ** np.arange(levels):
        kernel = [int(-(-extent // cells)) for extent in x.shape[2:]]
        pad = [int(size * cells - extent + 1) // 2 for size, extent in zip(kernel, x.shape[2:], strict=True)]
        parts.append(by_torch(function, x, kernel_size=kernel, padding=pad, ceil_mode=True)[0].reshape(len(x), -1))
    return np.concatenate(parts, 1)


def pooling(case: Case) -> None:
    x = case.input("x", case.random(2, 3, 7, 10))
    for method in ("MAX", "AVE"):
        for top, fields in [
            ("rounded_up", "kernel_size: 3 stride: 2"),
            ("padded", "kernel_size: 3 stride: 2 pad: 1"),
            ("last_dropped", "kernel_size: 2 stride: 2 pad: 1"),
            ("oblong", "kernel_h: 2 kernel_w: 5 stride_h: 1 stride_w: 3 pad_h: 0 pad_w: 2"),
            ("global", "global_pooling: true"),
            ("whole", "kernel_h: 7 kernel_w: 10"),
        ]:
            case.layer("Pooling", "x", f"{method.lower()}_{top}", f"pooling_param {{ pool: {method} {fields} }}")
    fields = "pooling_param { pool: AVE kernel_size: 11 stride: 5 }"
    case.layer("Pooling", "x", "overhanging", fields, expected=[x.mean((2, 3), keepdims=True)])
    case.layer("Pooling", "x", "empty_last", "pooling_param { kernel_size: 1 stride: 2 }")
    fields = "pooling_param { kernel_size: 3 stride: 2 round_mode: FLOOR }"
    case.layer("Pooling", "x", "floor", fields, expected=by_torch("max_pool2d", x, kernel_size=3, stride=2))

    tied = case.input("tied", np.round(case.random(2, 3, 5, 6)).clip(0))
    both = by_torch("max_pool2d", tied, kernel_size=3, stride=2, padding=1, ceil_mode=True, return_indices=True)
    case.layer("Pooling", "tied", "best mask", "pooling_param { kernel_size: 3 stride: 2 pad: 1 }", expected=both)
    sums, squares = (by_torch("avg_pool2d", tied**power, kernel_size=2, ceil_mode=True)[0] for power in (1, 2))
    fields = "pooling_param { pool: STOCHASTIC kernel_size: 2 stride: 2 }"
    case.layer("Pooling", "tied", "stochastic", fields, expected=[squares / np.where(sums > 0, sums, 1)])

    case.layer("SPP", "x", "pyramid", "spp_param { pyramid_height: 3 }", expected=[pyramid(x, 3, "max_pool2d")])
    fields = "spp_param { pyramid_height: 2 pool: AVE }"
    case.layer("SPP", "x", "pyramid_mean", fields, expected=[pyramid(x, 2, "avg_pool2d")])
    case.layer("SPP", "x", "apex", "spp_param { pyramid_height: 1 }", expected=[x.max((2, 3), keepdims=True)])


def normalization(case: Case) -> None:
    x = case.input("x", case.random(2, 6, 3, 5) * 3 + 1)
    statistics = [case.random(6), np.abs(case.random(6)), np.array([2.5])]
    case.layer("BatchNorm", "x", "running", "batch_norm_param { eps: 0.01 }", statistics)
    own = (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(x.var((0, 2, 3), keepdims=True) + 1e-5)
    case.layer("BatchNorm", "x", "batch", "batch_norm_param { use_global_stats: false }", statistics, [own])
    case.layer("LRN", "x", "across", "lrn_param { local_size: 3 alpha: 0.5 beta: 0.6 }")
    case.layer("LRN", "x", "within", "lrn_param { local_size: 3 alpha: 0.5 k: 7 norm_region: WITHIN_CHANNEL }")
    case.layer(
        "LRN", "x", "offset", "lrn_param { k: 2 }", expected=by_torch("local_response_norm", x, size=5, alpha=1, k=2)
    )
    case.layer("MVN", "x", "mvn")
    case.layer("MVN", "x", "mvn_mean", "mvn_param { normalize_variance: false across_channels: true }")
    wide = (x - x.mean((2, 3), keepdims=True)) / (x.std((2, 3), keepdims=True) + 0.5)
    case.layer("MVN", "x", "mvn_eps", "mvn_param { eps: 0.5 }", expected=[wide])
    case.layer("Normalize", "x", "whole_length", blobs=[case.random(1)])
    case.layer(
        "Normalize", "x", "length", "norm_param { across_spatial: false channel_shared: false }", [case.random(6)]
    )


def arithmetic(case: Case) -> None:
    x, _, _ = (case.input(name, case.random(2, 3, 4, 5)) for name in "xyz")
    gate, number = case.input("gate", case.random(2, 3)), case.input("number", case.random())
    case.layer("Eltwise", "x y", "sum")
    case.layer("Eltwise", "x y z", "weighted", "eltwise_param { coeff: [1, -1, 0.5] }")
    case.layer("Eltwise", "x y z", "product", "eltwise_param { operation: PROD }")
    case.layer("Eltwise", "x y z", "largest", "eltwise_param { operation: MAX }")
    case.layer("Scale", "x", "scale", "scale_param { bias_term: true }", [case.random(3), case.random(3)])
    plane, shift, each = case.random(4, 5), case.random(2, 3), gate[..., None, None]
    case.layer("Scale", "x", "scale_rest", "scale_param { axis: 2 num_axes: -1 }", [plane], [x * plane])
    case.layer("Scale", "x", "scale_all", "scale_param { num_axes: 0 }", [number], [x * number])
    case.layer("Scale", "x gate", "gated", "scale_param { axis: 0 }")
    fields = "scale_param { axis: 0 bias_term: true }"
    case.layer("Scale", "x gate", "gated_shifted", fields, [shift], [x * each + shift[..., None, None]])
    case.layer("Scale", "x number", "times_number", expected=[x * number])
    case.layer("Bias", "x", "bias", "bias_param { axis: -2 num_axes: 2 }", [plane], [x + plane])
    case.layer("Bias", "x gate", "bias_given", "bias_param { axis: 0 }", expected=[x + each])
    for operation, axis, expected in [
        ("SUM", 0, x.sum()),
        ("ASUM", 1, np.abs(x).sum((1, 2, 3))),
        ("SUMSQ", -1, (x * x).sum(3)),
        ("MEAN", 2, x.mean((2, 3))),
    ]:
        fields = f"reduction_param {{ operation: {operation} axis: {axis} coeff: -2 }}"
        case.layer("Reduction", "x", operation.lower() + "_reduced", fields, expected=[-2 * expected])


def matrices(case: Case) -> None:
    x, words = case.input("x", case.random(2, 3, 4, 5)), case.input("words", [[0, 6, 2], [2, 2, 5]]).astype(int)
    case.layer(
        "InnerProduct", "x", "dense", "inner_product_param { num_output: 7 }", [case.random(7, 60), case.random(7)]
    )
    fields = "inner_product_param { num_output: 7 axis: 2 bias_term: false }"
    case.layer("InnerProduct", "x", "dense_later", fields, [case.random(7, 20)])
    weight, bias = case.random(5, 6), case.random(6)
    fields = "inner_product_param { num_output: 6 axis: -1 transpose: true }"
    case.layer("InnerProduct", "x", "transposed", fields, [weight, bias], [x @ weight + bias])
    table, bias = case.random(7, 4), case.random(4)
    case.layer(
        "Embed", "words", "embedded", "embed_param { input_dim: 7 num_output: 4 }", [table, bias], [table[words] + bias]
    )
    case.layer("Parameter", "", "table", "parameter_param { shape { dim: [7, 4] } }", [table], [table])


def layout(case: Case) -> None:
    x = case.input("x", case.random(2, 6, 4, 5))
    case.input("small", case.random(2, 3, 2, 3))
    case.input("narrow", case.random(2, 6, 4, 1))
    case.layer("Concat", "x narrow", "joined", "concat_param { axis: -1 }")
    case.layer("Concat", "x x", "stacked", "concat_param { concat_dim: 0 }", expected=[np.concatenate([x, x])])
    case.layer("Crop", "x small", "cropped", "crop_param { axis: 2 offset: 1 }")
    case.layer("Crop", "x small", "cropped_each", "crop_param { axis: 1 offset: [3, 0, 2] }")
    case.layer("Flatten", "x", "flat")
    case.layer("Flatten", "x", "flat_middle", "flatten_param { axis: 1 end_axis: -2 }")
    case.layer("Permute", "x", "permuted", "permute_param { order: [0, 2, 3, 1] }")
    case.layer("Permute", "x", "permuted_some", "permute_param { order: 2 }", expected=[x.transpose(2, 0, 1, 3)])
    case.layer("Reshape", "x", "reshaped", "reshape_param { shape { dim: [0, -1, 3] } }")
    case.layer("Reshape", "x", "reshaped_part", "reshape_param { shape { dim: [2, 3] } axis: 1 num_axes: 1 }")
    fields = "reshape_param { shape { dim: 1 } axis: -1 }"
    case.layer("Reshape", "x", "appended", fields, expected=[x[..., None]])
    case.layer("Slice", "x", "third_1 third_2 third_3", expected=np.split(x, 3, 1))
    case.layer("Slice", "x", "left middle right", "slice_param { axis: 3 slice_point: [1, 3] }")
    case.layer("Slice", "x", "sample_1 sample_2", "slice_param { slice_dim: 0 }", expected=np.split(x, 2))
    case.layer("Split", "x", "copy_1 copy_2", expected=[x, x])
    case.layer("Silence", "copy_2", "", expected=[])
    case.layer("Tile", "x", "tiled", "tile_param { axis: 2 tiles: 3 }", expected=[np.tile(x, (1, 1, 3, 1))])
    fields = "dummy_data_param { shape { dim: [2, 3] } data_filler { value: 1.5 } data_filler { type: 'constant' } }"
    case.layer("DummyData", "", "filled zeros", fields, expected=[np.full((2, 3), 1.5), np.zeros((2, 3))])


def selection(case: Case) -> None:
    x = case.input("x", np.round(case.random(4, 5, 2, 3) * 2))
    rows = x.reshape(4, 1, 30, 1)
    # Caffe sorts pairs of value and index in falling order.
    along, overall = np.flip(x.argsort(1, kind="stable"), 1), np.flip(rows.argsort(2, kind="stable"), 2)
    for count in (1, 3):
        best, top = along[:, :count], overall[:, :, :count]
        for name, fields, expected in [
            ("index", "", top),
            ("pair", "out_max_val: true", np.concatenate([top, np.take_along_axis(rows, top, 2)], 1)),
            ("class", "axis: 1", best),
            ("value", "axis: -3 out_max_val: true", np.take_along_axis(x, best, 1)),
        ]:
            case.layer(
                "ArgMax", "x", f"{name}_{count}", f"argmax_param {{ top_k: {count} {fields} }}", expected=[expected]
            )
    order = case.input("order", [3, 0, 0, 2, 3]).astype(int)
    case.layer("BatchReindex", "x order", "reindexed", expected=[x[order]])


def filtering(case: Case) -> None:
    x, labels = case.input("x", case.random(5, 3, 2)), case.input("labels", [4, 3, 2, 1, 0])
    kept = case.input("keep", [[0], [1], [0], [-2], [1]])[:, 0] != 0
    case.input("none", np.zeros(5))
    case.layer("Filter", "x labels keep", "kept kept_labels", expected=[x[kept], labels[kept]])
    case.layer("Reduction", "kept", "kept_mean", "reduction_param { operation: MEAN }", expected=[x[kept].mean()])
    case.layer("Filter", "x none", "nothing", expected=[x[:0]])


def losses(case: Case) -> None:
    x = case.input("x", case.random(3, 4, 2))
    labels = case.input("labels", [[0, 3], [1, 1], [2, 0]]).astype(int)
    case.input("some", np.where(labels == 1, 255, labels))
    counted, probabilities = labels != 1, by_torch("softmax", x, dim=1)[0]
    each = -np.log(np.take_along_axis(probabilities, labels[:, None], 1))[:, 0]
    case.layer("SoftmaxWithLoss", "x labels", "softmax probabilities", expected=[each.mean(), probabilities])
    for fields, divisor in [("", 4), ("normalization: FULL", 6), ("normalize: false", 3), ("normalization: NONE", 1)]:
        fields = f"loss_param {{ ignore_label: 255 {fields} }}"
        case.layer("SoftmaxWithLoss", "x some", f"over_{divisor}", fields, expected=[each[counted].sum() / divisor])
    gains = case.input("gains", np.abs(case.random(4, 4)))
    infogain = -(gains[labels].transpose(0, 2, 1) * np.log(probabilities)).sum() / 6
    case.layer("InfogainLoss", "x labels gains", "infogain", expected=[infogain])

    rank = (x > np.take_along_axis(x, labels[:, None], 1)).sum(1)
    by_class = [(rank < 2)[labels == label].mean() if label != 1 else 0 for label in range(4)]
    case.layer("Accuracy", "x labels", "accuracy", expected=[(rank < 1).mean()])
    fields = "accuracy_param { top_k: 2 ignore_label: 255 }"
    case.layer("Accuracy", "x some", "top_2 by_class", fields, expected=[(rank < 2)[counted].mean(), by_class])

    a, b = (case.input(name, np.abs(case.random(3, 5)) / 2) for name in "ab")
    classes, alike = case.input("classes", [4, 0, 2]).astype(int), case.input("alike", [0, 1, 0]) != 0
    squares, gaps = ((a - b) ** 2).sum(1), (1 + a * (1 - 2 * np.eye(5)[classes])).clip(0)
    case.layer("MultinomialLogisticLoss", "a classes", "logistic", expected=[-np.log(a[range(3), classes]).mean()])
    case.layer("HingeLoss", "a classes", "hinge", expected=[gaps.sum() / 3])
    case.layer("HingeLoss", "a classes", "hinge_2", "hinge_loss_param { norm: L2 }", expected=[(gaps**2).sum() / 3])
    case.layer("EuclideanLoss", "a b", "euclidean", expected=[squares.mean() / 2])
    for legacy, apart in [("false", (3 - np.sqrt(squares)).clip(0) ** 2), ("true", (3 - squares).clip(0))]:
        fields = f"contrastive_loss_param {{ margin: 3 legacy_version: {legacy} }}"
        expected = np.where(alike, squares, apart).mean() / 2
        case.layer("ContrastiveLoss", "a b alike", f"contrastive_{legacy}", fields, expected=[expected])
    targets = case.input("targets", case.generator.choice([-1, 0, 0.25, 1], x.shape))
    entropy = by_torch("binary_cross_entropy_with_logits", x, targets, reduction="none")[0][targets >= 0]
    for top, fields, expected in [
        ("sigmoid", "", entropy.sum() / 3),
        ("valid", "normalization: VALID", entropy.mean()),
    ]:
        fields = f"loss_param {{ ignore_label: -1 {fields} }}"
        case.layer("SigmoidCrossEntropyLoss", "x targets", top, fields, expected=[expected])


def detection(case: Case) -> None:
    case.input("features", np.zeros((2, 1, 2, 3)))
    case.input("image", np.zeros((2, 1, 20, 36)))
    for top, fields in [
        ("priors", "min_size: 9 max_size: 16 aspect_ratio: 2 flip: true clip: false variance: [0.1, 0.1, 0.2, 0.2]"),
        ("several", "min_size: [4, 11] max_size: [9, 30] aspect_ratio: [2, 3] flip: false clip: true variance: 0.3"),
        ("stepped", "min_size: 5 flip: true clip: false variance: 0.1 step_h: 8 step_w: 6 offset: 0.25"),
    ]:
        case.layer("PriorBox", "features image", top, f"prior_box_param {{ {fields} }}")
    centres = np.array([[x, y] for y in (10, 30) for x in (10, 30, 50)])
    corners = (np.concatenate([centres - 3, centres + 3], 1) / [60, 40, 60, 40]).ravel()
    fields = "prior_box_param { min_size: 6 img_h: 40 img_w: 60 }"
    case.layer("PriorBox", "features image", "stated", fields, expected=[[[corners, np.full(24, 0.1)]]])

    case.input("offsets", case.random(2, 24 * 4) / 2)
    case.input("class_offsets", case.random(2, 24 * 3 * 4) / 2)
    case.input("scores", by_torch("softmax", case.random(2, 24, 3), dim=2)[0].reshape(2, -1))
    stated = "num_classes: 3 confidence_threshold: 0.3 nms_param { nms_threshold: 0.35 top_k: 9 }"
    for top, offsets, fields in [
        ("centred", "offsets", "code_type: CENTER_SIZE background_label_id: 0 share_location: true keep_top_k: 50"),
        ("few", "offsets", "code_type: CORNER background_label_id: 1 share_location: true keep_top_k: 4 clip: true"),
        (
            "per_class",
            "class_offsets",
            "code_type: CENTER_SIZE background_label_id: -1 share_location: false keep_top_k: 50",
        ),
    ]:
        case.layer(
            "DetectionOutput", f"{offsets} scores priors", top, f"detection_output_param {{ {stated} {fields} }}"
        )
    fields = "detection_output_param { num_classes: 3 confidence_threshold: 1 }"
    case.layer(
        "DetectionOutput", "offsets scores priors", "nobody", fields, expected=[[[[[0] + [-1] * 6, [1] + [-1] * 6]]]]
    )


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def lstm_unit(cell: Array, sums: Array, cont: Array) -> list[Array]:
    i, f, o, g = np.split(sums, 4, -1)
    cell = cont[..., None] * sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
    return [cell, sigmoid(o) * np.tanh(cell)]


def unrolled(case: Case, kind: str, bottoms: str, tops: str, units: int) -> None:
    """The net that Caffe unrolls an LSTM or an RNN into, with the blobs in the order that it first uses them."""
    x, cont, *others = (case.tensors[bottom].astype(np.float64) for bottom in bottoms.split())
    exposed, rows = len(tops.split()) - 1, units * (4 if kind == "LSTM" else 1)
    static, initial = others[: len(others) - exposed], others[len(others) - exposed :]
    h, c = (initial + [np.zeros((1, x.shape[1], units))] * 2)[:2]
    blobs = [case.random(rows, x[0, 0].size) / 2, case.random(rows)]
    sums = x.reshape(*x.shape[:2], -1) @ blobs[0].T + blobs[1]
    for value in static:
        blobs.append(case.random(rows, value[0].size) / 2)
        sums += value.reshape(len(value), -1) @ blobs[-1].T
    recurrent, outputs = case.random(rows, units) / 2, []
    blobs += [recurrent] + ([case.random(units, units), case.random(units)] if kind == "RNN" else [])
    for frame, kept in zip(sums, cont, strict=True):
        total = frame + (kept[:, None] * h) @ recurrent.T
        c, h = lstm_unit(c, total, kept) if kind == "LSTM" else (c, np.tanh(total))
        outputs.append(h if kind == "LSTM" else np.tanh(h @ blobs[-2].T + blobs[-1]))
    fields = f"recurrent_param {{ num_output: {units}{' expose_hidden: true' if exposed else ''} }}"
    case.layer(kind, bottoms, tops, fields, blobs, [np.concatenate(outputs), h, c][: 1 + exposed])


def recurrent(case: Case) -> None:
    case.input("x", case.random(5, 3, 2, 3))
    case.input("static", case.random(3, 1, 2))
    case.input("cont", [[0, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 0.5], [0, 1, 1]])
    case.input("going_on", [[1, 0, 1], [1, 1, 1], [0, 1, 1], [1, 1, 0], [1, 1, 1]])
    cell, _ = case.input("c0", case.random(1, 3, 4)), case.input("h0", case.random(1, 3, 4))
    unrolled(case, "LSTM", "x cont", "lstm", 4)
    unrolled(case, "LSTM", "x going_on static h0 c0", "lstm_exposed lstm_h lstm_c", 4)
    unrolled(case, "RNN", "x cont static", "rnn_static", 4)
    unrolled(case, "RNN", "x going_on h0", "rnn_exposed rnn_h", 4)
    sums, cont = case.input("sums", case.random(1, 3, 16)), case.input("unit_cont", [[1, 0, 0.5]])
    case.layer("LSTMUnit", "c0 sums unit_cont", "unit_c unit_h", expected=lstm_unit(cell, sums, cont))


FAMILIES = [
    activations,
    arithmetic,
    convolution,
    deconvolution,
    detection,
    filtering,
    layout,
    losses,
    matrices,
    normalization,
    pooling,
    recurrent,
    selection,
]

if __name__ == "__main__":
    for family in FAMILIES:
        made = Case(family.__name__)
        family(made)
        made.write()
