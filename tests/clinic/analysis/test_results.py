import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import pytest

from clinic import wiring
from clinic.analysis import computing, progression, results, scoring
from clinic.analysis.models import Result
from clinic.jobs import queueing, running
from clinic.jobs.models import Job
from clinic.records import patients, revisions
from clinic.records.loading import record_of, values_of
from ml import codec
from ml.exams import Picture, RnflScan
from ml.simulation.fields import simulate_fields
from ml.simulation.rnfl import simulate_scans

DATES = [dt.date(2015 + year, 3, 1) for year in range(6)]


@pytest.fixture
def eye(patient_with):
    fields = simulate_fields("fast", eye="OS", dates=DATES, age=60, seed=1)
    return patient_with(fields, birth_date=dt.date(1955, 3, 1)).eyes.get(side="OS")


def standing(eye):
    eye.refresh_from_db()
    return progression.standing(eye)


def test_a_result_names_its_inputs_norms_and_method(eye, work):
    assert standing(eye).state == "waiting"
    work("today")
    result = standing(eye).result
    assert sorted(result.inputs) == sorted(eye.exams.values_list("pk", flat=True))
    assert result.norms and result.method_version == progression.version()
    assert results.json_of(result)["verdict"]["state"] == standing(eye).value.verdict.state


def test_an_eye_without_tests_has_nothing_to_wait_for(eye):
    assert standing(eye.patient.eyes.get(side="OD")).state == "none"


def test_running_a_job_twice_changes_nothing(eye, work):
    work("today")
    before = list(Result.objects.values())
    computing.run(Job.objects.get(kind=progression.KIND))
    assert list(Result.objects.values()) == before


def test_a_new_birth_date_outdates_the_result_and_keeps_the_old_one(eye, work):
    work("today")
    old = standing(eye)
    eye.patient.birth_date = dt.date(1935, 3, 1)
    patients.save(eye.patient, None, ["birth_date"])
    assert standing(eye) == results.Standing("waiting")
    work("today")
    assert standing(eye).value.fields.fields[0].md > old.value.fields.fields[0].md + 0.5
    assert Result.objects.filter(pk=old.result.pk).exists()


def test_a_new_method_version_is_redone(eye, work, monkeypatch):
    work("today")
    assert computing.queue_stale(progression.KIND) == 0
    monkeypatch.setitem(
        wiring.RESULTS, progression.KIND, replace(wiring.RESULTS[progression.KIND], version=lambda: "next")
    )
    assert standing(eye).state == "waiting"
    assert computing.queue_stale(progression.KIND) == 1
    assert computing.queue_stale(progression.KIND) == 0
    work("bulk")
    assert standing(eye).result.method_version == "next"


def test_a_result_computed_across_a_change_is_dropped(eye, monkeypatch):
    def interrupted(eye):
        revisions.changed([eye.pk])
        return record_of(eye)

    monkeypatch.setattr(progression, "record_of", interrupted)
    running.run_next("today")
    assert not Result.objects.exists()
    monkeypatch.undo()
    running.run_pending("today")
    assert standing(eye).state == "current"


def test_a_failure_shows_until_the_record_changes(eye, monkeypatch):
    def refuse(eye):
        raise queueing.PermanentError("No norms.")

    monkeypatch.setattr(progression, "record_of", refuse)
    running.run_pending("today")
    assert standing(eye) == results.Standing("failed", reason="No norms.")
    revisions.changed([eye.pk])
    assert standing(eye).state == "waiting"


def test_a_scan_comes_back_whole(patient_with):
    [scan] = simulate_scans(DATES[:1], seed=1, eye="OD", age=61.5, pixels=True)
    eye = patient_with([scan]).eyes.get(side="OD")
    [stored] = values_of(eye, RnflScan, pixels=True)
    np.testing.assert_array_equal(stored.pixels, scan.pixels)
    np.testing.assert_array_equal(stored.profile_um, scan.profile_um)
    assert (stored.age, stored.sectors_um) == (scan.age, scan.sectors_um)
    assert values_of(eye, RnflScan)[0].pixels is None


@dataclass
class Sample:
    values: np.ndarray
    mean: float


def test_stored_values_keep_their_shape_and_gaps():
    data = codec.encode(Sample(np.array([[1, np.nan]], "f4"), np.float64("nan")))
    back = codec.decode(data, Sample)
    assert back.values.dtype == "f4" and back.values.shape == (1, 2) and np.isnan(back.mean)
    assert codec.as_json(data) == {"values": [[1, None]], "mean": None}


def test_a_picture_is_judged_with_the_axial_length_that_a_scan_states(patient_with):
    [scan] = simulate_scans(DATES[:1], seed=1, eye="OD", age=61.5)
    picture = Picture(eye="OD", date=DATES[0], shows="disc_photo", pixels=np.zeros((8, 8, 3), "u1"))
    eye = patient_with([replace(scan, axial_length_mm=27.5), picture]).eyes.get(side="OD")
    assert scoring.model_eye(eye, values_of(eye, Picture)).axial_length_mm == 27.5
