"""Which of an eye's series speaks for it."""

from collections.abc import Sequence

from ml.exams import years_between
from ml.verdict.measures.field import FieldSeries
from ml.verdict.measures.protocol import MeasuredSeries
from ml.verdict.permutation import SINGLE_LOOK

ALTERNATING_YEARS = 1.1


def series_in_use(every: Sequence[MeasuredSeries]) -> FieldSeries | None:
    """The field series that the clinic now follows: the newest field's.

    Of kinds that take turns it is the one above its floor, then the wider, then the longer.
    """
    fields = [series for series in every if isinstance(series, FieldSeries)]
    if not fields:
        return None
    fields = [series for series in fields if series.current] or fields
    dates = max((series.dates for series in fields), key=lambda dates: dates[-1])
    previous = dates[max(len(dates) - 2, 0)]
    in_turn = [
        series
        for series in fields
        if series.dates[-1] >= previous and years_between(series.dates[-1], dates[-1]) <= ALTERNATING_YEARS
    ]
    return max(in_turn, key=lambda s: (not s.at_floor, s.course.series.kind.grid != "10-2", len(s.dates)))


def leading_series(counted: Sequence[MeasuredSeries]) -> MeasuredSeries | None:
    """The series whose rate is shown: one that declines, or else the one in use, or else the longest.

    It is a field series if the eye has one, and otherwise the RNFL's if it has that.
    """
    main = [series for series in counted if series.measure.can_rule_out] or counted
    main = [series for series in main if series.measure.of_vision] or main
    in_use = series_in_use(counted)

    def claim(series: MeasuredSeries) -> tuple[bool, bool, float, bool, int]:
        declines = series.p < SINGLE_LOOK
        return (
            declines,
            series is in_use,
            -series.p if declines else 0,
            not series.at_floor,
            len(series.dates),
        )

    return max((series for series in main if series.evidence.rate), key=claim, default=None)
