"""The worklist, its CSV and saved views, and the search that shows its lines."""

import secrets
from urllib.parse import quote, unquote

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import (
    HttpResponse,
    HttpResponseBadRequest,
    HttpResponseBase,
    QueryDict,
    StreamingHttpResponse,
)
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from clinic.accounts import audit
from clinic.accounts.roles import CLINICIAN, TECHNICIAN, SignedInRequest, allow
from clinic.readers.cells import visible
from clinic.records import search as patient_search
from clinic.records.models import Patient
from clinic.review import worklist_csv, worklist_lines
from clinic.review.models import SavedView
from clinic.review.worklist_lines import Selection

NAME_LENGTH = 60
SEARCHED, SEARCHES_KEPT = "searched", 20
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
    selection = Selection(request.GET, request.user)
    view, filters, counts = selection.view, selection.filters, selection.counts()
    page = Paginator(range(counts[view]), worklist_lines.PAGE).get_page(request.GET.get("page"))
    skipped = (page.number - 1) * worklist_lines.PAGE
    ids = list(selection.patient_ids()[skipped : skipped + ROUND])

    # The order as it was shown: reviewing a patient moves them, which must not make "next" skip anyone.
    query = selection.query()
    shown = {"ids": ids, "query": f"{query}&page={page.number}", "skipped": skipped, "count": counts[view]}
    if request.session.get("round") != shown and "X-Poll" not in request.headers:
        request.session["round"] = shown
    saved_views = SavedView.objects.filter(owner=request.user)
    nothing = worklist_lines.VIEWS[view if counts["all"] else "all"][1]
    context = _listed(request, ids[: worklist_lines.PAGE], "worklist") | {
        "view": view,
        "views": [(name, label, counts[name]) for name, (label, _) in worklist_lines.VIEWS.items()],
        "nothing": "Nobody in this view matches the filters." if filters.narrows else nothing,
        "unanalysed": worklist_lines.unanalysed() if filters.narrows else counts["unanalysed"],
        "filters": filters,
        "sort": selection.sort,
        "sorts": {name: label for name, (label, _) in worklist_lines.SORTS.items()},
        "saved_views": saved_views,
        "saved_as": next((saved.name for saved in saved_views if saved.query == query), ""),
        "page": page,
        "query": query,
    }
    return render(request, "review/worklist.html", context)


@allow(CLINICIAN)
@require_safe
def as_csv(request: SignedInRequest) -> HttpResponseBase:
    selection = Selection(request.GET, request.user)
    if problems := selection.filters.problems:
        return HttpResponseBadRequest(" ".join(problems), content_type="text/plain; charset=utf-8")
    pieces = worklist_csv.pieces(list(selection.patient_ids()), request.user)
    headers = {"Content-Disposition": 'attachment; filename="worklist.csv"'}
    return StreamingHttpResponse(pieces, "text/csv; charset=utf-8", headers=headers)


@allow(CLINICIAN)
@require_POST
def save_view(request: SignedInRequest) -> HttpResponse:
    """Keep the view under a name, in place of any that has it, or forget the one that is named."""
    selection = Selection(QueryDict(request.POST.get("query", "")), request.user)
    name, own = visible(request.POST.get("name", "")).strip()[:NAME_LENGTH], SavedView.objects
    if "forget" in request.POST:
        own.filter(owner=request.user, name=name).delete()
    elif problems := selection.filters.problems if name else ["Give it a name."]:
        messages.error(request, f"The view was not saved. {' '.join(problems)}")
    else:
        own.update_or_create(owner=request.user, name=name, defaults={"query": selection.query()})
    return redirect(f"{reverse('review:worklist')}?{selection.query()}")


@allow(CLINICIAN, TECHNICIAN)
def search(request: SignedInRequest) -> HttpResponse:
    """Find patients, and lead to the results, which Back can then return to.

    It takes a POST, so that no name reaches a log or the browser's history. The session keeps only the
    patients' numbers; the words go once to the results, in a cookie.
    """
    if not (text := request.POST.get("q", "")[:200]):
        return render(request, "review/search.html")
    name, earlier = secrets.token_hex(4), request.session.get("searches", [])
    request.session["searches"] = [[name, patient_search.find(text)], *earlier][:SEARCHES_KEPT]
    response = redirect("review:found", name)
    response.set_cookie(
        SEARCHED,
        quote(text),
        60,
        path=response.url,
        secure=request.is_secure(),
        httponly=True,
        samesite="Strict",
    )
    return response


@allow(CLINICIAN, TECHNICIAN)
@require_safe
def found(request: SignedInRequest, name: str) -> HttpResponse:
    """Show a search's patients as they are now."""
    if (matched := dict(request.session.get("searches", [])).get(name)) is None:
        return render(request, "review/search.html")
    still = {one.pk: one.survivor.pk for one in Patient.objects.filter(pk__in=matched)}
    ids = list(dict.fromkeys(still[pk] for pk in matched[: patient_search.LIMIT] if pk in still))
    text, more = unquote(request.COOKIES.get(SEARCHED, "")), len(matched) > patient_search.LIMIT
    context: dict[str, object] = {"searched": True, "text": text, "more": more}
    if request.user.is_clinician:
        context |= _listed(request, ids, "search")
    else:
        by_id = Patient.objects.prefetch_related("identifiers").in_bulk(ids)
        context["patients"] = [by_id[pk] for pk in ids]
        audit.record(request.user, "saw", "search", [patient.key for patient in by_id.values()])
    response = render(request, "review/search.html", context)
    response.delete_cookie(SEARCHED, request.path)
    return response
