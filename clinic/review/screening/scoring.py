"""The worker's side: an eye's stored screening result, alone or hundreds at once."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from django.db import transaction
from django.db.models import F, QuerySet

from clinic.analysis import jobs, results
from clinic.analysis.models import Job, Result
from clinic.records.models import Exam, Eye, Measurement
from clinic.records.values import value_of
from clinic.review.models import DayScore
from ml import codec
from ml.oct.screening import METHOD_VERSION

if TYPE_CHECKING:
    from ml.oct.screening_eyes import EyeScreening

KIND, MANY = "screening", "screening-many"
TOPCON: dict[str, Any] = {"kind__in": ["rnfl", "macula"], "label": "Topcon"}
MANY_FROM = 20  # eyes
applies = results.with_exams(**TOPCON)


def version() -> str:
    return METHOD_VERSION


def current_scores() -> QuerySet:
    return DayScore.objects.filter(method_version=version(), revision=F("eye__revision"))


def _screen(eyes: Sequence[Eye]) -> list["EyeScreening"]:
    from ml.oct.screening_eyes import EyeScreening, screen, visits

    by_id, exams = {eye.pk: eye for eye in eyes}, defaultdict(list)
    for exam in Exam.objects.filter(eye__in=by_id, **TOPCON):
        exam.eye = by_id[exam.eye_id]
        exams[exam.eye_id].append(value_of(exam))
    typed = Measurement.objects.filter(eye__in=by_id, kind__in=["axial_length", "refraction"])
    latest = {(eye, kind): value for eye, kind, value in typed.values_list("eye", "kind", "value")}
    days = {pk: visits(exams[pk]) for pk in by_id}
    for pk, own in days.items():
        for visit in own:
            visit.axial_length_mm, visit.refraction_d = (
                latest.get((pk, "axial_length")),
                latest.get((pk, "refraction")),
            )
    found = iter(screen([visit for own in days.values() for visit in own]))
    return [EyeScreening(tuple(islice(found, len(own)))) for own in days.values()]


def _inputs(value: "EyeScreening") -> list[int]:
    return [key for visit in value.visits for key in visit.keys]


def compute(eye: Eye) -> results.Computed:
    [value] = _screen([eye])
    return results.Computed(value, _inputs(value))


def _copy_scores(stored: Sequence[tuple[Result, "EyeScreening"]]) -> None:
    from clinic.analysis.screening import remarks

    DayScore.objects.filter(eye__in=[result.eye_id for result, _ in stored]).delete()
    DayScore.objects.bulk_create(
        DayScore(
            eye_id=result.eye_id,
            revision=result.revision,
            method_version=result.method_version,
            date=visit.date,
            score=visit.scores[0],
            score_2=visit.scores[1],
            score_3=visit.scores[2],
            remarks=remarks(visit),
        )
        for result, value in stored
        for visit in value.visits
    )


def on_result(result: Result, value: Any) -> None:
    if result.kind == KIND:
        _copy_scores([(result, value)])


def on_change(eye_ids: Sequence[int], bulk: bool) -> None:
    """A health check's list must not wait for thousands of single jobs, which then find their work done."""
    if len(eye_ids) >= MANY_FROM and Exam.objects.filter(eye__in=eye_ids, **TOPCON).exists():
        jobs.enqueue(MANY, eyes=list(eye_ids))


def run_many(job: Job) -> None:
    wanted = Eye.objects.filter(pk__in=job.params["eyes"])
    done = results.current(KIND).filter(eye__in=job.params["eyes"]).values("eye")
    eyes = list(applies(wanted).exclude(pk__in=done).select_related("patient"))
    made = [
        (
            Result(
                eye=eye,
                kind=KIND,
                revision=eye.revision,
                method_version=version(),
                inputs=_inputs(value),
                payload=codec.compress(value),
            ),
            value,
        )
        for eye, value in zip(eyes, _screen(eyes), strict=True)
    ]
    with transaction.atomic():
        # An eye that changed meanwhile has queued its own job.
        revisions = dict(wanted.select_for_update().order_by("pk").values_list("pk", "revision"))
        made = [(result, value) for result, value in made if revisions.get(result.eye_id) == result.revision]
        Result.objects.bulk_create([result for result, _ in made], ignore_conflicts=True)
        _copy_scores(made)
