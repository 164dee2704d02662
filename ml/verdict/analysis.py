"""Everything that is said about one eye without a network. It uses the record and nothing else."""

import datetime as dt
from dataclasses import dataclass, replace

from ml.exams import EyeRecord
from ml.fields.analysis import VERSION as FIELDS_VERSION
from ml.fields.analysis import FieldAnalysis, analyse_fields
from ml.fields.events import Events, event_analysis
from ml.fields.forecast import Forecast, forecast
from ml.fields.norms import Norms
from ml.fields.series import split_series
from ml.oct.analysis import METHOD_VERSION as OCT_VERSION
from ml.oct.analysis import OctAnalysis, analyse_scans
from ml.verdict.alerts import alerts
from ml.verdict.course import Course, course_of
from ml.verdict.decision import decide
from ml.verdict.looks import MAIN_LOOK
from ml.verdict.measures import all_series, counted_series
from ml.verdict.measures.field import FieldSeries
from ml.verdict.measures.protocol import Sources
from ml.verdict.periods import treatment_periods
from ml.verdict.rates import sector_rates
from ml.verdict.results import NextTest, Period, SectorRates, Verdict
from ml.verdict.schedule import next_test

METHOD_VERSION = f"5.{FIELDS_VERSION}.{OCT_VERSION}"  # raise the first part whenever a result would change


@dataclass(frozen=True, kw_only=True, eq=False)
class EyeAnalysis:
    fields: FieldAnalysis
    oct: OctAnalysis
    verdict: Verdict
    events: Events | None  # of the current 24-2 series, from its third field
    sectors: tuple[SectorRates, ...]  # all six, in TSNIT order
    periods: tuple[Period, ...]  # between changes of treatment; empty without one
    forecast: Forecast | None  # of the current 24-2 series
    next_test: NextTest | None
    other_disease: str = ""


def analyse_eye(record: EyeRecord, norms: Norms | None = None) -> EyeAnalysis:
    """Analyse an eye's fields and scans, and give its verdict. `norms` replaces the shipped 24-2 model."""
    fields, oct = analyse_fields(record, norms), analyse_scans(record)
    courses = [
        course_of(*pair) for pair in zip(split_series(record, norms).series, fields.series, strict=True)
    ]
    earlier = [course for course in courses if not course.series.current]
    every = all_series(Sources(courses=courses, oct=oct))
    counted = counted_series(every)
    current = [series.course for series in counted if isinstance(series, FieldSeries)]

    widest = max((course for course in current if len(course.db)), key=_breadth, default=None)
    events = event_analysis(widest.series) if widest else None

    def called_at_main_look() -> bool:
        day = min(series.dates[MAIN_LOOK - 1] for series in counted if len(series.dates) > MAIN_LOOK)
        return analyse_eye(until(record, day), norms).verdict.state == "progressing"

    verdict = decide(record, counted, alerts(current, earlier), events, called_at_main_look)
    earlier_rates = filter(None, (series.rate() for series in every if not series.current))
    verdict = replace(verdict, earlier_rate=next(earlier_rates, None), md_db=_newest_md(fields))
    expected = forecast(tuple(course.series for course in current))
    return EyeAnalysis(
        fields=fields,
        oct=oct,
        verdict=verdict,
        events=events,
        sectors=sector_rates(widest, oct.latest),
        periods=treatment_periods(record, every),
        forecast=expected,
        next_test=next_test(record, verdict, expected),
        other_disease=record.other_disease,
    )


def until(record: EyeRecord, day: dt.date) -> EyeRecord:
    """The record without the exams after `day`."""
    return replace(
        record,
        fields=tuple(field for field in record.fields if field.date <= day),
        scans=tuple(scan for scan in record.scans if scan.date <= day),
        macula_scans=tuple(scan for scan in record.macula_scans if scan.date <= day),
    )


def _breadth(course: Course) -> tuple[bool, bool, int]:
    """The series that best covers all six sectors comes last in this order."""
    return len(course.db) >= 3, course.series.kind.grid != "10-2", course.series.fields[-1].date.toordinal()


def _newest_md(fields: FieldAnalysis) -> float | None:
    """A wide field's if there is one, since a 10-2's MD is on another footing."""
    found = [
        (series.kind.grid != "10-2", date, float(md))
        for series in fields.series
        if series.norms and series.md_trend
        for date, md in zip(series.md_trend.dates[-1:], series.md_trend.values[-1:], strict=True)
    ]
    found += [
        (abs(result.xy).max() > 10, result.date, result.md)
        for result in fields.fields
        if result.md is not None and result.xy is not None and not result.left_out
    ]
    return max(found)[2] if found else None
