"""The visual field as a measure: any grid, stimulus or perimeter."""

import datetime as dt
from collections.abc import Sequence

from ml.fields.series import STUDY_KIND
from ml.verdict import looks
from ml.verdict.course import Course
from ml.verdict.field_change import field_test
from ml.verdict.field_drop import History, field_drop, is_predicted
from ml.verdict.measures.protocol import Measure, MeasuredSeries, Sources
from ml.verdict.permutation import Test
from ml.verdict.place import Place, field_place
from ml.verdict.rates import field_rate, sector_slopes
from ml.verdict.results import Alert, Drop, Rate
from ml.verdict.ruling_out import why_field_loss_is_possible
from ml.verdict.wording import count_of


class FieldSeries(MeasuredSeries):
    def __init__(self, course: Course, history: History) -> None:
        series = course.series
        self.course = course
        self.history = history
        self.measure = FIELD
        self.label = series.kind.label
        self.exams = series.tests
        self.current = series.current
        self.at_floor = course.at_floor

    def rate(self, start: dt.date = dt.date.min, end: dt.date = dt.date.max) -> Rate | None:
        return field_rate(self.course.result, start, end)

    def test_change(self) -> Test | None:
        return field_test(self.course)

    def find_drop(self) -> Drop | None:
        return field_drop(self.course.series, self.history)

    def why_uncompared(self) -> str:
        return (
            ""
            if is_predicted(self.course.series, self.history)
            else "No earlier field can be compared with it."
        )

    def is_fast(self) -> bool:
        if (rate := self.evidence.rate) is None:
            return False
        if rate.per_year <= looks.FAST_DB:
            return True
        if (sectors := sector_slopes(self.course)) is None:
            return False
        return bool(((sectors.slope <= looks.FAST_SECTOR_DB) & (sectors.slope < -3 * sectors.error)).any())

    def place(self, warnings: Sequence[Alert]) -> Place:
        return field_place(self.course, warnings)

    def why_loss_is_possible(self, established: bool, newest: dt.date) -> str:
        return why_field_loss_is_possible(self.course, self.evidence.rate, established, newest)

    def counted(self) -> str:
        return f"{count_of(len(self.dates), 'field')} ({self.label})"

    def local_loss(self) -> str:
        result = self.course.result
        if not any(method.name == "plr" and method.worsening for method in result.methods):
            return ""
        return (
            f"{result.plr_points} points of the {self.label} fields lose 1 dB a year or more, "
            "but the field as a whole does not yet confirm it."
        )

    def qualifiers(self) -> list[str]:
        notes = super().qualifiers()
        if self.at_floor and self.course.series.kind == STUDY_KIND:
            notes[-1] += " A 10-2 or size V field may still follow it."
        if self.course.series.strategy_changes:
            changed = f"The {self.label} strategy changed: the verdict allows for it, but the rate does not."
            notes.insert(0, changed)
        return notes


def _find_series(sources: Sources) -> list[FieldSeries]:
    return [FieldSeries(course, sources.history) for course in sources.courses]


FIELD = Measure(
    name="field",
    title="Field",
    noun="field",
    unit="dB",
    of_vision=True,
    can_rule_out=True,
    find_series=_find_series,
)
