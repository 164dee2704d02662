"""Scheduled backups and checks, as jobs, so that a failure shows on the status page."""

import datetime as dt
import shutil

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.db.models import Q
from django.utils import timezone

from clinic.jobs import queueing
from clinic.jobs.models import Job
from clinic.operations import backups, schema

BACKUP, VERIFY = "backup", "verify"
LOST = "{} originals are missing or damaged. `manage verify` names them."


def back_up(job: Job) -> None:
    backup = backups.make("manual" if job.requested_by_id else "scheduled")
    if lacking := backups.manifest_of(backup).lacking:
        # Earlier backups may hold the only good copies, so none is pruned.
        raise queueing.PermanentError("The backup was made, but " + LOST.format(len(lacking)))
    for old in [b for b in backups.listed() if b.name.endswith("-scheduled")][: -settings.BACKUPS_KEPT]:
        shutil.rmtree(old)


def verify(job: Job) -> None:
    if faults := list(backups.faults_of_store()):
        raise queueing.PermanentError(LOST.format(len(faults)))


def backup_is_late(grace: float = 1) -> bool:
    """Whether none was made lately. One dated in the future may be of any age."""
    newest, now = backups.newest(), timezone.now()
    span = grace * dt.timedelta(hours=settings.BACKUP_EVERY_H or 24)
    return not newest or not now - span < backups.made_at(newest) < now + dt.timedelta(minutes=5)


def schedule() -> None:
    SessionStore.clear_expired()
    now = timezone.now()
    lately = Q(status__in=Job.UNFINISHED) | Q(created_at__range=(now - dt.timedelta(hours=1), now))
    wanted = settings.BACKUP_EVERY_H and backup_is_late() and schema.in_use()
    if wanted and not Job.objects.filter(lately, kind=BACKUP).exists():
        queueing.enqueue(BACKUP)
