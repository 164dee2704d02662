import datetime as dt

import pytest
from django.urls import reverse

from clinic.records import clinical
from clinic.reports.letter import letter
from clinic.reports.report import make_report
from clinic.review import signing
from clinic.review.summary import summarise
from tests import hazards
from tests.support import one_line, values_of

STEPS = {"treatment_change": "laser", "next_place": "clinic", "test_oct": "on", "test_gonioscopy": "on"}


@pytest.fixture
def patient(db):
    return hazards.filed(hazards.quiet_record())


def test_each_choice_stores_an_outcome_that_agrees_with_the_judgement(patient, sign):
    for choice, outcome, judged in (
        ("agree", "stable", "no_change"),
        ("suspect", "uncertain", "suspect"),
        ("too_early", "uncertain", "too_early"),
        ("progressing", "worse", "progressing"),
        ("artefact", "artefact", "too_early"),
        ("other_disease", "other_disease", "too_early"),
    ):
        sign(patient, OS=choice, plan="Why")
        decision, eye = patient.sign_offs.first().decisions.get(side="OS"), summarise(patient).assessment.left
        assert (decision.outcome, decision.judged, eye.state) == (outcome, judged, judged)
        assert (eye.attention == "clear") == (outcome == "stable")
    assert "Name the other disease" in sign(patient, OS="other_disease").text


def test_cataract_explains_a_loss_until_the_next_field(patient_with, fields, add, work, sign, overview):
    *earlier, newest = fields("fast", "OS", count=11)
    patient = patient_with(earlier)
    work("today")
    assert sign(patient, OS="cataract").status_code == 302
    page = overview(patient)
    assert "Cataract (judged)" in one_line(page.text) and values_of(page)["OS"] == "cataract"
    assert page.context["assessment"].left.attention != "clear"
    text = letter(make_report(patient))
    assert "Left eye (OS): Cataract (clinician's judgement)" in text and "Left eye: cataract." in text

    add(patient, [newest])
    work("today")
    page = overview(patient)
    assert (page.context["assessment"].left.state, values_of(page)["OS"]) == ("progressing", "")


def test_the_outcome_reaches_the_letter_and_the_signed_page_and_the_next_form(
    patient, sign, overview, doctor
):
    sign(patient, plan="1. SLT, left eye\r\n2. Continue drops", **STEPS)
    text = letter(make_report(patient))
    for line in (
        "Outcome: Right eye: stable. Left eye: stable.",
        "Treatment plan: Laser",
        "Plan: 1. SLT, left eye\n2. Continue drops",
        "Follow-up: Face-to-face clinic",
        "Tests due: OCT; Gonioscopy; Pressure.",
    ):
        assert line in text
    signed = doctor.get(reverse("review:signed", args=[patient.key, patient.sign_offs.get().pk]))
    assert "Next tests: <b>OCT; Gonioscopy</b>" in signed.text
    assert STEPS.items() <= values_of(overview(patient)).items()


def test_stable_is_qualified_and_dated_beside_a_new_finding(patient, sign, work):
    sign(patient, **STEPS)
    clinical.add_measurements(patient.eyes.get(side="OS"), dt.date.today(), {"pressure": 42}, None)
    work("today")
    text = letter(make_report(patient))
    assert "Left eye: stable, but see the findings." in text
    assert "Outcome of " in text and "Test request of " in text


def test_next_steps_survive_a_refusal_and_merge_with_a_colleagues(patient, overview, doctor, person):
    url, page = reverse("review:overview", args=[patient.key]), overview(patient)
    theirs = {"next_tests": ["field"], "next_place": "virtual"}
    signing.sign_off(patient, person("clinician", name="Bergman"), seen=summarise(patient).token, **theirs)
    mine = {"OD": "agree", "OS": "artefact", "treatment_change": "none", "test_oct": "on"}
    refused = doctor.post(url, values_of(page) | mine)
    assert refused.status_code == 409 and "Where next: Virtual clinic." in refused.text
    merged = values_of(refused)
    assert (mine | {"test_field": "on", "next_place": "virtual"}).items() <= merged.items()

    assert "no next clinic" in doctor.post(url, merged | {"discharged": "on", "recall": ""}).text
    answers = [
        doctor.post(url, merged | {"treatment_change": to}).status_code for to in ("none", "none", "laser")
    ]
    assert answers == [302, 302, 409]
    assert [one.next_tests for one in patient.sign_offs.all()] == [["field", "oct"], ["field"]]
