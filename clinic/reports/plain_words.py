"""The stored assessment as a patient reads it, in the active language. Only a clear eye is reassured."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from django.utils import dateformat, timezone
from django.utils.formats import date_format
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from clinic.accounts.models import Clinic
from clinic.records.tags import signed
from clinic.review.summary import EyeSummary
from ml.assessment.results import Assessment, EyeAssessment, Finding, NewestMd

# Findings that a headline says already, or that the page says once for both eyes.
SAID_ELSEWHERE = ("progressing", "possibly_worsening", "judged_worsening", "homonymous", "bitemporal")


@dataclass(frozen=True)
class Statement:
    headline: str
    details: tuple[str, ...] = ()
    tone: str = ""  # "bad", "warn", "good" or none


def long_date(date: dt.date, clinic: Clinic) -> str:
    if get_language() != "en":
        return date_format(date)
    return dateformat.format(date, "F j, Y" if clinic.date_order == "mdy" else "j F Y")


def eye_name(side: str) -> str:
    return _("Your right eye") if side == "OD" else _("Your left eye")


def _sentences() -> dict[tuple[str, ...], str]:
    """What a patient is told of a finding, by its code."""
    return {
        ("pressure_very_high",): _("The pressure in this eye is very high."),
        ("pressure_high", "above_target"): _("The pressure in this eye has been higher than we would like."),
        ("pressure_rise",): _("The pressure in this eye has risen."),
        ("pressure_spike",): _("The pressure in this eye was high not long ago."),
        ("hypotony",): _("The pressure in this eye is too low."),
        ("recent_hypotony",): _("The pressure in this eye was too low not long ago."),
        ("acuity_fall", "lower_acuity"): _("This eye sees the letter chart less well than before."),
        ("sudden_drop", "unexpected_loss", "new_scotoma", "field_fall", "outer_loss"): _(
            "A test of your sight was clearly worse than those before it."
        ),
        ("lower_field",): _("Your newest test of sight was a little worse than those before it."),
        ("conversion",): _("Your tests now show some loss of sight."),
        ("oct_drop",): _("A scan of this eye was clearly worse than those before it."),
        ("oct_thinner",): _("The newest scan of this eye was worse than earlier ones."),
        ("no_wide_field",): _("Only the centre of your sight has been tested lately."),
        ("near_fixation", "new_central_loss"): _("There is some loss close to the centre of your sight."),
        ("vertical_midline",): _("Sight is missing on one side, and the cause needs to be found."),
        ("diffuse_loss",): _("Another condition may also affect these tests."),
        ("worsened_before_baseline",): _("More tests will show whether the loss has stopped."),
        ("at_floor",): _("The loss is too advanced for these tests to show further change."),
        ("other_eye", "supranormal", "doubtful_test", "tests_disagree", "rim_artefact", "cloverleaf"): _(
            "One test needs to be checked."
        ),
        ("unusable_test",): _("A recent test could not be used."),
        ("unread_report", "unread_picture", "unread_scan"): _("One test has not been read yet."),
        ("stale",): _("Your sight may have changed since the last test."),
    }


def _told(finding: Finding) -> str:
    """The finding's sentence. One that needs a decision is never passed over for lack of its own."""
    if finding.code == "unusable_test" and finding.level == "review":
        return _("A recent test was worse, but it was not reliable and needs to be repeated.")
    if sentence := next((text for codes, text in _sentences().items() if finding.code in codes), ""):
        return sentence
    if finding.level in ("urgent", "review") and finding.code not in SAID_ELSEWHERE:
        return _("Something in your results needs a closer look.")
    return ""


def _headline(eye: EyeAssessment, findings: Sequence[Finding]) -> Statement:
    if eye.blind:
        tone = "bad" if eye.attention == "urgent" else ""
        return Statement(_("Your tests show little or no sight in this eye."), tone=tone)
    if eye.state == "progressing":
        return Statement(_("Your tests show that this eye is getting worse."), tone="bad")
    if eye.attention == "urgent":
        return Statement(_("The results for this eye need prompt attention."), tone="bad")
    if eye.state == "suspect":
        return Statement(
            _("This eye may be getting worse."), (_("More tests will help us to be sure."),), "warn"
        )
    if any(finding.code == "worsened_before_baseline" for finding in findings):
        return Statement(_("Your earlier tests show that this eye was getting worse."), tone="warn")
    if eye.attention == "clear":
        advice = _("Slow change is still possible, so check-ups matter.")
        return Statement(_("Your tests show no clear worsening in this eye."), (advice,), "good")
    if not eye.tested:
        return Statement(_("We have no tests of this eye to show."))
    if eye.attention == "watch" and eye.state == "too_early":
        return Statement(_("We cannot tell yet whether this eye is changing."))
    tone = "warn" if eye.attention == "review" else ""
    return Statement(_("Your clinician will explain the results for this eye."), tone=tone)


def statement(summary: EyeSummary, assessment: Assessment | None, waiting: bool, clinic: Clinic) -> Statement:
    """What the patient is told of one eye."""
    if waiting:
        return Statement(_("We are still working on the results for this eye."))
    if assessment is None:
        return Statement(_("We have no tests of this eye to show."))
    eye, findings = assessment.eye(summary.eye.side), assessment.findings_of(summary.eye.side)
    first = _headline(eye, findings)
    told = [finding for finding in findings if not (eye.blind and finding.level in ("watch", "note"))]
    details = [*map(_told, told), *first.details]
    if summary.eye.other_disease:
        details.append(_("Another condition may also affect these tests."))
    if summary.verdict and summary.verdict.oct_only and not eye.blind:
        details.append(_("This comes from scans alone, not from a test of your sight."))
    if eye.newest_test:
        details.append(_("From tests up to %(date)s.") % {"date": long_date(eye.newest_test, clinic)})
    return Statement(first.headline, tuple(dict.fromkeys(filter(None, details))), first.tone)


def md_line(md: NewestMd, clinic: Clinic) -> str:
    """The figure that the patient's reports quote."""
    series = f"{md.series}, " + _("typed in") if md.typed_in else md.series
    values = {"md": signed(md.db), "series": series, "date": long_date(md.date, clinic)}
    return _("Field score (MD) %(md)s dB on %(date)s (%(series)s). Normal is about 0.") % values


def urgent_notice(assessment: Assessment) -> str:
    """What the patient must not miss, or ""."""
    codes, sentences = {finding.code for finding in assessment.findings}, []
    if "homonymous" in codes:
        sentences.append(_("Both eyes have lost sight on the same side, so neither makes up for the other."))
    if "bitemporal" in codes:
        sentences.append(_("Each eye has lost sight on its outer side."))
    if sentences:
        sentences.append(_("The cause may lie behind the eyes, and a doctor needs to look into it."))
    if urgent := [finding for finding in assessment.findings if finding.level == "urgent"]:
        planned = all(finding.seen for finding in urgent)
        sentences.append(
            _("Follow your clinician’s plan without delay.")
            if planned
            else _("Speak to your clinician today.")
        )
    return " ".join(sentences)


def next_visit(assessment: Assessment, clinic: Clinic) -> str:
    """When the patient should come back."""
    if assessment.discharged:
        return _("No further visit is planned here. Keep having regular eye checks.")
    if not (recall := assessment.recall):
        return ""
    if recall.date <= timezone.localdate():
        return _("Your next check-up is due now.")
    return _("Your next check-up is due around %(recall)s.") % {"recall": long_date(recall.date, clinic)}
