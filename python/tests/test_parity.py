"""Python offers each layer, option and operation that Rust does, so that a new one cannot be forgotten."""

import inspect
import re

import pytest
from conftest import ROOT

import sextant
from sextant import expression, layers, series, speech
from sextant._training.solver import SolverSettings
from sextant._training.trainer import TrainerSettings

RUST = ROOT / "crates/sextant/src"


def test_the_layers_are_those_of_rust():
    exports = re.findall(r"^pub use \w+::([^;]+);", (RUST / "layers/mod.rs").read_text(), re.MULTILINE)
    assert sorted(layers.__all__) == sorted([*re.findall(r"\w+", " ".join(exports)), "Layer"])


def names(*classes):
    """Of their members, and of the parameters of those."""
    members = [member for cls in classes for member in inspect.getmembers(cls)]
    routines = [routine for _, routine in members if inspect.isfunction(routine) or inspect.ismethod(routine)]
    return {name for name, _ in members} | {name for it in routines for name in inspect.signature(it).parameters}


LAYERS = [cls for _, cls in inspect.getmembers(layers, inspect.isclass) if issubclass(cls, layers.Layer)]
SOURCES = {
    "layers/*.rs": names(*LAYERS) | {"lambda", "sum", "batch_mean", "per_sample"},
    "builder.rs": names(sextant.Builder),
    "expression.rs": names(expression.Scope, expression.Expression),
    "filler.rs": names(sextant.Filler),
    "training/dataset.rs": names(sextant.Dataset) | {"len", *inspect.signature(sextant.Dataset.open).parameters},
    "training/evaluator.rs": names(sextant.Evaluator),
    "training/run.rs": names(sextant.TrainingRun, sextant.Outcome),
    "training/schedule.rs": names(sextant.Schedule),
    "training/solver.rs": names(sextant.Solver) | set(SolverSettings.__annotations__),
    "training/trainer.rs": names(sextant.Trainer) | {"save_flag", "solver_device", *TrainerSettings.__annotations__},
    "series.rs": names(series.Series, series.Trainer, series.Forecaster),
    "speech/*.rs": names(speech.Audio, speech.Trainer, speech.Recognizer) | {"beam"},
}


@pytest.mark.parametrize("files", SOURCES)
def test_each_method_of_rust_is_a_method_or_a_keyword(files):
    source = "".join(path.read_text(encoding="utf-8") for path in RUST.glob(files))
    methods = {name.removesuffix("_with") for name in re.findall(r"pub fn (\w+)", source)}
    # A macro makes the functions of expressions.
    methods |= set(re.findall(r"^    (\w+)\(\w*\) = [A-Z]\w+;", source, re.MULTILINE))
    assert methods and methods - SOURCES[files] - {"new", "stop_flag"} == set()
