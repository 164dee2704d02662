"""When an eye that shows no decline may be said not to have changed."""

import datetime as dt
from dataclasses import dataclass

from ml.exams import years_between
from ml.fields.method import MIN_FIELDS, p_text
from ml.verdict.looks import SINGLE_LOOK
from ml.verdict.measures.pooling import pooled_tests
from ml.verdict.measures.protocol import MeasuredSeries
from ml.verdict.results import Basis
from ml.verdict.ruling_out import STALE_YEARS
from ml.verdict.wording import count_of


@dataclass(frozen=True)
class Doubt:
    basis: Basis
    why: str


def doubt(
    counted: list[MeasuredSeries], change_p: float | None, operations: tuple[dt.date, ...]
) -> Doubt | None:
    """Why `no_change` cannot be said, or None if it can."""
    if not counted:
        return Doubt("no_tests", "There is no usable field or scan in this period.")
    covering = [series for series in counted if series.measure.can_rule_out]
    if not covering:
        return Doubt("few_tests", "There are no fields or RNFL scans, and other scans cannot rule out loss.")
    fields = [series for series in covering if series.measure.of_vision]
    if fields and all(series.at_floor for series in fields):
        return Doubt("floor", "The field is at the floor, where further loss cannot be measured.")
    if spanned := [day for day in operations if day >= min(series.dates[0] for series in counted)]:
        return Doubt(
            "operation",
            f"Nobody has yet decided whether the operation of {max(spanned):%d %b %Y} needs new baselines.",
        )
    if all(series.at_floor for series in covering):
        return Doubt(
            "floor", "There are no fields, and the RNFL is at the floor, where loss cannot be measured."
        )

    deciding, newest = fields or covering, max(series.dates[-1] for series in counted)
    if not any(_is_established(series, newest) for series in deciding):
        return _too_few(deciding)
    for series in deciding:
        if why := series.why_loss_is_possible(_is_established(series, newest), newest):
            return Doubt("not_ruled_out", why)
    if (p := min(change_p or 1.0, *(test.p for test in pooled_tests(counted)))) < SINGLE_LOOK:
        return Doubt(
            "not_ruled_out", f"There is a hint of decline ({p_text(p)}) that further tests must settle."
        )
    return None


def _is_established(series: MeasuredSeries, newest: dt.date) -> bool:
    recent = years_between(series.dates[-1], newest) <= STALE_YEARS
    return recent and len(series.dates) >= MIN_FIELDS and not series.at_floor


def _too_few(deciding: list[MeasuredSeries]) -> Doubt:
    latest = max(deciding, key=lambda series: (not series.at_floor, series.dates[-1], len(series.dates)))
    noun, tests = latest.measure.noun, len(latest.dates)
    if tests >= MIN_FIELDS:
        why = f"The newest {noun} dates from {latest.dates[-1]:%b %Y}: too old to rule out loss."
    else:
        why = f"With {count_of(tests, f'comparable {noun}')}, loss cannot be ruled out: it takes five."
    return Doubt("few_tests", why)
