"""Which part of a stored file is one patient's: for their downloads, their export and their erasure."""

from dataclasses import dataclass, field
from functools import partial

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Q

from clinic.intake import names
from clinic.intake.matching import identity_of
from clinic.intake.models import Subject, Upload
from clinic.readers.contents import Identity, Refused
from clinic.records import originals
from clinic.records.models import Identifier, Original, Patient, Source, Version
from clinic.records.revisions import chunks

WHOLE = 0  # in place of a row, for a file that has none


@dataclass
class Share:
    mine: set[int] = field(default_factory=set)
    others: set[int] = field(default_factory=set)
    unclaimed: bool = False  # some rows are of nobody known


def _records(patient: Patient) -> list[Patient]:
    return [patient, *(record for merged in patient.merged.all() for record in _records(merged))]


def _has_id(one: Identifier, who: Identity) -> bool:
    unnamed = not (one.issuer and who.issuer) and not names.from_table(one.issuer + who.issuer)
    return one.value == who.patient_id and (one.issuer == who.issuer or unnamed)


def _unfiled(patient: Patient) -> list[Subject]:
    """Descriptions in files that never went in, which are plainly of this patient."""
    ids = list(patient.identifiers.all())
    near = Q(stated_id__in=[one.value for one in ids])
    if patient.birth_date:
        near |= Q(birth_date=patient.birth_date)
    found = []
    for subject in Subject.objects.filter(near, patient=None):
        who, own = subject.identity, identity_of(patient)
        same_id = any(_has_id(one, who) for one in ids)
        same_birth = who.birth_date is not None and who.birth_date == own.birth_date
        if (names.agree(who, own) and (same_id or same_birth)) or (
            same_id and not names.conflict(who, own) and (same_birth or not who.birth_date)
        ):
            found.append(subject)
    return found


def _rows_in(upload: Upload) -> set[int]:
    """Halfway through an import, only the file itself knows the rows that are still to come."""
    from clinic.readers import detect

    try:
        contents = detect.read(originals.read(upload.file), date_order="dmy")  # any order gives the rows
    except Refused:
        return set()
    return {reading.row for reading in contents.readings if reading.row} | {
        note.row for note in contents.notes
    }


def _delete(original: Original) -> None:
    original.sources.all().delete()
    original.versions.update(original=None)
    transaction.on_commit(partial(default_storage.delete, original.path))
    original.delete()


def share_of(original: Original, patient: Patient) -> Share:
    own = {record.pk for record in _records(patient)}
    unfiled = {subject.pk for subject in _unfiled(patient)}
    share = Share()
    # Where a test is now outranks whom the file named, since a person may have moved it.
    for rows in (
        original.sources.values_list("row", "exam__eye__patient"),
        original.versions.values_list("row", "eye__patient"),
    ):
        for row, owner in rows:
            (share.mine if owner in own else share.others).add(row)
    placed = share.mine | share.others
    subjects = list(
        Subject.objects.filter(upload__original=original).values_list("pk", "patient", "rows", "upload")
    )
    several = len(subjects) > len({upload for *_, upload in subjects})
    for pk, owner, rows, _ in subjects:
        lines = set(rows) - placed if rows else {WHOLE} if several or not placed else set()
        (share.mine if owner in own or pk in unfiled else share.others).update(lines)
    if importing := original.uploads.filter(state=Upload.State.PENDING).first():
        share.others |= _rows_in(importing) - share.mine
    known = share.mine | share.others
    for problems, faults in original.uploads.filter(faults__gt=0).values_list("problems", "faults"):
        share.unclaimed |= faults > len(problems) or any(
            row not in known and (row or WHOLE not in known) for row, _ in problems
        )
    return share


def part_for(original: Original, patient: Patient) -> bytes:
    """The file with nobody else in it. Raises `Refused` if there is none."""
    from clinic.readers.redact import redact

    share = share_of(original, patient)
    if not share.others and not share.unclaimed:
        return originals.read(original)
    if not (rows := share.mine - share.others - {WHOLE}):
        raise Refused("This file also holds other patients' tests, and cannot be divided.")
    return redact(originals.read(original), rows, keep_row_numbers=False)


def _shares(patient: Patient) -> dict[Original, Share]:
    records = _records(patient)
    pks = {
        *Source.objects.filter(exam__eye__patient__in=records).values_list("original", flat=True),
        *Version.objects.filter(eye__patient__in=records).values_list("original", flat=True),
        *Subject.objects.filter(patient__in=records).values_list("upload__original", flat=True),
        *(subject.upload.original_id for subject in _unfiled(patient)),
    }
    shares = {
        original: share_of(original, patient) for original in Original.objects.filter(pk__in=pks - {None})
    }
    return {original: share for original, share in shares.items() if share.mine}


def rows_of(patient: Patient) -> dict[Original, set[int]]:
    """No rows means the whole file. One that is shared and cannot be divided is left out."""
    found = {}
    for original, share in _shares(patient).items():
        shared = share.others or share.unclaimed
        rows = share.mine - share.others - {WHOLE} if shared else set()
        if rows or not shared:
            found[original] = rows
    return found


def _redacted(original: Original, keep: set[int]) -> Original | None:
    from clinic.readers.redact import redact

    try:
        data = redact(originals.read(original), keep)
    except Refused:
        return None
    copy = originals.keep(data, original.name)
    Original.objects.filter(pk=copy.pk).update(format=original.format)
    for upload in original.uploads.all():
        upload.problems = [[row, message] for row, message in upload.problems if row in keep]
        upload.original, upload.faults, upload.size = copy, len(upload.problems), copy.size
        upload.save(update_fields=["problems", "original", "faults", "size"])
    for rows in chunks(sorted(keep)):
        original.sources.filter(row__in=rows).update(original=copy)
        original.versions.filter(row__in=rows).update(original=copy)
    return copy


def forget(patient: Patient) -> list[tuple[str, str | None]]:
    """Deletes the patient's own files and redacts shared ones. Returns each old hash with its successor.

    Call it in the transaction that then deletes the patient.
    """
    replaced = []
    unfiled = [subject.pk for subject in _unfiled(patient)]
    shares = _shares(patient)
    archives = list(Upload.objects.filter(members__original__in=list(shares)).values_list("pk", flat=True))
    for original, share in shares.items():
        keep = share.others - share.mine - {WHOLE}
        copy = _redacted(original, keep) if keep else None
        replaced.append((original.sha256, copy.sha256 if copy else None))
        if copy != original:
            _delete(original)
    # An archive is kept only if part of it could not be unpacked. Its name alone may name the patient.
    for original in Original.objects.filter(uploads__in=archives).distinct():
        replaced.append((original.sha256, None))
        _delete(original)
    Upload.objects.filter(pk__in=archives, members=None).delete()
    Subject.objects.filter(pk__in=unfiled).delete()
    return replaced
