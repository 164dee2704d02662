"""A research export that a worker prepares and its requester downloads."""

import tempfile
from collections.abc import Collection, Iterator
from typing import IO, Any

from django.db import transaction

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from clinic.reports import research, research_archive, research_tables
from clinic.reports.models import ResearchExport, ResearchPart
from clinic.review.service.filters import Filters

JOB = "research export"
PARTS_A_CHUNK = 200


def planned(filters: Filters, *, linked: bool) -> ResearchExport:
    """An unsaved export of that cohort: the linked tables, or else the one exam table."""
    points, newest_exam = research.extent()
    about = research_archive.about(filters)
    return ResearchExport(
        query=filters.query, linked=linked, about=about, points=points, newest_exam=newest_exam
    )


def start(by: User, export: ResearchExport) -> bool:
    """Queue a planned export. False if this person has one under way already."""
    with transaction.atomic():
        User.objects.select_for_update().get(pk=by.pk)
        if ResearchExport.objects.filter(job__requested_by=by, job__status__in=Job.UNFINISHED).exists():
            return False
        export.job = queueing.enqueue(JOB, by=by)
        export.save()
        return True


def batches(
    export: ResearchExport, done: Collection[str] = ()
) -> Iterator[tuple[list[research.Part], float]]:
    """The parts of the patients whose codes are not among `done`, with the share done so far."""
    filters = Filters(export.query)
    for codes, share in research.coded(filters, done):
        if export.linked:
            yield research_tables.parts_of(codes, filters), share
        else:
            yield research.parts_of(codes, export.points, export.newest_exam), share


def run(job: Job) -> None:
    """A second attempt goes on where the first stopped."""
    if not (export := ResearchExport.objects.filter(job=job).first()):
        raise queueing.PermanentError("This export has expired. Make a new one.")
    done = set(export.parts.values_list("code", flat=True))
    for parts, share in batches(export, done):
        with transaction.atomic():
            rows = (ResearchPart(export=export, **vars(part)) for part in parts)
            ResearchPart.objects.bulk_create(rows, ignore_conflicts=True)
            if keys := [part.patient.key for part in parts if part.lines or part.tables]:
                audit.record(job.requested_by, "exported", "research export", keys, export=export.pk)
            running.report(job, share)


def _stored(export: ResearchExport, column: str) -> Iterator[Any]:
    """That column of each part, in short reads."""
    parts, after = export.parts.order_by("code").values_list("code", column), ""
    while some := list(parts.filter(code__gt=after)[:PARTS_A_CHUNK]):
        after = some[-1][0]
        yield from (value for _, value in some)


def table(export: ResearchExport) -> Iterator[str]:
    yield research.header_of(export.points)
    yield from _stored(export, "lines")


def archive(export: ResearchExport) -> IO[bytes]:
    """The ZIP, in a file that goes when it is closed."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    research_archive.write(file, _stored(export, "tables"), export.about)
    file.seek(0)
    return file
