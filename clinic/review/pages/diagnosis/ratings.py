"""Clinicians' ratings of the map network's heatmaps."""

from django.db import transaction
from django.db.models import Count

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.analysis import model_reports
from clinic.records.editing import Conflict
from clinic.records.models import Exam
from clinic.review.models import HeatmapRating

MODEL = "oct-maps"


def rate(exam: Exam, by: User, agreement: str, *, version: str, digest: str) -> None:
    """Store a rating of the heatmap that `version` and `digest` name, which must still be the current one."""
    report = model_reports.report(exam.eye, MODEL)
    shown = {s.digest for s in report.scores if s.explanation and exam.pk in (s.key, *s.others)}
    if report.version.label != version or digest not in shown:
        raise Conflict("This heatmap has been replaced meanwhile, so your rating was not stored.")
    with transaction.atomic():
        HeatmapRating.objects.update_or_create(
            exam=exam, by=by, version=version, defaults={"digest": digest, "agreement": agreement}
        )
        audit.record(by, "changed", "heatmap rated", [exam.eye.patient.key], exam=exam.pk)


def own_ratings(by: User, version: str, digest: str) -> dict[int, str]:
    return dict(
        HeatmapRating.objects.filter(by=by, version=version, digest=digest).values_list("exam", "agreement")
    )


def tally(version: str, *, simulated: bool) -> dict[str, int]:
    """All clinicians' ratings of this version. Simulated and real patients are never counted together."""
    ratings = HeatmapRating.objects.filter(version=version, exam__eye__patient__simulated=simulated)
    counts = dict(ratings.values_list("agreement").annotate(Count("pk")))
    return (
        {agreement: counts.get(agreement, 0) for agreement in HeatmapRating.Agreement.values}
        if counts
        else {}
    )
