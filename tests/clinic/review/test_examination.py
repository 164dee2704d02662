import datetime as dt
from xml.etree import ElementTree

import pytest
from django.urls import reverse

from clinic.readers import clinical_cells
from clinic.readers.cells import BadValue
from clinic.records import clinical, merging
from clinic.records.clinical_table import import_table
from clinic.reports.letter import letter
from clinic.reports.report import make_report
from clinic.review.summary import summarise
from tests import hazards
from tests.support import one_line

TODAY = dt.date.today()


@pytest.fixture
def patient(db):
    return hazards.filed(hazards.quiet_record())


@pytest.fixture
def enter(doctor, work):
    def post(patient, date=TODAY, **typed):
        url = reverse("review:measurements", args=[patient.key])
        assert doctor.post(url, {"date": date, **typed}).status_code == 302
        work("today")

    return post


@pytest.mark.parametrize(
    ("text", "dioptres"),
    [("Plano", 0), ("pl", 0), ("plano DS", 0), ("−2,50 DS", -2.5), ("+ 1.25D", 1.25), ("-6-2x10", -7),
     ("-2.00/-1.00 x 90", -2.5), ("plano / -1.50 x180°", -0.75), ("+1.00 -0.50 x 5", 0.75)],
)  # fmt: skip
def test_a_refraction_is_read_as_people_write_it(text, dioptres):
    assert clinical_cells.measurement("refraction", text) == dioptres


@pytest.mark.parametrize(
    ("kind", "text"),
    [("refraction", "-2/-1"), ("refraction", "-250"), ("cup_ratio", "6"), ("lens_status", "1"),
     ("disc_haemorrhage", "maybe")],
)  # fmt: skip
def test_what_is_doubtful_is_refused(kind, text):
    with pytest.raises(BadValue):
        clinical_cells.measurement(kind, text)


def test_what_was_typed_reaches_the_overview_the_timeline_and_the_letter(patient, enter, overview):
    enter(patient, TODAY - dt.timedelta(1), OS_acuity="6/5", OS_cup_ratio="0,6", OS_lens_status="cataract")
    enter(patient, OS_acuity="6/12-1", OD_acuity="0.1", OS_refraction="plano", OS_cup_ratio="0.6")
    enter(patient, OS_disc_haemorrhage="inferior", OD_disc_haemorrhage="absent")
    page = overview(patient)
    right, left = ("".join(ElementTree.fromstring(c.timeline).itertext()) for c in page.context["columns"])
    assert all(words in left and words not in right for words in ("Disc haemorrhage", "Cup 0.6", "Cataract"))
    for text in (one_line(page.text), letter(make_report(patient))):
        for words in ("6/12-1 (0.30 logMAR)", "0.10 logMAR", "plano (+0.00 D)", "to 6/12-1", "inferior rim"):
            assert words in text


def test_a_table_brings_the_same_and_a_merge_carries_it(patient_with, work):
    gone, kept = patient_with(patient_id="7"), patient_with()
    table = (
        b"patient,eye,date,va,se,cdr,disc hemorrhage,lens status\n7,OS,2024-05-14,20/30,Plano,.7,yes,IOL\n"
    )
    assert [import_table(table, None, trust_ids=True).added for _ in range(2)] == [5, 0]
    merging.merge(gone, kept, None)
    shown = set(map(clinical.shown, kept.eyes.get(side="OS").measurements.all()))
    assert shown == {"20/30 (0.18 logMAR)", "Plano (+0.00 D)", "0.7", "present", "pseudophakic"}


def test_a_disc_haemorrhage_alone_is_assessed(patient_with, enter, listed):
    enter(patient := patient_with(), OS_disc_haemorrhage="present")
    assert summarise(patient).assessment.left.attention == "review" and len(listed("open")) == 1


def test_a_high_myope_is_cautioned_even_after_surgery(patient, enter, overview, doctor):
    enter(patient, TODAY - dt.timedelta(900), OS_refraction="-6.00", OD_refraction="-5.75")
    enter(patient, OS_refraction="plano")
    assert [len(column.scan_cautions) for column in overview(patient).context["columns"]] == [0, 1]
    report = doctor.get(reverse("review:oct_report", args=[patient.eyes.get(side="OS").pk]))
    assert "High myopia (refraction −6.00 D)" in report.text and "High myopia" in letter(make_report(patient))


def test_the_risk_and_the_binocular_field_are_shown_from_the_stored_assessment(patient, enter, overview):
    for eye in patient.eyes.all():
        eye.treatments.all().delete()
        clinical.set_details(eye, {"diagnosis": "Ocular hypertension"}, {"diagnosis": eye.diagnosis}, None)
        eye.measurements.filter(kind="pressure").update(value=24)
    enter(patient, OD_cup_ratio="0.4", OS_cup_ratio="0.4", OD_corneal_thickness="540")
    assert "It needs, for both eyes: corneal thickness." in overview(patient).text
    enter(patient, OS_corneal_thickness="540")
    text, risk = overview(patient).text, summarise(patient).assessment.conversion_risk
    assert f"About {risk.chance:.0%} if untreated" in text and risk.text in letter(make_report(patient))
    assert "Integrated binocular field" in text and "never show fitness to drive" in text


def test_a_hemianopia_prompts_for_a_driving_test(db, overview):
    patient = hazards.filed(hazards.HAZARDS["homonymous"].record())
    assert "Driving?" in overview(patient).text and "Esterman" in letter(make_report(patient))
