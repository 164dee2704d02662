"""The cohort summary: made by a worker from the eyes' stored results, and redone when they have changed."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Count, Max, QuerySet, Sum

from clinic.analysis import progression, results
from clinic.analysis.models import Result
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from clinic.records.models import Eye
from clinic.records.revisions import chunks
from clinic.review.models import CohortDot, CohortSummary
from clinic.review.service.filters import Filters
from ml import codec
from ml.fields.analysis import FieldAnalysis
from ml.fields.cohort import VERSION, summarise

KIND = "cohort"
KEPT = 20  # summaries of filtered cohorts, beside the whole clinic's


@dataclass(frozen=True)
class _FieldsOnly:
    """The part of an eye's result that is read here; the decoder skips the rest."""

    fields: FieldAnalysis


def _results(filters: Filters) -> QuerySet[Result]:
    current = results.current(progression.KIND)
    return current.filter(eye__in=filters.eyes().values("eye")) if filters.narrows else current


def _stamp(chosen: QuerySet[Result]) -> str:
    """Results are never changed, so any that joins or leaves moves the count, or the ids' top or sum."""
    return "{count}:{last}:{sum}".format(**chosen.aggregate(count=Count("pk"), last=Max("pk"), sum=Sum("pk")))


def standing(filters: Filters) -> tuple[CohortSummary | None, Job | None]:
    """The newest summary and, if that is out of date, the job that is to replace it or has failed to."""
    stamp, query = _stamp(_results(filters)), filters.query
    summary = CohortSummary.objects.filter(version=VERSION, query=query).order_by("pk").last()
    if summary and summary.stamp == stamp:
        return summary, None
    job = Job.objects.filter(kind=KIND, params__query=query).order_by("pk").last()
    failed_on_these = job and job.status == Job.Status.FAILED and job.params.get("stamp") == stamp
    if job and (job.status in Job.UNFINISHED or failed_on_these):
        return summary, job
    return summary, queueing.enqueue(KIND, stamp=stamp, query=query)


def _analyses(job: Job, chosen: QuerySet[Result]) -> Iterator[tuple[int, FieldAnalysis]]:
    ids = list(chosen.order_by("pk").values_list("pk", flat=True))
    done = 0
    for chunk in chunks(ids):
        for result in Result.objects.filter(pk__in=chunk).order_by("pk"):
            yield result.eye_id, results.value_of(result, _FieldsOnly).fields
        done += len(chunk)
        running.report(job, done / len(ids), f"{done} of {len(ids)} eyes")


def run(job: Job) -> None:
    query = job.params.get("query", "")
    chosen = _results(Filters(query))
    stamp = _stamp(chosen)
    if CohortSummary.objects.filter(version=VERSION, query=query, stamp=stamp).exists():
        return
    cohort, dots = summarise(_analyses(job, chosen))
    with transaction.atomic():
        CohortSummary.objects.filter(query=query).delete()
        oldest = CohortSummary.objects.exclude(query="").order_by("-pk").values_list("pk", flat=True)[KEPT:]
        CohortSummary.objects.filter(pk__in=list(oldest)).delete()
        summary = CohortSummary.objects.create(
            version=VERSION, query=query, stamp=stamp, payload=codec.encode(cohort)
        )
        not_erased = set(Eye.objects.values_list("pk", flat=True))
        CohortDot.objects.bulk_create(
            (
                CohortDot(summary=summary, eye_id=dot.key, vote=dot.vote, x=dot.x, y=dot.y)
                for dot in dots
                if dot.key in not_erased
            ),
            batch_size=1000,
        )
