"""What training and testing report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sextant._native import Model


@dataclass(frozen=True, kw_only=True)
class Metric:
    """The mean of one loss or metric.

    Attributes:
        name: That of its tensor.
        value: Before it is weighted.
        loss_weight: What it counts for in the loss; 0 for what is only reported.
    """

    name: str
    value: float
    loss_weight: float


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How training is going.

    Attributes:
        iteration: The updates so far.
        epoch: The passes over the data set so far, where there is one.
        loss: The mean of the latest updates' losses.
        accuracy: On the batches since the last report, if the network measures it.
        metrics: On the batches since the last report.
        learning_rate: That of the latest update.
        samples_per_second: Since the last report, without the time for tests and checkpoints.
        skipped: How many different samples could not be read, since this process started.
        seconds: The time that the run has taken, with that before it was resumed.
    """

    iteration: int
    epoch: float | None
    loss: float
    accuracy: float | None
    metrics: list[Metric]
    learning_rate: float
    samples_per_second: float
    skipped: int
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How a model did on a data set.

    Attributes:
        iteration: In training, the updates before it.
        net: Which of a Caffe solver's test nets it is of, from 0.
        count: The samples that were scored.
        skipped: The samples that could not be read.
        loss: The weighted sum of the losses, if there are any.
        accuracy: The share of labels that had the best score.
        top5: The share that were among the best five, if that was measured.
        cer: Of a model that gives text, the character error rate: edits for each character of the true text.
        wer: The word error rate, in the same way.
        metrics: Each loss and metric.
    """

    iteration: int
    net: int
    count: int
    skipped: int
    loss: float | None
    accuracy: float | None
    top5: float | None
    cer: float | None
    wer: float | None
    metrics: list[Metric]


@dataclass(frozen=True, kw_only=True)
class History:
    """The reports of a run, the oldest first, also from before it was resumed. A long list is thinned out.

    Attributes:
        progress: The reports of training.
        tests: The results of tests.
    """

    progress: list[Progress]
    tests: list[Evaluation]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a run ended.

    Attributes:
        model: Ready for inference on the device that trained it, with its preprocessing and the names of its classes.
        iterations: The updates in all, those before resuming included.
        ending: Why it ended: "finished", "stopped" on request, or "stalled" by early stopping.
        loss: The mean training loss of the latest updates; None before the first.
        tests: How `model` did, for each test net. It is empty if those weights were not tested.
        best_iteration: Where the best weights are kept, the iteration that `model` is of.
        skipped: How many different training samples could not be read.
    """

    model: Model
    iterations: int
    ending: Literal["finished", "stopped", "stalled"]
    loss: float | None
    tests: list[Evaluation]
    best_iteration: int | None
    skipped: int

    @property
    def accuracy(self) -> float | None:
        """The accuracy of the first of `tests`."""
        return self.tests[0].accuracy if self.tests else None
