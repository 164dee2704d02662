import datetime as dt
from dataclasses import replace

import pytest
from auditlog.models import LogEntry
from django.urls import reverse

from clinic import wiring
from clinic.records.models import Measurement, Patient, Treatment
from clinic.review.signing import page_of
from clinic.review.summary import summarise

TODAY = dt.date.today()


@pytest.fixture
def patient(patient_with, fields, work):
    patient = patient_with(fields("healthy", count=12))
    work("today")
    return patient


@pytest.fixture
def eye(patient):
    return patient.eyes.get(side="OD")


@pytest.fixture
def post(doctor):
    return lambda view, *args, **data: doctor.post(reverse(f"review:{view}", args=args), data)


@pytest.fixture
def right(patient, work):
    def now():
        work("today")
        return summarise(patient).by_side["OD"]

    return now


def test_leaving_a_test_out_and_taking_it_back(eye, post, right):
    exam = eye.exams.last()
    assert post("leave_out", exam.pk, reason=" ").status_code == 200
    assert post("leave_out", exam.pk, reason="Lid artefact").status_code == 302
    assert (right().verdict.visits, "Lid artefact" in right().tests[-1].left_out) == (11, True)
    second = post("leave_out", exam.pk, reason="Tired")
    assert (second.status_code, "Lid artefact" in second.text) == (409, True)
    assert post("leave_out", exam.pk, reason_seen="Tired").status_code == 409
    assert post("leave_out", exam.pk, reason_seen="Lid artefact").status_code == 302
    assert right().verdict.visits == 12
    changes = LogEntry.objects.filter(additional_data__action="changed").order_by("pk")
    assert [entry.changes_text for entry in changes] == ["test left out", "test taken back"]


def test_a_form_returns_only_to_this_site(eye, doctor, patient):
    url = reverse("review:leave_out", args=[eye.exams.last().pk])
    assert doctor.get(url, {"next": "/eyes/1/oct/"}).context["back"] == "/eyes/1/oct/"
    for elsewhere in ("//example.invalid/", "javascript:x"):
        assert str(patient.key) in doctor.get(url, {"next": elsewhere}).context["back"]


def test_an_operation_prompts_for_baselines(patient, eye, post, right, overview):
    assert right().verdict.state == "no_change"
    day = TODAY - dt.timedelta(400)
    post("treatment", patient.key, eyes="OD", kind="operation", name="Trabeculectomy", date=day)
    assert right().verdict.state == "too_early"
    assert "new baselines?" in overview(patient).text
    assert "awaits a decision" in overview(patient).text.partition('class="sign-off"')[2]

    assert post("baseline", eye.pk, date=day + dt.timedelta(1), reason="Operation").status_code == 302
    assert post("baseline", eye.pk, date=day + dt.timedelta(1), reason="Again").status_code == 409
    assert (right().verdict.visits, right().undecided_operations) == (2, [])
    assert "Before the new baseline" in overview(patient).text

    post("remove", "baseline", eye.baselines.get().pk)
    assert right().verdict.state == "too_early"
    [operation] = right().undecided_operations
    post("keep_baselines", operation.pk)
    assert right().verdict.state == "no_change"


def test_measurements_are_checked_and_stored_by_eye(patient, post):
    for bad in ({"OD_pressure": "180"}, {"OS_acuity": "good"}, {"OD_axial_length": "nan"}, {}):
        assert post("measurements", patient.key, date=TODAY, **bad).context["form"].errors
    assert (
        post("measurements", patient.key, date=TODAY + dt.timedelta(3), OD_pressure="12").status_code == 200
    )
    for _ in range(2):
        post(
            "measurements", patient.key, date=TODAY, OD_pressure="17,5", OS_acuity="6/12", OS_refraction="−7"
        )
    stored = Measurement.objects.values_list("eye__side", "kind", "value")
    assert sorted(stored) == [("OD", "pressure", 17.5), ("OS", "acuity", 0.3), ("OS", "refraction", -7)]
    post("remove", "measurement", Measurement.objects.get(kind="pressure").pk)
    assert Measurement.objects.count() == 2


def test_drops_for_both_eyes_stop_one_at_a_time(patient, eye, post):
    post("treatment", patient.key, eyes="OD OS", kind="drops", name="Timolol", date="2020-01-01")
    drops = eye.treatments.get()
    assert post("stop", drops.pk, date="2019-01-01").status_code == 200
    assert post("stop", drops.pk, date="2021-01-01").status_code == 302
    assert post("stop", drops.pk, date="2022-01-01").status_code == 409
    assert dict(Treatment.objects.values_list("eye__side", "stopped")) == {
        "OD": dt.date(2021, 1, 1),
        "OS": None,
    }


def test_two_people_never_overwrite_each_other(patient, eye, post, person, doctor):
    assert post("details", eye.pk, target_pressure=14).status_code == 302
    assert post("details", eye.pk, diagnosis="POAG", other_disease="None").status_code == 302
    refused = post("details", eye.pk, target_pressure=18, other_disease="Stroke")
    assert (refused.status_code, "“14”" in refused.text, "Stroke" in refused.text) == (409, True, True)
    eye.refresh_from_db()
    assert (eye.target_pressure, eye.diagnosis, eye.other_disease) == (14, "POAG", "")
    assert post("clinician", patient.key, clinician=doctor.user.pk).status_code == 302
    assert post("clinician", patient.key, clinician=person("clinician", name="b").pk).status_code == 409
    assert Patient.objects.get().clinician == doctor.user


def test_a_sign_off_keeps_what_was_seen(patient, sign, overview, add, fields, work, doctor, monkeypatch):
    seen = overview(patient).context["columns"][0]
    assert sign(patient, plan="Continue <b>drops</b>").status_code == 302
    assert summarise(patient).signed
    kept = page_of(sign_off := patient.sign_offs.get())
    assert all(part in kept for part in (seen.timeline, seen.figures[0].svg, "No change", ".eye-column"))
    assert "csrf" not in kept

    add(patient, fields("advanced", count=1, ago=0))
    work("today")
    assert "Reopened" in overview(patient).text
    monkeypatch.setitem(
        wiring.RESULTS, "progression", replace(wiring.RESULTS["progression"], version=lambda: "x")
    )
    text = doctor.get(reverse("review:signed", args=[patient.key, sign_off.pk])).text
    assert kept in text
    assert "Continue &lt;b&gt;drops" in text


def test_a_sign_off_is_refused_if_the_record_changed(patient, sign, overview, post, work):
    seen = overview(patient).context["summary"].token
    post("measurements", patient.key, date=TODAY, OD_pressure="31")
    assert sign(patient, OD="no_change", plan="x").status_code == 409  # while the analysis runs
    work("today")
    refused = sign(patient, seen=seen, plan="See in a year")
    assert (refused.status_code, "31 mmHg" in refused.text, "See in a year" in refused.text) == (
        409,
        True,
        True,
    )
    assert not patient.sign_offs.exists()

    seen = refused.context["form"]["seen"].value()
    assert [sign(patient, seen=seen).status_code for _ in range(2)] == [302, 409]


def test_disagreeing_needs_a_reason_and_counts_in_the_worklist(patient, sign, listed):
    before = listed()[0].row.risk
    for answers in ({"OD": ""}, {"OD": "progressing"}, {"recall": "2001-01-01"}):
        assert "Not signed off." in sign(patient, **answers).text
    sign(patient, OD="progressing", plan="Disc haemorrhage")
    [line] = listed("progressing")
    assert (line.reason, line.row.risk > before) == ("Right eye: judged “progressing” at sign-off", True)


def test_a_graver_verdict_reopens_the_patient(patient_with, fields, work, sign, listed, post):
    patient = patient_with(fields("fast"))
    eye = patient.eyes.get(side="OD")
    post("baseline", eye.pk, date=TODAY, reason="In error")
    work("today")
    sign(patient)
    assert not listed("open")
    post("remove", "baseline", eye.baselines.get().pk)
    work("today")
    assert len(listed("open")) == len(listed("new")) == 1


def test_signing_again_starts_from_the_last_plan(patient, sign, overview, add, fields):
    recall = TODAY + dt.timedelta(90)
    sign(patient, plan="Add timolol", recall=recall)
    form = overview(patient).context["form"]
    assert (form["plan"].value(), form["recall"].value()) == ("Add timolol", recall)
    add(patient, fields(count=1, ago=0))
    assert not overview(patient).context["form"]["plan"].value()


def test_a_treatment_gets_the_kind_of_its_name(patient, eye, post):
    def add(**data):
        return post("treatment", patient.key, eyes="OD", date=TODAY, **data).status_code

    assert [add(name="trabeculectomy", kind="drops"), add(name="Stent"), add(name="Tube shunt")] == [
        200,
        200,
        302,
    ]
    assert eye.treatments.get().kind == "operation"


def test_drops_entered_again_are_no_change_of_treatment(patient, eye, post):
    def add(date, **more):
        return post("treatment", patient.key, eyes="OD", name="Timolol", date=date, **more).status_code

    assert [add("2020-01-01"), add("2022-01-01"), add("2020-01-01", stopped="2023-01-01")] == [302, 409, 302]
    assert eye.treatments.get().stopped == dt.date(2023, 1, 1)
