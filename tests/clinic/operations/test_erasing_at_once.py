"""An erasure races workers and people, each on a connection of their own."""

import datetime as dt
import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connections
from django.urls import reverse

from clinic.jobs import running
from clinic.jobs.models import Job
from clinic.records.models import Exam, Patient
from ml.simulation.fields import simulate_fields

DATES = [dt.date(2020 + year, 3, 1) for year in range(3)]


@pytest.mark.django_db(transaction=True)
def test_nobody_meets_an_error_and_nothing_is_left(patient_with, signed_in):
    admin, doctor, technician = (signed_in(role) for role in ("admin", "clinician", "technician"))
    for seed in range(int(os.environ.get("RACES", 4))):
        tests = [
            one
            for eye in ("OD", "OS")
            for one in simulate_fields("slow", eye=eye, dates=DATES, age=60, seed=seed)
        ]
        patient, other = patient_with(tests), patient_with()
        eye, confirmation = patient.eyes.first(), {"confirmation": patient.shown_id}
        tasks = [
            lambda p=patient, c=confirmation: admin.post(reverse("operations:erase", args=[p.key]), c),
            lambda e=eye: doctor.post(reverse("review:details", args=[e.pk]), {"target_pressure": 14}),
            lambda p=patient, o=other: technician.post(
                reverse("intake:merge", args=[p.key]), {"patient": o.key}
            ),
            lambda: running.run_pending("today"),
        ]
        start = Barrier(len(tasks))

        def run(task, start=start):
            try:
                start.wait()
                return task()
            finally:
                connections.close_all()

        with ThreadPoolExecutor(len(tasks)) as pool:
            *answers, _ = pool.map(run, tasks)
        assert all(answer.status_code < 500 for answer in answers)
        assert not Job.objects.filter(status="failed").exists()
        if Patient.objects.filter(
            pk=patient.pk
        ).exists():  # the merge came first, so the admin must look again
            admin.post(reverse("operations:erase", args=[patient.key]), confirmation)
        assert not Exam.objects.exists()
