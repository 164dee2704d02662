"""The fields of the eyes that the filters choose: who was tested, and how the methods agree."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from clinic.accounts import audit
from clinic.accounts.roles import CLINICIAN, SignedInRequest, allow
from clinic.charts import cohort as figures
from clinic.review import cohort_summary, worklist_lines
from clinic.review.service.filters import Filters
from ml import codec
from ml.fields.cohort import Cohort


def _report_url(eye_id: int) -> str:
    return reverse("review:field_report", args=[eye_id])


@allow(CLINICIAN)
@require_safe
def cohort(request: SignedInRequest) -> HttpResponse:
    audit.record(request.user, "saw", "cohort")
    filters = Filters(request.GET)
    summary, job = cohort_summary.standing(filters) if filters.is_valid() else (None, None)
    context: dict[str, object] = {"filters": filters, "summary": summary, "job": job}
    if filters.narrows:
        context["unanalysed"] = worklist_lines.unanalysed()
    if summary:
        value = codec.decode(summary.payload, Cohort)
        context |= {
            "cohort": value,
            "voted": sum(value.by_count),
            "age": figures.histogram(value.age, "Age (years)"),
            "md": figures.histogram(value.md, "MD (dB)"),
            "minutes": figures.histogram(value.minutes, "Minutes"),
            "duration_by_age": figures.duration_by_age(value),
            "correlations": figures.correlations(value),
        }
        if sum(value.by_count):
            ordered = summary.dots.order_by("x").values_list("eye", "x", "y")
            dots = {vote: list(ordered.filter(vote=vote)) for vote in figures.VOTES}
            context |= {
                "agreeing": figures.methods_agreeing(value),
                "agreement": figures.agreement_rows(value),
                "components": figures.components(value, dots, _report_url),
            }
    return render(request, "review/fields/cohort.html", context)
