import datetime as dt
from dataclasses import replace

import numpy as np
import pytest
from auditlog.models import LogEntry
from django.core.files.storage import default_storage

from clinic.intake import batches, decisions, erasure, placing, processing, undoing
from clinic.readers import detect
from clinic.readers.contents import Richness
from clinic.readers.perimetry import as_seen
from clinic.records import corrections, merging, originals
from clinic.records.corrections import Cannot
from clinic.records.loading import value_of
from clinic.records.models import Exam, Eye, Measurement, Original, Patient
from ml.exams import RnflScan
from ml.oct.sectors import angles, profile_means
from tests.clinic.intake.exports import (
    ANA,
    BEN,
    dicom,
    exams,
    fields,
    intake_work,
    patient,
    report,
    send,
    snapshot,
    states,
    table,
    zipped,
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


def test_erasure_deletes_own_files_and_redacts_shared_ones(django_capture_on_commit_callbacks):
    mine, theirs = fields(3), fields(2, who=BEN, seed=2)
    send(
        table((ANA, mine[:1]), (BEN, theirs)),
        zipped(a=dicom(mine[1]), b=zipped()),
        dicom(mine[2], patient_id=""),
    )
    undoing.undo(send(report(mine[2])).uploads.all(), None)
    assert sorted(map(sorted, erasure.rows_of(patient()).values())) == [[], [], [], [2]]
    paths = [original.path for original in Original.objects.all()]
    with django_capture_on_commit_callbacks(execute=True):
        ana = patient()
        assert len(erasure.forget(ana)) == 5
        ana.delete()
    assert not any(map(default_storage.exists, paths)) and not decisions.held().exists()
    kept = originals.read(Original.objects.get())
    assert b"00123" not in kept
    assert [r.row for r in detect.read(kept).readings] == [exam.sources.get().row for exam in exams(BEN)]


def test_a_shared_table_is_downloaded_with_only_this_patients_rows():
    data = table((ANA, fields(2)), (replace(BEN, patient_id=""), fields(who=BEN, seed=2)))
    send(data)
    assert b"1961" in data and b"1961" not in erasure.part_for(Original.objects.get(), patient())


def test_erasure_during_an_import_keeps_the_rows_still_to_come(monkeypatch):
    monkeypatch.setattr(placing, "TESTS_AT_ONCE", 1)
    batch = batches.receive([("visits", table((ANA, fields(2)), (BEN, fields(2, who=BEN, seed=2))))])
    with pytest.raises(ZeroDivisionError):
        processing.process(batch.uploads.all(), lambda _, text: "Filed" in text and 1 / 0, bulk=False)
    ana = patient()
    assert b"00456" not in erasure.part_for(Original.objects.get(), ana)
    erasure.forget(ana)
    ana.delete()
    intake_work()
    assert len(exams(BEN)) == Exam.objects.count() == 2
