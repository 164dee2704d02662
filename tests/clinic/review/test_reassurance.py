"""What is missing, old or unmeasurable must never read as good news."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pytest
from django.urls import reverse
from django.utils.html import strip_tags

from clinic.records.tags import day
from ml.exams import MaculaScan, Printed
from ml.simulation.rnfl import simulate_scans
from tests import hazards
from tests.support import one_line

TODAY = dt.date.today()


@pytest.fixture
def shown(patient_with, work, overview):
    """shown(exams) is the overview of a new patient, once analysed."""

    def make(exams):
        patient = patient_with(exams)
        work("today")
        return overview(patient)

    return make


def captions(page):
    return {figure.title: figure.caption for figure in page.context["columns"][0].maps.leading}


def blind(field):
    return replace(field, db=np.zeros(54), device=None)


def scans(tests):
    return list(simulate_scans([test.date for test in tests], seed=1, eye="OD", age=60))


def test_an_eye_that_has_gone_blind_has_no_quiet_event_map(shown, fields):
    *before, last = fields("healthy")
    page = shown([*before, blind(last)])
    assert "Change" not in captions(page) and "Too advanced to judge" in page.text


def test_one_follow_up_cannot_clear_an_eye(shown, fields):
    page = shown(fields("fast", count=3))
    assert captions(page)["Change"] != "No alert"
    assert {method.worsening for method in page.context["summary"].by_side["OD"].methods} == {None}


def test_a_new_hemianopia_is_not_captioned_no_alert(shown, fields):
    *before, last = fields("healthy")
    page = shown([*before, replace(last, db=np.where(last.xy[:, 0] < 0, 0, last.db))])
    assert captions(page)["Change"].endswith("points worse")


def test_an_eye_at_the_floor_has_no_rate(shown, fields, listed):
    page = shown(list(map(blind, fields())))
    assert 'class="rate"' not in page.text
    assert listed()[0].eyes[0][2].rate is None


@pytest.mark.parametrize(
    ("changes", "name"),
    [({"stimulus": "V"}, "24-2 size V"), ({"scale": "octopus", "pattern": "G"}, "Octopus G"), ({}, "10-2")],
)
def test_the_series_in_use_leads_with_its_change_map(changes, name, shown, doctor):
    later = hazards.fields("fast", dates=hazards.DATES[2:], pattern="24-2" if changes else "10-2", rate_db=6)
    tests = [
        *hazards.fields(dates=hazards.DATES[:2]),
        *(replace(test, device=None, **changes) for test in later),
    ]
    column = (page := shown(tests)).context["columns"][0]
    assert list(captions(page)) == ["Baseline", f"Latest {name}", "Change"]
    assert captions(page)["Change"] == "Likely progression"
    assert column.summary.analysis.series_in_use in column.leading_plot and "borrowed" in page.text
    report = doctor.get(reverse("review:field_report", args=[column.summary.eye.pk]))
    assert report.text.count('aria-label="Change from baseline') == 6


def test_a_disc_without_deviations_claims_nothing_of_the_field(shown, fields):
    tests = [replace(test, stimulus="V") for test in fields("fast")]
    maps = shown(tests + scans(tests[-1:])).context["columns"][0].maps
    assert [one.title for one in maps.further] == ["RNFL sectors"]


def test_old_evidence_is_dated_and_no_recall_lies_in_the_past(shown, fields, sign):
    page = shown(fields("healthy", ago=3650))
    assert all(words in one_line(page.text) for words in ("No recent field", "Overdue since", "Due now"))
    assert "Suggested:" not in page.text and "outlook-plot" not in page.text
    sign(patient := page.context["patient"])
    assert patient.sign_offs.get().recall == TODAY


def test_an_eye_no_longer_tested_is_dated_and_keeps_nobody_overdue(shown, fields, listed, doctor):
    shown(fields("healthy", ago=30) + fields("healthy", "OS", ago=3000))
    assert not listed("overdue")
    assert doctor.get(reverse("review:worklist")).text.count("Last tested") == 1


def test_tests_without_maps_show_their_values_and_say_if_typed_in(shown, fields, listed):
    typed = [hazards.typed_in(-4.0 - n, date) for n, date in enumerate(hazards.DATES[-4:])]
    page = shown([*typed, MaculaScan(eye="OD", date=TODAY, device="Cirrus", gcipl_um={"g": 71.0})])
    field, macula = page.context["columns"][0].newest_tests
    assert (field.headline, macula.headline) == ("MD −7.00 (typed in)", "GCIPL 71 µm (device)")
    assert macula.url.startswith(reverse("review:oct_report", args=[macula.exam.eye_id]))
    words = one_line(strip_tags(page.text))
    assert "on 24-2 SITA, with typed-in values" in words and "MD −7.0 dB, typed in" in words
    assert "by sector" not in words
    assert len(listed()[0].eyes[0][2].sparkline.split()) == 4


def test_typed_indices_say_which_methods_cannot_tell(shown, fields):
    empty = {"xy": np.zeros((0, 2)), "db": np.zeros(0)}
    page = shown([replace(test, **empty, device=Printed(md=-4.0 - n)) for n, test in enumerate(fields())])
    assert "Needs 5 fields with their points" in page.text


def test_extrapolated_normal_values_are_flagged(shown, fields):
    assert "Age 120 is far outside" in one_line(shown([replace(fields(count=1)[0], age=120.5)]).text)


def test_a_sparkline_holds_one_kind_of_field(shown, fields, listed):
    tests = fields(count=8)
    shown([replace(test, strategy="Full Threshold") for test in tests[:3]] + tests[3:])
    assert len(listed()[0].eyes[0][2].sparkline.split()) == 5


def test_a_test_that_a_rule_left_out_offers_no_choice(shown, fields):
    page = shown([replace(test, false_positives=0.4) for test in fields(count=2)])
    assert "Leave out" not in strip_tags(page.text)


def test_a_drop_that_appears_after_the_sign_off_reopens_the_patient(
    patient_with, fields, work, listed, sign, doctor
):
    *before, last = fields("fast")
    patient = patient_with([*before, blind(last)])
    url = reverse("review:leave_out", args=[patient.eyes.get(side="OD").exams.last().pk])
    doctor.post(url, {"reason": "Asleep"})
    work("today")
    sign(patient)
    doctor.post(url, {"reason_seen": "Asleep"})
    work("today")
    assert [line.assessment.attention for line in listed("new")] == ["urgent"]


def test_a_lone_field_of_another_kind_stands_beside_the_last_and_dates_the_older_md(shown, doctor):
    page = shown([*hazards.fields(), hazards.lone_field(loss_db=20, stimulus="V")])
    assert list(captions(page)) == ["Earlier 24-2", "Latest 24-2 size V"]
    assert "24-2 SITA" in page.context["columns"][0].leading_plot
    assert f"dB ({day(hazards.DATES[-1])})" in one_line(strip_tags(page.text))
    assert "Earlier MD" in one_line(doctor.get(reverse("review:worklist")).text)
