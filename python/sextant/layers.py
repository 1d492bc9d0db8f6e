"""The layers that a `sextant.Builder` takes.

Images are batch x channels x height x width, and weights have PyTorch's names and layouts. Each layer finds the size of
its input for itself, and a negative axis counts from the end. A kernel, a stride, a padding or a dilation is one
number, or `(height, width)`. A setting of None has its default. A `Formula` is a layer of your own.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from sextant._training.settings import Settings
from sextant.expression import Expression, Scope

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = [
    "Accuracy",
    "Add",
    "BatchNorm",
    "ChannelPool",
    "Concat",
    "ContrastiveLoss",
    "Conv",
    "CrossEntropyLoss",
    "CtcLoss",
    "Deconv",
    "Dropout",
    "Embedding",
    "Flatten",
    "Formula",
    "GaussianKlLoss",
    "Gru",
    "HingeLoss",
    "InfogainLoss",
    "L1Loss",
    "Layer",
    "LayerNorm",
    "Linear",
    "LogSoftmax",
    "Lstm",
    "Mask",
    "NegativeLogLikelihoodLoss",
    "PerAxis",
    "Permute",
    "Pool",
    "Relu",
    "Rnn",
    "Sigmoid",
    "SigmoidCrossEntropyLoss",
    "Softmax",
    "SquaredErrorLoss",
    "Tanh",
    "WassersteinLoss",
]

PerAxis: TypeAlias = int | Sequence[int]


class Layer(Settings):
    """One of the layers in this module. It holds no weights, so one may be added many times."""


class Formula(Layer):
    """A layer or a loss of your own. It has gradients, runs on every device, and is saved with the model.

    `write` is called once, now, with a `Scope` and an `Expression` for each input, and returns the result:

        swish = Formula(lambda f, x: x * (f.weight("steepness", [x.extent(1)], Filler.constant(1)) * x).sigmoid())

    It has as many inputs as `write` has further parameters with no default, unless `inputs` gives their number.
    Shapes that do not fit are reported by `Builder.build`.
    """

    def __init__(self, write: Callable[..., Expression], *, inputs: int | None = None) -> None:
        if inputs is None:
            parameters = inspect.signature(write).parameters.values()
            if any(one.kind is one.VAR_POSITIONAL for one in parameters):
                raise TypeError("a formula whose function takes *arguments needs `inputs`, their number")
            inputs = sum(one.default is one.empty and one.kind < one.KEYWORD_ONLY for one in parameters) - 1
            if inputs < 1:
                raise TypeError("a formula's function takes a scope and then its inputs, as in `lambda f, x: 2 * x`")
        scope = Scope(inputs)
        result = write(scope, *scope._inputs)
        if not isinstance(result, Expression):
            raise TypeError(f"a formula's function must return an Expression, not {result!r}")
        self._make("Formula", {"inputs": inputs, "terms": scope._terms, "result": scope._position(result)})

    def __repr__(self) -> str:
        return f"Formula(inputs={self._arguments['inputs']})" if self._callee == "Formula" else super().__repr__()


class Conv(Layer):
    """A convolution, with the weights `weight` and `bias`.

    By default it has a stride of 1, no padding, and a bias. `groups` splits the channels into groups that do not mix.
    """

    def __init__(
        self,
        outputs: int,
        kernel: PerAxis,
        *,
        stride: PerAxis | None = None,
        pad: PerAxis | None = None,
        dilation: PerAxis | None = None,
        groups: int | None = None,
        bias: bool | None = None,
    ) -> None:
        self._make("Conv", locals())

    def lengths(self) -> Formula:
        """A layer that turns the samples' lengths along the last axis into their lengths after this convolution."""
        return Formula._of("Formula.lengths", locals())


class Deconv(Layer):
    """A transposed convolution, with the weights `weight` and `bias`. `pad` is cut from each side of the result."""

    def __init__(
        self,
        outputs: int,
        kernel: PerAxis,
        *,
        stride: PerAxis | None = None,
        pad: PerAxis | None = None,
        groups: int | None = None,
        bias: bool | None = None,
    ) -> None:
        self._make("Deconv", locals())


class Linear(Layer):
    """A fully connected layer, with the weights `weight` and `bias`.

    It is over `axis` (1) and all after it, so with -1 it works on each step of a sequence.
    """

    def __init__(self, outputs: int, *, bias: bool | None = None, axis: int | None = None) -> None:
        self._make("Linear", locals())


class Embedding(Layer):
    """Replaces each index, below `rows`, by that row of the weight `weight`, along a new last axis of `outputs`."""

    def __init__(self, rows: int, outputs: int) -> None:
        self._make("Embedding", locals())


class Pool(Layer):
    """Pooling over the height and the width: `Pool.max(2)`.

    The stride is the window's size unless it is set. `round_up` keeps a last window that hangs over the edge, as Caffe
    does, and PyTorch with `ceil_mode`.
    """

    @classmethod
    def max(
        cls, kernel: PerAxis, *, stride: PerAxis | None = None, pad: PerAxis | None = None, round_up: bool = False
    ) -> Pool:
        """The largest value in each window."""
        return cls._of("Pool.max", locals())

    @classmethod
    def average(
        cls, kernel: PerAxis, *, stride: PerAxis | None = None, pad: PerAxis | None = None, round_up: bool = False
    ) -> Pool:
        """The mean of each window, in which padding counts."""
        return cls._of("Pool.average", locals())

    @classmethod
    def global_average(cls) -> Pool:
        """The mean of each whole plane."""
        return cls._of("Pool.global_average", locals())

    def lengths(self) -> Formula:
        """As `Conv.lengths`, for this pooling. A window that overhangs a sample's end reads the batch's zeros."""
        return Formula._of("Formula.lengths", locals())


class ChannelPool(Layer):
    """Pooling across neighbouring channels, at each place. The stride is the run's length unless it is set."""

    @classmethod
    def max(cls, kernel: int, *, stride: int | None = None, pad: int | None = None) -> ChannelPool:
        """The largest of each run of `kernel` channels, as in maxout."""
        return cls._of("ChannelPool.max", locals())

    @classmethod
    def average(cls, kernel: int, *, stride: int | None = None, pad: int | None = None) -> ChannelPool:
        """The mean of each run of `kernel` channels, in which padding counts."""
        return cls._of("ChannelPool.average", locals())


class BatchNorm(Layer):
    """Batch normalisation, with the weights `running_mean`, `running_var`, and if it is `affine`, `weight` and `bias`.

    Training uses each batch's own mean and variance, and moves the running ones towards them by `momentum` (0.1).
    `epsilon` (1e-5) is added to the variance. A second input is a length for each sample, along the last axis. What
    lies past it counts in no statistic, and is 0 in the result.
    """

    def __init__(
        self, *, epsilon: float | None = None, momentum: float | None = None, affine: bool | None = None
    ) -> None:
        self._make("BatchNorm", locals())


class LayerNorm(Layer):
    """Layer normalisation over `axis` (the last) and all after it. If it is `affine`, it has `weight` and `bias`."""

    def __init__(self, *, axis: int | None = None, epsilon: float | None = None, affine: bool | None = None) -> None:
        self._make("LayerNorm", locals())


class Dropout(Layer):
    """In training, zeroes this share of the values at random, and scales up the rest to keep the mean."""

    def __init__(self, ratio: float) -> None:
        self._make("Dropout", locals())


class Relu(Layer):
    """Replaces negative values by 0."""

    def __init__(self) -> None:
        self._make("Relu", locals())

    @classmethod
    def leaky(cls, negative_slope: float) -> Relu:
        """A leaky ReLU, which multiplies negative values by this."""
        return cls._of("Relu.leaky", locals())


class Sigmoid(Layer):
    """`1 / (1 + exp(-x))`."""

    def __init__(self) -> None:
        self._make("Sigmoid", locals())


class Tanh(Layer):
    """The hyperbolic tangent."""

    def __init__(self) -> None:
        self._make("Tanh", locals())


class Softmax(Layer):
    """Turns scores into probabilities along `axis` (1)."""

    def __init__(self, *, axis: int | None = None) -> None:
        self._make("Softmax", locals())


class LogSoftmax(Layer):
    """The logarithm of a `Softmax`, which stays finite where that would be 0."""

    def __init__(self, *, axis: int | None = None) -> None:
        self._make("LogSoftmax", locals())


class Add(Layer):
    """Adds its inputs, which have one shape."""

    def __init__(self) -> None:
        self._make("Add", locals())


class Concat(Layer):
    """Joins its inputs along the channels."""

    def __init__(self) -> None:
        self._make("Concat", locals())


class Flatten(Layer):
    """Merges all axes but the first."""

    def __init__(self) -> None:
        self._make("Flatten", locals())


class Permute(Layer):
    """Puts these axes first. `[3, 0, 1, 2]` turns the columns of images into the frames of a recurrent layer."""

    def __init__(self, order: Sequence[int]) -> None:
        self._make("Permute", locals())


class Mask(Layer):
    """Of `[values, lengths]`, with the batch first: zeroes what lies past each sample's length along `axis` (-1)."""

    def __init__(self, *, axis: int | None = None) -> None:
        self._make("Mask", locals())


class _Recurrent(Layer):
    """What `Lstm`, `Gru` and `Rnn` share."""

    def last_layer(self) -> Formula:
        """A layer that reads a final state of this one, and gives its last layer's part: a summary of each sample."""
        return Formula._of("Formula.last_layer", locals())


class Lstm(_Recurrent):
    """Long short-term memory, with the formulas, shapes and weights of PyTorch's `LSTM`.

    Its inputs are the sequence (frames x batch x features), and the lengths if samples have their own. Its result is
    frames x batch x (directions * hidden), and 0 past a sample's length. `Builder.add_with_results` also gives the
    final hidden state and the cell's, each (layers * directions) x batch x hidden.

    Settings:
        layers: The depth of the stack.
        dropout: The share of the values between two of its layers that training zeroes.
        bias: Whether it has biases.
        bidirectional: Adds a second pass, from each sample's own last frame to its first.
        reversed: Has only that pass. The outputs keep the order of the input.
        batch_first: Has the batch before the frames in the input and the result, but not in the states.
        initial_state: Takes the states to start from as its last inputs.
    """

    def __init__(
        self,
        hidden: int,
        *,
        layers: int | None = None,
        dropout: float | None = None,
        bias: bool | None = None,
        bidirectional: bool = False,
        reversed: bool = False,
        batch_first: bool = False,
        initial_state: bool = False,
    ) -> None:
        self._make("Lstm", locals())


class Gru(_Recurrent):
    """Gated recurrent units, as PyTorch's `GRU`. It is used as an `Lstm` is, and has only the hidden state.

    `reset_first` applies the reset gate before the product with the weights, as ONNX does by default.
    """

    def __init__(
        self,
        hidden: int,
        *,
        layers: int | None = None,
        dropout: float | None = None,
        bias: bool | None = None,
        bidirectional: bool = False,
        reversed: bool = False,
        batch_first: bool = False,
        initial_state: bool = False,
        reset_first: bool = False,
    ) -> None:
        self._make("Gru", locals())


class Rnn(_Recurrent):
    """An Elman network with tanh, or else a `relu`. It is used as an `Lstm` is, and has only the hidden state."""

    def __init__(
        self,
        hidden: int,
        *,
        layers: int | None = None,
        dropout: float | None = None,
        bias: bool | None = None,
        bidirectional: bool = False,
        reversed: bool = False,
        batch_first: bool = False,
        initial_state: bool = False,
        relu: bool = False,
    ) -> None:
        self._make("Rnn", locals())


class CrossEntropyLoss(Layer):
    """Softmax cross-entropy of `[scores, labels]`, as PyTorch's `CrossEntropyLoss`.

    The labels are class indices, or probabilities if they have the scores' own shape. The classes lie along `axis` (1),
    and each counts for its entry of `class_weights`. Samples with `ignore_label` are left out.
    """

    def __init__(
        self, *, class_weights: ArrayLike | None = None, ignore_label: int | None = None, axis: int | None = None
    ) -> None:
        self._make("CrossEntropyLoss", locals())


class NegativeLogLikelihoodLoss(Layer):
    """Of `[logarithms of probabilities, class indices]`, as PyTorch's `NLLLoss`. See `CrossEntropyLoss`."""

    def __init__(
        self, *, class_weights: ArrayLike | None = None, ignore_label: int | None = None, axis: int | None = None
    ) -> None:
        self._make("NegativeLogLikelihoodLoss", locals())


class SquaredErrorLoss(Layer):
    """The mean squared difference between the values of two inputs, as PyTorch's `MSELoss`."""

    def __init__(self) -> None:
        self._make("SquaredErrorLoss", locals())


class L1Loss(Layer):
    """The mean absolute difference between the values of two inputs, as PyTorch's `L1Loss`."""

    def __init__(self) -> None:
        self._make("L1Loss", locals())


class SigmoidCrossEntropyLoss(Layer):
    """Of `[scores, probabilities]`, as PyTorch's `BCEWithLogitsLoss`. The probabilities get no gradient."""

    def __init__(self, *, ignore_label: int | None = None) -> None:
        self._make("SigmoidCrossEntropyLoss", locals())


class HingeLoss(Layer):
    """Of `[scores, class indices]`, as PyTorch's `MultiMarginLoss`. The right class must lead by `margin` (1)."""

    def __init__(self, *, margin: float | None = None, squared: bool = False) -> None:
        self._make("HingeLoss", locals())


class ContrastiveLoss(Layer):
    """Of `[first, second, alike]`.

    With `d` the distance between two samples, it is half the mean of `d ** 2` where `alike` is not 0, and of
    `max(margin - d, 0) ** 2` elsewhere. The margin is 1 by default.
    """

    def __init__(self, *, margin: float | None = None) -> None:
        self._make("ContrastiveLoss", locals())


class InfogainLoss(Layer):
    """Softmax cross-entropy of `[scores, class indices]`, with the label's row of `matrix` as the target."""

    def __init__(self, matrix: ArrayLike, *, ignore_label: int | None = None, axis: int | None = None) -> None:
        self._make("InfogainLoss", locals())


class GaussianKlLoss(Layer):
    """Of `[means, logarithms of variances]`: the mean of each sample's divergence from the standard normal."""

    def __init__(self) -> None:
        self._make("GaussianKlLoss", locals())


class WassersteinLoss(Layer):
    """Of `[predicted, target]`, whose samples each sum to 1: the mean cost of moving one onto the other.

    `ground_metric` is the cost from each predicted bin (a row) to each target bin (a column). `lambda_` (50) is the
    inverse weight of the entropy: a larger one is more exact, and needs more of Sinkhorn's `iterations` (50).
    """

    def __init__(
        self, ground_metric: ArrayLike, *, lambda_: float | None = None, iterations: int | None = None
    ) -> None:
        self._make("WassersteinLoss", locals())


class CtcLoss(Layer):
    """Connectionist temporal classification, as PyTorch's `CTCLoss` after a `log_softmax`.

    Its inputs are the logits (frames x batch x classes), the labels (batch x longest), optionally each sample's frames,
    and after those optionally each label's length. Without the last, rows of labels are padded with -1.
    `Builder.add_with_results` also gives the gradient of each sample's own loss.

    Settings:
        blank: The class of the blank: 0 by default, and -1 for the last.
        reduction: "mean" first divides each loss by its label's length, and "batch_mean" does not.
        batch_first: For logits with the batch before the frames.
        zero_infinity: A label that is too long for its frames counts as 0, instead of stopping training.
    """

    def __init__(
        self,
        *,
        blank: int | None = None,
        reduction: Literal["mean", "sum", "batch_mean", "per_sample"] = "mean",
        batch_first: bool = False,
        zero_infinity: bool = False,
    ) -> None:
        self._make("CtcLoss", locals())


class Accuracy(Layer):
    """Of `[scores, class indices]`: the share of samples whose class has the best score. A tie counts against it."""

    def __init__(self, *, ignore_label: int | None = None, axis: int | None = None) -> None:
        self._make("Accuracy", locals())

    @classmethod
    def top(cls, top_k: int, *, ignore_label: int | None = None, axis: int | None = None) -> Accuracy:
        """The share of samples whose class is among the best `top_k`."""
        return cls._of("Accuracy.top", locals())
