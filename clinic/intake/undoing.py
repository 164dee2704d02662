"""Taking an upload's tests off the records, and putting them back."""

from collections.abc import Sequence

from django.db.models import Q, QuerySet

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.intake import batches
from clinic.intake.models import PLACED, Subject, Upload
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from clinic.readers.contents import Richness
from clinic.records import merging, settling, table_notes
from clinic.records.locks import filing_lock
from clinic.records.models import Correction, Exam, Eye, Identifier, Patient, Source, Version
from clinic.records.revisions import chunks

JOB = "undo"
AT_ONCE = 150  # exams in one transaction
State = Upload.State


def _audit(upload: Upload, what: str, by: User | None) -> None:
    keys = list(upload.subjects.exclude(patient=None).values_list("patient__key", flat=True))
    for some in list(chunks(keys)) or [[]]:
        audit.record(by, "changed", what, some, upload=upload.pk)


def undo(uploads: QuerySet, by: User | None) -> int:
    """Returns how many files are undone. A few are done at once, and more by a worker."""
    with filing_lock():
        chosen = list(
            uploads.filter(state__in=[State.READ, State.PENDING, State.DATES, State.LOOSE], spool="")
        )
        if not chosen:
            return 0
        job = queueing.enqueue(JOB, by=by)
        for some in chunks([upload.pk for upload in chosen]):
            Upload.objects.filter(pk__in=some).update(state=State.UNDOING, job=job)
        for upload in chosen:
            _audit(upload, "upload undone", by)
    if (
        len(chosen) <= 20
        and Source.objects.filter(upload__in=[upload.pk for upload in chosen]).count() <= AT_ONCE
    ):
        run(job)
    return len(chosen)


def _withdraw(upload: Upload) -> bool:
    """True if it had anything on the records."""
    exam_ids = set(Source.objects.filter(upload=upload.pk).values_list("exam", flat=True))
    exam_ids |= set(
        Version.objects.filter(upload=upload.pk).exclude(exam=None).values_list("exam", flat=True)
    )
    for ids in chunks(sorted(exam_ids), AT_ONCE):
        with filing_lock():
            stored = settling.stored_versions(list(Exam.objects.filter(pk__in=ids)))
            leaving = [version for version in stored if version.upload == upload.pk]
            settling.settle(leaving=leaving, bulk=len(exam_ids) > AT_ONCE)
    with filing_lock():
        had_notes = table_notes.withdraw(upload.pk)
    return bool(exam_ids) or had_notes


def _in_use(ids: Sequence[int]) -> set[int]:
    """Patients with anything that reading their files again would not bring back."""
    by_hand = Q(richness=Richness.TRANSCRIBED) | ~Q(excluded="")
    standing = Q(key=PLACED) | ~Q(upload__state__in=[State.UNDOING, State.UNDONE])
    blank = {"diagnosis": "", "other_disease": "", "target_pressure": None}
    found = [
        Exam.objects.filter(eye__patient__in=ids).values_list("eye__patient"),
        Version.objects.filter(by_hand, eye__patient__in=ids).values_list("eye__patient"),
        Subject.objects.filter(standing, patient__in=ids).values_list("patient"),
        Correction.objects.filter(patient__in=ids).values_list("patient"),
        Correction.objects.filter(to_patient__in=ids).values_list("to_patient"),
        Eye.objects.filter(patient__in=ids).exclude(**blank).values_list("patient"),
        Patient.objects.filter(pk__in=ids).exclude(clinician=None).values_list("pk"),
    ]
    for model, field in merging.followers():
        if model not in (Identifier, Version):
            path = field if model._meta.get_field(field).related_model is Patient else f"{field}__patient"
            found.append(model._base_manager.filter(**{f"{path}__in": ids}).values_list(path))
    return {pk for rows in found for (pk,) in rows}


def _tidy_up(upload: Upload) -> None:
    """A wrong file must leave no wrong id or empty record behind, to hold back the right one."""
    made = Subject.objects.filter(made_patient=True, patient__in=upload.subjects.values("patient"))
    for ids in chunks(sorted(set(made.values_list("patient", flat=True))), 25):
        with filing_lock():
            empty = set(ids) - _in_use(ids)
            # What the file says of them is kept, so that an erasure can find it.
            Subject.objects.filter(patient__in=empty).update(patient=None, state=Subject.State.UNUSED)
            Patient.objects.filter(pk__in=empty).delete()
    for subject in upload.subjects.filter(made_patient=False).exclude(made_identifier=None):
        with filing_lock():
            if not Source.objects.filter(identifier=subject.made_identifier_id).exists():
                Identifier.objects.filter(pk=subject.made_identifier_id or 0).delete()


def run(job: Job) -> None:
    undoing = Upload.objects.filter(job=job, state=State.UNDOING)
    uploads = list(undoing)
    for number, upload in enumerate(uploads):
        if _withdraw(upload):
            # Later copies of the file added nothing, and stood only on this one.
            copies = Upload.objects.filter(original=upload.original_id, state=State.READ)
            for copy in copies:
                if not Source.objects.filter(upload=copy.pk).exists():
                    copies.filter(pk=copy.pk).update(state=State.UNDONE)
        running.report(job, number / len(uploads), f"Undoing file {number + 1:,} of {len(uploads):,}")
    for upload in uploads:
        _tidy_up(upload)
        undoing.filter(pk=upload.pk).update(state=State.UNDONE)


def restore(uploads: QuerySet, by: User | None) -> int:
    """Reverse an undo. The job puts back what was withdrawn, then reads the file for the rest."""
    with filing_lock():
        chosen = list(uploads.filter(state=State.UNDONE))
        for upload in chosen:
            _audit(upload, "upload restored", by)
            upload.subjects.filter(state=Subject.State.UNUSED).delete()
            filed = upload.subjects.filter(state=Subject.State.FILED).exclude(key=PLACED)
            filed.update(state=Subject.State.DECIDED)
        batches.read_again(uploads.filter(state=State.UNDONE), by)
    return len(chosen)


def put_back(upload_id: int) -> None:
    """Its withdrawn versions, but for those that a person removed one by one."""
    removed = Correction.objects.filter(kind=Correction.Kind.REMOVAL, reversed_at=None)
    withdrawn = Version.objects.filter(upload=upload_id, exam=None).exclude(corrections__in=removed)
    every = list(withdrawn.values_list("pk", flat=True))
    for ids in chunks(every, AT_ONCE):
        with filing_lock():
            if Upload.objects.filter(pk=upload_id, state=State.PENDING).exists():
                settling.settle(list(withdrawn.filter(pk__in=ids)), bulk=len(every) > AT_ONCE)
