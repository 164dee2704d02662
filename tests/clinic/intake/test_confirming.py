"""Reports that were read, from their arrival to a person's confirmation."""

import copy
import datetime as dt
import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from django.urls import reverse
from PIL import Image

from clinic.intake import confirming, decisions, documents, rereading, undoing, waiting
from clinic.intake.confirm_form import ConfirmForm
from clinic.intake.models import Draft, Subject, Upload
from clinic.readers import detect
from clinic.readers.printouts import files
from clinic.records import loading
from clinic.records.corrections import Cannot
from clinic.records.filing import Filing, file_exams
from clinic.records.models import Exam, ExamImage
from ml.exams import Picture
from tests.clinic.intake.exports import ANA, dicom, exams, fields, image, intake_work, patient, send, states
from tests.fixtures.printouts import field_pages, oct_pages, paper
from tests.fixtures.printouts.paper import DAY, WHO, drawn, text_pdf

pytestmark = pytest.mark.django_db


def misprinted(who=WHO, seed=1):
    """A Spectralis report whose right eye's mean is 20 µm more than its sectors give."""
    page = drawn(oct_pages.spectralis_rnfl, seed, who=who)
    at = next(at for at, (_, _, text, _) in enumerate(page.header) if text == "G") + 1
    x, y, text, size = page.header[at]
    page.header[at] = x, y, str(int(text) + 20), size
    return page


@cache
def _recognised():
    page = drawn(field_pages.hfa3, 4)
    data = paper.saved(paper.scanned(page.picture(), 1100))
    return data, page.truth[0], detect.read(data).unconfirmed[0]


@pytest.fixture
def scan(monkeypatch):
    """A picture of a field, and what it prints. It is recognised only once."""
    data, truth, report = _recognised()
    monkeypatch.setattr(files, "_report", lambda *_: copy.deepcopy(report))
    return data, truth


def post(client, subject, who=None, **changes):
    form = ConfirmForm(confirming.report_of(subject))
    data = {field.html_name: field.value() for part in form.parts for field in part}
    chosen = who if isinstance(who, str) else who and patient(who).key
    said = data | {"action": "confirm", "patient": chosen or ""} | changes
    return client.post(reverse("intake:confirm", args=[subject.pk]), said)


def kinds(who=WHO):
    return sorted(exam.kind for exam in exams(who))


def test_a_page_that_passes_with_its_identity_in_text_needs_nobody():
    assert states(send(text_pdf(drawn(oct_pages.spectralis_rnfl)))) == ["imported"]
    assert kinds() == ["rnfl", "rnfl"] and not confirming.waiting()


def test_a_page_that_fails_its_sums_is_only_a_document_until_it_is_corrected(signed_in):
    client, page = signed_in("technician"), misprinted()
    assert states(send(text_pdf(page))) == ["waiting"]
    assert kinds() == ["document", "document"] and len(waiting.for_patient(patient(WHO))) == 1
    subject = confirming.waiting().get()
    shown = client.get(reverse("intake:decide", args=[subject.pk]), follow=True)
    assert "The parts average" in shown.text and shown.context["picker"].picked == str(patient(WHO).key)
    assert client.get(reverse("intake:confirm_picture", args=[subject.pk]))["Content-Type"] == "image/jpeg"

    refused = post(client, subject, WHO)
    assert "do not fit the rest" in refused.text and kinds() == ["document", "document"]
    overruled = refused.context["form"].contradictions
    assert post(client, subject, WHO, **{"0-rnfl_g": "150"}, overrule=overruled).status_code == 200

    mean = page.truth[0]["sectors_um"]["g"]
    assert post(client, subject, WHO, **{"0-rnfl_g": mean}).status_code == 302
    scans = [loading.value_of(exam) for exam in exams(WHO) if exam.kind == "rnfl"]
    assert {one.eye: one.sectors_um for one in scans} == {t["eye"]: t["sectors_um"] for t in page.truth}
    assert not waiting.for_patient(patient(WHO)) and not Draft.objects.exists()


def test_a_person_may_overrule_a_check(signed_in):
    send(text_pdf(misprinted()))
    client, subject = signed_in("technician"), confirming.waiting().get()
    post(client, subject, WHO, overrule=post(client, subject, WHO).context["form"].contradictions)
    assert kinds().count("rnfl") == 2


def test_an_identity_in_a_picture_is_confirmed_even_when_it_matches(signed_in, scan):
    send(dicom(fields(who=WHO)[0], WHO), dicom(fields(seed=2)[0]))
    batch, client = send(scan[0]), signed_in("technician")
    subject = confirming.waiting().get()
    assert (subject.identity, states(batch), kinds()) == (WHO, ["waiting"], ["field"])
    picker = client.get(reverse("intake:confirm", args=[subject.pk])).context["picker"]
    assert [choice.patient for choice in picker.choices] == [patient(WHO)] and picker.picked is None
    assert "choose them from the list" in post(client, subject).text
    assert "The chosen patient was 71" in post(client, subject, ANA).text
    with pytest.raises(Cannot):
        decisions.assign(subject, patient(WHO), None)

    post(client, subject, WHO)
    exam = Exam.objects.get(date=DAY)
    field = loading.value_of(exam)
    assert (field.from_picture, field.device.md, states(batch)) == (
        True,
        scan[1]["device"]["md"],
        ["imported"],
    )
    assert client.get(reverse("intake:printout", args=[exam.pk]))["Content-Type"] == "image/png"


def test_a_page_is_asked_about_once_and_confirmed_once(signed_in, scan):
    send(scan[0])
    second = send(scan[0])
    one, other = confirming.waiting().get(), second.uploads.get().subjects.get()
    texts = [part.texts for part in confirming.report_of(other).parts]
    post(signed_in("technician"), one, "new")
    with pytest.raises(Cannot, match="already"):
        confirming.confirm(other, patient(WHO), texts, None)
    assert (states(second), states(send(scan[0])), kinds()) == (["duplicate"], ["duplicate"], ["field"])


def test_an_undone_page_comes_back_with_its_corrections(signed_in, scan):
    send(dicom(fields(who=WHO)[0], WHO))
    batch = send(scan[0])
    post(signed_in("technician"), confirming.waiting().get(), WHO, **{"0-false_negatives": "33%"})
    undoing.undo(batch.uploads.all(), None)
    assert kinds() == ["field"]
    undoing.restore(batch.uploads.all(), None)
    intake_work()
    assert loading.value_of(Exam.objects.get(date=DAY)).false_negatives == 0.33 and not confirming.waiting()


def test_a_misread_page_can_be_kept_as_a_document(signed_in, scan):
    send(scan[0])
    response = post(signed_in("technician"), confirming.waiting().get(), action="document")
    upload = Upload.objects.get()
    assert (response.url, upload.state) == (reverse("intake:place", args=[upload.pk]), "loose")
    assert not Draft.objects.exists() and not Exam.objects.exists()


@pytest.mark.parametrize(("days_off", "filed"), [(0, True), (1, False)])
def test_a_document_that_a_person_placed_is_filed_only_if_it_agrees_with_them(
    scan, monkeypatch, days_off, filed
):
    send(dicom(fields(who=WHO)[0], WHO))
    with monkeypatch.context() as older:
        older.setattr(files, "_report", lambda *_: None)
        upload = send(scan[0]).uploads.get()
    placed = documents.values_in(upload, [scan[1]["eye"]], DAY + dt.timedelta(days_off), "document")
    documents.place(upload, patient(WHO), placed, None)
    for _ in range(2):  # as after this upgrade, and the next
        Upload.objects.update(reader_version=1)
        rereading.queue_outdated()
        intake_work()
    assert (kinds().count("field"), confirming.waiting().count()) == ((2, 0) if filed else (1, 1))


def test_each_patient_in_one_file_gets_only_their_own_page(signed_in):
    other = replace(WHO, patient_id="PUB002", family_name="Stone", birth_date=dt.date(1955, 2, 20))
    send(text_pdf(drawn(oct_pages.spectralis_rnfl), misprinted(other, 2)))
    subject = confirming.waiting().get()
    assert (kinds(), subject.stated_id, subject.rows) == (["rnfl", "rnfl"], "PUB002", [2])
    download = signed_in("technician").get(reverse("intake:original", args=[exams(WHO)[0].pk]))
    part = detect.read(b"".join(download.streaming_content))
    assert len(part.readings) == 2 and not part.unconfirmed
    decisions.discard(subject, None)
    assert Subject.objects.get(pk=subject.pk).state == "discarded" and not confirming.waiting()


def test_retyping_starts_from_what_was_typed_and_a_lost_minus_is_refused(signed_in):
    send(dicom(fields()[0]))
    upload = send(image((700, 990), "white")).uploads.get()
    document = documents.place(upload, patient(), documents.values_in(upload, ["OS"], DAY, "document"), None)
    client, url = signed_in("technician"), reverse("intake:transcribe", args=[document.pk, "field"])
    rows = "\n".join(" ".join(str(24 + at % 5) for at in range(count)) for count in (4, 6, 8, 9, 9, 8, 6, 4))
    typed = {"eye": "OS", "date": DAY, "pattern": "24-2", "strategy": "SITA Fast", "stimulus": "III"}
    assert "Check the MD&#x27;s sign" in client.post(url, typed | {"md": "8.5", "psd": "11"}).text
    typed |= {"md": -2.5, "psd": 2.4, "false_positives": "5%", "thresholds": rows}
    assert client.post(url, typed).status_code == 302
    assert client.get(url).context["form"].initial.items() >= typed.items()

    high = typed | {"md": "3.5", "psd": "4", "thresholds": ""}
    assert 'name="md_as_printed" value="3.5"' in client.post(url, high).text
    assert client.post(url, high | {"md": "8.5", "md_as_printed": "3.5"}).status_code == 200
    assert client.post(url, high | {"md_as_printed": "3.5"}).status_code == 302
    assert client.get(url).context["form"].initial["md"] == 3.5


@pytest.mark.parametrize("sides", [(40, 90), (90, 40)])
def test_a_map_from_a_report_and_from_a_picture_of_it_is_one_and_the_sharper_is_kept(patient_with, sides):
    def cut(side, time=dt.time(10, 42), shows="rnfl_thickness"):
        pixels = np.random.default_rng(side).integers(256, size=(side, side, 3), dtype=np.uint8)
        return Picture(eye="OS", date=DAY, time=time, from_picture=True, shows=shows, pixels=pixels)

    eye = patient_with([cut(20, dt.time(10, 44)), cut(30, shows="rnfl_deviation")]).eyes.get(side="OS")
    for side in sides:
        file_exams([Filing(eye.pk, cut(side))])
    kept = [Image.open(io.BytesIO(one.png)).width for one in ExamImage.objects.all()]
    assert sorted(kept) == [20, 30, 90]


def test_a_report_is_confirmed_from_the_keyboard(page_as):
    page = misprinted()
    send(text_pdf(page))
    browser = page_as("technician")
    browser.goto(reverse("intake:confirm", args=[confirming.waiting().get().pk]))
    browser.keyboard.type(str(page.truth[0]["sectors_um"]["g"]))
    for _ in range(7):  # the mean and its six sectors
        browser.keyboard.press("Enter")
    with browser.expect_navigation():
        browser.keyboard.press("Enter")
    assert kinds().count("rnfl") == 2
