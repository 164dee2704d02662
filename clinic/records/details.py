"""Correcting who a patient is. Each edit is checked and recorded here, wherever it was made."""

import datetime as dt
import hashlib
from dataclasses import dataclass, field

import msgspec

from clinic.accounts.models import User
from clinic.readers.contents import Identity
from clinic.records import corrections, patients
from clinic.records.corrections import Cannot
from clinic.records.locks import filing_lock
from clinic.records.models import Correction, Exam, Identifier, Patient

FIELDS = {"family_name": "family name", "given_name": "given name", "birth_date": "birth date", "sex": "sex"}


@dataclass(frozen=True)
class Details:
    family_name: str
    given_name: str
    birth_date: dt.date | None
    sex: str
    ids: frozenset[tuple[str, str]]  # issuer and value
    homes: frozenset[tuple[str, str, int]] = field(default=frozenset(), compare=False)  # of absorbed ids

    @property
    def identity(self) -> Identity:
        """These details as an `Identity`, which has no id."""
        return Identity(**{name: getattr(self, name) for name in FIELDS})

    @property
    def token(self) -> str:
        """A digest of the details.

        Changes whenever they do, so that a form can say which details it showed.
        """
        return hashlib.blake2b(repr((self.identity, sorted(self.ids))).encode(), digest_size=8).hexdigest()


def details_of(patient: Patient) -> Details:
    """The patient's details as they are stored, whatever `patient` holds."""
    stored = Patient.objects.get(pk=patient.pk)
    rows = list(stored.identifiers.values_list("issuer", "value", "home"))
    ids = frozenset((issuer, value) for issuer, value, _ in rows)
    homes = frozenset((issuer, value, home) for issuer, value, home in rows if home)
    return Details(stored.family_name, stored.given_name, stored.birth_date, stored.sex, ids, homes)


def before_and_after(correction: Correction) -> tuple[Details, Details]:
    before, after = (msgspec.convert(correction.details[name], Details) for name in ("before", "after"))
    return before, after


def changes_in(correction: Correction) -> list[tuple[str, object, object]]:
    """What a correction of details changed: each item's name, its old value and its new one."""
    before, after = before_and_after(correction)
    items = [(label, getattr(before, name), getattr(after, name)) for name, label in FIELDS.items()]
    old_ids, new_ids = (", ".join(sorted({value for _, value in one.ids})) for one in (before, after))
    return [(label, old, new) for label, old, new in [*items, ("ids", old_ids, new_ids)] if old != new]


def check(patient: Patient, before: Details | None = None) -> Details:
    """The stored details, if a record can do with them. Call it in the transaction that stored them."""
    now, exams = details_of(patient), Exam.objects.filter(eye__patient=patient)
    if not (now.ids or now.family_name or now.given_name):
        raise Cannot("A patient needs an id or a name.")
    if not before or now.birth_date == before.birth_date:
        return now
    if now.birth_date and exams.filter(date__lt=now.birth_date).exists():
        raise Cannot("That birth date is after one of this patient's exams.")
    if not now.birth_date and exams.needing_a_birth_date().exists():
        raise Cannot("This patient's tests cannot be analysed without a birth date. Correct it instead.")
    return now


def record_edit(patient: Patient, before: Details, by: User | None, upload: int | None = None) -> None:
    """Check an edit that has just been stored, and keep what reverses it. `upload` gave the new details."""
    after = check(patient, before)
    if after != before:
        old, new = msgspec.to_builtins(before), msgspec.to_builtins(after)
        what = {"before": old, "after": new, "upload": upload}
        Correction.objects.create(kind="details", patient=patient, to_patient=patient, by=by, details=what)


def forget(correction: Correction, now: Details) -> None:
    """Drop what a correction changed. It stays, so that the old file cannot teach the record that again."""
    correction.details |= dict.fromkeys(("before", "after"), msgspec.to_builtins(now))
    correction.save(update_fields=["details"])


def reverse(correction: Correction, by: User | None) -> None:
    """Bring back what a correction of details changed, and leave alone what it did not."""
    with filing_lock():
        corrections.close(correction, by)
        patient = Patient.objects.get(pk=correction.to_patient_id)
        if patient.merged_into_id:
            raise Cannot("The record has been merged since. Reverse that merge first.")
        (before, after), now = before_and_after(correction), details_of(patient)
        changed = [name for name in FIELDS if getattr(before, name) != getattr(after, name)]
        added, removed = after.ids - before.ids, before.ids - after.ids
        if any(getattr(now, name) != getattr(after, name) for name in changed) or not added <= now.ids:
            raise Cannot("The details have been corrected again since. Reverse that correction first.")
        for issuer, value in added:
            patient.identifiers.filter(issuer=issuer, value=value).delete()
        for issuer, value in removed - now.ids:
            if Identifier.objects.filter(issuer=issuer, value=value).exists():
                raise Cannot(f"The id {value} has since been given to another patient.")
            # An id that came with a merged record goes to wherever that record is now.
            homes = [home for *name, home in before.homes if name == [issuer, value]]
            home = Patient.objects.filter(pk__in=homes).first()
            Identifier.objects.create(
                patient=(home or patient).survivor, issuer=issuer, value=value, home=home
            )
        for name in changed:
            setattr(patient, name, getattr(before, name))
        patients.save(patient, by, changed)
        check(patient, now)
