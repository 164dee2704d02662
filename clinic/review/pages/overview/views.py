import datetime as dt
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_safe

from clinic.accounts import audit
from clinic.accounts.roles import CLINICIAN, SignedInRequest, allow
from clinic.records.access import open_patient
from clinic.records.editing import Conflict
from clinic.records.models import Patient
from clinic.review import opinions, signing
from clinic.review.dialogs import posted
from clinic.review.eye_column import record_context
from clinic.review.pages.overview.form import SignOffForm, seal_opinions
from clinic.review.summary import PatientSummary, summarise

CHANGES_SHOWN = 5


def _round(request: SignedInRequest, patient: Patient) -> dict[str, object]:
    """The patient's place in the worklist as it was shown, and their neighbours' keys."""
    shown = request.session.get("round", {})
    if patient.pk not in (ids := shown.get("ids", [])):
        return {}
    at = ids.index(patient.pk)
    beside = {"previous": ids[at - 1] if at else None, "next": next(iter(ids[at + 1 :]), None)}
    keys = dict(Patient.objects.filter(pk__in=beside.values()).values_list("pk", "key"))
    place = {"place": shown["skipped"] + at + 1, "count": shown["count"], "query": shown["query"]}
    return place | {name: keys.get(pk) for name, pk in beside.items() if pk}


def _sign(request: SignedInRequest, form: SignOffForm) -> bool:
    """Sign off if the form allows it. Raises `Conflict` for a record that has changed, whatever the form."""
    if not form.is_valid():
        if form.data.get("seen") != form.summary.token:
            raise signing.Changed
        return False
    try:
        signing.sign_off(form.summary.patient, request.user, **form.decided)
    except signing.PlanNeeded as why:
        form.add_error("plan", str(why))
    return not form.errors


def _refused(summary: PatientSummary, conflict: Conflict, loaded_at: dt.datetime | None) -> dict[str, object]:
    """Why a sign-off was refused, with who has changed what since the page was loaded."""
    changes = audit.changes_since(summary.patient.key, loaded_at)[:CHANGES_SHOWN] if loaded_at else []
    last = summary.sign_off
    return {
        "refusal": str(conflict),
        "changes": changes,
        "signed_meanwhile": last if last and loaded_at and last.at > loaded_at else None,
    }


@allow(CLINICIAN)
def overview(request: SignedInRequest, key: UUID) -> HttpResponse:
    """Show the patient, and take their sign-off, so that a refusal shows the record as it now is."""
    patient = open_patient(request, key, "overview")
    summary, steps = summarise(patient), _round(request, patient)
    form, refused = SignOffForm(summary, posted(request)), {}
    try:
        if form.is_bound and _sign(request, form):
            request.session["signed"] = str(patient.key)  # so that the next page drops the browser's draft
            if "onward" in request.POST and steps.get("next"):
                messages.info(request, "The previous patient is signed off.")
                return redirect("review:overview", steps["next"])
            return redirect("review:overview", patient.key)
    except Conflict as conflict:
        summary = summarise(open_patient(request, key, "overview"))
        form, refused = form.renewed(summary), _refused(summary, conflict, form.loaded_at)
    context = record_context(summary, request.clinic) | refused
    context |= {
        "form": form,
        "round": steps,
        "asked": any(referral.to_id == request.user.pk for referral in summary.open_referrals),
        "suggested_recall": signing.suggested_recall(summary.assessment),
        "just_signed": None if "X-Poll" in request.headers else request.session.pop("signed", None),
    }
    return render(request, "review/overview.html", context, status=409 if refused else 200)


@allow(CLINICIAN)
@require_safe
def models(request: SignedInRequest, key: UUID) -> HttpResponse:
    """The models' opinions. The overview fetches them once it is shown, since networks finish late."""
    summary = summarise(open_patient(request, key, "overview"))
    eyes = [(eye, opinions.dissent(eye.verdict.state, eye.models)) for eye in summary.eyes if eye.verdict]
    return render(request, "review/models.html", {"eyes": eyes, "sealed": seal_opinions(summary)})


@allow(CLINICIAN)
@require_safe
def signed(request: SignedInRequest, key: UUID, pk: int) -> HttpResponse:
    patient = open_patient(request, key, "sign-off")
    sign_off = get_object_or_404(patient.sign_offs, pk=pk)
    context = {"patient": patient, "sign_off": sign_off, "page": mark_safe(signing.page_of(sign_off))}
    return render(request, "review/signed.html", context)
