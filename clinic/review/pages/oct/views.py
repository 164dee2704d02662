from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from clinic.accounts.roles import CLINICIAN, allow
from clinic.records.access import open_exam, open_eye
from clinic.records.models import ExamImage


@allow(CLINICIAN)
@require_safe
def report(request: HttpRequest, pk: int) -> HttpResponse:
    from clinic.review.pages.oct.report import context_for

    eye = open_eye(request, pk, "OCT report")
    return render(
        request,
        "review/oct/report.html",
        context_for(eye, request.GET.get("series"), request.GET.get("degrees")),
    )


@allow(CLINICIAN)
@require_safe
def image(request: HttpRequest, pk: int) -> HttpResponse:
    stored = get_object_or_404(ExamImage, exam=open_exam(request, pk, "image"))
    return HttpResponse(stored.png, content_type="image/png")
