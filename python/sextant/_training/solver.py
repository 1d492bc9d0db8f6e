"""How gradients change the weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

from sextant._learning import schedule_at
from sextant._training.settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Schedule(Settings):
    """A rate or a momentum for each iteration, counted from 0. A plain number serves as a constant one."""

    @classmethod
    def constant(cls, value: float) -> Schedule:
        """Always this value."""
        return cls._of("Schedule.constant", locals())

    @classmethod
    def step(cls, start: float, factor: float, interval: int) -> Schedule:
        """Multiplied by `factor` after every `interval` iterations: Caffe's `step`."""
        return cls._of("Schedule.step", locals())

    @classmethod
    def multistep(cls, start: float, factor: float, iterations: Sequence[int]) -> Schedule:
        """Multiplied by `factor` at each of these iterations: Caffe's `multistep`."""
        return cls._of("Schedule.multistep", locals())

    @classmethod
    def exponential(cls, start: float, factor: float) -> Schedule:
        """Multiplied by `factor` at every iteration: Caffe's `exp`."""
        return cls._of("Schedule.exponential", locals())

    @classmethod
    def inverse(cls, start: float, gamma: float, power: float) -> Schedule:
        """`start * (1 + gamma * iteration) ** -power`: Caffe's `inv`."""
        return cls._of("Schedule.inverse", locals())

    @classmethod
    def polynomial(cls, start: float, power: float, iterations: int) -> Schedule:
        """`start * (1 - iteration / iterations) ** power`, and then 0: Caffe's `poly`."""
        return cls._of("Schedule.polynomial", locals())

    @classmethod
    def sigmoid(cls, height: float, gamma: float, middle: int) -> Schedule:
        """`height / (1 + exp(-gamma * (iteration - middle)))`: Caffe's `sigmoid`. It falls if `gamma` is negative."""
        return cls._of("Schedule.sigmoid", locals())

    @classmethod
    def cosine(cls, start: float, end: float, iterations: int) -> Schedule:
        """Half a cosine from `start` to `end`, where it stays."""
        return cls._of("Schedule.cosine", locals())

    @classmethod
    def linear(cls, start: float, end: float, iterations: int) -> Schedule:
        """A straight line from `start` to `end`, where it stays."""
        return cls._of("Schedule.linear", locals())

    def warm_up(self, iterations: int) -> Schedule:
        """A schedule whose value also rises in equal steps to its whole, over this many first iterations."""
        return self._of("Schedule.warm_up", locals())

    def then(self, iteration: int, next: float | Schedule) -> Schedule:
        """A schedule in which `next` takes over from this iteration on, and counts its own from 0."""
        return self._of("Schedule.then", locals())

    def at(self, iteration: int) -> float:
        """The value at an iteration."""
        return schedule_at(self, iteration)


class SolverSettings(TypedDict, total=False):
    """The keyword arguments of a `Solver`."""

    momentum: float | Schedule | None
    second_momentum: float | None
    epsilon: float | None
    weight_decay: float | None
    l1_decay: float | None
    clip_gradients: float | None
    accumulate: int | None
    slow_on_plateau: tuple[float, int] | None


class Solver(Settings):
    """A method with its learning rate, which is a number or a `Schedule`: `Solver.sgd(0.01, momentum=0.9)`.

    The formulas are Caffe's, and AdamW's is PyTorch's. A setting that is out of range, or that the method does not
    have, is an error when training starts.

    Settings:
        momentum: The momentum, or Adam's first beta: a number or a `Schedule`, from 0 to below 1.
        second_momentum: The share of itself that the mean of squared gradients keeps, in Adam, AdamW and RMSProp.
        epsilon: What keeps an adaptive method's division from zero: 1e-8 by default.
        weight_decay: Pulls each weight towards zero by this share of its value (L2).
        l1_decay: Pulls each weight towards zero by this much (L1), in place of `weight_decay`.
        clip_gradients: Scales the gradients down whenever the norm of them all together is above this.
        accumulate: Makes each update from the mean gradient of this many batches: Caffe's `iter_size`.
        slow_on_plateau: `(factor, patience)` multiplies the rate by `factor` whenever more than `patience` tests in a
            row gave no lower loss.
    """

    @classmethod
    def sgd(cls, rate: float | Schedule, **settings: Unpack[SolverSettings]) -> Solver:
        """Gradient descent, with no momentum unless one is set."""
        return cls._of("Solver.sgd", {"rate": rate, **settings})

    @classmethod
    def nesterov(cls, rate: float | Schedule, **settings: Unpack[SolverSettings]) -> Solver:
        """Nesterov's momentum, of 0.9."""
        return cls._of("Solver.nesterov", {"rate": rate, **settings})

    @classmethod
    def adagrad(cls, rate: float | Schedule, **settings: Unpack[SolverSettings]) -> Solver:
        """AdaGrad."""
        return cls._of("Solver.adagrad", {"rate": rate, **settings})

    @classmethod
    def adadelta(cls, rate: float | Schedule, **settings: Unpack[SolverSettings]) -> Solver:
        """AdaDelta, whose usual rate is 1. Its running means decay by the momentum, of 0.9, and its epsilon is 1e-6."""
        return cls._of("Solver.adadelta", {"rate": rate, **settings})

    @classmethod
    def rmsprop(cls, rate: float | Schedule, **settings: Unpack[SolverSettings]) -> Solver:
        """RMSProp, with a second momentum of 0.99."""
        return cls._of("Solver.rmsprop", {"rate": rate, **settings})

    @classmethod
    def adam(cls, rate: float | Schedule, **settings: Unpack[SolverSettings]) -> Solver:
        """Adam, with momenta of 0.9 and 0.999."""
        return cls._of("Solver.adam", {"rate": rate, **settings})

    @classmethod
    def adamw(cls, rate: float | Schedule, **settings: Unpack[SolverSettings]) -> Solver:
        """Adam with its weight decay, of 0.01, taken straight from the weights."""
        return cls._of("Solver.adamw", {"rate": rate, **settings})
