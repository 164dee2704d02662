"""A clinic's fields at a glance: the study's exploration, on the series that pass its filters."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ml.agreement import cohen_kappa
from ml.fields.analysis import FieldAnalysis
from ml.fields.change import pointwise_change
from ml.fields.layout import XY
from ml.fields.method import TITLES
from ml.fields.vote import Vote

VERSION = "1"
MAPS = ("sensitivity_db", "total_deviation_db", "pattern_deviation_db")
AGE_EDGES = np.arange(0, 131, 5)
MD_EDGES = np.arange(-36, 9, 2)
MINUTE_EDGES = np.arange(0, 20.1, 0.5)


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: np.ndarray
    counts: np.ndarray  # values beyond the edges count in the end bins
    median: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Cohort:
    eyes: int  # with a current 24-2 SITA series
    fields: int
    age: Histogram  # of fields, as are the next two
    md: Histogram
    minutes: Histogram
    minutes_by_age: np.ndarray  # (bands, 4): mid age, then the quartiles of duration
    age_duration_r: float | None
    correlations: dict[str, np.ndarray]  # (52, 52) for each of MAPS; empty under three fields
    # The rest is of the eyes that have a vote.
    by_count: tuple[int, ...]  # eyes in which 0, 1, ... 6 methods show worsening
    by_method: tuple[int, ...]  # eyes that each method flags, in the order of `method.TITLES`
    kappa: np.ndarray  # (6, 6), NaN where undefined
    explained: tuple[float, float]  # the two principal components' shares of the variance


@dataclass(frozen=True)
class Dot:
    """One eye on the first two principal components of point-wise change."""

    key: int
    vote: Vote
    x: float  # positive for loss
    y: float


def _histogram(values: np.ndarray, edges: np.ndarray) -> Histogram:
    values = values[np.isfinite(values)]
    counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
    return Histogram(edges, counts, float(np.median(values)) if values.size else None)


def _correlation(moments: np.ndarray) -> np.ndarray:
    """From the summed products of the 52 values and a constant 1. NaN for a point that never varies."""
    count, sums = moments[-1, -1], moments[-1, :-1]
    covariance = moments[:-1, :-1] - np.outer(sums, sums) / count
    sd = np.sqrt(np.where(np.diag(covariance) > 1e-6, np.diag(covariance), np.nan))
    return covariance / np.outer(sd, sd)


def _principal_components(change: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    if len(change) < 3 or not np.ptp(change, axis=0).any():
        return np.zeros((len(change), 2)), (0.0, 0.0)
    centred = change - change.mean(axis=0)
    _, singular, axes = np.linalg.svd(centred, full_matrices=False)
    # An axis has no sign of its own: make loss point right, and loss of the upper field point up.
    signs = -np.copysign(1, [axes[0].sum(), axes[1] @ XY[:, 1]])
    first, second = (singular[:2] ** 2 / (singular**2).sum()).tolist()
    return centred @ axes[:2].T * signs, (first, second)


def _duration_with_age(ages: np.ndarray, minutes: np.ndarray) -> tuple[np.ndarray, float | None]:
    ages, minutes = ages[np.isfinite(minutes)], minutes[np.isfinite(minutes)]
    band = ages // 10
    rows = [[10 * k + 5, *np.percentile(minutes[band == k], (25, 50, 75))] for k in np.unique(band)]
    varied = len(ages) > 2 and np.ptp(ages) > 0 and np.ptp(minutes) > 0
    return np.array(rows).reshape(-1, 4), float(np.corrcoef(ages, minutes)[0, 1]) if varied else None


def summarise(analyses: Iterable[tuple[int, FieldAnalysis]]) -> tuple[Cohort, list[Dot]]:
    """Summarise a cohort from each eye's key and analysis, one at a time, keeping no field's points."""
    moments = np.zeros((len(MAPS), len(XY) + 1, len(XY) + 1))
    per_field, keys, answers, votes, changes = [], [], [], [], []
    for key, analysis in analyses:
        series, by_key = analysis.main, analysis.by_key
        if series is None or not series.keys:
            continue
        fields = [by_key[field] for field in series.keys]
        maps = np.ones((len(MAPS), len(fields), len(XY) + 1))
        maps[..., :-1] = [[getattr(field, name) for field in fields] for name in MAPS]
        moments += maps.transpose(0, 2, 1) @ maps
        per_field.append(np.array([(field.age, field.md, field.duration_s) for field in fields], float))
        if series.vote is not None:
            keys.append(key)
            answers.append([bool(method.worsening) for method in series.methods])
            votes.append(series.vote)
            changes.append(pointwise_change(np.arange(len(fields)), maps[1, :, :-1]))

    ages, md, seconds = np.vstack([np.empty((0, 3)), *per_field]).T
    minutes_by_age, age_duration_r = _duration_with_age(ages, seconds / 60)
    components, explained = _principal_components(np.array(changes))
    by_method = np.array(answers, bool).reshape(-1, len(TITLES)).T.tolist()
    kappa = [[cohen_kappa(one, other) if keys else None for other in by_method] for one in by_method]
    cohort = Cohort(
        eyes=len(per_field),
        fields=len(ages),
        age=_histogram(ages, AGE_EDGES),
        md=_histogram(md, MD_EDGES),
        minutes=_histogram(seconds / 60, MINUTE_EDGES),
        minutes_by_age=minutes_by_age,
        age_duration_r=age_duration_r,
        correlations=dict(zip(MAPS, map(_correlation, moments), strict=True)) if len(ages) >= 3 else {},
        by_count=tuple(sum(sum(row) == count for row in answers) for count in range(len(TITLES) + 1)),
        by_method=tuple(map(sum, by_method)),
        kappa=np.array(kappa, float),
        explained=explained,
    )
    return cohort, [
        Dot(key, vote, *xy) for key, vote, xy in zip(keys, votes, components.tolist(), strict=True)
    ]
