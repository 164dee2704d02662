"""Report pages that were read but need a person: holding them, and filing what the person confirms.

Such a page is a held `Subject` with a `Draft`. It is on no record and in no analysis until it is confirmed.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from django.db.models import QuerySet

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.intake import claims, decisions, erased, names
from clinic.intake.claims import Claim
from clinic.intake.matching import Register, identity_of
from clinic.intake.models import PAGE, PLACED, Draft, Subject, Upload
from clinic.readers.contents import Richness
from clinic.readers.printouts.report import Report, Texts
from clinic.records import corrections
from clinic.records.corrections import Cannot
from clinic.records.filing import Filing, file_exams
from clinic.records.locks import filing_lock
from clinic.records.models import Exam, Patient
from ml import codec
from ml.verdict.wording import count_of

State = Subject.State


def waiting() -> QuerySet:
    return decisions.held().filter(draft__isnull=False).order_by("pk")


def report_of(subject: Subject) -> Report:
    return codec.decode(Draft.objects.values_list("report", flat=True).get(subject=subject), Report)


def _documents(upload: Upload) -> QuerySet:
    return Exam.objects.filter(sources__original=upload.file, kind="document")


def known_patient(subject: Subject, report: Report) -> Patient | None:
    """Whose the page is by more than a picture of a name: by its text, or as a person placed its file."""
    if report.identity_in_text and not _documents(subject.upload).exists():
        match = Register([subject.identity]).match(subject.identity)
        return match.records[0].patient if match.verdict == "known" else None
    if report.row and not report.identity_in_text:
        return None  # the other pages of a fax may be other people's
    owners = {document.eye.patient for document in _documents(subject.upload).select_related("eye__patient")}
    return owners.pop() if len(owners) == 1 else None


def is_waiting(subject: Subject) -> bool:
    return decisions.is_held(subject) and Draft.objects.filter(subject=subject).exists()


def _reason(report: Report) -> str:
    doubts = sum(len(part.doubts) for part in report.parts)
    asked = [] if report.identity_in_text else ["whose it is"]
    asked += [count_of(doubts, "doubtful value")] if doubts else []
    where = f"Page {report.page}, a {report.title}," if report.row else f"A {report.title}"
    return f"{where} was read. Confirm {' and '.join(asked)}."


def _repeats_its_document(subject: Subject, report: Report, patient: Patient) -> bool:
    """True if a person placed this page with the eyes and date that were read, and nothing is in doubt."""
    who, placed = report.identity, set(_documents(subject.upload).values_list("eye__side", "date"))
    if any(part.needs_person for part in report.parts) or names.conflict(who, identity_of(patient)):
        return False
    read = {(part.texts["eye"], dt.date.fromisoformat(part.texts["date"])) for part in report.parts}
    ids = patient.identifiers.values_list("value", flat=True)
    by_hand = Subject.objects.filter(upload__original=subject.upload.file, key=PLACED, by_hand=True).exists()
    return (
        by_hand
        and read == placed
        and who.birth_date in (None, patient.birth_date)
        and who.patient_id in ("", *ids)
    )


def _hold(upload: Upload, report: Report, typed_for: Patient | None) -> None:
    """`typed_for` is the patient for whom a person has already typed this page in."""
    page = f"{PAGE}{report.page} of "
    key = f"{page}{upload.file.pk}"
    own = upload.subjects.filter(key__startswith=page)  # an erasure may have replaced the file
    # An undone file that is put back has its confirmed tests again.
    own.filter(state=State.DECIDED).update(state=State.FILED)
    if own.exists():
        return
    subject = claims.subject_of(upload, claims.tidy(report.identity), rows=[report.row] if report.row else [])
    subject.key, subject.tests = key, len(report.parts)
    earlier = Subject.objects.filter(key=key, upload__state=Upload.State.READ).order_by("pk").last()
    fate = earlier.state if earlier else None
    if owner := earlier.patient if earlier and fate == State.FILED else typed_for:
        subject.state, subject.patient = State.FILED, owner
        subject.save()
        return
    subject.state = State.DISCARDED if fate == State.DISCARDED else State.HELD
    subject.reason = _reason(report)
    if erased.among([Claim(upload, subject.identity, Richness.SUMMARY)]):
        subject.reason = erased.REASON
    subject.preview = [
        [part.texts["date"], part.texts["eye"], part.kind] for part in report.parts if part.texts["date"]
    ]
    subject.save()
    Draft.objects.create(subject=subject, report=codec.encode(replace(report, jpeg=b"")), jpeg=report.jpeg)
    subject.candidates.set(_documents(upload).values_list("eye__patient", flat=True))
    patient = known_patient(subject, report)
    if patient and subject.state == State.HELD and _repeats_its_document(subject, report, patient):
        _file(subject, report, patient, [part.sure_texts for part in report.parts], None)


def hold(upload: Upload, reports: Sequence[Report]) -> None:
    """Asks a person about each page, once however often its file is read or arrives."""
    with filing_lock():
        typed = Exam.objects.filter(sources__original=upload.file, richness=Richness.TRANSCRIBED)
        first = typed.exclude(kind="picture").first() if len(reports) == 1 and not reports[0].row else None
        for report in reports:
            _hold(upload, report, first.eye.patient if first else None)


def _file(
    subject: Subject, report: Report, patient: Patient, texts: Sequence[Texts], by: User | None
) -> None:
    from clinic.readers.printouts import checks

    upload, eyes = subject.upload, corrections.eyes_of(patient)
    exams = [
        replace(exam, age=None) if patient.birth_date else exam
        for part, own in zip(report.parts, texts, strict=True)
        for exam in checks.exams(part, own, dt.date.fromisoformat(own["date"]))
    ]
    if patient.birth_date and any(exam.date < patient.birth_date for exam in exams):
        raise Cannot("That date is before the patient was born.")
    origin = Richness.SUMMARY, upload.file, report.row, upload.pk
    filed = file_exams([Filing(eyes[exam.eye], exam, *origin) for exam in exams], by_hand=True)
    copies = Subject.objects.filter(key=subject.key, state=State.HELD)
    Draft.objects.filter(subject__in=copies).delete()
    copies.update(state=State.FILED, patient=patient, by_hand=True, reason="")
    new = sum(one.new for one, exam in zip(filed, exams, strict=True) if exam.kind != "picture")
    Subject.objects.filter(pk=subject.pk).update(new=new)
    changed = [
        name
        for part, own in zip(report.parts, texts, strict=True)
        for name in own
        if own[name] != part.texts[name]
    ]
    audit.record(by, "changed", "report confirmed", [patient.key], upload=upload.pk, corrected=changed)


def _still_waiting(subject: Subject) -> None:
    if not is_waiting(subject):
        raise Cannot("Someone has already dealt with this page.")


def confirm(subject: Subject, patient: Patient | None, texts: Sequence[Texts], by: User | None) -> Patient:
    """Files the page's tests with these values. No patient means a new one, as the page names them."""
    with filing_lock():
        _still_waiting(subject)
        report = report_of(subject)
        if not patient:
            Subject.objects.filter(pk=subject.pk).update(made_patient=True)
        patient = corrections.living(patient) if patient else decisions.add_patient(subject.identity, by)
        _file(subject, report, patient, texts, by)
    return patient


def may_become_document(subject: Subject) -> bool:
    """Whether the page may be kept as a document.

    Only a whole file can be placed, so it must hold nothing else.
    """
    return subject.upload.subjects.count() == 1


def keep_as_document(subject: Subject, by: User | None) -> None:
    """Drops what was read, and leaves the file to be placed and typed in like any unread one."""
    with filing_lock():
        _still_waiting(subject)
        if not may_become_document(subject):
            raise Cannot("This file holds more than this page, so it cannot be placed whole.")
        copies, report = list(Subject.objects.filter(key=subject.key, state=State.HELD)), report_of(subject)
        first = report.parts[0].texts
        eye = first["eye"] if len(report.parts) == 1 else "both"
        loose = {
            "kind": "document",
            "title": report.title,
            "advice": "",
            "shows": None,
            "eye": eye,
            "date": first["date"],
        }
        Draft.objects.filter(subject__in=copies).delete()
        Subject.objects.filter(pk__in=[one.pk for one in copies]).update(state=State.UNUSED, reason="")
        Upload.objects.filter(pk__in=[one.upload_id for one in copies]).update(
            state=Upload.State.LOOSE, loose=loose
        )
        audit.record(by, "changed", "report kept as a document", upload=subject.upload_id)
