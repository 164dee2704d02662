"""The patient's page, the letter, the PDF, DICOM and FHIR all show the stored assessment."""

import io
import json
import random
from dataclasses import replace

import pydicom
import pypdfium2
import pytest
from django.urls import reverse

from clinic.assessment import stored
from clinic.records.tags import day, signed
from clinic.reports import dicom, fhir
from clinic.reports.letter import letter
from clinic.reports.pdf import write_pdf
from clinic.reports.plain_words import long_date
from clinic.reports.report import make_report
from ml.assessment.record import Measured
from tests import hazards
from tests.support import one_line

REASSURANCE = "no clear worsening"
# Typesetting is slow, so the other hazards are looked for in what the typesetter is given.
TYPESET = ("pressure of 42", "typed-in MD", "10-2 with deep loss", "homonymous")


def letters_only(text):
    """Lines break anywhere in a PDF, and a letter has plain minus signs."""
    return "".join(filter(str.isalnum, text))


def check_words(text, assessment):
    expected = [f"{assessment.label}:", *(finding.title for finding in assessment.findings)]
    expected += [finding.action for finding in assessment.findings]
    expected += [f"{signed(eye.md.db)} dB ({eye.md.series}" for eye in assessment.eyes if eye.md]
    if assessment.recall:
        expected += [day(assessment.recall.date), *assessment.recall.tests]
    assert [words for words in expected if letters_only(words) not in letters_only(text)] == []
    quotable = 2 - len(assessment.beyond_the_trend)
    assert letters_only(text).count("ChancethatMD") <= quotable
    if not any(eye.attention == "clear" for eye in assessment.eyes):
        assert text.count("No change") <= text.count("but see the findings")


def check_fhir(resource, assessment):
    inside = {each["id"]: each for each in resource["contained"]}

    def code(name):
        return inside[name]["valueCodeableConcept"]["coding"][0]["code"]

    assert code("attention") == resource["conclusionCode"][0]["coding"][0]["code"] == assessment.attention
    assert [code(name) for name in inside if name.startswith("finding")] == [
        f.code for f in assessment.findings
    ]
    assert inside.get("recall", {}).get("valueDateTime") == (
        assessment.recall and str(assessment.recall.date)
    )
    for eye in assessment.eyes:
        assert (code(f"attention-{eye.side}"), code(f"progression-{eye.side}")) == (eye.attention, eye.state)
        md = inside[f"mean-deviation-{eye.side}"]
        assert (md["valueQuantity"]["value"], md["effectiveDateTime"]) == (
            round(eye.md.db, 2),
            str(eye.md.date),
        )
        assert (
            eye.md.series in md["method"]["text"] and ("typed in" in md["method"]["text"]) == eye.md.typed_in
        )


def check_page(response, assessment):
    page, text = response.context["page"], one_line(response.text)
    for card in page.eyes:
        eye = assessment.eye(card.side)
        assert card.attention == eye.attention and card.statement.headline in text
        assert (
            (REASSURANCE in card.statement.headline)
            == (card.statement.tone == "good")
            == (eye.attention == "clear")
        )
        assert ("is getting worse" in card.statement.headline) == (
            eye.state == "progressing" and not eye.blind
        )
        assert f"{signed(eye.md.db)} dB" in card.md and eye.md.series in card.md and card.md in text
    assert ("notice error" in text) >= (assessment.attention == "urgent")
    assert ("One eye can fill in" in text) <= assessment.one_eye_fills_in
    assert not (assessment.no_outlook and "in 100" in text)
    if (recall := assessment.recall) and recall.date > hazards.TODAY:
        assert long_date(recall.date, response.context["clinic"]) in text


@pytest.fixture
def agree(clinician, monkeypatch):
    """agree(patient) holds every output against the stored assessment, and gives that with the letter."""

    def check(patient, typeset=True):
        assessment, report = stored.standing(patient).value, make_report(patient)
        pdf = write_pdf(report) if typeset else b"%PDF"
        for module in (dicom, fhir):
            monkeypatch.setattr(module, "write_pdf", lambda _: pdf)  # typesetting once is enough
        dataset = pydicom.dcmread(io.BytesIO(dicom.write_dicom(report)))
        assert dataset.SeriesDescription.endswith(assessment.label)
        resource = json.loads(fhir.write_fhir(report))
        if typeset:
            first_page = (
                pypdfium2.PdfDocument(dataset.EncapsulatedDocument)[0].get_textpage().get_text_range()
            )
        else:
            first_page = str(report.contents)
        for text in (letter(report), resource["conclusion"], one_line(first_page)):
            check_words(text, assessment)
        check_fhir(resource, assessment)
        check_page(
            clinician.get(reverse("reports:patient_page", args=[patient.key]), {"outlook": 1}), assessment
        )
        return assessment, letter(report)

    return check


@pytest.mark.parametrize("name", hazards.HAZARDS)
def test_no_output_hides_a_hazard(agree, name):
    hazard = hazards.HAZARDS[name]
    assessment, text = agree(hazards.filed(hazard.record()), typeset=name in TYPESET)
    assert assessment.eye(hazard.side).attention == hazard.attention
    assert hazard.code in {finding.code for finding in assessment.findings_of(hazard.side)}
    assert "Right eye (OD): No change." not in text
    if name == "typed-in MD":
        assert "\nMD: -4.2 dB" in text and "typed in" in text and "wide field" not in text
    if name == "10-2 with deep loss":
        assert "dB (10-2" in text.split("\nMD: ")[1].splitlines()[0]


@pytest.mark.parametrize("seed", range(6))
def test_outputs_agree_on_any_patient_signed_or_not(agree, sign, seed):
    choose = random.Random(seed)

    def eye(side):
        fields = hazards.fields(choose.choice(["healthy", "fast", "advanced", "cataract"]), side, seed)
        pressure = Measured(hazards.NEWER, choose.choice([4, 15, 15, 24, 40]))
        return replace(hazards.quiet_eye(side), exams=fields[-choose.randint(1, 10) :], pressures=(pressure,))

    patient = hazards.filed(hazards.PatientRecord(right=eye("OD"), left=eye("OS")))
    if seed % 2:
        judged = {choose.choice(["OD", "OS"]): choose.choice(["progressing", "suspect", "no_change"])}
        sign(patient, plan="A plan.", judged=judged)
    agree(patient, typeset=seed < 2)


def test_probably_stable_does_not_stand_alone_beside_an_urgent_finding(agree):
    right = replace(hazards.pressures(42).right, exams=hazards.fields()[-5:])
    _, text = agree(hazards.filed(replace(hazards.quiet_record(), right=right)), typeset=False)
    assert "Right eye (OD): Probably stable, but see the findings." in text


def test_a_quiet_patient_is_clear_everywhere(agree):
    assessment, text = agree(hazards.filed(hazards.quiet_record()), typeset=False)
    assert assessment.attention == "clear" and "Right eye (OD): No change." in text
