"""Graded pictures and fields, and a validation of the shipped models. A visitor asks for it: it is slow."""

import datetime as dt
from contextlib import suppress
from dataclasses import replace

import numpy as np
from django.db import transaction
from django.utils import timezone

from clinic.analysis import registry
from clinic.demo import graded
from clinic.demo.cast import SIDES, cast
from clinic.grading import grades, training
from clinic.grading.grades import Answer, Opinion
from clinic.grading.models import Question
from clinic.jobs import running
from clinic.jobs.models import Job
from clinic.records.filing import Filing, file_exams
from clinic.records.models import Eye, Identifier, Measurement
from ml.exams import Picture, Side
from ml.models.catalogue import MODELS
from ml.models.diagnostic import mirrored
from ml.models.map_inputs import MAPS
from ml.simulation import pictures
from ml.simulation.fundus import Cup
from ml.training.dataset import TooFewEyes

JOB = "demo-graded"
PREFIX = "SIM-P"
# A patient's diagnosis, and the range of their eyes' damage.
GROUPS = [
    *[(Opinion(Answer.NORMAL), (0.0, 0.0))] * 14,
    *[(Opinion(Answer.SUSPECT), (0.0, 0.0))] * 12,
    *[(Opinion(Answer.NTG, severity="early"), (0.1, 0.45))] * 12,
    *[(Opinion(Answer.GLAUCOMA, severity="moderate"), (0.45, 0.7))] * 3,
    *[(Opinion(Answer.GLAUCOMA, severity="severe"), (0.7, 0.95))] * 3,
]
FIRST_SEED = 50_000  # past every eye that the shipped weights were trained or tested on
FIELD_ANSWERS = {"fast": True, "slow": True, "healthy": False, "stable": False, "cataract": False}
MIN_FIELDS = 6


def _simulate(number: int, side: Side, date: dt.date) -> tuple[list[Picture], float]:
    """The pictures that each network would read of this eye, and its axial length."""
    truth, damage = GROUPS[number]
    seed = FIRST_SEED + 2 * number + SIDES.index(side)
    random = np.random.default_rng([seed, 9])
    eye, drawn = pictures.simulated_eye(seed, random.uniform(*damage)), {}
    if truth.answer == Answer.SUSPECT:
        ratio = random.normal(0.5, 0.09)
        eye = replace(eye, cup=Cup(ratio, ratio * random.uniform(1, 1.12)))
    else:
        drawn = {kind: pictures.oct_map(eye, kind) for kind in MAPS}
    if truth.answer in (Answer.SUSPECT, Answer.NTG):
        drawn["bmo_overview"] = np.asarray(pictures.bmo_centre(eye, 300))
    blank = Picture(eye=side, date=date, instrument="Simulated", shows=MAPS[0])
    found = [replace(blank, shows=kind, pixels=mirrored(pixels, blank)) for kind, pixels in drawn.items()]
    return found, round(eye.axial_length_mm, 1)


def _add_pictures(job: Job, random: np.random.Generator) -> None:
    date = timezone.localdate() - dt.timedelta(60)
    simulated: dict = {}
    for number in range(len(GROUPS)):
        running.report(job, number / len(GROUPS), "Simulating pictures")
        simulated |= {(number, side): _simulate(number, side, date) for side in SIDES}
    with transaction.atomic():
        births = [date - dt.timedelta(int(days)) for days in random.uniform(45, 80, len(GROUPS)) * 365]
        eyes = graded.enrol(PREFIX, "Picture set", births)
        Measurement.objects.bulk_create(
            Measurement(eye=eyes[key], kind=Measurement.Kind.AXIAL_LENGTH, date=date, value=length)
            for key, (_, length) in simulated.items()
        )
        file_exams([Filing(eyes[key].pk, p) for key, (own, _) in simulated.items() for p in own], bulk=True)
        # Their heatmaps take minutes, and would starve the validations that the visitor is waiting for.
        scoring = Job.objects.filter(eye__in=eyes.values(), queue=Job.Queue.MODELS)
        scoring.update(due_at=timezone.now() + dt.timedelta(seconds=90))
        truths = [(eye, GROUPS[number][0]) for (number, _), eye in eyes.items()]
        _settle(Question.DIAGNOSIS, truths, random)
        _settle(Question.FIELD, _field_truths(), random)


def _field_truths() -> list[tuple[Eye, Opinion]]:
    """The tour's own patients are left for a visitor to grade, and any that one has begun stays theirs."""
    truths = []
    for player in cast(timezone.localdate()):
        eyes = Eye.objects.filter(patient__identifiers__value=player.identity.patient_id)
        for eye in eyes.filter(pk__in=grades.ungraded(Question.FIELD)) if not player.story.example else ():
            worsens = FIELD_ANSWERS.get(player.course_name(eye.side))
            visits = grades.visits_of(grades.exams_until(eye, Question.FIELD))
            if worsens is not None and len(visits) >= MIN_FIELDS:
                since = visits[len(visits) // 2] if worsens else None
                truths.append((eye, Opinion(Answer.PROGRESSING if worsens else Answer.STABLE, since)))
    return truths


def _settle(question: str, truths: list[tuple[Eye, Opinion]], random: np.random.Generator) -> None:
    graders = graded.graders()
    for eye, truth in truths:
        exams = grades.exams_until(eye, question)
        dates = grades.visits_of(exams)
        answers = graded.two_answers(truth, dates, random)
        graded.record(eye, question, [exam.pk for exam in exams], dates[-1], graders, answers, truth)


def run(job: Job) -> None:
    if not Identifier.objects.filter(value__startswith=PREFIX).exists():
        _add_pictures(job, np.random.default_rng(5))
    for version in map(registry.shipped_version, MODELS):
        if not registry.validations_of(version).exists():
            with suppress(TooFewEyes, registry.NotAllowed):  # no photograph is graded
                training.start_validation(version, job.requested_by)
