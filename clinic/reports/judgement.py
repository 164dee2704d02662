"""What the last sign-off still says about an eye."""

from clinic.review.models import Decision
from clinic.review.summary import EyeSummary, PatientSummary


def disagreement(summary: PatientSummary, eye: EyeSummary) -> Decision | None:
    """The last sign-off's decision on this eye, if the clinician overruled the verdict."""
    decisions = summary.sign_off.decisions.all() if summary.sign_off else ()
    return next((d for d in decisions if d.side == eye.eye.side and d.judged and not d.agrees), None)


def newest_left_out(eye: EyeSummary) -> list[str]:
    """The kinds of test whose newest day has none that counts, so that the verdict stops short of it."""
    return [
        tests[-1].exam.kind
        for tests in (eye.fields, eye.scans)
        if tests and all(test.left_out for test in tests if test.exam.date == tests[-1].exam.date)
    ]
