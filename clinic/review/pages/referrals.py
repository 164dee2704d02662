"""The consultant's list of questions, and the forms that ask, answer and withdraw one."""

import datetime as dt
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from clinic.accounts import audit
from clinic.accounts.forms import Plain
from clinic.accounts.models import User
from clinic.accounts.roles import CLINICIAN, SignedInRequest, allow
from clinic.assessment import stored
from clinic.records.access import open_patient
from clinic.review import referring
from clinic.review.dialogs import LinesField, dialog, posted
from clinic.review.models import Referral

ANSWERS_SHOWN_FOR = dt.timedelta(30)


def _lines(**kwargs: Any) -> LinesField:
    return LinesField(max_length=4000, widget=forms.Textarea({"rows": 5, "autofocus": True}), **kwargs)


class ReferralForm(Plain, forms.Form):
    def __init__(self, by: User, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["to"] = forms.ModelChoiceField(
            referring.consultants_for(by), label="Consultant", empty_label="Choose…"
        )
        self.fields["question"] = _lines()


class AnswerForm(Plain, forms.Form):
    answer = _lines()


@allow(CLINICIAN)
@require_safe
def referrals(request: SignedInRequest) -> HttpResponse:
    """List the open questions, urgent patients first and then the longest waiting, and recent answers."""
    every = Referral.objects.select_related("patient", "to").prefetch_related("patient__identifiers")
    lately = timezone.now() - ANSWERS_SHOWN_FOR
    answered = list(every.filter(by=request.user, closed_at__gte=lately).order_by("-closed_at"))
    waiting = list(every.open().order_by("at"))
    standings = stored.standings(list({one.patient for one in (*waiting, *answered)}))
    assessed = {pk: standing.value for pk, standing in standings.items()}
    urgent = {pk for pk, assessment in assessed.items() if assessment and assessment.attention == "urgent"}
    waiting.sort(key=lambda one: one.patient_id not in urgent)
    groups = {
        "For you": [one for one in waiting if one.to_id == request.user.pk],
        "Closed in the last 30 days, from you": answered,
        "For others": [one for one in waiting if one.to_id != request.user.pk],
    }
    audit.record(request.user, "saw", "referrals", [one.patient.key for one in (*waiting, *answered)])
    lists = [(title, [(one, assessed[one.patient_id]) for one in own]) for title, own in groups.items()]
    return render(request, "review/referrals.html", {"lists": lists})


@allow(CLINICIAN)
def refer(request: SignedInRequest, key: UUID) -> HttpResponse:
    patient = open_patient(request, key, "referring")
    anyone = referring.consultants_for(request.user).exists()
    return dialog(
        request,
        patient,
        "Refer to a consultant",
        ReferralForm(request.user, posted(request), initial={"to": patient.clinician_id}),
        lambda data: referring.refer(patient, request.user, data["to"], data["question"]),
        text="The question goes on their list, and signs nothing off. If it cannot wait, tell them too."
        if anyone
        else "No other clinician has an account yet. An admin can add one.",
        button="Refer",
    )


@allow(CLINICIAN)
def answer(request: SignedInRequest, pk: int) -> HttpResponse:
    referral = get_object_or_404(Referral, pk=pk)
    return dialog(
        request,
        open_patient(request, referral.patient.key, "answering a referral"),
        "Answer the question",
        AnswerForm(posted(request)),
        lambda data: referring.close(referral, request.user, data["answer"]),
        text=f"{referral.by_name} asks: {referral.question}",
        button="Answer",
    )


@allow(CLINICIAN)
def withdraw(request: SignedInRequest, pk: int) -> HttpResponse:
    referral = get_object_or_404(Referral, pk=pk)
    return dialog(
        request,
        open_patient(request, referral.patient.key, "withdrawing a referral"),
        "Withdraw the question",
        forms.Form(posted(request)),
        lambda _: referring.close(referral, request.user),
        text=f"It leaves the list of {referral.to_name} unanswered: {referral.question}",
        button="Withdraw it",
    )
