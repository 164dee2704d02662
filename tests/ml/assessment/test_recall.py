import datetime as dt
from dataclasses import replace

import pytest

from ml.assessment.protocol import Intervals, Protocol
from ml.assessment.record import EyeHistory, PatientRecord
from tests import hazards
from tests.hazards import DATES, HAZARDS, fields, with_right
from tests.ml.assessment.support import assessed, codes


def months_to_field(record, *protocol):
    return round((assessed(record, *protocol).right.next_field - DATES[-1]).days / 30.44)


@pytest.mark.parametrize(
    ("diagnosis", "months"),
    [
        ("Ocular hypertension", 24),
        ("OHT", 24),
        ("Glaucoma suspect", 18),
        ("?POAG", 18),
        ("", 18),
        ("Normal tension glaucoma", 12),
        ("OHT, converted to POAG", 12),
        ("Glaucoma primario de ángulo abierto", 12),
    ],
)
def test_a_quiet_eye_is_recalled_by_its_diagnosis(diagnosis, months):
    assert months_to_field(with_right(diagnosis=diagnosis)) == months


def test_a_defect_outranks_a_diagnosis_that_it_has_overtaken():
    record = with_right(exams=fields("stable", depth_db=25), diagnosis="OHT")
    assert "conversion" in codes(assessed(record)) and months_to_field(record) <= 6


@pytest.mark.parametrize(("name", "months"), [("progressing", 4), ("above target", 3), ("sudden drop", 1)])
def test_more_at_stake_is_recalled_sooner(name, months):
    assert months_to_field(HAZARDS[name].record()) == months


def test_six_fields_in_two_years_is_only_for_new_glaucoma():
    def eye(dates, diagnosis):
        return PatientRecord(right=EyeHistory(side="OD", exams=fields(dates=dates), diagnosis=diagnosis))

    assert months_to_field(eye(DATES[-2:], "POAG")) == 4
    assert months_to_field(eye(DATES[-2:], "Acute angle closure")) == 4
    assert months_to_field(eye(DATES[-2:], "OHT")) == 18
    assert months_to_field(eye(DATES[1::4], "POAG")) == 12


def test_the_visit_names_its_tests_and_its_reason():
    recall = assessed(HAZARDS["RNFL drop"].record()).recall
    assert (recall.tests, recall.why) == (("OCT, right eye", "Pressure"), "Right eye. To confirm the loss.")


def test_an_eye_that_is_no_longer_tested_does_not_keep_the_patient_overdue():
    old = fields(dates=[date - dt.timedelta(3000) for date in DATES])
    found = assessed(replace(hazards.quiet_record(), right=EyeHistory(side="OD", exams=old)))
    assert not found.recall.overdue and "Field, right eye" in found.recall.tests
    assert codes(found, "OD") == ["stale"]


def test_the_clinic_sets_thresholds_and_intervals():
    own = Protocol(urgent_pressure=28, recall=Protocol().recall | {"early": Intervals(9, 6, 4, 3, 2)})
    assert months_to_field(hazards.quiet_record(), own) == 9
    assert [assessed(hazards.pressures(28), p).attention for p in (Protocol(), own)] == ["review", "urgent"]


def test_a_high_pressure_is_taken_again_within_days():
    assert (assessed(hazards.pressures(32)).recall.date - DATES[-1]).days == 7


def test_a_scan_that_is_due_waits_for_the_visit():
    found = assessed(with_right(exams=(*fields(), *hazards.scans()[:-3])))
    assert not found.recall.overdue and "OCT, both eyes" in found.recall.tests
