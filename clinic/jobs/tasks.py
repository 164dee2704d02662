"""The one Celery task: work through a queue."""

import time

from django.db import close_old_connections

from clinic.jobs import broker, periodic, queueing, running

TURN_S = 0.5  # then the worker's other queues get theirs


@broker.app.task(name=broker.TASK)
def work(queue: str) -> None:
    close_old_connections()
    if periodic.is_due(queue):
        periodic.run()
    until = time.monotonic() + TURN_S
    while running.run_next(queue):
        if time.monotonic() > until:
            queueing.nudge(queue)
            return
