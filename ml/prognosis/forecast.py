"""One eye under usual care: its MD, its chance of a fall, and its points, at any later date."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ml.exams import NOT_SEEN_DB, years_between
from ml.models.cards import Tensors, shipped
from ml.prognosis import md_network, point_network
from ml.prognosis.history import History

MODEL = "field-forecast"
FALL_DB = 3.0
MEDIAN_AND_LIMITS = np.array([0, -1.645, 1.645])  # in normal deviates; the limits hold 90%


@dataclass(frozen=True, eq=False)
class Forecast:
    """Years count from the newest field."""

    history: History
    weights: Tensors
    outputs: np.ndarray
    terms: np.ndarray

    def spread(self, years: float | np.ndarray) -> md_network.Spread:
        return md_network.spread(self.outputs, self.terms, years)

    def md(self, years: float) -> np.ndarray:
        """The median MD, and its lower and upper 90% limits."""
        return self.spread(years).quantile(MEDIAN_AND_LIMITS)

    def chance_3db(self, years: float) -> float:
        """The chance that MD is then 3 dB or more below the mean of the last two fields."""
        fallen_db = self.history.recent_db - FALL_DB
        if fallen_db < md_network.LOWEST_DB:
            return 0.0
        return float(ndtr(self.spread(years).deviate(fallen_db)))

    def points(self, date: dt.date) -> np.ndarray | None:
        """(3, 52) median, lower and upper sensitivities on that date; None for an eye without points."""
        series = self.history.series
        if series is None or not series.fields:
            return None
        inputs = point_network.summaries(
            series.years, series.sensitivity_db, series.normal_db, series.ages[-1]
        )
        level, slope = point_network.lines(inputs, self.weights)
        years = years_between(series.fields[-1].date, date)
        md_db = self.md(years_between(self.history.date, date))[0]
        db, low, high = point_network.points_at(level, slope, years, series.ages[-1] + years, md_db)
        return np.array([np.where(db > 0, db, series.floor_db), np.where(low > 0, low, NOT_SEEN_DB), high])


def forecast(history: History, fellow: History | None = None, weights: Tensors | None = None) -> Forecast:
    """Forecast one eye, by the shipped weights unless others are given."""
    weights = weights or shipped(MODEL).tensors
    inputs, terms = md_network.read(history, fellow)
    outputs = md_network.outputs(md_network.standardised(inputs[None], weights), weights)
    return Forecast(history, weights, outputs.mean(axis=0)[0], terms)
