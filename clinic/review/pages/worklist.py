"""The worklist, and the search that shows its lines."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.accounts.roles import CLINICIAN, TECHNICIAN, SignedInRequest, allow
from clinic.records import search as patient_search
from clinic.records.models import Patient
from clinic.review import worklist_lines

ROUND = 200  # patients that next and previous can reach from one opening of the worklist


def _listed(request: SignedInRequest, ids: list[int], what: str) -> dict[str, object]:
    lines = worklist_lines.lines(ids, request.clinic.first_eye)
    audit.record(request.user, "saw", what, [line.patient.key for line in lines])
    return {
        "lines": lines,
        "today": timezone.localdate(),
        "analysing": any(line.waiting for line in lines),
    }


@allow(CLINICIAN)
@require_safe
def worklist(request: SignedInRequest) -> HttpResponse:
    view = name if (name := request.GET.get("view", "")) in worklist_lines.VIEWS else "open"
    clinicians = list(User.objects.filter(is_clinician=True).order_by("last_name", "username"))
    clinician = next((user for user in clinicians if str(user.pk) == request.GET.get("clinician")), None)
    rows, counts = worklist_lines.select(view, request.user, clinician)
    page = Paginator(range(counts[view]), worklist_lines.PAGE).get_page(request.GET.get("page"))
    skipped = (page.number - 1) * worklist_lines.PAGE
    ids = list(rows.values_list("pk", flat=True)[skipped : skipped + ROUND])

    # The order as it was shown: reviewing a patient moves them, which must not make "next" skip anyone.
    query = f"view={view}" + (f"&clinician={clinician.pk}" if clinician else "")
    shown = {"ids": ids, "query": f"{query}&page={page.number}", "skipped": skipped, "count": counts[view]}
    if request.session.get("round") != shown and "X-Poll" not in request.headers:
        request.session["round"] = shown
    context = _listed(request, ids[: worklist_lines.PAGE], "worklist") | {
        "view": view,
        "views": [(name, label, counts[name]) for name, (label, _) in worklist_lines.VIEWS.items()],
        "nothing": worklist_lines.VIEWS[view if counts["all"] or clinician else "all"][1],
        "unanalysed": counts["unanalysed"],
        "clinicians": clinicians,
        "clinician": clinician,
        "page": page,
        "query": query,
    }
    return render(request, "review/worklist.html", context)


@allow(CLINICIAN, TECHNICIAN)
def search(request: SignedInRequest) -> HttpResponse:
    """Find patients. It takes a POST, so that no name reaches a log or the browser's history."""
    text = request.POST.get("q", "")[:200]
    ids = patient_search.find(text)
    context: dict[str, object] = {"text": text, "more": len(ids) > patient_search.LIMIT}
    ids = ids[: patient_search.LIMIT]
    if request.user.is_clinician:
        context |= _listed(request, ids, "search")
    else:
        found = Patient.objects.prefetch_related("identifiers").in_bulk(ids)
        context["patients"] = [found[pk] for pk in ids]
        audit.record(request.user, "saw", "search", [patient.key for patient in found.values()])
    return render(request, "review/search.html", context)
