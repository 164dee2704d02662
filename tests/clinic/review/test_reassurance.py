"""What is missing, old or unmeasurable must never read as good news."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pytest
from django.urls import reverse
from django.utils.html import strip_tags

from clinic.records import baselines, clinical
from clinic.review.summary import summarise
from ml.exams import MaculaScan, Printed
from ml.simulation.rnfl import simulate_scans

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
    return {figure.title: figure.caption for figure in page.context["columns"][0].figures}


def blind(field):
    return replace(field, db=np.zeros(54), device=None)


def scans(tests):
    return list(simulate_scans([test.date for test in tests], seed=1, eye="OD", age=60))


def test_an_eye_that_has_gone_blind_has_no_quiet_event_map(shown, fields):
    *before, last = fields("healthy")
    page = shown([*before, blind(last)])
    assert captions(page)["Change from baseline"] == "Too advanced to judge"
    assert "event analysis does not" not in page.text
    assert page.text.count("MD fell by") == 1


def test_one_follow_up_cannot_clear_an_eye(shown, fields):
    page = shown(fields("fast", count=3))
    assert captions(page)["Change from baseline"] != "No alert"
    assert {method.worsening for method in page.context["summary"].by_side["OD"].methods} == {None}


def test_a_new_hemianopia_is_not_captioned_no_alert(shown, fields):
    *before, last = fields("healthy")
    page = shown([*before, replace(last, db=np.where(last.xy[:, 0] < 0, 0, last.db))])
    assert captions(page)["Change from baseline"].endswith("worse, unconfirmed")


def test_an_eye_at_the_floor_has_no_rate(shown, fields, listed):
    page = shown(list(map(blind, fields())))
    assert "dB/y" not in page.text.partition("</header>")[2].partition("</header>")[0]
    assert "No rate at the floor" in page.text
    assert listed()[0].eyes[0].row.rate is None


def test_a_disc_without_deviations_claims_nothing_of_the_field(shown, fields):
    tests = [replace(test, stimulus="V") for test in fields("fast")]
    found = captions(shown(tests + scans(tests[-1:])))
    assert list(found) == ["Greyscale", "Change from baseline", "RNFL sectors"]
    assert "size V" in found["Greyscale"]
    assert found["Change from baseline"] == "Likely progression"


def test_old_evidence_is_dated_and_no_recall_lies_in_the_past(shown, fields):
    page = shown(fields("healthy", ago=3650))
    suggested = page.context["summary"].next_test
    assert (suggested.date, suggested.why.startswith("Overdue since")) == (TODAY, True)
    for words in ("The newest evidence is 10 years old", "Overdue for a test since", "Due now", "As of 20"):
        assert words in page.text
    assert "Suggested:" not in page.text


def test_an_eye_no_longer_tested_is_dated_and_keeps_nobody_overdue(shown, fields, listed):
    page = shown(fields("healthy", ago=30) + fields("healthy", "OS", ago=3000))
    assert page.context["summary"].next_test.date > TODAY
    assert not listed("overdue")
    assert [cell.left_behind for cell in listed()[0].eyes] == [False, True]


def test_the_overview_counts_methods_as_the_field_report_does(shown, fields):
    tests = fields("fast")
    eye = shown(tests + scans(tests)).context["summary"].by_side["OD"]
    vote = eye.analysis.fields.main.summary
    assert eye.dissent == f"Not all agree: {vote}; event analysis does; the RNFL trend does not."


def test_tests_without_maps_show_their_values(shown, fields, listed):
    empty = {"xy": np.zeros((0, 2)), "db": np.zeros(0)}
    typed = [replace(test, **empty, device=Printed(md=-4.0 - n)) for n, test in enumerate(fields(count=4))]
    page = shown([*typed, MaculaScan(eye="OD", date=TODAY, device="Cirrus", gcipl_um={"g": 71.0})])
    field, macula = page.context["columns"][0].newest_tests
    assert (field.headline, macula.headline) == ("MD −7.00 (device)", "GCIPL 71 µm (device)")
    assert macula.url.startswith(reverse("review:oct_report", args=[macula.exam.eye_id]))
    assert "by sector" not in page.text
    assert len(listed()[0].eyes[0].row.sparkline.split()) == 4


def test_typed_indices_say_which_methods_cannot_tell(shown, fields):
    empty = {"xy": np.zeros((0, 2)), "db": np.zeros(0)}
    page = shown([replace(test, **empty, device=Printed(md=-4.0 - n)) for n, test in enumerate(fields())])
    assert "1 of 6 methods show worsening (5 cannot tell)" in page.text
    assert "Needs 5 fields with their points" in page.text


def test_extrapolated_normal_values_are_flagged(shown, fields):
    assert "Age 120 is far outside" in shown([replace(fields(count=1)[0], age=120.5)]).text


def test_a_sparkline_holds_one_kind_of_field(shown, fields, listed):
    tests = fields(count=8)
    shown([replace(test, strategy="Full Threshold") for test in tests[:3]] + tests[3:])
    assert len(listed()[0].eyes[0].row.sparkline.split()) == 5


def test_a_test_that_a_rule_left_out_offers_no_choice(shown, fields):
    page = shown([replace(test, false_positives=0.4) for test in fields(count=2)])
    assert "Leave out" not in strip_tags(page.text)


def test_a_warning_is_urgent_until_it_is_signed_off(patient_with, fields, work, listed, sign, add):
    *first, last = fields("hemianopic", count=12, ago=0)
    patient = patient_with([replace(last, date=test.date, age=test.age) for test in first])
    work("today")
    assert listed()[0].urgent
    sign(patient)
    add(patient, [last])
    work("today")
    [line] = listed("open")
    assert (line.urgent, "vertical midline" in line.reason) == (False, True)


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
    assert [line.urgent for line in listed("new")] == [True]


def test_a_drop_of_long_ago_is_not_urgent(shown, fields, listed):
    tests = fields("healthy", count=14)
    shown(tests[:4] + [replace(test, db=test.db - 9, device=None) for test in tests[4:]])
    assert (listed()[0].urgent, "years before" in listed()[0].reason) == (False, True)


def test_a_clinicians_graver_verdict_outlasts_a_new_test(patient_with, fields, work, listed, sign, add):
    patient = patient_with(fields("healthy"))
    work("today")
    sign(patient, OD="progressing", plan="Disc haemorrhage")
    add(patient, fields("healthy", count=1, ago=0))
    work("today")
    assert "judged “progressing”" in listed("progressing")[0].reason


def test_an_operated_eye_is_due_before_its_quiet_fellow(patient_with, fields, work):
    patient = patient_with(fields("fast", ago=60) + fields("healthy", "OS", ago=60))
    eye = patient.eyes.get(side="OD")
    clinical.add_treatment(eye, "operation", "Trabeculectomy", TODAY - dt.timedelta(10), None)
    baselines.start(eye, TODAY - dt.timedelta(9), "Operation", None)
    work("today")
    assert summarise(patient).next_test.date < TODAY + dt.timedelta(150)
