"""Signing off, which keeps the page as it was seen."""

import datetime as dt
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from django.contrib.staticfiles import finders
from django.db import transaction
from django.template.loader import render_to_string
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.models import Clinic, User
from clinic.assessment import stored
from clinic.assessment.assessing import assess_now
from clinic.assessment.models import StoredAssessment
from clinic.records.editing import Conflict
from clinic.records.models import Patient
from clinic.review import referring
from clinic.review.eye_column import Opinions, record_context
from clinic.review.models import Decision, SignOff
from clinic.review.summary import EyeSummary, PatientSummary, summarise
from ml.assessment.outcomes import CAUSES, outcome_of, state_of
from ml.assessment.results import Assessment, EyeAssessment
from ml.verdict.results import STATE_LABELS

STYLES = ("tokens.css", "arcuate.css", "review/review.css", "review/findings.css")
STATED = ("seen", "by_id", "plan", "discharged", "treatment_change", "next_tests", "next_place")


class Changed(Conflict):
    """The record is no longer the one that was reviewed."""

    def __str__(self) -> str:
        return "The record changed after the page was loaded. Review it as it is now, and sign again."


class PlanNeeded(Exception):
    """An urgent finding, or a question to the signer, cannot be signed off without a plan."""


def _page(summary: PatientSummary, models: Opinions) -> bytes:
    """Markup and styles together, so that no later template, method or stylesheet can change it."""
    styles = "".join(Path(str(finders.find(name))).read_text("utf-8") for name in STYLES)
    context = record_context(summary, Clinic.get(), models)
    context |= {"frozen": True, "styles": styles.replace(":root", ":host")}
    return zlib.compress(render_to_string("review/frozen.html", context).encode())


def page_of(sign_off: SignOff) -> str:
    return zlib.decompress(sign_off.page).decode()


def suggested_recall(assessment: Assessment | None) -> dt.date | None:
    """The protocol's date for the next visit, or today once that has passed."""
    suggested = assessment.suggested_recall if assessment else None
    return max(suggested.date, timezone.localdate()) if suggested else None


def _wording(verdict: str, choice: str) -> str:
    if not choice:
        return ""
    if choice == verdict:
        return f"{STATE_LABELS[choice]} (agreed)"
    beside = f"Arcuate said “{STATE_LABELS[verdict].lower()}”" if verdict else "without an analysis"
    return f"{CAUSES.get(choice) or STATE_LABELS[choice]} ({beside})"


def choice_in_force(eye: EyeAssessment) -> str:
    """The verdict that the eye is shown with, or the cause that a clinician gave in its place."""
    cause = eye.judgement.cause if eye.by_clinician and eye.judgement else ""
    return cause or eye.state or ""


def _decision(eye: EyeSummary, assessment: Assessment | None, chosen: Mapping[str, str]) -> Decision:
    side, result = eye.eye.side, eye.standing.result
    assessed = assessment.eye(side) if assessment else None
    verdict = (assessed.analysed_state if assessed else None) or ""
    choice = chosen.get(side) or (choice_in_force(assessed) if assessed else "")
    return Decision(
        side=side,
        revision=eye.eye.revision,
        method_version=result.method_version if result else "",
        verdict=verdict,
        judged=state_of(choice),
        outcome=outcome_of(choice),
        wording=_wording(verdict, choice),
        warnings=[finding.identity for finding in assessment.findings_of(side)] if assessment else [],
        exams=[test.exam.pk for test in eye.tests],
        newest=eye.tests[-1].exam.date if eye.tests else None,
    )


def _repeats(last: SignOff, new: SignOff, judged: Mapping[str, str]) -> bool:
    """Whether `new` is the last sign-off sent again, as by a double click."""
    same = all(getattr(last, name) == getattr(new, name) for name in STATED)
    verdicts = {decision.side: decision.cause or decision.judged for decision in last.decisions.all()}
    return same and new.recall in (None, last.recall) and judged.items() <= verdicts.items()


def _shorten_recall(signed: SignOff) -> None:
    """Bring a suggested recall forward if the clinician's own verdict calls for a sooner one."""
    sooner = suggested_recall(stored.standing(signed.patient).value)
    if sooner and signed.recall and sooner < signed.recall:
        signed.recall = sooner
        signed.save(update_fields=["recall"])
        StoredAssessment.objects.filter(patient=signed.patient).delete()
        assess_now([signed.patient_id])


@transaction.atomic
def sign_off(
    patient: Patient,
    by: User,
    *,
    seen: str,
    judged: Mapping[str, str] | None = None,
    plan: str = "",
    recall: dt.date | None = None,
    discharged: bool = False,
    treatment_change: str = "",
    next_tests: Sequence[str] = (),
    next_place: str = "",
    models: Opinions | None = None,
) -> SignOff:
    """Store a clinician's decision with the page that it rests on, and assess the patient again.

    `seen` is the token of the summary that was reviewed, and `models` the opinions shown with it. `judged`
    gives each eye a verdict or a cause; an eye left out keeps the one shown. Without `recall`, the suggested
    date is stored. The plan answers any question that was referred to the signer.
    """
    summary, judged = summarise(referring.lock_record(patient)), judged or {}
    signed = SignOff(patient=patient, by=by, by_name=str(by), seen=seen)
    signed.plan, signed.recall, signed.discharged = plan.strip(), recall, discharged
    signed.treatment_change, signed.next_place = treatment_change, next_place
    signed.next_tests = list(next_tests)
    if summary.sign_off and _repeats(summary.sign_off, signed, judged):
        return summary.sign_off
    if summary.token != seen:
        raise Changed
    if summary.waiting:
        raise Conflict("The analysis has not finished. Sign off once the verdict is shown.")
    if summary.assessment and summary.assessment.needs_plan and not signed.plan:
        raise PlanNeeded("An urgent finding cannot be signed off without a plan.")
    asked = [referral for referral in summary.open_referrals if referral.to_id == by.pk]
    if asked and signed.plan in ("", summary.sign_off and summary.sign_off.plan):
        raise PlanNeeded(f"Answer the question from {asked[0].by_name} here.")

    for referral in asked:
        referring.close(referral, by, signed.plan)
    takes_suggestion = not (recall or discharged)
    signed.recall = suggested_recall(summary.assessment) if takes_suggestion else recall
    signed.page = _page(summary, models or {})
    signed.save()
    signed.decisions.add(*(_decision(eye, summary.assessment, judged) for eye in summary.eyes), bulk=False)
    assess_now([patient.pk])
    if takes_suggestion:
        _shorten_recall(signed)
    audit.record(by, "changed", "signed off", [patient.key], sign_off=signed.pk)
    return signed
