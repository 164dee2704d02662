import datetime as dt

import pytest
from auditlog.models import LogEntry
from django.urls import reverse

from clinic.records.models import Measurement, Patient, Treatment
from clinic.review.summary import summarise
from tests.support import one_line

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
    assert "Before the baseline" in one_line(overview(patient).text)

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
