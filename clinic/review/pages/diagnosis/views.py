from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from clinic.accounts.roles import CLINICIAN, allow
from clinic.records.access import open_eye
from clinic.records.editing import Conflict
from clinic.records.models import Exam
from clinic.review.pages.diagnosis.forms import CropForm, RatingForm


def _picture(pk: int, **filters: object) -> Exam:
    return get_object_or_404(Exam.objects.select_related("eye__patient"), pk=pk, kind="picture", **filters)


def _back_to(exam: Exam) -> HttpResponse:
    return redirect(f"{reverse('review:diagnosis', args=[exam.eye_id])}?exam={exam.pk}#picture-{exam.pk}")


def _refuse(request: HttpRequest, exam: Exam, reason: str) -> HttpResponse:
    """To the top of the page, where the message is."""
    messages.error(request, reason)
    return redirect(f"{reverse('review:diagnosis', args=[exam.eye_id])}?exam={exam.pk}")


@allow(CLINICIAN)
@require_safe
def report(request: HttpRequest, pk: int) -> HttpResponse:
    from clinic.review.pages.diagnosis.report import context_for

    eye = open_eye(request, pk, "diagnosis report")
    return render(
        request, "review/diagnosis/report.html", context_for(eye, request.GET.get("exam"), request.user)
    )


@allow(CLINICIAN)
@require_POST
def crop(request: HttpRequest, pk: int) -> HttpResponse:
    from clinic.review.pages.diagnosis import crops
    from ml.models.diagnostic import CROP_RADII

    exam, form, automatic = (
        _picture(pk, label__in=CROP_RADII),
        CropForm(request.POST),
        "automatic" in request.POST,
    )
    if not automatic and not form.is_valid():
        return _refuse(
            request, exam, "The crop was not changed: its left, top and side must be whole numbers."
        )
    try:
        crops.set_crop(exam, None if automatic else form.box(), request.user)
    except (ValueError, Conflict) as reason:
        return _refuse(request, exam, f"The crop was not changed. {reason}")
    return _back_to(exam)


@allow(CLINICIAN)
@require_POST
def rate(request: HttpRequest, pk: int) -> HttpResponse:
    from clinic.review.pages.diagnosis import ratings

    exam, form = _picture(pk), RatingForm(request.POST)
    if not form.is_valid():
        return _refuse(request, exam, "Rate the heatmap as excellent, partial or none.")
    try:
        ratings.rate(exam, request.user, **form.cleaned_data)
    except Conflict as reason:
        return _refuse(request, exam, str(reason))
    return _back_to(exam)
