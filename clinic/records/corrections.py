"""Moving an exam, correcting its eye and taking it off a record. Each is audited and can be reversed."""

from collections.abc import Sequence

from django.db.models import Q, QuerySet
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.readers.contents import Richness
from clinic.records import revisions, settling
from clinic.records.locks import filing_lock
from clinic.records.models import Correction, Exam, Eye, Patient, Version
from ml.fields.doubts import looks_like_other_eye

OTHER_SIDE = {"OD": "OS", "OS": "OD"}


class Cannot(Exception):
    """The correction was not made. The message tells a person why."""


def living(patient: Patient) -> Patient:
    """The record that stands for this patient now, after any merges."""
    return Patient.objects.get(pk=patient.pk).survivor


def eyes_of(patient: Patient) -> dict[str, int]:
    return dict(patient.eyes.values_list("side", "pk"))


def history(patient: Patient) -> QuerySet:
    mine = Correction.objects.filter(Q(patient=patient) | Q(to_patient=patient))
    return mine.select_related("patient", "to_patient", "by").order_by("-pk")


def record(
    kind: str,
    patient: Patient,
    to_patient: Patient,
    moved: Sequence[Version],
    by: User | None,
    **details: object,
) -> Correction:
    correction = Correction.objects.create(
        kind=kind, patient=patient, to_patient=to_patient, by=by, details=details
    )
    correction.versions.set(moved)
    audit.record(by, "changed", kind, [patient.key, to_patient.key], correction=correction.pk)
    return correction


def close(correction: Correction, by: User | None) -> None:
    """Mark it reversed, once."""
    if not Correction.objects.filter(pk=correction.pk, reversed_at=None).update(reversed_at=timezone.now()):
        raise Cannot("This correction has already been reversed.")
    keys = [correction.patient.key, correction.to_patient.key]
    audit.record(by, "changed", f"{correction.kind} reversed", keys, correction=correction.pk)


def _versions(exam: Exam) -> list[Version]:
    """Under the lock, and only if the exam is still where the person saw it."""
    if not (found := list(Exam.objects.filter(pk=exam.pk, eye=exam.eye_id))):
        raise Cannot("Someone has just moved or removed this exam. Look at the record again.")
    return settling.stored_versions(found)


def _shift(exam: Exam, kind: str, eye: Eye, mirror: bool, by: User | None) -> Correction:
    moving = _versions(exam)
    for version in moving:
        version.eye_id, version.mirrored = eye.pk, version.mirrored != mirror
    settling.settle(moving)
    sides = {"side": exam.eye.side, "to_side": eye.side}
    return record(kind, exam.eye.patient, eye.patient, moving, by, mirrored=mirror, exam=exam.pk, **sides)


def move_exam(exam: Exam, patient: Patient, by: User | None) -> Correction:
    """Give the exam to the same eye of another patient."""
    with filing_lock():
        patient = living(patient)
        if patient == exam.eye.patient:
            raise Cannot("The exam is already on this patient's record.")
        if patient.birth_date and patient.birth_date > exam.date:
            raise Cannot(f"The exam of {exam.date} is from before that patient was born.")
        return _shift(exam, "move", patient.eyes.get(side=exam.eye.side), False, by)


def needs_mirroring(exam: Exam) -> bool:
    """Whether correcting the eye should swap nasal and temporal.

    A device lays its values out by the eye that it was told. A table may have only the label wrong.
    """
    [found] = settling.versions_of([exam]).values()
    if any(version.mirrored for version in found) or exam.richness >= Richness.REPORT:
        return True
    value = settling.as_read(found[0])
    return exam.kind == "field" and (value.scale == "octopus" or looks_like_other_eye(value))


def correct_eye(exam: Exam, by: User | None, *, mirror: bool | None = None) -> Correction:
    """Give the exam to the patient's other eye. `mirror` swaps nasal and temporal."""
    with filing_lock():
        other = exam.eye.patient.eyes.get(side=OTHER_SIDE[exam.eye.side])
        return _shift(exam, "eye", other, needs_mirroring(exam) if mirror is None else mirror, by)


def remove_exam(exam: Exam, by: User | None) -> Correction:
    with filing_lock():
        leaving = _versions(exam)
        settling.settle(leaving=leaving)
        patient = exam.eye.patient
        return record("removal", patient, patient, leaving, by, side=exam.eye.side, exam=exam.pk)


def clear_flags(exam: Exam, by: User | None) -> None:
    with filing_lock():
        Exam.objects.filter(pk=exam.pk).update(checked=True, flags=[])
        audit.record(by, "changed", "flags cleared", [exam.eye.patient.key], exam=exam.pk)
        revisions.changed([exam.eye_id])


def current_versions(stored: Sequence[Version]) -> list[Version]:
    """These versions with their exams' present dates and exclusions, which an edit may have changed."""
    wanted = {version.pk for version in stored}
    held = [
        exam
        for ids in revisions.chunks(sorted({version.exam_id for version in stored if version.exam_id}))
        for exam in Exam.objects.filter(pk__in=ids)
    ]
    return [version for version in settling.stored_versions(held) if version.pk in wanted]


def reverse(correction: Correction, by: User | None) -> None:
    """Reverse a correction of any kind but a merge, which `merging.unmerge` reverses."""
    with filing_lock():
        close(correction, by)
        stored = list(correction.versions.all())
        if correction.kind == Correction.Kind.REMOVAL:
            settling.settle([version for version in stored if not version.exam_id])
            return
        details = correction.details
        there = eyes_of(living(correction.to_patient))[details["to_side"]]
        if any(version.eye_id != there for version in stored):
            raise Cannot("The exam has been corrected again since. Reverse that correction first.")
        back = eyes_of(living(correction.patient))[details["side"]]
        withdrawn, moving = [version for version in stored if not version.exam_id], current_versions(stored)
        for version in *withdrawn, *moving:
            version.eye_id, version.mirrored = back, version.mirrored != details["mirrored"]
        Version.objects.bulk_update(withdrawn, ["eye", "mirrored"])
        settling.settle(moving)
