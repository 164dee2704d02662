"""Forecasts for the rows of a table of patients, eyes and dates."""

import datetime as dt
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from clinic.analysis.cohort_table import Say, TableEye, read_file, with_progress
from clinic.readers.cells import safe_cell
from clinic.readers.contents import DateOrder, Refused
from clinic.readers.tables import open_table
from ml.exams import Side, years_between
from ml.fields.layout import NUMBERS
from ml.prognosis.forecast import Forecast, forecast
from ml.prognosis.history import History, history_of
from ml.prognosis.results import CHECKED_YEARS

POINTS = 54
COLUMNS = (
    *("patient", "eye", "date"),
    *(f"{prefix}{number}" for prefix in ("s", "low", "high") for number in range(1, POINTS + 1)),
    *("md", "md_low", "md_high", "chance_3db"),
)
Wanted = tuple[int, str, Side, dt.date]  # the row's number first


def read_wanted(path: Path, date_order: DateOrder | None, say: Say) -> list[Wanted]:
    wanted, problems = read_file(
        path,
        lambda data: open_table(data, COLUMNS[:3], date_order=date_order).parse(
            lambda row: (row.line, row.identifier(), row.eye(), row.date(when="any"))
        ),
    )
    for problem in problems:
        say(f"{path}: skipped {problem}")
    if problems and not wanted:
        raise Refused(f"{path}: no row can be used.")
    return wanted


def _cells(expected: Forecast, date: dt.date) -> list[object]:
    cells = np.full((3, POINTS), "", object)
    if (points := expected.points(date)) is not None:
        cells[:, NUMBERS - 1] = points.round(2)
    years = years_between(expected.history.date, date)
    return [
        *cells.ravel().tolist(),
        *expected.md(years).round(2).tolist(),
        round(expected.chance_3db(years), 4),
    ]


def forecast_rows(eyes: list[TableEye], wanted: list[Wanted], say: Say) -> Iterator[list[object]]:
    """Forecast each row from both eyes' fields before its date. If it cannot be, `say` says why."""
    known = {(eye.patient, eye.eye): eye for eye in eyes}

    @lru_cache(maxsize=2)  # a patient's two eyes usually come together
    def before(patient: str, side: Side, date: dt.date) -> History | None:
        eye = known.get((patient, side))
        return history_of(eye.record(date - dt.timedelta(1))) if eye else None

    for line, patient, side, date in with_progress(wanted, "forecasts", say):
        cells: list[object] = ["" for _ in COLUMNS[3:]]
        if history := before(patient, side, date):
            cells = _cells(forecast(history, before(patient, "OS" if side == "OD" else "OD", date)), date)
            if years_between(history.date, date) > CHECKED_YEARS:
                say(f"Row {line} lies beyond the {CHECKED_YEARS} years ahead that were checked.")
        elif (patient, side) in known:
            say(f"No forecast for row {line}: the eye has no usable 24-2 field of size III before that date.")
        else:
            say(f"No forecast for row {line}: the eye is not in the table.")
        yield [safe_cell(patient), side, date, *cells]
