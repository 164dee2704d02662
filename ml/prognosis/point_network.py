"""Each point of a 24-2 at a future date, with 90% limits.

A small network reads summaries of a point's history, of its neighbours' and of the whole field's. It gives
straight lines for the median and for the 5th and 95th percentiles, so one pass serves any date.
"""

from typing import Any

import numpy as np

from ml.fields.layout import SAME_HEMIFIELD, XY
from ml.fields.maps import general_height, mean_deviation
from ml.fields.norms import shipped_norms

HISTORY = 12  # fields; older ones add nothing to the level and blur the present rate
HIGHEST_DB = 38.0
MD_PULL = 0.6  # how far the points move towards the forecast of MD, which learned from longer series


def _pool(across: float, along: float, itself: float) -> np.ndarray:
    apart = (((XY[:, None] - XY) / (along, across)) ** 2).sum(axis=2)
    weights = np.where(SAME_HEMIFIELD, np.exp(-apart / 2), 0)
    np.fill_diagonal(weights, itself)
    return weights / weights.sum(axis=1, keepdims=True)


_NEIGHBOURS, _REGION = _pool(4.5, 6, 0), _pool(10, 14, 1)


def summaries(years: np.ndarray, db: np.ndarray, normal_db: np.ndarray, age: float) -> np.ndarray:
    """The network's (52, inputs), of about unit size. The first is the moving average, in tens of dB."""
    years, db, normal_db = years[-HISTORY:], db[-HISTORY:], normal_db[-HISTORY:]
    db = np.where(db > 0, np.clip(db + normal_db[-1] - normal_db, 0, HIGHEST_DB), 0)
    count, back = len(years), np.arange(len(years))[::-1]
    fast, slow = 0.5**back, 0.85**back
    fast[0] *= 2
    average, slow = fast @ db / fast.sum(), slow / slow.sum()
    mean, time = slow @ db, years - slow @ years
    slope = slow * time @ db / (slow * time @ time + 4 / count)
    recent = np.sort(db[-5:], axis=0)
    median = (recent[len(recent) // 2] + recent[(len(recent) - 1) // 2]) / 2
    deviation = average - normal_db[-1]
    own = np.column_stack([
        deviation / 8, (db[-1] - average) / 3, (mean - average) / 2, (median - average) / 2,
        slope * 1.5, np.sqrt(slow @ (db - mean) ** 2) / 3,
    ])  # fmt: skip
    point = np.column_stack([
        average / 10, np.minimum(average, 4) / 2, (recent[-1] - average) / 4, (recent[0] - average) / 4,
        (normal_db[-1] - 29) / 2, XY / 15,
    ])  # fmt: skip
    seeing = np.where(average > 5, 1.001, 0.001)
    eye = np.hstack([
        seeing @ own / seeing.sum(), general_height(deviation) / 4, deviation.mean() / 8, 1 / count,
        (min(max(age, 15), 95) - 65) / 15, np.log1p(-time[0]), np.log1p(years[-1] - years[-min(2, count)]),
    ])  # fmt: skip
    return np.hstack([point, own, _NEIGHBOURS @ own, _REGION @ own, np.tile(eye, (len(XY), 1))])


def lines(inputs: Any, weights: dict[str, Any], xp: Any = np) -> tuple[Any, Any]:
    """Levels and slopes, each (3, ..., 52). Also takes batches of PyTorch tensors, for training."""
    hidden = inputs
    for layer in ("first", "second"):
        hidden = hidden @ weights[f"points/{layer}"] + weights[f"points/{layer}_bias"]
        hidden = hidden * (1 + xp.tanh(hidden / 2)) / 2
    out = hidden @ weights["points/last"] + weights["points/last_bias"]
    size = xp.logaddexp(out, xp.zeros_like(out))
    level, slope = 10 * inputs[..., 0] + 2 * out[..., 0], -0.3 * size[..., 1]
    return (
        xp.stack([level, level - 4 * size[..., 2], level + 3 * size[..., 3]]),
        xp.stack([slope, slope - 0.3 * size[..., 4], slope + 0.2 * size[..., 5]]),
    )


def points_at(level: np.ndarray, slope: np.ndarray, years: float, age: float, md_db: float) -> np.ndarray:
    """(3, 52) median, lower and upper sensitivities so many years on, when the age and MD will be these."""
    norms, points = shipped_norms(), np.clip(level + slope * years, 0, HIGHEST_DB)
    own_md_db = mean_deviation(points[0] - norms.normal_db(np.array([age]))[0], norms.sd_db)
    moved = np.clip(points + MD_PULL * (md_db - own_md_db), 0, HIGHEST_DB)
    return np.where(points > 0, moved, 0)
