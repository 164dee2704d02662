"""Where a series declines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.exams import SECTORS
from ml.lines import MIN_FOR_SLOPE, fit_lines
from ml.oct.analysis import OctSeries
from ml.oct.sectors import NAMES
from ml.verdict.anatomy import DISC_NAMES, FIELD_NAMES, anatomy
from ml.verdict.course import RELIABLE_DB, Course
from ml.verdict.rates import sector_slopes
from ml.verdict.results import Alert
from ml.verdict.wording import listed


@dataclass(frozen=True)
class Place:
    phrase: str
    sectors: tuple[str, ...] = ()
    diffuse: bool = False


def is_diffuse(course: Course) -> bool:
    """The healthiest points fall nearly as fast as the rest, and no sector stands out."""
    years, measurable = course.series.years, course.db.mean(axis=0) >= RELIABLE_DB
    if len(years) < MIN_FOR_SLOPE or measurable.mean() < 0.5:
        return False
    db = course.db[:, measurable] - course.db[:, measurable].mean(axis=0)
    members = anatomy(course.series.xy).sectors[measurable]
    members = members[:, members.sum(axis=0) >= 3]
    slopes = fit_lines(years, db).slope
    overall = float(np.median(slopes))
    relative = db @ members / members.sum(axis=0) - np.median(db, axis=1, keepdims=True)
    local = fit_lines(years, relative)
    # The medians need not average zero, and that offset counts as noise.
    error = np.sqrt(local.error**2 + len(years) * relative.mean(axis=0) ** 2 / (local.freedom * local.spread))
    stands_out = (local.slope < 0.6 * overall) & (local.slope < -2.5 * error)
    spared = (local.slope > -0.75 * overall) & (local.slope > 2.5 * error)
    return overall < min(-0.2, 0.7 * float(slopes.mean())) and not stands_out.any() and not spared.any()


def _worst(slopes: dict[str, float], z: dict[str, float]) -> tuple[str, ...]:
    """Up to three sectors that fall clearly, and at least half as fast as the fastest; else the clearest."""
    clear = [name for name in slopes if z[name] <= -2] or [min(z, key=z.__getitem__)]
    clear.sort(key=slopes.__getitem__)
    return tuple(name for name in clear[:3] if name == clear[0] or slopes[name] <= slopes[clear[0]] / 2)


def field_place(course: Course, warnings: Sequence[Alert]) -> Place:
    """The part of the field that falls fastest, or all of it."""
    found = sector_slopes(course)
    if found is None or not found.seen.any():
        return Place("field as a whole")
    if is_diffuse(course):
        # A hemianopia or a sudden drop also moves every sector, and must not be put down to the lens.
        warned = {alert.kind for alert in warnings}
        if "vertical_midline" in warned:
            return Place("field on one side of the vertical midline")
        return Place("whole field", diffuse="sudden_drop" not in warned)
    seen = np.flatnonzero(found.seen)
    sectors = _worst(
        {SECTORS[i]: found.slope[i] for i in seen},
        {SECTORS[i]: found.slope[i] / found.error[i] for i in seen},
    )
    return Place(f"{listed([FIELD_NAMES[name] for name in sectors])} field", sectors)


def rnfl_place(scans: OctSeries) -> Place:
    """The part of the nerve fibre layer that thins fastest beyond ageing."""
    trends = {name: trend for name, trend in scans.trends.items() if name != "g"}
    if not trends:
        return Place("nerve fibre layer")
    beyond = {name: trend.um_a_year - trend.ageing_um_a_year for name, trend in trends.items()}
    regions = _worst(beyond, {name: 4 * beyond[name] / (t.high - t.low) for name, t in trends.items()})
    phrase = f"{listed([DISC_NAMES.get(name, NAMES[name]) for name in regions])} nerve fibre layer"
    return Place(phrase, tuple(name for name in regions if name in SECTORS))
