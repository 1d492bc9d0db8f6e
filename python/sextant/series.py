"""Forecasting a time series.

series = Series.read("co2.csv", "CO2")
outcome = Trainer(series, horizon=12).fit()
values = outcome.forecaster.predict(series, 36)
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from sextant._learning import Forecaster, Series, fit_series
from sextant._native import Device
from sextant._training.settings import Settings

if TYPE_CHECKING:
    from _typeshed import StrPath

__all__ = ["Forecaster", "HeldOut", "Outcome", "Progress", "Series", "Trainer"]


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far training has come.

    Attributes:
        iteration: The updates so far.
        iterations: The most that there will be.
    """

    iteration: int
    iterations: int


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """One forecast of a held-out row.

    Attributes:
        position: The row's place in the series, from 0. A missing date has a place too.
        actual: What was observed there.
        forecast: What the model said, a horizon earlier.
        naive: The last value that was known then.
    """

    position: int
    actual: float
    forecast: float
    naive: float


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How training ended.

    Attributes:
        forecaster: It has learned from all the rows.
        rmse: The root mean squared error of `held_out`, in the column's units.
        naive_rmse: The same for the naive forecast, which is the last known value.
        held_out: The forecasts of the series' end, by the forecaster as it was before it saw any of that. The oldest is
            first.
        iterations: The updates of the LSTM.
        ending: Why it ended.
    """

    forecaster: Forecaster
    rmse: float
    naive_rmse: float
    held_out: list[HeldOut] = field(repr=False)
    iterations: int
    ending: Literal["finished", "stopped", "stalled"]


class Trainer(Settings):
    """The settings for training a `Forecaster`. Those that are left out are chosen from the series.

    It learns from the first four fifths of the series alone, and is scored on the rest. Then it learns from those rows
    too, so that its forecasts follow the latest trend.

    Settings:
        horizon: The rows ahead that it learns to forecast above all, and is scored at. The default is 1.
        window: The most rows that a forecast may read. By default it reads as many seasons as help.
        iterations: The most updates of the LSTM. By default they grow with the series.
        seed: Decides the LSTM's first weights and the order of its samples.
        output: The `.sextant` file to save the result in.
    """

    def __init__(
        self,
        series: Series,
        *,
        horizon: int | None = None,
        window: int | None = None,
        iterations: int | None = None,
        seed: int | None = None,
        output: StrPath | None = None,
    ) -> None:
        self._make("series.Trainer", locals())

    def fit(
        self, device: Device | str | None = None, *, on_progress: Callable[[Progress], object] | None = None
    ) -> Outcome:
        """Trains to the end, telling `on_progress` of each update.

        If that returns True, the LSTM learns no more, and the forecaster is scored and saved as it is. So it is if the
        callback raises, or on Ctrl-C, and then the exception goes on.
        """
        return fit_series(self, device, on_progress)
