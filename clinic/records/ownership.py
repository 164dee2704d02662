"""Whose each test is. One rule serves every correction, in whatever order they are made and reversed.

A version belongs to the record that its last standing move names, or else to the one that its file named.
It is shown on the record that stands for that one after any merges. A merge changes neither of those facts.
"""

from collections.abc import Collection, Sequence

from django.db.models import F, QuerySet

from clinic.records import settling
from clinic.records.models import Correction, Exam, Eye, Patient, Version
from clinic.records.revisions import chunks


def standing(*kinds: str) -> QuerySet[Correction]:
    """The corrections of these kinds that have not been reversed."""
    return Correction.objects.filter(kind__in=kinds, reversed_at=None)


def family(patient: Patient) -> list[Patient]:
    """The patient, and every record that is merged into theirs."""
    return [patient, *(record for merged in patient.merged.all() for record in family(merged))]


def merged_eyes(eye_ids: Collection[int]) -> dict[int, int]:
    """These eyes and those merged into them, each with the one among `eye_ids` that stands for it."""
    found = {pk: pk for pk in eye_ids}
    level = list(eye_ids)
    while level:
        merged = Eye.objects.filter(
            patient__merged_into__eyes__in=level, patient__merged_into__eyes__side=F("side")
        )
        below = {pk: found[above] for pk, above in merged.values_list("pk", "patient__merged_into__eyes")}
        found |= below
        level = list(below)
    return found


def record_named(patient: Patient, issuer: str, value: str) -> Patient:
    """Of the records that make up this patient, the one that an id came with."""
    ids = list(patient.identifiers.filter(value=value).select_related("home"))
    homes = {one.home or patient for one in [one for one in ids if one.issuer == issuer] or ids}
    return homes.pop() if len(homes) == 1 else patient


def owners(versions: Sequence[Version]) -> dict[int, Patient]:
    """The record that each stored version belongs to, by the version's id."""
    owner_ids: dict[int, int] = {}
    for ids in chunks([version.pk for version in versions]):
        filed = Version.objects.filter(pk__in=ids).values_list("pk", "home__patient", "eye__patient")
        owner_ids |= {pk: home or shown_on for pk, home, shown_on in filed}
        moves = standing(Correction.Kind.MOVE).filter(versions__in=ids).order_by("pk")
        owner_ids |= dict(moves.values_list("versions", "to_patient"))
    records = Patient.objects.in_bulk(set(owner_ids.values()))
    return {pk: records[owner] for pk, owner in owner_ids.items()}


def versions_on(patient: Patient) -> list[Version]:
    """All the versions on a record, stored: those of its exams, and those that are withdrawn."""
    shown = settling.stored_versions(list(Exam.objects.filter(eye__patient=patient)))
    return shown + list(Version.objects.filter(eye__patient=patient, exam=None))


def refreshed(stored: Sequence[Version]) -> list[Version]:
    """These versions with their exams' present dates and exclusions, which an edit may have changed."""
    exam_ids = sorted({version.exam_id for version in stored if version.exam_id})
    exams = [exam for ids in chunks(exam_ids) for exam in Exam.objects.filter(pk__in=ids)]
    shown = {version.pk: version for version in settling.stored_versions(exams)}
    return [shown.get(version.pk, version) for version in stored]


def rehouse(versions: Sequence[Version], *, swap_sides: bool = False, mirror: bool = False) -> None:
    """Put each version, shown or withdrawn, on the record that now stands for its owner."""
    owner_of = owners(versions)
    survivors = {owner: owner.survivor.pk for owner in set(owner_of.values())}
    sides = dict(
        Eye.objects.filter(pk__in={version.eye_id for version in versions}).values_list("pk", "side")
    )
    eyes = {(eye.patient_id, eye.side): eye.pk for eye in Eye.objects.filter(patient__in=survivors.values())}
    for version in versions:
        side = sides[version.eye_id]
        if swap_sides:
            side = "OS" if side == "OD" else "OD"
        version.eye_id = eyes[survivors[owner_of[version.pk]], side]
        version.mirrored = version.mirrored != mirror
    withdrawn = [version for version in versions if not version.exam_id]
    Version.objects.bulk_update(withdrawn, ["eye", "mirrored"], 200)
    settling.settle([version for version in versions if version.exam_id])
