from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from clinic.accounts.roles import CLINICIAN, SignedInRequest, allow
from clinic.records.access import open_eye
from clinic.records.editing import Conflict
from clinic.records.models import Exam
from clinic.review.models import HeatmapRating
from clinic.review.pages.diagnosis import crops, ratings
from clinic.review.pages.diagnosis.panels import panels_of
from ml.models.diagnostic import CROP_RADII


class CropForm(forms.Form):
    """A square, in the picture's pixels."""

    left = forms.IntegerField()
    top = forms.IntegerField()
    side = forms.IntegerField()

    def box(self) -> tuple[int, int, int, int]:
        left, top, side = (self.cleaned_data[name] for name in ("left", "top", "side"))
        return left, top, left + side, top + side


class RatingForm(forms.Form):
    agreement = forms.ChoiceField(choices=HeatmapRating.Agreement)
    version = forms.CharField()
    digest = forms.CharField()


def _picture(pk: int, **filters: object) -> Exam:
    return get_object_or_404(Exam.objects.select_related("eye__patient"), pk=pk, kind="picture", **filters)


def _back_to(exam: Exam, fragment: str | None) -> HttpResponse:
    return redirect(
        reverse("review:diagnosis", args=[exam.eye_id], query={"exam": exam.pk}, fragment=fragment)
    )


def _refuse(request: SignedInRequest, exam: Exam, reason: str) -> HttpResponse:
    """Lead to the top of the page, where the reason is shown."""
    messages.error(request, reason)
    return _back_to(exam, None)


@allow(CLINICIAN)
@require_safe
def diagnosis(request: SignedInRequest, pk: int) -> HttpResponse:
    eye = open_eye(request, pk, "diagnosis report")
    panels = panels_of(eye, request.GET.get("exam"), request.user)
    return render(
        request, "review/diagnosis/report.html", {"patient": eye.patient, "eye": eye, "panels": panels}
    )


@allow(CLINICIAN)
@require_POST
def crop(request: SignedInRequest, pk: int) -> HttpResponse:
    exam, form = _picture(pk, label__in=CROP_RADII), CropForm(request.POST)
    automatic = "automatic" in request.POST
    if not automatic and not form.is_valid():
        return _refuse(
            request, exam, "The crop was not changed: its left, top and side must be whole numbers."
        )
    try:
        crops.set_crop(exam, None if automatic else form.box(), request.user)
    except (ValueError, Conflict) as reason:
        return _refuse(request, exam, f"The crop was not changed. {reason}")
    return _back_to(exam, f"picture-{exam.pk}")


@allow(CLINICIAN)
@require_POST
def rate_heatmap(request: SignedInRequest, pk: int) -> HttpResponse:
    exam, form = _picture(pk), RatingForm(request.POST)
    if not form.is_valid():
        return _refuse(request, exam, "Rate the heatmap as excellent, partial or none.")
    try:
        ratings.rate(exam, request.user, **form.cleaned_data)
    except Conflict as reason:
        return _refuse(request, exam, str(reason))
    return _back_to(exam, f"picture-{exam.pk}")
