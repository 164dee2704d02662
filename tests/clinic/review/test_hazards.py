"""The shared hazards, through the worklist, the overview and the eye's reports."""

import re

import pytest
from django.urls import reverse
from django.utils.html import escape

from tests import hazards
from tests.support import one_line


def classes(html):
    return {name for names in re.findall(r'class="([^"]*)"', html) for name in names.split()}


def part_of(html, start, end):
    return html.partition(start)[2].partition(end)[0]


@pytest.mark.parametrize("name", hazards.HAZARDS)
def test_no_page_reassures(name, db, doctor, overview):
    hazard = hazards.HAZARDS[name]
    patient = hazards.filed(hazard.record())
    page = overview(patient)
    assessment = page.context["assessment"]
    [finding] = (f for f in assessment.findings_of(hazard.side) if f.code == hazard.code)
    findings = part_of(page.text, 'class="findings"', "</ul>")
    assert findings.count(f'data-finding="{hazard.code}"') == 1 and escape(finding.action) in findings
    assert one_line(page.text).count(escape(finding.text)) == 1
    verdict = classes(part_of(page.text, f'data-eye="{hazard.side}"', "</header>"))
    assert hazard.attention in verdict and not verdict & {"clear", "good"}
    assert not (assessment.no_outlook and "outlook-plot" in page.text)

    worklist = one_line(doctor.get(reverse("review:worklist")).text)
    why = part_of(worklist, 'class="why"', "</td>")
    assert hazard.attention in classes(why) and escape(assessment.findings[0].title) in why
    assert "clear" not in classes(part_of(worklist, f'class="side {hazard.side}"', "</td>"))


def test_only_a_clear_eye_is_green_on_any_page(db, doctor, overview):
    quiet, pressed = hazards.filed(hazards.quiet_record()), hazards.filed(hazards.pressures(42))
    for patient, green in ((quiet, True), (pressed, False)):
        report = doctor.get(reverse("review:field_report", args=[patient.eyes.get(side="OD").pk]))
        assert ("clear" in classes(report.text)) == green
        assert ("clear" in classes(part_of(overview(patient).text, 'class="standing"', "</header>"))) == green
    worklist = doctor.get(reverse("review:worklist"))
    assert [line.patient for line in worklist.context["lines"]] == [pressed, quiet]
    assert "42 mmHg</b>, target 18" in one_line(worklist.text)


def test_a_drop_on_oct_leads_to_its_scan(db, doctor, overview):
    patient = hazards.filed(hazards.HAZARDS["RNFL drop"].record())
    url = overview(patient).context["findings"][0].url
    assert url.endswith(f"#scan-{patient.eyes.get(side='OD').exams.filter(kind='rnfl').last().pk}")
    assert 'data-finding="oct_drop"' in doctor.get(url).text
