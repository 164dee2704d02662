"""Simulated eyes with simulated graders' answers, so that the demo can grade, train and validate."""

import datetime as dt
from dataclasses import replace

import numpy as np
from django.db import transaction
from django.utils import timezone

from clinic.accounts.models import User
from clinic.grading.grades import Answer, Opinion, State
from clinic.grading.models import Grade, Grading, Question
from clinic.readers.contents import Identity
from clinic.records import patients
from clinic.records.filing import Filing, file_exams
from clinic.records.models import Eye
from clinic.review.models import GradedOnly
from ml.exams import DAYS_A_YEAR, RnflScan
from ml.models.contract import ANSWERS
from ml.simulation.rnfl_cohort import SimulatedEye, simulate_eye

PATIENTS = 42
VISITS = 6
MONTHS_APART = 9
KINDS = ("worsening", "healthy", "worsening", "healthy", "damaged")
# The last patients are left for a visitor: to settle, to grade second, and to grade first.
DISPUTED, GRADED_ONCE, UNGRADED = PATIENTS - 3, PATIENTS - 2, PATIENTS - 1
GRADER_ERRORS = 0.1


def _draw_eye(random: np.random.Generator, kind: str, age: float, years: np.ndarray) -> SimulatedEye:
    while True:
        eye = simulate_eye(random, 0, age, kind == "worsening", years)
        if eye.damaged == (kind != "healthy") and eye.progressed[-2] == (kind == "worsening"):
            return eye


def _mistaken(truth: Opinion, dates: list[dt.date]) -> Opinion:
    """A grader who is wrong sees progression a visit late, or sees some near the end that is not there."""
    if truth.answer in ANSWERS["diagnosis"]:
        return (
            Opinion(Answer.NTG, severity="early")
            if truth.answer == Answer.SUSPECT
            else Opinion(Answer.SUSPECT)
        )
    return Opinion(Answer.PROGRESSING, dates[dates.index(truth.since) + 1] if truth.since else dates[-2])


def _truths(simulated: SimulatedEye, scans: list[tuple[RnflScan, bool]]) -> dict[str, Opinion]:
    since = next((scan.date for scan, progressed in scans if progressed), None)
    global_um = scans[-1][0].sectors_um["g"]
    severity = "early" if global_um > 75 else "moderate" if global_um > 65 else "severe"
    return {
        Question.RNFL: Opinion(Answer.PROGRESSING if since else Answer.STABLE, since),
        Question.DIAGNOSIS: Opinion(Answer.GLAUCOMA, severity=severity)
        if simulated.damaged
        else Opinion(Answer.NORMAL),
    }


def graders() -> list[User]:
    unusable = {"is_active": False, "password": "!"}
    return [User.objects.get_or_create(unusable, username=f"simulated-grader-{n}")[0] for n in (1, 2, 3)]


def enrol(prefix: str, name: str, births: list[dt.date]) -> dict[tuple[int, str], Eye]:
    """The eyes of new patients who are kept only for grading, by the patient's number and the side."""
    identities = [
        Identity(
            patient_id=f"{prefix}{number + 1:02}",
            family_name=name,
            given_name=f"Patient {number + 1}",
            birth_date=born,
            sex="FM"[number % 2],
        )
        for number, born in enumerate(births)
    ]
    numbers = {person.pk: n for n, person in enumerate(patients.create(identities, simulated=True))}
    GradedOnly.objects.bulk_create(GradedOnly(patient_id=pk) for pk in numbers)
    eyes = Eye.objects.filter(patient__in=numbers).select_related("patient").order_by("patient", "side")
    return {(numbers[eye.patient_id], eye.side): eye for eye in eyes}


def two_answers(
    truth: Opinion, dates: list[dt.date], random: np.random.Generator, differ: bool = False
) -> list[Opinion]:
    answers = [truth, truth]
    if differ or random.random() < 2 * GRADER_ERRORS:
        answers[random.integers(2)] = _mistaken(truth, dates)
    return answers


def record(
    eye: Eye,
    question: str,
    exams: list[int],
    until: dt.date,
    by: list[User],
    answers: list[Opinion],
    settled: Opinion | None,
) -> None:
    """Store the answers so far. Without `settled`, the rest is left for a visitor."""
    state = State.OPEN if len(answers) == 1 else State.AGREED if answers[0] == answers[1] else State.DISPUTED
    if settled and state == State.DISPUTED:
        state, answers = State.ADJUDICATED, [*answers, settled]
    grading = Grading.objects.create(
        eye=eye, question=question, exams=exams, until=until, state=state, **vars(settled or Opinion(""))
    )
    Grade.objects.bulk_create(
        Grade(grading=grading, grader=by[turn], adjudicates=turn == 2, **vars(answer))
        for turn, answer in enumerate(answers)
    )


@transaction.atomic
def populate() -> None:
    random, today, by = np.random.default_rng(4), timezone.localdate(), graders()
    years = np.arange(VISITS) * MONTHS_APART / 12
    starts = [
        today - dt.timedelta(round(years[-1] * DAYS_A_YEAR) + int(random.integers(20, 150)))
        for _ in range(PATIENTS)
    ]
    ages = random.uniform(48, 80, PATIENTS)
    births = [start - dt.timedelta(round(age * DAYS_A_YEAR)) for start, age in zip(starts, ages, strict=True)]
    filings, graded = [], []
    for (number, _), eye in enrol("SIM-G", "Training set", births).items():
        simulated = _draw_eye(random, KINDS[number % len(KINDS)], ages[number], years)
        scans = simulated.scans(eye.side, starts[number])
        filings += [Filing(eye.pk, replace(scan, age=None)) for scan, _ in scans]
        graded.append((number, eye, [scan.date for scan, _ in scans], _truths(simulated, scans)))
    exam_ids = np.reshape([filed.exam_id for filed in file_exams(filings, bulk=True)], (-1, VISITS)).tolist()

    for (number, eye, dates, truths), ids in zip(graded, exam_ids, strict=True):
        for question, truth in truths.items() if number != UNGRADED else ():
            answers = two_answers(truth, dates, random, number == DISPUTED)[
                : 1 if number == GRADED_ONCE else 2
            ]
            seen = ids if question == Question.RNFL else ids[-2:]  # a diagnosis covers the last year
            record(eye, question, seen, dates[-1], by, answers, truth if number < DISPUTED else None)
