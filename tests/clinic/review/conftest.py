import datetime as dt
from dataclasses import replace

import pytest
from django.urls import reverse

from ml.simulation.fields import COURSES, simulate_fields

TODAY = dt.date.today()


@pytest.fixture
def fields():
    """fields("fast", "OD") are half-yearly simulated fields, the last of them `ago` days old."""

    def make(course="stable", eye="OD", count=10, ago=100, seed=1, **changes):
        dates = [TODAY - dt.timedelta(ago + 183 * back) for back in reversed(range(count))]
        return list(
            simulate_fields(replace(COURSES[course], **changes), eye=eye, dates=dates, age=60, seed=seed)
        )

    return make


@pytest.fixture
def doctor(signed_in):
    return signed_in("clinician")


@pytest.fixture
def listed(doctor):
    """listed("new") is the lines of that view of the worklist."""
    return lambda view="all", **query: doctor.get(
        reverse("review:worklist"), {"view": view, **query}
    ).context["lines"]


@pytest.fixture
def overview(doctor):
    return lambda patient: doctor.get(reverse("review:overview", args=[patient.key]))


@pytest.fixture
def sign(doctor, overview):
    """sign(patient) agrees with a freshly loaded overview, unless told otherwise."""

    def post(patient, **answers):
        answers = {"seen": overview(patient).context["summary"].token, "OD": "agree", "OS": "agree"} | answers
        return doctor.post(reverse("review:overview", args=[patient.key]), answers)

    return post


@pytest.fixture
def add():
    """add(patient, exams) files more exams on a patient."""
    from clinic.records.filing import Filing, file_exams

    return lambda patient, exams: file_exams([Filing(patient.eyes.get(side=e.eye).pk, e) for e in exams])
