import datetime as dt
import io
import threading
from dataclasses import replace
from unittest import mock

import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from clinic.analysis import progression
from clinic.analysis.models import Result
from clinic.intake import batches, decisions, outcomes, placing, processing, waiting
from clinic.intake.models import Upload
from clinic.jobs import running
from clinic.jobs.models import Job
from clinic.readers import limits
from clinic.records import originals, same_test, settling
from clinic.records.models import Exam, Eye, Original, Patient
from clinic.review.models import EyeRow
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


def test_command_imports_real_exports_and_leaves_eyes_analysed(shared):
    paths = shared / "exports/opv", shared / "fields/one_patient.csv"
    call_command("import_exports", *paths, stdout=(out := io.StringIO()), stderr=io.StringIO())
    assert "opv/testdata.dcm: imported" in out.getvalue()
    assert out.getvalue().endswith("10 imported\n")
    assert (Patient.objects.count(), Exam.objects.count()) == (10, 51)
    assert {progression.standing(eye).state for eye in Eye.objects.exclude(exams=None)} == {"current"}


def test_command_names_the_file_row_and_cause(tmp_path):
    lines = table((ANA, fields(3))).decode().splitlines()
    lines[2] = lines[2].rpartition(",")[0] + ",99"
    (tmp_path / "visits.csv").write_text("\n".join(lines) + "\n")
    (tmp_path / "notes.txt").write_text("Call the engineer")
    call_command("import_exports", tmp_path, stdout=(out := io.StringIO()))
    assert "visits.csv, row 3: column s54: “99” is not a possible threshold" in out.getvalue()
    assert "notes.txt: refused" in out.getvalue()
    assert [one.state for one in waiting.for_patient(patient())] == ["refused"]
    assert len(exams()) == 2
    for path in "notes.txt", "absent":
        with pytest.raises(CommandError):
            call_command("import_exports", tmp_path / path, stdout=io.StringIO())


def test_a_bad_file_is_kept_and_stops_no_other():
    good, other = fields(2)
    cut = dicom(other)[:-200]
    batch = send(cut, dicom(good), b"", b"\x00\x01\x02\x03" * 50)
    assert states(batch) == ["refused", "imported", "refused", "refused"]
    assert originals.read(batch.uploads.first().original) == cut
    assert "cut short" in outcomes.of_batch(batch)[0].message


def test_an_oversized_file_is_refused_unread(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 100)
    assert states(send(b"x" * 101)) == ["refused"]
    assert not Original.objects.exists()


def test_archives_are_unpacked_and_not_kept():
    first, second = fields(2)
    batch = send(zipped(a=dicom(first), inner=zipped(b=report(second))), zipped(c=dicom(first))[:-30])
    found = {outcome.name: outcome.state for outcome in outcomes.of_batch(batch)}
    assert found == {
        "file0": "unpacked",
        "file1": "refused",
        "file0/a": "imported",
        "file0/inner/b": "imported",
    }
    assert Original.objects.count() == 3
    assert default_storage.listdir("incoming")[1] == []


def test_a_workbook_is_a_table_and_not_an_archive():
    import openpyxl

    csv = table(("7", fields(2)))
    book = openpyxl.Workbook()
    for line in csv.decode().splitlines():
        book.active.append(line.split(","))
    book.save(out := io.BytesIO())
    assert states(send(csv, out.getvalue())) == ["imported", "duplicate"]


def test_an_eye_is_analysed_once_for_a_batch(work):
    batch = batches.start()
    for field in fields(6):
        batches.add(batch, "field", dicom(field))
        work("today")
    assert not Exam.objects.exists()
    batches.close(batch)
    work("today")
    assert batch.finished
    assert Job.objects.filter(kind=progression.KIND).count() == 1
    assert len(Result.objects.get(kind=progression.KIND).inputs) == 6


def test_a_batch_that_nobody_closes_still_goes_in():
    batches.add(batches.start(), "field", dicom(fields()[0]))
    with mock.patch.object(timezone, "now", return_value=timezone.now() + dt.timedelta(seconds=61)):
        assert running.run_next("today")
    assert len(exams()) == 1


def test_a_big_upload_leaves_todays_queue_free(monkeypatch):
    monkeypatch.setattr(processing, "SMALL_FILES", 1)
    batches.receive([("field", dicom(field)) for field in fields(2)])
    running.run_pending("today")
    assert not Exam.objects.exists()
    assert running.run_next("bulk")
    assert Job.objects.get(kind=progression.KIND).queue == "bulk"


def test_ambiguous_dates_wait_for_a_person_to_say():
    data = table(("7", fields(1))).replace(b"2015-05-20", b"03/04/2015")
    batch = send(data)
    [outcome] = outcomes.of_batch(batch)
    assert outcome.state == "waiting" and "03/04/2015" in outcome.message
    decisions.say_date_order(batch.uploads.all(), "mdy", None)
    intake_work()
    assert states(send(data)) == ["duplicate"]
    assert Exam.objects.get().date == dt.date(2015, 3, 4)


def test_a_job_killed_halfway_ends_as_if_it_never_was(monkeypatch):
    monkeypatch.setattr(placing, "TESTS_AT_ONCE", 1)
    batch = batches.receive([("visits", table((ANA, fields(3)), (BEN, fields(2, who=BEN, seed=2))))])
    job, real = running.claim("today"), placing.file_versions
    calls = iter([real, mock.Mock(side_effect=KeyboardInterrupt)])
    with (
        mock.patch.object(placing, "file_versions", lambda *args, **options: next(calls)(*args, **options)),
        pytest.raises(KeyboardInterrupt),
    ):
        processing.run(job)
    assert (Patient.objects.count(), Exam.objects.count(), batch.finished) == (1, 3, False)
    processing.run(job)
    done = snapshot()
    processing.run(job)
    [outcome] = outcomes.of_batch(batch)
    assert (outcome.new, outcome.known, len(done), snapshot()) == (5, 0, 5, done)


def test_a_file_that_always_crashes_fails_alone(monkeypatch):
    monkeypatch.setattr(running, "RETRY_AFTER_S", 0)
    read = processing.detect.read
    batch = batches.receive([("poison", b"poison"), ("good", dicom(fields()[0]))])
    with mock.patch.object(
        processing.detect,
        "read",
        lambda data, **options: 1 / 0 if data == b"poison" else read(data, **options),
    ):
        running.run_pending("today")
    assert states(batch) == ["failed", "imported"] and batch.finished
    decisions.retry(batch.uploads.all(), None)
    running.run_pending("today")
    assert states(batch) == ["refused", "imported"]


@pytest.mark.django_db(transaction=True)
def test_two_people_sending_one_file_at_once_give_one_exam():
    [field] = fields()
    files = [("a", dicom(field)), ("b", table(("7", [field]), ("8", [replace(field, db=field.db * 0 + 9)])))]
    together = threading.Barrier(2)

    def upload():
        try:
            together.wait()
            batch = batches.receive(files)
            together.wait()
            processing.process(batch.uploads.all(), lambda *_: None, bulk=False)
        finally:
            connection.close()

    threads = [threading.Thread(target=upload) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (Patient.objects.count(), Exam.objects.count(), Original.objects.count()) == (3, 3, 2)
    assert sum(outcome.new for outcome in outcomes.of_uploads(Upload.objects.all())) == 3
    assert set(Upload.objects.values_list("state", flat=True)) == {"read"}


def test_a_patient_list_adds_patients_and_holds_conflicts():
    send(dicom(fields()[0]))
    listing = b"MRN;Surname;First name;DOB\n00123;Ruiz;Ana;15.03.1950\n0077;Li;Wen;30.01.1970\n9;X;Y;never\n"
    [outcome] = outcomes.of_batch(send(listing))
    assert (outcome.new, outcome.held, len(outcome.problems)) == (1, 1, 1)
    assert Patient.objects.get(identifiers__value="0077").birth_date == dt.date(1970, 1, 30)


def test_bulk_analyses_go_together_and_a_failing_eye_fails_alone(patient_with, monkeypatch):
    eyes = [patient_with(fields()).eyes.get(side="OD").pk for _ in range(3)]
    Job.objects.filter(kind=progression.KIND).update(queue="bulk")
    load = progression.record_of
    monkeypatch.setattr(progression, "record_of", lambda eye: 1 / 0 if eye.pk == eyes[1] else load(eye))
    monkeypatch.setattr(running, "RETRY_AFTER_S", 0)
    running.run_next("bulk")
    assert sorted(Result.objects.values_list("eye", flat=True)) == eyes[::2]
    assert sorted(EyeRow.objects.values_list("eye", flat=True)) == eyes[::2]
    running.run_pending("bulk")
    ends = Job.objects.filter(queue="bulk").order_by("eye").values_list("status", flat=True)
    assert list(ends) == ["done", "failed", "done"]


@pytest.mark.parametrize("limit", ["SMALL_SECONDS", "SMALL_FILE_TESTS"])
def test_a_small_file_that_proves_long_moves_to_the_bulk_queue(monkeypatch, limit):
    monkeypatch.setattr(processing, limit, 0)
    batch = send(table((ANA, fields(3))))
    assert (states(batch), len(exams())) == (["imported"], 3)
    assert batch.uploads.get().job.queue == "bulk"


def test_many_fields_of_one_day_are_not_each_compared_with_all(monkeypatch):
    compared = []
    monkeypatch.setattr(same_test, "are_one", lambda *pair: compared.append(pair))
    [first] = fields()
    send(table((ANA, [replace(first, db=first.db.clip(0, 30) + n / 5) for n in range(100)])))
    assert len(exams()) == 100
    assert len(compared) < 100 * settling.COMPARED


def test_what_a_file_lacks_is_said_on_its_page():
    [outcome] = outcomes.of_batch(send(dicom(replace(fields()[0], false_positives=None))))
    assert (outcome.state, "no false positives" in outcome.message) == ("imported", True)
