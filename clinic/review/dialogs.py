"""What the overview's small forms share. `static/review/dialogs.js` shows them as dialogs."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

from clinic.accounts.redirects import next_path
from clinic.accounts.roles import SignedInRequest
from clinic.records.editing import Conflict
from clinic.records.models import Eye, Patient


class LinesField(forms.CharField):
    """Text of several lines. A browser sends each break as two characters, but counts it as one."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


def posted(request: SignedInRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def dialog(
    request: SignedInRequest,
    about: Patient | Eye,
    title: str,
    form: forms.Form,
    store: Callable[[dict[str, Any]], object],
    *,
    text: str = "",
    button: str = "Save",
    template: str = "review/dialog.html",
) -> HttpResponse:
    """Show the form, or `store` what it holds and lead back."""
    patient, eye = (about.patient, about) if isinstance(about, Eye) else (about, None)
    back, status = next_path(request) or reverse("review:overview", args=[patient.key]), 200
    if form.is_valid():
        try:
            with transaction.atomic():
                store(form.cleaned_data)
        except Conflict as conflict:
            form.add_error(None, f"{conflict} Nothing was saved. Close this to see the record as it is now.")
            status = 409
        else:
            # A script cannot tell one redirect from another, and an ended session redirects too.
            return HttpResponse(status=204) if "X-Dialog" in request.headers else redirect(back)
    context = {"title": title, "text": text, "button": button, "back": back}
    return render(request, template, context | {"patient": patient, "eye": eye, "form": form}, status=status)
