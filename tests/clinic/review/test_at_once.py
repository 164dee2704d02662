"""Two people press Save in the same instant, each on a connection of their own."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connections
from django.urls import reverse

from clinic.review.summary import summarise

pytestmark = pytest.mark.django_db(transaction=True)


def test_exactly_one_of_two_simultaneous_edits_is_stored(patient_with, fields, work, signed_in):
    patient = patient_with(fields(count=3))
    eye, day = patient.eyes.get(side="OD"), dt.date.today() - dt.timedelta(150)
    exam, drops = eye.exams.first(), eye.treatments.create(kind="drops", name="Timolol", date=day)
    doctors = [signed_in("clinician", name=name) for name in ("first", "second")]

    def winner(view, about, name, values, **shared):
        start = Barrier(2)

        def post(doctor, value):
            try:
                start.wait()
                return doctor.post(
                    reverse(f"review:{view}", args=[about]), {name: value, **shared}
                ).status_code
            finally:
                connections.close_all()

        with ThreadPoolExecutor(2) as pool:
            statuses = list(pool.map(post, doctors, values))
        assert sorted(statuses) == [302, 409]
        return values[statuses.index(302)]

    assert winner("leave_out", exam.pk, "reason", ["Lid", "Tired"]) == eye.exams.first().excluded
    assert (
        winner("details", eye.pk, "target_pressure", [12, 18]) == patient.eyes.get(side="OD").target_pressure
    )
    assert winner("baseline", eye.pk, "reason", ["One", "Two"], date=day) == eye.baselines.get().reason
    assert winner("stop", drops.pk, "date", [day, dt.date.today()]) == eye.treatments.get().stopped
    chosen = winner("clinician", patient.key, "clinician", [doctor.user.pk for doctor in doctors])
    patient.refresh_from_db()
    assert patient.clinician_id == chosen
    work("today")
    seen = summarise(patient).token
    plan = winner("overview", patient.key, "plan", ["Operate", "Watch"], seen=seen, OD="agree")
    assert plan == patient.sign_offs.get().plan
