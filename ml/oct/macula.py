"""The macular ganglion cell and inner plexiform layers (GCIPL) over time, a series a device."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ml.exams import MaculaScan, years_from_first
from ml.lines import fit_lines
from ml.oct.norms import GCIPL_AGEING_UM_A_YEAR
from ml.oct.series import ScanSeries, split_series
from ml.oct.trends import Trend, region_trends, thickness_table

NAMES = {
    "g": "average",
    "min": "minimum",
    "ts": "temporal-superior",
    "s": "superior",
    "ns": "nasal-superior",
    "ni": "nasal-inferior",
    "i": "inferior",
    "ti": "temporal-inferior",
}


@dataclass(frozen=True, kw_only=True)
class GciplSeries:
    device: str
    current: bool  # in the newest baseline period
    scans: tuple[MaculaScan, ...]  # those used, by date
    left_out: tuple[tuple[MaculaScan, str], ...]
    regions: tuple[str, ...]
    years: np.ndarray
    um: np.ndarray  # (scans, regions), NaN where missing
    rates: dict[str, Trend]  # empty under three scans


def _analyse(series: ScanSeries[MaculaScan]) -> GciplSeries:
    every = (*series.scans, *dict(series.left_out))
    regions = tuple(region for region in NAMES if any(region in scan.gcipl_um for scan in every))
    years = years_from_first([scan.date for scan in series.scans])
    um = thickness_table([scan.gcipl_um for scan in series.scans], regions)
    return GciplSeries(
        device=series.device,
        current=series.current,
        scans=series.scans,
        left_out=series.left_out,
        regions=regions,
        years=years,
        um=um,
        rates=region_trends(regions, fit_lines(years, um), np.full(len(regions), GCIPL_AGEING_UM_A_YEAR)),
    )


def gcipl_series(scans: Sequence[MaculaScan], baselines: Sequence[dt.date] = ()) -> tuple[GciplSeries, ...]:
    """One series for each device and baseline period, the one with the newest usable scan last."""
    measured = (replace(scan, grids_um={}) for scan in scans if scan.gcipl_um)  # results need no grids
    return tuple(map(_analyse, split_series(measured, baselines)))
