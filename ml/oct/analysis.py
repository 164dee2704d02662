"""Everything that is said about one eye's OCT scans without a network."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from ml.exams import EyeRecord, RnflScan, years_from_first
from ml.lines import fit_lines
from ml.oct import norms
from ml.oct.macula import GciplSeries, gcipl_series
from ml.oct.sectors import NAMES, scan_means
from ml.oct.series import ScanSeries, split_series
from ml.oct.trends import Trend, region_trends, thickness_table

METHOD_VERSION = "2"


@dataclass(frozen=True, kw_only=True)
class ScanSummary:
    """Dictionaries are by region: "g", the six sectors, or quadrants ("qt"...) where only those exist."""

    key: int | None
    date: dt.date
    age: float | None
    quality: float | None
    means_um: dict[str, float]
    ours: tuple[str, ...]  # the means that we worked out; the others are the device's
    expected_um: dict[str, float]  # empty without norms
    z: dict[str, float]
    cautions: tuple[str, ...]  # why there are no norms, or why they may not apply
    left_out: str = ""

    def band(self, region: str) -> norms.Band | None:
        return norms.band(self.z[region]) if region in self.z else None


@dataclass(frozen=True, kw_only=True)
class OctSeries:
    device: str
    circle_mm: float | None
    period_start: dt.date | None
    current: bool  # in the newest baseline period
    scans: tuple[ScanSummary, ...]  # those used, by date; may be empty
    left_out: tuple[ScanSummary, ...]
    regions: tuple[str, ...]
    years: np.ndarray  # (scans,) from the first
    um: np.ndarray  # (scans, regions), NaN where missing
    trends: dict[str, Trend]  # by region; empty under three scans
    floor_um: float
    at_floor: bool  # the mean of the last two global means is at or below the floor
    global_criterion: bool | None  # None when it cannot be tested
    any_sector_criterion: bool | None  # global or any sector

    @property
    def label(self) -> str:
        device = self.device or "Device not stated"
        return f"{device}, {self.circle_mm:g} mm circle" if self.circle_mm else device


@dataclass(frozen=True, kw_only=True)
class OctAnalysis:
    series: tuple[OctSeries, ...]  # the one with the newest usable scan last
    macula: tuple[GciplSeries, ...] = ()  # in the same order
    norms: str = norms.NORMS
    method_version: str = METHOD_VERSION

    @property
    def latest(self) -> OctSeries | None:
        """The current series with the newest usable scan."""
        return next((series for series in reversed(self.series) if series.current and series.scans), None)


def summarise_scan(scan: RnflScan, left_out: str = "") -> ScanSummary:
    """One scan's means beside the norms."""
    means, ours = scan_means(scan)
    table, missing = norms.scan_norms(scan)
    area = scan.disc.get("bmo_area_mm2")
    expected = {r: table[r].expected_um(scan.age or 0, area) for r in means if r in table}
    cautions = (missing,) if missing else norms.cautions(scan.age, None, None)
    if myopia := norms.high_myopia(scan.axial_length_mm, scan.refraction_d):
        cautions += (myopia,)
    if table and not scan.device:
        cautions += ("The device is not stated: Spectralis normal values are assumed.",)
    return ScanSummary(
        key=scan.key,
        date=scan.date,
        age=scan.age,
        quality=scan.quality,
        means_um=means,
        ours=ours,
        expected_um=expected,
        # A failed segmentation can have plausible means, which must not be coloured as normal.
        z={} if scan.unusable else {r: (means[r] - um) / table[r].sd_um for r, um in expected.items()},
        cautions=cautions,
        left_out=left_out,
    )


def analyse_series(series: ScanSeries[RnflScan]) -> OctSeries:
    """One device's scans with each region's trend."""
    scans = tuple(summarise_scan(scan) for scan in series.scans)
    regions = tuple(region for region in NAMES if any(region in scan.means_um for scan in scans))
    years = years_from_first([scan.date for scan in scans])
    um = thickness_table([scan.means_um for scan in scans], regions)
    ageing = np.array([norms.ageing_um_a_year(region) for region in regions])
    trends = region_trends(regions, fit_lines(years, um), ageing)
    floor = norms.floor_um(series.device)
    recent = [scan.means_um["g"] for scan in scans if "g" in scan.means_um][-2:]
    return OctSeries(
        device=series.device,
        circle_mm=series.circle_mm,
        period_start=series.period_start,
        current=series.current,
        scans=scans,
        left_out=tuple(summarise_scan(scan, reason) for scan, reason in series.left_out),
        regions=regions,
        years=years,
        um=um,
        trends=trends,
        floor_um=floor,
        at_floor=bool(recent) and sum(recent) / len(recent) <= floor,
        global_criterion=trends["g"].meets_criterion if "g" in trends else None,
        any_sector_criterion=any(t.meets_criterion for t in trends.values())
        if trends.keys() - {"g"}
        else None,
    )


def analyse_scans(record: EyeRecord) -> OctAnalysis:
    """Sort an eye's RNFL and macular scans into series, and fit their trends."""
    return OctAnalysis(
        series=tuple(map(analyse_series, split_series(record.scans, record.baselines))),
        macula=gcipl_series(record.macula_scans, record.baselines),
    )
