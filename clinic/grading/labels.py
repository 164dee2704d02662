"""Labels from a table, for eyes that were graded somewhere else."""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass

from django.db import transaction

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.grading import grades
from clinic.grading.grades import Answer, NotGraded, Opinion, State
from clinic.grading.models import Grading
from clinic.readers import limits
from clinic.readers.cells import BadValue
from clinic.readers.contents import DateOrder, Identity, Problem
from clinic.readers.tables import Row, column_key, open_table
from clinic.records import lookup
from clinic.records.models import Patient
from ml.exams import Side

ALIASES = {
    "answer": "label",
    "grade": "label",
    "diagnosis": "label",
    "first_progression": "since",
    "last_visit": "until",
}
SPELLINGS = {
    "progression": Answer.PROGRESSING,
    "progressed": Answer.PROGRESSING,
    "healthy": Answer.NORMAL,
    "poag": Answer.GLAUCOMA,
    **{column_key(label): answer for answer, label in Answer.choices},
}


@dataclass(frozen=True)
class Entry:
    line: int
    who: Identity
    side: Side
    opinion: Opinion
    until: dt.date | None


def _entry(row: Row, question: str) -> Entry:
    word = column_key(row.text("label"))
    answer = str(SPELLINGS.get(word, word))
    if answer not in grades.answers_to(question):
        raise row.bad("label", f"is not one of {', '.join(grades.answers_to(question))}")
    since, until = (row.date(column) if row.filled(column) else None for column in ("since", "until"))
    severity = row.text("severity").lower() if row.filled("severity") else ""
    return Entry(row.line, lookup.named_in(row), row.eye(), Opinion(answer, since, severity), until)


@transaction.atomic
def _store(entry: Entry, patient: Patient, question: str, by: User | None) -> None:
    eye = patient.eyes.select_for_update().get(side=entry.side)
    earlier = grades.current(question).filter(eye=eye)
    if earlier.exclude(state=State.IMPORTED).exists():
        raise NotGraded("Clinicians here have graded this eye, and their answer is kept.")
    exams = grades.exams_until(eye, question, entry.until or dt.date.max)
    visits = grades.visits_of(exams)
    if not visits:
        raise NotGraded("This eye has no test for the label to apply to. Import its tests first.")
    opinion = entry.opinion
    if opinion.since:
        # A date from the notes may fall between visits: the next one is the first that can show it.
        opinion = Opinion(
            opinion.answer,
            next((day for day in visits if day >= opinion.since), dt.date.max),
            opinion.severity,
        )
    grades.check(opinion, question, visits)
    values = {"exams": sorted(exam.pk for exam in exams), "until": visits[-1], **vars(opinion)}
    Grading.objects.update_or_create(
        eye=eye, question=question, current=True, state=State.IMPORTED, defaults=values
    )
    audit.record(by, "changed", "label imported", [eye.patient.key], eye=eye.pk)


def import_labels(
    data: bytes,
    question: str,
    by: User | None,
    date_order: DateOrder | None = None,
    *,
    trust_ids: bool = False,
) -> tuple[int, list[Problem]]:
    """Store a table's labels, or raise `Refused`. Gives how many eyes got one, and why any row did not."""
    limits.check_size(len(data))
    table = open_table(
        data, ("patient", "eye", "label"), aliases=ALIASES, dates_in=("since", "until"), date_order=date_order
    )
    entries, problems = table.parse(lambda row: _entry(row, question))
    patients = lookup.Lookup([entry.who for entry in entries], trust_ids=trust_ids)
    by_eye = defaultdict(list)
    for entry in entries:
        try:
            by_eye[patients.patient(entry.who), entry.side].append(entry)
        except BadValue as why:
            problems.append(Problem(str(why), entry.line))
    stored = 0
    for (patient, _), (first, *others) in by_eye.items():
        try:
            if other := next(
                (o for o in others if (o.opinion, o.until) != (first.opinion, first.until)), None
            ):
                raise NotGraded(f"Row {other.line} gives this eye another label, so neither is used.")
            _store(first, patient, question, by)
            stored += 1
        except NotGraded as why:
            problems.append(Problem(str(why), first.line))
    return stored, sorted(problems, key=lambda problem: problem.row or 0)
