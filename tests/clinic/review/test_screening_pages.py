import csv
import datetime as dt
import html
import io
from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.urls import reverse

from clinic.analysis import computing, results
from clinic.analysis.models import Result
from clinic.demo.samples import topcon
from clinic.intake import batches
from clinic.intake.models import Subject
from clinic.jobs import running
from clinic.jobs.models import Job
from clinic.readers.contents import Identity
from clinic.records import revisions
from clinic.records.models import Eye, Patient
from clinic.review.models import PatientRow
from clinic.review.screening import referrals, scoring
from ml.oct.screening_eyes import EyeScreening
from ml.simulation.topcon import simulate_capture
from tests.support import one_line, serious_findings

DAY = dt.date(2024, 5, 6)


def capture(eye, damage=0.0, date=DAY, **more):
    return simulate_capture(eye=eye, date=date, age=55, seed=1, damage=damage, **more)


def export(people, born=dt.date(1969, 1, 1), name="={}"):
    """{id: captures} as the two files."""
    return topcon.write_topcon(
        [
            (Identity(patient_id=n, family_name=name.format(n), birth_date=born), *one)
            for n, own in people.items()
            for one in own
        ]
    )


CHECK = {
    "01": [capture("OD"), capture("OS")],
    "02": [capture("OD"), capture("OS", 0.9)],
    "03": [capture("OD", quality=12), capture("OS")],
    "04": [capture("OD")],
}


def upload(client, files):
    sent = [SimpleUploadedFile(name, data) for name, data in files.items()]
    return client.post(reverse("review:screening_upload"), {"files": sent}).url


def table(client, address):
    return list(csv.DictReader(io.StringIO(client.get(address).content.decode("utf-8-sig"))))


def test_a_health_check_becomes_a_referral_list_by_person(signed_in, work):
    client = signed_in("clinician")
    address = upload(client, export(CHECK))
    assert b"being read" in client.get(address).content
    work("today")
    rows = table(client, f"{address}csv/?show=all")
    assert [(row["patient"], row["outcome"]) for row in rows] == [
        ("02", "Refer"),
        ("03", "Cannot tell"),
        ("04", "Cannot tell"),
        ("01", "Low score"),
    ]
    assert (rows[0]["od_band"], rows[0]["os_band"], rows[0]["family_name"]) == ("low", "high", "'=02")
    assert (rows[1]["od_score"], rows[2]["os_remarks"]) == ("", "Not scanned.")
    assert "image quality" in rows[1]["od_remarks"]
    assert [row["patient"] for row in table(client, f"{address}csv/")] == ["02", "03", "04"]
    assert signed_in("technician").get(address).status_code == 403


def test_each_upload_keeps_its_own_days_scores_and_names_what_it_lacks(signed_in, work):
    client = signed_in("clinician")
    first = upload(client, export({"01": CHECK["01"]}))
    work("today")
    later = export({"01": [capture("OD", 0.9, dt.date(2025, 5, 6))]})
    second = upload(client, later | {"notes.txt": b"hello"})
    work("today")
    assert [row["outcome"] for row in table(client, f"{first}csv/?show=all")] == ["Low score"]
    refer, note = table(client, f"{second}csv/")
    assert (refer["outcome"], refer["od_date"]) == ("Refer", "2025-05-06")
    assert "Not on this list: notes.txt" in note["outcome"]
    assert b"Not everything in notes.txt" in client.get(second).content


def outcomes():
    return sorted(person.outcome for person in referrals.people())


def taken_at(minute, people):
    """The same people's discs, and a minute later their maculas."""
    times = [dt.time(9, minute), dt.time(9, minute + 1)]
    return {
        n: [[replace(exam, time=time) for exam, time in zip(one, times, strict=True)] for one in own]
        for n, own in people.items()
    }


@pytest.mark.parametrize(
    ("name", "uploads"), [("", [(0, 1)]), ("Named{}", [(1, 0), (0, 1)]), ("Named{}", [(0,), (1,)])]
)
def test_without_birth_dates_the_disc_and_the_grids_still_meet(signed_in, work, name, uploads):
    files = list(export(taken_at(0, CHECK), None, name).items())
    for chosen in uploads:
        upload(signed_in("clinician"), dict(files[at] for at in chosen))
        work("today")
    assert outcomes() == ["high", "low", "unclear", "unclear"]
    assert not Subject.objects.filter(state="held").exists()


@pytest.mark.parametrize("together", [True, False])
def test_separate_captures_meet_only_in_one_upload(signed_in, work, together):
    discs = {topcon.DISC_FILE: export(taken_at(0, CHECK), None, "")[topcon.DISC_FILE]}
    grids = {topcon.GRID_FILE: export(taken_at(5, CHECK), None, "")[topcon.GRID_FILE]}
    for files in [discs | grids] if together else [discs, grids]:
        upload(signed_in("clinician"), files)
        work("today")
    assert (Patient.objects.count(), "high" in outcomes()) == ((4, True) if together else (8, False))


def test_two_sites_that_number_alike_stay_apart(signed_in, work):
    here = export(taken_at(0, {"01": CHECK["01"]}), None, "")
    there = export(taken_at(30, {"01": [capture("OD", 0.9), capture("OS", 0.8)]}), None, "")
    files = {f"{name} {site}": own[name] for name in here for site, own in enumerate((here, there))}
    upload(signed_in("clinician"), files)
    work("today")
    assert outcomes() == ["high", "low"]


def test_everyones_list_names_the_files_whose_people_are_missing(signed_in, work):
    client, everyone = signed_in("clinician"), reverse("review:screening_list")
    upload(client, export({"01": CHECK["01"]}))
    assert "It is being read" in client.get(everyone).text
    work("today")
    assert "Not everything" not in client.get(everyone).text
    upload(client, export({"01": CHECK["02"]}, born=dt.date(1950, 2, 2)))
    work("today")
    assert client.get(everyone).text.count("2 tests waiting for a decision") == 2
    assert "waiting for a decision" in table(client, reverse("review:screening_csv"))[-1]["outcome"]


def listed():
    return {row.patient.shown_id: bool(row.version) for row in PatientRow.objects.all()}


@pytest.mark.parametrize("assessed_first", [True, False])
def test_a_health_checks_people_join_the_worklist_only_when_referred(signed_in, work, assessed_first):
    upload(signed_in("clinician"), export(CHECK))
    running.run_next("today")
    assert listed() == {}
    if assessed_first:
        Job.objects.filter(kind=scoring.KIND).update(queue="bulk")
    work("today")
    work("bulk")
    assert listed() == {"02": True}
    assert "Left eye: High screening score" in one_line(
        signed_in("clinician").get(reverse("review:worklist")).text
    )
    assert not Job.objects.filter(kind="model:oct-sectors").exists()

    eye = Eye.objects.get(patient__identifiers__value="02", side="OS")
    eye.exams.update(excluded="the wrong person")
    revisions.changed([eye.pk])
    batches.receive(export({"01": [capture("OD", date=dt.date(2025, 1, 2))]}).items(), way="page")
    work("today")
    assert listed() == {"01": True}


def test_a_changed_eye_shows_no_old_score(patient_with, work):
    patient = patient_with([*capture("OD"), *capture("OS")])
    work("today")
    assert [person.outcome for person in referrals.people()] == ["low"]
    eye = patient.eyes.get(side="OS")
    eye.exams.filter(kind="macula").update(excluded="blink")
    revisions.changed([eye.pk])
    assert [person.outcome for person in referrals.people()] == ["waiting"]
    work("today")
    [person] = referrals.people()
    assert (person.outcome, person.eyes["OS"].remarks) == ("unclear", "The scan was left out: blink")


def test_many_eyes_at_once_give_what_each_would_alone_and_twice_changes_nothing(patient_with):
    patient_with([*capture("OD"), *capture("OS", 0.9)])
    Job.objects.all().delete()
    assert computing.queue_stale(scoring.KIND) == 2
    job = running.claim("models")
    computing.run(job)
    computing.run(job)
    assert (Result.objects.count(), scoring.current_scores().count()) == (2, 2)
    for eye in Eye.objects.all():
        stored = results.standing(eye, scoring.KIND, EyeScreening).value
        assert stored.visits[0].scores == scoring.compute([eye])[0].value.visits[0].scores


def test_a_left_eye_is_drawn_as_a_left_eye(patient_with, work, doctor):
    patient = patient_with([*capture("OD", 0.9), *capture("OS", 0.9)])
    work("today")
    urls = (reverse("review:screening_score", args=[eye.pk]) for eye in patient.eyes.order_by("side"))
    right, left = (doctor.get(url).context["breakdown"] for url in urls)
    assert right.hours[0].x < 0 < left.hours[0].x  # temporal
    for breakdown, nasal_on_right in ((right, True), (left, False)):
        thickest = max(breakdown.grids[1][2], key=lambda cell: cell.um)
        assert (thickest.x >= 140) == nasal_on_right


def test_predict_pairs_the_two_files(tmp_path):
    for name, data in (files := export(CHECK)).items():
        (tmp_path / name).write_bytes(data)
    call_command(
        "predict", "screening", *(str(tmp_path / name) for name in files), stdout=(out := io.StringIO())
    )
    rows = {(row["patient"], row["eye"]): row for row in csv.DictReader(io.StringIO(out.getvalue()))}
    assert len(rows) == 7
    assert int(rows["02", "OS"]["score"]) >= 90 > 50 > int(rows["02", "OD"]["score"])
    assert (rows["03", "OD"]["score"], "quality" in rows["03", "OD"]["reason"]) == ("", True)


@pytest.mark.browser
def test_from_the_list_to_an_eyes_terms(page_as, patient_with, work):
    disc, macula = capture("OS", 0.9)
    patient_with([*capture("OD"), replace(disc, profile_um=None), macula])
    work("today")
    page = page_as("clinician")
    page.goto(reverse("review:screening_list"))
    assert serious_findings(page) == []
    page.get_by_role("link", name="high").click()
    page.get_by_role("link", name="Model 3").click()
    page.get_by_text("rests on an assumed mask").wait_for()
    assert page.get_by_text("Approximate.").is_visible()
    assert serious_findings(page) == []


def test_the_next_page_keeps_the_chosen_outcome(signed_in, work, monkeypatch):
    monkeypatch.setattr("clinic.review.pages.screening_list.PAGE_SIZE", 1)
    address = upload(client := signed_in("clinician"), export(CHECK))
    work("today")
    assert 'href="?show=unclear&page=2"' in html.unescape(client.get(address, {"show": "unclear"}).text)
