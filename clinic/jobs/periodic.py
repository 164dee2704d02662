"""What a worker on the bulk queue does when it starts and every few minutes after."""

import datetime as dt
import time

from django.utils import timezone
from django.utils.module_loading import import_string

from clinic.jobs import running
from clinic.jobs.models import Job, Worker

EVERY_S = 300
FURTHEST_AHEAD = dt.timedelta(hours=1)  # no delay or lease is so long

_next_run = 0.0


def is_due(queue: str) -> bool:
    return queue == Job.Queue.BULK and time.monotonic() >= _next_run


def run() -> None:
    global _next_run
    _next_run = time.monotonic() + EVERY_S
    for action in import_string("clinic.wiring.PERIODIC"):
        running.quietly(action)


def forget_gone_workers() -> None:
    Worker.objects.filter(seen_at__lt=timezone.now() - dt.timedelta(hours=1)).delete()


def undo_a_fast_clock() -> None:
    """Bring back what was dated while the clock was ahead, or jobs and leases would wait for that day."""
    now = timezone.now()
    Job.objects.filter(status__in=Job.UNFINISHED, due_at__gt=now + FURTHEST_AHEAD).update(due_at=now)
    Worker.objects.filter(seen_at__gt=now + FURTHEST_AHEAD).delete()
