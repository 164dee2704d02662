import csv
import io
from dataclasses import replace

import pytest
from django.core.management import call_command
from django.urls import reverse
from PIL import Image

from clinic.analysis import model_reports
from clinic.records.models import Measurement
from clinic.review.model_opinions import _of_diagnostic_models
from clinic.review.models import HeatmapRating
from tests.support import one_line, serious_findings


@pytest.fixture(autouse=True)
def quick_lime(monkeypatch):
    monkeypatch.setattr("ml.models.bmo_network.SAMPLES", 8)
    monkeypatch.setattr("ml.models.photo.reading.SAMPLES", 4)


@pytest.fixture
def clinician(signed_in):
    return signed_in("clinician")


@pytest.fixture
def eye_with(patient_with):
    return lambda *exams, **options: patient_with(exams, **options).eyes.get(side=exams[0].eye)


def page(client, eye, **query):
    return client.get(reverse("review:diagnosis", args=[eye.pk]), query).content.decode()


def latest(eye, name):
    eye.refresh_from_db()
    return model_reports.report(eye, name).latest


def test_a_real_patient_gets_only_the_models_of_real_eyes(clinician, eye_with, picture, scan, work):
    eye = eye_with(scan(-3, rim_width_um={}), picture("rnfl_thickness"), picture("bmo_overview"))
    Measurement.objects.create(eye=eye, kind="axial_length", date=scan().date, value=27)
    assert "data-refresh" in page(clinician, eye)
    work()
    text = page(clinician, eye)
    assert text.count("score, from 0 to 1") == 1 and "results. Age-matched AUC, RNFL alone" in text
    assert text.count("not run on real patients") == 2 and "Grad-CAM" not in text
    assert "beyond 26 mm" in text and "Likelihood ratio" not in text and "data-refresh" not in text
    assert [opinion.worsening for opinion in _of_diagnostic_models(eye, None)] == [None]


def test_the_score_comes_before_its_explanation(clinician, eye_with, picture, work, monkeypatch):
    eye = eye_with(picture("disc_photo"))
    with monkeypatch.context() as patch:
        patch.setattr("clinic.analysis.scoring._queue_explanations", lambda *_: None)
        work()
    text = page(clinician, eye)
    assert "score, from 0 to 1" in text and "data-refresh" in text and "raises the score" not in text


def test_cannot_tell_gives_its_reason_and_earlier_visits_stay_in_reach(clinician, eye_with, picture, work):
    good = picture("rnfl_thickness")
    eye = eye_with(
        good, replace(good, date=good.date.replace(year=2025), pixels=good.pixels // 6), simulated=True
    )
    work()
    text = page(clinician, eye, exam="<nonsense>")
    assert "is too dark" in text and "score, from 0 to 1" not in text
    text = page(clinician, eye, exam=eye.exams.first().pk)
    assert "Not the latest" in text and "Grad-CAM over" in text


def test_a_crop_is_checked_used_and_undone(clinician, eye_with, picture, work):
    eye = eye_with(picture("bmo_overview", eye="OS"), simulated=True)
    work()
    automatic, address = latest(eye, "bmo-disc"), reverse("review:crop", args=[eye.exams.get().pk])
    for bad in ({"left": 700, "top": 0, "side": 400}, {"left": 0, "top": 0, "side": -80}, {"left": "x"}):
        assert "crop was not changed" in clinician.post(address, bad, follow=True).content.decode()
    clinician.post(address, {"left": 230, "top": 240, "side": 410})
    assert latest(eye, "bmo-disc") is None
    work()
    assert latest(eye, "bmo-disc").explanation["box"].tolist() == [230, 240, 640, 650]
    assert "Cropped by a clinician" in page(clinician, eye)
    clinician.post(address, {"automatic": ""})
    work()
    assert latest(eye, "bmo-disc").score == automatic.score


def test_each_clinician_rates_the_heatmap_that_they_saw(clinician, signed_in, eye_with, picture, work):
    eye = eye_with(picture("rnfl_thickness"), simulated=True)
    work()
    address = reverse("review:rate_heatmap", args=[eye.exams.get().pk])
    seen = {
        "version": model_reports.report(eye, "oct-maps").version.label,
        "digest": latest(eye, "oct-maps").digest,
    }
    for bad in ({"agreement": "superb"}, {"digest": "0" * 32}, {"version": "old"}):
        clinician.post(address, seen | {"agreement": "none"} | bad)
    assert signed_in("technician").post(address, seen | {"agreement": "none"}).status_code == 403
    assert not HeatmapRating.objects.exists()
    for agreement in ("none", "partial"):
        clinician.post(address, seen | {"agreement": agreement})
    signed_in("clinician", name="second").post(address, seen | {"agreement": "excellent"})
    assert "1 excellent, 1 partial, 0 none." in one_line(page(clinician, eye))


def test_predict(db, picture, tmp_path):
    def predict(model, *kinds, **options):
        files = [tmp_path / f"{number}.png" for number in range(len(kinds))]
        for file, kind in zip(files, kinds, strict=True):
            Image.fromarray(picture(kind).pixels).save(file, compress_level=1)
        out = io.StringIO()
        call_command("predict", model, *files, stdout=out, stderr=io.StringIO(), eye="OD", **options)
        return [bool(row["score"]) for row in csv.DictReader(io.StringIO(out.getvalue()))]

    assert predict("disc-photo", "disc_photo", "rnfl_thickness") == [True, False]
    assert predict("oct-maps", "rnfl_thickness") == [False]
    assert predict("oct-maps", "rnfl_thickness", "gcipl_thickness", simulated=True) == [True, False]
    assert predict("bmo-disc", "bmo_overview", simulated=True) == [True]


@pytest.mark.browser
def test_dragging_sets_the_crop(page_as, eye_with, picture, scan, work):
    eye = eye_with(picture("bmo_overview"), picture("rnfl_thickness"), scan(-2), simulated=True)
    work()
    browser = page_as("clinician")
    browser.goto(reverse("review:diagnosis", args=[eye.pk]))
    assert serious_findings(browser) == []
    browser.get_by_role("button", name="Correct the crop").click()
    area = browser.locator(".cropper").bounding_box()
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    browser.mouse.move(x, y)
    browser.mouse.down()
    browser.mouse.move(x, y + area["height"] / 8)
    browser.mouse.up()
    with browser.expect_navigation():
        browser.get_by_role("button", name="Save the crop").click()
    assert eye.exams.get(label="bmo_overview").crop == pytest.approx([236, 236, 643, 643], abs=4)
