"""What the last sign-off still covers: which findings it saw, whether it holds, and its recall."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from ml.assessment import recall, verdicts
from ml.assessment.chart import Chart
from ml.assessment.record import SignOff
from ml.assessment.results import GRAVITY, EyeAssessment, Finding, Recall, Review
from ml.verdict.results import State

KEPT_WITHIN_DAYS = 21  # a pressure taken this near the recall date was that visit
STATE_OF: dict[str, State] = {"progressing": "progressing", "possibly_worsening": "suspect"}


def mark_seen(finding: Finding, sign_off: SignOff | None) -> Finding:
    """The finding, with `seen` set if that sign-off had it, or had a verdict at least as grave."""
    if sign_off is None:
        return finding
    seen = sign_off.saw(finding.identity)
    if finding.code in STATE_OF and (decision := sign_off.decisions.get(finding.sides[0])):
        gravest = max(verdicts.CONCERN[decision.verdict], verdicts.CONCERN[decision.judged])
        seen = gravest >= verdicts.CONCERN[STATE_OF[finding.code]]
    return replace(finding, seen=True) if seen else finding


def _awaiting(found: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in found if GRAVITY[finding.level] >= GRAVITY["review"] and not finding.seen]


def review_state(charts: Sequence[Chart], found: Sequence[Finding]) -> Review:
    if not charts[0].sign_offs:
        return "unsigned"
    other_tests = any(
        {exam.key for exam in chart.exams} != (chart.decision.exams if chart.decision else set())
        for chart in charts
    )
    if other_tests or _awaiting(found):
        return "reopened"
    return "changed" if any(c.decision and c.decision.edited_since for c in charts) else "signed"


def _seen_since(chart: Chart, sign_off: SignOff, planned: dt.date) -> bool:
    """Whether the patient has been back: for a test, or for a pressure at about the planned time."""
    if chart.exams and chart.exams[-1].date > sign_off.date:
        return True
    measured = chart.pressures[-1].date if chart.pressures else dt.date.min
    return measured > sign_off.date and (planned - measured).days <= KEPT_WITHIN_DAYS


def recall_in_force(
    suggested: Recall | None, charts: Sequence[Chart], eyes: Sequence[EyeAssessment], found: Sequence[Finding]
) -> Recall | None:
    """The clinician's date until the patient has been back, unless something new calls for a sooner one."""
    sign_off = charts[0].sign_offs[-1] if charts[0].sign_offs else None
    if suggested is None or sign_off is None or (planned := sign_off.recall) is None:
        return suggested
    if any(_seen_since(chart, sign_off, planned) for chart in charts):
        return suggested
    if _awaiting(found) and suggested.date < planned:
        return suggested
    return recall.as_signed(suggested, eyes, planned, sign_off.next_tests)
