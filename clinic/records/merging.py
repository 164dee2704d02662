"""Making one record of two, and parting them again."""

from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils.module_loading import import_string

from clinic.accounts.models import User
from clinic.records import corrections, details, ownership, patients, revisions
from clinic.records.corrections import Cannot, eyes_of
from clinic.records.locks import filing_lock, lock_eyes
from clinic.records.models import Correction, Exam, Eye, Measurement, Patient, Treatment, Version

PATIENT_DETAILS = ("family_name", "given_name", "birth_date", "sex", "clinician_id")
EYE_DETAILS = ("diagnosis", "other_disease", "target_pressure")


def followers() -> Sequence[tuple[type[Model], str]]:
    """The rows that go with a merged patient or eye. One that would break a unique constraint stays."""
    return import_string("clinic.wiring.FOLLOW_A_MERGE")


def _carry(
    model: type[Model], field: str, source: Patient, target: Patient, only: list | None = None
) -> list:
    pairs = [(source.pk, target.pk)]
    if model._meta.get_field(field).related_model is not Patient:
        theirs = eyes_of(target)
        pairs = [(pk, theirs[side]) for side, pk in eyes_of(source).items()]
    carried = []
    for old, new in pairs:
        for pk in list(model._base_manager.filter(**{field: old}).values_list("pk", flat=True)):
            if only is None or pk in only:
                try:
                    with transaction.atomic():
                        model._base_manager.filter(pk=pk).update(**{field: new})
                except IntegrityError:
                    continue
                carried.append(pk)
    return carried


def _pairs(gone: Patient, kept: Patient) -> list[tuple[str, Any, Any, tuple[str, ...]]]:
    theirs = {eye.side: eye for eye in kept.eyes.all()}
    eyes = [(eye.side, eye, theirs[eye.side], EYE_DETAILS) for eye in gone.eyes.all()]
    return [("patient", gone, kept, PATIENT_DETAILS), *eyes]


def _store(row: Model, names: list[str], by: User | None) -> None:
    if names and isinstance(row, Patient):
        patients.save(row, by, names)
    elif names:
        row.save(update_fields=names)


def _rehouse(versions: list[Version], *records: Patient) -> None:
    ownership.rehouse(versions)
    revisions.changed(Eye.objects.filter(patient__in=records).values_list("pk", flat=True))


def merge(gone: Patient, kept: Patient, by: User | None) -> Correction:
    """Make one record of two. `kept` gains everything of `gone`, and the details that it lacks."""
    with filing_lock():
        kept, stored = corrections.living(kept), corrections.living(gone)
        if stored != gone or gone == kept:
            raise Cannot("These are already one record, or one has just been merged into another.")
        if gone.simulated != kept.simulated:
            raise Cannot("A simulated patient cannot be merged with a real one.")
        gone = stored
        lock_eyes([gone, kept])
        Patient.objects.filter(pk=gone.pk).update(merged_into=kept)
        gone.identifiers.filter(home=None).update(home=gone)
        gone.identifiers.update(patient=kept)
        _rehouse(ownership.versions_on(gone), gone, kept)
        carried = {
            f"{model._meta.label} {field}": _carry(model, field, gone, kept) for model, field in followers()
        }
        filled = {}
        for part, theirs, ours, names in _pairs(gone, kept):
            filled[part] = [name for name in names if getattr(theirs, name) and not getattr(ours, name)]
            for name in filled[part]:
                setattr(ours, name, getattr(theirs, name))
            _store(ours, filled[part], by)
        corrections.check_ages(Exam.objects.filter(eye__patient=kept))
        return corrections.record("merge", gone, kept, [], by, carried=carried, filled=filled)


def unmerge(correction: Correction, by: User | None) -> None:
    """Part two merged records. What came since under the absorbed record's id goes back with it."""
    with filing_lock():
        corrections.close(correction, by)
        gone, kept = (
            Patient.objects.get(pk=pk or 0) for pk in (correction.patient_id, correction.to_patient_id)
        )
        if kept.merged_into_id:
            raise Cannot("The record has been merged again since. Reverse that merge first.")
        lock_eyes([gone, kept])
        born = kept.birth_date
        Patient.objects.filter(pk=gone.pk).update(merged_into=None)
        its_records = ownership.family(gone)
        kept.identifiers.filter(home__in=its_records).update(patient=gone)
        versions = ownership.versions_on(kept)
        owners = ownership.owners(versions)
        _rehouse([version for version in versions if owners[version.pk] in its_records], gone, kept)
        for eye in gone.eyes.all():
            came_since = {"eye__patient": kept, "eye__side": eye.side, "home__patient__in": its_records}
            Measurement.objects.filter(**came_since).update(eye=eye)
            Treatment.objects.filter(**came_since).update(eye=eye)
        for name, pks in correction.details["carried"].items():
            model, field = name.split()
            _carry(apps.get_model(model), field, kept, gone, pks)
        for part, theirs, ours, _ in _pairs(gone, kept):
            filled = correction.details["filled"][part]
            lent = [name for name in filled if getattr(ours, name) == getattr(theirs, name)]
            for name in lent:
                setattr(ours, name, "" if isinstance(getattr(ours, name), str) else None)
            _store(ours, lent, by)
        for record in gone, kept:
            details.check(record)
            # Tests without an age can only have come while the record stood for that birth date.
            if (
                born
                and not record.birth_date
                and Exam.objects.filter(eye__patient=record).needing_a_birth_date()
            ):
                record.birth_date = born
                _store(record, ["birth_date"], by)
