"""Trains and runs neural networks on a CPU, through CUDA or through OpenCL.

    model = sextant.load("model.onnx")
    outputs = model.run({"x": array})

Warnings and notes go to the logger "sextant".
"""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING

from sextant import _host, ctc, expression, layers, series, speech
from sextant._errors import Error
from sextant._loss import ctc_loss
from sextant._native import Device, Model, Preprocessing, __version__, devices, doctor, load
from sextant._records import (
    ComparedTensor,
    Comparison,
    Detection,
    DeviceInfo,
    Diagnosis,
    KernelFailure,
    Prediction,
    Tuning,
    WorstElement,
)
from sextant._training import (
    Builder,
    Dataset,
    Evaluation,
    Evaluator,
    Filler,
    History,
    Metric,
    Node,
    Outcome,
    Progress,
    Schedule,
    Solver,
    Trainer,
    TrainingRun,
    rank,
    ranks,
)

__all__ = [
    "Builder",
    "ComparedTensor",
    "Comparison",
    "Dataset",
    "Detection",
    "Device",
    "DeviceInfo",
    "Diagnosis",
    "Error",
    "Evaluation",
    "Evaluator",
    "Filler",
    "History",
    "KernelFailure",
    "Metric",
    "Model",
    "Node",
    "Outcome",
    "Prediction",
    "Preprocessing",
    "Progress",
    "Schedule",
    "Solver",
    "Trainer",
    "TrainingRun",
    "Tuning",
    "WorstElement",
    "__version__",
    "ctc",
    "ctc_loss",
    "devices",
    "doctor",
    "expression",
    "layers",
    "load",
    "rank",
    "ranks",
    "series",
    "speech",
]

_host.introduce()

if _TYPE_CHECKING:
    from sextant import onnxruntime as onnxruntime
    from sextant import torch as torch
else:

    def __getattr__(name: str) -> object:
        """Imports these two when they are first used, so that PyTorch stays optional."""
        if name in ("onnxruntime", "torch"):
            return _importlib.import_module(f"sextant.{name}")
        raise AttributeError(f"module 'sextant' has no attribute {name!r}")
