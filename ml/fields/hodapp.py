"""Hodapp-Parrish-Anderson: is there a defect, and how severe is it? Point counts are those for a 24-2."""

import numpy as np

from ml.fields import ght
from ml.fields.central import CentralPoints
from ml.fields.layout import ADJACENT, SAME_HEMIFIELD, in_clusters, points
from ml.fields.maps import Maps

_NEIGHBOURS = ADJACENT * SAME_HEMIFIELD
_CENTRAL = np.flatnonzero(points(23, 24, 32, 33))  # two above the midline, then two below
STAGES = ("no defect", "early", "moderate", "severe")
CENTRAL_DEGREES = 5.2  # takes in the 24-2C's four innermost extra points


def stages(sensitivity_db: np.ndarray, maps: Maps, hemifield: list[str], psd_p: list[float]) -> list[str]:
    """Each field's stage, one of STAGES."""
    at_5, at_1 = maps.pattern_deviation_p <= 0.05, maps.pattern_deviation_p <= 0.01
    cluster = np.any(in_clusters(at_5, _NEIGHBOURS) & at_1, axis=1).tolist()
    defects = [
        result == ght.OUTSIDE or clustered or p <= 0.05
        for result, clustered, p in zip(hemifield, cluster, psd_p, strict=True)
    ]
    return list(
        map(
            _stage,
            defects,
            maps.md.tolist(),
            at_5.sum(axis=1).tolist(),
            at_1.sum(axis=1).tolist(),
            sensitivity_db.take(_CENTRAL, axis=1).tolist(),
        )
    )


def _stage(defect: bool, md: float, at_5: int, at_1: int, central_db: list[float]) -> str:
    upper, lower = min(central_db[:2]), min(central_db[2:])
    if md < -12 or at_5 >= 27 or at_1 >= 14 or min(upper, lower) <= 0 or max(upper, lower) < 15:
        return "severe"
    if md <= -6 or min(upper, lower) < 15 or (defect and (at_5 >= 13 or at_1 >= 5)):
        return "moderate"
    return "early" if defect else "no defect"


def with_central_points(stage: str, md: float, sensitivity_db: np.ndarray, extra: CentralPoints) -> str:
    """A 24-2C's stage once its extra points count, which can only make it graver."""
    beyond_md = extra.total_deviation_db - min(md, 0)
    defect = bool(np.count_nonzero(beyond_md <= -5) >= 2 or beyond_md.min() <= -10)
    inner, upper = np.hypot(*extra.xy.T) <= CENTRAL_DEGREES, extra.xy[:, 1] > 0
    own = sensitivity_db[_CENTRAL]
    lowest = [
        min(*own[:2], *extra.sensitivity_db[inner & upper]),
        min(*own[2:], *extra.sensitivity_db[inner & ~upper]),
    ]
    return max(stage, _stage(defect, md, 0, 0, np.repeat(lowest, 2).tolist()), key=STAGES.index)
