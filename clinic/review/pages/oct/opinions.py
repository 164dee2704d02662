"""The network's line on the patient's overview. It informs, and takes no side."""

from django.urls import reverse

from clinic.analysis import model_reports
from clinic.records.models import Eye
from clinic.review.opinions import Opinion
from ml.models.rnfl_progression import RnflProgression
from ml.verdict.analysis import EyeAnalysis


def of_network(eye: Eye, analysis: EyeAnalysis) -> list[Opinion]:
    if not (series := analysis.oct.latest) or len(series.scans) < 2:
        return []
    report = model_reports.report(eye, RnflProgression.name, explanations=False)
    if not (newest := report.by_exam.get(series.scans[-1].key or 0)):
        return []
    score = newest.score
    found = (
        f"Cannot tell. {score.reason}"
        if score.probability is None
        else f"The latest scan scores {score.probability:.2f} of 1 against the baseline."
    )
    text = " ".join(filter(None, [found, *score.cautions, report.showing.warning, *report.showing.notes]))
    return [Opinion(report.model.title, text, url=reverse("review:oct_report", args=[eye.pk]))]
