"""Findings that should not wait for a verdict."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ml.exams import SECTORS
from ml.fields.maps import general_height
from ml.fields.sudden import LOOK_BACK, sudden_drop
from ml.verdict.anatomy import FIELD_NAMES, anatomy
from ml.verdict.course import Course
from ml.verdict.results import Alert
from ml.verdict.wording import count_of

SECTOR_DROP_DB = 10.0
FIXATION_DEGREES = 5.0
FIXATION_LOSS_DB = -10.0
MIDLINE_STEP_DB = 8.0
MIDLINE_DEGREES = 6.0
SPARED_WITHIN_DB = 5.0
RAW_NORMAL_DB = 32.0  # stands in for the norms that size V and some Octopus tables lack


def alerts(current: Sequence[Course], earlier: Sequence[Course]) -> tuple[Alert, ...]:
    """The newest of each kind. `earlier` holds the periods before the newest baseline, newest first."""
    found: dict[str, Alert] = {}
    for course in current:
        before = next((c for c in earlier if c.series.kind == course.series.kind and len(c.db)), None)
        candidates = [_sudden_drop(course, before)]
        if len(course.db):
            candidates += [_near_fixation(course), _vertical_midline(course)]
        for alert in filter(None, candidates):
            if alert.kind not in found or alert.date > found[alert.kind].date:
                found[alert.kind] = alert
    return tuple(
        found[kind] for kind in ("sudden_drop", "vertical_midline", "near_fixation") if kind in found
    )


def _deviation(course: Course) -> np.ndarray:
    return course.series.total_deviation_db - (RAW_NORMAL_DB if course.series.raw else 0)


def _sudden_drop(course: Course, before: Course | None) -> Alert | None:
    drop = course.result.sudden_drop
    if drop is None and before and 0 < len(course.db) <= 2:  # a new baseline must not hide a fall
        fields = before.series.fields[-LOOK_BACK:] + course.series.fields
        means = [*_deviation(before)[-LOOK_BACK:].mean(axis=1), *_deviation(course).mean(axis=1)]
        across = sudden_drop("The field", tuple(f.key for f in fields), tuple(f.date for f in fields), means)
        drop = across if across and across.date >= course.series.fields[0].date else None
    if drop:
        return Alert(kind="sudden_drop", text=drop.why, date=drop.date, key=drop.key)
    if len(course.db) < 2:
        return None
    sectors = anatomy(course.series.xy).sectors
    means = course.db[-LOOK_BACK - 1 :] @ sectors / np.maximum(sectors.sum(axis=0), 1)
    falls = (means[:-1].min(axis=0) - means[-1]) * (sectors.sum(axis=0) > 4)
    if falls.max() < SECTOR_DROP_DB:
        return None
    field = course.series.fields[-1]
    text = (
        f"The {FIELD_NAMES[SECTORS[falls.argmax()]]} field fell by {falls.max():.0f} dB on "
        f"{field.date:%d %b %Y}: repeat the test and look for a cause."
    )
    return Alert(kind="sudden_drop", text=text, date=field.date, key=field.key)


def _near_fixation(course: Course) -> Alert | None:
    central = np.hypot(*course.series.xy.T) <= FIXATION_DEGREES
    deviation = _deviation(course)
    needed = 1 if central.sum() <= 4 else 2
    lost = deviation[:, central] <= FIXATION_LOSS_DB
    # A shallower defect counts once a second field shows it and it stands out from the rest.
    pattern = deviation[-2:, central] - np.minimum(general_height(deviation[-2:]), 0)[:, None]
    now = lost[-1] | ((pattern <= 0.6 * FIXATION_LOSS_DB).all(axis=0) & (len(deviation) > 1))
    if (count := int(now.sum())) < needed:
        return None
    new = len(deviation) > 1 and (now & (deviation[0, central] > 0.4 * FIXATION_LOSS_DB)).sum() >= needed
    field = course.series.fields[-1]
    text = (
        f"{'New loss' if new else 'Loss'} near fixation: {count_of(count, 'point')} within 5°, "
        f"down by up to {-deviation[-1, central].min():.0f} dB."
    )
    if course.series.kind.grid == "24-2":
        text += " A 10-2 field shows it better."
    return Alert(kind="near_fixation", text=text, date=field.date, key=field.key)


@lru_cache(maxsize=64)
def _mirrored_pairs(points: bytes) -> np.ndarray:
    """(pairs, 2): each temporal point and the nasal one at its mirror image."""
    xy = np.frombuffer(points).reshape(-1, 2)
    mirrored = np.abs(xy[:, None] * (-1, 1) - xy).max(axis=2) < 0.5
    return np.argwhere(mirrored & (xy[:, 0] > 0)[:, None])


def _vertical_midline(course: Course) -> Alert | None:
    """A step along most of the midline in one half of the field, with the same side worse further out."""
    xy = course.series.xy
    temporal, nasal = _mirrored_pairs(xy.tobytes()).T
    deviation = _deviation(course)[-1]
    step = deviation[nasal] - deviation[temporal]
    if not step.size or np.abs(step).max() < MIDLINE_STEP_DB:
        return None
    x, y = xy[temporal].T
    beside = x <= min(MIDLINE_DEGREES, 2 * x.min() + 1)
    if course.series.kind.scale == "octopus":
        beside = x <= np.maximum(MIDLINE_DEGREES, np.abs(y) / 2)
    for side, sign in (("temporal", 1), ("nasal", -1)):
        halves = [
            name
            for name, half in (("upper", y > 0), ("lower", y < 0))
            if (edge := sign * step[half & beside]).size >= 3
            and np.mean(edge >= MIDLINE_STEP_DB) >= 0.75
            and np.median(sign * step[half]) >= MIDLINE_STEP_DB
        ]
        if side == "nasal" and len(halves) == 1:  # an arcuate defect also fades out towards the blind spot
            spared = deviation[temporal][beside & ((y > 0) == (halves[0] == "upper"))]
            if np.median(spared) < general_height(deviation) - SPARED_WITHIN_DB:
                continue
        if halves:
            field = course.series.fields[-1]
            part = f"{side} half" if len(halves) == 2 else f"{halves[0]} {side} quadrant"
            text = (
                f"Loss in the {part} respects the vertical midline, which may be neurological: "
                "compare with the other eye."
            )
            return Alert(kind="vertical_midline", text=text, date=field.date, key=field.key)
    return None
