"""Which scans can be compared: one device, one circle, one baseline period, one scan a day."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

from ml.exams import MaculaScan, RnflScan

Scan = TypeVar("Scan", RnflScan, MaculaScan)

SAME_CIRCLE_MM = 0.04  # rounding only: a circle 0.1 mm wider reads about 2 um thinner


@dataclass(frozen=True)
class ScanSeries(Generic[Scan]):
    device: str
    circle_mm: float | None
    period_start: dt.date | None  # the clinician's baseline that opened this period
    current: bool  # in the newest baseline period
    scans: tuple[Scan, ...]  # by date; the first is the baseline
    left_out: tuple[tuple[Scan, str], ...]  # with the reason


def _circle_mm(scan: RnflScan | MaculaScan) -> float | None:
    return scan.circle_mm if isinstance(scan, RnflScan) else None


def same_circle(one: Scan, other: Scan) -> bool:
    """Whether two scans share device and circle. An unstated one matches only another unstated one."""
    if one.device.strip().casefold() != other.device.strip().casefold():
        return False
    one_mm, other_mm = _circle_mm(one), _circle_mm(other)
    if one_mm is None or other_mm is None:
        return one_mm == other_mm
    return abs(one_mm - other_mm) <= SAME_CIRCLE_MM


def why_rejected(scan: RnflScan | MaculaScan) -> str:
    """Why nothing that the scan measured can be trusted, or ""."""
    return f"Left out by a clinician: {scan.excluded}" if scan.excluded else scan.unusable


def why_unusable(scan: RnflScan | MaculaScan) -> str:
    """Why the scan can join no RNFL or GCIPL series, or ""."""
    if isinstance(scan, MaculaScan) or why_rejected(scan):
        return why_rejected(scan)
    if scan.profile_um is None and scan.clock_hours_um is None and not (scan.sectors_um or scan.quadrants_um):
        return "It has no nerve fibre layer measurements."
    return ""


def _merit(scan: RnflScan | MaculaScan) -> tuple[bool, bool, float, dt.time, float]:
    """The last term only makes the choice independent of the order in which scans arrived."""
    has_profile = isinstance(scan, RnflScan) and scan.profile_um is not None
    means = scan.sectors_um if isinstance(scan, RnflScan) else scan.gcipl_um
    time = scan.time or dt.time.min
    return has_profile, has_profile or len(means) >= 6, scan.quality or 0, time, sum(means.values())


def _select(
    scans: list[Scan], start: dt.date | None, current: bool, why_not: Callable[[Scan], str]
) -> ScanSeries[Scan]:
    used, left_out = [], []
    for _, group in groupby(scans, key=lambda scan: scan.date):
        day = [(scan, why_not(scan)) for scan in group]
        best = max((scan for scan, reason in day if not reason), key=_merit, default=None)
        if best is not None:
            used.append(best)
        left_out += [(s, why or "Another scan of that day is used.") for s, why in day if s is not best]
    return ScanSeries(scans[0].device, _circle_mm(scans[0]), start, current, tuple(used), tuple(left_out))


def split_series(
    scans: Iterable[Scan], baselines: Sequence[dt.date] = (), why_not: Callable[[Scan], str] = why_unusable
) -> list[ScanSeries[Scan]]:
    """Every series of one eye, the one with the newest usable scan last. `why_not` leaves a scan out."""
    groups: list[tuple[dt.date | None, list[Scan]]] = []
    for scan in sorted(scans, key=lambda scan: (scan.date, scan.time or dt.time.min)):
        start = max((day for day in baselines if day <= scan.date), default=None)
        for period, members in groups:
            if period == start and same_circle(members[0], scan):
                members.append(scan)
                break
        else:
            groups.append((start, [scan]))
    newest = max(baselines, default=None)
    series = [_select(members, start, start == newest, why_not) for start, members in groups]
    return sorted(series, key=lambda s: (s.scans[-1].date if s.scans else dt.date.min, len(s.scans)))
