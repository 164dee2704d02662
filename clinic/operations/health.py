"""Whether the clinic can work right now."""

import datetime as dt
from collections.abc import Callable

from django import db
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone

from clinic.jobs.models import Job, Worker

SILENT_S = 30


def live_workers() -> QuerySet:
    """Those heard from just now. A sign of life from the future was left by a clock that was ahead."""
    now, silence = timezone.now(), dt.timedelta(seconds=SILENT_S)
    return Worker.objects.filter(seen_at__range=(now - silence, now + silence))


def served_queues() -> set[str]:
    return {queue for queues in live_workers().values_list("queues", flat=True) for queue in queues}


def healthz() -> HttpResponse:
    try:
        problem = "" if Job.Queue.TODAY in served_queues() else "no worker"
    except db.Error:
        problem = "no database"
    response = JsonResponse({"status": problem or "ok"}, status=503 if problem else 200)
    response["Cache-Control"] = "no-store"
    # A monitor asks often, and Django would log each 503.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response


def middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Answer /healthz first in line, since monitors ask without TLS, a session or the clinic's host name."""
    return lambda request: (
        healthz() if request.path_info in ("/healthz", "/healthz/") else get_response(request)
    )
