"""Where a file's tests are now, whatever has been corrected since it came."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Count

from clinic.intake.models import Subject, Upload
from clinic.records import ownership
from clinic.records.models import Correction, Patient, Source, Version
from clinic.records.revisions import chunks


@dataclass
class Whereabouts:
    patients: dict[UUID, None] = field(default_factory=dict)  # the keys of those who have its tests
    taken_off: int = 0
    moved: int = 0


def of_files(original_ids: Collection[int]) -> dict[int, Whereabouts]:
    """Where each original's tests are now.

    By the file and not by the upload, since a file's later arrivals stand on its first.
    """
    found: dict[int, Whereabouts] = defaultdict(Whereabouts)
    for ids in chunks(sorted(original_ids)):
        holders = Source.objects.filter(original__in=ids).order_by("exam__eye__patient")
        for original, key in holders.values_list("original", "exam__eye__patient__key").distinct():
            found[original].patients[key] = None
        versions = Version.objects.filter(original__in=ids, undone=False, superseded=False).order_by()
        for original, count in versions.filter(exam=None).values_list("original").annotate(Count("pk")):
            found[original or 0].taken_off = count
        moved = versions.filter(exam__isnull=False, corrections__in=ownership.standing(Correction.Kind.MOVE))
        for original, count in moved.values_list("original").annotate(Count("pk", distinct=True)):
            found[original or 0].moved = count
    return found


def of_people(upload: Upload, subjects: Sequence[Subject]) -> dict[Subject, list[Patient]]:
    """The patients who now have the tests of each person whom the file names."""
    rows = sorted({row for subject in subjects for row in subject.rows or [0]})
    holders: dict[int, set[int]] = defaultdict(set)
    for some in chunks(rows):
        sources = Source.objects.filter(original=upload.file, row__in=some)
        for row, patient in sources.values_list("row", "exam__eye__patient"):
            holders[row].add(patient)
    withdrawn = set(upload.file.versions.filter(exam=None, undone=False).values_list("row", flat=True))
    patients = Patient.objects.prefetch_related("identifiers").in_bulk(set().union(*holders.values()))
    found: dict[Subject, list[Patient]] = {}
    for subject in subjects:
        own = subject.rows or [0]
        if not subject.patient:
            found[subject] = []
        elif pks := {pk for row in own for pk in holders[row]}:
            found[subject] = [patients[pk] for pk in sorted(pks)]
        else:  # all taken off, or a row with no tests, as in a list of patients
            found[subject] = [] if withdrawn.intersection(own) else [subject.patient.survivor]
    return found
