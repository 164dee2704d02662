import datetime as dt

import pytest

from clinic.records.models import Patient
from clinic.review.signing import sign_off
from clinic.review.summary import summarise
from ml.simulation.fields import simulate_fields


@pytest.fixture
def fields():
    """fields("fast", "OS") is a simulated series whose last test was `ago` days ago."""

    def make(course, eye, count=8, ago=10, age=60, **options):
        dates = [dt.date.today() - dt.timedelta(ago + 220 * back) for back in reversed(range(count))]
        return list(simulate_fields(course, eye=eye, dates=dates, age=age, seed=1 + (eye == "OS"), **options))

    return make


@pytest.fixture
def analyse(work):
    return lambda: work("today", "bulk")


@pytest.fixture
def patient(patient_with, fields, analyse):
    """The right eye is progressing and the left shows no change."""
    made = patient_with(
        fields("fast", "OD") + fields("healthy", "OS"),
        patient_id="MRN-4471",
        family_name="Núñez",
        given_name="Ana",
        birth_date=dt.date(dt.date.today().year - 64, 3, 4),
        sex="F",
    )
    analyse()
    assert [eye.verdict.state for eye in summarise(made).eyes] == ["progressing", "no_change"]
    return Patient.objects.get(pk=made.pk)


@pytest.fixture
def clinician(signed_in):
    return signed_in("clinician", name="Dr Okafor")


@pytest.fixture
def sign(clinician):
    return lambda patient, **more: sign_off(patient, clinician.user, seen=summarise(patient).token, **more)


@pytest.fixture
def exported(db):
    """exported(patient) lists what the audit trail says has left the clinic."""
    from auditlog.models import LogEntry

    def rows(patient):
        found = LogEntry.objects.filter(object_pk=str(patient.key), additional_data__action="exported")
        return list(found.order_by("pk").values_list("changes_text", flat=True))

    return rows
