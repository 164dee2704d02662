"""Blind double grading: two clinicians answer alone, and a third chooses between them where they differ."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, QuerySet
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.grading.models import Answered, Grade, Grading, Question
from clinic.records.loading import value_as
from clinic.records.models import Exam, Eye
from ml.agreement import cohen_kappa
from ml.exams import RnflScan
from ml.models import contract
from ml.oct.series import why_unusable

Answer, State = Answered.Answer, Grading.State

KINDS: dict[str, tuple[str, ...]] = {
    Question.RNFL: ("rnfl",),
    Question.FIELD: ("field",),
    Question.DIAGNOSIS: ("field", "rnfl", "picture"),
}
MIN_VISITS: dict[str, int] = {Question.RNFL: 3, Question.FIELD: 3, Question.DIAGNOSIS: 1}
NEEDS: dict[str, str] = {
    Question.RNFL: f"scans from {MIN_VISITS[Question.RNFL]} visits",
    Question.FIELD: f"fields from {MIN_VISITS[Question.FIELD]} visits",
    Question.DIAGNOSIS: "a scan or a picture",
}
DIAGNOSIS_REACHES_BACK = dt.timedelta(days=366)
TAKE_BACK_WITHIN = dt.timedelta(minutes=5)


class NotGraded(Exception):
    """Nothing was recorded. The message says why."""


class AlreadyGraded(NotGraded):
    """Another answer came first, perhaps the same person's."""


@dataclass(frozen=True)
class Opinion:
    answer: str
    since: dt.date | None = None
    severity: str = ""

    @classmethod
    def of(cls, row: Answered) -> "Opinion":
        return cls(row.answer, row.since, row.severity)


def answers_to(question: str) -> tuple[str, ...]:
    return (*contract.ANSWERS[cast(contract.Question, question)], Answer.UNGRADABLE)


def current(question: str) -> QuerySet[Grading]:
    return Grading.objects.filter(question=question, current=True)


def gradable_exams(question: str) -> QuerySet[Exam]:
    return Exam.objects.filter(kind__in=KINDS[question], excluded="")


def exams_until(eye: Eye, question: str, until: dt.date = dt.date.max) -> list[Exam]:
    """The tests that an answer covers. A diagnosis covers a year, as the eye may have been well before."""
    exams = list(eye.exams.filter(kind__in=KINDS[question], excluded="", date__lte=until))
    if question != Question.DIAGNOSIS:
        return exams
    newest = max((exam.date for exam in exams if exam.kind != "field"), default=dt.date.max)
    return [exam for exam in exams if newest - exam.date <= DIAGNOSIS_REACHES_BACK]


def exams_to_grade(eye: Eye, question: str) -> list[Exam]:
    """The tests to show a grader: what the first grader saw, or else what the eye has today."""
    grading = current(question).filter(eye=eye).first()
    return (
        list(eye.exams.filter(pk__in=grading.exams, excluded="")) if grading else exams_until(eye, question)
    )


def visits_of(exams: list[Exam]) -> list[dt.date]:
    """The days with a test that can be read."""
    return sorted(
        {
            e.date
            for e in exams
            if not e.excluded and not (e.kind == "rnfl" and why_unusable(value_as(e, RnflScan)))
        }
    )


def _others(question: str, state: str, user: User) -> QuerySet[Grading]:
    return current(question).filter(state=state).exclude(grades__grader=user)


def disputes_for(user: User, question: str) -> QuerySet[Grading]:
    return _others(question, State.DISPUTED, user)


def ungraded(question: str) -> QuerySet[Exam, int]:
    """Ids of the eyes with enough visits that nobody has answered for."""
    exams = gradable_exams(question).filter(~Exists(current(question).filter(eye=OuterRef("eye"))))
    if question == Question.DIAGNOSIS:
        exams = exams.exclude(kind="field")  # fields help the grader, but no diagnostic model reads them
    counted = exams.order_by("eye").values("eye").annotate(visits=Count("date", distinct=True))
    return counted.filter(visits__gte=MIN_VISITS[question]).values_list("eye", flat=True)


def waiting_for(user: User, question: str) -> int:
    return _others(question, State.OPEN, user).count() + ungraded(question).count()


def next_eye(user: User, question: str, after: int = 0) -> int | None:
    """The next eye to grade, in one fixed order that says nothing of what anyone else thought."""
    halfway = _others(question, State.OPEN, user).order_by("eye").values_list("eye", flat=True)
    found = [ids.filter(eye__gt=after).first() for ids in (halfway, ungraded(question))]
    return min(filter(None, found), default=None)


def next_dispute(user: User, question: str, after: int = 0) -> int | None:
    return (
        disputes_for(user, question)
        .filter(eye__gt=after)
        .order_by("eye")
        .values_list("eye", flat=True)
        .first()
    )


def may_grade(user: User, eye: Eye, question: str) -> bool:
    """Whether the eye needs this clinician's answer: nobody has given one, or one other clinician has."""
    return (
        not current(question).filter(eye=eye).exists()
        or _others(question, State.OPEN, user).filter(eye=eye).exists()
    )


def own_opinion(user: User, eye: Eye, question: str) -> Opinion | None:
    """What this clinician has answered for the eye, as a grader or as its adjudicator."""
    mine = Grade.objects.filter(grading__in=current(question).filter(eye=eye), grader=user).first()
    return Opinion.of(mine) if mine else None


def check(opinion: Opinion, question: str, visits: list[dt.date]) -> None:
    if opinion.answer not in answers_to(question):
        raise NotGraded("Choose an answer.")
    if opinion.answer == Answer.PROGRESSING and opinion.since not in visits[1:]:
        raise NotGraded("Name the first visit after the baseline that shows progression.")
    if opinion.answer != Answer.PROGRESSING and opinion.since:
        raise NotGraded("Only a progressing eye has a first visit that shows progression.")
    glaucoma = opinion.answer in (Answer.NTG, Answer.GLAUCOMA)
    if opinion.severity not in (("", *contract.SEVERITIES) if glaucoma else ("",)):
        raise NotGraded("Only glaucoma has a severity: early, moderate or severe.")


def _settle(grading: Grading, state: str, opinion: Opinion) -> None:
    grading.state = state
    grading.answer, grading.since, grading.severity = opinion.answer, opinion.since, opinion.severity
    grading.save()


def _locked(eye: Eye, question: str) -> Grading | None:
    Eye.objects.select_for_update().get(pk=eye.pk)
    return current(question).filter(eye=eye).first()


@transaction.atomic
def grade(eye: Eye, question: str, grader: User, opinion: Opinion, seen: list[int] | None = None) -> Grade:
    """Record one clinician's answer. `seen` is the exams that were on their screen."""
    grading = _locked(eye, question)
    if not may_grade(grader, eye, question):
        raise AlreadyGraded("This eye already has your answer, or has all the answers that it needs.")
    exams = exams_to_grade(eye, question)
    ids = sorted(exam.pk for exam in exams)
    if not exams or (seen is not None and sorted(seen) != ids):
        raise NotGraded("This eye's tests changed while you were grading it. Look at it again.")
    visits = visits_of(exams)
    check(opinion, question, visits)
    if grading:
        agreed = Opinion.of(grading.grades.get()) == opinion
        _settle(grading, *((State.AGREED, opinion) if agreed else (State.DISPUTED, Opinion(""))))
    else:
        until = max(visits, default=exams[-1].date)
        grading = Grading.objects.create(eye=eye, question=question, exams=ids, until=until)
    audit.record(grader, "changed", "grade", [eye.patient.key], grading=grading.pk)
    return Grade.objects.create(grading=grading, grader=grader, **vars(opinion))


def opinions(grading: Grading) -> list[Opinion]:
    """The two answers, in an order that does not say who gave which."""
    found = [Opinion.of(grade) for grade in grading.grades.filter(adjudicates=False)]
    return sorted(found, key=lambda opinion: (opinion.answer, str(opinion.since), opinion.severity))


@transaction.atomic
def adjudicate(eye: Eye, question: str, judge: User, opinion: Opinion) -> Grade:
    grading = _locked(eye, question)
    if not grading or grading.state != State.DISPUTED:
        raise AlreadyGraded("This eye has no disagreement to settle.")
    if grading.grades.filter(grader=judge).exists():
        raise NotGraded("You graded this eye, so a third clinician has to settle it.")
    if opinion not in opinions(grading):
        raise NotGraded("Choose one of the two graders' answers.")
    _settle(grading, State.ADJUDICATED, opinion)
    audit.record(judge, "changed", "adjudication", [eye.patient.key], grading=grading.pk)
    return Grade.objects.create(grading=grading, grader=judge, adjudicates=True, **vars(opinion))


def last_grade(user: User, question: str) -> Grade | None:
    """The answer that this clinician may still take back, after a slip of the finger."""
    recent = Grade.objects.filter(grader=user, created_at__gt=timezone.now() - TAKE_BACK_WITHIN)
    return (
        recent.filter(grading__question=question, grading__current=True).select_related("grading__eye").last()
    )


@transaction.atomic
def take_back(user: User, question: str, grade_id: int) -> Grade:
    mine = last_grade(user, question)
    grading = _locked(mine.grading.eye, question) if mine and mine.pk == grade_id else None
    if not mine or not grading or (grading.state == State.ADJUDICATED and not mine.adjudicates):
        raise NotGraded("That answer can no longer be taken back.")
    audit.record(user, "changed", "grade taken back", [grading.eye.patient.key], grading=grading.pk)
    Grade.objects.filter(pk=mine.pk).delete()
    if left := grading.grades.count():
        _settle(grading, State.DISPUTED if left == 2 else State.OPEN, Opinion(""))
    else:
        grading.delete()
    return mine


@transaction.atomic
def grade_afresh(grading: Grading, user: User) -> None:
    """Set a settled answer aside, as when the eye has new visits. With enough of them, it is queued again."""
    if Grading.objects.filter(pk=grading.pk, current=True, state__in=Grading.SETTLED).update(current=False):
        audit.record(user, "changed", "grading set aside", [grading.eye.patient.key], grading=grading.pk)


def set_aside_stale(eye_ids: Sequence[int]) -> None:
    """Set aside each answer that rested on a test which has left the eye, as when it was misfiled."""
    for grading in Grading.objects.filter(eye__in=eye_ids, current=True):
        exams = Exam.objects.filter(eye=grading.eye_id, pk__in=grading.exams)
        # Until it is settled, every grader must be able to see the same tests.
        exams = exams if grading.state in Grading.SETTLED else exams.filter(excluded="")
        if exams.count() < len(grading.exams):
            Grading.objects.filter(pk=grading.pk).update(current=False)


def on_change(eye_ids: Sequence[int], bulk: bool) -> None:
    # After the commit, since a merge moves an eye's exams first and its gradings later.
    transaction.on_commit(partial(set_aside_stale, eye_ids))


@dataclass(frozen=True)
class Agreement:
    eyes: int  # with two answers
    same_answer: float
    same_in_full: float  # the visit or the severity too
    kappa: float | None


def agreement(question: str) -> Agreement | None:
    grades = Grade.objects.filter(grading__in=current(question), adjudicates=False)
    by_eye = defaultdict(list)
    for given in grades.order_by("grader"):
        by_eye[given.grading_id].append(Opinion.of(given))
    pairs = [pair for pair in by_eye.values() if len(pair) == 2]
    if not pairs:
        return None
    return Agreement(
        eyes=len(pairs),
        same_answer=sum(one.answer == other.answer for one, other in pairs) / len(pairs),
        same_in_full=sum(one == other for one, other in pairs) / len(pairs),
        kappa=cohen_kappa([one.answer for one, _ in pairs], [other.answer for _, other in pairs]),
    )


def tally(question: str) -> list[tuple[str, int]]:
    """Each answer's label, with how many eyes are settled on it."""
    settled = current(question).filter(state__in=Grading.SETTLED)
    counts = settled.values_list("answer").annotate(Count("pk")).order_by("answer")
    return [(str(Answer(answer).label), count) for answer, count in counts]
