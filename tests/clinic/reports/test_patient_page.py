import base64
import datetime as dt
import gettext
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from django.urls import reverse
from PIL import Image

from clinic import reports
from clinic.records import clinical, revisions
from clinic.records.filing import Filing, file_exams
from clinic.review.summary import summarise
from ml.simulation.fields import COURSES

REASSURANCE = "no clear worsening"
LEFT, RIGHT = np.s_[10:30, 6:23], np.s_[10:30, 29:46]
TOP, BOTTOM = np.s_[4:17, 16:36], np.s_[23:36, 16:36]


def show(client, patient, **query):
    return client.get(reverse("reports:patient_page", args=[patient.key]), query)


def mask(frame, name):
    return np.array(Image.open(io.BytesIO(base64.b64decode(getattr(frame.masks, name).split(",")[1])))) / 255


def half_blind(side):
    return replace(COURSES["hemianopic"], drop_side=side)


@pytest.fixture
def frames_of(clinician, patient_with, analyse):
    def make(exams):
        patient = patient_with(exams)
        analyse()
        return show(clinician, patient).context["page"].frames

    return make


@pytest.mark.parametrize(("side", "lost", "kept"), [("left", LEFT, RIGHT), ("right", RIGHT, LEFT)])
def test_a_hemianopia_hides_that_side_of_the_scene(frames_of, fields, side, lost, kept):
    before, now = frames_of(fields(half_blind(side), "OD", 2) + fields(half_blind(side), "OS", 2))
    assert mask(now, "fill")[lost].mean() > 0.8
    assert mask(now, "blur")[kept].mean() < 0.1
    assert mask(before, "blur").mean() < 0.1
    assert now.note == "Both eyes together."


def test_each_eye_fills_in_for_the_other(frames_of, fields):
    [now] = frames_of(fields(half_blind("right"), "OD", 1) + fields(half_blind("left"), "OS", 1))
    assert max(mask(now, "blur")[half].mean() for half in (LEFT, RIGHT)) < 0.15
    assert now.note.startswith("Both eyes together")


@pytest.mark.parametrize(("eye", "name"), [("OD", "right"), ("OS", "left")])
def test_an_untested_eye_fills_in_nothing(frames_of, fields, eye, name):
    _, now = frames_of(fields(half_blind("left"), eye, 2))
    assert mask(now, "fill")[LEFT].mean() > 0.8 and mask(now, "fill")[RIGHT].mean() < 0.1
    assert now.note.startswith(f"Your {name} eye alone")


def test_upper_loss_is_at_the_top_and_a_long_untested_eye_no_longer_counts(frames_of, fields):
    *_, now = frames_of(fields("advanced", "OS", 2) + fields("healthy", "OD", 1, ago=1500))
    assert mask(now, "fill")[TOP].mean() > 0.8 > 0.3 > mask(now, "fill")[BOTTOM].mean()
    assert "left eye alone" in now.note


def test_outside_a_central_test_nothing_is_claimed(frames_of, fields):
    [now] = frames_of(fields("healthy", "OD", 1, pattern="10-2"))
    untested = mask(now, "untested")
    assert not untested[15:25, 21:31].any() and untested[:, :12].all()


def test_eyes_tested_a_week_apart_are_one_visit_and_unreliable_fields_none(frames_of, fields):
    right = fields("healthy", "OD", 2, ago=17)
    unreliable = replace(right[0], date=right[0].date + dt.timedelta(100), false_positives=0.4)
    frames = frames_of([*right, unreliable, *fields("healthy", "OS", 2)])
    assert [len(frame.maps) for frame in frames] == [2, 2]


def test_the_page_leads_to_no_other_patient(clinician, patient, patient_with):
    patient_with(family_name="Otherperson")
    session = clinician.session
    session["_messages"] = '[["__json_message",0,20,"Signed off Otherperson"]]'
    session.save()
    page = show(clinician, patient).text
    assert "Ana Núñez" in page and "Otherperson" not in page and "<form" not in page
    links = {link for link in re.findall(r'<a\s[^>]*href="([^"]+)"', page) if not link.startswith("?")}
    assert links == {reverse("review:overview", args=[patient.key])}
    assert "Otherperson" in clinician.get(links.pop()).text


def test_the_outlook_is_absent_unless_chosen_and_withheld_for_other_disease(clinician, patient, analyse):
    assert "severe loss" not in show(clinician, patient).text
    assert "chance of severe loss" in show(clinician, patient, outlook=1).text
    patient.eyes.update(other_disease="Stroke")
    revisions.changed(list(patient.eyes.values_list("pk", flat=True)))
    analyse()
    page = show(clinician, patient, outlook=1).text
    assert "severe loss" not in page and "Another condition" in page


def test_the_outlook_is_the_stored_chance_and_a_worsening_eye_is_told_the_graver_one(clinician, patient):
    prognosis = summarise(patient).assessment.prognosis
    outlook = show(clinician, patient, outlook=1).context["page"].outlook
    left, right, both = outlook.chances
    for told, stored in (
        (left, prognosis.left.outlook),
        (right, prognosis.right.outlook),
        (both, prognosis.both),
    ):
        assert abs(told.in_100 - 100 * stored.chance) <= 5 and f"{told.in_100} in 100" in told.sentence
    assert right.of == "Your right eye" and right.sentence.startswith("If nothing changes")
    assert "in your lifetime" in right.sentence and right.in_100 > 100 * prognosis.right.outlook.usual_chance
    assert any("checked up to 10 years" in note for note in outlook.notes)


@pytest.mark.parametrize("lost_by", ["field", "acuity"])
def test_a_blind_eye_is_promised_nothing_and_fills_in_nothing(
    clinician, patient_with, fields, analyse, lost_by
):
    right = fields("healthy", "OD")
    if lost_by == "field":
        right = [replace(field, db=np.full(54, -2.0), device=None) for field in right]
    patient = patient_with(right + fields("advanced", "OS"))
    if lost_by == "acuity":
        clinical.add_measurements(patient.eyes.get(side="OD"), dt.date.today(), {"acuity": 3.0}, None)
    analyse()
    page = show(clinician, patient, outlook=1).context["page"]
    said = page.eyes[1].statement
    assert "little or no sight" in said.headline and "centre" not in " ".join(said.details)
    assert (
        page.frames[-1].note.startswith("Your left eye alone")
        and mask(page.frames[-1], "fill")[TOP].mean() > 0.8
    )
    left, right, both = page.outlook.chances
    assert right.in_100 is None and both.in_100 == left.in_100


def test_an_eye_last_tested_six_years_ago_is_not_counted_on(clinician, patient_with, fields, analyse):
    patient = patient_with(fields("healthy", "OD", ago=2200) + fields("fast", "OS"))
    analyse()
    page = show(clinician, patient, outlook=1).text
    assert "in 100" not in page and REASSURANCE not in page and "left eye alone" in page


def test_a_signed_getting_worse_outlasts_a_pressure_and_a_baseline(clinician, patient, sign, analyse):
    sign(patient, judged={"OS": "progressing"})
    for eye in patient.eyes.all():
        clinical.add_measurements(eye, dt.date.today(), {"pressure": 14}, None)
    analyse()
    assert show(clinician, patient).text.count("this eye is getting worse") == 2
    patient.eyes.get(side="OD").baselines.create(
        date=dt.date.today() - dt.timedelta(240), reason="Progression"
    )
    revisions.changed([patient.eyes.get(side="OD").pk])
    analyse()
    assert summarise(patient).by_side["OD"].verdict.state == "too_early"
    assert show(clinician, patient).text.count("this eye is getting worse") == 2
    letter = clinician.get(reverse("reports:home", args=[patient.key])).context["letter"]
    assert letter.count("Progressing (clinician's judgement)") == 2


def test_nothing_stale_or_unsupported_reassures(clinician, patient, fields, analyse):
    assert REASSURANCE in show(clinician, patient).text
    [newest] = fields("healthy", "OS", 1, ago=1, age=64.2)
    file_exams([Filing(patient.eyes.get(side="OS").pk, replace(newest, false_positives=0.4))])
    waiting = show(clinician, patient, outlook=1).text
    assert "still working" in waiting
    assert not any(words in waiting for words in (REASSURANCE, "in 100", "everyday scene"))
    analyse()
    page = show(clinician, patient, outlook=1).text
    assert "could not be used" in page and REASSURANCE not in page and "in 100" not in page


def test_old_tests_do_not_reassure(clinician, patient_with, fields, analyse):
    patient = patient_with(fields("healthy", "OS", ago=900))
    analyse()
    page = show(clinician, patient, outlook=1).text
    assert "may have changed since" in page and REASSURANCE not in page and "in 100" not in page


def test_the_clinicians_judgement_outranks_the_verdict(clinician, patient, sign, analyse):
    sign(patient, judged={"OS": "suspect"})
    assert "This eye may be getting worse" in show(clinician, patient).text
    clinical.add_treatment(patient.eyes.get(side="OS"), "drops", "Timolol", dt.date.today(), None)
    analyse()
    assert REASSURANCE not in show(clinician, patient).text


def test_spanish_follows_the_patient_and_does_not_outlast_the_page(clinician, patient):
    patient.language, patient.simulated = "es", True
    patient.save()
    page = show(clinician, patient, outlook=1).text
    for words in ('lang="es"', "está empeorando", "4 de marzo de", "Paciente simulado", "de cada 100"):
        assert words in page
    assert "Your " not in page
    assert "is getting worse" in show(clinician, patient, language="en").text
    assert "Mar " in clinician.get(reverse("reports:home", args=[patient.key])).text


def test_a_clinician_sets_the_language_and_the_sign_off_holds(clinician, patient, sign):
    sign(patient)
    address = reverse("reports:language", args=[patient.key])
    assert clinician.post(address, {"language": "xx"}).status_code == 400
    assert "Signed off by" in clinician.post(address, {"language": "es"}, follow=True).text
    assert 'lang="es">' in show(clinician, patient).text


def test_the_compiled_catalogue_has_every_sentence(settings):
    import ast

    from django.utils.translation.template import templatize

    folder = Path(reports.__file__).parent
    with (folder / "locale/es/LC_MESSAGES/django.mo").open("rb") as file:
        spanish = gettext.GNUTranslations(file)
    calls = (n for p in folder.glob("*.py") for n in ast.walk(ast.parse(p.read_text("utf-8"))))
    used = {n.args[0].value for n in calls if isinstance(n, ast.Call) and getattr(n.func, "id", "") == "_"}
    for path in (settings.ASSETS / "templates/reports").iterdir():
        used |= set(re.findall(r"gettext\(u'(.*?)'\)", templatize(path.read_text("utf-8"))))
    assert len(used) > 60
    assert [text for text in used if spanish.gettext(text) == text] == []
