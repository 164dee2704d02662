"""Rates before and after each change of treatment."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from ml.exams import EyeRecord
from ml.verdict.measures.protocol import MeasuredSeries
from ml.verdict.results import Period, Rate

DAY = dt.timedelta(1)


def rates_between(every: Sequence[MeasuredSeries], start: dt.date, end: dt.date) -> dict[str, Rate]:
    """Each measure's rate in its series with most tests between the days. None spans a new baseline."""
    rates = filter(None, (series.rate(start, end) for series in every))
    return {rate.measure: rate for rate in sorted(rates, key=lambda rate: (rate.tests, rate.end))}


def treatment_periods(record: EyeRecord, every: Sequence[MeasuredSeries]) -> tuple[Period, ...]:
    """The periods between changes since the first test. Changes too close to have a rate between are one."""
    first = min((exam.date for exam in record.exams), default=dt.date.max)
    changes: dict[dt.date, list[str]] = defaultdict(list)
    for date, name in record.treatment_changes:
        if date > first:
            changes[date].append(name)

    def period(label: str, start: dt.date | None, end: dt.date | None) -> Period:
        low, high = start + DAY if start else dt.date.min, end or dt.date.max
        readings = [mmhg for date, mmhg in record.pressures if low <= date <= high]
        mean = fmean(readings) if readings else None
        return Period(
            label=label, start=start, end=end, rates=rates_between(every, low, high), mean_pressure=mean
        )

    found: list[Period] = []
    start, names = None, list[str]()
    for date in sorted(changes):
        label = f"After {', '.join(names)}" if found else f"Before {', '.join(changes[date])}"
        closed = period(label, start, date)
        if not found or closed.rates:
            found.append(closed)
            names = []
        start = date
        names += changes[date]
    return (*found, period(f"After {', '.join(names)}", start, None)) if found else ()
