"""The assessment's findings as pages list them, each with the page that deals with it."""

from collections.abc import Collection
from dataclasses import dataclass

from django.urls import reverse

from clinic.review.summary import PatientSummary
from ml.assessment.results import VERDICT_CODES, Finding

TO_CHECK = ("other_eye", "supranormal", "doubtful_test", "rim_artefact", "cloverleaf")


@dataclass(frozen=True)
class ShownFinding:
    finding: Finding
    url: str
    spelled_out: bool  # its sentence and advice show without a click

    @property
    def sentence(self) -> str:
        """Its text, unless that is the verdict's reason, which stands with the eye."""
        return "" if self.finding.code in VERDICT_CODES else self.finding.text


def _url(summary: PatientSummary, finding: Finding) -> str:
    if not finding.tests:
        return ""
    if finding.code in TO_CHECK:
        return reverse("intake:correct", args=[finding.tests[0]])
    tests = (test for eye in summary.eyes for test in eye.tests if test.exam.pk == finding.tests[0])
    return next((test.url for test in tests), "")


def shown_findings(summary: PatientSummary) -> list[ShownFinding]:
    """The findings to list, gravest first. The page says elsewhere that it is too early, or overdue."""
    findings = summary.assessment.findings if summary.assessment else ()
    listed = [f for f in findings if not (f.level == "watch" and f.code in (*VERDICT_CODES, "overdue"))]
    return [
        ShownFinding(f, _url(summary, f), f.level == "urgent" or (place == 0 and f.level != "note"))
        for place, f in enumerate(listed)
    ]


def findings_about(summary: PatientSummary, keys: Collection[int | None]) -> list[ShownFinding]:
    """Those that point to one of these exams, for a report that shows them."""
    return [
        shown
        for shown in shown_findings(summary)
        if shown.finding.code not in VERDICT_CODES and any(key in keys for key in shown.finding.tests[:2])
    ]
