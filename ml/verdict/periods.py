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


def _changes(record: EyeRecord) -> dict[dt.date, list[str]]:
    """The changes since the first measurement, by day. Those with nothing measured between are one."""
    tested, pressed = [exam.date for exam in record.exams], [date for date, _ in record.pressures]
    first_test, first_pressure = min(tested, default=dt.date.max), min(pressed, default=dt.date.max)
    changes = [
        (date, name) for date, name in record.treatment_changes if date > first_test or date >= first_pressure
    ]
    if changes:  # no rate spans a baseline, so one side of it would go without
        changes += [(date - DAY, "a new baseline") for date in record.baselines]
    joined: dict[dt.date, list[str]] = defaultdict(list)
    start = None
    for date, name in sorted(changes, key=lambda change: change[0]):
        if start is None or any(start < measured <= date for measured in (*tested, *pressed)):
            start = date
        joined[start].append(name)
    return joined


def treatment_periods(record: EyeRecord, every: Sequence[MeasuredSeries]) -> tuple[Period, ...]:
    """The whole record as periods, each beginning where the one before ends. Empty without a change."""
    if not (changes := _changes(record)):
        return ()
    first_test = min((exam.date for exam in record.exams), default=None)

    def period(start: dt.date | None, end: dt.date | None) -> Period:
        low, high = start + DAY if start else dt.date.min, end or dt.date.max
        readings = [mmhg for date, mmhg in record.pressures if low <= date <= high]
        if start and start == first_test:  # it is the starting point of what follows, and of nothing before
            low = start
        return Period(
            label=f"After {', '.join(changes[start])}" if start else f"Before {changes[high][0]}",
            start=start,
            end=end,
            rates=rates_between(every, low, high),
            mean_pressure=fmean(readings) if readings else None,
        )

    return tuple(map(period, (None, *changes), (*changes, None)))
