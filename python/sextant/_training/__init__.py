"""The names of training that the package has at its top."""

from sextant._learning import Builder, Dataset, Node, TrainingRun, rank, ranks
from sextant._training.filler import Filler
from sextant._training.records import Evaluation, History, Metric, Outcome, Progress
from sextant._training.solver import Schedule, Solver
from sextant._training.trainer import Evaluator, Trainer

__all__ = [
    "Builder",
    "Dataset",
    "Evaluation",
    "Evaluator",
    "Filler",
    "History",
    "Metric",
    "Node",
    "Outcome",
    "Progress",
    "Schedule",
    "Solver",
    "Trainer",
    "TrainingRun",
    "rank",
    "ranks",
]
