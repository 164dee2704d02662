"""How well scores separate two classes. Higher scores mean positive; intervals resample patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import ndtr

from ml.models.cards import Estimate, LikelihoodRatio

RESAMPLES = 1000
LIKELIHOOD_EDGES = (0.0, 0.05, 0.1, 0.5, 0.9, 0.95, 1.0)


@dataclass(frozen=True)
class Curve:
    """Positives and negatives at or above each threshold, from the highest; the first point is (0, 0)."""

    thresholds: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    @property
    def sensitivity(self) -> np.ndarray:
        return self.positives / self.positives[-1]

    @property
    def specificity(self) -> np.ndarray:
        return 1 - self.negatives / self.negatives[-1]

    @property
    def precision(self) -> np.ndarray:
        called = self.positives + self.negatives
        return np.divide(self.positives, called, out=np.ones(len(called)), where=called > 0)

    def auc(self) -> float:
        return float(-np.trapezoid(self.sensitivity, self.specificity))

    def average_precision(self) -> float:
        return float(np.diff(self.sensitivity) @ self.precision[1:])

    def sensitivity_at(self, specificity: float) -> float:
        """The best sensitivity of any threshold that is at least this specific."""
        return float(self.sensitivity[self.specificity >= specificity - 1e-12].max())

    def youden(self) -> tuple[float, float, float]:
        """The threshold, sensitivity and specificity with the greatest sum of the last two."""
        best = 1 + int(np.argmax((self.sensitivity + self.specificity)[1:]))
        return float(self.thresholds[best]), float(self.sensitivity[best]), float(self.specificity[best])


def curve_of(targets: np.ndarray, scores: np.ndarray) -> Callable[[np.ndarray], Curve]:
    """The curve as a function of the rows' weights. Scores are sorted once, so a bootstrap is cheap."""
    levels, level = np.unique(-np.asarray(scores, float), return_inverse=True)
    thresholds, positive = np.r_[np.inf, -levels], np.asarray(targets, bool)

    def weighted(weights: np.ndarray) -> Curve:
        counts = (np.bincount(level + 1, weights * side, len(thresholds)) for side in (positive, ~positive))
        return Curve(thresholds, *map(np.cumsum, counts))

    return weighted


def curve(targets: np.ndarray, scores: np.ndarray) -> Curve:
    return curve_of(targets, scores)(np.ones(len(targets)))


def auc(targets: np.ndarray, scores: np.ndarray) -> float:
    return curve(targets, scores).auc()


def bootstrap(
    statistics: Callable[[np.ndarray], Sequence[float] | np.ndarray],
    targets: np.ndarray,
    patients: np.ndarray,
    resamples: int = RESAMPLES,
) -> list[Estimate]:
    """Percentile intervals for `statistics(row weights)`. Resamples that lack a class are dropped."""
    names, patient = np.unique(patients, return_inverse=True)
    random, positive = np.random.default_rng(0), np.asarray(targets, bool)
    drawn = []
    for _ in range(resamples):
        weights = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))[patient]
        if weights[positive].any() and weights[~positive].any():
            drawn.append(statistics(weights))
    low, high = np.percentile(np.array(drawn), [2.5, 97.5], axis=0)
    whole = statistics(np.ones(len(patient)))
    return [Estimate(*map(float, row)) for row in zip(whole, low, high, strict=True)]


def auc_by_patient(
    targets: np.ndarray, scores: np.ndarray, patients: np.ndarray, resamples: int = RESAMPLES
) -> Estimate:
    weighted = curve_of(targets, scores)
    return bootstrap(lambda weights: [weighted(weights).auc()], targets, patients, resamples)[0]


def rates(targets: np.ndarray, called: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """The sensitivity and specificity of yes-or-no answers."""
    positive, called = np.asarray(targets, bool), np.asarray(called, bool)
    weights = np.ones(len(positive)) if weights is None else weights
    found, cleared = weights[positive & called].sum(), weights[~positive & ~called].sum()
    return float(found / weights[positive].sum()), float(cleared / weights[~positive].sum())


def balanced_accuracy(targets: np.ndarray, called: np.ndarray, weights: np.ndarray | None = None) -> float:
    return sum(rates(targets, called, weights)) / 2


@dataclass(frozen=True)
class CalibrationBin:
    predicted: float
    observed: float
    count: int


def calibration(targets: np.ndarray, probabilities: np.ndarray, bins: int = 10) -> list[CalibrationBin]:
    place = np.minimum((probabilities * bins).astype(int), bins - 1)
    members = [place == k for k in np.unique(place)]
    return [
        CalibrationBin(float(probabilities[rows].mean()), float(targets[rows].mean()), int(rows.sum()))
        for rows in members
    ]


def interval_of(probability: np.ndarray | float) -> np.ndarray:
    return np.digitize(probability, LIKELIHOOD_EDGES[1:-1])


def likelihood_ratios(
    targets: np.ndarray, probabilities: np.ndarray, patients: np.ndarray, resamples: int = RESAMPLES
) -> list[LikelihoodRatio]:
    """Interval likelihood ratios. An empty cell counts as half a case, so none is zero or infinite."""
    place, positive, size = interval_of(probabilities), np.asarray(targets, bool), len(LIKELIHOOD_EDGES) - 1

    def ratios(weights: np.ndarray) -> np.ndarray:
        yes, no = (np.bincount(place, weights * side, size) for side in (positive, ~positive))
        return (np.maximum(yes, 0.5) / yes.sum()) / (np.maximum(no, 0.5) / no.sum())

    result = []
    estimates = bootstrap(ratios, targets, patients, resamples)
    for k, ((start, end), found) in enumerate(zip(pairwise(LIKELIHOOD_EDGES), estimates, strict=True)):
        yes, no = int((positive & (place == k)).sum()), int((~positive & (place == k)).sum())
        # A bootstrap never fills an empty cell, so the interval is at least as wide as the log method's.
        variance = 1 / max(yes, 0.5) - 1 / positive.sum() + 1 / max(no, 0.5) - 1 / (~positive).sum()
        factor = float(np.exp(1.96 * np.sqrt(variance)))
        ratio = Estimate(
            found.value, min(found.low, found.value / factor), max(found.high, found.value * factor)
        )
        result.append(LikelihoodRatio(start, end, yes, no, ratio if yes + no else None))
    return result


@dataclass(frozen=True)
class Comparison:
    first_auc: float
    second_auc: float
    difference: Estimate  # first minus second
    p: float  # two-sided


def _placements(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    among = np.sort(among)
    return (np.searchsorted(among, values, "left") + np.searchsorted(among, values, "right")) / 2 / len(among)


def delong(
    targets: np.ndarray, first: np.ndarray, second: np.ndarray, patients: np.ndarray | None = None
) -> Comparison:
    """DeLong's test of two AUCs on the same rows; with patients, Obuchowski's form for clustered rows."""
    positive = np.asarray(targets, bool)
    _, patient = np.unique(np.arange(len(positive)) if patients is None else patients, return_inverse=True)
    found = [_placements(scores[positive], scores[~positive]) for scores in (first, second)]
    cleared = [1 - _placements(scores[~positive], scores[positive]) for scores in (first, second)]
    difference, size = float(found[0].mean() - found[1].mean()), patient.max() + 1
    parts, variance = [], 0.0
    for side, (one, other) in ((positive, found), (~positive, cleared)):
        parts.append(np.bincount(patient[side], one - other - difference, size) / side.sum())
        clusters = len(np.unique(patient[side]))
        variance += clusters / max(clusters - 1, 1) * (parts[-1] @ parts[-1])
    error = float(np.sqrt(max(variance + 2 * size / (size - 1) * (parts[0] @ parts[1]), 0)))
    p = float(2 * ndtr(-abs(difference) / error)) if error else float(difference == 0)
    interval = Estimate(difference, difference - 1.96 * error, difference + 1.96 * error)
    return Comparison(float(found[0].mean()), float(found[1].mean()), interval, p)
