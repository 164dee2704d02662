"""A large health check's list straight from its files.

Making thousands of records takes many times longer than reading and scoring their scans, and nobody should
wait for that. This list is dropped once the records can give it.
"""

import datetime as dt
from dataclasses import dataclass
from functools import partial

from django.utils import timezone

from clinic.analysis import jobs
from clinic.analysis.models import Job
from clinic.intake.models import Batch, Upload
from clinic.records import originals
from clinic.review.models import EarlyList
from clinic.review.screening import scoring
from clinic.review.screening.referrals import EyeLine, Named, Person
from ml import codec

JOB = "screening-early-list"


@dataclass(frozen=True)
class Listed:
    people: list[Person]
    faults: list[str]


def stored(batch: Batch) -> Listed | None:
    row = EarlyList.objects.filter(batch=batch).first()
    return row and codec.decompress(row.payload, Listed)


def run(job: Job) -> None:
    from clinic.analysis.screening import person_key, remarks, screen_files

    batch = Batch.objects.filter(pk=job.params["batch"]).first()
    if not batch or batch.finished:
        return
    uploads = list(batch.uploads.select_related("original"))
    if any(upload.spool for upload in uploads):  # intake unpacks an archive before anything else
        later = timezone.now() + dt.timedelta(seconds=1)
        jobs.enqueue_all([Job(kind=JOB, queue=job.queue, params=job.params, due_at=later)])
        return
    files = [upload for upload in uploads if upload.original and upload.state != Upload.State.UNPACKED]
    scored, faults = screen_files((file.name, partial(originals.read, file.original)) for file in files)
    faults += [(u.name, u.message) for u in uploads if not u.original and u.state == Upload.State.REFUSED]
    people: dict[tuple, Person] = {}
    for _, who, side, result in sorted(scored, key=lambda one: one.result.date):
        # Without an id, nothing says that two scans are one person's.
        key = person_key(who) if who.patient_id else (len(people),)
        named = Named(who.patient_id, who.family_name, who.given_name, who.birth_date)
        person = people.setdefault(key, Person(len(people), patient=named))
        person.eyes[side] = EyeLine(0, result.date, result.scores, remarks(result))
    if people:
        listed = Listed(
            sorted(people.values(), key=Person.decide), [f"{name}: {why}" for name, why in faults]
        )
        values = {"original": files[0].original, "payload": codec.compress(listed)}
        EarlyList.objects.update_or_create(batch=batch, defaults=values)


def tidy() -> None:
    lists = list(EarlyList.objects.defer("payload").select_related("batch"))
    if lists and not Job.objects.filter(kind=scoring.MANY, status__in=jobs.UNFINISHED).exists():
        EarlyList.objects.filter(pk__in=[one.pk for one in lists if one.batch.finished]).delete()
