import datetime as dt

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone

from clinic.analysis import progression
from clinic.intake import batches, decisions, undoing
from clinic.intake.models import Layout, Upload
from clinic.intake.views import uploads
from clinic.jobs.models import Job
from clinic.readers.perimetry import as_seen
from clinic.records.loading import value_of
from clinic.records.models import Correction, Exam, Patient
from tests.clinic.intake.exports import (
    ANA,
    BEN,
    dicom,
    exams,
    fields,
    image,
    intake_work,
    patient,
    send,
    states,
    table,
)
from tests.support import one_line, serious_findings

pytestmark = pytest.mark.django_db


def url(name, *args):
    return reverse(f"intake:{name}", args=args)


@pytest.fixture
def client(signed_in):
    return signed_in("technician")


def scanned(client, date="2020-02-03", ink="red"):
    """A scanned page, placed on Ana's record as a report of both eyes."""
    data = image((800, 1100), "white", [((80, 110, 320, 330), ink), ((480, 110, 720, 330), "blue")])
    upload = send(data).uploads.get()
    form = {"patient": patient().key, "shows": "document", "eye": "both", "date": date}
    client.post(url("place", upload.pk), form)
    return Exam.objects.get(kind="document", eye__side="OD", date=date)


def printed(field):
    rows = {}
    for (x, y), db in zip(as_seen(field), field.db, strict=True):
        rows.setdefault(-y, []).append((x, "<0" if db < 0 else f"{db:g}"))
    return "\n".join(" ".join(text for _, text in sorted(rows[y])) for y in sorted(rows))


def test_the_plain_form_uploads_and_names_stay_text(client):
    sent = SimpleUploadedFile("a.dcm", dicom(fields()[0], family_name="<b>Ruiz"))
    address = client.post(url("upload"), {"files": [sent]}).url
    assert "data-refresh" in client.get(address).text
    intake_work()
    page = client.get(address).text
    assert "&lt;b&gt;Ruiz" in page and "Imported" in page and "data-refresh" not in page
    assert "Choose at least one" in client.post(url("upload"), follow=True).text


def test_a_decision_shows_both_sides(client):
    first, second = fields(2)
    send(dicom(first))
    batch = send(dicom(second, birth_date=dt.date(1950, 4, 13)))
    address = url("decide", decisions.held().get().pk)
    assert (
        address in client.get(url("queue")).text and address in client.get(url("record", patient().key)).text
    )
    page = client.get(address).text
    assert all(text in page for text in ("13 Apr 1950", "14 Mar 1950", "Another birth date"))
    assert "choose them from the list" in client.post(address, {"action": "assign"}).text
    client.post(address, {"action": "assign", "patient": patient().key})
    intake_work()
    assert states(batch) == ["imported"] and "Nothing is waiting" in client.get(url("queue")).text


def test_an_original_is_an_attachment_with_only_this_patients_rows(client):
    single = dicom(fields(eye="OS")[0])
    send(table((ANA, fields(2)), (BEN, fields(2, who=BEN, seed=2))), single)
    got = {exam.eye.side: client.get(url("original", exam.pk)) for exam in exams()}
    assert got["OS"]["Content-Disposition"].startswith("attachment") and got["OS"].getvalue() == single
    rows = got["OD"].getvalue()
    assert rows.count(b"00123") == 2 and b"00456" not in rows


def test_a_picture_waits_to_be_confirmed(client):
    send(dicom(fields()[0]))
    batch = send(image())
    upload = batch.uploads.get()
    assert states(batch) == ["waiting"] and len(exams()) == 1
    assert client.get(url("loose_page", upload.pk, 1))["Content-Type"] == "image/png"
    assert "14 Mar 1950" in client.post(url("place", upload.pk), {"action": "search", "find": "ruiz"}).text
    form = {"patient": patient().key, "shows": "disc_photo", "date": "2021-01-05"}
    assert "shows one eye" in client.post(url("place", upload.pk), form | {"eye": "both"}).text
    client.post(url("place", upload.pk), form | {"eye": "OS"})
    photo = value_of(Exam.objects.get(kind="picture"), pixels=True)
    assert (photo.eye, photo.shows, photo.pixels.shape) == ("OS", "disc_photo", (260, 300, 3))
    assert states(send(image())) == ["duplicate"]
    undoing.undo(batch.uploads.all(), None)
    undoing.restore(batch.uploads.all(), None)
    intake_work()
    assert states(batch) == ["imported"]
    assert np.array_equal(value_of(Exam.objects.get(kind="picture"), pixels=True).pixels, photo.pixels)


def test_typed_thresholds_are_checked_and_give_way_to_the_export(client, work):
    decisions.add_patient(ANA, None)
    [field] = fields(eye="OS")
    address = url("transcribe", scanned(client, "2015-05-20").pk, "field")
    form = {
        "eye": "OS", "date": "2015-05-20", "pattern": "24-2", "strategy": "SITA Standard", "stimulus": "III",
        "md": f"{field.device.md}".replace(".", ","), "false_positives": "3", "thresholds": printed(field),
    }  # fmt: skip
    assert "do not give the printed MD" in client.post(address, form | {"md": "-15"}).text
    assert "Row 1 needs 4" in client.post(address, form | {"thresholds": f"9 {printed(field)}"}).text
    client.post(address, form | {"thresholds": "", "md": "-9"})
    client.post(address, form)
    typed = value_of(exam := Exam.objects.get(kind="field"))
    assert typed.transcribed and typed.false_positives == 0.03 and np.array_equal(typed.db, field.db)
    work("today")
    assert progression.standing(Exam.objects.get(pk=exam.pk).eye).result.inputs == [exam.pk]
    send(dicom(field))
    assert not value_of(Exam.objects.get(kind="field")).transcribed


def test_typed_oct_values_meet_the_quality_rule(client):
    decisions.add_patient(ANA, None)
    address = url("transcribe", scanned(client).pk, "scan")
    form = {"eye": "OD", "date": "2020-02-03", "device": "Cirrus", "quality": "5/10", "gcipl_g": 70}
    form |= {f"quadrant_{part}": um for part, um in zip("tsni", (60, 100, 70, 110), strict=True)}
    assert "average 85" in client.post(address, form | {"rnfl_g": 58}).text
    client.post(address, form | {"rnfl_g": 85})
    scan, macula = (value_of(Exam.objects.get(kind=kind)) for kind in ("rnfl", "macula"))
    assert (scan.quadrants_um["i"], macula.gcipl_um, scan.transcribed) == (110, {"g": 70}, True)
    assert "signal strength is 5" in scan.unusable


def test_map_boxes_are_remembered_and_move_with_their_document(client):
    decisions.add_patient(ANA, None)
    document = scanned(client)
    boxes = {"OD-rnfl_thickness": "10 10 40 30", "OS-rnfl_thickness": "60 10 90 30", "layout": "Cirrus OU"}
    assert (
        "too small" in client.post(url("maps", document.pk), boxes | {"OD-rnfl_thickness": "9 9 10 200"}).text
    )
    client.post(url("maps", document.pk), boxes)
    maps = {e.eye.side: value_of(e, pixels=True).pixels for e in Exam.objects.filter(kind="picture")}
    assert (maps["OD"] == (255, 0, 0)).all() and (maps["OS"] == (0, 0, 255)).all()
    assert Layout.objects.count() == 1
    assert "60.0 10.0 90.0 30.0" in client.get(url("maps", scanned(client, "2021-02-03", "green").pk)).text
    ben = decisions.add_patient(BEN, None)
    client.post(url("correct", document.pk), {"action": "move", "eye": document.eye_id, "patient": ben.key})
    assert (len(exams(BEN)), len(exams(ANA))) == (4, 2)


def test_patients_are_added_corrected_merged_and_parted(client):
    form = {"patient_id": "0042", "family_name": "Ruiz", "given_name": "Ana", "birth_date": "1950-03-14"}
    send(dicom(fields()[0]))
    assert "may be someone who is already here" in client.post(url("patients"), form).text
    assert (
        "belongs to another"
        in client.post(url("patients"), form | {"patient_id": "00123", "anyway": "on"}).text
    )
    client.post(url("patients"), form | {"anyway": "on"})
    ana, second = patient(), Patient.objects.get(identifiers__value="0042")
    details = form | {"patient_id": "", f"id_{ana.identifiers.get().pk}": "00123"}
    assert "after one of" in client.post(url("details", ana.key), details | {"birth_date": "2020-01-01"}).text
    assert "is in use" in client.post(url("details", ana.key), details | {"patient_id": "0042"}).text
    client.post(url("details", ana.key), details | {"given_name": "Ana María"})
    client.post(url("merge", ana.key), {"patient": second.key})
    assert (patient().given_name, patient().shown_id) == ("Ana María", "00123, 0042")
    assert "was merged into" in client.get(url("record", second.key)).text
    client.post(url("reverse", Correction.objects.get(kind="merge").pk))
    assert patient().shown_id == "00123"


def test_a_second_click_does_not_swap_the_eye_back(client):
    send(dicom(fields()[0]))
    [exam] = exams()
    for _ in range(2):
        client.post(url("correct", exam.pk), {"action": "eye", "eye": exam.eye_id})
    assert exams()[0].eye.side == "OS"


def test_clinicians_pages_show_a_mirrored_field_and_one_without_points(client, signed_in, work):
    send(dicom(fields(eye="OS")[0]), dicom(fields()[0]))
    wrong = next(exam for exam in exams() if exam.eye.side == "OD")
    client.post(url("correct", wrong.pk), {"action": "eye", "eye": wrong.eye_id})
    client.post(url("correct", wrong.pk), {"action": "checked", "eye": Exam.objects.get(pk=wrong.pk).eye_id})
    form = {"eye": "OS", "date": "2020-02-03", "pattern": "24-2", "strategy": "SITA Fast", "stimulus": "III"}
    client.post(url("transcribe", scanned(client).pk, "field"), form | {"md": "−6.5 dB", "vfi": "84%"})
    Job.objects.update(due_at=timezone.now())
    work("today")
    clinician, left = signed_in("clinician"), patient().eyes.get(side="OS")
    assert "A point is missing" in clinician.get(reverse("review:field_report", args=[left.pk])).text
    addresses = [reverse("review:field_test", args=[exam.pk]) for exam in left.exams.filter(kind="field")]
    addresses += [reverse("review:overview", args=[patient().key]), url("record", patient().key)]
    assert [clinician.get(address).status_code for address in addresses] == [200] * 5


@pytest.mark.browser
def test_a_technician_sends_a_folder_and_decides(page_as, tmp_path):
    first, second = fields(2)
    (tmp_path / "morning").mkdir()
    for name, data in ("a", dicom(first)), ("b", dicom(second, patient_id="")), ("c", b"Notes"):
        (tmp_path / "morning" / name).write_bytes(data)
    page = page_as("technician")
    page.goto(url("upload"))
    assert serious_findings(page) == []
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a folder").click()
    chooser.value.set_files(tmp_path / "morning")
    page.get_by_text("3 files chosen").wait_for()
    page.get_by_role("button", name="Upload", exact=True).click()
    page.get_by_text("3 in progress").wait_for()
    intake_work()
    page.get_by_role("link", name="Decide").wait_for()
    assert serious_findings(page) == []
    page.get_by_role("link", name="Decide").click()
    page.get_by_role("radio").check()
    page.get_by_role("button", name="File under the chosen patient").click()
    page.get_by_text("1 in progress").wait_for()
    intake_work()
    assert len(exams()) == 2

    page.goto(url("upload"))
    files = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['x'], 'dropped')); return d }"
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": files})
    page.get_by_text("1 in progress").wait_for()
    assert Upload.objects.last().name == "dropped"


def test_a_search_ticks_its_only_match_unless_it_is_someone_else(client):
    send(dicom(fields()[0]), dicom(fields(seed=2, who=BEN)[0], BEN))
    search = {"action": "search", "find": "okoye", "patient": patient().key}
    assert client.post(url("correct", exams()[0].pk), search).context["picker"].picked == str(
        patient(BEN).key
    )
    assert client.post(url("merge", patient().key), search).context["picker"].picked is None


def test_a_document_with_a_wrong_date_can_be_taken_off_and_placed_again(client):
    send(dicom(fields()[0]))
    document = scanned(client)
    client.post(url("correct", document.pk), {"action": "remove", "eye": document.eye_id})
    scanned(client, "2020-03-02")
    assert {str(exam.date) for exam in exams() if exam.kind == "document"} == {"2020-03-02"}


def test_a_table_of_pressures_is_told_where_to_go(client):
    batch = send(b"patient,eye,date,iop\n00123,OD,2020-03-25,18\n")
    assert "Import pressures and treatments" in client.get(url("batch", batch.pk)).text


def test_a_files_details_replace_a_records_only_once_confirmed(client):
    first, second = fields(2)
    send(dicom(first))
    send(dicom(second, family_name="Lopez", birth_date=dt.date(1952, 1, 1)))
    address = url("decide", decisions.held().get().pk)
    form = {"action": "assign", "patient": patient().key, "correct_record": "on"}
    asked = client.post(address, form).text
    assert "Ruiz" in asked and "Lopez" in asked and patient().family_name == "Ruiz"
    client.post(address, form | {"confirmed": patient().key})
    assert "Ruiz became Lopez" in one_line(client.get(url("record", patient().key)).text)
    client.post(url("reverse", Correction.objects.get().pk))
    assert (patient().family_name, patient().birth_date.year) == ("Ruiz", 1950)


def test_a_results_page_refreshes_if_the_worker_ends_while_it_is_drawn(signed_in, monkeypatch):
    batch, rows_for = batches.receive([("a.dcm", dicom(fields()[0]))]), uploads.rows_for

    def rows_and_then_work(*args):
        rows = rows_for(*args)
        intake_work()
        return rows

    monkeypatch.setattr(uploads, "rows_for", rows_and_then_work)
    page = signed_in("technician").get(reverse("intake:batch", args=[batch.pk]))
    assert "In progress" in page.text and "data-refresh" in page.text
