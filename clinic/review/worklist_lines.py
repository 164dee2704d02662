"""The worklist's views and lines, in a fixed number of queries."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from clinic.accounts.models import User
from clinic.assessment import stored
from clinic.records.models import Patient
from clinic.review.models import EyeRow, PatientRow
from ml.assessment.results import EYE_NAMES, Assessment, EyeAssessment, Finding

PAGE = 25
VIEWS = {
    "open": ("Needs a look", "Everyone has been signed off."),
    "today": ("Tested today", "No test from today has arrived yet."),
    "new": ("New since sign-off", "No new test awaits review."),
    "progressing": ("Progressing", "No analysed eye is progressing."),
    "above_target": ("Above target", "No eye's last pressure is above its target."),
    "overdue": ("Overdue", "Nobody is overdue for a visit."),
    "mine": ("Mine", "You are nobody's responsible clinician yet. Choose yourself on a patient's overview."),
    "all": ("All", "No tests yet. They appear here as soon as a technician uploads them."),
    "unanalysed": ("Not analysed", "Every eye has a current result."),
}


@dataclass(frozen=True)
class Line:
    """One patient. All but their identity and last test is absent until the assessment is current."""

    patient: Patient
    row: PatientRow | None
    assessment: Assessment | None
    waiting: bool
    eyes: list[tuple[str, EyeAssessment | None, EyeRow | None]]  # by side, in the clinic's order

    @property
    def findings(self) -> list[Finding]:
        """The findings that call for attention, gravest first."""
        return [f for f in self.assessment.findings if f.level != "note"] if self.assessment else []

    @property
    def age(self) -> float | None:
        """The age stated with the tests, for a patient without a birth date."""
        return max((row.age for *_, row in self.eyes if row and row.age is not None), default=None)


def conditions(user: User, today: dt.date) -> dict[str, Q]:
    """The rows that belong to each view."""
    current = Q(version=stored.version())
    return {
        "open": Q(to_review=True) | Q(version=""),
        "today": Q(last_test__gte=today),
        "new": Q(new=True),
        "progressing": current & Q(progressing=True),
        "above_target": current & Q(above_target=True),
        "overdue": Q(due__lt=today),
        "mine": Q(patient__clinician=user),
        "all": Q(),
        "unanalysed": ~current | Q(failed=True),
    }


def select(view: str, user: User, clinician: User | None = None) -> tuple[QuerySet, dict[str, int]]:
    """The view's rows by rank, and every view's count. `clinician` narrows all of them but "mine"."""
    filters = conditions(user, timezone.localdate())
    mine = PatientRow.objects.filter(filters.pop("mine"))
    pool = PatientRow.objects.filter(patient__clinician=clinician) if clinician else PatientRow.objects.all()
    counts = pool.aggregate(**{f"{name}_": Count("pk", filter=q or None) for name, q in filters.items()})
    counts = {name.rstrip("_"): count for name, count in counts.items()} | {"mine": mine.count()}
    return (mine if view == "mine" else pool.filter(filters[view])).order_by("-rank", "patient_id"), counts


def lines(patient_ids: Sequence[int], first_eye: str) -> list[Line]:
    """A line for each patient, in the order given."""
    by_id = (
        Patient.objects.select_related("row", "clinician")
        .prefetch_related("identifiers")
        .in_bulk(patient_ids)
    )
    patients = [by_id[pk] for pk in patient_ids if pk in by_id]
    standings = stored.standings(patients)
    # Read after the assessments: a change in between has then deleted the row, and no pair is mismatched.
    rows = EyeRow.objects.filter(eye__patient__in=patients).select_related("eye")
    eye_rows: dict[tuple[int, str], EyeRow] = {(row.eye.patient_id, row.eye.side): row for row in rows}
    sides = sorted(EYE_NAMES, key=lambda side: side != first_eye)

    def line(patient: Patient) -> Line:
        standing = standings[patient.pk]
        eyes: list[tuple[str, EyeAssessment | None, EyeRow | None]] = []
        for side in sides:
            eye = standing.value.eye(side) if standing.value else None
            eyes.append((side, eye, eye_rows.get((patient.pk, side)) if eye and eye.analysed_state else None))
        return Line(patient, getattr(patient, "row", None), standing.value, standing.state == "waiting", eyes)

    return [line(patient) for patient in patients]
