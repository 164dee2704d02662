from io import BytesIO

from django.conf import settings
from django.http import FileResponse, Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from clinic.accounts.roles import EVERY_ROLE, SignedInRequest, allow
from clinic.demo.more_graded import JOB as MORE_GRADED
from clinic.jobs import queueing
from clinic.jobs.models import Job
from clinic.records.models import Patient


@allow(*EVERY_ROLE)
@require_safe
def start(request: SignedInRequest) -> HttpResponse:
    from clinic.demo import examples

    if not settings.DEMO:
        raise Http404
    groups = {
        "Findings": examples.FINDINGS,
        "Patients": examples.PATIENTS,
        "The whole clinic": examples.CLINIC,
        "The five studies": examples.STUDIES,
    }
    validations = examples.validations()
    working = Job.objects.filter(queue=Job.Queue.TRAINING, status__in=Job.UNFINISHED)
    context = {
        "groups": groups,
        "validations": validations,
        "all_validated": all(item["validated"] for item in validations),
        "working": working.exclude(kind="train").order_by("pk").first(),
    }
    return render(request, "demo/start.html", context)


@allow(*EVERY_ROLE)
@require_POST
def more_graded(request: SignedInRequest) -> HttpResponse:
    if not settings.DEMO:
        raise Http404
    if not Job.objects.filter(kind=MORE_GRADED, status__in=Job.UNFINISHED).exists():
        queueing.enqueue(MORE_GRADED, by=request.user)
    return redirect(f"{reverse('demo:start')}#research")


@allow(*EVERY_ROLE)
@require_safe
def sample(request: SignedInRequest, name: str) -> FileResponse:
    from clinic.demo.sample_files import SAMPLES

    first = Patient.objects.filter(simulated=True).order_by("pk").first()
    if not (settings.DEMO and first and name in SAMPLES):
        raise Http404
    data = SAMPLES[name].make(first.created_at.date())
    return FileResponse(BytesIO(data), as_attachment=True, filename=f"simulated-{name}")
