"""What a reader finds in a file."""

import datetime as dt
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Literal

from ml.exams import Exam, PictureKind, Side

if TYPE_CHECKING:
    from clinic.readers.printouts.report import Report

DateOrder = Literal["dmy", "mdy"]


class Refused(Exception):
    """The file cannot be read. The message gives the cause and what to do about it."""

    identity: "Identity | None" = None  # whose it is, where that much could be read


class AmbiguousDates(Refused):
    """Nothing in the file says whether its dates put the day or the month first."""


class NothingUsable(Refused):
    """The file is whole and was understood, but none of it is a test that can be used."""


class OwnReport(NothingUsable):
    """The file is a report that Arcuate wrote, as an archive may send back. Nobody needs to deal with it."""

    def __init__(self) -> None:
        super().__init__("This is Arcuate's own report, and holds no new test.")


class Richness(IntEnum):
    """When one test arrives twice, the higher source is kept."""

    TRANSCRIBED = 1
    SUMMARY = 2
    TABLE = 3
    REPORT = 4
    NATIVE = 5


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Who the file says the patient is. Anything may be missing."""

    patient_id: str = ""
    issuer: str = ""  # only where the file names one
    family_name: str = ""
    given_name: str = ""
    birth_date: dt.date | None = None
    sex: str = ""  # "F", "M" or "O"


@dataclass(frozen=True, slots=True)
class Reading:
    identity: Identity
    exam: Exam  # its age is the stated one, or else follows from the birth date
    row: int | None = None  # the line of a table, as a spreadsheet numbers it


@dataclass(frozen=True, slots=True)
class Note:
    """What a row of an exam table says of the eye besides its tests."""

    identity: Identity
    eye: Side
    date: dt.date
    row: int
    measurements: dict[str, float]  # by kind: "pressure", "acuity" as logMAR...
    details: dict[str, str | int]  # "diagnosis", "other_disease", "target_pressure"
    written: dict[str, str] = field(default_factory=dict)  # by kind: "6/9", "plano"


@dataclass(frozen=True, slots=True)
class Problem:
    """Why one part of a file was skipped. The message names the column and the value."""

    message: str
    row: int | None = None
    patient_id: str = ""  # as the row states it
    date: dt.date | None = None  # the row's, if that could be read

    def __str__(self) -> str:
        return self.message if self.row is None else f"row {self.row}: {self.message}"


@dataclass(frozen=True, kw_only=True)
class Loose:
    """A picture or a document that a person has to place, with whatever the file does say."""

    kind: Literal["picture", "document"]
    title: str
    advice: str = ""
    identity: Identity = field(default_factory=Identity)
    eye: Side | None = None
    date: dt.date | None = None
    shows: PictureKind | None = None


@dataclass(frozen=True, kw_only=True)
class Contents:
    format: str  # a stable short name, such as "dicom-opv" or "exam-table"
    richness: Richness
    readings: list[Reading] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    loose: Loose | None = None
    order_assumed: bool = False  # only the stated order of day and month settled its dates
    warnings: list[str] = field(default_factory=list)  # what the tests that were read lack
    unconfirmed: list["Report"] = field(default_factory=list)  # pages whose values a person must confirm

    @property
    def items(self) -> list[Reading | Note]:
        """All that the file says of anyone."""
        return [*self.readings, *self.notes]
