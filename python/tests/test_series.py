"""Forecasting."""

import math

import numpy as np
import pytest

from sextant.series import Forecaster, Series, Trainer

MONTHS = np.arange(132)
SALES = 100 + 2 * MONTHS + 5 * (MONTHS % 12)


def test_a_forecast_from_an_array_and_from_its_saved_model(tmp_path):
    series = Series("sales", SALES[:120])
    outcome = Trainer(series, horizon=3, window=40, iterations=20, seed=1, output=tmp_path / "a.sextant").fit("cpu")
    assert (outcome.ending, outcome.forecaster.horizon, outcome.forecaster.columns) == ("finished", 3, ["sales"])
    assert outcome.forecaster.window <= 40 and outcome.rmse < outcome.naive_rmse / 10
    assert all((one.actual, one.naive) == (SALES[one.position], SALES[one.position - 3]) for one in outcome.held_out)
    values = outcome.forecaster.predict(series, 12)
    np.testing.assert_allclose(values, SALES[120:], atol=1)

    outcome.forecaster.save(tmp_path / "b.sextant")
    for name in ("a.sextant", "b.sextant"):
        assert (Forecaster.load(tmp_path / name).predict(series, 12, device="cpu") == values).all()
    window = SALES[None, 120 - outcome.forecaster.window : 120, None]
    np.testing.assert_allclose(outcome.forecaster.model().run(window)["forecast"][0, :3], values[:3], rtol=1e-4)


def test_a_file_has_times_gaps_and_further_columns(tmp_path):
    rows = [f"{2000 + at // 12}-{at % 12 + 1:02},{at % 7},{'' if at == 5 else SALES[at]}" for at in range(120)]
    (tmp_path / "sales.csv").write_text("\n".join(["month,rain,sales", *rows]))
    series = Series.read(tmp_path / "sales.csv", "sales")
    assert (series.name, series.rows, series.time(120)) == ("sales", 120, "2010-01")
    assert math.isnan(series.values[5]) and (series.values[6:] == SALES[6:120]).all()
    for both in (Series.read(tmp_path / "sales.csv", [3, "rain"]), series.with_column("rain", MONTHS[:120] % 7)):
        assert Trainer(both, iterations=5).fit("cpu").forecaster.columns == ["sales", "rain"]


def test_a_masked_value_is_a_gap():
    np.testing.assert_equal(Series("depth", np.ma.masked_equal([3, -999, 5], -999)).values, [3, np.nan, 5])


def test_a_callback_ends_training_and_the_model_is_saved(tmp_path):
    trainer = Trainer(Series.mackey_glass(600), output=tmp_path / "a.sextant")
    with pytest.raises(ZeroDivisionError):
        trainer.fit("cpu", on_progress=lambda it: 1 / 0)
    assert Forecaster.load(tmp_path / "a.sextant").columns == ["x"]
    outcome = trainer.fit("cpu", on_progress=lambda it: it.iteration == 9)
    assert (outcome.ending, outcome.iterations) == ("stopped", 9)
