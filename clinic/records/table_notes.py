"""Filing the pressures, acuities, targets and diagnoses that an exam table holds beside its tests."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from clinic.readers.contents import Note
from clinic.records import revisions
from clinic.records.models import Eye, Measurement


class Noted(NamedTuple):
    eye_id: int
    home_id: int  # the eye that the table named, which differs if that is of a merged record
    note: Note
    upload: int


def file_notes(noted: Sequence[Noted], *, bulk: bool) -> None:
    """Add each note to its eye, under its upload's id. Nothing on the record is overwritten."""
    by_eye = defaultdict(list)
    for one in sorted(noted, key=lambda one: one.note.date):
        by_eye[one.eye_id].append(one)
    new, changed = [], set()
    for ids in revisions.chunks(sorted(by_eye)):
        for eye in Eye.objects.filter(pk__in=ids).prefetch_related("measurements"):
            held = {(m.kind, m.date, m.value) for m in eye.measurements.all()}
            details: dict[str, str | int] = {}
            for _, home_id, note, upload in by_eye[eye.pk]:
                origin = {"upload": upload, "home_id": None if home_id == eye.pk else home_id}
                details |= note.details
                for kind, value in note.measurements.items():
                    if (kind, note.date, value) not in held:
                        held.add((kind, note.date, value))
                        new.append(Measurement(eye=eye, kind=kind, date=note.date, value=value, **origin))
            if lacking := {name: value for name, value in details.items() if not getattr(eye, name)}:
                Eye.objects.filter(pk=eye.pk).update(**lacking)
                changed.add(eye.pk)
    Measurement.objects.bulk_create(new, 500)
    revisions.changed(changed | {measurement.eye_id for measurement in new}, bulk=bulk)


def withdraw(upload_id: int) -> None:
    """Take an undone upload's measurements off the records."""
    own = Measurement.objects.filter(upload=upload_id)
    eye_ids = set(own.values_list("eye", flat=True))
    own.delete()
    revisions.changed(eye_ids, bulk=len(eye_ids) > 40)
