"""Corrections that meet other files, other corrections and other people."""

import datetime as dt
import re
from dataclasses import replace

import pytest
from django.core.files.storage import default_storage
from django.urls import reverse

from clinic.intake import confirming, decisions, outcomes, undoing
from clinic.records import corrections, details, merging
from clinic.records.corrections import Cannot
from clinic.records.models import Correction, Exam, Eye, Measurement, Patient
from tests.clinic.intake.exports import (
    ANA,
    BEN,
    dicom,
    exams,
    fields,
    intake_work,
    patient,
    send,
    states,
    table,
)
from tests.clinic.intake.test_confirming import misprinted
from tests.fixtures.printouts.paper import WHO, text_pdf

pytestmark = pytest.mark.django_db


def visits(*years):
    rows = "".join(f"00123,1950-03-14,OD,{year}-05-20,-3,4,21,15\n" for year in years)
    return f"patient,birth_date,eye,date,md,psd,pressure,target_pressure\n{rows}".encode()


def on_record():
    targets = Eye.objects.exclude(target_pressure=None).values_list("target_pressure", flat=True)
    return [one.date.year for one in Measurement.objects.all()], list(targets)


@pytest.mark.parametrize(("first", "left"), [(0, [2019, 2020]), (1, [2019])])
def test_undoing_a_table_takes_off_only_the_pressures_and_target_that_it_alone_brought(first, left):
    both = [send(visits(2019)).uploads.all(), send(visits(2019, 2020)).uploads.all()]
    undoing.undo(both[first], None)
    assert on_record() == (left, [15])
    undoing.undo(both[1 - first], None)
    assert on_record() == ([], []) and not Patient.objects.exists()
    undoing.restore(both[1], None)
    intake_work()
    assert on_record() == ([2019, 2020], [15])


def test_an_undone_tables_target_leaves_the_record_that_a_merge_lent_it_to():
    uploads = send(visits(2019)).uploads.all()
    merging.merge(patient(), decisions.add_patient(BEN, None), None)
    undoing.undo(uploads, None)
    assert on_record() == ([], [])


def test_a_report_moves_with_the_values_that_were_confirmed_from_it():
    page = misprinted()
    send(text_pdf(page))
    subject, other = confirming.waiting().get(), decisions.add_patient(BEN, None)
    texts = [part.texts for part in confirming.report_of(subject).parts]
    confirming.confirm(subject, patient(WHO), texts, None)
    move = corrections.move_exam(Exam.objects.filter(kind="document").first(), other, None)
    assert (len(exams(WHO)), len(exams(BEN))) == (0, 4)
    corrections.reverse(move, None)
    assert (len(exams(WHO)), len(exams(BEN))) == (4, 0)


def test_confirmed_values_come_back_with_their_undone_report():
    uploads = send(text_pdf(misprinted())).uploads.all()
    subject = confirming.waiting().get()
    confirming.confirm(
        subject, patient(WHO), [part.texts for part in confirming.report_of(subject).parts], None
    )
    undoing.undo(uploads, None)
    undoing.restore(uploads, None)
    intake_work()
    assert len(exams(WHO)) == 4 and not confirming.waiting()


@pytest.mark.parametrize("years", [(2019, 2020), (2019, 2020, 2021)])
def test_a_file_that_is_put_back_takes_the_date_order_that_was_said_since(years):
    def unclear(*years):
        return re.sub(rb"(\d{4})-05-20", rb"05/06/\1", visits(*years))

    wrong = send(unclear(2019, 2020), date_order="dmy").uploads.all()
    patient().eyes.update(diagnosis="Glaucoma")
    undoing.undo(wrong, None)
    send(unclear(*years), date_order="mdy")
    undoing.restore(wrong, None)
    intake_work()
    right = [dt.date(year, 5, 6) for year in years]
    assert [exam.date for exam in exams()] == [one.date for one in Measurement.objects.all()] == right


def test_a_wrong_files_birth_date_goes_with_it_and_lets_the_right_one_in():
    decisions.add_patient(replace(ANA, birth_date=None), None)
    wrong = [send(dicom(one, birth_date=dt.date(1970, 3, 14))).uploads.all() for one in fields(2)]
    undoing.undo(wrong[0], None)
    assert patient().birth_date.year == 1970
    undoing.undo(wrong[1], None)
    assert states(send(dicom(fields()[0]))) == ["imported"] and patient().birth_date == ANA.birth_date


def test_a_file_that_is_lost_is_not_called_refused_while_its_tests_are_on_record():
    data = table((ANA, fields()), (replace(ANA, patient_id="123"), fields(seed=2)))
    batch = send(data)
    patient().eyes.update(diagnosis="Glaucoma")
    undoing.undo(batch.uploads.all(), None)
    default_storage.delete(batch.uploads.get().file.path)
    undoing.restore(batch.uploads.all(), None)
    intake_work()
    decisions.assign(decisions.held().get(), patient(), None)
    intake_work()
    [outcome] = outcomes.of_batch(batch)
    assert (outcome.state, outcome.new, outcome.held) == ("waiting", 1, 1) and "missing" in outcome.message
    send(data)
    decisions.assign(decisions.held().get(), patient(), None)
    intake_work()
    assert len(exams()) == 2


def test_no_merge_puts_an_exam_before_its_patients_birth():
    send(dicom(fields()[0]))
    child = decisions.add_patient(replace(BEN, birth_date=dt.date(2018, 1, 1)), None)
    with pytest.raises(Cannot, match="before that patient was born"):
        merging.merge(patient(), child, None)


def test_no_reversal_or_decision_leaves_a_test_without_an_age():
    send(dicom(fields()[0]))
    move = corrections.move_exam(exams()[0], decisions.add_patient(BEN, None), None)
    decisions.correct_patient(patient(), {"birth_date": None}, {}, "", None)
    with pytest.raises(Cannot, match="no birth date"):
        corrections.reverse(move, None)
    send(dicom(fields(seed=2)[0], patient_id=""))
    with pytest.raises(Cannot, match="no birth date"):
        decisions.assign(decisions.held().get(), patient(), None)


def test_a_record_without_a_birth_date_keeps_the_one_that_its_later_tests_need():
    send(dicom(fields()[0]))
    ana, bare = patient(), decisions.add_patient(replace(ANA, patient_id="7", birth_date=None), None)
    merge = merging.merge(bare, ana, None)
    send(dicom(fields(seed=2)[0], patient_id="7"))
    merging.unmerge(merge, None)
    assert Exam.objects.get(eye__patient=bare).eye.patient.birth_date == ANA.birth_date


def test_an_absorbed_id_that_was_taken_away_comes_back_to_its_own_record():
    send(table((ANA, fields())), dicom(fields(who=BEN)[0], BEN))
    ana, ben = patient(), patient(BEN)
    merge = merging.merge(ben, ana, None)
    decisions.correct_patient(ana, {}, {ana.identifiers.get(value=BEN.patient_id): ""}, "", None)
    merging.unmerge(merge, None)
    details.reverse(Correction.objects.get(kind="details"), None)
    assert patient(BEN) == ben


def test_a_form_that_was_open_meanwhile_does_not_bring_old_details_back(signed_in):
    send(dicom(fields()[0]))
    client, url = signed_in("technician"), reverse("intake:details", args=[patient().key])
    shown = client.get(url).context
    said = {field.html_name: field.value() or "" for field in shown["form"]} | {"seen": shown["seen"]}
    client.post(url, said | {"birth_date": "1970-03-14"})
    assert "just changed" in client.post(url, said | {"given_name": "Anna"}, follow=True).text
    assert (patient().birth_date.year, patient().given_name) == (1970, "Ana")
