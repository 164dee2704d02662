"""Signing off, which keeps the page as it was seen."""

import datetime as dt
import zlib
from collections.abc import Mapping
from pathlib import Path

from django.contrib.staticfiles import finders
from django.db import transaction
from django.template.loader import render_to_string

from clinic.accounts import audit
from clinic.accounts.models import Clinic, User
from clinic.assessment.assessing import assess_now
from clinic.records.editing import Conflict
from clinic.records.models import Eye, Patient
from clinic.review import worklist_rows
from clinic.review.eye_column import record_context
from clinic.review.models import Decision, SignOff
from clinic.review.summary import PatientSummary, summarise

STYLES = ("tokens.css", "arcuate.css", "review/review.css")
CHANGED = "The record changed after the page was loaded. Review it as it is now, and sign again."


def _page(summary: PatientSummary) -> bytes:
    """Markup and styles together, so that no later template, method or stylesheet can change it."""
    styles = "".join(Path(str(finders.find(name))).read_text("utf-8") for name in STYLES)
    context = record_context(summary, Clinic.get()) | {
        "frozen": True,
        "styles": styles.replace(":root", ":host"),
    }
    return zlib.compress(render_to_string("review/frozen.html", context).encode())


def page_of(sign_off: SignOff) -> str:
    return zlib.decompress(sign_off.page).decode()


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
) -> SignOff:
    """`seen` is the token of the summary that was reviewed. `judged` holds, by side, verdicts that differ."""
    list(Eye.objects.filter(patient=patient).order_by("pk").select_for_update())
    summary = summarise(Patient.objects.get(pk=patient.pk))
    if summary.token != seen:
        raise Conflict(CHANGED)
    if summary.waiting:
        raise Conflict("The analysis has not finished. Sign off once the verdict is shown.")
    signed = SignOff.objects.create(
        patient=patient,
        by=by,
        by_name=str(by),
        plan=plan,
        recall=recall,
        discharged=discharged,
        page=_page(summary),
    )
    findings = summary.assessment.findings if summary.assessment else ()
    for eye in summary.eyes:
        verdict = eye.verdict.state if eye.verdict else ""
        Decision.objects.create(
            sign_off=signed,
            side=eye.eye.side,
            revision=eye.eye.revision,
            method_version=eye.standing.result.method_version if eye.standing.result else "",
            verdict=verdict,
            judged=(judged or {}).get(eye.eye.side) or verdict,
            warnings=[finding.identity for finding in findings if eye.eye.side in finding.sides],
            exams=[test.exam.pk for test in eye.tests],
            newest=eye.tests[-1].exam.date if eye.tests else None,
        )
    assess_now([patient.pk])
    worklist_rows.refresh([patient.pk])
    audit.record(by, "changed", "signed off", [patient.key], sign_off=signed.pk)
    return signed
