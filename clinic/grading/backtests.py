"""The prognosis back-tested on the clinic's own archive, as a job on the training queue."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.grading.models import Backtest
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from clinic.records.loading import values_of
from clinic.records.models import Patient
from clinic.records.revisions import chunks
from ml import codec
from ml.exams import EyeRecord, Field
from ml.models import cards
from ml.prognosis.forecast import MODEL
from ml.prognosis.history import history_of
from ml.training import backtest
from ml.training.dataset import TooFewEyes
from ml.training.plain_forecasts import NO_CHANGE, OLD_RULE

JOB = "backtest"


def start(by: User) -> None:
    """Queue a back-test, unless one is under way."""
    with transaction.atomic():
        if not Job.objects.filter(kind=JOB, status__in=Job.UNFINISHED).exists():
            audit.record(by, "changed", "back-test started")
            queueing.enqueue(JOB, by=by)


def _patients(job: Job) -> Iterator[backtest.Patient]:
    """Each patient's fields. Baselines are passed over, so that an eye's future runs on past an operation."""
    with_fields = Patient.objects.filter(eyes__exams__kind=Field.kind)
    if not settings.DEMO:
        with_fields = with_fields.filter(simulated=False)
    ids, done = list(with_fields.order_by("pk").values_list("pk", flat=True).distinct()), 0
    for chunk in chunks(ids):
        running.report(job, done / len(ids), f"{done:,} of {len(ids):,} patients")
        for patient in Patient.objects.filter(pk__in=chunk).order_by("pk").prefetch_related("eyes__exams"):
            eyes = {
                eye.side: history_of(EyeRecord(fields=tuple(values_of(eye, Field))))
                for eye in patient.eyes.all()
            }
            yield backtest.Patient(patient.pk, eyes.get("OD"), eyes.get("OS"), patient.sex)
        done += len(chunk)


def run(job: Job) -> None:
    if Backtest.objects.filter(job=job).exists():
        return
    of_eyes: list[backtest.EyeTrial] = []
    of_patients: list[backtest.PatientTrial] = []
    for patient in _patients(job):
        of_eyes += backtest.eye_trials(patient)
        of_patients += backtest.patient_trials(patient)
    figures, shortfall = [], ""
    try:
        figures = [*backtest.eye_figures(of_eyes), *backtest.list_figures(of_patients)]
    except TooFewEyes as error:
        shortfall = str(error)
    Backtest.objects.create(
        job=job,
        weights_sha256=cards.shipped(MODEL).card.sha256,
        patients=len({trial.patient for trial in of_eyes}),
        forecasts=len(of_eyes),
        falls=sum(trial.fell for trial in of_eyes),
        payload=codec.encode(figures),
        shortfall=shortfall,
    )


@dataclass(frozen=True)
class Row:
    """One measure: the forecast's figure and its rival's, as published and then at this clinic."""

    title: str
    rival: str
    figures: list[str]


@dataclass(frozen=True)
class Section:
    """What the Models page shows of the back-test."""

    rows: list[Row]
    result: Backtest | None  # the newest, if it was of today's weights
    shortfall: str  # why the newest gave no figures
    job: Job | None  # under way, or failed since that result
    warnings: list[str]
    demo: bool


# Each measure's title, its rival, and how its figures are written.
_ROWS = (
    (backtest.FALLS_IN_TOP, "Real falls of 3 dB in the riskiest fifth of eyes", OLD_RULE, ".0%"),
    (backtest.LOSS_IN_TOP, "Sight really lost in the top fifth of the worklist", OLD_RULE, ".0%"),
    (backtest.AUC, "AUC for a fall of 3 dB", OLD_RULE, ".2f"),
    (backtest.ERROR, "MD error, dB", NO_CHANGE, ".2f"),
    (backtest.COVERAGE, "Fields within the 90% limits", "", ".0%"),
)
Figures = dict[tuple[str, str], cards.Figure]


def _written(figure: cards.Figure | None, form: str) -> str:
    if figure is None:
        return ""
    interval = f" ({figure.low:{form}} to {figure.high:{form}})" if figure.method == backtest.MODEL else ""
    return f"{figure.value:{form}}{interval}"


def _warnings(own: Figures) -> Iterator[str]:
    if own[backtest.MODEL, backtest.ERROR_RATIO].value >= 1:
        yield "On this clinic's eyes the forecast of MD did no better than assuming no change."
    if (own[backtest.MODEL, backtest.COVERAGE].high or 1) < 0.88:
        yield "On this clinic's eyes the 90% limits were too narrow."


def section() -> Section:
    """The published back-test, beside the clinic's own if it has one."""
    card = cards.shipped(MODEL).card
    result = Backtest.objects.filter(weights_sha256=card.sha256).order_by("pk").last()
    shortfall = result.shortfall if result else ""
    if shortfall:
        result = None
    sources = (
        [card.results, codec.decode(result.payload, tuple[cards.Figure, ...])] if result else [card.results]
    )
    tables = [{(figure.method, figure.measure): figure for figure in source} for source in sources]
    rows = [
        Row(
            title,
            rival,
            [_written(t.get((m, measure)), form) for t in tables for m in (backtest.MODEL, rival)],
        )
        for measure, title, rival, form in _ROWS
    ]
    job = Job.objects.filter(kind=JOB).order_by("pk").last()
    return Section(
        rows=rows,
        result=result,
        shortfall=shortfall,
        job=job if job and job.status != Job.Status.DONE else None,
        warnings=list(_warnings(tables[1])) if result else [],
        demo=settings.DEMO,
    )
