"""Octopus EyeSuite CSV: no header, a test a row, and five numbers in tenths for each location."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from clinic.readers import cells, dates, limits, perimeters, perimetry
from clinic.readers.cells import BadValue, quoted
from clinic.readers.contents import Contents, DateOrder, Identity, Reading, Richness
from clinic.readers.table_files import Sheet
from clinic.readers.tables import Row, Table
from ml.exams import Field, Printed, Side
from ml.fields.grids import GRIDS

# Counted from 1, as a spreadsheet does.
COLUMNS = {
    "patient": 1, "family_name": 2, "given_name": 3, "birth_date": 4, "sex": 5, "device": 11, "eye": 18,
    "program": 19, "size": 20, "maximum": 22, "strategy": 23, "colour": 24, "background": 25, "duration": 26,
    "date": 27, "time": 28, "locations": 30, "positive_trials": 33, "false_positives": 34,
    "negative_trials": 35, "false_negatives": 36,
}  # fmt: skip
FIRST_POINT = 43  # cells before the first location
STRATEGIES = {
    "0": "Normal",
    "1": "Dynamic",
    "2": "2LT",
    "3": "Low Vision",
    "4": "1LT",
    "6": "TOP",
    "11": "GATE",
}
EYES: dict[str, Side] = {"0": "OD", "1": "OS"}
_QUALITATIVE = ("1LT", "2LT")
NOT_TESTED = -1
OCTOPUS_900_MAXIMUM = 127  # as that model states its 4,000 asb, which is 1,273 cd/m²
SCREENED = (1000, 1010, 1020, 1030)  # program G's 14 outer points hold a screening result, not decibels
_INTEGER = re.compile(r"-?\d{1,4}")


class EyeSuiteTable(Table):
    def __init__(self, sheet: Sheet, first_line: int, date_order: DateOrder | None) -> None:
        names = {at: key for key, at in COLUMNS.items()}
        keys = [names.get(at, "") for at in range(1, FIRST_POINT + 1)]
        header = [f"{at} ({key.replace('_', ' ')})" for at, key in enumerate(keys, 1)]
        super().__init__(sheet, first_line - 1, header, keys, date_order)

    def _column_texts(self, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
        for where, text in super()._column_texts(columns):
            # EyeSuite's own dates, with dots, put the day first. A spreadsheet's may not.
            yield where, "31.1.2000" if re.fullmatch(r"\d\d?\.\d\d?\.\d{4}", text) else text

    def _row(self, line: int, texts: list[str]) -> Row:
        if len(texts) <= COLUMNS["time"]:
            raise BadValue("the row is cut short, or is not an EyeSuite test")
        return Row(self, line, texts + [""] * (FIRST_POINT - len(texts)))


def _is_test(row: list[str]) -> bool:
    return (
        len(row) >= COLUMNS["time"]
        and row[COLUMNS["eye"] - 1].strip() in ("0", "1", "3")
        and bool(re.fullmatch(r"[A-Za-z\d][\w+ -]*", row[COLUMNS["program"] - 1].strip()))
        and all(re.match(r"\s*\d\d?:\d\d", row[COLUMNS[key] - 1]) for key in ("duration", "time"))
    )


def find(candidates: Sequence[Sheet], date_order: DateOrder | None) -> EyeSuiteTable | None:
    """The file's EyeSuite table, if it is one. EyeSuite does not quote, so a note may hold any mark."""
    for sheet in (candidate.without_quoting() for candidate in candidates):
        if any(_is_test(row) for _, row in islice(sheet.rows(), limits.TITLE_ROWS)):
            return EyeSuiteTable(sheet, _first_line(sheet), date_order)
    return None


def _first_line(sheet: Sheet) -> int:
    """Below any titles. A damaged test counts, so that it is reported."""
    lines = (n for n, row in sheet.rows() if _is_test(row) or sum(map(str.isdigit, row)) > 20)
    return next(lines)


def _locations(row: Row) -> np.ndarray:
    """(locations, 5). Each semicolon in the note moves them one cell to the right."""
    count = int(row.number("locations", 0, 500) or 0)
    if not count:
        raise BadValue(f"program {quoted(row.text('program'))} has no thresholds")
    for start in range(FIRST_POINT, FIRST_POINT + 20):
        block = [text.strip() for text in row.cells[start : start + 5 * count]]
        if len(block) == 5 * count and all(map(_INTEGER.fullmatch, block)):
            if (
                start + 5 * count == len(row.cells)
                and row.line == row.table.unfinished_line
                and len(block[-1]) < 3
            ):
                break  # cut inside its last number
            return np.array(block, dtype=float).reshape(count, 5)
    raise BadValue(f"the row does not hold the {count} whole locations that column 30 announces")


def _reading(row: Row) -> Reading:
    if row.text("eye") == "3":
        raise BadValue("it is a test of both eyes at once")
    if row.text("eye") not in EYES:
        raise row.bad("eye", "is neither 0 (right) nor 1 (left)")
    eye = EYES[row.text("eye")]
    values = _locations(row)
    strategy = STRATEGIES.get(row.text("strategy"), f"Strategy {row.text('strategy')}")
    if strategy in _QUALITATIVE:
        raise BadValue("it is a screening test, which measures no thresholds")
    # The first phase, as for a Humphrey's retests, so that tests of one phase and of two can be compared.
    first = np.where(values[:, 2] == NOT_TESTED, values[:, 3], values[:, 2])
    measured = (first != NOT_TESTED) & ~np.isin(first, SCREENED)
    values, first = values[measured], first[measured]
    if (first < 0).any():
        raise BadValue("a threshold is below 0 dB")
    seen = [(x, y) for x, y in (values[:, :2] / 10).tolist()]
    program = row.text("program").upper()
    layout = perimetry.Layout(seen, eye, program, own_grid=program not in GRIDS)
    day = row.date()
    birth_date, maximum = row.birth_date(tested=day), row.value("maximum", perimeters.luminance)
    normals = np.where(values[:, 4] < 0, np.nan, values[:, 4] / 10)
    who = Identity(
        patient_id=row.value("patient", cells.identifier),
        family_name=row.text("family_name"),
        given_name=row.text("given_name"),
        birth_date=birth_date,
        sex=cells.sex(row.text("sex")),
    )
    field = Field(
        eye=eye,
        date=day,
        time=row.time(),
        age=dates.age_on(day, birth_date),
        instrument=row.text("device").title() or "Octopus",
        pattern=layout.pattern,
        xy=layout.xy,
        db=layout.thresholds(dict(zip(seen, first / 10, strict=True))),
        scale="octopus",
        strategy=strategy,
        stimulus=row.value("size", perimetry.stimulus_size),
        white_on_white=row.text("colour") == "0",
        **perimeters.octopus_light(
            4000 if maximum == OCTOPUS_900_MAXIMUM else maximum, row.number("background")
        ),
        duration_s=row.value("duration", cells.duration_s),
        false_positives=cells.ratio(row.number("false_positives"), row.number("positive_trials")),
        false_negatives=cells.ratio(row.number("false_negatives"), row.number("negative_trials")),
        device=Printed(normal_db=layout.printed(dict(zip(seen, normals, strict=True)))),
    )
    return Reading(who, field, row.line)


def read(table: Table) -> Contents:
    readings, problems = table.parse(_reading)
    return Contents(format="octopus-csv", richness=Richness.NATIVE, readings=readings, problems=problems)
