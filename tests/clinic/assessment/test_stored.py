"""The stored assessment: when it is current, what renews it, and where it is shown."""

import datetime as dt
from dataclasses import replace
from importlib import import_module
from unittest import mock

import pytest
from django.apps import apps
from django.urls import reverse

from clinic.analysis import progression
from clinic.assessment import assessing, stored
from clinic.assessment.admin import ProtocolForm
from clinic.assessment.gathering import gather
from clinic.assessment.models import ProtocolSettings, StoredAssessment
from clinic.intake import batches
from clinic.jobs import running
from clinic.readers.contents import Identity, Reading
from clinic.readers.exam_table import write_exam_table
from clinic.records import clinical, corrections, revisions
from clinic.records.models import Exam
from clinic.review.models import SignOff
from ml.assessment.patient import assess
from ml.fields.doubts import SUPRANORMAL
from tests import hazards
from tests.hazards import HAZARDS, NEWER, filed


@pytest.fixture
def patient(db):
    return filed(hazards.quiet_record())


def codes(patient):
    return [finding.code for finding in stored.standing(patient).value.findings]


def test_a_change_to_either_eye_ends_it_until_a_worker_has_run(patient, work):
    assert stored.standing(patient).value.attention == "clear"
    for eye in patient.eyes.all():
        clinical.add_measurements(eye, NEWER, {"pressure": 42}, None)
        assert stored.standing(patient) == stored.AssessmentStanding("waiting")
        work("today")
        assert stored.standing(patient).value.eye(eye.side).attention == "urgent"
    assert StoredAssessment.objects.count() == 1


def test_a_patient_with_only_a_pressure_is_assessed_until_it_is_removed(patient_with, work):
    patient = patient_with([])
    assert stored.standing(patient).state == "none"
    eye = patient.eyes.first()
    clinical.add_measurements(eye, NEWER, {"pressure": 50}, None)
    work("today")
    assert stored.standing(patient).value.attention == "urgent"
    clinical.remove(eye.measurements.get(), None)
    work("today")
    assert stored.standing(patient).state == "none" and not StoredAssessment.objects.exists()


def test_running_twice_changes_nothing_and_a_sign_off_ends_it(patient):
    first = stored.standing(patient).row.pk
    assessing.assess_now([patient.pk])
    assert stored.standing(patient).row.pk == first
    for _ in range(2):
        SignOff.objects.create(patient=patient, page=b"")
        assert stored.standing(patient).state == "waiting"
        assessing.assess_now([patient.pk])
        assert stored.standing(patient).state == "current"


def test_one_made_from_a_record_that_changed_meanwhile_is_dropped(patient):
    StoredAssessment.objects.all().delete()
    [read] = gather([patient.pk])
    clinical.add_measurements(patient.eyes.first(), NEWER, {"pressure": 42}, None)
    assessing._store([(read, assess(read.record))], stored.version())
    assert not StoredAssessment.objects.exists()


def test_a_new_method_ends_it_and_the_sweep_renews_it(patient, work):
    with mock.patch.object(stored, "VERSION", "next"):
        assert stored.standing(patient).state == "waiting"
        assessing.queue_stale()
        work("bulk")
        assert stored.standing(patient).row.version.startswith("next")


def test_a_failed_analysis_hides_no_pressure(db):
    with mock.patch.object(progression, "analyse_eye", side_effect=running.PermanentError("Broken.")):
        patient = filed(hazards.pressures(42))
    assert codes(patient) == ["pressure_very_high", "not_analysed"]
    revisions.changed(patient.eyes.values_list("pk", flat=True))
    running.run_pending("today")
    assert codes(patient) == ["pressure_very_high"]


def test_a_waiting_file_takes_the_green_away(patient, work):
    patient.birth_date = dt.date(1960, 1, 1)
    patient.save()
    stranger = Identity(patient_id=patient.shown_id, birth_date=dt.date(1933, 3, 30))
    table = write_exam_table([Reading(stranger, replace(hazards.lone_field(), age=None))])
    batches.receive([("held.csv", table)], by=None)
    work("today")
    assert (stored.standing(patient).value.attention, codes(patient)) == ("watch", ["file_waiting"])


def test_a_flagged_field_comes_back_once_it_is_checked(db, work):
    patient = filed(HAZARDS["other eye's field"].record())
    [flagged] = (f.tests[0] for f in stored.standing(patient).value.findings if f.code == "other_eye")
    assert stored.standing(patient).value.right.newest_field != flagged
    corrections.clear_flags(patient.eyes.get(side="OD").exams.get(pk=flagged), None)
    work("today")
    assert "other_eye" not in codes(patient) and stored.standing(patient).value.right.newest_field == flagged


def test_an_upgrade_flags_the_fields_already_stored(patient_with):
    patient_with(HAZARDS["supranormal"].record().right.exams)
    Exam.objects.update(flags=[])
    import_module("clinic.assessment.migrations.0002_flag_artefacts").flag_again(apps, None)
    assert SUPRANORMAL in Exam.objects.filter(kind="field").last().flags


def test_an_admin_edits_the_protocol_and_everyone_is_assessed_again(patient, signed_in, work):
    admin, url = signed_in("admin"), reverse("admin:assessment_protocolsettings_add")
    assert admin.get(reverse("admin:assessment_protocolsettings_changelist")).url == url
    form = admin.get(url).context["adminform"].form
    assert isinstance(form, ProtocolForm)
    given = {name: form[name].value() for name in form.fields}
    refused = admin.post(url, given | {"early_progressing": 9, "suspect_no_change": 25})
    assert set(refused.context["adminform"].form.errors) == {"early_progressing", "suspect_no_change"}

    before = stored.standing(patient).value.recall.date
    assert admin.post(url, given | {"early_no_change": 18}).status_code == 302
    assert ProtocolSettings.objects.get().protocol.recall["early"].no_change == 18
    assert stored.standing(patient).state == "waiting"
    work("bulk")
    assert (stored.standing(patient).value.recall.date - before).days == 182


@pytest.mark.parametrize(
    "name", ["pressure of 42", "homonymous", "unread report", "last tested six years ago"]
)
def test_the_api_shows_the_stored_value(name, signed_in):
    hazard, client = HAZARDS[name], signed_in("clinician")
    patient = filed(hazard.record())
    eye = patient.eyes.get(side=hazard.side)
    whole = client.get(f"/api/v1/assessments/{patient.key}/").json()
    [listed] = client.get("/api/v1/assessments/").json()["results"]
    own = client.get(f"/api/v1/eyes/{eye.pk}/").json()["assessment"]
    for answer in (whole, listed, own, whole["value"]):
        assert answer["attention"] == hazard.attention
        assert hazard.code in [finding["code"] for finding in answer["findings"]]
    assert signed_in("technician").get(f"/api/v1/assessments/{patient.key}/").status_code == 403

    revisions.changed([eye.pk])
    waiting = client.get(f"/api/v1/assessments/{patient.key}/").json()
    assert (waiting["state"], waiting["patient"]) == ("waiting", str(patient.key))
    assert waiting["attention"] is waiting["findings"] is waiting["recall"] is waiting["value"] is None
    assert client.get(f"/api/v1/eyes/{eye.pk}/").json()["assessment"]["attention"] is None
