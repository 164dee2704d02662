"""What waits for a person, and deciding whose it is."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Min, Sum
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from clinic.accounts import audit
from clinic.accounts.roles import SignedInRequest, allow
from clinic.intake import confirming, decisions, names, waiting
from clinic.intake.batches import plain
from clinic.intake.models import DATE_ORDERS, Subject, Upload
from clinic.intake.views import picking, uploads
from clinic.intake.views.picking import STAFF
from clinic.records import merging
from clinic.records.corrections import Cannot
from ml.verdict.wording import count_of


@allow(*STAFF)
@require_safe
def queue(request: SignedInRequest) -> HttpResponse:
    groups = decisions.held().values("key").annotate(first=Min("pk"), files=Count("pk"), total=Sum("tests"))
    people = Paginator(groups.order_by("first"), 50).get_page(request.GET.get("people"))
    described = Subject.objects.select_related("upload__batch").defer("upload__problems")
    subjects = described.in_bulk([group["first"] for group in people])
    page = Paginator(uploads.needing_attention(), 50).get_page(request.GET.get("page"))
    audit.record(request.user, "saw", "waiting files")
    context = {
        "people": people,
        "questions": [(subjects[group["first"]], group) for group in people],
        "page": page,
        "rows": uploads.rows_for(request, list(page)),
        "date_orders": DATE_ORDERS,
        "from_queue": True,
    }
    return render(request, "intake/queue.html", context)


def _act(request: SignedInRequest, subject: Subject) -> None:
    action = request.POST.get("action")
    if action == "discard":
        decisions.discard(subject, request.user)
        messages.success(request, "Set aside. The file is kept, and can be taken up again from its upload.")
    elif action == "delete":
        decisions.delete(subject, request.user)
        messages.success(request, "They were deleted from the stored files.")
    elif action == "new":
        decisions.as_new_patient(subject, plain(request.POST.get("patient_id", "").strip()), request.user)
        messages.success(request, "A new patient was added, and the tests go on their record.")
    else:
        correct = "correct_record" in request.POST
        decisions.assign(subject, picking.picked(request), request.user, correct_record=correct)
        messages.success(request, "The tests go on that patient's record.")


@allow(*STAFF)
@require_http_methods(["GET", "HEAD", "POST"])
def decide(request: SignedInRequest, pk: int) -> HttpResponse:
    subject = get_object_or_404(Subject.objects.select_related("upload"), pk=pk)
    if not decisions.is_held(subject):
        messages.info(request, "This has already been decided.")
        return redirect("intake:file", subject.upload_id)
    if confirming.is_waiting(subject):
        return redirect("intake:confirm", pk)
    if request.method == "POST" and not picking.searching(request):
        try:
            if "correct_record" in request.POST and request.POST.get("action") == "assign":
                patient = picking.picked(request)
                if request.POST.get("confirmed") != str(patient.key):
                    audit.record(request.user, "saw", "details", [patient.key])
                    return render(request, "intake/overwrite.html", {"subject": subject, "record": patient})
            _act(request, subject)
        except Cannot as why:
            messages.error(request, str(why))
        else:
            following = decisions.held().filter(upload__batch=subject.upload.batch_id).order_by("pk").first()
            return (
                redirect("intake:decide", following.pk)
                if following
                else redirect("intake:batch", subject.upload.batch_id)
            )
    picker = picking.picker(
        request, [patient.pk for patient in waiting.candidates(subject)], like=subject.identity
    )
    alike = decisions.alike(subject).select_related("upload").defer("upload__problems").order_by("pk")
    free_id = "" if decisions.id_is_taken(subject.identity) else subject.stated_id
    context = {
        "picker": picker,
        "subject": subject,
        "may_delete": decisions.may_delete(subject),
        "from_table": names.from_table(subject.issuer),
        "alike": alike[:12],
        "files": alike.count(),
        "new_id": request.POST.get("patient_id", free_id),
    }
    return render(request, "intake/decide.html", context)


@allow(*STAFF)
@require_http_methods(["GET", "HEAD", "POST"])
def link(request: SignedInRequest, pk: int) -> HttpResponse:
    """Says which of a table's patients are the records with the same ids."""
    upload = get_object_or_404(Upload, pk=pk)
    others = decisions.namesake_ids(upload).select_related("patient")
    page = Paginator(others, 50).get_page(request.GET.get("page"))
    pairs = decisions.pairings(upload, list(page))
    if request.method == "POST":
        chosen = [
            pair for pair in pairs if f"{pair.ours.key} {pair.theirs.key}" in request.POST.getlist("pair")
        ]
        try:
            if len({pair.ours for pair in chosen}) < len(chosen):
                raise Cannot("Choose one record for each of the table's patients.")
            for pair in chosen:
                merging.merge(pair.ours, pair.theirs, request.user)
            messages.success(request, f"Linked {count_of(len(chosen), 'patient')}.")
        except Cannot as why:
            messages.error(request, str(why))
        return redirect("intake:link", pk)
    audit.record(
        request.user, "saw", "patients to link", [p.key for pair in pairs for p in (pair.ours, pair.theirs)]
    )
    return render(request, "intake/link.html", {"upload": upload, "pairs": pairs, "page": page})
