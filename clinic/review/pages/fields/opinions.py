"""The six classifiers' answers, for the report and the overview."""

from typing import Any

from django.urls import reverse

from clinic.analysis import model_reports
from clinic.records.models import Eye
from clinic.review.opinions import Opinion
from ml.models.field_classifiers import BASELINE, THRESHOLD, TITLES, FieldClassifiers
from ml.verdict.analysis import EyeAnalysis


def opinions_of(eye: Eye) -> dict[str, Any]:
    report = model_reports.report(eye, FieldClassifiers.name)
    explanation = report.latest and report.latest.explanation
    scores = zip(TITLES.values(), explanation["scores"].tolist(), strict=True) if explanation else ()
    auc = {figure.method: figure for figure in report.showing.figures if figure.measure == "AUC"}
    answers = [
        {"title": title, "score": score, "worsening": score >= THRESHOLD, "auc": auc.get(title)}
        for title, score in scores
    ]
    return {
        "report": report,
        "answers": answers,
        "worsening": sum(bool(answer["worsening"]) for answer in answers),
        "baseline_auc": auc.get(BASELINE),
    }


def for_overview(eye: Eye, analysis: EyeAnalysis) -> list[Opinion]:
    series = analysis.fields.main
    if series is None or series.vote is None or not (found := opinions_of(eye))["answers"]:
        return []
    count = found["worsening"]
    text, url = f"{count} of 6 classifiers see worsening.", reverse("review:field_report", args=[eye.pk])
    return [Opinion("Field classifiers", text, None if count == 3 else count > 3, url)]
