"""The worklist's views and lines, in a fixed number of queries."""

import datetime as dt
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from clinic.accounts.models import User
from clinic.analysis import progression
from clinic.jobs.models import Job
from clinic.records.models import Patient
from clinic.review import risk, worklist_rows
from clinic.review.models import EyeRow, PatientRow
from ml.verdict.results import STATE_LABELS

PAGE = 25
VIEWS = {
    "open": ("Needs a look", "Everyone has been signed off."),
    "today": ("Tested today", "No test from today has arrived yet."),
    "new": ("New since sign-off", "No new test awaits review."),
    "progressing": ("Progressing", "No analysed eye is progressing."),
    "overdue": ("Overdue", "Nobody is overdue for a test."),
    "mine": ("Mine", "You are nobody's responsible clinician yet. Choose yourself on a patient's overview."),
    "all": ("All", "No tests yet. They appear here as soon as a technician uploads them."),
    "unanalysed": ("Not analysed", "Every eye has a current result."),
}
STALE = {"waiting": "being analysed", "failed": "the analysis failed"}


@dataclass(frozen=True)
class Cell:
    """One eye of one line. `row` is given only while it is current."""

    side: str
    state: str  # a verdict's state, or "waiting", "failed" or "none"
    row: EyeRow | None = None
    left_behind: bool = False  # the other eye was tested over a year later

    @property
    def label(self) -> str:
        oct_only = self.row and self.row.oct_only and self.state == "no_change"
        return STATE_LABELS[self.state] + (" (OCT only)" if oct_only else "")

    @property
    def greyscale(self) -> str:
        return b64encode(self.row.greyscale).decode() if self.row else ""


@dataclass(frozen=True)
class Line:
    patient: Patient
    row: PatientRow | None
    eyes: list[Cell]
    reason: str
    context: str
    urgent: bool
    age: float | None  # as stated with the tests, for a patient without a birth date


def conditions(user: User, today: dt.date) -> dict[str, Q]:
    version = worklist_rows.version()
    return {
        "open": Q(signed_on=None),
        "today": Q(last_test__gte=today),
        "new": Q(new=True),
        "progressing": Q(progressing=version),
        "overdue": Q(due__lt=today),
        "mine": Q(patient__clinician=user),
        "all": Q(),
        "unanalysed": ~Q(analysed__in=[version, "none"]),
    }


def select(view: str, user: User, clinician: User | None = None) -> tuple[QuerySet, dict[str, int]]:
    """The view's rows by risk, and every view's count. `clinician` narrows all of them but "mine"."""
    filters = conditions(user, timezone.localdate())
    mine = PatientRow.objects.filter(filters.pop("mine"))
    pool = PatientRow.objects.filter(patient__clinician=clinician) if clinician else PatientRow.objects.all()
    counts = pool.aggregate(**{f"{name}_": Count("pk", filter=q or None) for name, q in filters.items()})
    counts = {name.rstrip("_"): count for name, count in counts.items()} | {"mine": mine.count()}
    return (mine if view == "mine" else pool.filter(filters[view])).order_by("-risk", "patient_id"), counts


def lines(patient_ids: Sequence[int], first_eye: str) -> list[Line]:
    patients = (
        Patient.objects.select_related("row", "clinician")
        .prefetch_related("identifiers", "eye_rows")
        .in_bulk(patient_ids)
    )
    version = worklist_rows.version()
    eye_ids = [row.pk for patient in patients.values() for row in patient.eye_rows.all()]
    # Asked by eye alone, so that no planner walks all finished jobs; the newest job of each eye decides.
    jobs = Job.objects.filter(eye__in=eye_ids, kind=progression.KIND).order_by("pk")
    statuses = dict(jobs.values_list("eye", "status"))

    def cell(row: EyeRow, eyes: list[EyeRow]) -> Cell:
        if not row.analysable:
            return Cell(row.side, "none")
        if row.version == version:
            dates = [eye.last_test for eye in eyes if eye.last_test]
            behind = bool(row.last_test and (max(dates) - row.last_test).days > 365)
            return Cell(row.side, row.state, row, behind)
        return Cell(row.side, "failed" if statuses.get(row.pk) == Job.Status.FAILED else "waiting")

    found = []
    for patient in filter(None, map(patients.get, patient_ids)):
        eyes = sorted(patient.eye_rows.all(), key=lambda row: row.side != first_eye)
        cells = [cell(row, eyes) for row in eyes] or [Cell("", "none")] * 2
        stale = {row.pk: STALE[c.state] for row, c in zip(eyes, cells, strict=False) if c.state in STALE}
        urgent = any(c.row and risk.urgent(c.row) for c in cells)
        age = max((row.age for row in eyes if row.age is not None), default=None)
        found.append(
            Line(patient, getattr(patient, "row", None), cells, *risk.reason(eyes, stale), urgent, age)
        )
    return found
