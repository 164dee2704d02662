"""Simulated series of 24-2 fields with a known truth, shaped on real eyes.

They train and check the verdict. Arrays are (eyes, visits, points).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from ml.fields.layout import XY
from ml.fields.retest import noise_db
from ml.lines import fit_lines
from ml.verdict.anatomy import anatomy


def truths(
    real: Sequence[tuple[np.ndarray, np.ndarray]], count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Starting fields and point-wise rates of eyes that get worse, from real (years, fields) series.

    Rates come in four shapes, so that nothing can be tuned to one: a real eye's own, with or without
    improving points; the same smoothed along the bundles; and one deepening defect.
    """
    grid = anatomy(XY)
    starts: list[np.ndarray] = []
    rates = []
    while len(starts) < count:
        years, db = real[int(rng.integers(len(real)))]
        start, own = db.mean(axis=0), fit_lines(years, db).slope
        if start.mean() > 27 and rng.random() < 0.6:  # a glaucoma clinic has fewer normal fields
            continue
        edge = 1 + 4 * ((start > 8) & (start < 26))
        defect = (grid.near, grid.bundle)[rng.integers(2)][:, rng.choice(len(XY), p=edge / edge.sum())]
        rate = (
            np.minimum(own, 0) * rng.uniform(0.2, 0.8),
            np.where(own > 0, 0.3 * own, own) * rng.uniform(0.3, 1),
            np.minimum(own @ grid.near, 0) * rng.uniform(0.4, 1),
            -defect / defect.max() * rng.uniform(0.7, 2.5) * rng.uniform(0.5, 1.5, len(XY)),
        )[rng.integers(4)]
        if -0.7 < rate.mean() < -0.04:
            starts.append(np.where(start < 1, -5, start))
            rates.append(rate)
    return np.array(starts), np.array(rates)


def staircase(
    true_db: np.ndarray,
    rng: np.random.Generator,
    false_positives: float | np.ndarray = 0.03,
    false_negatives: float | np.ndarray = 0.01,
) -> np.ndarray:
    """A 4-2 dB staircase, repeated where it ends far from its start, on Henson's (2000) response curves."""
    spread = np.minimum(np.exp(3.27 - 0.081 * true_db), 6)

    def run(level: np.ndarray) -> np.ndarray:
        step, last_seen = np.full(level.shape, 4.0), np.zeros(level.shape)
        before, done = np.zeros(level.shape), np.zeros(level.shape, bool)
        for _ in range(13):
            chance = false_positives + (1 - false_positives - false_negatives) * ndtr(
                (true_db - level) / spread
            )
            seen = rng.random(level.shape) < chance
            last_seen = np.where(seen & ~done, level, last_seen)
            direction = np.where(seen, 1.0, -1.0)
            reversal = before * direction < 0
            done |= (reversal & (step == 2)) | np.where(seen, level >= 40, level <= 0)
            step, before = np.where(reversal, 2, step), direction
            level = np.clip(level + direction * step, 0, 40)
        return last_seen

    start = np.round(0.6 * np.clip(true_db + rng.normal(0, 3, true_db.shape), 4, 32) + 0.4 * 26)
    first = run(start)
    return np.where(np.abs(first - start) > 4, run(first), first)


def unreliable(true_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return staircase(true_db, rng, 0.15, 0.03)


def whole_field_shifts(true_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Measure fields with one visit in ten shifted 2 dB up or down all over."""
    return staircase(true_db + rng.choice([-2, 0, 2], (*true_db.shape[:2], 1), p=[0.05, 0.9, 0.05]), rng)


def retest_like(true_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The retest eyes' noise by depth: heavy-tailed, shared with neighbours and the visit, uneven by eye."""
    near = anatomy(XY).near / np.linalg.norm(anatomy(XY).near, axis=0)
    own = rng.standard_t(5, true_db.shape) * 0.6
    local, visit = rng.normal(0, 0.5, true_db.shape) @ near, rng.normal(0, 0.25, (*true_db.shape[:2], 1))
    size = noise_db(np.where(true_db > -3, np.maximum(true_db, 8), 2)) * rng.lognormal(
        0, 0.25, (len(true_db), 1, 1)
    )
    return np.clip(np.round(true_db + size * (own + local + visit)), 0, 40)
