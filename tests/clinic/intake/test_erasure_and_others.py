"""An erasure finds the patient wherever they are, and leaves everybody else alone."""

import datetime as dt
import io
import unicodedata
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from django.urls import reverse
from django.utils import timezone
from PIL import Image

from clinic.intake import decisions, documents, outcomes, shares
from clinic.intake.mentions import Mentions
from clinic.intake.models import Upload
from clinic.jobs.models import Job
from clinic.records import corrections, details, originals
from clinic.records.models import Correction, Original, Patient
from clinic.review import signing
from clinic.review.summary import summarise
from tests.clinic.intake.exports import ANA, BEN, dicom, exams, fields, image, patient, send, table, zipped
from tests.clinic.intake.test_erasure import places_with_her, stored_text, unclear_dates, upload
from tests.fixtures.printouts.paper import pdf

pytestmark = pytest.mark.django_db


def file_names():
    return sorted(Upload.objects.values_list("name", flat=True))


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, data in sheets.items():
        sheet = book.create_sheet(name)
        for line in data.decode().splitlines():
            sheet.append(line.split(","))
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("family", "given", "text", "left"),
    [
        ("Ruiz", "Ana", "ruizanaOD_19500314.dcm", "erased_erased.dcm"),
        ("Ruiz", "Ana", "scanOfRuizAna2.pdf", "scanOferased2.pdf"),
        ("Ruiz", "Ana", "Ana Maria RUIZ 12.pdf", "erased Maria erased erased.pdf"),
        ("O'Brien", "Mary", "O_Brien Mary, OBrien", "erased erased, erased"),
        ("Núñez", "José", unicodedata.normalize("NFD", "Núñez José.pdf"), "erased erased.pdf"),
        ("Иванов", "Пётр", "иванов_пётр.pdf", "erased_erased.pdf"),
        ("Ruiz", "A", "Ruiz 14.3.1950.pdf", "erased erased.pdf"),
        ("Li", "An", "clinic scan 12.dcm", None),
        ("Mark", "Anna", "Joanna Denmark.pdf", None),
    ],
)
def test_a_name_is_found_as_people_write_it_but_not_inside_other_words(family, given, text, left):
    person = Mentions([replace(ANA, patient_id="12", family_name=family, given_name=given)])
    assert (person.stand_in(text), person.scrubbed(text)) == (bool(left), left or text)


def test_an_id_is_not_found_in_a_decimal_or_a_uid():
    person = Mentions([replace(ANA, patient_id="10008")])
    assert person.stand_in("10008.dcm") and not person.stand_in("1.2.840.10008.5 and 0.10008")


def test_a_short_name_and_id_take_nothing_of_other_peoples(erase):
    li = replace(ANA, patient_id="12", issuer="", family_name="Li", given_name="An")
    others = {
        "clinic scan 12.txt": b"A plan for the clinic, page 12",
        "noise.bin": np.random.default_rng(1).bytes(200_000),
        "visits 12.csv": unclear_dates(("12", fields(seed=5))),
    }
    upload(**{"hers.dcm": dicom(fields()[0], li)}, **others)
    erase(li)
    assert {one.name: originals.read(one.file) for one in Upload.objects.all()} == others


def test_others_in_the_same_archive_keep_their_names(erase):
    her, relative = replace(ANA, family_name="Field"), replace(BEN, family_name="Field")
    members = {
        "Field/1.dcm": dicom(fields()[0], her),
        "Field/visual field.txt": b"notes",
        "Field Ben.dcm": dicom(fields(who=BEN)[0], relative),
    }
    upload(**{"Ana.zip": zipped(**members)})
    erase()
    assert file_names() == ["erased.zip", "erased.zip/Field Ben.dcm", "erased.zip/erased/visual field.txt"]


def test_a_namesake_keeps_her_files_and_waiting_rows(erase):
    twin = replace(ANA, patient_id="00999")
    send(dicom(fields()[0]))
    decisions.add_patient(twin, None)
    hers = {
        "Ana Ruiz.dcm": dicom(fields(seed=3)[0], twin),
        "waiting.csv": unclear_dates((twin, fields(seed=4))),
        "letter.txt": b"Ana Ruiz, 00999, born 14/03/1950, is doing well.",
    }
    upload(**hers)
    erase()
    assert {one.name: originals.read(one.file) for one in Upload.objects.all()} == hers


@pytest.mark.parametrize("heading", ["birth_date", "naissance"])
def test_a_list_of_patients_keeps_the_others_rows(erase, heading):
    send(dicom(fields()[0]), dicom(fields(who=BEN)[0], BEN))
    rows = f"patient,{heading},name\n00123,1950-03-14,Ana Ruiz\n00456,1961-07-23,Ben Okoye\n"
    batch = send(rows.encode())
    [before] = outcomes.of_batch(batch)
    erase()
    assert places_with_her(stored_text()) == []
    assert b"Okoye" in originals.read(batch.uploads.get().file)
    assert [one.state for one in outcomes.of_batch(batch)] == [before.state]


def test_she_is_found_in_skipped_rows_unread_sheets_and_unplaced_files(erase):
    send(dicom(fields()[0]))
    his, hers = (table((who, fields(who=who, seed=2))) for who in (BEN, ANA))
    skipped = hers.splitlines(keepends=True)[1].replace(b"00123", b"").replace(b"OD", b"Ana Ruiz")
    letter = pdf((Image.new("RGB", (210, 297), "white"), [(0.1, 0.1, "Dear Ana Ruiz, you are well.", 0.01)]))
    files = {"a.csv": his + skipped, "b.xlsx": workbook(one=his, two=hers), "c.pdf": letter}
    upload(**files, **{"Ruiz Ana 00123.png": image()})
    erase()
    assert places_with_her(stored_text()) == [] and file_names() == ["a.csv", "b.xlsx"]


def test_what_may_be_hers_is_listed_beforehand(signed_in):
    send(dicom(fields()[0]), table(("00123", fields(seed=7))))
    upload(**{"married.dcm": dicom(fields(seed=2)[0], family_name="Lund"), "IMG_00123.png": image()})
    page = signed_in("admin").get(
        reverse("operations:erase", args=[Patient.objects.get(given_name="Ana").key])
    )
    shown = page.context["preview"]
    assert [one.name for one in shown.doubtful_files] == ["married.dcm", "IMG_00123.png"]
    assert shown.other_records == [Patient.objects.get(given_name="")] and "married.dcm" in page.text


@pytest.mark.parametrize("reversed_it", [True, False])
def test_her_details_leave_the_corrections_of_a_record_that_had_them_by_mistake(erase, reversed_it):
    send(dicom(fields()[0]), dicom(fields(who=BEN)[0], BEN))
    for who in [ANA] if reversed_it else [ANA, BEN]:
        changes = {name: getattr(who, name) for name in details.FIELDS}
        decisions.correct_patient(patient(BEN), changes, {}, "", None)
    if reversed_it:
        details.reverse(Correction.objects.get(), None)
    erase()
    assert places_with_her(stored_text()) == []


def test_another_patients_signed_page_never_holds_her_files_name(erase, work, person):
    send(dicom(fields()[0]), dicom(fields(who=BEN)[0], BEN))
    upload(**{"Ana Ruiz.dcm": dicom(fields(seed=2)[0], patient_id=BEN.patient_id)})
    Job.objects.update(due_at=timezone.now())
    work("today")
    summary = summarise(patient(BEN))
    assert summary.files
    signing.sign_off(patient(BEN), person("clinician"), seen=summary.token, plan="See again")
    erase()
    assert places_with_her(stored_text()) == []


def test_a_picture_that_was_moved_away_from_her_is_still_shown_as_imported(erase):
    send(dicom(fields()[0]), dicom(fields(who=BEN)[0], BEN))
    loose = send(image()).uploads.get()
    values = documents.values_in(loose, ["OD"], dt.date(2020, 1, 1), "disc_photo")
    corrections.move_exam(documents.place(loose, patient(), values, None), patient(BEN), None)
    erase()
    assert (outcomes.of(loose).state, outcomes.of(loose).patients) == ("imported", [patient(BEN).key])


def test_her_test_is_deleted_again_from_a_file_that_names_nobody(erase):
    send(dicom(fields()[0]))
    erase()
    send(dicom(fields()[0], patient_id="", family_name="", given_name="", birth_date=None))
    decisions.delete(decisions.held().get(), None)
    assert not Original.objects.exists()


def test_an_export_leaves_out_the_file_of_a_moved_test_that_names_someone_else():
    send(dicom(fields()[0]), table((BEN, fields(who=BEN, seed=2))))
    corrections.move_exam(exams()[0], patient(BEN), None)
    hers, his = (part for _, part in shares.parts_for(patient(BEN)))
    assert "names another patient" in str(hers) and b"00456" in his


def test_an_archive_that_was_kept_for_her_damaged_file_goes_too(erase):
    send(dicom(fields()[0]))
    damaged = bytearray(zipped(**{"Ana Ruiz.dcm": dicom(fields(seed=2)[0])}))
    damaged[300] ^= 1
    send(bytes(damaged))
    erase()
    assert places_with_her(stored_text()) == []
