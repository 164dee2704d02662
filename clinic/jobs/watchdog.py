"""A thread in each worker: signs of life, leases, time limits, and the sweep for what messages missed."""

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from celery.signals import celeryd_after_setup, setup_logging, worker_ready
from django.db import connection
from django.utils import timezone
from kombu.transport.sqlalchemy import Transport

from clinic.jobs import broker, periodic, queueing, running
from clinic.jobs.models import Job, Worker
from ml.models import hardware

log = logging.getLogger(__name__)

SWEEP_S = 1
BEAT_S = 5


def beat(queues: list[str]) -> None:
    state: dict[str, object] = {"queues": queues, "seen_at": timezone.now()}
    if device := hardware.chosen():
        state |= {"device": device.name, "gpu_fault": device.fault}
    Worker.objects.update_or_create(name=running.worker_name(), defaults=state)


def stop_overrun() -> None:
    for job, deadline in list(running.in_hand.items()):
        if time.monotonic() > deadline:
            log.error("Job %s ran past its time limit; this worker exits to be restarted", job.pk)
            # The job may hold the very lock that this write needs.
            note = threading.Thread(
                target=running.give_up, args=(job, "It ran past its time limit."), daemon=True
            )
            note.start()
            note.join(20)
            os._exit(1)  # nothing else can interrupt a task


def sweep(queues: list[str]) -> None:
    running.reclaim_expired()
    if not running.in_hand:
        for queue in queues:
            if queueing.due(queue).exists() or periodic.is_due(queue):
                queueing.nudge(queue)


def repeat(action: Callable[[], None], every_s: float) -> None:
    while True:
        try:
            action()
        except Exception as error:
            log.warning("The worker's upkeep failed (%s) and will be tried again", type(error).__name__)
            connection.close()
            time.sleep(2)
        time.sleep(every_s)


def _queues(worker: Any) -> list[str]:
    return sorted(worker.app.amqp.queues.consume_from)


@setup_logging.connect
def leave_logging_to_django(**_: object) -> None:
    """Keep Celery from setting up logging, which it does unless this signal has a receiver."""


@celeryd_after_setup.connect
def warm_up(instance: Any, **_: object) -> None:
    """Ready the broker, import every job and try the GPU, so that today's patient waits for none of them."""
    broker.prepare()
    today = Job.Queue.TODAY in _queues(instance)
    Transport.polling_interval = 0.05 if today else 0.25  # an attribute of the class, not an option
    queueing.kinds()
    # Without NVIDIA's driver there is nothing to try, and torch can wait until a network needs it.
    if Job.Queue.MODELS in _queues(instance) and shutil.which("nvidia-smi"):
        hardware.choose()


@worker_ready.connect
def start(sender: Any, **_: object) -> None:
    queues = _queues(sender)
    for action, every_s in [
        (partial(beat, queues), BEAT_S),
        (partial(sweep, queues), SWEEP_S),
        (stop_overrun, 1),
    ]:
        threading.Thread(target=repeat, args=(action, every_s), daemon=True).start()
