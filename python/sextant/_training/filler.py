"""The values that weights start training with."""

from __future__ import annotations

from typing import Literal

from sextant._training.settings import Settings


class Filler(Settings):
    """How a weight's first values are drawn, for `set_learning`. All but `orthogonal` are Caffe's."""

    @classmethod
    def constant(cls, value: float) -> Filler:
        """One value throughout."""
        return cls._of("Filler.constant", locals())

    @classmethod
    def uniform(cls, min: float, max: float) -> Filler:
        """Evenly between two values."""
        return cls._of("Filler.uniform", locals())

    @classmethod
    def gaussian(cls, mean: float, std: float) -> Filler:
        """Normal."""
        return cls._of("Filler.gaussian", locals())

    @classmethod
    def sparse(cls, std: float, kept: int) -> Filler:
        """Normal around 0, and mostly zeros: on average, each input reaches `kept` outputs."""
        return cls._of("Filler.sparse", locals())

    @classmethod
    def positive_unitball(cls) -> Filler:
        """Positive, and summing to 1 for each output."""
        return cls._of("Filler.positive_unitball", locals())

    @classmethod
    def xavier(cls, fan: Literal["in", "out", "average"]) -> Filler:
        """Uniform, with a variance of 1 over the fan: "in", "out" or "average"."""
        return cls._of("Filler.xavier", locals())

    @classmethod
    def msra(cls, fan: Literal["in", "out", "average"]) -> Filler:
        """Normal, with a variance of 2 over the fan ("in", "out" or "average"), which suits a ReLU."""
        return cls._of("Filler.msra", locals())

    @classmethod
    def bilinear(cls) -> Filler:
        """The kernel with which a `Deconv` interpolates."""
        return cls._of("Filler.bilinear", locals())

    @classmethod
    def orthogonal(cls, gain: float) -> Filler:
        """With a row for each output, orthogonal rows of length `gain`, or columns if those are fewer."""
        return cls._of("Filler.orthogonal", locals())
