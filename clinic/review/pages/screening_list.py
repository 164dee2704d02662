"""The referral list of a health check, or of everyone's last scan."""

from collections import Counter

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from clinic.accounts import audit
from clinic.accounts.roles import CLINICIAN, SignedInRequest, allow
from clinic.intake import batches
from clinic.intake.models import Batch
from clinic.review.screening import referrals
from clinic.review.screening.referrals import OUTCOMES, Person
from ml.oct.screening import PUBLISHED

PAGE_SIZE = 100


def _chosen(request: SignedInRequest, everyone: list[Person]) -> tuple[str, list[Person]]:
    """The view that was asked for and its people: by default, all who need something done."""
    show = request.GET.get("show", "")
    if show not in ("", "all", *OUTCOMES):
        raise Http404
    wanted = {"": set(OUTCOMES) - {"low"}, "all": set(OUTCOMES)}.get(show, {show})
    return show, [person for person in everyone if person.outcome in wanted]


def _batch(pk: int | None) -> Batch | None:
    return None if pk is None else get_object_or_404(Batch, pk=pk)


@allow(CLINICIAN)
@require_safe
def referral_list(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    batch = _batch(pk)
    context: dict[str, object] = {
        "batch": batch,
        "checks": referrals.health_checks()[:12],
        "published": PUBLISHED,
    }
    if batch and not batch.finished:
        return render(request, "review/screening/list.html", context | {"importing": True})
    everyone = referrals.people(batch)
    show, chosen = _chosen(request, everyone)
    page = Paginator(chosen, PAGE_SIZE).get_page(request.GET.get("page"))
    audit.record(request.user, "saw", "screening list", referrals.load_patients(list(page)), batch=pk)
    counts = Counter(person.outcome for person in everyone)
    sides = sorted(referrals.SIDES, key=lambda side: side != request.clinic.first_eye)
    context |= {
        "troubled": referrals.troubled(batch),
        "total": len(everyone),
        "waiting": sum(eye.waiting for person in everyone for eye in person.eyes.values()),
        "counts": [(name, label, counts[name]) for name, label in OUTCOMES.items() if name != "waiting"],
        "show": show,
        "page": page,
        "sides": sides,
        "rows": [(p, OUTCOMES[p.outcome], [p.eyes.get(side) for side in sides]) for p in page if p.patient],
    }
    return render(request, "review/screening/list.html", context)


@allow(CLINICIAN)
@require_safe
def referral_csv(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    batch = _batch(pk)
    if batch and not batch.finished:
        return redirect("review:health_check", pk)
    _, chosen = _chosen(request, referrals.people(batch))
    audit.record(request.user, "exported", "screening list", referrals.load_patients(chosen), batch=pk)
    notes = [
        f"Not on this list: {file.name}: {file.message or file.label}" for file in referrals.troubled(batch)
    ]
    return HttpResponse(
        referrals.as_csv(chosen, notes).encode("utf-8-sig"),  # the mark tells Excel that names are UTF-8
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="screening.csv"'},
    )


@allow(CLINICIAN)
@require_POST
def upload(request: SignedInRequest) -> HttpResponse:
    if not (files := request.FILES.getlist("files")):
        messages.error(request, "Choose the health check's files first.")
        return redirect("review:screening_list")
    batch = batches.receive([(file.name or "", file) for file in files], request.user, Batch.Way.SCREENING)
    return redirect("review:health_check", batch.pk)
