"""An eye's pressure and rate before and after each operation or laser."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, linear_regression

from clinic.records.models import Eye
from clinic.records.treatment_names import PROCEDURE_KINDS, standard_names
from clinic.review.models import OperationRow
from clinic.review.worklist_eyes import md_course
from ml.exams import years_from_first
from ml.verdict.analysis import EyeAnalysis

YEAR, SETTLING = dt.timedelta(365), dt.timedelta(30)
MIN_FIELDS = 3
# These often come shortly before or after an operation, whose periods they must not cut short.
MINOR = ("bleb revision", "trabeculoplasty", "iridotomy", "capsulotomy", "other laser")

Course = Sequence[tuple[dt.date, float]]


def _between(course: Course, after: dt.date, until: dt.date) -> Course:
    return [(date, value) for date, value in course if after < date <= until]


def _mean(course: Course) -> float | None:
    return fmean(value for _, value in course) if course else None


def _slope(course: Course) -> float | None:
    dates = [date for date, _ in course]
    if len(dates) < MIN_FIELDS or dates[-1] - dates[0] < YEAR:
        return None
    return linear_regression(years_from_first(dates).tolist(), [value for _, value in course]).slope


def _courses(analysis: EyeAnalysis | None) -> list[Course]:
    """The MDs of each kind of field, the one in use first."""
    if analysis is None:
        return []
    labels = dict.fromkeys(
        [analysis.series_in_use, *(series.kind.label for series in analysis.fields.series)]
    )
    return [md_course(analysis, label) for label in labels]


def _kinds_by_day(eye: Eye) -> dict[dt.date, str]:
    names: dict[dt.date, list[str]] = defaultdict(list)
    for treatment in eye.treatments.all():
        if treatment.kind != "drops":
            names[treatment.date] += standard_names(treatment.kind, treatment.name)
    return {day: min(own, key=PROCEDURE_KINDS.index) for day, own in names.items()}


def rows_of(eye: Eye, analysis: EyeAnalysis | None) -> list[OperationRow]:
    """A row for each day with an operation or laser. Its periods end at the eye's neighbouring operations."""
    kinds, courses, rows = _kinds_by_day(eye), _courses(analysis), []
    pressures = [(one.date, one.value) for one in eye.measurements.all() if one.kind == "pressure"]
    major = [day for day, kind in kinds.items() if kind not in MINOR]
    for day, kind in kinds.items():
        previous = max((other for other in major if other < day), default=dt.date.min)
        following = min((other for other in major if other > day), default=dt.date.max)
        slopes = [(_slope(_between(c, previous, day)), _slope(_between(c, day, following))) for c in courses]
        rate_before, rate_after = next((pair for pair in slopes if None not in pair), (None, None))
        before = _mean(_between(pressures, max(previous, day - YEAR), day))
        after = _mean(_between(pressures, day + SETTLING, min(following, day + SETTLING + YEAR)))
        paired = before is not None and after is not None
        rows.append(
            OperationRow(
                eye_id=eye.pk,
                kind=kind,
                pressure_before=before if paired else None,
                pressure_after=after if paired else None,
                rate_before=rate_before,
                rate_after=rate_after,
            )
        )
    return rows
