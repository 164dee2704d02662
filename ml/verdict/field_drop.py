"""A field that its own series cannot judge, held against what the eye's other fields predict."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from ml.exams import SECTORS, Field
from ml.fields.across_kinds import deviation_db, least_expected_db
from ml.fields.grids import GRIDS
from ml.fields.maps import mean_deviation
from ml.fields.method import MIN_FIELDS, signed
from ml.fields.series import Series
from ml.fields.sudden import LOOK_BACK, recent_tests
from ml.verdict.anatomy import FIELD_NAMES, sector_of
from ml.verdict.results import Drop

MEAN_FALL_DB = 3.5
POINT_FALL_DB, POINTS_NEEDED = 12.0, 5
SOUND_DB = -10.0  # a point that was already deeper varies too much to be judged alone
LEAST_POINTS = 4  # that must have a prediction
MD_FALL_DB, MD_FALL_A_DB = 3.0, 0.15  # the limit, and how it grows with each dB already lost


@dataclass(frozen=True, eq=False)
class History:
    """All of an eye's field series, in every baseline period."""

    series: Sequence[Series]

    def recent(self) -> list[dt.date]:
        """The days on which a fall still counts as recent."""
        days = sorted({field.date for series in self.series for field in series.tests})
        current = {field.date for series in self.series if series.current for field in series.tests}
        return [days[position] for position in recent_tests(len(days), len(current))]

    def expected_db(self, xy: np.ndarray, field: Field, own: Series | None) -> np.ndarray:
        """What the series other than `own` predict at these points, from their fields before this one."""
        counts = [
            (series, bisect_left(series.dates, field.date)) for series in self.series if series is not own
        ]
        earlier = [(series, count) for series, count in counts if count]
        return least_expected_db(xy, field.stimulus, [pair for pair in earlier if pair[0].current] or earlier)

    def md_values(self, like: Series) -> list[tuple[Field, float]]:
        """Every MD on this series' grid and stimulus, whatever the strategy, in date order."""
        kind, found = like.kind, list[tuple[Field, float]]()
        for series in self.series:
            if (series.kind.scale, series.kind.grid, series.kind.stimulus) != (
                kind.scale,
                kind.grid,
                kind.stimulus,
            ):
                continue
            if series.norms:
                ours = mean_deviation(series.total_deviation_db, series.norms.sd_db)
                found += zip(series.fields, ours.tolist(), strict=True)
            found += [(f, f.device.md) for f in series.indices_only if f.device and f.device.md is not None]
        return sorted(found, key=lambda pair: pair[0].date)


def fallen_points(expected: np.ndarray, found: np.ndarray, needed: int) -> np.ndarray | None:
    """The points that lie far below their prediction: `needed` deep ones, or else all if the mean does."""
    known = np.isfinite(expected)
    if known.sum() < LEAST_POINTS:
        return None
    fall = expected - found
    deep = known & (fall >= POINT_FALL_DB) & (expected >= SOUND_DB)
    if deep.sum() >= needed:
        return deep
    # The mean of a few points is noisier than that of a whole field.
    return known if fall[known].mean() >= MEAN_FALL_DB * max(1, (40 / known.sum()) ** 0.5) else None


def _points_drop(series: Series, history: History) -> Drop | None:
    """Of the first fields of a kind, which have no trend of their own yet."""
    recent = history.recent()
    for position, field in enumerate(series.fields[: MIN_FIELDS - 1]):
        if field.date not in recent:
            continue
        expected, since = history.expected_db(series.xy, field, series), deviation_db(series)[position:]
        if (points := fallen_points(expected, since[0], POINTS_NEEDED)) is None:
            continue
        was, found, newest = (float(db[points].mean()) for db in (expected, since[0], since[-1]))
        if was - newest < (was - found) / 2:
            continue
        counts = np.bincount(sector_of(series.xy[points]))
        local = counts.max() > points.sum() / 2 and points.sum() < len(points) / 2
        where = f"{FIELD_NAMES[SECTORS[counts.argmax()]]} field" if local else "field as a whole"
        return Drop(
            measure="field",
            series=series.kind.label,
            key=field.key,
            date=field.date,
            where=where,
            expected=was,
            found=found,
            unit="dB",
            confirmed=len(since) > 1,
            across_kinds=True,
            text=(
                f"The field of {field.date:%d %b %Y} ({series.kind.label}) lies {was - found:.0f} dB below "
                f"what the eye's earlier fields predict, at {points.sum()} points"
                + (f" of the {where}." if local else ".")
            ),
        )
    return None


def _expected_md(series: Series, field: Field, history: History) -> tuple[float, bool] | None:
    """The MD that earlier fields predict for this one, and whether they are of another grid or perimeter."""
    if earlier := [md for other, md in history.md_values(series) if other.date < field.date][-LOOK_BACK:]:
        return min(earlier[-1], median(earlier)), False
    if series.kind.grid not in GRIDS:
        return None
    expected = history.expected_db(series.xy, field, series)
    known = expected[np.isfinite(expected)]
    return (fmean(known), True) if len(known) >= len(expected) / 2 else None


def _md_drop(series: Series, history: History) -> Drop | None:
    """Of a field known only by its MD, or of the first with thresholds after one."""
    values, recent = history.md_values(series), history.recent()
    for position, (field, md) in reversed(list(enumerate(values))):
        typed = not field.db.size or (position > 0 and not values[position - 1][0].db.size)
        if not typed or field.date not in recent or field not in series.tests:
            continue
        if (predicted := _expected_md(series, field, history)) is None:
            continue
        was, across_kinds = predicted
        if was - md < MD_FALL_DB + MD_FALL_A_DB * max(-was, 0) or was - values[-1][1] < (was - md) / 2:
            continue
        return Drop(
            measure="field",
            series=series.kind.label,
            key=field.key,
            date=field.date,
            where="MD",
            expected=was,
            found=md,
            unit="dB",
            confirmed=position < len(values) - 1,
            across_kinds=across_kinds,
            text=(
                f"MD on {field.date:%d %b %Y} ({series.kind.label}) is {signed(md, 1)} dB, "
                f"where the eye's earlier fields predict {signed(was, 1)} dB."
            ),
        )
    return None


def field_drop(series: Series, history: History) -> Drop | None:
    """A recent field of this series that lies far below its prediction, and is not made good by half."""
    if any(other.indices_only for other in history.series) and (drop := _md_drop(series, history)):
        return drop
    return _points_drop(series, history) if len(history.series) > 1 else None


def is_predicted(series: Series, history: History) -> bool:
    """Whether any earlier field says what this series' newest should show."""
    newest = series.tests[-1]
    if not newest.db.size:
        has_md = newest.device is not None and newest.device.md is not None
        return has_md and _expected_md(series, newest, history) is not None
    if len(series.fields) > 1 or any(field.date < newest.date for field, _ in history.md_values(series)):
        return True
    return bool(np.isfinite(history.expected_db(series.xy, newest, series)).mean() >= 0.5)
