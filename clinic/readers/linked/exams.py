"""A test as rows of the linked tables, and back. All that the verdict reads survives the journey."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np

from clinic.readers import cells
from clinic.readers.cells import BadValue
from clinic.readers.linked.dictionary import DISC_REGIONS, MACULA_REGIONS, THRESHOLDS
from clinic.readers.tables import Row
from ml.exams import Field, MaculaScan, Printed, RnflScan
from ml.fields.grids import GRIDS

Test = Field | RnflScan | MaculaScan
Cells = dict[str, object]
Point = tuple[float | None, ...]  # in the order of `POINT_COLUMNS`

POINT_COLUMNS = ("x", "y", "db", "normal_db")
LEFT_OUT, FAILED = "no reason is exported", "The scan fails its quality rule."
# A field's attributes that have a column of their own name.
_WORDS = ("pattern", "scale", "strategy", "stimulus")
_NUMBERS = ("duration_s", "false_positives", "false_negatives", "fixation_losses")
_LIGHTS = ("maximum_asb", "background_asb")
_FLAGS = ("white_on_white", "checked")
_INDICES = ("md", "psd", "vfi")
_LISTS = {"rnfl_clock_hours": "clock_hours_um", "rnfl_profile": "profile_um"}
_SECONDS_A_DAY = 24 * 3600


def written(value: object) -> object:
    """A value as its cell."""
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, np.ndarray):
        return cells.safe_cell(" ".join(f"{number:.7g}" for number in value.tolist()))
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.6f}".rstrip("0").rstrip(".")
    return cells.safe_cell(value)


def _on_a_grid(field: Field) -> bool:
    return field.scale == "humphrey" and np.array_equal(field.xy, GRIDS.get(field.pattern, ()))


def _field_cells(field: Field) -> Cells:
    own: Cells = {name: getattr(field, name) for name in (*_WORDS, *_NUMBERS, *_LIGHTS, *_FLAGS)}
    own["octopus_model"] = field.instrument
    if field.device:
        own |= {f"printed_{name}": getattr(field.device, name) for name in (*_INDICES, "ght")}
    return own | dict(zip(THRESHOLDS, field.db.tolist() if _on_a_grid(field) else (), strict=False))


def _scan_cells(scan: RnflScan | MaculaScan) -> Cells:
    own: Cells = {"device": scan.device, "quality": scan.quality, "failed": bool(scan.unusable)}
    regions = DISC_REGIONS if isinstance(scan, RnflScan) else MACULA_REGIONS
    for attribute, (prefix, keys, _) in regions.items():
        own |= {prefix + key: getattr(scan, attribute).get(key) for key in keys}
    if isinstance(scan, RnflScan):
        own |= {column: getattr(scan, attribute) for column, attribute in _LISTS.items()}
        own |= {"circle_mm": scan.circle_mm, "profile_derived": scan.profile_derived}
    return own


def rows_of(test: Test, order_in_day: int | None) -> list[tuple[str, Cells]]:
    """The rows of a test that has been stripped of identity, each with its table. The test's own is first."""
    which: Cells = {"eye": test.eye, "test": test.key}
    own = which | {"shifted_date": test.date, "order_in_day": order_in_day, "age": test.age}
    own |= {"typed_in": test.transcribed, "left_out": bool(test.excluded)}
    if isinstance(test, MaculaScan):
        return [("gcipl", own | _scan_cells(test))]
    own["kind"] = test.kind
    if isinstance(test, RnflScan):
        return [("visits", own | _scan_cells(test))]
    rows = [("visits", own | _field_cells(test))]
    if not _on_a_grid(test):
        normal_db = test.device.normal_db if test.device else None
        points = np.column_stack([test.xy, test.db, *([] if normal_db is None else [normal_db])])
        rows += [("points", which | dict(zip(POINT_COLUMNS, p, strict=False))) for p in points.tolist()]
    return rows


def flag(row: Row, column: str) -> bool:
    if row.text(column) not in ("", "0", "1"):
        raise row.bad(column, "is neither 0 nor 1")
    return row.text(column) == "1"


def needed(row: Row, column: str) -> float:
    """The column's number, which must be there."""
    if (number := row.number(column)) is None:
        raise row.bad(column, "is not a number")
    return number


def point_in(row: Row) -> Point:
    return needed(row, "x"), needed(row, "y"), row.number("db"), row.number("normal_db")


def _list(text: str) -> np.ndarray | None:
    try:
        return np.array(text.split(), float) if text else None
    except ValueError:
        raise BadValue("is not a list of numbers") from None


def _thresholds(row: Row, points: Sequence[Point]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The field's places, thresholds and the device's normal values."""
    if points:
        table = np.array(points, float)
        return table[:, :2], table[:, 2], None if np.isnan(table[:, 3]).all() else table[:, 3]
    db = np.array([row.number(name) for name in THRESHOLDS], float)
    if np.isnan(db).all():
        return np.empty((0, 2)), np.empty(0), None
    if (grid := GRIDS.get(row.text("pattern"))) is None:
        raise row.bad("pattern", "is no Humphrey pattern; a spreadsheet may have turned it into a date")
    return grid, db[: len(grid)], None


def _field(row: Row, points: Sequence[Point]) -> dict[str, Any]:
    if row.text("scale") not in ("humphrey", "octopus"):
        raise row.bad("scale", "is neither humphrey nor octopus")
    xy, db, normal_db = _thresholds(row, points)
    printed: dict[str, Any] = {name: row.number(f"printed_{name}") for name in _INDICES}
    printed |= {"ght": row.text("printed_ght") or None, "normal_db": normal_db}
    return {
        **{name: row.text(name) for name in _WORDS},
        **{name: row.number(name) for name in _NUMBERS},
        **{name: round(row.number(name) or 0) or None for name in _LIGHTS},
        **{name: flag(row, name) for name in _FLAGS},
        "instrument": row.text("octopus_model"),
        "xy": xy,
        "db": db,
        "device": Printed(**printed) if any(value is not None for value in printed.values()) else None,
    }


def _scan(row: Row, regions: dict) -> dict[str, Any]:
    own: dict[str, Any] = {"device": row.text("device"), "quality": row.number("quality")}
    for attribute, (prefix, keys, _) in regions.items():
        own[attribute] = {key: um for key in keys if (um := row.number(prefix + key)) is not None}
    return own | {"unusable": FAILED if flag(row, "failed") else ""}


def _exam(row: Row) -> dict[str, Any]:
    order = row.number("order_in_day", 1, _SECONDS_A_DAY - 1)
    return {
        "eye": row.eye(),
        "key": round(needed(row, "test")),
        "date": row.date("shifted_date"),
        # Only the order of a day's times matters to the analysis.
        "time": (dt.datetime.min + dt.timedelta(seconds=order)).time() if order else None,
        "age": row.number("age"),
        "transcribed": flag(row, "typed_in"),
        "excluded": LEFT_OUT if flag(row, "left_out") else "",
    }


def visit_in(row: Row, points: Sequence[Point]) -> Field | RnflScan:
    """A row of `visits`, with that test's rows of `points`."""
    if row.text("kind") == Field.kind:
        return Field(**_exam(row), **_field(row, points))
    if row.text("kind") != RnflScan.kind:
        raise row.bad("kind", "is neither field nor rnfl")
    own: dict[str, Any] = {attribute: row.value(column, _list) for column, attribute in _LISTS.items()}
    own |= {"circle_mm": row.number("circle_mm"), "profile_derived": flag(row, "profile_derived")}
    return RnflScan(**_exam(row), **_scan(row, DISC_REGIONS), **own)


def macula_in(row: Row) -> MaculaScan:
    """A row of `gcipl`."""
    return MaculaScan(**_exam(row), **_scan(row, MACULA_REGIONS))
