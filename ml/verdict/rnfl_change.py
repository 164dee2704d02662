"""Is the nerve fibre layer thinning faster than ageing explains?"""

from dataclasses import replace

import numpy as np

from ml.exams import SECTORS
from ml.lines import fit_lines
from ml.oct.analysis import OctSeries
from ml.oct.norms import AGEING_SD, AGEING_UM_A_YEAR, ageing_um_a_year
from ml.oct.sectors import QUADRANTS
from ml.verdict.permutation import MIN_TESTS, Test, permutation_test

WEIGHT = 0.3  # beside a field series' 1
SECTOR_AGEING_SD = 0.25  # of one sector about the eye's own rate
ALARM_Z = 2.2  # about where the verdict calls an eye
LEAST_NOISE_UM = 0.5
THRESHOLD_Z = 1.0
PRIOR_SCANS = 6


def complete_regions(series: OctSeries) -> tuple[list[str], np.ndarray]:
    """The finest division of the circle that most scans have, and which scans have all of it."""
    known = dict(zip(series.regions, np.isfinite(series.um).T, strict=True))
    choices = []
    for division in (SECTORS, tuple(QUADRANTS), ("g",)):
        regions = [name for name in division if name in known and known[name].mean() > 0.5]
        if regions:
            choices.append((regions, np.all([known[name] for name in regions], axis=0)))
    most = max((scans.sum() for _, scans in choices), default=0)
    nothing: tuple[list[str], np.ndarray] = [], np.zeros(len(series.um), bool)
    return next((choice for choice in choices if choice[1][-1] and choice[1].sum() >= 0.75 * most), nothing)


def _beyond_ageing(years: np.ndarray, um: np.ndarray, ageing: np.ndarray, ageing_sd: float) -> np.ndarray:
    """Columns of about unit noise, with as much ageing put back as this series cannot tell from disease.

    Healthy eyes age at different rates. While a slope is imprecise its error hides that; as it sharpens, the
    allowance grows so that a slope at the alarm is ALARM_Z standard deviations out on both counts together.
    """
    error = np.sqrt(np.mean(fit_lines(years, um).error ** 2))
    um = um - um.mean(axis=0) - np.outer(years, ageing - ALARM_Z * (np.hypot(error, ageing_sd) - error))
    squares, freedom = (um**2).sum(axis=0), len(years) - 1
    variance = (squares + PRIOR_SCANS * np.median(squares) / freedom) / (freedom + PRIOR_SCANS)
    return um / np.sqrt(variance + LEAST_NOISE_UM**2 / um.shape[1])


def rnfl_test(series: OctSeries) -> Test | None:
    """Looks for thinning of the whole circle, of a sector, and of a sector against the others."""
    regions, scans = complete_regions(series)
    if scans.sum() < MIN_TESTS:
        return None
    um = series.um[scans][:, [series.regions.index(name) for name in regions]]
    um, years = um - um.mean(axis=0), series.years[scans] - series.years[scans].mean()
    ageing = np.minimum([ageing_um_a_year(name) for name in regions], AGEING_UM_A_YEAR)
    mean_ageing = np.array([AGEING_UM_A_YEAR if len(regions) > 3 else ageing.mean()])
    whole = _beyond_ageing(years, um.mean(axis=1, keepdims=True), mean_ageing, AGEING_SD)
    sectors = _beyond_ageing(years, um, ageing, np.hypot(AGEING_SD, SECTOR_AGEING_SD))
    # Signal strength can move all sectors together. The more it does here, the more a contrast counts.
    # Against the median, one sector that thickens flags no other.
    relative = um - np.median(um, axis=1, keepdims=True)
    local = _beyond_ageing(years, relative, ageing - ageing.max(), SECTOR_AGEING_SD)
    signals = np.hstack([whole, sectors, local]).astype(np.float32)
    together = (len(regions) * um.mean(axis=1).var() / (um.var(axis=0).mean() + 1e-9) - 1) / len(regions)
    shares = np.repeat([1.3, 1, 0.1 + 3 * max(together, 0) ** 2], [1, len(regions), len(regions)])

    def statistic(scores: np.ndarray) -> np.ndarray:
        z = scores @ signals
        return np.maximum(z - THRESHOLD_Z, 0) ** 2 @ shares + 0.01 * z[:, 0]

    return replace(permutation_test(years, statistic), weight=WEIGHT)
