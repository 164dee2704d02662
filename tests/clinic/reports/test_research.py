import csv
import datetime as dt
import io
from dataclasses import replace

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from clinic.jobs.models import Job
from clinic.readers.detect import read
from clinic.records import keys as keys_module
from clinic.records.exclusions import leave_out
from clinic.records.models import Key
from clinic.reports import research, research_jobs
from clinic.reports.models import ResearchExport, ResearchPart
from clinic.review.summary import summarise
from ml.simulation.rnfl import simulate_scans


@pytest.fixture
def table(tmp_path):
    def export(name="table.csv"):
        call_command("export_research", tmp_path / name, stdout=io.StringIO(), stderr=io.StringIO())
        return (tmp_path / name).read_bytes()

    return export


def rows_of(data):
    return list(csv.DictReader(io.StringIO(data.decode())))


def test_analyze_reads_it_and_reaches_the_clinics_verdicts(patient, table, tmp_path, exported):
    table()
    call_command("analyze", tmp_path / "table.csv", out=tmp_path, stdout=io.StringIO(), stderr=io.StringIO())
    eyes = rows_of((tmp_path / "eyes.csv").read_bytes())
    assert len(eyes) == 2
    for row in eyes:
        verdict = summarise(patient).by_side[row["eye"]].verdict
        assert row["verdict"] == verdict.state
        assert float(row["rate"]) == pytest.approx(verdict.rate.per_year, abs=0.01)
    assert exported(patient) == ["research export"]


def test_nothing_identifies_and_intervals_are_kept(patient_with, fields, table):
    typed = {"instrument": "HFA3 serial 860-1234", "strategy": "=Smith's", "time": dt.time(9, 41)}
    exams = [replace(field, **typed) for field in fields("stable", "OS", 3)]
    exams += fields("stable", "OD", 1, pattern="10-2") + fields("stable", "OD", 1, ago=20, pattern="30-2")
    exams += [replace(s, device="@Smith", sectors_um={}) for s in simulate_scans([exams[0].date], seed=1)]
    born = dt.date(1951, 7, 23)
    patient_with(exams, patient_id="ZX77001", family_name="Smith", birth_date=born)
    data = table()
    assert not [word for word in (b"Smith", b"ZX77001", b"1951-", b"860-1234", b"09:41") if word in data]
    assert not [cell for row in rows_of(data) for cell in row.values() if cell.startswith(tuple("=+-@"))]
    contents = read(data)
    assert not contents.problems
    exams.sort(key=lambda exam: (exam.date, exam.time or dt.time.min))
    pairs = list(zip(exams, (reading.exam for reading in contents.readings), strict=True))
    [shift] = {(true.date - moved.date).days for true, moved in pairs}
    assert 31 <= shift <= 730 and pairs[0][1].age % 1 == 0.5
    for true, moved in pairs:
        assert (moved.kind, moved.eye) == (true.kind, true.eye)
        assert moved.age == pytest.approx((true.date - born).days / 365.25, abs=0.501)
        assert true.kind == "rnfl" or np.array_equal(true.db, moved.db, equal_nan=True)
    assert table("again.csv") == data


def test_patients_are_shifted_apart_and_by_the_clinics_own_key(patient_with, request):
    keys_module.make_all()
    keys = [patient_with().key for _ in range(8)]
    shifts, code = [research.shift_of(key) for key in keys], research.code_of(keys[0], False)
    assert len(set(shifts)) > 1 and research.code_of(keys[0], True).startswith("SIM-")
    Key.objects.update(value=b"another clinic's")
    request.addfinalizer(keys_module.key_for.cache_clear)
    keys_module.key_for.cache_clear()
    assert [research.shift_of(key) for key in keys] != shifts and research.code_of(keys[0], False) != code


def test_an_age_over_89_cannot_be_worked_out(patient_with, fields, table):
    patient_with(fields("stable", "OD", 6, age=88))
    patient_with(fields("stable", "OD", 6, age=101))
    ages = [float(row["age"]) for row in rows_of(table())]
    assert max(ages) == 90 and ages[:6] == pytest.approx(ages[6:], abs=0.02)
    assert ages[1] - ages[0] == pytest.approx(220 / 365.25, abs=0.02)


def test_the_command_overwrites_nothing(db, table, tmp_path):
    assert table().startswith(b"patient,eye,date,age")
    with pytest.raises(CommandError, match="exists already"):
        table()
    with pytest.raises(CommandError, match="cannot be written"):
        table("no/folder.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_the_page_makes_it_by_a_job_for_its_requester_alone(
    clinician, signed_in, patient, patient_with, fields, analyse, table, exported, monkeypatch
):
    monkeypatch.setattr(research, "PATIENTS_A_BATCH", 1)
    monkeypatch.setattr(research_jobs, "PARTS_A_CHUNK", 1)
    other = patient_with(fields("stable", "OS", 3))
    leave_out(other.eyes.get(side="OS").exams.first(), "Asleep", None)
    page = reverse("reports:research")
    clinician.post(page)
    assert "A worker is preparing" in clinician.post(page, follow=True).text
    export = ResearchExport.objects.get()
    address = reverse("reports:research_table", args=[export.pk])
    assert clinician.get(address).status_code == 404
    analyse()
    research_jobs.run(export.job)
    assert exported(patient) == ["research export"]
    assert clinician.get(page).context["counts"] == {"patients": 2, "rows": 18, "left": 1}
    assert clinician.get(address).getvalue() == table()
    assert signed_in("clinician", name="colleague").get(address).status_code == 404

    patient.delete()
    assert len(rows_of(clinician.get(address).getvalue())) == 2
    ResearchExport.forget_the_old()
    assert ResearchPart.objects.exists()
    Job.objects.update(finished_at=timezone.now() - dt.timedelta(hours=25))
    assert clinician.get(address).status_code == 404
    ResearchExport.forget_the_old()
    assert not ResearchPart.objects.exists()
