import base64
import datetime as dt
import io
import json
from xml.etree import ElementTree

import numpy as np
import pydicom
import pypdfium2
import pytest
from django.urls import reverse
from django.utils import timezone
from fhirclient.models.diagnosticreport import DiagnosticReport
from fhirclient.models.observation import Observation
from fhirclient.models.patient import Patient as FhirPatient

from clinic.accounts.models import Clinic
from clinic.assessment.assessing import assess_now
from clinic.jobs.models import Job
from clinic.records import clinical, revisions
from clinic.records.models import Exam, Identifier
from clinic.records.tags import day
from clinic.review.summary import summarise
from ml.simulation.rnfl import simulate_scans
from tests.clinic.intake.exports import send, states

MARKUP = '#panic("x") *b* $y$ <b>&amp; @ref \\ //'


def get(client, patient, name):
    return client.get(reverse(f"reports:{name}", args=[patient.key]))


def pages(pdf):
    document = pypdfium2.PdfDocument(pdf)
    return [" ".join(page.get_textpage().get_text_range().split()) for page in document]


def fhir(client, patient):
    """Parsed strictly by the classes that fhirclient generates from the R4 definitions."""
    resource = json.loads(get(client, patient, "fhir").content)
    DiagnosticReport(resource, strict=True)
    for each in resource["contained"]:
        {"Patient": FhirPatient, "Observation": Observation}[each["resourceType"]](each, strict=True)
    inside = {each["id"]: each for each in resource["contained"]}
    assert {each["reference"][1:] for each in (resource["subject"], *resource["result"])} == set(inside)
    assert not any(empty in json.dumps(resource) for empty in (': ""', ": []", ": {}", ": null"))
    ElementTree.fromstring(resource["text"]["div"])
    return resource, inside


def test_every_page_has_the_identity_and_is_preliminary_until_signed(clinician, patient, sign, analyse):
    text = pages(get(clinician, patient, "pdf").content)
    assert len(text) > 1
    assert all(part in page for page in text for part in ("Núñez, Ana", "MRN-4471", "4 Mar", "PRELIMINARY"))
    assert text[0].index("Right eye (OD) Progressing") < text[0].index("Left eye (OS) No change")

    sign(patient, plan=f"Add a drop. {MARKUP}", recall=dt.date(2099, 5, 6))
    text = pages(get(clinician, patient, "pdf").content)
    assert all("SIGNED OFF" in page and "preliminary" not in page.lower() for page in text)
    assert all(part in text[0] for part in ("by Dr Okafor", MARKUP, "6 May 2099"))

    clinical.add_measurements(patient.eyes.get(side="OD"), dt.date.today(), {"pressure": 31}, None)
    analyse()
    assert "has changed since the sign-off" in pages(get(clinician, patient, "pdf").content)[0]


def test_names_in_other_scripts_are_drawn_or_spelt_out(clinician, patient):
    patient.family_name, patient.given_name = (
        "王小明 김민준 さくら Nguyễn Иванов",
        "שרה محمد राम ไทย \x07😀\u202e",
    )
    patient.save()
    for page in pages(get(clinician, patient, "pdf").content):
        assert patient.family_name in page and "[U+1F600]" in page and page.count("[U+") == 1
        assert set("שרהمحدरमไทย") <= set(page)


def test_nothing_typed_reorders_the_id_or_a_date(clinician, patient):
    clinic = Clinic.get()
    clinic.name, patient.family_name = "عيادة العيون", "Smi\u202eth\u2067"
    clinic.save()
    patient.save()
    dataset = pydicom.dcmread(io.BytesIO(get(clinician, patient, "dicom").content))
    assert dataset.PatientName.family_name == "Smith"
    assert "Smith, Ana, ID MRN-4471, born 4 Mar" in get(clinician, patient, "home").context["letter"]
    page = pypdfium2.PdfDocument(dataset.EncapsulatedDocument)[0].get_textpage()
    for words in ("ID MRN-4471, born 4 Mar", day(timezone.localdate())):
        start, length = page.search(words).get_next()
        lefts = [page.get_charbox(start + at)[0] for at in range(length) if words[at] != " "]
        assert lefts == sorted(lefts) and np.diff(lefts).max() < 15  # in order, and together


def test_the_longest_texts_fit(clinician, patient, sign, analyse):
    patient.family_name, patient.given_name = "W" * 200, "Ab " * 65 + "End"
    patient.save()
    clinical.add_treatment(patient.eyes.get(side="OD"), "laser", MARKUP + "😀\x0b", dt.date.today(), None)
    analyse()
    sign(patient, plan="A line.\r\n" * 120 + "Last line.")
    document = pypdfium2.PdfDocument(pdf := get(clinician, patient, "pdf").content)
    assert "Last line." in "".join(pages(pdf))
    assert all(page.get_textpage().get_text_bounded().count("W") >= 200 for page in document)


def test_no_report_while_an_analysis_is_under_way_and_a_failure_is_marked(clinician, patient, exported):
    revisions.changed([patient.eyes.get(side="OS").pk])
    assert {get(clinician, patient, name).status_code for name in ("pdf", "dicom", "fhir")} == {409}
    home = get(clinician, patient, "home").text
    assert "being analysed" in home and "No change" not in home and exported(patient) == []

    Job.objects.filter(status="queued").update(status="failed")
    assess_now([patient.pk])
    text = " ".join(pages(get(clinician, patient, "pdf").content))
    assert "Left eye (OS) No current result" in text and "No change" not in text
    resource, inside = fhir(clinician, patient)
    assert resource["status"] == "preliminary" and "valueCodeableConcept" not in inside["progression-OS"]


def test_a_patient_without_tests_has_no_report(clinician, patient_with):
    nobody = patient_with()
    assert get(clinician, nobody, "pdf").status_code == 409
    assert "no fields or RNFL scans" in get(clinician, nobody, "home").text
    assert "no tests of this eye" in get(clinician, nobody, "patient_page").text


def test_dicom_holds_the_pdf_and_the_identity(clinician, patient, sign, exported):
    patient.family_name = "Núñez\\x^y=z"
    patient.save()
    Identifier.objects.create(patient=patient, issuer="NHS", value="943 476 5919")
    Identifier.objects.create(patient=patient, issuer="table:abc", value="1")
    sign(patient)
    response = get(clinician, patient, "dicom")
    assert "MRN" not in response["Content-Disposition"]
    dataset = pydicom.dcmread(io.BytesIO(response.content))
    assert dataset.SOPClassUID.name == "Encapsulated PDF Storage" and dataset.SOPInstanceUID.is_valid
    assert (dataset.PatientName.family_name, dataset.PatientName.given_name) == ("Núñez x y z", "Ana")
    assert (dataset.PatientID, dataset.PatientBirthDate[4:], dataset.PatientSex) == ("MRN-4471", "0304", "F")
    assert [other.IssuerOfPatientID for other in dataset.OtherPatientIDsSequence] == ["NHS"]
    assert dataset.VerificationFlag == "VERIFIED"
    assert "SIGNED OFF" in pages(dataset.EncapsulatedDocument[: dataset.EncapsulatedDocumentLength])[0]
    assert exported(patient) == ["DICOM report"]


def test_fhir_is_valid_and_each_finding_is_on_its_own_eye(clinician, patient, sign, analyse):
    clinical.add_measurements(patient.eyes.get(side="OS"), dt.date.today(), {"pressure": 17}, None)
    analyse()
    sign(patient, plan=MARKUP + "\x0b", judged={"OS": "suspect"})
    resource, inside = fhir(clinician, patient)
    assert resource["status"] == "final" and MARKUP in resource["conclusion"]
    for side, site, state in (("OD", "1290032005", "progressing"), ("OS", "1290031003", "suspect")):
        assert inside[f"progression-{side}"]["bodySite"]["coding"][0]["code"] == site
        assert inside[f"progression-{side}"]["valueCodeableConcept"]["coding"][0]["code"] == state
    assert "overruled" in inside["progression-OS"]["note"][0]["text"]
    rate = summarise(patient).by_side["OD"].verdict.rate
    assert inside["field-rate-OD"]["valueQuantity"]["value"] == pytest.approx(rate.per_year, abs=0.005)
    assert inside["pressure-OS"]["code"]["coding"][0]["code"] == "79893-4"
    assert inside["patient"]["identifier"][0]["value"] == "MRN-4471"
    assert "Núñez" in pages(base64.b64decode(resource["presentedForm"][0]["data"]))[0]


def test_a_simulated_nameless_patient_with_scans_of_one_eye(clinician, patient_with, analyse):
    dates = [dt.date(2020 + year, 2, 3) for year in range(5)]
    patient = patient_with(simulate_scans(dates, seed=1, eye="OS"), simulated=True, family_name="")
    analyse()
    resource, inside = fhir(clinician, patient)
    assert resource["meta"]["security"][0]["code"] == "HTEST"
    assert inside["progression-OD"]["dataAbsentReason"]["coding"][0]["code"] == "not-performed"
    assert inside["rnfl-thickness-OS"]["valueQuantity"]["code"] == "um"
    assert all("SIMULATED PATIENT" in page for page in pages(get(clinician, patient, "pdf").content))
    letter = get(clinician, patient, "home").context["letter"]
    assert letter.startswith("SIMULATED") and "Right eye (OD): Not tested" in letter


def test_the_letter_keeps_its_minus_signs_and_has_no_outlook(clinician, patient):
    letter = get(clinician, patient, "home").context["letter"]
    assert "Núñez, Ana, ID MRN-4471" in letter and "Rate: -" in letter and "−" not in letter
    assert "Outlook" not in letter and letter.endswith("Preliminary: not signed off by a clinician.")


def test_a_report_that_comes_back_is_set_aside_and_makes_no_test(clinician, patient):
    before = Exam.objects.count()
    batch = send(*(get(clinician, patient, name).content for name in ("dicom", "pdf")))
    assert (states(batch), Exam.objects.count()) == (["dismissed", "dismissed"], before)


def test_controls_of_direction_in_a_name_or_id_reorder_nothing(clinician, patient):
    patient.family_name, patient.given_name = "\u202eNúñez", "Ana\u2067\u200f"
    patient.save()
    Identifier.objects.filter(patient=patient).update(value="\u202eMRN-4471")
    text = pages(get(clinician, patient, "pdf").content)[0]
    assert all(part in text for part in ("Núñez, Ana", "ID MRN-4471, born 4 Mar"))
    assert not set(get(clinician, patient, "patient_page").text) & set("\u202e\u2067\u200f")
    assert fhir(clinician, patient)[0]["contained"][0]["name"] == [{"family": "Núñez", "given": ["Ana"]}]
