"""The verdict and the outlook as a patient reads them, in the active language.

Nothing reassures unless everything on the record supports it.
"""

import datetime as dt
from dataclasses import dataclass

from django.utils import dateformat, timezone
from django.utils.formats import date_format
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from clinic.accounts.models import Clinic
from clinic.reports.judgement import disagreement, newest_left_out
from clinic.review.summary import EyeSummary, PatientSummary
from ml.verdict.outlook import HORIZON_YEARS

OLD_AFTER_DAYS = 550


@dataclass(frozen=True)
class Statement:
    state: str  # a verdict's state, or "" where none may be given
    headline: str
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class PlainOutlook:
    sentences: tuple[str, ...]
    span: tuple[int, int] | None = None  # the range's start and width, in % of the horizon


def long_date(date: dt.date, clinic: Clinic) -> str:
    if get_language() != "en":
        return date_format(date)
    return dateformat.format(date, "F j, Y" if clinic.date_order == "mdy" else "j F Y")


def _old(date: dt.date | None) -> bool:
    return date is not None and (timezone.localdate() - date).days > OLD_AFTER_DAYS


def _unexplained(eye: EyeSummary) -> bool:
    """A sudden or neurological loss, or a newest field that may be somebody else's."""
    alerts = eye.verdict.warnings if eye.verdict else ()
    return any(alert.kind != "near_fixation" for alert in alerts) or bool(eye.field and eye.field.exam.flags)


def _state(summary: PatientSummary, eye: EyeSummary) -> str:
    assert eye.verdict
    state: str = eye.verdict.state
    if decision := disagreement(summary, eye):
        if summary.signed:
            state = decision.judged
        elif state == "no_change":
            return ""
    at_floor = any(evidence.at_floor and evidence.of_vision for evidence in eye.verdict.evidence)
    doubted = summary.files or newest_left_out(eye) or _unexplained(eye) or at_floor
    return "" if state == "no_change" and (doubted or _old(eye.verdict.newest)) else state


def statement(summary: PatientSummary, eye: EyeSummary, clinic: Clinic) -> Statement:
    if eye.standing.state == "waiting":
        return Statement("", _("We are still working on the results for this eye."))
    if eye.standing.state == "none":
        return Statement("", _("We have no tests of this eye to show."))
    if not (verdict := eye.verdict):
        return Statement("", _("The results for this eye are not ready."))
    state = _state(summary, eye)
    headline, advice = {
        "progressing": (_("Your tests show that this eye is getting worse."), ""),
        "suspect": (_("This eye may be getting worse."), _("More tests will help us to be sure.")),
        "no_change": (
            _("Your tests show no clear worsening in this eye."),
            _("Slow change is still possible, so check-ups matter."),
        ),
        "too_early": (_("We cannot tell yet whether this eye is changing."), ""),
        "": (_("Your clinician will explain the results for this eye."), ""),
    }[state]
    kinds = {alert.kind for alert in verdict.warnings}
    details = (
        advice,
        _unexplained(eye) and _("One test shows something that needs a closer look."),
        "near_fixation" in kinds and _("There is some loss close to the centre of your sight."),
        (eye.eye.other_disease or verdict.diffuse) and _("Another condition may also affect these tests."),
        verdict.oct_only and _("This comes from scans alone, not from a test of your sight."),
        newest_left_out(eye) and _("Your newest test could not be used."),
        verdict.newest and _("From tests up to %(date)s.") % {"date": long_date(verdict.newest, clinic)},
        _old(verdict.newest) and _("Your sight may have changed since."),
    )
    return Statement(state, headline, tuple(text for text in details if isinstance(text, str) and text))


def plain_outlook(summary: PatientSummary, clinic: Clinic) -> PlainOutlook:
    outlook = summary.outlook
    doubted = summary.files or any(
        _unexplained(eye) or disagreement(summary, eye) or "field" in newest_left_out(eye)
        for eye in summary.eyes
    )
    if outlook.withheld or doubted or not outlook.since or _old(outlook.since):
        return PlainOutlook((_("We cannot give a fair estimate from these tests."),))
    soonest, latest, span = outlook.soonest_years, outlook.latest_years, None
    years = {"soonest": int(soonest or 0), "latest": int(latest or 0) + 1, "horizon": HORIZON_YEARS}
    if outlook.likely_years == 0:
        course = _("Your tests already show severe loss of sight.")
    elif soonest is None:
        course = _("If nothing changes, severe loss of sight is unlikely in the next %(horizon)s years.")
    else:
        end = HORIZON_YEARS if latest is None else min(HORIZON_YEARS, years["latest"])
        start = min(years["soonest"], HORIZON_YEARS - 1)
        span = round(100 * start / HORIZON_YEARS), round(100 * (end - start) / HORIZON_YEARS)
        course = (
            _("If nothing changes, severe loss of sight could come in %(soonest)s to %(latest)s years.")
            if latest is not None
            else _(
                "If nothing changes, severe loss of sight could come in %(soonest)s "
                "to more than %(horizon)s years."
            )
        )
    subject = _("This is about your better eye. The other eye may lose sight sooner.")
    if outlook.one_eye:
        subject = (
            _("This is about your right eye only.")
            if outlook.better_eye == "OD"
            else _("This is about your left eye only.")
        )
    caveat = _("It is an estimate from tests up to %(date)s, not a promise. Treatment can slow the loss.")
    return PlainOutlook(
        (course % years, subject, caveat % {"date": long_date(outlook.since, clinic)}),
        span,
    )
