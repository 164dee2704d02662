"""A table's target against the one on the record."""

import datetime as dt

import pytest
from django.utils import timezone

from clinic.assessment import stored
from clinic.intake import undoing
from clinic.jobs.models import Job
from clinic.records import clinical
from clinic.review.signing import sign_off
from clinic.review.summary import summarise
from tests.clinic.intake.exports import patient, send

pytestmark = pytest.mark.django_db


def table(days_ago, target):
    row = f"00123,1950-03-14,OD,{dt.date.today() - dt.timedelta(days_ago)},-3,16,{target}"
    return send(f"patient,birth_date,eye,date,md,pressure,target_pressure\n{row}\n".encode()).uploads.all()


def right_eye():
    return patient().eyes.get(side="OD")


@pytest.fixture
def differences(work):
    def levels():
        Job.objects.update(due_at=timezone.now())  # `send` puts the analyses off
        work("today", "bulk")
        return [f.level for f in stored.standing(patient()).value.findings if f.code == "table_differs"]

    return levels


@pytest.mark.parametrize("newer_first", [False, True])
def test_the_newest_tables_target_holds_until_it_is_undone(newer_first):
    uploads = {
        days: table(days, 18 if days == 400 else 12) for days in sorted((400, 10), reverse=not newer_first)
    }
    assert right_eye().target_pressure == 12
    undoing.undo(uploads[10], None)
    assert right_eye().target_pressure == 18


def test_a_persons_target_stays_and_a_lower_one_is_told(differences, person):
    table(400, 21)
    clinical.set_details(right_eye(), {"target_pressure": 18}, {"target_pressure": 21}, None)
    assert differences() == []
    lower = table(10, 12)
    assert (right_eye().target_pressure, differences()) == (18, ["review"])
    undoing.undo(lower, None)
    assert (right_eye().target_pressure, differences()) == (18, [])
    table(5, 17)
    assert differences() == ["watch"]
    sign_off(patient(), person("clinician"), seen=summarise(patient()).token)
    assert differences() == []
