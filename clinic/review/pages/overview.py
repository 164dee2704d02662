"""A patient's overview, its sign-off, and the pages that were signed."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_safe

from clinic.accounts.roles import CLINICIAN, SignedInRequest, allow
from clinic.records.access import open_patient
from clinic.records.date_field import DayField
from clinic.records.editing import Conflict
from clinic.records.models import Patient
from clinic.review import recall, signing
from clinic.review.eye_column import record_context
from clinic.review.risk import EYES
from clinic.review.summary import PatientSummary, summarise
from ml.verdict.results import STATE_LABELS


class SignOffForm(forms.Form):
    seen = forms.CharField(widget=forms.HiddenInput)
    plan = forms.CharField(
        required=False, max_length=4000, widget=forms.Textarea({"rows": 1, "data-key": "p"})
    )
    discharged = forms.BooleanField(required=False)

    def __init__(self, verdicts: Mapping[str, str], *args: Any, **kwargs: Any) -> None:
        """`verdicts` has each tested eye's state, or "" where the analysis gave none."""
        super().__init__(*args, **kwargs)
        self.verdicts = verdicts
        self.fields["recall"] = DayField(required=False, earliest=timezone.localdate(), days_ahead=3660)
        for side, verdict in verdicts.items():
            prefix = "Disagree: " if verdict else "My verdict: "
            others = [
                (state, prefix + label.lower()) for state, label in STATE_LABELS.items() if state != verdict
            ]
            choices = [("", "Decide…"), *([("agree", "Agree")] if verdict else []), *others]
            self.fields[side] = forms.ChoiceField(label=EYES[side], choices=choices)

    @property
    def eyes(self) -> list[forms.BoundField]:
        return [self[side] for side in self.verdicts]

    @property
    def can_agree(self) -> bool:
        return any(self.verdicts.values())

    @property
    def judged(self) -> dict[str, str]:
        chosen = {side: self.cleaned_data.get(side, "agree") for side in self.verdicts}
        return {side: state for side, state in chosen.items() if state != "agree"}

    def clean(self) -> None:
        if self.judged and self.cleaned_data.get("plan") == "":
            self.add_error("plan", "Say here why your verdict differs.")
        if self.cleaned_data.get("discharged") and self.cleaned_data.get("recall"):
            self.add_error("recall", "Give a recall date or discharge, not both.")


def _round(request: SignedInRequest, patient: Patient) -> dict[str, object]:
    shown = request.session.get("round", {})
    if patient.pk not in (ids := shown.get("ids", [])):
        return {}
    at = ids.index(patient.pk)
    beside = {"previous": ids[at - 1] if at else None, "next": next(iter(ids[at + 1 :]), None)}
    keys = dict(Patient.objects.filter(pk__in=beside.values()).values_list("pk", "key"))
    place = {"place": shown["skipped"] + at + 1, "count": shown["count"], "query": shown["query"]}
    return place | {name: keys.get(pk) for name, pk in beside.items() if pk}


def _form(summary: PatientSummary, data: Any = None, **initial: object) -> SignOffForm:
    tested = [eye for eye in summary.eyes if eye.standing.state != "none"]
    verdicts = {eye.eye.side: eye.verdict.state if eye.verdict else "" for eye in tested}
    if not initial and (last := summary.sign_off) and not summary.reopened:
        # Signing again amends, and must not lose the plan or the recall unasked.
        ahead = last.recall and last.recall >= timezone.localdate()
        initial = {"plan": last.plan, "recall": last.recall if ahead else None, "discharged": last.discharged}
    return SignOffForm(verdicts, data, initial=initial | {"seen": summary.token})


@allow(CLINICIAN)
def overview(request: SignedInRequest, key: UUID) -> HttpResponse:
    """Also takes the sign-off, so that a refusal shows the record as it now is, with the plan kept."""
    patient = open_patient(request, key, "overview")
    summary, steps, refusal = summarise(patient), _round(request, patient), ""
    form = _form(summary, request.POST if request.method == "POST" else None)
    if form.is_bound and (form.data.get("seen") != summary.token or form.is_valid()):
        try:
            if form.data.get("seen") != summary.token:
                raise Conflict(signing.CHANGED)
            decided = {name: form.cleaned_data[name] for name in ("seen", "plan", "recall", "discharged")}
            signing.sign_off(patient, request.user, judged=form.judged, **decided)
        except Conflict as conflict:
            summary, refusal = summarise(patient), str(conflict)
            form = _form(summary, **{name: form.data.get(name) for name in ("plan", "recall", "discharged")})
        else:
            if "onward" in request.POST and steps.get("next"):
                messages.success(request, "The previous patient is signed off.")
                return redirect("review:overview", steps["next"])
            return redirect("review:overview", patient.key)
    context = record_context(summary, request.clinic) | {"form": form, "round": steps, "refusal": refusal}
    context["intervals"] = recall.intervals(timezone.localdate())
    return render(request, "review/overview.html", context, status=409 if refusal else 200)


@allow(CLINICIAN)
@require_safe
def models(request: SignedInRequest, key: UUID) -> HttpResponse:
    """The overview fetches these once it is shown, since networks finish later than the verdict."""
    patient = open_patient(request, key, "overview")
    return render(request, "review/models.html", {"summary": summarise(patient)})


@allow(CLINICIAN)
@require_safe
def signed(request: SignedInRequest, key: UUID, pk: int) -> HttpResponse:
    patient = open_patient(request, key, "sign-off")
    sign_off = get_object_or_404(patient.sign_offs, pk=pk)
    context = {"patient": patient, "sign_off": sign_off, "page": mark_safe(signing.page_of(sign_off))}
    return render(request, "review/signed.html", context)
