"""How a research export hides identities, and the clinic's tests as one exam table without them.

A patient's code and date shift follow from the clinic's secret key, so every export has the same ones.
"""

import csv
import datetime as dt
import io
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from django.db.models import Max, QuerySet

from clinic.readers import exam_table
from clinic.readers.contents import Identity, Reading
from clinic.records import keys
from clinic.records.loading import value_of
from clinic.records.models import Exam, Eye, Patient
from clinic.review.service.filters import Filters
from ml.exams import SECTORS, Field, years_between
from ml.fields.grids import GRIDS
from ml.oct.norms import is_spectralis
from ml.oct.sectors import scan_means

SHIFT_DAYS = range(31, 731)  # always back, since a date in the future could not be read again
OLDEST = 90
PATIENTS_A_BATCH = 100
# Any other text came from a file as free text, and could hold a name or a serial number.
STRATEGIES = {
    *("SITA", "SITA Standard", "SITA Fast", "SITA Faster", "SITA SWAP"),
    *("Full Threshold", "FastPac", "TOP", "Dynamic", "Normal", ""),
}
DEVICES = {"Spectralis", "Cirrus", "Topcon", ""}
STIMULI = {"I", "II", "III", "IV", "V"}


@dataclass(frozen=True)
class Part:
    """One patient's share of an export."""

    patient: Patient
    code: str
    lines: str
    tests: int
    omitted: int
    tables: dict[str, str] = field(default_factory=dict)  # in place of `lines`: those of each linked table


def code_of(key: UUID, simulated: bool) -> str:
    """A patient's code in research exports.

    It starts with letters, so that no spreadsheet takes it for a number.
    """
    return ("SIM-" if simulated else "P-") + keys.signature("research code", str(key))[:16].upper()


def shift_of(key: UUID) -> dt.timedelta:
    return dt.timedelta(SHIFT_DAYS[int(keys.signature("research shift", str(key)), 16) % len(SHIFT_DAYS)])


def ages_of(exams: list[Any]) -> list[float]:
    """All moved by one amount, which keeps the ageing between tests. Empty if none is known.

    An exact age would give away the true date to anyone who knows the birthday, so the first goes to the
    middle of its year. A cap at 90 would fail, as the dates would tell the rest: the last becomes 90 instead.
    """
    first = next((exam for exam in exams if exam.age is not None), None)
    if first is None:
        return []
    ages = [first.age + years_between(first.date, e.date) if e.age is None else e.age for e in exams]
    offset = math.floor(min(ages)) + 0.5 - min(ages)
    if max(ages) + max(offset, 0) >= OLDEST:
        offset = OLDEST - max(ages)
    return [round(age + offset, 3) for age in ages]


class Names:
    """Stand-ins for one patient's unknown names. They stay apart, as their tests form separate series."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def _number(self, text: str) -> int:
        return self.numbers.setdefault(text, len(self.numbers) + 1)

    def known(self, text: str, allowed: set[str]) -> str:
        prefix = "SITA " if text.upper().startswith("SITA") else ""
        if "SWAP" in text.upper():
            prefix += "SWAP "
        return text if text in allowed else f"{prefix}Other {self._number(text)}"

    def device(self, text: str) -> str:
        """An OCT's name, whose case does not part series and whose make sets its floor."""
        if (plain := text.strip().capitalize()) in DEVICES:
            return plain
        return f"{'Spectralis ' if is_spectralis(text) else ''}Other {self._number(plain)}"

    def model(self, digits: str, allowed: set[str]) -> str:
        """A perimeter's three digits, which might be part of a serial number."""
        return digits if digits in allowed else f"{self._number(digits):03}"


def _without_identity(exams: list[Any], shift: dt.timedelta) -> Iterator[Any]:
    names = Names()
    for exam, age in zip(exams, ages_of(exams), strict=False):
        hidden: dict[str, Any] = {"date": exam.date - shift, "time": None, "age": age, "instrument": ""}
        yield (
            replace(exam, **hidden, strategy=names.known(exam.strategy, STRATEGIES))
            if isinstance(exam, Field)
            else replace(exam, **hidden, device=names.known(exam.device, DEVICES))
        )


def _tabular(exam: Any) -> Any:
    """The exam as a table can hold it, or None."""
    if not isinstance(exam, Field):
        means, _ = scan_means(exam)
        exam = replace(
            exam, sectors_um={name: round(means[name], 2) for name in ("g", *SECTORS) if name in means}
        )
    elif exam.stimulus not in STIMULI:
        return None
    return exam if not exam.excluded and exam_table.fits_exam_table(exam) else None


def columns_of(points: int) -> list[str]:
    described = [name for name in exam_table.COLUMNS if name not in ("time", "birth_date")]
    thresholds = [f"s{n}" for n in range(1, points + 1)]
    return [*described, *thresholds, *exam_table.RNFL_COLUMNS, "rnfl_device", "rnfl_circle"]


def header_of(points: int) -> str:
    return ",".join(columns_of(points)) + "\r\n"


def _part(patient: Patient, code: str, rows: list[Exam], columns: list[str]) -> Part:
    exams = [exam for row in rows if (exam := _tabular(value_of(row)))]
    who = Identity(patient_id=code)
    readings = [Reading(who, exam) for exam in _without_identity(exams, shift_of(patient.key))]
    header, *table = csv.reader(io.StringIO(exam_table.write_exam_table(readings).decode()))
    places = [header.index(name) if name in header else None for name in columns]
    csv.writer(out := io.StringIO()).writerows(
        ["" if at is None else row[at] for at in places] for row in table
    )
    return Part(patient, code, out.getvalue(), len(table), len(rows) - len(table))


def _exams() -> QuerySet:
    return Exam.objects.filter(kind__in=("field", "rnfl"))


def extent() -> tuple[int, int]:
    """The number of threshold columns that the clinic's fields need, and the id of the newest exam."""
    newest = Exam.objects.aggregate(newest=Max("pk"))["newest"] or 0
    patterns = _exams().filter(kind="field", label__in=GRIDS).order_by().values_list("label", flat=True)
    return max((len(GRIDS[name]) for name in patterns.distinct()), default=len(GRIDS["24-2"])), newest


def coded(filters: Filters, done: Collection[str] = ()) -> Iterator[tuple[dict[int, str], float]]:
    """Batches of the chosen patients' codes by id, with the share done. Their order tells nothing."""
    chosen = Patient.objects.filter(merged_into=None)
    if filters.narrows:
        chosen = chosen.filter(row__in=filters.patients())
    everyone = chosen.values_list("pk", "key", "simulated")
    left = sorted(
        (code, pk) for pk, key, simulated in everyone if (code := code_of(key, simulated)) not in done
    )
    for start in range(0, len(left), PATIENTS_A_BATCH):
        codes = {pk: code for code, pk in left[start : start + PATIENTS_A_BATCH]}
        yield codes, (len(done) + start + len(codes)) / (len(done) + len(left))


def parts_of(codes: Mapping[int, str], points: int, newest_exam: int) -> list[Part]:
    """The exam table's lines for each of these patients who has a field or an RNFL scan."""
    eyes = {eye.pk: eye for eye in Eye.objects.filter(patient__in=codes).select_related("patient")}
    rows, columns = defaultdict(list), columns_of(points)
    # Times are dropped, so the order of rows must say which of a day's tests came last.
    found = _exams().filter(eye__in=eyes, pk__lte=newest_exam).order_by()
    for row in sorted(found, key=lambda row: (row.date, row.time or dt.time.min, row.pk)):
        row.eye = eyes[row.eye_id]
        rows[row.eye.patient_id].append(row)
    return [_part(rows[pk][0].eye.patient, code, rows[pk], columns) for pk, code in codes.items() if rows[pk]]
