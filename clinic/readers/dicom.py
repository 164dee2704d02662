"""Opening DICOM files, and what all their kinds share."""

import datetime as dt
import io
import re
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset

from clinic.readers import cells, dates, limits
from clinic.readers.cells import BadValue, quoted
from clinic.readers.contents import Identity, Refused
from ml.exams import Side

T = TypeVar("T")

CUT_SHORT = "The DICOM file is cut short or damaged. Export or copy it again."
_UNDEFINED_LENGTH = 0xFFFFFFFF
_END_OF_SEQUENCE = (b"\xfe\xff\xdd\xe0\0\0\0\0", b"\xff\xfe\xe0\xdd\0\0\0\0")


def _check_deflated(data: bytes) -> bool:
    if pydicom.uid.DeflatedExplicitVRLittleEndian.encode() not in data[:1024]:
        return False
    body = data[144 + int.from_bytes(data[140:144], "little") :]
    most = min(limits.FILE_BYTES, max(limits.EXPANSION_FROM, limits.EXPANSION * len(data)))
    size = len(zlib.decompressobj(-zlib.MAX_WBITS).decompress(body, most + 1))
    limits.check_expansion(len(data), size)
    limits.check_size(size)
    return True


def load(data: bytes) -> Dataset:
    """The file's data set. pydicom reads a cut file without complaint, so its end is checked here."""
    deflated = _check_deflated(data)
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if not len(dataset):
        raise Refused(CUT_SHORT)
    last: Any = dataset.get_item(max(dataset.keys()))
    if isinstance(last, RawDataElement) and last.length != _UNDEFINED_LENGTH:
        whole = last.value_tell + last.length == len(data)
    else:
        whole = data.endswith(_END_OF_SEQUENCE) or last.is_empty
    if not whole and not deflated:
        raise Refused(CUT_SHORT)
    return dataset


def text(dataset: Dataset, name: str | int) -> str:
    value = get(dataset, name)
    return "" if value is None else cells.clean(str(value))


def get(dataset: Dataset, name: str | int) -> Any:
    """An attribute's value, from the top level only: nested ones may hold former names and ids."""
    return dataset[name].value if name in dataset else None


def number(dataset: Dataset, name: str | int, places: int = 2) -> float | None:
    value = get(dataset, name)
    return None if value is None or value == "" else cells.number(f"{float(value):.{places}f}")


def items(dataset: Dataset, name: str | int) -> list[Dataset]:
    return list(get(dataset, name) or ())


def first(dataset: Dataset, name: str | int) -> Dataset:
    sequence = get(dataset, name)
    return sequence[0] if sequence else Dataset()


def code(dataset: Dataset, name: str | int) -> str:
    return text(first(dataset, name), "CodeValue")


def _date(value: str, what: str, parse: Callable[[str], T]) -> T:
    try:
        if dates.needs_order(value):
            raise BadValue("is not a DICOM date")
        return parse(value)
    except BadValue as why:
        raise BadValue(f"the {what} {quoted(value)} {why}") from None


def identity(dataset: Dataset) -> Identity:
    family, given, *_ = (*text(dataset, "PatientName").split("=")[0].split("^"), "")
    return Identity(
        patient_id=text(dataset, "PatientID"),
        issuer=text(dataset, "IssuerOfPatientID"),
        family_name=family.strip(),
        given_name=given.strip(),
        birth_date=_date(text(dataset, "PatientBirthDate"), "birth date", dates.birth_date),
        sex=cells.sex(text(dataset, "PatientSex")),
    )


def eye(dataset: Dataset) -> Side | None:
    """The eye that the object is of; None for both eyes or for neither."""
    stated = {text(dataset, name) for name in ("MeasurementLaterality", "ImageLaterality", "Laterality")} - {
        ""
    }
    if stated >= {"R", "L"}:
        raise BadValue("the file says right eye in one place and left eye in another")
    return "OD" if stated == {"R"} else "OS" if stated == {"L"} else None


def taken(dataset: Dataset, first: tuple[str, str] = ("", "")) -> tuple[dt.date | None, dt.time | None]:
    """When the test was done: by `first`, if it has a date, or else by the object's most particular one.

    A study may stay open for weeks. The creation and content dates, and a report's series date, may be the
    day of export.
    """

    def stated(prefix: str) -> tuple[str, str]:
        return text(dataset, f"{prefix}Date"), text(dataset, f"{prefix}Time")

    stamp = text(dataset, "AcquisitionDateTime")
    acquired, step = [(stamp[:8], stamp[8:]), stated("Acquisition")], stated("PerformedProcedureStepStart")
    own = [step, *acquired] if "VisualFieldTestPointSequence" in dataset else [*acquired, step]
    series = [] if "MIMETypeOfEncapsulatedDocument" in dataset else [stated("Series")]
    for day, clock in (first, *own, *series, stated("Study")):
        if day:
            match = re.match(r"([01]\d|2[0-3]):?([0-5]\d)?:?([0-5]\d)?", clock)
            time = dt.time(int(match[1]), int(match[2] or 0), int(match[3] or 0)) if match else None
            return _date(day, "test date", dates.parse), time
    return None, None


def age(dataset: Dataset, day: dt.date, who: Identity) -> float | None:
    stated = re.fullmatch(r"(0\d\d|1[01]\d)Y", text(dataset, "PatientAge"))
    return float(stated[1]) if stated and not who.birth_date else dates.age_on(day, who.birth_date)
