"""The cohort summary: made by a worker from the eyes' stored results, and redone when they have changed."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Count, Max

from clinic.analysis import progression, results
from clinic.analysis.models import Result
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from clinic.records.models import Eye
from clinic.records.revisions import chunks
from clinic.review.models import CohortDot, CohortSummary
from ml import codec
from ml.fields.analysis import FieldAnalysis
from ml.fields.cohort import VERSION, summarise

KIND = "cohort"


@dataclass(frozen=True)
class _FieldsOnly:
    """The part of an eye's result that is read here; the decoder skips the rest."""

    fields: FieldAnalysis


def _stamp() -> str:
    """A name for today's results. Any new, outdated or erased one moves their count or highest id."""
    return "{count}:{last}".format(
        **results.current(progression.KIND).aggregate(count=Count("pk"), last=Max("pk"))
    )


def standing() -> tuple[CohortSummary | None, Job | None]:
    """The newest summary and, if that is out of date, the job that is to replace it or has failed to."""
    stamp = _stamp()
    summary = CohortSummary.objects.filter(version=VERSION).order_by("pk").last()
    if summary and summary.stamp == stamp:
        return summary, None
    job = Job.objects.filter(kind=KIND).order_by("pk").last()
    failed_on_these = job and job.status == Job.Status.FAILED and job.params.get("stamp") == stamp
    if job and (job.status in Job.UNFINISHED or failed_on_these):
        return summary, job
    return summary, queueing.enqueue(KIND, stamp=stamp)


def _analyses(job: Job) -> Iterator[tuple[int, FieldAnalysis]]:
    ids = list(results.current(progression.KIND).order_by("pk").values_list("pk", flat=True))
    done = 0
    for chunk in chunks(ids):
        for result in Result.objects.filter(pk__in=chunk).order_by("pk"):
            yield result.eye_id, results.value_of(result, _FieldsOnly).fields
        done += len(chunk)
        running.report(job, done / len(ids), f"{done} of {len(ids)} eyes")


def run(job: Job) -> None:
    stamp = _stamp()
    if CohortSummary.objects.filter(version=VERSION, stamp=stamp).exists():
        return
    cohort, dots = summarise(_analyses(job))
    with transaction.atomic():
        CohortSummary.objects.all().delete()
        summary = CohortSummary.objects.create(version=VERSION, stamp=stamp, payload=codec.encode(cohort))
        not_erased = set(Eye.objects.values_list("pk", flat=True))
        CohortDot.objects.bulk_create(
            (
                CohortDot(summary=summary, eye_id=dot.key, vote=dot.vote, x=dot.x, y=dot.y)
                for dot in dots
                if dot.key in not_erased
            ),
            batch_size=1000,
        )
