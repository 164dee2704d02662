import datetime as dt
import re

import pytest
from django.conf import settings
from playwright.sync_api import expect

from clinic.records.models import Measurement
from clinic.review.signing import sign_off
from clinic.review.summary import summarise
from ml.simulation.rnfl import simulate_scans, wedge
from tests.support import serious_findings

expect.set_options(timeout=60_000)

WORDS_IN_VIEW = r"""() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  let count = 0;
  while (texts.nextNode()) {
    range.selectNode(texts.currentNode);
    const { top, width } = range.getBoundingClientRect(), { data, parentElement } = texts.currentNode;
    if (width && top < innerHeight && parentElement.checkVisibility()) {
      count += data.match(/\S*\p{L}\S*/gu)?.length ?? 0;
    }
  }
  return count;
}"""


@pytest.mark.browser
def test_a_clinician_reviews_and_signs_off(page_as, patient_with, fields, work):
    tests = fields("fast", "OS")
    scans = simulate_scans([test.date for test in tests], seed=1, eye="OS", age=60, losses=[wedge("ti", 6.0)])
    patient = patient_with(fields("healthy") + tests + scans, family_name="Núñez")
    patient_with(fields("healthy", count=2), family_name="Second")
    work("today")
    page = page_as("clinician")
    dialog, left = page.get_by_role("dialog"), page.locator("[data-eye=OS]")

    def save(button):
        with page.expect_navigation():
            dialog.get_by_role("button", name=button).click()
        expect(page.locator("main")).to_contain_text("being analysed")
        expect(page.get_by_label("Plan")).to_be_disabled()
        work("today")
        page.reload()

    page.goto("/worklist/")
    assert serious_findings(page) == []
    page.keyboard.press("j")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(left.locator(".verdict")).to_contain_text("Progressing")
    expect(page.get_by_role("button", name="Sign off", exact=True)).to_be_in_viewport()
    expect(left.locator(".outlook-plot")).to_be_in_viewport(ratio=1)
    assert 100 < page.evaluate(WORDS_IN_VIEW) <= 250

    left.get_by_role("link", name="Compare two visits").click()
    expect(dialog).to_contain_text("Change in 4.5 years, dB")
    dialog.get_by_label("Earlier field").select_option(index=7)
    expect(dialog).to_contain_text("Change in 1.0 years, dB")
    assert serious_findings(page) == []
    page.keyboard.press("Escape")

    page.keyboard.press("m")
    dialog.get_by_label("Left eye: Pressure").fill("260")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("outside the possible range, 0 to 90.")
    assert serious_findings(page) == []
    dialog.get_by_label("Left eye: Pressure").fill("26")
    save("Save")

    page.evaluate("scrollTo(0, 0)")
    page.keyboard.press("p")
    page.keyboard.type("List for surgery")
    assert page.evaluate("scrollY") == 0
    left.locator(".strip").get_by_role("link", name="Leave out").first.click()
    dialog.get_by_label("Reason").fill("Learning effect")
    save("Leave it out")
    expect(left.first).to_contain_text("26 mmHg")
    expect(page.get_by_label("Plan")).to_have_value("List for surgery")
    page.evaluate("document.querySelectorAll('main details').forEach((details) => (details.open = true))")
    assert serious_findings(page) == []

    page.get_by_label("Interval").select_option(label="In 3 months")
    expect(page.get_by_label("Recall")).to_have_value(str(dt.date.today() + dt.timedelta(91)))
    page.get_by_label("Interval").blur()
    page.keyboard.press("a")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Second")
    expect(page.get_by_label("Plan")).to_have_value("")
    page.wait_for_load_state()
    with page.expect_navigation():
        page.keyboard.press("k")
    expect(page.locator(".standing")).to_contain_text("List for surgery")

    page.set_viewport_size({"width": 768, "height": 1024})
    fits = "document.documentElement.scrollWidth <= innerWidth"
    assert page.evaluate(fits)
    page.goto(f"/patients/{patient.key}/signed/{patient.sign_offs.get().pk}/")
    expect(left.locator(".verdict")).to_be_visible()
    assert serious_findings(page) == []
    page.get_by_label("Find a patient").fill("nunez")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator(".lines tbody tr")).to_contain_text(["Signed off"])
    expect(page.locator(".lines a.open")).to_be_focused()
    assert page.evaluate(fits)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.go_back()
    expect(page.locator(".lines tbody tr")).to_contain_text(["Núñez"])


@pytest.mark.browser
def test_nothing_typed_is_lost_and_nothing_untouched_is_kept(page_as, patient_with, fields, work, person):
    patient = patient_with(fields("healthy", count=3))
    work("today")
    colleague, url = person("clinician", name="Bergman"), f"/patients/{patient.key}/"
    sign_off(patient, colleague, seen=summarise(patient).token, plan="Continue")
    page = page_as("clinician")
    plan, verdict, dialog = page.get_by_label("Plan"), page.locator("#id_OD"), page.get_by_role("dialog")

    page.goto(url)
    sign_off(patient, colleague, seen=summarise(patient).token, plan="Operate")
    page.reload()
    expect(plan).to_have_value("Operate")

    page.keyboard.press("n")
    page.get_by_label("Treatment").select_option("surgery")
    page.get_by_label("Gonioscopy").check()
    plan.fill("Operate soon")
    verdict.select_option("progressing")
    page.get_by_label("Discharge").check()
    page.get_by_role("link", name="Fields", exact=True).click()
    page.get_by_role("link", name="Overview", exact=True).click()
    expect(page.locator("#draft-notice")).to_be_visible()
    expect(plan).to_have_value("Operate soon")
    page.get_by_text("Actions (2)").click()
    page.get_by_label("Gonioscopy").uncheck()
    page.get_by_label("Gonioscopy").blur()

    # The network fails, and then the session ends.
    page.keyboard.press("m")
    dialog.get_by_label("Right eye: Pressure").fill("17")
    page.evaluate("() => { window.online = fetch; window.fetch = () => Promise.reject(new TypeError()); }")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("The server did not answer")
    page.evaluate("() => { window.fetch = online; }")
    cookies = page.context.cookies()
    page.context.clear_cookies(name=settings.SESSION_COOKIE_NAME)
    with page.expect_navigation(url=re.compile("sign")):
        dialog.get_by_role("button", name="Save").click()
    page.context.add_cookies(cookies)
    page.goto(url)
    expect(dialog).to_contain_text("not have been saved yet")
    with page.expect_navigation():
        dialog.get_by_role("button", name="Save").click()
    assert Measurement.objects.get().value == 17
    work("today")

    page.reload()
    expect(page.locator("[name=models]")).not_to_have_value("")
    expect(dialog).to_have_count(0)
    page.keyboard.press("a")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    signed = patient.sign_offs.first()
    assert (signed.plan, signed.discharged, signed.decisions.get(side="OD").judged) == (
        "Operate soon",
        True,
        "progressing",
    )
    assert (signed.treatment_change, signed.next_tests) == ("surgery", [])
    page.wait_for_load_state()
    assert page.evaluate("sessionStorage.length") == 0
