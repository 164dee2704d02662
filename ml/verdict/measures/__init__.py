"""Every measure that the verdict uses, and which of their series count today."""

from collections.abc import Sequence

from ml.exams import years_between
from ml.fields.method import MIN_FIELDS
from ml.verdict.measures.central import CENTRAL
from ml.verdict.measures.field import FIELD
from ml.verdict.measures.gcipl import GCIPL
from ml.verdict.measures.protocol import MeasuredSeries, Sources
from ml.verdict.measures.rim import RIM
from ml.verdict.measures.rnfl import RNFL

MEASURES = {measure.name: measure for measure in (FIELD, RNFL, GCIPL, RIM, CENTRAL)}
REPLACED_YEARS = 3.0


def all_series(sources: Sources) -> list[MeasuredSeries]:
    """Every series of every measure, in every baseline period."""
    return [series for measure in MEASURES.values() for series in measure.find_series(sources)]


def counted_series(every: Sequence[MeasuredSeries]) -> list[MeasuredSeries]:
    """The current series. One given up years ago counts until other fields, or scans, number five."""
    current = [series for series in every if series.current]
    successors = [series for series in current if len(series.dates) >= MIN_FIELDS]
    return [
        series
        for series in current
        if not any(
            other.measure.of_vision == series.measure.of_vision
            and years_between(series.dates[-1], other.dates[-1]) > REPLACED_YEARS
            for other in successors
        )
    ]
