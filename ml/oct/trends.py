"""Straight-line rates of thinning, and the trend criterion that the network is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.lines import Lines

CRITERION_UM_A_YEAR = -1.0
CRITERION_P = 0.05


@dataclass(frozen=True, kw_only=True)
class Trend:
    um_a_year: float
    low: float  # 95% interval
    high: float
    intercept_um: float  # on the series' first date
    p: float  # two-sided, against no change
    ageing_um_a_year: float
    p_beyond_ageing: float  # one-sided, against mean normal ageing
    meets_criterion: bool  # p < 0.05 and faster than -1 um a year


def meets_criterion(lines: Lines) -> np.ndarray:
    """Which lines fall significantly, and faster than 1 um a year."""
    return (lines.slope < CRITERION_UM_A_YEAR) & (lines.p < CRITERION_P)


def thickness_table(means: Sequence[dict[str, float]], regions: Sequence[str]) -> np.ndarray:
    """Each scan's means as a row of (scans, regions), NaN where missing."""
    rows = [[um.get(region, np.nan) for region in regions] for um in means]
    return np.array(rows, float).reshape(len(means), len(regions))


def region_trends(regions: Sequence[str], lines: Lines, ageing: np.ndarray) -> dict[str, Trend]:
    """The trend of each region that has three scans, beside its normal `ageing`."""
    margin, p, beyond, meets = lines.margin, lines.p, lines.p_below(ageing), meets_criterion(lines)
    return {
        region: Trend(
            um_a_year=float(lines.slope[i]),
            low=float(lines.slope[i] - margin[i]),
            high=float(lines.slope[i] + margin[i]),
            intercept_um=float(lines.fitted[0, i]),
            p=float(p[i]),
            ageing_um_a_year=float(ageing[i]),
            p_beyond_ageing=float(beyond[i]),
            meets_criterion=bool(meets[i]),
        )
        for i, region in enumerate(regions)
        if np.isfinite(lines.slope[i])
    }
