import datetime as dt
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from clinic.demo.samples import opv
from clinic.readers.contents import Richness
from clinic.records.filing import Filing, file_exams
from clinic.records.loading import value_of
from clinic.records.models import Exam
from ml.exams import Printed, RnflScan
from ml.fields import doubts
from ml.oct.sectors import angles, profile_means
from tests.clinic.intake.exports import ANA, dicom, exams, fields, report, send, snapshot, table

pytestmark = pytest.mark.django_db


def in_every_order(patient, arrivals):
    """The exams that result, having checked that every order gives the same."""
    eye, seen = patient.eyes.get(side="OD"), []
    for order in permutations(arrivals):
        Exam.objects.all().delete()
        for value, richness in order:
            file_exams([Filing(eye.pk, value, richness)])
        seen.append(snapshot())
    assert all(one == seen[0] for one in seen)
    return [value_of(exam) for exam in eye.exams.all()]


def test_one_test_in_four_formats_is_one_exam_from_the_richest():
    [field] = fields()
    files = [
        table((ANA, [field])),
        report(field),
        opv.write_encapsulated(ANA, field, report(field)),
        dicom(field),
    ]
    ends = []
    for order in files, files[::-1]:
        Exam.objects.all().delete()
        for data in order:
            send(data)
        ends.append(snapshot())
    [exam] = exams()
    assert ends[0] == ends[1]
    assert (exam.richness, exam.sources.count()) == (Richness.NATIVE, 4)


def test_a_summary_a_transcription_and_rounded_values_join_the_whole_test(patient_with):
    [field] = fields()
    exact = replace(
        field, db=np.where(field.db > 0, field.db + 0.3, field.db), device=None, false_negatives=None
    )
    summary = replace(field, xy=np.empty((0, 2)), db=np.empty(0), device=Printed(md=field.device.md))
    slip = replace(field, db=field.db + 5 * (np.arange(54) == 3), transcribed=True)
    arrivals = [(exact, Richness.TABLE), (summary, Richness.SUMMARY), (slip, Richness.TRANSCRIBED)]
    [kept] = in_every_order(patient_with(), arrivals)
    assert np.array_equal(kept.db, exact.db) and not kept.transcribed
    assert (kept.device.md, kept.false_negatives) == (field.device.md, field.false_negatives)


def test_two_tests_on_one_day_stay_two(patient_with):
    first, second = fields(seed=1)[0], fields(seed=2)[0]
    summary = replace(second, xy=np.empty((0, 2)), db=np.empty(0), device=Printed(md=second.device.md))
    nearly = replace(first, db=first.db + (np.arange(54) == 3))
    arrivals = [(first, Richness.NATIVE), (second, Richness.NATIVE), (summary, Richness.SUMMARY)]
    assert len(in_every_order(patient_with(), arrivals)) == 2
    assert len(in_every_order(patient_with(), [(first, Richness.NATIVE), (nearly, Richness.TABLE)])) == 2


def test_a_scan_as_profile_and_as_sectors_is_one_and_its_repeat_another(patient_with):
    profile = 95 - 35 * np.cos(np.radians(2 * angles()))
    scan = RnflScan(eye="OD", date=dt.date(2020, 1, 2), time=dt.time(9), device="Spectralis", circle_mm=3.45)
    sectors = {name: float(round(um)) for name, um in profile_means(profile).items()}
    arrivals = [
        (replace(scan, profile_um=profile), Richness.NATIVE),
        (replace(scan, sectors_um=sectors), Richness.TABLE),
        (replace(scan, profile_um=profile + 0.8, time=dt.time(9, 5)), Richness.NATIVE),
    ]
    first, repeat = in_every_order(patient_with(), arrivals)
    assert (first.sectors_um, repeat.sectors_um) == (sectors, {})
    assert np.array_equal(first.profile_um, profile)


def test_a_blind_spot_on_the_wrong_side_is_flagged(patient_with):
    [field] = fields(course="healthy")
    db = np.where((field.xy == (-15, -3)).all(axis=1), 0.0, np.full(54, 29.0))
    patient_with([replace(field, db=db), replace(field, eye="OS")])
    assert {exam.eye.side: exam.flags for exam in Exam.objects.all()} == {"OD": [doubts.OTHER_EYE], "OS": []}


@pytest.mark.parametrize("order", [1, -1])
def test_a_field_unlike_the_eyes_history_is_flagged_whichever_came_first(patient_with, order):
    series = [*fields(3, course="advanced"), fields(4, course="healthy")[3]]
    eye = patient_with().eyes.get(side="OD")
    for field in series[::order]:
        file_exams([Filing(eye.pk, field)])
    assert [exam.flags for exam in eye.exams.all()] == [[], [], [], [doubts.UNLIKE]]


@pytest.mark.parametrize(("md", "count"), [(0.2, 1), (-12, 2)])
def test_an_md_that_the_days_points_cannot_give_is_another_test(md, count):
    [field] = fields(course="healthy")
    send(table((ANA, [replace(field, device=None, time=None)])))
    send(f"patient,birth_date,eye,date,md,psd\n00123,{ANA.birth_date},OD,{field.date},{md},2\n".encode())
    assert len(exams()) == count
