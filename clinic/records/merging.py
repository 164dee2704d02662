"""Making one record of two, and parting them again."""

from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.db import IntegrityError, transaction
from django.db.models import Model, Q
from django.utils.module_loading import import_string

from clinic.accounts.models import User
from clinic.records import corrections, patients, revisions, settling
from clinic.records.corrections import Cannot, eyes_of
from clinic.records.locks import filing_lock
from clinic.records.models import Correction, Exam, Patient, Version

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


def _regroup(moving: list[Version], source: Patient, target: Patient) -> None:
    old, new = eyes_of(source), eyes_of(target)
    across = {old[side]: new[side] for side in old}
    moving = [version for version in moving if version.eye_id in across]
    for version in moving:
        version.eye_id = across[version.eye_id]
    settling.settle(moving)
    revisions.changed([*old.values(), *new.values()])


def merge(gone: Patient, kept: Patient, by: User | None) -> Correction:
    """`kept` gains everything of `gone`, and whichever of its details `kept` lacks."""
    with filing_lock():
        gone, kept = Patient.objects.get(pk=gone.pk), corrections.living(kept)
        if gone.merged_into_id or gone == kept:
            raise Cannot("These are already one record.")
        if gone.simulated != kept.simulated:
            raise Cannot("A simulated patient cannot be merged with a real one.")
        moving = settling.stored_versions(list(Exam.objects.filter(eye__patient=gone)))
        _regroup(moving, gone, kept)
        carried = {
            f"{model._meta.label} {field}": _carry(model, field, gone, kept) for model, field in followers()
        }
        filled = {}
        for part, theirs, ours, names in _pairs(gone, kept):
            filled[part] = [name for name in names if getattr(theirs, name) and not getattr(ours, name)]
            for name in filled[part]:
                setattr(ours, name, getattr(theirs, name))
            _store(ours, filled[part], by)
        Patient.objects.filter(pk=gone.pk).update(merged_into=kept)
        return corrections.record("merge", gone, kept, moving, by, carried=carried, filled=filled)


def unmerge(correction: Correction, by: User | None) -> None:
    """Exams that came since the merge under an id of the absorbed record go back with it."""
    with filing_lock():
        corrections.close(correction, by)
        gone, kept = (Patient.objects.get(pk=pk) for pk in (correction.patient_id, correction.to_patient_id))
        if kept.merged_into_id:
            raise Cannot("The record has been merged again since. Reverse that merge first.")
        carried = correction.details["carried"]
        ids = carried["records.Identifier patient"]
        under_its_ids = Q(sources__identifier__in=ids) | Q(versions__corrections=correction)
        exams = Exam.objects.filter(pk__in=Exam.objects.filter(under_its_ids, eye__patient=kept).values("pk"))
        own = set(correction.versions.values_list("pk", flat=True))
        stored = settling.stored_versions(list(exams))
        moving = [v for v in stored if v.pk in own or (v.identifier_id in ids and v.home_id == v.eye_id)]
        _regroup(moving, kept, gone)
        _carry(Version, "home", kept, gone, [version.pk for version in moving])
        for name, pks in carried.items():
            model, field = name.split()
            _carry(apps.get_model(model), field, kept, gone, pks)
        for part, theirs, ours, _ in _pairs(gone, kept):
            lent = [
                name
                for name in correction.details["filled"][part]
                if getattr(ours, name) == getattr(theirs, name)
            ]
            for name in lent:
                setattr(ours, name, "" if isinstance(getattr(ours, name), str) else None)
            _store(ours, lent, by)
        Patient.objects.filter(pk=gone.pk).update(merged_into=None)
