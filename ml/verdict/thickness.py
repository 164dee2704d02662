"""One OCT layer's scans in a baseline period, across devices, ready to be tested for change."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from ml.exams import MaculaScan, RnflScan, years_from_first
from ml.lines import Lines, fit_lines
from ml.oct.series import ScanSeries
from ml.oct.trends import thickness_table


@dataclass(frozen=True, kw_only=True)
class ByRegion:
    """One figure for a layer's overall mean, and one for any of its regions."""

    mean: float
    region: float

    def of(self, region: str) -> float:
        return self.mean if region == "g" else self.region


@dataclass(frozen=True, kw_only=True)
class Layer:
    """What is known of a layer that OCT measures. Region "g" is its overall mean. Rates are a year."""

    measure: str
    title: str  # after a device's name: "RNFL"
    tissue: str  # in a place: "nerve fibre layer"
    region_names: dict[str, str]  # without "g"
    divisions: tuple[tuple[str, ...], ...]  # sets of regions that cover it, the finest first
    disc_sectors: bool  # its regions are those of `ml.exams.SECTORS`
    ageing_um: Callable[[str], float]  # by region
    ageing_sd_um: float  # between healthy eyes, and again between one eye's regions
    retest_sd_um: ByRegion  # between visits
    drop_um: ByRegion  # a fall between visits that noise cannot explain
    other_device_scatter: float  # how many times further two devices may disagree than two visits
    floor_um: Callable[[str], float]  # of the mean, by device
    slow_loss_um: float  # of the mean, beyond ageing, in an eye that slowly worsens
    weight: float  # of its test, beside a field series' 1


@dataclass(frozen=True, kw_only=True, eq=False)
class LayerScan:
    exam: RnflScan | MaculaScan
    means_um: dict[str, float]
    device: str
    circle_mm: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Thickness:
    """One scan a day. Each device and circle is a group with its own offset in every region."""

    layer: Layer
    scans: tuple[LayerScan, ...]  # by date, and never empty
    earlier: tuple[LayerScan, ...]  # those of all earlier baseline periods
    current: bool

    @property
    def label(self) -> str:
        devices = {scan.device.casefold(): scan.device for scan in self.scans if scan.device}
        return f"{' and '.join(devices.values())} {self.layer.title}".strip()

    @cached_property
    def dates(self) -> list[dt.date]:
        return [scan.exam.date for scan in self.scans]

    @cached_property
    def years(self) -> np.ndarray:
        return years_from_first(self.dates)

    @cached_property
    def groups(self) -> np.ndarray:
        setups = [(scan.device, scan.circle_mm) for scan in self.scans]
        return np.array([setups.index(setup) for setup in setups])

    @cached_property
    def regions(self) -> list[str]:
        every = ("g", *self.layer.region_names)
        return [region for region in every if any(region in scan.means_um for scan in self.scans)]

    @cached_property
    def um(self) -> np.ndarray:
        """(scans, regions), NaN where missing."""
        return thickness_table([scan.means_um for scan in self.scans], self.regions)

    @cached_property
    def lines(self) -> Lines:
        return fit_lines(self.years, self.um, self.groups)

    @cached_property
    def ageing_um(self) -> np.ndarray:
        """Each region's normal change a year."""
        return np.array([self.layer.ageing_um(region) for region in self.regions])

    @property
    def at_floor(self) -> bool:
        """The newest device's last two means average no more than its floor."""
        device = self.scans[-1].device
        recent = [s.means_um["g"] for s in self.scans if s.device == device and "g" in s.means_um][-2:]
        return bool(recent) and sum(recent) / len(recent) <= self.layer.floor_um(device)


def join_devices(
    layer: Layer, by_device: Sequence[ScanSeries], means_of: Callable[..., dict[str, float]]
) -> list[Thickness]:
    """Join the devices' series of each baseline period into one, the newest period first.

    Where a day has scans of several devices or circles, the longest series gives that day's.
    """

    def period(series: ScanSeries) -> dt.date:
        return series.period_start or dt.date.min

    def merit(series: ScanSeries) -> tuple[dt.date, int, float, str]:
        return period(series), len(series.scans), -(series.circle_mm or 0), series.device

    joined: list[Thickness] = []
    earlier: tuple[LayerScan, ...] = ()
    for _, same_period in groupby(sorted(by_device, key=merit), key=period):
        days = {}
        for series in same_period:
            for exam in series.scans:
                means = {r: um for r, um in means_of(exam).items() if r == "g" or r in layer.region_names}
                if means := {region: um for region, um in means.items() if np.isfinite(um)}:
                    device, circle_mm = series.device.strip(), series.circle_mm
                    days[exam.date] = LayerScan(exam=exam, means_um=means, device=device, circle_mm=circle_mm)
        if scans := tuple(days[date] for date in sorted(days)):
            joined.insert(0, Thickness(layer=layer, scans=scans, earlier=earlier, current=series.current))
            earlier += scans
    return joined
