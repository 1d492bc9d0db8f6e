"""Saying what is to be trained or scored, on what, and how."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypedDict

from sextant._learning import Dataset, TrainingRun, evaluate, start
from sextant._native import Device, Model
from sextant._training.records import Evaluation, Outcome, Progress
from sextant._training.settings import Settings
from sextant._training.solver import Solver

if TYPE_CHECKING:
    from _typeshed import StrPath
    from typing_extensions import Unpack


class TrainerSettings(TypedDict, total=False):
    """The keyword arguments of a `Trainer`."""

    data: Dataset | None
    test_data: Dataset | None
    solver: Solver | None
    learning_rate: float | None
    weights: StrPath | Sequence[StrPath] | None
    epochs: int | None
    iterations: int | None
    batch_size: int | None
    seed: int | None
    shuffle: bool | None
    mirror: bool | None
    test_interval: int | None
    report_interval: int | None
    checkpoint_interval: int | None
    early_stopping: int | None
    keep_best: bool | None
    output: StrPath | None
    resume: bool | None
    resume_from: StrPath | None
    snapshots: bool | None


class Startable(Settings):
    """The settings of a `TrainingRun`."""

    def start(self, device: Device | str | None = None) -> TrainingRun:
        """Checks everything, builds the kernels, and gives a run that has taken no step yet.

        With no `device`, it is the one that the model is on, else `SEXTANT_DEVICE`, else a Caffe solver's, else `auto`.
        """
        return start(self, device)

    def fit(
        self,
        device: Device | str | None = None,
        *,
        on_progress: Callable[[Progress], object] | None = None,
        on_test: Callable[[Evaluation], object] | None = None,
    ) -> Outcome:
        """Starts, and trains to the end.

        If a callback returns True, the run saves and ends. If one raises, or on Ctrl-C, it saves and the exception goes
        on. To keep the weights of such a run without an `output`, call `start` and the run's own `fit`.
        """
        return self.start(device).fit(on_progress=on_progress, on_test=on_test)


class Trainer(Startable):
    """The settings of a training run. It trains a copy of the model as it is now: the result is `Outcome.model`.

    `Trainer(model, ...)` trains on the model's own losses, and draws the weights that it lacks. The defaults are Adam
    at 1e-3, ten epochs, and the batch size that the model states.

    Settings:
        data: What it learns from. In a Caffe net, this stands in for the data layers' sources.
        test_data: What it is tested on, at intervals and at the end.
        solver: How the weights change.
        learning_rate: Scales the solver's schedule to this rate.
        weights: A file of weights to start from, or several, of which later ones prevail.
        epochs: Plans for this many passes over the data.
        iterations: Ends after this many updates in all, those before resuming included. It shortens no schedule.
        batch_size: The samples in a batch.
        seed: Decides the first weights, the order of the data, its augmentation and dropout.
        shuffle: Whether each epoch has an order of its own. By default it has, but for a Caffe net's own sources.
        mirror: Whether half of the training pictures, at random, are flipped left to right.
        test_interval: The updates between tests, instead of an epoch's. With 0 there is only the test at the end.
        report_interval: The updates between reports of `Progress`, instead of about a second's.
        checkpoint_interval: The updates between checkpoints. The output is also written about once a minute.
        early_stopping: Ends once more than this many tests in a row gave no lower loss.
        keep_best: Whether the result has the weights with the lowest test loss, and not the last.
        output: The `.sextant` file that holds the model and its checkpoint: at intervals, on a stop, and at the end.
        resume: Whether the run goes on from the checkpoint in its output. It is an error if there is none.
        resume_from: A `.sextant` checkpoint or a Caffe `.solverstate` to go on from.
        snapshots: Whether a Caffe solver's snapshots are written, at its `snapshot_prefix`.
    """

    def __init__(self, model: Model, **settings: Unpack[TrainerSettings]) -> None:
        self._make("Trainer", {"model": model, **settings})

    @classmethod
    def fine_tune(cls, model: Model, **settings: Unpack[TrainerSettings]) -> Trainer:
        """Trains any classifier on labelled samples.

        It gets a loss, and a new last layer unless the data's classes are its own. The defaults follow from the model
        and the data, and without test data some samples are held out. A model with no weights is trained from scratch.
        """
        return cls._of("Trainer.fine_tune", {"model": model, **settings})

    @classmethod
    def from_solver(cls, path: StrPath, **settings: Unpack[TrainerSettings]) -> Trainer:
        """Trains what a Caffe `solver.prototxt` describes. Whatever is set here prevails over the file."""
        return cls._of("Trainer.from_solver", {"path": path, **settings})


class Evaluator(Settings):
    """Scores a model by its own losses and metrics, on up to `batches` first batches of `data`.

    One that has none is taken for a classifier, and any classifier also gets its accuracy and top-5. Every sample
    counts once, whatever the batch size. Only a Caffe net with data layers for the TEST phase needs no data.
    """

    def __init__(
        self, model: Model, *, data: Dataset | None = None, batch_size: int | None = None, batches: int | None = None
    ) -> None:
        self._make("Evaluator", locals())

    def run(self, device: Device | str | None = None) -> Evaluation:
        """Scores the model: by default, on the device that it is on."""
        return evaluate(self, device)
