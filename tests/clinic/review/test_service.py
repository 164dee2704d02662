import csv
import datetime as dt
import html
import io
import re
from dataclasses import replace

import pytest
from django.urls import reverse

from clinic.accounts import audit
from clinic.assessment import stored
from clinic.intake import batches
from clinic.records import clinical, revisions
from clinic.records.treatment_names import standard_names
from clinic.review.models import GradedOnly, OperationRow, SavedView
from ml.assessment.record import Measured, PatientRecord, Treatment
from tests import hazards
from tests.support import serious_findings

TODAY = dt.date.today()
WORKLIST = reverse("review:worklist")
QUESTION = {"age_under": 70, "faster_than": "−1", "pressure": "above"}
OPERATED_ON = hazards.DATES[4] + dt.timedelta(10)


def names(lines):
    return [line.patient.family_name for line in lines]


def eye(side, loss_db_a_year=0.0, mmhg=15, **changes):
    tests = hazards.fields(eye=side)
    exams = [hazards.lowered(field, loss_db_a_year * visit / 2) for visit, field in enumerate(tests)]
    pressures = tuple(Measured(date, mmhg) for date in hazards.DATES)
    return replace(hazards.quiet_eye(side), **{"exams": tuple(exams), "pressures": pressures, **changes})


def filed(name, right, left, born=None):
    patient = hazards.filed(PatientRecord(right=right, left=left))
    patient.family_name, patient.birth_date = name, born
    patient.save()
    return patient


def operated_eye():
    """It loses 2 dB a year at 24 mmHg until its operation, and nothing at 12 after it."""
    exams = [hazards.lowered(field, min(visit, 4)) for visit, field in enumerate(hazards.fields(eye="OS"))]
    pressures = [Measured(date, 24 if date < OPERATED_ON else 12) for date in hazards.DATES]
    return eye(
        "OS",
        exams=tuple(exams),
        pressures=(*pressures, Measured(OPERATED_ON + dt.timedelta(1), 3)),
        treatments=(Treatment("operation", "Phaco-trab + MMC (Mr Jones)", OPERATED_ON, reviewed=True),),
        baselines=(OPERATED_ON,),
    )


@pytest.fixture
def clinic(db):
    """All are 64 by their stated ages."""
    return {
        patient.family_name: patient
        for patient in (
            filed("Both", eye("OD"), eye("OS", 2, mmhg=22)),
            filed("Crossed", eye("OD", mmhg=25), eye("OS", 3)),
            filed("Operated", eye("OD", diagnosis="OHT"), operated_eye()),
            filed("Quiet", *hazards.quiet_record().eyes),
        )
    }


def test_filters_hold_of_one_eye_and_sort(clinic, listed, doctor, work):
    assert names(listed(**QUESTION)) == names(listed(**QUESTION | {"faster_than": 1})) == ["Both"]
    assert names(listed(faster_than=1, sort="rate")) == ["Crossed", "Both"]
    assert names(listed(pressure="above", sort="pressure")) == ["Crossed", "Both"]
    assert names(listed(treatment="trabeculectomy")) == names(listed(treatment="operation")) == ["Operated"]
    assert names(listed(diagnosis="ocular-hypertension")) == ["Operated"]
    assert not listed(diagnosis="ocular-hypertension", treatment="operation")
    assert set(names(listed(stage="moderate-or-severe"))) >= {"Both", "Crossed"}
    assert len(listed(age_from=64, age_under=65, clinician="nobody")) == 4

    both = clinic["Both"]
    for birthday, listed_names in ((TODAY + dt.timedelta(1), ["Both"]), (TODAY, [])):
        both.birth_date = birthday.replace(birthday.year - 68)
        both.save()
        revisions.changed(both.eyes.values_list("pk", flat=True))
        assert not listed(faster_than=1, pressure="above")  # its result is outdated
        assert "may be incomplete" in doctor.get(WORKLIST, QUESTION).text
        work("today")
        assert names(listed(**QUESTION | {"age_under": 68})) == listed_names


def test_without_a_birth_date_the_age_is_the_one_that_the_line_shows(patient_with, fields, work, listed):
    patient_with(fields(count=1, ago=7000))
    work("today")
    assert [line.age for line in listed(age_from=60, age_under=61)] == [60]


def test_attention_is_todays(listed, work, monkeypatch):
    quiet = hazards.filed(hazards.quiet_record())
    assert len(listed(attention="clear")) == 1 and not listed(attention="watch") and not listed(overdue=0)
    with monkeypatch.context() as later:
        day = stored.standing(quiet).value.recall.date + dt.timedelta(100)
        later.setattr("django.utils.timezone.localdate", lambda *_: day)
        assert [line.assessment.attention for line in listed(attention="watch", overdue=91)] == ["watch"]
        assert not listed(attention="clear") and not listed(overdue=182)

    table = f"patient,eye,date,birth_date,md\n{quiet.shown_id},OD,{TODAY},1950-05-17,-3\n"
    batches.receive([("later.csv", table.encode())], by=None, way="page")
    work("today")
    assert [line.assessment.attention for line in listed(attention="watch")] == ["watch"]
    assert not listed(attention="clear")


@pytest.mark.parametrize(
    "bad", ["age_under=seventy", "faster_than=nan", "stage=bad", "bar=x", "clinician=9999"]
)
def test_a_bad_filter_chooses_nobody(bad, patient_with, fields, doctor):
    patient_with(fields(count=1))
    for name in ("review:worklist", "review:cohort", "review:cohort_audit", "reports:research"):
        page = doctor.get(f"{reverse(name)}?{bad}")
        assert "Nobody is chosen" in page.text or (name, bad) == ("review:cohort_audit", "bar=x")
        assert not page.context.get("lines")
    assert doctor.get(f"{reverse('review:worklist_csv')}?{bad}").status_code == 400


def test_the_csv_is_the_list_and_its_text_stays_text(clinic, doctor):
    both = clinic["Both"]
    both.family_name = "=2+2 Núñez"
    both.save()
    data = doctor.get(reverse("review:worklist_csv"), {"view": "all", "faster_than": 1, "sort": "rate"})
    crossed, row = csv.DictReader(io.StringIO(data.getvalue().decode("utf-8-sig")))
    assert (crossed["name"], row["name"], row["id"]) == ("Crossed", "'=2+2 Núñez", both.shown_id)
    assert float(row["left_rate"]) == pytest.approx(-2, abs=0.3) and abs(float(row["right_rate"])) < 0.5
    assert (row["left_verdict"], row["left_pressure"], row["left_target"]) == ("Progressing", "22.0", "18.0")
    exported = audit.about([p.key for p in clinic.values()]).filter(additional_data__action="exported")
    assert {entry.object_pk for entry in exported} == {str(both.key), str(clinic["Crossed"].key)}


def test_every_bar_leads_to_the_patients_that_it_counts(clinic, doctor, sign):
    sign(clinic["Both"], OS="no_change", plan="An artefact.")
    sign(clinic["Crossed"], OS="cataract", plan="Operate.")
    page = doctor.get(reverse("review:cohort_audit"))
    found = page.context["audit"]
    assert (found.patients, found.eyes, found.rates.total, found.first_stages.total) == (4, 8, 8, 8)
    assert (found.overruled, found.other_causes, found.signed) == (1, 1, 4)
    assert sum(chart.total for chart in found.delays) == 4
    [pressure], [rate] = found.changes.values()
    assert [mean for _, mean, _ in pressure.means] == [24, 12]
    assert [mean for _, mean, _ in rate.means] == pytest.approx([-2, 0], abs=0.6)

    reached = {
        name: doctor.get(html.unescape(address)).context["lines"]
        for address, name in re.findall(r'href="([^"]*bar=([\w-]+)[^"]*)"', page.text)
    }
    for chart in (found.rates, found.first_stages, *found.delays, *found.judgements):
        for bar, count in chart.counts:
            assert count / (2 if bar.of_eye else 1) <= len(reached.get(bar.name, [])) <= count
    assert names(reached["progressing-judged-no_change"]) == ["Both"]
    assert names(reached["rate-trabeculectomy"]) == names(reached["pressure-trabeculectomy"]) == ["Operated"]
    assert "Crossed" in names(reached["rate-1"]) and "Quiet" not in names(reached["rate-1"])

    narrowed = doctor.get(reverse("review:cohort_audit"), QUESTION)
    assert narrowed.context["audit"].eyes == 1 and "pressure=above" in narrowed.text.partition("bar=")[2]


def test_an_operations_periods_end_at_the_next_operation(db, work):
    patient = filed("Twice", eye("OD"), operated_eye())
    again = hazards.DATES[6] + dt.timedelta(10)
    clinical.add_treatment(patient.eyes.get(side="OS"), "operation", "Baerveldt", again, None)
    clinical.add_treatment(
        patient.eyes.get(side="OS"), "laser", "Suture lysis", OPERATED_ON + dt.timedelta(7), None
    )
    work("today")
    columns = "kind", "pressure_before", "pressure_after", "rate_after"
    assert set(OperationRow.objects.values_list(*columns)) == {
        ("trabeculectomy", 24, 12, None),
        ("other laser", 3, 12, None),
        ("tube", 12, 12, None),
    }


@pytest.mark.parametrize(
    ("kind", "typed", "standard"),
    [
        ("operation", "Phaco + iStent", ["angle surgery", "cataract surgery"]),
        ("operation", "PreserFlo MicroShunt", ["bleb stent"]),
        ("operation", "Trabeculotomy", ["angle surgery"]),
        ("operation", "By Mr Trabert", ["other operation"]),
        ("laser", "SLT 360°", ["trabeculoplasty"]),
        ("drops", "COSOPT bd", ["timolol", "dorzolamide"]),
    ],
)
def test_standard_names(kind, typed, standard):
    assert standard_names(kind, typed) == standard


def test_the_cohort_page_summarises_the_chosen_eyes(clinic, doctor, work):
    for _ in range(2):
        work("bulk")
        pages = [doctor.get(reverse("review:cohort"), query) for query in ({}, {"faster_than": 1})]
    assert [page.context["cohort"].eyes for page in pages] == [8, 2]
    assert not any(page.context["job"] for page in pages)


def test_a_graded_only_patient_is_found_but_not_listed(patient_with, fields, work, add, listed, doctor):
    patient = patient_with()
    GradedOnly.objects.create(patient=patient)
    add(patient, fields(count=3))
    assert not listed()
    work("today")
    assert (
        not listed() and doctor.post(reverse("review:search"), {"q": "example"}, follow=True).context["lines"]
    )


def test_a_saved_view_is_its_owners(doctor, signed_in):
    save = reverse("review:save_view")
    for query in ("view=all&stage=severe", "view=all&stage=early&sort=md&q=Smith"):
        doctor.post(save, {"name": " Mine ", "query": query})
    assert list(SavedView.objects.values_list("name", "query")) == [("Mine", "view=all&stage=early&sort=md")]
    assert "Give it a name" in doctor.post(save, {"name": " "}, follow=True).text
    colleague = signed_in("clinician", name="colleague")
    assert not colleague.post(save, {"name": "Mine", "forget": ""}, follow=True).context["saved_views"]
    assert SavedView.objects.exists()


@pytest.mark.browser
def test_asking_saving_and_auditing_in_a_browser(page_as):
    filed("Both", eye("OD"), eye("OS", 2, mmhg=22))
    filed("Operated", eye("OD"), operated_eye())
    page = page_as("clinician")
    page.goto(WORKLIST)
    page.keyboard.press("f")
    page.get_by_label("Age under").fill("70")
    page.get_by_label("Faster than").fill("-1")
    page.get_by_label("Pressure", exact=True).select_option("Above target")
    page.get_by_role("button", name="Show").click()
    page.get_by_label("Name of the view").fill("Young & <fast>")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Clear").click()
    page.get_by_role("link", name="Young & <fast>").click()
    page.get_by_role("button", name="Forget").wait_for()
    assert page.locator(".lines a.open").all_inner_texts() == ["Both"] and serious_findings(page) == []
    page.get_by_role("button", name="Forget").click()
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Audit").click()
    page.get_by_role("heading", name="Audit").wait_for()
    assert serious_findings(page) == [] and not SavedView.objects.exists()
    page.get_by_role("link", name="Trabeculectomy").first.click()
    page.get_by_text("Pressure known before and after trabeculectomy").wait_for()
    assert page.locator(".lines a.open").all_inner_texts() == ["Operated"]
