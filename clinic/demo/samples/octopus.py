"""Fields as EyeSuite's CSV."""

import datetime as dt
from collections.abc import Iterable

import numpy as np

from clinic.readers.contents import Identity
from clinic.readers.octopus import COLUMNS, FIRST_POINT, NOT_TESTED, STRATEGIES
from clinic.readers.perimetry import SIZES, as_seen
from ml.exams import Field, Printed
from ml.fields.grids import reading_order

TRIALS = 20
_QUADRANT = [
    (2, 2),
    (4, 4),
    (8, 2),
    (2, 8),
    (8, 8),
    (14, 4),
    (4, 14),
    (12, 12),
    (20, 4),
    (4, 20),
    (20, 12),
    (12, 20),
    (20, 20),
    (26, 8),
    (8, 26),
]


def simulated_g(field: Field) -> Field:
    """A simulated Humphrey field with a print-out, read off at 59 points much like program G's."""
    points = [(0, 0), *((sx * x, sy * y) for x, y in _QUADRANT for sx in (1, -1) for sy in (1, -1))]
    xy = np.array([point for point in points if point not in ((14, 4), (14, -4))], dtype=float)
    xy = xy[reading_order(xy)]
    assert field.device and field.device.total_deviation_db is not None
    known = np.isfinite(field.device.total_deviation_db)
    nearest = np.linalg.norm(xy[:, None] - field.xy[known], axis=2).argmin(axis=1)
    normal = (31.5 - 0.22 * np.hypot(*xy.T) - 0.06 * ((field.age or 50) - 40)).round(1)
    db = (normal + field.device.total_deviation_db[known][nearest]).round().clip(0)
    return Field(
        eye=field.eye, date=field.date, time=field.time, age=field.age, instrument="Octopus 900", pattern="G",
        xy=xy, db=db, scale="octopus", maximum_asb=4000, strategy="Dynamic", duration_s=field.duration_s,
        false_positives=field.false_positives, false_negatives=field.false_negatives,
        device=Printed(normal_db=normal),
    )  # fmt: skip


def _row(who: Identity, field: Field) -> str:
    named = {
        "patient": who.patient_id,
        "family_name": who.family_name,
        "given_name": who.given_name,
        "birth_date": f"{who.birth_date:%d.%m.%Y}" if who.birth_date else "",
        "sex": {"F": "female", "M": "male"}.get(who.sex, "not specified"),
        "device": "OCTOPUS 900",
        "eye": int(field.eye == "OS"),
        "program": field.pattern,
        "size": SIZES.index(field.stimulus) + 1,
        "maximum": field.maximum_asb or "",
        "background": field.background_asb or 0,
        "strategy": next(code for code, name in STRATEGIES.items() if name == field.strategy),
        "colour": int(not field.white_on_white),
        "duration": f"0{dt.timedelta(seconds=round(field.duration_s or 360))}",
        "date": f"{field.date:%d.%m.%Y}",
        "time": field.time or dt.time(9),
        "locations": len(field.db),
        "positive_trials": TRIALS,
        "false_positives": round((field.false_positives or 0) * TRIALS),
        "negative_trials": TRIALS,
        "false_negatives": round((field.false_negatives or 0) * TRIALS),
    }
    cells = [""] * FIRST_POINT
    for name, value in named.items():
        cells[COLUMNS[name] - 1] = str(value).replace(";", ",")
    assert field.device and field.device.normal_db is not None
    untested = np.full(len(field.db), NOT_TESTED / 10)
    tenths = np.column_stack([as_seen(field), field.db, untested, field.device.normal_db]) * 10
    return ";".join([*cells, *map(str, tenths.round().astype(int).ravel()), *["-1"] * 10])


def write_octopus(tests: Iterable[tuple[Identity, Field]]) -> bytes:
    """A Humphrey field is first turned into an Octopus one by `simulated_g`."""
    rows = (_row(who, field if field.scale == "octopus" else simulated_g(field)) for who, field in tests)
    return "".join(f"{row}\r\n" for row in rows).encode("latin-1", "replace")
