"""An erasure races workers and people, each on a connection of their own."""

import datetime as dt
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connections
from django.urls import reverse

from clinic.intake import batches
from clinic.intake.models import Upload
from clinic.jobs import running
from clinic.jobs.models import Job
from clinic.records.models import Exam, Patient
from clinic.review.summary import summarise
from tests.clinic.intake.exports import ANA, dicom, fields, patient, table

# For the long run: `RACES=30 STAGGER_S=0.5`, which starts each task up to that much later.
RACES, STAGGER_S = int(os.environ.get("RACES", 3)), float(os.environ.get("STAGGER_S", 0))


def at_once(tasks, seed):
    start, chance = Barrier(len(tasks)), random.Random(seed)

    def run(task, delay):
        try:
            start.wait()
            time.sleep(delay)
            return task()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks, [chance.uniform(0, STAGGER_S) for _ in tasks]))


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("seed", range(RACES))
def test_nobody_meets_an_error_and_nothing_is_left(seed, patient_with, signed_in):
    roles = ["admin", "admin", "clinician", "clinician", "technician", "technician"]
    admin, other_admin, signer, doctor, merger, sender = (signed_in(role) for role in roles)
    second, stays = (replace(ANA, patient_id=f"9000{n}", birth_date=dt.date(1940 + n, 1, 20)) for n in (1, 2))
    people = [(who, fields(3, who=who, seed=n)) for n, who in enumerate([ANA, second, stays])]
    batches.receive([("visits.csv", table(*people))])
    running.run_pending("today")
    hers, his, other = patient(), patient(second), patient_with()
    eye, seen = hers.eyes.get(side="OS"), summarise(hers).token
    new = SimpleUploadedFile("new.dcm", dicom(fields(seed=9)[0]))

    def erase(client, record, who):
        return client.post(reverse("operations:erase", args=[record.key]), {"confirmation": who.patient_id})

    signed = {"seen": seen, "OD": "agree", "OS": "agree", "plan": "See again"}
    people = [
        lambda: erase(admin, hers, ANA),
        lambda: erase(other_admin, his, second),
        lambda: signer.post(reverse("review:overview", args=[hers.key]), signed),
        lambda: doctor.post(reverse("review:details", args=[eye.pk]), {"target_pressure": 14}),
        lambda: merger.post(reverse("intake:merge", args=[hers.key]), {"patient": other.key}),
        lambda: (sender.post(reverse("intake:upload"), {"files": new}), running.run_pending("today"))[0],
    ]
    answers = at_once([*people, lambda: running.run_pending("today")], seed)[:-1]
    assert all(answer.status_code < 500 for answer in answers)
    running.run_pending("today")
    assert not list(Job.objects.filter(attempts__gt=0).exclude(status="done").values_list("kind", "message"))
    if Patient.objects.filter(pk=hers.pk).exists():  # the merge came first, so the admin must look again
        erase(admin, hers, ANA)
    left = Exam.objects.filter(sources__isnull=False).values_list("eye__patient", flat=True)
    assert list(left) == [patient(stays).pk] * 3 and Exam.objects.count() == 3
    assert not Upload.objects.filter(state__in=Upload.BUSY).exists()
