"""Simulated exports, and short ways to look at what they became."""

import datetime as dt
import io
import zipfile
from dataclasses import replace

from clinic.demo.samples import opv, pdf
from clinic.intake import batches, outcomes
from clinic.jobs import running
from clinic.jobs.models import Job
from clinic.readers.contents import Identity, Reading
from clinic.readers.exam_table import write_exam_table
from clinic.records.models import Exam, Patient
from ml.simulation.fields import simulate_fields

ANA = Identity(
    patient_id="00123", issuer="MRN", family_name="Ruiz", given_name="Ana", birth_date=dt.date(1950, 3, 14)
)
BEN = Identity(
    patient_id="00456", issuer="MRN", family_name="Okoye", given_name="Ben", birth_date=dt.date(1961, 7, 22)
)


def fields(count=1, *, seed=1, eye="OD", course="stable", who=ANA, pattern="24-2"):
    dates = [dt.date(2015 + n, 5, 20) for n in range(count)]
    age = (dates[0] - who.birth_date).days / 365.25
    return list(simulate_fields(course, eye=eye, dates=dates, age=age, seed=seed, pattern=pattern))


def dicom(field, who=ANA, **changes):
    return opv.write_opv(replace(who, **changes), field)


def report(field, who=ANA):
    return pdf.write_report(who, field)


def table(*people):
    """From (id or identity, fields) pairs. A bare id has no birth date."""
    return write_exam_table(
        Reading(Identity(patient_id=who) if isinstance(who, str) else who, field)
        for who, series in people
        for field in series
    )


def zipped(**members):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def image(size=(300, 260), colour="maroon", marks=(), kind="PNG"):
    from PIL import Image

    picture = Image.new("RGB", size, colour)
    for box, fill in marks:
        picture.paste(fill, box)
    picture.save(out := io.BytesIO(), kind)
    return out.getvalue()


def intake_work():
    """Runs intake's own jobs, and leaves the analyses queued."""
    Job.objects.filter(eye__isnull=False).update(due_at=dt.datetime(2999, 1, 1, tzinfo=dt.UTC))
    mine = Job.objects.filter(status="queued", eye=None).order_by("pk")
    while job := mine.first():
        assert job.attempts == 0, job.message
        assert running.run_next(job.queue)
        Job.objects.filter(eye__isnull=False).update(due_at=dt.datetime(2999, 1, 1, tzinfo=dt.UTC))


def send(*files, **options):
    """Imports the files as one batch, and returns it."""
    batch = batches.receive([(f"file{n}", data) for n, data in enumerate(files)], **options)
    intake_work()
    return batch


def states(batch):
    return [outcome.state for outcome in outcomes.of_batch(batch)]


def patient(who=ANA):
    return Patient.objects.filter(identifiers__value=who.patient_id).distinct().get()


def exams(who=ANA):
    return list(Exam.objects.filter(eye__patient=patient(who)).select_related("eye__patient"))


def snapshot():
    """What is on whose record, apart from row ids."""
    return sorted(
        (str(e.eye.patient), e.eye.side, e.date, e.fingerprint, bytes(e.payload), e.flags, e.excluded)
        for e in Exam.objects.select_related("eye__patient")
    )
