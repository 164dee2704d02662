"""Any two fields, and any two RNFL scans, of one eye side by side."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

import numpy as np

from clinic.accounts.models import Clinic
from clinic.charts import field_maps
from clinic.charts.disc import disc_svg
from clinic.records import clinical
from clinic.records.tags import day
from clinic.review.overview import finding, title_of, trust
from clinic.review.summary import EyeSummary, Test
from ml.exams import Field, years_between
from ml.fields.grids import blind_spot
from ml.fields.series import kind_of
from ml.oct.sectors import NAMES, scan_means
from ml.oct.series import same_circle

PRESSURE_WITHIN_DAYS = 31


def _pair(tests: list[Test], newest: Test | None, wanted: list[str | None]) -> list[Test]:
    """The chosen two in date order; unless chosen, the newest and the first usable one like it."""
    newest = newest if newest in tests else tests[-1]
    like = [t for t in tests if t is not newest and not t.left_out and t.exam.label == newest.exam.label]
    defaults = (like or [test for test in tests if test is not newest])[0], newest
    by_id = {str(test.exam.pk): test for test in tests}
    return sorted(
        (by_id.get(pk or "", test) for pk, test in zip(wanted, defaults, strict=True)), key=tests.index
    )


def field_change(earlier: Field, later: Field) -> tuple[np.ndarray, np.ndarray] | None:
    """The points that both have, and later less earlier in dB. None for tests of different kinds."""
    if kind_of(earlier) != kind_of(later) or earlier.white_on_white != later.white_on_white:
        return None
    first, second = np.nonzero((earlier.xy[:, None] == later.xy).all(axis=2))
    # Some exports write "not seen" as 0, so nothing below that counts.
    change = np.maximum(later.db[second], 0) - np.maximum(earlier.db[first], 0)
    xy = later.xy[second]
    return (xy, np.where(blind_spot(xy), np.nan, change)) if len(xy) > 1 else None


def _pressure(summary: EyeSummary, date: dt.date, clinic: Clinic) -> str:
    nearest = min(summary.pressures, key=lambda reading: abs(reading.date - date), default=None)
    if nearest is None or abs(nearest.date - date).days > PRESSURE_WITHIN_DAYS:
        return ""
    return f"{clinical.shown(nearest)} on {day(nearest.date, clinic)}"


def context_of(summary: EyeSummary, wanted: Mapping[str, str], clinic: Clinic) -> dict[str, Any]:
    side = summary.eye.side
    context: dict[str, Any] = {}
    fields = [test for test in summary.fields if test.value.db.size]
    for name, tests, newest in (("field", fields, summary.field), ("scan", summary.scans, summary.scan)):
        if len(tests) < 2:
            continue
        pair = _pair(tests, newest, [wanted.get(f"{name}1"), wanted.get(f"{name}2")])
        earlier, later = (test.value for test in pair)
        part: dict[str, Any] = {"years": years_between(earlier.date, later.date)}
        part["options"] = [(t.exam.pk, f"{day(t.exam.date, clinic)} · {title_of(t)}") for t in tests]
        part["visits"] = [
            {
                "test": test,
                "facts": [finding(test), trust(test), _pressure(summary, test.exam.date, clinic)],
                "svgs": [draw(test.value.xy, test.value.db, side) for draw in FIELD_PLOTS]
                if name == "field"
                else [disc_svg(None, test.ours, side)],
            }
            for test in pair
        ]
        if name == "field" and (change := field_change(earlier, later)):
            part["change"] = field_maps.deviation_svg(*change, side, "Change in dB")
            part["mean"] = float(np.nanmean(change[1]))
            part["strategies"] = earlier.strategy != later.strategy
        elif name == "scan" and same_circle(earlier, later):
            before, after = ({r: round(um) for r, um in scan_means(s)[0].items()} for s in (earlier, later))
            part["change"] = [
                (NAMES[r], before[r], after[r], after[r] - before[r]) for r in before if r in after
            ]
        context[name] = part
    return context


FIELD_PLOTS = (field_maps.greyscale_svg, field_maps.thresholds_svg)
