"""The service's audit: how the chosen patients fare, and how the clinic serves them."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from clinic.accounts import audit
from clinic.accounts.roles import CLINICIAN, SignedInRequest, allow
from clinic.review import worklist_lines
from clinic.review.service.charts import audit_of
from clinic.review.service.filters import Filters


@allow(CLINICIAN)
@require_safe
def service_audit(request: SignedInRequest) -> HttpResponse:
    audit.record(request.user, "saw", "service audit")
    # Each bar's address names that bar, so the page cannot be narrowed to another.
    filters = Filters({name: value for name, value in request.GET.items() if name != "bar"})
    context = {"filters": filters, "audit": audit_of(filters), "unanalysed": worklist_lines.unanalysed()}
    return render(request, "review/service/audit.html", context)
