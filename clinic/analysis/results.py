"""Stored results for an eye: what kinds there are, which is current, and the job that makes one."""

import datetime as dt
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string

from clinic.analysis import jobs
from clinic.analysis.models import Job, Result
from clinic.records.models import Exam, Eye
from clinic.records.revisions import chunks
from ml import codec

T = TypeVar("T")
RIDERS = 29
RECORD = ("exams", "baselines", "treatments", "measurements")  # fetched for all the eyes of a job at once


@dataclass(frozen=True)
class Computed:
    value: object  # a dataclass
    inputs: list[int]  # exam ids
    norms: str = ""


@dataclass(frozen=True)
class Kind:
    name: str
    compute: str  # dotted path of `def compute(eye: Eye) -> Computed`, imported by the worker alone
    version: Callable[[], str]  # today's method version
    applies: Callable[[QuerySet], QuerySet]  # narrows eyes to those that should have one
    queue: str = str(Job.Queue.TODAY)
    time_limit_s: float = 120


@dataclass(frozen=True)
class Standing:
    """Where an eye's result of one kind stands. Only a current one carries a value."""

    state: Literal["current", "waiting", "failed", "none"]
    result: Result | None = None
    value: Any = None
    reason: str = ""


KINDS: dict[str, Kind] = {}
# Called with each new current result and its value, inside the transaction that stores it.
listeners: list[Callable[..., None]] = []


def takes_many(listener: T) -> T:
    """Marks a listener that wants a job's (result, value) pairs as one list instead."""
    listener.many = True  # type: ignore[attr-defined]
    return listener


def register(kind: Kind) -> None:
    KINDS[kind.name] = kind
    jobs.register(jobs.Kind(kind.name, f"{__name__}.run", kind.queue, kind.time_limit_s))


def with_exams(**lookups: object) -> Callable[[QuerySet], QuerySet]:
    """An `applies` for eyes that have such an exam."""
    return lambda eyes: eyes.filter(Exists(Exam.objects.filter(eye=OuterRef("pk"), **lookups)))


def is_current(kind: str) -> Q:
    return Q(kind=kind, method_version=KINDS[kind].version(), revision=F("eye__revision"))


def current(kind: str) -> QuerySet:
    """Every eye's current result of this kind."""
    return Result.objects.filter(is_current(kind))


def value_of(result: Result, value_type: type[T]) -> T:
    return codec.decompress(result.payload, value_type)


def json_of(result: Result) -> Any:
    """Works for any method version."""
    return codec.as_json(zlib.decompress(result.payload))


def standing(eye: Eye, kind: str, value_type: type) -> Standing:
    # At the revision that the page loaded, so that the result and the record shown beside it agree.
    result = eye.results.filter(
        kind=kind, method_version=KINDS[kind].version(), revision=eye.revision
    ).first()
    if result:
        return Standing("current", result, value_of(result, value_type))
    if not KINDS[kind].applies(Eye.objects.filter(pk=eye.pk)).exists():
        return Standing("none")
    job = eye.jobs.filter(kind=kind).order_by("-pk").first()
    return (
        Standing("failed", reason=job.message)
        if job and job.status == Job.Status.FAILED
        else Standing("waiting")
    )


def _queue(kind: Kind, eye_ids: Sequence[int], bulk: bool) -> None:
    queue = Job.Queue.BULK if bulk and kind.queue == Job.Queue.TODAY else kind.queue
    jobs.enqueue_all([Job(kind=kind.name, queue=queue, eye_id=pk) for pk in eye_ids])


def on_change(eye_ids: Sequence[int], bulk: bool) -> None:
    # Failures belong to the revision that has just passed.
    Job.objects.filter(eye__in=eye_ids, kind__in=KINDS, status=Job.Status.FAILED).delete()
    for kind in KINDS.values():
        _queue(
            kind, list(kind.applies(Eye.objects.filter(pk__in=eye_ids)).values_list("pk", flat=True)), bulk
        )


def queue_stale(*names: str) -> int:
    """Queue each eye that has no current result and no job to explain why, as after a change of method."""
    count = 0
    for kind in [KINDS[name] for name in names or KINDS]:
        done = Result.objects.filter(
            eye=OuterRef("pk"), kind=kind.name, revision=OuterRef("revision"), method_version=kind.version()
        )
        open_jobs = Job.objects.filter(eye=OuterRef("pk"), kind=kind.name).exclude(status=Job.Status.DONE)
        stale = list(
            kind.applies(Eye.objects.filter(~Exists(done), ~Exists(open_jobs))).values_list("pk", flat=True)
        )
        for ids in chunks(stale):
            _queue(kind, ids, bulk=True)
        count += len(stale)
    return count


def _riders(job: Job) -> QuerySet:
    """Bulk jobs that this one does too: for one eye, the queries cost several times what the analysis does.

    They stay queued and are only put off, so a crash costs them no attempt. A retry always goes alone.
    """
    ids = []
    if job.queue == Job.Queue.BULK and job.attempts == 1:
        with transaction.atomic():
            waiting = jobs.due([job.queue]).filter(kind=job.kind, attempts=0).order_by("due_at")
            ids = list(waiting.select_for_update(skip_locked=True).values_list("pk", flat=True)[:RIDERS])
            later = timezone.now() + dt.timedelta(seconds=settings.JOB_LEASE_S)
            Job.objects.filter(pk__in=ids).update(due_at=later)
    return Job.objects.filter(pk__in=ids, status=Job.Status.QUEUED)


def _store(made: list[tuple[Result, Any]]) -> None:
    """In a transaction. If a record changed meanwhile, its result may mix two revisions, and is dropped."""
    eyes = Eye.objects.filter(pk__in=[result.eye_id for result, _ in made]).order_by("pk")
    revisions = dict(eyes.select_for_update().values_list("pk", "revision"))
    first = made[0][0]
    stored = Result.objects.filter(eye__in=revisions, kind=first.kind, method_version=first.method_version)
    there = set(stored.values_list("eye", "revision"))
    made = [m for m in made if (m[0].eye_id, m[0].revision) in revisions.items() - there]
    Result.objects.bulk_create(result for result, _ in made)
    for listener in listeners if made else ():
        for arguments in [(made,)] if hasattr(listener, "many") else made:
            listener(*arguments)


def run(job: Job) -> None:
    kind, riders = KINDS[job.kind], _riders(job)
    state = {"kind": kind.name, "method_version": kind.version()}
    done = Result.objects.filter(eye=OuterRef("pk"), revision=OuterRef("revision"), **state)
    wanted = Eye.objects.filter(~Exists(done), pk__in=[job.eye_id, *riders.values_list("eye", flat=True)])
    made, failing = [], []
    for eye in kind.applies(wanted.select_related("patient")).prefetch_related(*RECORD):
        try:
            computed = import_string(kind.compute)(eye)
        except Exception:
            if eye.pk == job.eye_id:
                riders.update(due_at=timezone.now())
                raise
            failing.append(eye.pk)  # its own job will say why
            continue
        payload = codec.compress(computed.value)
        content = {"payload": payload, "inputs": computed.inputs, "norms": computed.norms}
        made.append((Result(eye=eye, revision=eye.revision, **state, **content), computed.value))
    with transaction.atomic():
        if made:
            _store(made)
        riders.filter(eye__in=failing).update(due_at=timezone.now())
        riders.exclude(eye__in=failing).update(status=Job.Status.DONE, progress=1, finished_at=timezone.now())
