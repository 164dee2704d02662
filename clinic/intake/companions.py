"""Which earlier Topcon export a new one belongs with, where there are no birth dates to tell by.

The device writes one visit's disc and grids to separate files, so they have no test in common.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from clinic.intake import names
from clinic.intake.models import Upload
from clinic.readers.contents import Reading
from clinic.records.models import Exam
from clinic.records.revisions import chunks
from clinic.records.same_test import fingerprint
from ml.oct.screening_eyes import DEVICE

# By patient id, day, eye and kind of scan: when each capture was made or, failing that, its fingerprint.
Captures = dict[tuple[str, dt.date, str, str], set[dt.time | str]]


@dataclass(frozen=True)
class Companion:
    issuer: str = ""
    patient_ids: set[str] = field(default_factory=set)  # those whom both files show on one day


def _on_record(patient_ids: Sequence[str]) -> dict[str, Captures]:
    """The Topcon captures filed under these ids, by the table that issued the id."""
    found: dict[str, Captures] = defaultdict(lambda: defaultdict(set))
    for some in chunks(patient_ids):
        scans = Exam.objects.filter(
            label=DEVICE,
            sources__identifier__value__in=some,
            sources__identifier__issuer__startswith=names.TABLE,
        )
        named = "sources__identifier__issuer", "sources__identifier__value"
        for issuer, value, date, side, kind, time, mark in scans.values_list(
            *named, "date", "eye__side", "kind", "time", "fingerprint"
        ):
            found[issuer][value, date, side, kind].add(time or mark)
    return found


def _moments(captures: Captures) -> set[tuple[object, ...]]:
    return {(*key[:3], mark) for key, marks in captures.items() for mark in marks}


def _visits(captures: Captures) -> set[tuple[str, dt.date]]:
    return {key[:2] for key in captures}


def companion_of(upload: Upload, readings: Sequence[Reading]) -> Companion:
    """The one export that shows these people on these days, and came with this one or shares a capture.

    Two sites may both number their people from 1. Their scans of one eye then differ, which keeps them apart.
    """
    ours: Captures = defaultdict(set)
    for reading in readings:
        exam = reading.exam
        ours[reading.identity.patient_id, exam.date, exam.eye, exam.kind].add(exam.time or fingerprint(exam))
    fitting = {
        issuer: theirs
        for issuer, theirs in _on_record(sorted({key[0] for key in ours})).items()
        if _visits(ours) & _visits(theirs)
        and all(ours[key] & theirs[key] for key in ours.keys() & theirs.keys())
    }
    came_with_it = set(upload.batch.uploads.values_list("issuer", flat=True))
    same_capture = {issuer for issuer, theirs in fitting.items() if _moments(ours) & _moments(theirs)}
    issuers = same_capture or came_with_it & fitting.keys()
    if len(issuers) != 1:
        return Companion()
    [issuer] = issuers
    return Companion(issuer, {patient_id for patient_id, _ in _visits(ours) & _visits(fitting[issuer])})
