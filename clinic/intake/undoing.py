"""Taking an upload's tests off the records, and putting them back."""

from collections.abc import Sequence

from django.db.models import Exists, OuterRef, Q, QuerySet

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.intake import batches
from clinic.intake.models import PAGE, PLACED, Subject, Upload
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from clinic.readers.contents import Richness
from clinic.records import corrections, merging, ownership, patients, settling, table_notes
from clinic.records.locks import filing_lock
from clinic.records.models import Correction, Exam, Eye, Identifier, Measurement, Patient, Source, Version
from clinic.records.revisions import chunks

JOB, RETURN_STRAYS = "undo", "return strays"
AT_ONCE = 150  # exams in one transaction
State = Upload.State


def _audit(upload: Upload, what: str, by: User | None) -> None:
    keys = list(upload.subjects.exclude(patient=None).values_list("patient__key", flat=True))
    for some in list(chunks(keys)) or [[]]:
        audit.record(by, "changed", what, some, upload=upload.pk)


def _with_copies(uploads: QuerySet[Upload]) -> list[Upload]:
    """A file's later arrivals added nothing and stand only on the first, so they are undone with it."""
    undoable = Upload.objects.filter(
        state__in=[State.READ, State.PENDING, State.DATES, State.LOOSE], spool=""
    )
    chosen = undoable.filter(pk__in=uploads.values("pk"))
    sources = Source.objects.filter(upload=OuterRef("pk"))
    versions = Version.objects.filter(upload=OuterRef("pk"), undone=False)
    notes = Measurement.objects.filter(upload=OuterRef("pk"))
    with_tests = chosen.filter(Exists(sources) | Exists(versions) | Exists(notes))
    return list(undoable.filter(Q(pk__in=chosen) | Q(original__in=with_tests.values("original"))))


def undo(uploads: QuerySet, by: User | None) -> int:
    """Take files' tests off the records, and count the files. A few are done at once, more by a worker."""
    with filing_lock():
        chosen = _with_copies(uploads)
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


def _withdraw(upload: Upload) -> None:
    """Withdraw the upload's versions, a short transaction at a time, unless it is put back meanwhile."""
    mine = Version.objects.filter(upload=upload.pk)
    exam_ids = set(Source.objects.filter(upload=upload.pk).values_list("exam", flat=True))
    exam_ids |= {pk for pk in mine.values_list("exam", flat=True) if pk}
    for ids in list(chunks(sorted(exam_ids), AT_ONCE)) or [[]]:
        with filing_lock():
            if not Upload.objects.filter(pk=upload.pk, state=State.UNDOING).exists():
                return
            stored = settling.stored_versions(list(Exam.objects.filter(pk__in=ids)))
            leaving = [version for version in stored if version.upload == upload.pk]
            settling.settle(leaving=leaving, bulk=len(exam_ids) > AT_ONCE)
            mine.filter(exam=None, undone=False).update(undone=True)
            table_notes.withdraw(upload.pk)


def _in_use(ids: Sequence[int]) -> set[int]:
    """Patients with anything that reading their files again would not bring back."""
    by_hand = Q(richness=Richness.TRANSCRIBED) | ~Q(excluded="")
    standing = Q(key=PLACED) | Q(key__startswith=PAGE) | ~Q(upload__state__in=[State.UNDOING, State.UNDONE])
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
        path = field if model._meta.get_field(field).related_model is Patient else f"{field}__patient"
        found.append(model._base_manager.filter(**{f"{path}__in": ids}).values_list(path))
    return {pk for rows in found for (pk,) in rows}


def _take_back_details(subject: Subject) -> None:
    """Empty what the record took from this file alone, unless its tests need it or it has changed."""
    patient = subject.owner
    others = patient.subjects.exclude(upload__state__in=[State.UNDOING, State.UNDONE])
    names = []
    for name in subject.taught:
        value = getattr(subject, name)
        if other := others.filter(**{name: value}).first():
            others.filter(pk=other.pk).update(taught=[*other.taught, name])
        elif getattr(patient, name) == value:
            names.append(name)
    if Exam.objects.filter(eye__patient=patient).needing_a_birth_date().exists():
        names = [name for name in names if name != "birth_date"]
    for name in names:
        setattr(patient, name, getattr(Patient(), name))
    if names:
        patients.save(patient, subject.upload.job.requested_by if subject.upload.job else None, names)
    Subject.objects.filter(pk=subject.pk).update(taught=[])


def _tidy_up(upload: Upload) -> None:
    """A wrong file must leave no wrong id, detail or empty record behind, to hold back the right one."""
    made = Subject.objects.filter(made_patient=True, patient__in=upload.subjects.values("patient"))
    for ids in chunks(sorted(set(made.values_list("patient", flat=True))), 25):
        with filing_lock():
            empty = set(ids) - _in_use(ids)
            # What the file says of them is kept, so that an erasure can find it.
            Subject.objects.filter(patient__in=empty).update(patient=None, state=Subject.State.UNUSED)
            Patient.objects.filter(pk__in=empty).delete()
    teaching = upload.subjects.exclude(taught=[]).filter(patient__isnull=False, patient__merged_into=None)
    for pk in list(teaching.values_list("pk", flat=True)):
        with filing_lock():
            if subject := teaching.filter(pk=pk).first():
                _take_back_details(subject)
    for subject in upload.subjects.filter(made_patient=False).exclude(made_identifier=None):
        with filing_lock():
            if not Source.objects.filter(identifier=subject.made_identifier_id).exists():
                Identifier.objects.filter(pk=subject.made_identifier_id or 0).delete()


def run(job: Job) -> None:
    undoing = Upload.objects.filter(job=job, state=State.UNDOING)
    uploads = list(undoing)
    for number, upload in enumerate(uploads):
        _withdraw(upload)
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
    """Put an undone upload's versions on the records again, but for those that a person took off."""
    every = list(Version.objects.filter(upload=upload_id, undone=True).values_list("pk", flat=True))
    for ids in chunks(every, AT_ONCE):
        with filing_lock():
            if Upload.objects.filter(pk=upload_id, state=State.PENDING).exists():
                some = Version.objects.filter(pk__in=ids)
                some.update(undone=False)
                settling.settle(list(corrections.may_return(some)), bulk=len(every) > AT_ONCE)


def return_strays(job: Job) -> None:
    """Give their owners the tests that release 0.1.0 left on the other patient when it reversed a merge."""
    with filing_lock():
        strays = Version.objects.filter(pk__in=job.params["versions"])
        keys = set(strays.values_list("eye__patient__key", flat=True))
        ownership.rehouse(ownership.refreshed(list(strays)))
        keys |= set(strays.values_list("eye__patient__key", flat=True))
        audit.record(None, "changed", "tests returned after a reversed merge", keys)
