"""Choosing a patient: search, then pick from a list that shows name, id and birth date."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, Max

from clinic.accounts import audit
from clinic.accounts.roles import CLINICIAN, TECHNICIAN, SignedInRequest
from clinic.intake import names
from clinic.intake.matching import identity_of
from clinic.readers.contents import Identity
from clinic.records import search
from clinic.records.corrections import Cannot
from clinic.records.models import Patient

STAFF = (TECHNICIAN, CLINICIAN)


@dataclass(frozen=True)
class Listed:
    patient: Patient
    exam_count: int
    last_exam: dt.date | None


@dataclass(frozen=True)
class Choice(Listed):
    """A patient to pick, and where they differ from the person whom a file describes."""

    other_name: bool
    other_birth: bool
    other_id: bool


@dataclass(frozen=True)
class Picker:
    """What picker.html shows."""

    choices: list[Choice]
    find: str
    picked: str | None  # a patient's key, or "new"


def listed(request: SignedInRequest, pks: Iterable[int], what: str) -> list[Listed]:
    """These patients in this order, with the audit row for having seen them."""
    order = list(dict.fromkeys(pks))
    patients = Patient.objects.filter(pk__in=order, merged_into=None).prefetch_related("identifiers")
    counted = patients.annotate(exam_count=Count("eyes__exams"), last_exam=Max("eyes__exams__date"))
    found = sorted(counted, key=lambda patient: order.index(patient.pk))
    if found:
        audit.record(request.user, "saw", what, [patient.key for patient in found])
    return [Listed(patient, patient.exam_count, patient.last_exam) for patient in found]


def searching(request: SignedInRequest) -> bool:
    return request.POST.get("action") == "search"


def _choice(one: Listed, who: Identity) -> Choice:
    patient = one.patient
    ids = {identifier.value for identifier in patient.identifiers.all()}
    return Choice(
        **vars(one),
        other_name=names.conflict(who, identity_of(patient)),
        other_birth=len({who.birth_date, patient.birth_date} - {None}) > 1,
        other_id=bool(who.patient_id) and who.patient_id not in ids,
    )


def picker(
    request: SignedInRequest,
    suggested: Iterable[int] = (),
    but: Patient | None = None,
    like: Identity | None = None,
) -> Picker:
    """The patients to choose from, each showing where they differ from `like`.

    A search's only match is ticked, unless its name or birth date differs.
    """
    text = request.POST.get("find", "")
    found = [pk for pk in search.find(text) if not but or pk != but.pk]
    pks = [*found, *(pk for pk in suggested if not but or pk != but.pk)]
    choices = [_choice(one, like or Identity()) for one in listed(request, pks, "patient to choose")]
    chosen = request.POST.get("patient")
    if text and searching(request):  # a tick from before the search must not outlast it
        only = [c for c in choices if [c.patient.pk] == found and not (c.other_name or c.other_birth)]
        chosen = str(only[0].patient.key) if only else None
    return Picker(choices, text, chosen)


def picked(request: SignedInRequest) -> Patient:
    try:
        return Patient.objects.get(key=UUID(request.POST.get("patient", "")))
    except (ValueError, Patient.DoesNotExist):
        raise Cannot("Find the patient and choose them from the list.") from None
