import datetime as dt
import re
from html import unescape

import pytest
from django.urls import reverse

from clinic.assessment import stored
from clinic.records import baselines, clinical, exclusions, merging
from clinic.records.editing import Conflict
from clinic.review import model_opinions, signing
from clinic.review.opinions import Opinion
from clinic.review.summary import summarise
from tests import hazards
from tests.support import one_line, values_of

TODAY = dt.date.today()


@pytest.fixture
def patient(db):
    return hazards.filed(hazards.quiet_record())


@pytest.fixture
def eye(patient):
    return patient.eyes.get(side="OD")


@pytest.fixture
def colleague(person):
    return person("clinician", name="Bergman")


@pytest.fixture
def send(doctor, patient):
    """send(page, plan="x") posts the form of a page that was loaded earlier."""
    url = reverse("review:overview", args=[patient.key])
    return lambda page, **typed: doctor.post(url, values_of(page) | {"OD": "agree", "OS": "agree"} | typed)


def test_a_sign_off_keeps_what_was_seen(patient, sign, overview, add, fields, work, doctor, monkeypatch):
    seen = overview(patient).context["columns"][0]
    assert sign(patient, plan="Continue <b>drops</b>").status_code == 302
    kept = signing.page_of(sign_off := patient.sign_offs.get())
    assert all(
        part in kept for part in (seen.outlook_plot, seen.maps.leading[0].svg, "No change", ".eye-column")
    )
    assert "csrf" not in kept and "Not signed off" not in kept

    add(patient, fields("advanced", count=1, ago=0))
    work("today")
    monkeypatch.setattr(stored, "VERSION", "x")
    text = doctor.get(reverse("review:signed", args=[patient.key, sign_off.pk])).text
    assert kept in text
    assert "Continue &lt;b&gt;drops" in text and "No change (agreed)" in text


def test_the_signed_page_has_only_the_opinions_that_were_shown(patient, overview, doctor, send, monkeypatch):
    monkeypatch.setattr(model_opinions, "SOURCES", [lambda *_: [Opinion("Early", "<shown>")]])
    page, fetched = overview(patient), doctor.get(reverse("review:models", args=[patient.key]))
    monkeypatch.setattr(model_opinions, "SOURCES", [lambda *_: [Opinion("Late", "unseen")]])
    send(page, models=fetched.context["sealed"])
    kept = signing.page_of(patient.sign_offs.get())
    assert "&lt;shown" in kept and "unseen" not in kept
    send(overview(patient), models=fetched.context["sealed"], plan="Again")
    assert "&lt;shown" not in signing.page_of(patient.sign_offs.first())


def test_the_overview_and_the_worklist_agree_on_the_sign_off(
    patient, eye, sign, overview, doctor, listed, work
):
    def states():
        work("today")
        pages = overview(patient), doctor.get(reverse("review:worklist"), {"view": "all"})
        labels = (re.findall("Signed off|Changed since sign-off", one_line(page.text)) for page in pages)
        return *labels, len(listed("open"))

    assert states() == ([], [], 1)
    sign(patient)
    assert states() == (["Signed off"], ["Signed off"], 0)
    exclusions.leave_out(eye.exams.first(), "Learning", None)
    assert states() == (["Changed since sign-off"], ["Changed since sign-off"], 0)
    clinical.add_measurements(eye, TODAY, {"pressure": 42}, None)
    assert states() == (["Changed since sign-off"], ["Changed since sign-off"], 1)


def test_an_urgent_finding_needs_a_plan(db, sign, colleague):
    patient = hazards.filed(hazards.HAZARDS["homonymous"].record())
    assert "without a plan" in sign(patient, plan=" \n").text
    with pytest.raises(signing.PlanNeeded):
        signing.sign_off(patient, colleague, seen=summarise(patient).token)
    assert not patient.sign_offs.exists()
    assert sign(patient, plan="Stroke team today").status_code == 302


def test_a_refusal_keeps_her_choices_and_says_who_changed_what(patient, eye, overview, send, colleague, work):
    page = overview(patient)
    clinical.add_measurements(eye, TODAY, {"pressure": 17}, colleague)
    assert send(overview(patient), OD="no_change", OS="no_change").status_code != 302  # while it is analysed
    work("today")
    refused = send(page, OD="progressing", plan="Disc haemorrhage", discharged="on")
    assert refused.status_code == 409 and "Bergman: measurements added" in one_line(refused.text)
    kept = values_of(refused)
    assert [kept[name] for name in ("OD", "OS", "plan", "discharged")] == [
        "progressing",
        "agree",
        "Disc haemorrhage",
        "on",
    ]
    assert not patient.sign_offs.exists()


def test_agreeing_does_not_carry_over_to_another_verdict(patient, eye, overview, send, work):
    page = overview(patient)
    baselines.start(eye, TODAY - dt.timedelta(100), "Operation", None)
    work("today")
    kept = values_of(send(page))
    assert (kept["OD"], kept["OS"]) == ("", "agree")


def test_an_untouched_plan_never_replaces_a_colleagues(patient, sign, overview, send, colleague):
    soon, later = TODAY + dt.timedelta(7), TODAY + dt.timedelta(200)
    sign(patient, plan="Continue\r\nas before", recall=later)
    page = overview(patient)
    signing.sign_off(patient, colleague, seen=summarise(patient).token, plan="Operate", recall=soon)
    refused = send(page, plan="Continue\r\nas before")
    assert "Bergman's plan: “Operate”" in unescape(one_line(refused.text))
    assert (values_of(refused)["plan"], values_of(refused)["recall"]) == ("Operate", str(soon))
    merged = values_of(send(page, recall=TODAY + dt.timedelta(3)))
    assert (merged["plan"], merged["recall"]) == ("Operate", str(TODAY + dt.timedelta(3)))


def test_a_double_click_signs_once_but_another_plan_is_refused(patient, overview, send):
    page = overview(patient)
    assert [send(page, plan=plan).status_code for plan in ("Continue", "Continue", "Stop")] == [302, 302, 409]
    assert patient.sign_offs.get().plan == "Continue"


def test_the_suggested_recall_is_stored_and_follows_a_graver_verdict(patient, sign, overview):
    suggested = overview(patient).context["suggested_recall"]
    sign(patient)
    assert patient.sign_offs.get().recall == suggested > TODAY
    sign(patient, OD="progressing", plan="Disc haemorrhage")
    assert summarise(patient).assessment.recall.date == patient.sign_offs.first().recall < suggested


def test_amending_starts_from_the_whole_last_decision(patient, sign, overview, listed, add, fields, work):
    for answers in ({"OD": ""}, {"OD": "progressing"}, {"recall": "2001-01-01"}):
        assert "Not signed off." in sign(patient, **answers).text
    sign(patient, OD="progressing", plan="Disc haemorrhage", discharged="on")
    assert listed("progressing")[0].findings[0].code == "judged_worsening"
    kept = values_of(page := overview(patient))
    assert (kept["OD"], kept["plan"], kept["discharged"]) == ("progressing", "Disc haemorrhage", "on")
    assert "Progressing (judged)" in one_line(page.text)

    add(patient, hazards.fields(dates=[TODAY], seed=3))
    work("today")
    kept = values_of(overview(patient))
    assert (kept["OD"], kept["plan"]) == ("progressing", "")


def test_a_graver_verdict_reopens_the_patient(patient_with, fields, work, sign, listed):
    patient = patient_with(fields("fast"))
    eye = patient.eyes.get(side="OD")
    baselines.start(eye, TODAY, "In error", None)
    work("today")
    sign(patient)
    assert not listed("open")
    baselines.remove(eye.baselines.get(), None)
    work("today")
    assert len(listed("open")) == len(listed("new")) == 1


@pytest.mark.parametrize("start", ["", "[", "[1]", '{"values": 3, "at": "0001-01-01T00:00+09:00"}'])
def test_a_damaged_form_is_refused_plainly(start, patient_with, sign):
    assert sign(patient_with(), seen="old", start=start, models="x").status_code == 409


def test_a_patient_merged_meanwhile_is_not_signed_off(patient_with, colleague):
    gone, kept = patient_with(), patient_with()
    seen = summarise(gone).token
    merging.merge(gone, kept, None)
    with pytest.raises(Conflict, match="merged"):
        signing.sign_off(gone, colleague, seen=seen)
