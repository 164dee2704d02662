"""The plain rules that a forecast has to beat, and the rules of version 0.1.0 that it replaced."""

from collections.abc import Sequence

import numpy as np

from ml.prognosis import courses
from ml.prognosis.history import History

NO_CHANGE, OLD_RULE = "No change from the last field", "The rule of 0.1.0"
SLOPE, MOVING_AVERAGE = "The MD slope", "A moving average less 0.15 dB a year; today's MD as the risk"


def moving_average(values: np.ndarray) -> np.ndarray:
    """The average through time in which each new field has half the weight."""
    average = values[0]
    for value in values[1:]:
        average = (average + value) / 2
    return average


def _old_rate(history: History, slope: float) -> float:
    """The slope behind 0.1.0's outlook: drawn towards −0.2 dB a year in a short or noisy series."""
    time = history.years - history.years.mean()
    residuals = history.md_db - history.md_db.mean() - slope * time
    precision = time @ time * len(time) / (residuals @ residuals + 2)
    return (precision * slope - 0.2) / (precision + 1)


def of_eye(history: History, years: float) -> dict[str, tuple[float, float]]:
    """Each rule's MD so many years on, and its score for a fall. The two lines need three fields."""
    newest, lines = float(history.md_db[-1]), {}
    if rate := courses.md_rate(history):
        for name, slope in ((OLD_RULE, _old_rate(history, rate.db)), (SLOPE, rate.db)):
            md_db = history.md_db.mean() + slope * (years - history.years.mean())
            lines[name] = (max(courses.BLIND_DB, md_db), -slope)
    average = float(moving_average(history.md_db))
    return lines | {NO_CHANGE: (newest, np.nan), MOVING_AVERAGE: (average - 0.15 * years, -newest)}


def old_risk(eyes: Sequence[History], age: float) -> float:
    """The score that ordered 0.1.0's worklist, with a surely falling MD standing in for "progressing"."""
    span = min(25, max(5, 90 - age))
    now, later, points = [courses.BLIND_DB] * 2, [courses.BLIND_DB] * 2, [0, 0]
    for side, eye in enumerate(eyes):
        measured = courses.md_rate(eye)
        assert measured
        trust = 0.25 / (0.25 + (measured.margin / 2) ** 2)
        rate = min(0, trust * measured.db - 0.1 * (1 - trust))
        if courses.sure_fall(eye):
            rate, points[side] = min(rate, -0.3), 30
        now[side] = min(eye.md_db[-1], 0)
        later[side] = now[side] + rate * span
    lost_now, lost_later = (float(courses.both_eyes_db(*mds)) / courses.BLIND_DB for mds in (now, later))
    return 100 * (lost_later - lost_now) * (1 + 2 * lost_now) + 15 * lost_now + max(points) + min(points) / 4
