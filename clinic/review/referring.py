"""Asking a consultant about a patient. A referral stays open until it is answered or withdrawn."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.records.editing import Conflict
from clinic.records.locks import lock_eyes
from clinic.records.models import Patient
from clinic.review.models import Referral


def consultants_for(user: User) -> QuerySet[User]:
    """Those whom this clinician can ask: any other who can sign in."""
    others = User.objects.filter(is_clinician=True, is_active=True).exclude(pk=user.pk)
    return others.order_by("last_name", "username")


def lock_record(patient: Patient) -> Patient:
    """Wait for the patient's other edits and sign-offs, and give the record as it then is."""
    lock_eyes([patient])
    if not (still := Patient.objects.filter(pk=patient.pk, merged_into=None).first()):
        raise Conflict("This record has meanwhile been merged into another, or erased.")
    return still


@transaction.atomic
def refer(patient: Patient, by: User, to: User, question: str) -> Referral:
    """Put the patient on the consultant's list. The same question sent twice is asked once."""
    lock_record(patient)
    names = {"by_name": str(by), "to_name": str(to)}
    referral, new = patient.referrals.get_or_create(
        by=by, to=to, question=question, closed_at=None, defaults=names
    )
    if new:
        audit.record(by, "changed", "referred", [patient.key], referral=referral.pk)
    return referral


@transaction.atomic
def close(referral: Referral, by: User, answer: str = "") -> None:
    """Answer the question, or without an answer withdraw it."""
    lock_record(referral.patient)
    closing = {"closed_at": timezone.now(), "closed_by_name": str(by), "answer": answer}
    if Referral.objects.open().filter(pk=referral.pk).update(**closing):
        what = "referral answered" if answer else "referral withdrawn"
        audit.record(by, "changed", what, [referral.patient.key], referral=referral.pk)
        return
    referral.refresh_from_db()
    if (referral.closed_by_name, referral.answer) != (str(by), answer):
        done = f"answered: “{referral.answer}”" if referral.answer else "withdrawn the question."
        raise Conflict(f"{referral.closed_by_name} has meanwhile {done}")
