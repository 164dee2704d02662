import datetime as dt
from dataclasses import replace

import numpy as np
import pytest
from auditlog.models import LogEntry

from clinic.intake import batches, decisions, documents, outcomes, undoing, whereabouts
from clinic.intake.views.uploads import needing_attention
from clinic.jobs.models import Job
from clinic.readers.contents import Identity, Richness
from clinic.readers.perimetry import as_seen
from clinic.records import corrections, details, merging
from clinic.records.clinical_table import import_table
from clinic.records.corrections import Cannot
from clinic.records.loading import value_of
from clinic.records.models import Correction, Exam, Eye, Measurement, Patient, Treatment
from ml.exams import RnflScan
from ml.oct.sectors import angles, profile_means
from tests.clinic.intake.exports import (
    ANA,
    BEN,
    dicom,
    exams,
    fields,
    image,
    intake_work,
    patient,
    report,
    send,
    snapshot,
    states,
    table,
)  # fmt: skip

pytestmark = pytest.mark.django_db


def revisions():
    return dict(Eye.objects.values_list("pk", "revision"))


def audited(what):
    return set(LogEntry.objects.filter(changes_text=what).values_list("object_pk", flat=True))


def test_undo_leaves_what_other_files_brought_and_can_be_reversed():
    first, second = fields(2)
    send(report(first))
    before = snapshot()
    batch = send(dicom(first), dicom(second))
    Exam.objects.filter(date=second.date).update(excluded="Droopy lid")
    after, was = snapshot(), revisions()
    undoing.undo(batch.uploads.all(), None)
    assert snapshot() == before and states(batch) == ["undone"] * 2 and revisions() != was
    assert exams()[0].richness == Richness.REPORT
    undoing.restore(batch.uploads.all(), None)
    intake_work()
    assert snapshot() == after and states(batch) == ["duplicate", "imported"]
    assert audited("upload undone") == audited("upload restored") == {str(patient().key)}


def test_undoing_a_wrong_file_lets_the_right_one_in():
    [field] = fields()
    wrong = send(dicom(field, birth_date=dt.date(1960, 1, 1)))
    undoing.undo(wrong.uploads.all(), None)
    assert not Patient.objects.exists()
    assert states(send(dicom(field))) == ["imported"]
    undoing.restore(wrong.uploads.all(), None)
    intake_work()
    assert states(wrong) == ["waiting"]


def test_undoing_a_repeat_removes_nothing_and_a_big_undo_is_a_job(monkeypatch):
    data = table(("1", fields(3)))
    first, second = send(data), send(data)
    undoing.undo(second.uploads.all(), None)
    intake_work()
    assert Exam.objects.count() == 3
    monkeypatch.setattr(undoing, "AT_ONCE", 2)
    undoing.undo(first.uploads.all(), None)
    assert states(first) == ["pending"]
    intake_work()
    assert not Exam.objects.exists()
    assert states(send(data)) == ["imported"]


def test_undo_keeps_a_patient_on_whom_someone_has_worked():
    batch = send(dicom(fields()[0]))
    Measurement.objects.create(eye=exams()[0].eye, kind="pressure", date=dt.date(2020, 1, 1), value=21)
    undoing.undo(batch.uploads.all(), None)
    assert exams() == [] and Measurement.objects.exists()


def test_a_moved_exam_stays_moved_when_exported_again():
    [field] = fields()
    send(dicom(field), dicom(fields(2, who=BEN, seed=2)[1], BEN))
    before, was, [exam] = snapshot(), revisions(), exams()
    move = corrections.move_exam(exam, patient(BEN), None)
    assert sum(revisions()[pk] > was[pk] for pk in was) == 2
    assert audited("move") == {str(patient(who).key) for who in (ANA, BEN)}
    assert states(send(dicom(field), report(field))) == ["duplicate"] * 2
    assert exams() == [] and exam in exams(BEN)
    corrections.reverse(move, None)
    assert [row[:4] for row in snapshot()] == [row[:4] for row in before]
    assert exams() == [exam] and exam.sources.count() == 2
    with pytest.raises(Cannot, match="already been reversed"):
        corrections.reverse(move, None)


def test_moving_onto_the_same_test_and_back_parts_them_again():
    [field] = fields()
    send(dicom(field), report(field, BEN))
    before = snapshot()
    move = corrections.move_exam(exams()[0], patient(BEN), None)
    assert Exam.objects.get().richness == Richness.NATIVE
    corrections.reverse(move, None)
    assert snapshot() == before


def test_a_removed_exam_stays_off_until_that_is_reversed():
    series = fields(3)
    send(table((ANA, series[:2])))
    removal = corrections.remove_exam(exams()[0], None)
    send(table((ANA, series)))
    assert [exam.date for exam in exams()] == [field.date for field in series[1:]]
    corrections.reverse(removal, None)
    assert len(exams()) == 3


def test_a_date_that_an_admin_corrected_survives_the_file_coming_again():
    data = table((ANA, fields()))
    send(data)
    Exam.objects.update(date=dt.date(2016, 1, 1))
    assert states(send(data)) == ["duplicate"]


@pytest.mark.parametrize("pattern", ["24-2", "30-2", "10-2"])
def test_a_corrected_eye_keeps_each_threshold_where_the_patient_saw_it(pattern, work):
    def seen(field):
        return dict(zip(map(tuple, as_seen(field)), field.db, strict=True))

    [field] = fields(pattern=pattern)
    send(dicom(field))
    before = snapshot()
    correction = corrections.correct_eye(exams()[0], None)
    send(report(field))
    [corrected] = map(value_of, exams())
    assert (corrected.eye, corrected.device) == ("OS", None) and seen(corrected) == seen(field)
    work("today")
    corrections.reverse(correction, None)
    assert [row[:4] for row in snapshot()] == [row[:4] for row in before]
    assert value_of(exams()[0]).device.md == field.device.md


def test_a_tables_wrong_label_is_corrected_without_mirroring():
    [field] = fields()
    send(table((ANA, [field])))
    corrections.correct_eye(exams()[0], None)
    assert value_of(exams()[0]).eye == "OS" and np.array_equal(value_of(exams()[0]).db, field.db)


def test_a_corrected_scan_swaps_nasal_and_temporal(patient_with):
    profile = 90 + 30 * np.cos(np.radians(angles() - 60))
    pixels = np.tile(profile.astype(np.uint8), (4, 1))
    sectors = profile_means(profile)
    patient_with(
        [RnflScan(eye="OD", date=dt.date(2020, 1, 2), profile_um=profile, sectors_um=sectors, pixels=pixels)]
    )
    corrections.correct_eye(Exam.objects.get(), None)
    scan = value_of(Exam.objects.get(), pixels=True)
    assert angles()[scan.profile_um.argmax()] == 120 and scan.sectors_um["ns"] == sectors["ts"]
    assert profile_means(scan.profile_um) == pytest.approx(scan.sectors_um)
    assert np.array_equal(scan.pixels[0], scan.profile_um.astype(np.uint8))


def test_corrections_are_reversed_latest_first():
    send(dicom(fields()[0]), dicom(fields(2, who=BEN)[1], BEN))
    before = snapshot()
    first = corrections.correct_eye(exams()[0], None)
    second = corrections.move_exam(exams()[0], patient(BEN), None)
    with pytest.raises(Cannot, match="corrected again"):
        corrections.reverse(first, None)
    corrections.reverse(second, None)
    corrections.reverse(first, None)
    assert snapshot() == before


def test_a_merge_is_reversed_with_what_came_since_under_the_absorbed_id():
    shared, own, later = fields(3)
    send(dicom(shared), report(shared, BEN), dicom(own, BEN))
    ana, ben, before = patient(ANA), patient(BEN), snapshot()
    Eye.objects.filter(patient=ben).update(diagnosis="POAG")
    pressure = Measurement.objects.create(eye=ben.eyes.first(), kind="pressure", date=own.date, value=21)
    merge = merging.merge(ben, ana, None)
    assert (len(exams(ANA)), patient(BEN), Measurement.objects.get().eye.patient) == (2, ana, ana)
    assert ana.eyes.first().diagnosis == "POAG"
    send(dicom(later, BEN))
    decisions.assign(decisions.held().get(), ana, None)
    intake_work()
    merging.unmerge(merge, None)
    assert [row for row in snapshot() if row[2] != later.date] == before
    assert (len(exams(ANA)), len(exams(BEN)), Measurement.objects.get().eye) == (1, 3, pressure.eye)
    assert ana.eyes.first().diagnosis == "" and patient(BEN).merged_into is None
    assert states(send(dicom(later, BEN))) == ["duplicate"] and len(exams(ANA)) == 1


def test_a_merged_patients_undone_upload_goes_back_to_them():
    send(table((ANA, fields(2))))
    bens = send(table((BEN, fields(3, who=BEN, seed=2)))).uploads.all()
    before, merge = snapshot(), merging.merge(patient(BEN), patient(ANA), None)
    undoing.undo(bens, None)
    merging.unmerge(merge, None)
    undoing.restore(bens, None)
    intake_work()
    assert snapshot() == before and outcomes.of(bens.get()).patients == [patient(BEN).key]


def test_pressures_that_came_under_an_absorbed_id_go_back_with_it():
    send(table((ANA, fields()), (BEN, fields(who=BEN, seed=2))))
    merge = merging.merge(patient(ANA), patient(BEN), None)
    Patient.objects.update(birth_date=None)
    import_table(b"patient,eye,date,pressure,drops\n00123,OD,2021-01-01,31,Timolol\n", None, trust_ids=True)
    merging.unmerge(merge, None)
    assert set(Measurement.objects.values_list("eye__patient", flat=True)) == {patient(ANA).pk}
    assert Treatment.objects.get().eye.patient == patient(ANA)


def test_corrected_details_outlast_an_undo_and_can_be_reversed():
    uploads = send(dicom(fields()[0], birth_date=dt.date(1970, 3, 14), family_name="Riuz")).uploads.all()
    right = {"family_name": "Ruiz", "birth_date": ANA.birth_date}
    decisions.correct_patient(patient(), right, {patient().identifiers.get(): "00132"}, "", None)
    undoing.undo(uploads, None)
    undoing.restore(uploads, None)
    intake_work()
    ana = Patient.objects.get()
    assert (ana.family_name, ana.birth_date, ana.shown_id) == ("Ruiz", ANA.birth_date, "00132")
    assert Exam.objects.count() == 1
    details.reverse(Correction.objects.get(), None)
    assert (patient().family_name, patient().birth_date.year, patient().shown_id) == ("Riuz", 1970, "00123")


def test_a_record_keeps_what_its_tests_and_its_finders_need():
    send(dicom(fields()[0]))
    with pytest.raises(Cannot, match="without a birth date"):
        decisions.correct_patient(patient(), {"birth_date": None}, {}, "", None)
    with pytest.raises(Cannot, match="an id or a name"):
        no_name = {"family_name": "", "given_name": ""}
        decisions.correct_patient(patient(), no_name, {patient().identifiers.get(): ""}, "", None)
    with pytest.raises(Cannot, match="an id or a name"):
        decisions.add_patient(Identity(birth_date=ANA.birth_date), None)
    with pytest.raises(Cannot, match="no birth date"):
        corrections.move_exam(exams()[0], decisions.add_patient(Identity(patient_id="9"), None), None)
    assert (patient().birth_date, patient().family_name, len(exams())) == (ANA.birth_date, "Ruiz", 1)


def test_a_report_and_its_typed_values_are_one_correction():
    def places():
        return sorted(Exam.objects.values_list("eye__patient", "eye__side", "kind", "date"))

    ana, ben = (decisions.add_patient(who, None) for who in (ANA, BEN))
    upload, (first, second) = send(image()).uploads.get(), fields(2)
    document = documents.place(upload, ana, documents.values_in(upload, ["OD"], first.date, "document"), None)
    documents.transcribe(document, [replace(first, age=None)], None)
    before = places()
    eye = corrections.correct_eye(document, None, mirror=False)
    assert {side for _, side, _, _ in places()} == {"OS"}
    corrections.reverse(eye, None)
    move = corrections.move_exam(document, ben, None)
    documents.transcribe(Exam.objects.get(kind="document"), [replace(second, age=None)], None)
    assert {owner for owner, *_ in places()} == {ben.pk} and Correction.objects.count() == 2
    corrections.reverse(move, None)
    assert places() == [*before, (ana.pk, "OD", "field", second.date)]


def test_results_say_where_tests_are_now():
    send(table((BEN, fields(who=BEN, seed=2))))
    upload = send(table((ANA, fields(2)))).uploads.get()
    removal = corrections.remove_exam(exams()[0], None)
    corrections.move_exam(exams()[0], patient(BEN), None)
    now = outcomes.of(upload)
    assert now.patients == [patient(BEN).key] and "1 test taken off" in now.message and "moved" in now.message
    assert list(whereabouts.of_people(upload, list(upload.subjects.all())).values()) == [[patient(BEN)]]
    corrections.reverse(removal, None)
    assert "taken off" not in outcomes.of(upload).message and len(outcomes.of(upload).patients) == 2


def test_a_waiting_file_counts_once_and_stays_aside():
    nameless, junk = dicom(fields()[0], patient_id=""), b"hello"
    send(nameless, junk, image())
    last = send(nameless, junk, image())
    assert decisions.held().count() == 1 and needing_attention().count() == 2
    decisions.discard(decisions.held().get(), None)
    for upload in last.uploads.exclude(state="read"):
        decisions.set_aside(upload, None)
    assert states(send(nameless, junk, image())) == ["dismissed"] * 3
    assert not decisions.held().exists() and not needing_attention().exists()


def test_a_file_that_its_job_left_pending_is_taken_up():
    batch = batches.receive([("field", dicom(fields()[0]))])
    Job.objects.update(status="done")
    batches.queue_stranded()
    intake_work()
    assert states(batch) == ["imported"]


def test_a_patient_list_is_told_which_column_it_lacks():
    [outcome] = outcomes.of_batch(send(b"patient,family_name,geboren\n1,Ruiz,1950-03-14\n"))
    assert outcome.state == "refused" and "no column named birth_date" in outcome.message
