"""The 24-2C's ten extra points as a measure. Its other 52 belong to the 24-2 series."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ml.exams import Field, years_from_first
from ml.fields.central import CentralPoints, central_points
from ml.fields.grids import EXTRA_24_2C
from ml.fields.retest import noise_db
from ml.fields.sudden import LOOK_BACK
from ml.lines import MIN_FOR_SLOPE, fit_lines
from ml.verdict.course import RELIABLE_DB
from ml.verdict.field_drop import History, fallen_points
from ml.verdict.measures.protocol import Measure, MeasuredSeries, Sources
from ml.verdict.odds import Scale, at_any_place, trend_odds
from ml.verdict.permutation import Test, permutation_test
from ml.verdict.place import Place
from ml.verdict.rates import Readings
from ml.verdict.results import Alert, Drop, Rate
from ml.verdict.wording import count_of

WEIGHT = 0.2  # beside the 1 of the other 52
THRESHOLD_Z = 1.0
SCALE = Scale(slow_loss=0.5, ageing_sd=0.05, retest_sd=1.2)  # of the two hemifields' means
POINTS_NEEDED = 2
LONE_POINT_DB = 20.0  # a fall that counts at a single point
_UPPER = EXTRA_24_2C[:, 1] > 0
_HALVES = np.column_stack([_UPPER, ~_UPPER]) / 5  # (points, 2): weights of each hemifield's mean


class CentralSeries(MeasuredSeries):
    def __init__(self, tested: dict[Field, CentralPoints], current: bool, history: History) -> None:
        self.measure = CENTRAL
        self.label = "24-2C central points"
        self.exams = self.fields = list(tested)
        self.current = current
        self.history = history
        measured = np.array([points.sensitivity_db for points in tested.values()])
        deviation = np.array([points.total_deviation_db for points in tested.values()])
        self.normal_db = measured[-1] - deviation[-1]
        self.db = np.maximum(deviation + self.normal_db, 0)  # at the newest age, as in `Course`
        self.years = years_from_first(self.dates)
        self.at_floor = bool(self.db[-2:].max() < RELIABLE_DB)

    def rate(self, start: dt.date = dt.date.min, end: dt.date = dt.date.max) -> Rate | None:
        return Readings(CENTRAL.name, "dB", self.label, self.dates, self.db.mean(axis=1)).rate(start, end)

    def test_change(self) -> Test | None:
        if len(self.db) < MIN_FOR_SLOPE:
            return None
        level = self.db.mean(axis=0)
        points = 3 * np.tanh((self.db - level) / noise_db(level) / 3)  # one wild threshold must not decide
        signals = np.hstack([points, 2 * points @ _HALVES])
        signals -= signals.mean(axis=0)
        signals /= np.sqrt((signals.var(axis=0) + signals.var()) / 2 + 1e-6)

        def statistic(scores: np.ndarray) -> np.ndarray:
            z = scores @ signals
            return (np.maximum(z - THRESHOLD_Z, 0) ** 2).sum(axis=1) + 0.001 * z.sum(axis=1)

        return replace(permutation_test(self.years, statistic), weight=WEIGHT)

    def _expected_db(self, position: int) -> np.ndarray:
        """Deviations, from the earlier 24-2C fields, or for the first from the points around these."""
        if position == 0:
            return self.history.expected_db(EXTRA_24_2C, self.fields[0], None)
        earlier = self.db[:position][-LOOK_BACK:]
        return np.minimum(earlier[-1], np.median(earlier, axis=0)) - self.normal_db

    def find_drop(self) -> Drop | None:
        recent = self.history.recent()
        for position, field in reversed(list(enumerate(self.fields))):
            if field.date not in recent:
                break
            expected, deviation = self._expected_db(position), self.db[position] - self.normal_db
            points = fallen_points(expected, deviation, POINTS_NEEDED)
            if points is None:
                points = expected - deviation >= LONE_POINT_DB
            if not points.any():
                continue
            rows = expected + self.normal_db, self.db[position], self.db[-1]
            was, found, newest = (float(db[points].mean()) for db in rows)
            if was - newest < (was - found) / 2:
                continue
            return Drop(
                measure=CENTRAL.name,
                series=self.label,
                key=field.key,
                date=field.date,
                where="central field",
                expected=was,
                found=found,
                unit="dB",
                confirmed=field is not self.fields[-1],
                across_kinds=position == 0,
                text=(
                    f"At {points.sum()} of the 24-2C's ten extra central points, sensitivity fell from "
                    f"{was:.0f} to {found:.0f} dB on {field.date:%d %b %Y}."
                ),
            )
        return None

    def _half_slopes(self) -> np.ndarray:
        return fit_lines(self.years, self.db @ _HALVES).slope

    def odds(self, tests: int) -> np.ndarray:
        return at_any_place(trend_odds(self.years[:tests], self.db[:tests] @ _HALVES, None, SCALE).mean())

    def place(self, warnings: Sequence[Alert]) -> Place:
        upper, lower = self._half_slopes()
        if upper < 0 and upper < 2 * lower:
            return Place("upper central field", ("t",))
        return Place("lower central field" if lower < 0 and lower < 2 * upper else "central field", ("t",))

    def counted(self) -> str:
        return f"the extra central points of {count_of(len(self.fields), '24-2C field')}"


def _find_series(sources: Sources) -> list[CentralSeries]:
    found = []
    for course in sources.courses:
        if tested := {field: points for field in course.series.fields if (points := central_points(field))}:
            found.append(CentralSeries(tested, course.series.current, sources.history))
    return found


CENTRAL = Measure(
    name="central", title="Central points", noun="field", unit="dB", of_vision=True, find_series=_find_series
)
