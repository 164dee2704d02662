"""Event analysis: which points have fallen from two baseline fields by more than retesting explains.

The rule is that of the perimeter's Guided Progression Analysis. The limits are ours, from `ml.fields.retest`.
"""

import datetime as dt
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ml.fields.across_kinds import deviation_db
from ml.fields.maps import PATTERN_VALID_ABOVE_DB, general_height
from ml.fields.retest import change_limit_db
from ml.fields.series import Series

BASELINES = 2
POINTS_NEEDED = 3
POSSIBLE_RUN, LIKELY_RUN = 2, 3
OCTOPUS_LIMITS = 2.0  # times the 24-2's: so 5% of points are flagged in GRAPE's eyes, forwards or backwards


@dataclass(frozen=True, kw_only=True, eq=False)
class EventVisit:
    """One follow-up field against the baselines. Arrays follow `Events.xy`."""

    date: dt.date
    key: int | None
    change_db: np.ndarray  # in pattern deviation
    # Fields in a row on which the point was worse, at most 3: an open, half-filled or filled triangle.
    run: np.ndarray
    alert: Literal["none", "possible", "likely"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Events:
    series: str
    xy: np.ndarray  # (points, 2), right-eye layout, without the blind spot
    baseline_dates: tuple[dt.date, ...]
    baseline_keys: tuple[int | None, ...]
    out_of_range: np.ndarray  # too deep at baseline to show further loss: drawn as a cross
    visits: tuple[EventVisit, ...]
    borrowed_limits: bool = False  # those of the size III 24-2 stand in, for want of retest data
    of_total_deviation: bool = False  # the baselines are too deep for pattern deviation

    @property
    def alert(self) -> str:
        return self.visits[-1].alert if self.visits else "none"


def event_analysis(series: Series) -> Events | None:
    """Compare each follow-up with the two baselines.

    None without a follow-up, and for a size III 24-2 whose baselines have no valid pattern deviation. Other
    kinds of field serve the eyes that are past that, so there they are compared on total deviation.
    """
    if len(series.fields) <= BASELINES:
        return None
    total, borrowed = deviation_db(series), series.norms is None or series.kind.grid != "24-2"
    too_deep = bool(total[:BASELINES].mean() < PATTERN_VALID_ABOVE_DB)
    if too_deep and not borrowed:
        return None
    height = np.zeros(len(total)) if too_deep else general_height(total)
    # With hardly a healthy point left, a field's own height would cancel its loss.
    height[total.mean(axis=1) < PATTERN_VALID_ABOVE_DB] = height[:BASELINES].mean()
    pattern = total - height[:, None]
    baseline = pattern[:BASELINES].mean(axis=0)
    limit = change_limit_db(baseline) * (OCTOPUS_LIMITS if series.kind.scale == "octopus" else 1)
    out_of_range = np.maximum(series.sensitivity_db[:BASELINES], 0).mean(axis=0) + limit <= 0

    visits, run = [], np.zeros(len(series.xy), np.int8)
    for field, change in zip(series.fields[BASELINES:], pattern[BASELINES:] - baseline, strict=True):
        run = np.minimum(run + 1, LIKELY_RUN) * ((change < limit) & ~out_of_range)
        likely, possible = (np.count_nonzero(run >= n) >= POINTS_NEEDED for n in (LIKELY_RUN, POSSIBLE_RUN))
        visits.append(
            EventVisit(
                date=field.date,
                key=field.key,
                change_db=change,
                run=run,
                alert="likely" if likely else "possible" if possible else "none",
            )
        )
    return Events(
        series=series.kind.label,
        xy=series.xy,
        baseline_dates=series.dates[:BASELINES],
        baseline_keys=tuple(field.key for field in series.fields[:BASELINES]),
        out_of_range=out_of_range,
        visits=tuple(visits),
        borrowed_limits=borrowed,
        of_total_deviation=too_deep,
    )
