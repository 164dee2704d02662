"""A research export that a worker prepares and its requester downloads."""

from collections.abc import Iterator

from django.db import transaction

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from clinic.reports import research
from clinic.reports.models import ResearchExport, ResearchPart

JOB = "research export"
PARTS_A_CHUNK = 200


def start(by: User) -> ResearchExport:
    """Each person has at most one under way."""
    points, newest_exam = research.extent()
    with transaction.atomic():
        User.objects.select_for_update().get(pk=by.pk)
        running = ResearchExport.objects.filter(job__requested_by=by, job__status__in=Job.UNFINISHED).first()
        return running or ResearchExport.objects.create(
            job=queueing.enqueue(JOB, by=by), points=points, newest_exam=newest_exam
        )


def run(job: Job) -> None:
    """A second attempt goes on where the first stopped."""
    if not (export := ResearchExport.objects.filter(job=job).first()):
        raise queueing.PermanentError("This export has expired. Make a new one.")
    done = set(export.parts.values_list("code", flat=True))
    for parts, share in research.batches(export.points, export.newest_exam, done):
        with transaction.atomic():
            rows = (ResearchPart(export=export, **vars(part)) for part in parts)
            ResearchPart.objects.bulk_create(rows, ignore_conflicts=True)
            if keys := [part.patient.key for part in parts if part.tests]:
                audit.record(job.requested_by, "exported", "research export", keys, export=export.pk)
            running.report(job, share)


def chunks(export: ResearchExport) -> Iterator[str]:
    yield research.header_of(export.points)
    parts, after = export.parts.order_by("code").values_list("code", "lines"), ""
    while some := list(parts.filter(code__gt=after)[:PARTS_A_CHUNK]):
        after = some[-1][0]
        yield "".join(lines for _, lines in some)
