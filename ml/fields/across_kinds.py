"""Fields of any grid, stimulus or perimeter on one rough scale: deviation from a healthy eye's values."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ml.fields.layout import XY
from ml.fields.norms import shipped_norms
from ml.fields.series import Series

SIZE_V_DB = 3.0  # how much higher a healthy point reads than with size III
HUMPHREY_ASB = 10_000  # the brightest stimulus, which is 0 dB
OCTOPUS_DB = -4.0  # the usual Octopus's brightest is 4 dB dimmer
SIZE_V_DEPTH = 2.0  # a defect may be this many times deeper with size III
USUAL_AGE = 65.0
REACH_STEPS = 1.05  # how far a point speaks for its surroundings, in steps of its grid


@lru_cache(maxsize=64)
def _from_24_2(points: bytes) -> np.ndarray:
    """(52, points): weights that carry values from the 24-2 to these points."""
    weights = 1 / (np.linalg.norm(XY[:, None] - np.frombuffer(points).reshape(-1, 2), axis=2) + 1e-3) ** 4
    return weights / weights.sum(axis=0)


def normal_db(series: Series) -> np.ndarray:
    """The series' normal values, (fields, points). Where it has none they are estimated from the 24-2's."""
    if not series.raw:
        return series.normal_db
    ages = np.where(np.isnan(series.ages), USUAL_AGE + series.years, series.ages)
    normal = shipped_norms("24-2").normal_db(ages) @ _from_24_2(np.asarray(series.xy, float).tobytes())
    if series.kind.stimulus == "V":
        normal += SIZE_V_DB
    dimmer = series.kind.scale == "octopus" and series.tests[0].maximum_asb != HUMPHREY_ASB
    return normal + OCTOPUS_DB if dimmer else normal


def deviation_db(series: Series) -> np.ndarray:
    """Total deviation, (fields, points), with "not seen" as 0 dB."""
    return np.maximum(series.sensitivity_db, 0) - normal_db(series)


def lowest_nearby(xy: np.ndarray, known_xy: np.ndarray, known_db: np.ndarray) -> np.ndarray:
    """At each point its own known value, or the lowest around it in its hemifield; NaN out of reach."""
    if len(known_xy) < 2:
        return np.full(len(xy), np.nan)
    step = np.median(np.sort(np.linalg.norm(known_xy[:, None] - known_xy, axis=2))[:, 1])
    distance = np.linalg.norm(xy[:, None] - known_xy, axis=2)
    around = (distance <= REACH_STEPS * step) & (xy[:, 1, None] * known_xy[:, 1] >= 0)
    same = distance < 0.5
    used = np.where(same.any(axis=1, keepdims=True), same, around)
    return np.fmin.reduce(np.where(used, known_db, np.nan), axis=1)


def least_expected_db(xy: np.ndarray, stimulus: str, earlier: Sequence[tuple[Series, int]]) -> np.ndarray:
    """The lowest deviation at these points that earlier fields make likely; NaN where they say nothing.

    Each of `earlier` is a series and how many of its fields came before. Its last three are used.
    """
    expected = np.full(len(xy), np.nan)
    for series, count in earlier:
        recent = deviation_db(series)[:count][-3:]
        level = np.minimum(recent.mean(axis=0), recent[-1])
        if series.kind.stimulus == "V" and stimulus != "V":
            level = np.minimum(level, SIZE_V_DEPTH * level)
        expected = np.fmin(expected, lowest_nearby(xy, series.xy, level))
    return expected
