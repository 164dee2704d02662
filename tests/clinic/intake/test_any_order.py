"""Uploads, decisions, corrections and their reversals in any order, against a model of whose each test is.

The suite runs a quick slice. For the long run: `SEQUENCES=10000 ./run test -k any_order --timeout 0`.
"""

import datetime as dt
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from unittest import mock

import pytest
from django.db import transaction
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from clinic import wiring
from clinic.intake import decisions, documents, outcomes, undoing
from clinic.intake.models import Upload
from clinic.operations import patient_data
from clinic.readers.contents import Identity, Richness
from clinic.records import corrections, details, merging
from clinic.records.corrections import Cannot
from clinic.records.models import Correction, Exam, Patient
from tests.clinic.intake.exports import ANA, BEN, fields, image, intake_work, send, table

CY = Identity(
    patient_id="00789", issuer="MRN", family_name="Lund", given_name="Cy", birth_date=dt.date(1944, 1, 9)
)
PEOPLE = (ANA, BEN, CY)
# A test is a person's number and a visit's. Its date is its own, so the date tells which test an exam is.
FILES = (
    ((0, 0), (0, 1)),
    ((0, 1),),
    ((1, 0), (1, 1)),
    ((0, 0), (1, 0)),
    ((1, 1), (2, 0)),
    ((2, 0), (2, 1)),
)
SEQUENCES = int(os.environ.get("SEQUENCES", 25))
anything = st.integers(0, 59)


def date_of(test):
    return dt.date(2015 + test[1], 1 + test[0], 20)


@cache
def content(number):
    def row(test):
        [one] = fields(seed=10 * test[0] + test[1], who=PEOPLE[test[0]])
        return PEOPLE[test[0]], [replace(one, date=date_of(test))]

    names = ["family_name", *(PEOPLE[person].family_name for person, _ in FILES[number])]
    lines = table(*map(row, FILES[number])).decode().splitlines()
    return "".join(f"{line},{name}\n" for line, name in zip(lines, names, strict=True)).encode()


@cache
def field_of(visit):
    return fields(seed=100 + visit)[0]


def one_of(items, number):
    items = list(items)
    return items[number % len(items)] if items else None


@dataclass
class Made:
    """A correction that stands."""

    kind: str
    row: Correction
    test: tuple = ()
    person: int | None = None  # who was moved to, merged away or renamed
    into: int | None = None


@dataclass
class Model:
    standing: list[Made] = field(default_factory=list)
    erased_people: set[int] = field(default_factory=set)
    by_hand: dict[tuple, int] = field(
        default_factory=dict
    )  # tests that a person placed: how many exams each is

    def made(self, kind, test):
        return [one for one in self.standing if (one.kind, one.test) == (kind, test)]

    def survivor(self, person):
        merge = next((one for one in self.standing if (one.kind, one.person) == ("merge", person)), None)
        return self.survivor(merge.into) if merge else person

    def lost_its_files(self, test):
        """It was moved away from someone who was then erased, and came under their name."""
        return test[0] in self.erased_people and test not in self.by_hand

    def place(self, test):
        moves = self.made("move", test)
        side = "OS" if len(self.made("eye", test)) % 2 else "OD"
        return self.survivor(moves[-1].person if moves else test[0]), side


class Clinic(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.transaction = transaction.atomic()
        self.transaction.__enter__()
        self.model = Model()
        self.uploads = {}  # by id: the tests that it may bring
        self.records = {}  # by person: the id of their record

    def teardown(self):
        transaction.set_rollback(True)
        self.transaction.__exit__(None, None, None)

    def settle(self):
        """Do the jobs, and give each waiting file to the holder of its id, as a technician would."""
        intake_work()
        while subject := decisions.held().order_by("pk").first():
            person = next(n for n, who in enumerate(PEOPLE) if who.patient_id == subject.stated_id)
            if person in self.model.erased_people:
                decisions.delete(subject, None)
            else:
                holder = Patient.objects.filter(identifiers__value=subject.stated_id).first()
                if holder:
                    decisions.assign(subject, holder, None)
                else:
                    decisions.as_new_patient(subject, subject.stated_id, None)
            intake_work()
        known = set(Patient.objects.values_list("pk", flat=True))
        self.records = {person: pk for person, pk in self.records.items() if pk in known}
        for person, who in enumerate(PEOPLE):
            if person not in self.records:
                for pk in Patient.objects.filter(identifiers__value=who.patient_id).values_list(
                    "pk", flat=True
                ):
                    self.records[person] = pk

    def living(self, number):
        people = [person for person in sorted(self.records) if self.model.survivor(person) == person]
        person = one_of(people, number)
        return person, Patient.objects.get(pk=self.records[person])

    def exam(self, number):
        untyped = Exam.objects.exclude(richness=Richness.TRANSCRIBED)
        exam = one_of(untyped.select_related("eye__patient").order_by("date"), number)
        return exam, exam and (exam.date.month - 1, exam.date.year - 2015)

    @rule(number=st.integers(0, len(FILES) - 1))
    def upload(self, number):
        upload = send(content(number)).uploads.first()
        if upload:
            self.uploads[upload.pk] = [
                test for test in FILES[number] if test[0] not in self.model.erased_people
            ]
        self.settle()

    def new_by_hand(self, number, exams):
        """A new test for a patient on whom someone has worked, so that no undo takes their record away."""
        person, patient = self.living(number)
        patient.eyes.update(diagnosis="Glaucoma")
        test = person, 2 + len(self.model.by_hand)
        self.model.by_hand[test] = exams
        return patient, test, replace(field_of(test[1]), date=date_of(test), age=None)

    @precondition(lambda self: self.records and len(self.model.by_hand) < 4)
    @rule(holder=anything, to=anything)
    def decide_on_a_mistyped_id(self, holder, to):
        patient, test, value = self.new_by_hand(to, exams=1)
        mistyped = replace(
            PEOPLE[self.living(holder)[0]], family_name="Stranger", birth_date=dt.date(1930, 1, test[1])
        )
        self.uploads[send(table((mistyped, [value]))).uploads.get().pk] = [test]
        decisions.assign(decisions.held().get(), patient, None)
        self.settle()

    @precondition(lambda self: self.records and len(self.model.by_hand) < 4)
    @rule(to=anything)
    def place_a_document_and_type_it_in(self, to):
        patient, test, value = self.new_by_hand(to, exams=2)
        upload = send(image((60 + test[1], 60))).uploads.get()
        document = documents.place(
            upload, patient, documents.values_in(upload, ["OD"], value.date, "document"), None
        )
        documents.transcribe(document, [value], None)
        self.uploads[upload.pk] = [test]

    @precondition(lambda self: self.uploads)
    @rule(number=anything)
    def undo_or_put_back(self, number):
        upload = Upload.objects.filter(pk=one_of(self.uploads, number))
        if not undoing.restore(upload, None):
            undoing.undo(upload, None)
        self.settle()

    @precondition(lambda self: self.records)
    @rule(number=anything, kind=st.sampled_from(["move", "move", "eye", "removal"]), to=anything)
    def correct(self, number, kind, to):
        (exam, test), (person, patient) = self.exam(number), self.living(to)
        if not exam or (kind == "move" and patient == exam.eye.patient):
            return
        if kind == "move":
            row = corrections.move_exam(exam, patient, None)
        elif kind == "eye":
            row = corrections.correct_eye(exam, None, mirror=False)
        else:
            row = corrections.remove_exam(exam, None)
        self.model.standing.append(Made(kind, row, test, person))

    @precondition(lambda self: len(self.records) > 1)
    @rule(first=anything, second=anything)
    def merge(self, first, second):
        (gone, absorbed), (kept, keeper) = self.living(first), self.living(second)
        if gone != kept:
            self.model.standing.append(Made("merge", merging.merge(absorbed, keeper, None), (), gone, kept))

    @precondition(lambda self: self.records)
    @rule(number=anything)
    def rename(self, number):
        person, patient = self.living(number)
        was = patient.family_name
        decisions.correct_patient(patient, {"family_name": f"{was}sen"}, {}, "", None)
        self.model.standing.append(Made("details", Correction.objects.latest("pk"), (), person))

    @precondition(lambda self: self.model.standing)
    @rule(number=anything)
    def reverse(self, number):
        made = one_of(self.model.standing, number)
        reverse = {"merge": merging.unmerge, "details": details.reverse}.get(made.kind, corrections.reverse)
        # Only an erasure or a later correction may stand in the way.
        may_refuse = self.model.erased_people or made is not self.model.standing[-1]
        with suppress(Cannot if may_refuse else ()):
            reverse(made.row, None)
            self.model.standing = [one for one in self.model.standing if one is not made]

    @precondition(lambda self: len(self.records) > 1 and not self.model.erased_people)
    @rule(number=anything)
    def erase(self, number):
        person, patient = self.living(number)
        model = self.model
        tests = {*model.by_hand, *(test for tests in FILES for test in tests)}
        gone = {test for test in tests if model.place(test)[0] == person}
        model.erased_people = {one for one in range(len(PEOPLE)) if model.survivor(one) == person}
        patient_data.erase(patient, None)
        left = set(Correction.objects.values_list("pk", flat=True))
        model.standing = [one for one in model.standing if one.row.pk in left and one.test not in gone]
        self.uploads = {pk: [t for t in tests if t not in gone] for pk, tests in self.uploads.items()}
        self.settle()

    @invariant()
    def each_test_is_where_the_model_says(self):
        states = dict(Upload.objects.values_list("pk", "state"))
        assert not set(states.values()) & set(Upload.BUSY)
        brought = {test for pk, tests in self.uploads.items() if states.get(pk) == "read" for test in tests}
        people = {pk: person for person, pk in self.records.items()}
        found = defaultdict(list)
        for date, patient, side in Exam.objects.values_list("date", "eye__patient", "eye__side"):
            found[date.month - 1, date.year - 2015].append((people[patient], side))
        for test in brought | set(found):
            places = [self.model.place(test)] * self.model.by_hand.get(test, 1)
            if self.model.made("removal", test):
                assert not found[test], test
            elif self.model.lost_its_files(test):
                assert found[test] in ([], places), test
            else:
                assert found[test] == (places if test in brought else []), test

    @invariant()
    def each_id_and_name_is_where_the_model_says(self):
        held = {pk: (name, set()) for pk, name in Patient.objects.values_list("pk", "family_name")}
        for pk, value in Patient.objects.filter(identifiers__isnull=False).values_list(
            "pk", "identifiers__value"
        ):
            held[pk][1].add(value)
        assert set(held) == set(self.records.values()) and not self.records.keys() & self.model.erased_people
        for person, pk in self.records.items():
            ids = {PEOPLE[one].patient_id for one in self.records if self.model.survivor(one) == person}
            renamed = sum((one.kind, one.person) == ("details", person) for one in self.model.standing)
            assert held[pk] == (PEOPLE[person].family_name + "sen" * renamed, ids)

    @rule(number=anything)
    def results_page_says_where_tests_are_now(self, number):
        if upload := Upload.objects.filter(pk=one_of(self.uploads, number), state="read").first():
            dates = [date_of(test) for test in self.uploads[upload.pk] if not self.model.lost_its_files(test)]
            holders = Exam.objects.filter(date__in=dates).values_list("eye__patient__key", flat=True)
            assert set(outcomes.of(upload).patients) == set(holders)


@pytest.mark.django_db
def test_corrections_hold_in_any_order():
    options = settings(
        max_examples=SEQUENCES,
        stateful_step_count=int(os.environ.get("STEPS", 14)),
        deadline=None,
        database=None,
        phases=[Phase.generate],  # shrinking takes minutes, and the sequences are short
        suppress_health_check=list(HealthCheck),
    )
    # Analysis has no say in whose a test is, and would take most of the time.
    with mock.patch.object(wiring, "AFTER_CHANGE", ()):
        run_state_machine_as_test(seed(int(os.environ.get("SEED", 16)))(Clinic), settings=options)
