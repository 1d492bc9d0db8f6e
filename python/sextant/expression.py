"""The tensor operations that a `sextant.layers.Formula` is written in.

An expression has no shape until the model is given inputs, so one formula serves every batch and image size. Operands
broadcast as in NumPy, and a negative axis counts from the end.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NoReturn, TypeAlias

from sextant._training.filler import Filler

__all__ = ["Expression", "Operand", "Scope"]


class Scope:
    """The formula that is being written."""

    def __init__(self, inputs: int) -> None:
        self._inputs = [Expression(self, position) for position in range(inputs)]
        self._terms: list[tuple[str, list[int], dict[str, object]]] = []

    def _position(self, operand: Operand) -> int:
        if not isinstance(operand, Expression):
            return self.number(operand)._position
        if operand._scope is not self:
            raise ValueError("an expression of one formula cannot be used in another")
        return operand._position

    def _term(self, operation: str, operands: Iterable[Operand], **arguments: object) -> Expression:
        self._terms.append((operation, [self._position(operand) for operand in operands], arguments))
        return Expression(self, len(self._inputs) + len(self._terms) - 1)

    def weight(self, name: str, shape: Sequence[Operand], filler: Filler) -> Expression:
        """A weight that training learns, called `LAYER.NAME` in the model. Its shape is as that of `reshape`."""
        return self._term("weight", shape, name=name, filler=filler)

    def number(self, number: float) -> Expression:
        """A finite number, with no axes."""
        return self._term("number", [], number=number)

    def concat(self, parts: Sequence[Expression], axis: int) -> Expression:
        """Joins tensors whose shapes differ only along `axis`."""
        return self._term("concat", parts, axis=axis)

    def __repr__(self) -> str:
        return f"Scope({len(self._terms)} terms)"


class Expression:
    """A tensor in a formula. It has `+`, `-`, `*`, `/`, `**`, `@`, `<` and `>`, with expressions and with numbers."""

    # NumPy's scalars then leave the operators to this class.
    __array_ufunc__ = None

    def __init__(self, scope: Scope, position: int) -> None:
        self._scope = scope
        self._position = position

    def _then(self, operation: str, *others: Operand, **arguments: object) -> Expression:
        return self._scope._term(operation, [self, *others], **arguments)

    def abs(self) -> Expression:
        """The absolute value."""
        return self._then("abs")

    def exp(self) -> Expression:
        """The exponential."""
        return self._then("exp")

    def log(self) -> Expression:
        """The natural logarithm."""
        return self._then("log")

    def sqrt(self) -> Expression:
        """The square root. Its gradient at 0 is 0."""
        return self._then("sqrt")

    def tanh(self) -> Expression:
        """The hyperbolic tangent."""
        return self._then("tanh")

    def sigmoid(self) -> Expression:
        """`1 / (1 + exp(-x))`."""
        return self._then("sigmoid")

    def pow(self, exponent: Operand) -> Expression:
        """Raised to a power."""
        return self._then("pow", exponent)

    def maximum(self, other: Operand) -> Expression:
        """The greater of each two values. Where they are equal, `other` gets the gradient."""
        return self._then("maximum", other)

    def minimum(self, other: Operand) -> Expression:
        """The lesser of each two values. Where they are equal, `other` gets the gradient."""
        return self._then("minimum", other)

    def greater(self, other: Operand) -> Expression:
        """1 where it is greater than `other`, else 0."""
        return self._then("greater", other)

    def less(self, other: Operand) -> Expression:
        """1 where it is less than `other`, else 0."""
        return self._then("less", other)

    def equal(self, other: Operand) -> Expression:
        """1 where it equals `other`, else 0."""
        return self._then("equal", other)

    def select(self, then: Operand, otherwise: Operand) -> Expression:
        """`then` where it is not 0, else `otherwise`. Both are computed, so keep each in range."""
        return self._then("select", then, otherwise)

    def one_hot(self, classes: Operand) -> Expression:
        """Class indices as 0s and a 1, along a new last axis of `classes`. An index that is no class gives NaN."""
        return self._then("one_hot", classes)

    def sum(self, axes: int | Sequence[int]) -> Expression:
        """The sum over `axes`, which stay with an extent of 1."""
        return self._then("sum", axes=axes)

    def sum_all(self) -> Expression:
        """The sum of all values, with no axes."""
        return self._then("sum_all")

    def mean(self, axes: int | Sequence[int]) -> Expression:
        """The mean over `axes`, which stay with an extent of 1."""
        return self._then("mean", axes=axes)

    def mean_all(self) -> Expression:
        """The mean of all values, with no axes."""
        return self._then("mean_all")

    def max(self, axes: int | Sequence[int]) -> Expression:
        """The largest over `axes`, which stay with an extent of 1."""
        return self._then("max", axes=axes)

    def max_all(self) -> Expression:
        """The largest of all values, with no axes."""
        return self._then("max_all")

    def softmax(self, axis: int) -> Expression:
        """Probabilities along an axis."""
        return self._then("softmax", axis=axis)

    def log_softmax(self, axis: int) -> Expression:
        """The logarithm of `softmax`, which stays finite where that would be 0."""
        return self._then("log_softmax", axis=axis)

    def matmul(self, other: Expression) -> Expression:
        """The matrix product: `... x depth` times `depth x columns`, or one for each index of their leading axes."""
        return self._then("matmul", other)

    def extent(self, axis: int) -> Expression:
        """Its extent along an axis, as a number that serves in shapes and in arithmetic."""
        return self._then("extent", axis=axis)

    def reshape(self, shape: Sequence[Operand]) -> Expression:
        """The same values under a shape of whole numbers and of `extent`s. One may be -1, for whatever is left."""
        return self._then("reshape", *shape)

    def transpose(self, first: int, second: int) -> Expression:
        """With two axes swapped."""
        return self._then("transpose", first=first, second=second)

    def permute(self, order: Sequence[int]) -> Expression:
        """With its axes in this order."""
        return self._then("permute", order=order)

    def narrow(self, axis: int, start: Operand, len: Operand) -> Expression:
        """`len` entries of an axis, from `start` on. Both are whole numbers, or are made of `extent`s."""
        return self._then("narrow", start, len, axis=axis)

    def detach(self) -> Expression:
        """The same values, which no gradient passes through."""
        return self._then("detach")

    def noise(self) -> Expression:
        """In its shape: standard normal values that are new at each training step, and zeros at inference."""
        return self._then("noise")

    def __add__(self, other: Operand) -> Expression:
        return self._then("add", other)

    def __radd__(self, other: float) -> Expression:
        return self._scope._term("add", [other, self])

    def __sub__(self, other: Operand) -> Expression:
        return self._then("sub", other)

    def __rsub__(self, other: float) -> Expression:
        return self._scope._term("sub", [other, self])

    def __mul__(self, other: Operand) -> Expression:
        return self._then("mul", other)

    def __rmul__(self, other: float) -> Expression:
        return self._scope._term("mul", [other, self])

    def __truediv__(self, other: Operand) -> Expression:
        return self._then("div", other)

    def __rtruediv__(self, other: float) -> Expression:
        return self._scope._term("div", [other, self])

    def __pow__(self, other: Operand) -> Expression:
        return self._then("pow", other)

    def __rpow__(self, other: float) -> Expression:
        return self._scope._term("pow", [other, self])

    def __neg__(self) -> Expression:
        return self._then("neg")

    __abs__ = abs
    __gt__ = greater
    __lt__ = less
    __matmul__ = matmul

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("an expression is compared by `x.equal(other)`")

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no value until the model runs; choose by `condition.select(a, b)`")

    def __repr__(self) -> str:
        term = self._position - len(self._scope._inputs)
        return f"Expression({self._scope._terms[term][0] if term >= 0 else f'input {self._position}'})"


Operand: TypeAlias = Expression | float
