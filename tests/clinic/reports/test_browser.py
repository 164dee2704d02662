import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from django.urls import reverse
from PIL import Image

from clinic.reports.models import Archive
from ml.simulation.fields import COURSES
from tests.support import serious_findings


def scene_of(page):
    """As (80, 104) brightnesses, at two pixels a degree."""
    picture = Image.open(io.BytesIO(page.locator(".scene > g").screenshot())).convert("L")
    return np.array(picture.resize((104, 80)), float)


@pytest.mark.browser
def test_a_clinician_reports_and_then_shows_the_patient(page_as, patient_with, fields, analyse, exported):
    course = replace(COURSES["hemianopic"], drop_side="left")
    patient = patient_with(fields(course, "OD", 3) + fields(course, "OS", 3), simulated=True)
    analyse()
    Archive.objects.create(name="Hospital PACS", host="127.0.0.1", ae_title="PACS")
    page = page_as("clinician")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(reverse("reports:research"))
    page.goto(reverse("reports:home", args=[patient.key]))
    assert serious_findings(page) == []
    with page.expect_download() as download:
        page.get_by_role("link", name="PDF report").click()
    assert Path(download.value.path()).read_bytes().startswith(b"%PDF")
    page.get_by_role("button", name="Copy").click()
    page.get_by_text("Copied.").wait_for()
    assert "vertical midline" in page.evaluate("navigator.clipboard.readText()")
    assert exported(patient) == ["PDF report", "summary for a letter"]

    page.get_by_label("Language").select_option("es")
    page.get_by_role("button", name="Show the patient").click()
    slider = page.get_by_role("slider")
    slider.wait_for()
    assert serious_findings(page) == []
    now, maps = scene_of(page), page.locator("[data-map]:visible").all_inner_texts()
    slider.press("Home")
    changed = np.abs(scene_of(page) - now)
    assert changed[:, :48].mean() > 5 * changed[:, 56:].mean()
    assert now[10:70, 10:46].min() > 90  # filled in, never black
    assert page.locator("[data-map]:visible").all_inner_texts() != maps
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("[data-map]:visible").all_inner_texts() == maps
    page.locator("#whole").check()
    assert (
        page.locator(".own").bounding_box()["height"] == 0 < page.locator(".whole").bounding_box()["height"]
    )
    page.set_viewport_size({"width": 768, "height": 1024})
    assert page.evaluate("document.documentElement.scrollWidth") <= 768

    page.once("dialog", lambda question: question.dismiss())
    with page.expect_request("**/show/"):
        page.evaluate("history.back()")
    slider.wait_for()
    page.once("dialog", lambda question: question.accept())
    page.evaluate("history.back()")
    page.get_by_role("button", name="Make linked tables").click()
    page.get_by_text("A worker is preparing").wait_for()
    analyse()
    page.get_by_role("link", name="Download the linked tables").wait_for()
    assert serious_findings(page) == []
