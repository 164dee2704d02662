import datetime as dt
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils.html import strip_tags

from clinic.assessment import stored
from clinic.assessment.assessing import assess_now
from clinic.jobs.models import Job
from clinic.records import baselines, clinical, merging, revisions
from tests import hazards
from tests.support import one_line

TODAY = dt.date.today()


def names(lines):
    return [line.patient.family_name for line in lines]


def test_patients_are_ranked_with_a_reason_a_greyscale_and_a_sparkline(patient_with, fields, work, listed):
    patient_with(fields("healthy") + fields("healthy", "OS"), family_name="Well")
    patient_with(fields("healthy") + fields("fast", "OS"), family_name="Fast")
    patient_with(fields("sudden_drop") + fields("healthy", "OS"), family_name="Drop")
    work("today")
    lines = listed()
    assert names(lines) == ["Drop", "Fast", "Well"]
    assert [line.assessment.attention for line in lines[:2]] == ["urgent", "review"]
    assert (lines[1].findings[0].eyes, lines[1].findings[0].code) == ("Left eye", "progressing")
    (right, *_), (left, assessed, row) = lines[1].eyes
    assert (right, left, assessed.state) == ("OD", "OS", "progressing")
    assert bytes(row.greyscale).startswith(b"\x89PNG")
    assert len(row.sparkline.split()) == 10
    assert "Fast" in names(listed("progressing"))
    assert "Well" not in names(listed("progressing"))


@pytest.mark.parametrize("cause", ["record", "method", "failure"])
def test_a_stale_eye_never_shows_its_old_verdict(
    cause, patient_with, fields, work, doctor, overview, monkeypatch
):
    patient = patient_with(fields("fast"))
    work("today")
    if cause == "method":
        monkeypatch.setattr(stored, "VERSION", "x")
    else:
        revisions.changed([patient.eyes.get(side="OD").pk])
    if cause == "failure":
        Job.objects.filter(status="queued").update(status="failed", message="Out of memory.")
        assess_now([patient.pk])
    page = doctor.get(reverse("review:worklist"))
    table = page.text.partition("<tbody>")[2]
    assert ("Not analysed" if cause == "failure" else "Being analysed") in table
    assert "progressing" not in table.lower() and "dB/y" not in table
    counts = {name: count for name, _, count in page.context["views"]}
    assert (counts["progressing"], counts["unanalysed"]) == (0, 1)
    text = overview(patient).text
    assert "badge large" not in text and "outlook-plot" not in text
    assert ("Out of memory." if cause == "failure" else "being analysed") in text


def test_a_line_names_the_series_of_each_number(patient_with, work, doctor):
    central = hazards.fields("fast", dates=hazards.DATES[4:], pattern="10-2")
    patient_with([*central, hazards.typed_in(-18.0)])
    work("today")
    words = one_line(strip_tags(doctor.get(reverse("review:worklist")).text))
    assert re.search(r"MD −18.0 typed in on 24-2 SITA · −\S+ dB/y on 10-2 SITA", words)


def test_pressure_alone_lists_a_patient(patient_with, work, listed):
    patient = patient_with()
    eye = patient.eyes.get(side="OS")
    clinical.add_measurements(eye, TODAY, {"pressure": 44}, None)
    work("today")
    assert [line.assessment.attention for line in listed("above_target")] == ["urgent"]
    clinical.remove(eye.measurements.get(), None)
    assert not listed()


def test_views(patient_with, fields, work, listed, sign, add, doctor, person):
    archive = patient_with(fields(count=6, ago=800), family_name="Archive")
    patient_with(fields(count=6, ago=0), family_name="Today")
    work("today")
    assert names(listed("today")) == names(listed("new")) == ["Today"]
    assert names(listed("overdue")) == ["Archive"]

    sign(archive, recall=TODAY + dt.timedelta(30))
    assert names(listed("open")) == ["Today"]
    assert not listed("overdue")

    add(archive, fields(count=1, ago=4000))
    assert "Archive" in names(listed("open"))
    assert "Archive" not in names(listed("new"))
    add(archive, fields(count=1, ago=200))
    assert "Archive" in names(listed("new"))

    assert not listed("mine")
    doctor.post(reverse("review:clinician", args=[archive.key]), {"clinician": doctor.user.pk})
    assert names(listed("mine")) == names(listed("all", clinician=doctor.user.pk)) == ["Archive"]
    assert not listed("all", clinician=person("clinician", name="other").pk)


def test_a_discharged_patient_is_not_overdue(patient_with, fields, work, listed, sign):
    patient = patient_with(fields(count=3, ago=800))
    work("today")
    sign(patient, discharged="on")
    assert not listed("overdue")


def test_the_earlier_rate_ranks_an_eye_after_a_new_baseline(patient_with, fields, work, listed):
    patient = patient_with(fields("fast"), family_name="Fast")
    patient_with(fields("fast", count=2), family_name="Few")
    work("today")
    baselines.start(patient.eyes.get(side="OD"), TODAY - dt.timedelta(150), "Operation", None)
    work("today")
    line = listed()[0]
    _, assessed, row = line.eyes[0]
    assert (line.patient, assessed.state, row.rate_is_earlier) == (patient, "too_early", True)
    assert line.findings[0].code == "worsened_before_baseline"


def test_next_and_previous_keep_the_order_that_was_shown(patient_with, fields, work, listed, overview, sign):
    for course in ("healthy", "fast", "slow"):
        patient_with(fields(course, count=6))
    work("today")
    first, second, third = (line.patient for line in listed("open"))
    assert sign(first, onward="").url == reverse("review:overview", args=[second.key])
    steps = overview(second).context["round"]
    assert (steps["previous"], steps["next"], steps["place"]) == (first.key, third.key, 2)


def test_the_number_of_queries_does_not_grow(patient_with, fields, doctor):
    def queries():
        with CaptureQueriesContext(connection) as made:
            doctor.get(reverse("review:worklist"))
            doctor.post(reverse("review:search"), {"q": "example"}, follow=True)
        return sum(query["sql"].startswith("SELECT") for query in made)

    patient_with(fields(count=1))
    queries()
    few = queries()
    for _ in range(30):
        patient_with(fields(count=1))
    assert queries() == few
    assert len(doctor.get(reverse("review:worklist"), {"page": 2}).context["lines"]) == 6
    assert (
        doctor.get(reverse("review:worklist"), {"page": "x", "view": "?", "clinician": "'"}).status_code
        == 200
    )


def test_a_merge_carries_sign_offs_and_reopens_the_patient(patient_with, fields, work, listed, sign):
    kept, gone = patient_with(fields(count=3)), patient_with(fields(count=3, ago=900))
    work("today")
    sign(kept)
    sign(gone)
    merge = merging.merge(gone, kept, None)
    assert kept.sign_offs.count() == 2
    assert [line.patient for line in listed()] == [line.patient for line in listed("open")] == [kept]
    merging.unmerge(merge, None)
    assert (kept.sign_offs.count(), gone.sign_offs.count(), len(listed())) == (1, 1, 2)
