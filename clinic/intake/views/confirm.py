"""A report beside the values that were read from it, to confirm."""

from dataclasses import replace

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from clinic.accounts import audit
from clinic.accounts.roles import SignedInRequest, allow
from clinic.intake import confirming, decisions
from clinic.intake.confirm_form import ConfirmForm
from clinic.intake.models import Draft, Subject
from clinic.intake.views import picking
from clinic.intake.views.documents import suggested_patients
from clinic.intake.views.patients import page_or_form
from clinic.intake.views.picking import STAFF
from clinic.records.corrections import Cannot


@allow(*STAFF)
@require_safe
def picture(request: SignedInRequest, pk: int) -> HttpResponse:
    draft = get_object_or_404(Draft.objects.defer("report"), subject=pk)
    audit.record(request.user, "saw", "report to confirm", upload=draft.subject.upload_id)
    return HttpResponse(bytes(draft.jpeg), content_type="image/jpeg")


def _may_add(subject: Subject) -> bool:
    return bool(subject.stated_id and subject.birth_date) and not decisions.id_is_taken(subject.identity)


def _next_page(subject: Subject) -> HttpResponse:
    if following := confirming.waiting().filter(upload__batch=subject.upload.batch_id).first():
        return redirect("intake:confirm", following.pk)
    return redirect("intake:batch", subject.upload.batch_id)


def _act(request: SignedInRequest, subject: Subject, form: ConfirmForm) -> HttpResponse | None:
    """Nothing if the form is to be shown again."""
    action = request.POST.get("action")
    if action == "document":
        confirming.keep_as_document(subject, request.user)
        return redirect("intake:place", subject.upload_id)
    if action == "delete":
        decisions.delete(subject, request.user)
        return redirect("intake:queue")
    if action == "discard":
        decisions.discard(subject, request.user)
        messages.success(request, "Set aside. The file is kept, and can be taken up again from its upload.")
        return _next_page(subject)
    patient = None if request.POST.get("patient") == "new" and _may_add(subject) else picking.picked(request)
    if not form.is_valid(patient):
        return None
    patient = confirming.confirm(subject, patient, [part.texts for part in form.parts], request.user)
    messages.success(request, f"The values are on the record of {patient}.")
    return _next_page(subject)


@allow(*STAFF)
@page_or_form
def confirm(request: SignedInRequest, pk: int) -> HttpResponse:
    subject = get_object_or_404(Subject.objects.select_related("upload"), pk=pk)
    if not confirming.is_waiting(subject):
        messages.info(request, "This page has already been dealt with.")
        return redirect("intake:file", subject.upload_id)
    report = confirming.report_of(subject)
    form = ConfirmForm(report, request.POST if request.method == "POST" else None)
    if request.method == "POST" and not picking.searching(request):
        try:
            if response := _act(request, subject, form):
                return response
        except Cannot as why:
            messages.error(request, str(why))
    known = confirming.known_patient(subject, report)
    suggested = [*([known.pk] if known else []), *suggested_patients(subject.upload, subject)]
    picker = picking.picker(request, suggested, like=subject.identity)
    audit.record(request.user, "saw", "report to confirm", upload=subject.upload_id)
    context = {
        "subject": subject,
        "report": report,
        "form": form,
        "tests": [(part, part.groups()) for part in form.parts],
        "picker": replace(picker, picked=str(known.key)) if known and request.method != "POST" else picker,
        "may_delete": decisions.may_delete(subject),
        "may_add": _may_add(subject),
        "may_become_document": confirming.may_become_document(subject),
    }
    return render(request, "intake/confirm.html", context)
