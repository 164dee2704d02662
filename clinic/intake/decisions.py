"""What a person settles about files that could not go in by themselves."""

from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.intake import batches, erased, names, rereading
from clinic.intake.erasure import Erasure
from clinic.intake.matching import DETAILS, Register
from clinic.intake.models import Draft, Subject, Upload
from clinic.intake.traces import Traces
from clinic.jobs import queueing
from clinic.jobs.models import Job
from clinic.readers.contents import Identity
from clinic.records import corrections, details, ownership, patients
from clinic.records.corrections import Cannot
from clinic.records.locks import filing_lock
from clinic.records.models import Exam, Identifier, Patient
from ml.exams import DAYS_A_YEAR

SAME_AGE_YEARS = 1.5  # tables often state whole years


def _all_held() -> QuerySet[Subject]:
    live = [Upload.State.READ, Upload.State.PENDING]
    return Subject.objects.filter(state=Subject.State.HELD, upload__state__in=live)


def held() -> QuerySet[Subject]:
    """Who waits for a decision. A file that was sent twice counts once, by its first arrival."""
    same = _all_held().filter(key=OuterRef("key"), upload__original=OuterRef("upload__original"))
    return _all_held().exclude(Exists(same.filter(pk__lt=OuterRef("pk"))))


def is_held(subject: Subject) -> bool:
    return _all_held().filter(pk=subject.pk).exists()


def alike(subject: Subject) -> QuerySet[Subject]:
    """Every waiting file that describes the person in the same words."""
    return held().filter(key=subject.key)


def _undecided(subject: Subject) -> list[Subject]:
    if not is_held(subject):
        raise Cannot("Someone has already decided on this file.")
    return list(_all_held().filter(key=subject.key))


def _settle(subjects: list[Subject], patient: Patient, by: User | None, *, made: bool = False) -> None:
    if Draft.objects.filter(subject__in=subjects).exists():
        raise Cannot("This page's values must be confirmed together with its patient.")
    born = patient.birth_date
    if born and any(date < str(born) for subject in subjects for date, _, _ in subject.preview):
        raise Cannot("These tests are from before that patient was born.")
    if not born and subjects[0].birth_date and not patient.identifiers.filter(value=subjects[0].stated_id):
        raise Cannot("That patient has no birth date, which the tests need. Tick the box to take the file's.")
    chosen = Subject.objects.filter(pk__in=[subject.pk for subject in subjects])
    named = ownership.record_named(patient, subjects[0].issuer, subjects[0].stated_id)
    chosen.update(state=Subject.State.DECIDED, patient=named, by_hand=True, made_patient=made)
    for subject in subjects:
        rereading.answer(subject, patient, by)
    uploads = [subject.upload_id for subject in subjects]
    audit.record(by, "changed", "waiting files assigned", [patient.key], uploads=uploads)
    batches.read_again(Upload.objects.filter(pk__in=uploads), by)


def _take_details(patient: Patient, subject: Subject, by: User | None) -> None:
    before = details.details_of(patient)
    stated = [name for name in DETAILS if getattr(subject, name)]
    for name in stated:
        setattr(patient, name, getattr(subject, name))
    patients.save(patient, by, stated)
    if subject.stated_id and not id_is_taken(subject.identity):
        patient.identifiers.create(issuer=subject.issuer, value=subject.stated_id)
    details.record_edit(patient, before, by, subject.upload_id)


def assign(subject: Subject, patient: Patient, by: User | None, *, correct_record: bool = False) -> None:
    """File a waiting person's tests under a patient.

    With `correct_record`, the record takes the file's name and birth date, and its id if that is free.
    """
    with filing_lock():
        subjects, patient = _undecided(subject), corrections.living(patient)
        if correct_record:
            _take_details(patient, subject, by)
        _settle(subjects, patient, by)


def id_is_taken(who: Identity) -> bool:
    return bool(who.patient_id and Register([who]).holders(who))


def add_patient(who: Identity, by: User | None) -> Patient:
    with filing_lock():
        if id_is_taken(who):
            raise Cannot(f"The id {who.patient_id} belongs to another patient.")
        [patient] = patients.create([who])
        details.check(patient)
        audit.record(by, "changed", "patient added", [patient.key])
        return patient


def correct_patient(
    patient: Patient,
    changes: dict[str, Any],
    ids: dict[Identifier, str],
    added_id: str,
    by: User | None,
    *,
    seen: str = "",
) -> None:
    """Correct a patient's details. `ids` gives new values for their ids; an empty one takes the id away.

    `seen` is the token of the details that the person was shown.
    """
    with filing_lock():
        if corrections.living(patient) != patient:
            raise Cannot("This record has just been merged into another.")
        before = details.details_of(patient)
        if seen not in ("", before.token):
            raise Cannot("Someone has just changed these details. They are shown as they are now.")
        edits = list(ids.items())
        if added_id:
            edits.append((Identifier(patient=patient), added_id))
        for one, value in edits:
            who = Identity(patient_id=value, issuer=one.issuer)
            register = Register([who])
            if value and (register.owner(who) or any(r.patient != patient for r in register.holders(who))):
                raise Cannot(f"The id {value} is in use. If that record is the same person, merge the two.")
            one.value = value
            if value:
                one.save()
            else:
                one.delete()
            audit.record(by, "changed", "patient's ids", [patient.key])
        for name, value in changes.items():
            setattr(patient, name, value)
        if changes:
            patients.save(patient, by, list(changes))
        details.record_edit(patient, before, by)


def as_new_patient(subject: Subject, patient_id: str, by: User | None) -> Patient:
    with filing_lock():
        subjects = _undecided(subject)
        issuer = (
            subject.issuer if patient_id == subject.stated_id or not names.from_table(subject.issuer) else ""
        )
        patient = add_patient(replace(subject.identity, patient_id=patient_id, issuer=issuer), by)
        _settle(subjects, patient, by, made=True)
        return patient


def discard(subject: Subject, by: User | None) -> None:
    with filing_lock():
        pks = [one.pk for one in _undecided(subject)]
        Subject.objects.filter(pk__in=pks).update(state=Subject.State.DISCARDED)
        audit.record(by, "changed", "waiting files set aside", upload=subject.upload_id)


def may_delete(subject: Subject) -> bool:
    """Whether it waits as an erased patient, and for no patient on record."""
    return subject.reason == erased.REASON and not subject.candidates.exists()


def delete(subject: Subject, by: User | None) -> None:
    """Take an erased patient out of the waiting files that would have brought them back."""
    if not (is_held(subject) and may_delete(subject)):
        raise Cannot("Someone has already decided on this file.")
    Erasure(Traces((subject.identity,), subject_key=subject.key)).run(by, then=lambda: None)


def set_aside(upload: Upload, by: User | None, *, aside: bool = True) -> None:
    """Stops, or starts again, showing what was refused or unplaced. The file itself is kept."""
    with filing_lock():
        Upload.objects.filter(pk=upload.pk).update(dismissed=aside)
        if not aside:
            upload.subjects.filter(state=Subject.State.DISCARDED).update(state=Subject.State.HELD)
        audit.record(by, "changed", "file set aside" if aside else "file taken up again", upload=upload.pk)


def say_date_order(uploads: QuerySet, order: str, by: User | None) -> None:
    asking = uploads.filter(state=Upload.State.DATES)
    audit.record(by, "changed", "date order stated", uploads=[upload.pk for upload in asking], order=order)
    batches.read_again(asking, by, date_order=order, dismissed=False)


def retry(uploads: QuerySet, by: User | None) -> None:
    if queueing.retry(Job.objects.filter(pk__in=uploads.filter(state__in=Upload.BUSY).values("job"))):
        audit.record(by, "changed", "import tried again")


@dataclass(frozen=True)
class Pairing:
    """A table's patient, and a record with the same id that may be the same person."""

    stated_id: str
    ours: Patient
    theirs: Patient
    born: tuple[float | None, float | None]  # as years with a fraction

    @property
    def ages_agree(self) -> bool:
        ours, theirs = self.born
        return ours is not None and theirs is not None and abs(ours - theirs) <= SAME_AGE_YEARS


def _born(patient: Patient) -> float | None:
    if patient.birth_date:
        return patient.birth_date.toordinal() / DAYS_A_YEAR + 1
    exam = Exam.objects.filter(eye__patient=patient).exclude(stated_age=None).defer("payload").first()
    if not exam or exam.stated_age is None:
        return None
    return exam.date.toordinal() / DAYS_A_YEAR + 1 - exam.stated_age


def namesake_ids(upload: Upload) -> QuerySet:
    """Other records' ids that are written like one in this table without birth dates."""
    mine = upload.subjects.filter(state=Subject.State.FILED, issuer__startswith=names.TABLE)
    unlinked = mine.filter(patient__merged_into=None, patient__birth_date=None)
    others = Identifier.objects.filter(value__in=unlinked.values("stated_id"))
    return others.exclude(patient__in=mine.values("patient")).order_by("value", "pk")


def pairings(upload: Upload, identifiers: list) -> list[Pairing]:
    mine = upload.subjects.filter(state=Subject.State.FILED, stated_id__in=[one.value for one in identifiers])
    ours = {subject.stated_id: subject.owner.survivor for subject in mine.select_related("patient")}
    pairs = dict.fromkeys((one.value, one.patient) for one in identifiers)
    return [
        Pairing(value, ours[value], theirs, (_born(ours[value]), _born(theirs))) for value, theirs in pairs
    ]
