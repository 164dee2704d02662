"""Adding patients, and correcting what is on their records."""

from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Min, prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from clinic.accounts.roles import TECHNICIAN, SignedInRequest, allow
from clinic.intake import decisions, waiting
from clinic.intake.forms import DetailsForm, PatientForm
from clinic.intake.matching import Register, identity_of
from clinic.intake.models import Upload
from clinic.intake.views import picking
from clinic.intake.views.picking import STAFF
from clinic.records import corrections, details, merging, replacing, search
from clinic.records.access import open_exam, open_patient
from clinic.records.corrections import Cannot
from clinic.records.models import TESTS, Correction, Exam, Patient

REVERSALS = {"merge": merging.unmerge, "details": details.reverse, "reread": replacing.reverse}
page_or_form = require_http_methods(["GET", "HEAD", "POST"])


def _changes_in(correction: Correction) -> object:
    if correction.kind == Correction.Kind.REREAD:
        return replacing.counts_in(correction)
    return details.changes_in(correction) if correction.kind == Correction.Kind.DETAILS else []


@allow(TECHNICIAN)
@page_or_form
def patient_list(request: SignedInRequest) -> HttpResponse:
    adding = request.method == "POST" and not picking.searching(request)
    form, alike = PatientForm(request.POST if adding else None), []
    if form.is_valid():
        who = form.identity()
        alike = [record.patient.pk for record in Register([who]).lookalikes(who) if record.patient]
        try:
            if not alike or "anyway" in request.POST:
                patient = decisions.add_patient(who, request.user)
                messages.success(request, "The patient was added.")
                return redirect("intake:record", patient.key)
        except Cannot as why:
            form.add_error("patient_id", str(why))
    text = request.POST.get("find", "")
    pks = (
        search.find(text)
        if text
        else Patient.objects.filter(merged_into=None).order_by("-pk").values_list("pk", flat=True)[:25]
    )
    context = {
        "form": form,
        "alike": picking.listed(request, alike, "similar patients"),
        "find": text,
        "patients": picking.listed(request, pks, "patient list"),
    }
    return render(request, "intake/patients.html", context)


@allow(*STAFF)
@require_safe
def record(request: SignedInRequest, key: UUID) -> HttpResponse:
    patient = open_patient(request, key, "files and corrections")
    exams = Exam.objects.filter(eye__patient=patient).select_related("eye").defer("payload")
    page = Paginator(exams.order_by("-date", "eye__side", "-time", "pk"), 100).get_page(
        request.GET.get("page")
    )
    shown = list(page)
    prefetch_related_objects(shown, "sources")
    uploads = {source.upload for exam in shown for source in exam.sources.all()}
    paths = Upload.objects.filter(pk__in=uploads - {None}).values_list("pk", "name")
    names = {pk: path.rpartition("/")[2] for pk, path in paths}
    context = {
        "patient": patient,
        "page": page,
        "exams": [
            (exam, {s.upload: names[s.upload] for s in exam.sources.all() if s.upload in names})
            for exam in shown
        ],
        "waiting": waiting.for_patient(patient),
        "corrections": [
            (one, _changes_in(one))
            for one in corrections.history(patient).annotate(date=Min("versions__date"))[:100]
        ],
    }
    return render(request, "intake/record.html", context)


@allow(*STAFF)
@page_or_form
def correct_details(request: SignedInRequest, key: UUID) -> HttpResponse:
    patient = open_patient(request, key, "details")
    form = DetailsForm(patient, request.POST if request.method == "POST" else None)
    seen = request.POST.get("seen") or details.details_of(patient).token
    if "family_name" in request.POST and form.is_valid():
        said = form.cleaned_data
        changes = {name: said[name] for name in form.changed_data if name in form.initial}
        ids = {one: said[name] for name, one in form.ids.items() if name in form.changed_data}
        try:
            decisions.correct_patient(patient, changes, ids, said["patient_id"], request.user, seen=seen)
        except Cannot as why:
            patient = open_patient(request, key, "details")
            if seen != details.details_of(patient).token:
                messages.error(request, str(why))
                return redirect("intake:details", patient.key)
            form.add_error(None, str(why))
        else:
            messages.success(request, "The details were saved.")
            return redirect("intake:record", patient.key)
    return render(request, "intake/details.html", {"patient": patient, "form": form, "seen": seen})


@allow(*STAFF)
@page_or_form
def merge(request: SignedInRequest, key: UUID) -> HttpResponse:
    patient = open_patient(request, key, "merge")
    if request.method == "POST" and not picking.searching(request):
        try:
            merging.merge(picking.picked(request), patient, request.user)
        except Cannot as why:
            messages.error(request, str(why))
        else:
            messages.success(request, "The records were merged. Both eyes are analysed again.")
            return redirect("intake:record", patient.key)
    who = identity_of(patient)
    alike = [record.patient.pk for record in Register([who]).lookalikes(who) if record.patient]
    namesakes = Patient.objects.filter(identifiers__value__in=patient.identifiers.values("value"))
    picker = picking.picker(
        request, [*alike, *namesakes.values_list("pk", flat=True)[:10]], but=patient, like=who
    )
    return render(request, "intake/merge.html", {"patient": patient, "picker": picker})


def _correct(request: SignedInRequest, exam: Exam) -> str:
    action, by = request.POST.get("action"), request.user
    if request.POST.get("eye") != str(exam.eye_id):
        raise Cannot("Someone has just corrected this exam. It is shown as it is now.")
    if action == "eye":
        corrections.correct_eye(
            exam, by, mirror={"yes": True, "no": False}.get(request.POST.get("mirror", ""))
        )
        return "The exam is now on the other eye."
    if action == "checked":
        corrections.clear_flags(exam, by)
        return "The exam is marked as checked."
    if action == "remove":
        corrections.remove_exam(exam, by)
        return "The exam is off the record. Its file is kept."
    corrections.move_exam(exam, picking.picked(request), by)
    return "The exam is now on the other patient's record."


@allow(*STAFF)
@page_or_form
def correct(request: SignedInRequest, pk: int) -> HttpResponse:
    exam = open_exam(request, pk, "exam to correct")
    patient = exam.eye.patient
    if request.method == "POST" and not picking.searching(request):
        try:
            messages.success(request, _correct(request, exam))
            return redirect("intake:record", patient.key)
        except Cannot as why:
            messages.error(request, str(why))
    context = {
        "patient": patient,
        "eye": exam.eye,
        "exam": exam,
        "laid_out": any(one.kind in TESTS for one in corrections.together(exam)),
        "mirror": corrections.needs_mirroring(exam),
        "picker": picking.picker(request, but=patient),
    }
    return render(request, "intake/correct.html", context)


@allow(*STAFF)
@require_POST
def reverse_correction(request: SignedInRequest, pk: int) -> HttpResponse:
    correction = get_object_or_404(Correction, pk=pk)
    try:
        REVERSALS.get(correction.kind, corrections.reverse)(correction, request.user)
        messages.success(request, "The correction was reversed. The eyes are analysed again.")
    except Cannot as why:
        messages.error(request, str(why))
    here = correction.patient or correction.to_patient
    if request.POST.get("on") == str(correction.to_patient.survivor.key):
        here = correction.to_patient
    return redirect("intake:record", here.key)
