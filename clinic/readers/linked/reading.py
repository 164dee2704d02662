"""Reading a research export back, from its ZIP or from the folder that it was unpacked into."""

import datetime as dt
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from clinic.readers import limits
from clinic.readers.cells import BadValue
from clinic.readers.contents import Identity, Note, Refused
from clinic.readers.linked import exams
from clinic.readers.linked.dictionary import ABOUT, FORMAT, TABLES
from clinic.readers.tables import Row, open_table
from ml.assessment.record import Treatment
from ml.examination import CODED
from ml.exams import Side


@dataclass
class LinkedEye:
    """One eye's rows of every table."""

    patient: str
    side: Side
    details: dict[str, str | int]  # as `Note.details`
    tests: list[exams.Test] = field(default_factory=list)
    measured: list[tuple[dt.date, str, float]] = field(default_factory=list)
    treatments: list[Treatment] = field(default_factory=list)
    baselines: list[dt.date] = field(default_factory=list)
    points: dict[float, list[exams.Point]] = field(default_factory=lambda: defaultdict(list))  # by test

    @property
    def notes(self) -> list[Note]:
        """By date. The eye's details have none, so they hold from its first item on."""
        who, dates = Identity(patient_id=self.patient), [test.date for test in self.tests]
        notes = [
            Note(who, self.side, date, 0, {kind: value}, {}) for date, kind, value in sorted(self.measured)
        ]
        first = min(dates + [note.date for note in notes], default=None)
        return [Note(who, self.side, first, 0, {}, self.details), *notes] if first else []


def is_export(path: Path) -> bool:
    """Whether this is a research export's ZIP or folder."""
    if path.is_dir():
        return (path / f"{ABOUT}.csv").exists()
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{ABOUT}.csv" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def _bytes(path: Path, name: str) -> bytes:
    try:
        if path.is_dir():
            limits.check_size((path / name).stat().st_size)
            return (path / name).read_bytes()
        with zipfile.ZipFile(path) as archive:
            limits.check_size(archive.getinfo(name).file_size)
            return archive.read(name)
    except (KeyError, FileNotFoundError):
        raise Refused("The table is missing.") from None
    except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise Refused(f"The table cannot be read: {error}.") from error


def _each(path: Path, table: str, take: Callable[[Row], object]) -> None:
    """A bad row refuses the whole export: without one baseline, say, a verdict would differ unnoticed."""
    columns, name = list(TABLES.get(table, ("item", "value"))), f"{table}.csv"
    try:
        _, problems = open_table(_bytes(path, name), columns).parse(take)
        if problems:
            raise Refused(f"{problems[0]}.")
    except Refused as why:
        raise Refused(f"{path}, {name}: {why}") from why


def about(path: Path) -> dict[str, str]:
    """What made the export, by item."""
    found: dict[str, str] = {}
    _each(path, ABOUT, lambda row: found.update({row.text("item"): row.text("value")}))
    if found.get("format") != FORMAT:
        raise Refused(f"{path}: this is not a research export of a format that this release reads.")
    return found


def _details(row: Row) -> dict[str, str | int]:
    """In words from which the assessment draws what it drew from the typed ones."""
    lens = "pseudophakic" if exams.flag(row, "lens_removed") else ""
    details: dict[str, str | int] = {
        "diagnosis": " ".join(filter(None, [row.text("diagnosis"), lens])),
        "other_disease": "on record" if exams.flag(row, "other_disease") else "",
        "target_pressure": round(row.number("target_pressure") or 0),
    }
    return {name: value for name, value in details.items() if value}


def _measured(row: Row, kind: str, column: str) -> tuple[dt.date, str, float]:
    value = exams.needed(row, column)
    if kind in CODED and value not in range(len(CODED[kind])):
        raise row.bad(column, f"is no code of {kind}")
    return row.date("shifted_date"), kind, value


def _treatment(row: Row) -> Treatment:
    return Treatment(
        kind=row.text("kind"),
        name=row.text("name"),
        date=row.date("shifted_date"),
        reviewed=exams.flag(row, "reviewed"),
        stopped=row.date("stopped", when="any") if row.filled("stopped") else None,
    )


def eyes_in(path: Path) -> list[LinkedEye]:
    """The eyes of `eyes.csv`, in its order. Rows of an eye that has been taken out of it are passed over."""
    eyes: dict[tuple[str, Side], LinkedEye] = {}

    def add(row: Row) -> None:
        if (key := (row.identifier(), row.eye())) in eyes:
            raise BadValue("this eye is listed twice")
        eyes[key] = LinkedEye(*key, _details(row))

    readers: dict[str, Callable[[LinkedEye, Row], None]] = {
        "points": lambda eye, row: eye.points[exams.needed(row, "test")].append(exams.point_in(row)),
        "visits": lambda eye, row: eye.tests.append(
            exams.visit_in(row, eye.points.pop(exams.needed(row, "test"), ()))
        ),
        "gcipl": lambda eye, row: eye.tests.append(exams.macula_in(row)),
        "pressures": lambda eye, row: eye.measured.append(_measured(row, "pressure", "pressure")),
        "measurements": lambda eye, row: eye.measured.append(_measured(row, row.text("kind"), "value")),
        "treatments": lambda eye, row: eye.treatments.append(_treatment(row)),
        "baselines": lambda eye, row: eye.baselines.append(row.date("shifted_date")),
    }

    def take(row: Row, table: str) -> None:
        if eye := eyes.get((row.identifier(), row.eye())):
            readers[table](eye, row)

    _each(path, "eyes", add)
    for table in readers:
        _each(path, table, partial(take, table=table))
    return list(eyes.values())
