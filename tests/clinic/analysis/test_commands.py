"""No test here may touch the database: pytest-django would refuse."""

import datetime as dt
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from django.core.management import CommandError, call_command

from clinic.readers.contents import Identity, Reading
from clinic.readers.exam_table import write_exam_table
from tests.ml.verdict.eyes import fields, scans, visits


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    call_command(*map(str, arguments), stdout=out, stderr=err)
    return out.getvalue(), err.getvalue()


def frame(source):
    return pd.read_csv(source, dtype={"patient": str})


@pytest.fixture
def table(tmp_path):
    def write(patients, name="table.csv"):
        readings = [
            Reading(Identity(patient_id=who), exam) for who, exams in patients.items() for exam in exams
        ]
        (tmp_path / name).write_bytes(write_exam_table(readings))
        return tmp_path / name

    return write


@pytest.fixture
def analyze(tmp_path):
    def results(path, *options):
        _, said = run("analyze", path, "--out", tmp_path / "out", *options)
        return frame(tmp_path / "out/fields.csv"), frame(tmp_path / "out/eyes.csv"), said

    return results


def test_it_reproduces_the_expected_files(shared, analyze):
    norms = shared / "norms/visualfields_24d2.csv"
    *ours, _ = analyze(shared / "fields/uwhvf.csv", "--norms", norms, "--methods-only")
    assert len(ours[1]) == 1510 and "verdict" not in ours[1]
    for found, name in zip(ours, ("fields", "eyes"), strict=True):
        expected = frame(shared / f"fields/expected/uwhvf_{name}.csv").set_index(["patient", "eye", "date"])
        found = found.set_index(["patient", "eye", "date"]).loc[expected.index, expected.columns]
        for column in expected.select_dtypes("number"):
            # In one eye two orders tie, and rounding decides whether the second counts.
            assert (~((found[column] - expected[column]).abs() < 2e-6)).sum() <= (column == "poplr_p"), column
    assert found.vote.tolist() == expected.vote.tolist()


def test_each_visits_row_is_what_that_day_would_have_given(table, analyze):
    exams = [*fields("slow", 12), *scans(dates=visits(5, days=400))]
    _, every, _ = analyze(table({"a": exams}), "--every-visit")
    assert len(every) == 16
    for at in (0, 3, 8, 13, 15):
        day = dt.date.fromisoformat(every.date[at])
        _, then, _ = analyze(table({"a": [exam for exam in exams if exam.date <= day]}))
        assert then.iloc[0].dropna().to_dict() == every.iloc[at].dropna().to_dict()


def test_every_eye_and_field_has_a_row(table, analyze):
    unreliable = [replace(f, false_positives=0.4) for f in fields("stable", 2)]
    patients = {
        "007": fields("fast"),
        "=1+1": unreliable,
        "oct": scans(),
        "ten": fields("stable", pattern="10-2"),
    }
    field_rows, eyes, _ = analyze(table(patients))
    assert eyes.patient.tolist() == ["007", "'=1+1", "oct", "ten"]
    assert eyes.verdict.tolist()[:3] == ["progressing", "too_early", "no_change"]
    assert eyes.oct_only.tolist() == [0, 0, 1, 0] and eyes.series[3] == "10-2 SITA"
    assert len(field_rows) == 22 and field_rows.left_out.str.contains("False positives").sum() == 2


def test_bad_rows_are_named_and_the_rest_go_in(table, analyze):
    path = table({"a": fields("stable", 7)})
    rows = pd.read_csv(path, dtype=str).assign(birth_date="1945-01-01")
    rows.loc[1, "s3"], rows.loc[4, "birth_date"] = "99", "1945-06-01"
    rows.to_csv(path, index=False)
    field_rows, _, said = analyze(path)
    assert len(field_rows) == 5
    assert "row 3" in said and "s3" in said and "row 6" in said and "another birth date" in said


def test_refusals_name_their_cause_and_leave_no_results(table, tmp_path):
    good, out = table({"a": fields("stable", 2)}, "fields.csv"), tmp_path / "out"
    (tmp_path / "junk.csv").write_text("a,b\n1,2\n")
    for arguments, cause in (
        ((tmp_path / "absent.csv", "--out", out), "absent.csv: No such file"),
        ((tmp_path / "junk.csv", "--out", out), "junk.csv"),
        ((good, "--out", out, "--norms", tmp_path / "junk.csv"), "lacks the columns"),
        ((good, "--out", tmp_path), "would overwrite"),
        ((good, "--out", tmp_path / "junk.csv"), "cannot be written"),
    ):
        with pytest.raises(CommandError, match=cause):
            run("analyze", *arguments)
    assert not out.exists()


def test_the_manuals_python_example_runs(table, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[3] / "docs/researcher.md").read_text(encoding="utf-8")
    table({"007": fields("fast")})
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python")[1].split("```")[0], {})
    assert "007 OD progressing" in capsys.readouterr().out


def test_forecast_answers_every_row_in_order_from_earlier_fields_only(table, tmp_path):
    tests, when = fields("sudden_drop", 6), tmp_path / "when.csv"
    when.write_text(f"patient,eye,date\n007,OD,2099-01-01\n007,OS,2010-01-01\n007,OD,{tests[-1].date}\n")
    out, said = run("forecast", table({"007": tests}), when)
    rows = frame(io.StringIO(out))
    assert rows.shape == (3, 169) and rows.patient.tolist() == ["007"] * 3
    assert rows.iloc[1, 3:].isna().all() and "row 3" in said
    assert rows[["s26", "low35"]].isna().all(axis=None) and rows.low1[2] < rows.s1[2] < rows.high1[2]
    earlier = frame(io.StringIO(run("forecast", table({"007": tests[:-1]}), when)[0]))
    np.testing.assert_array_equal(rows.iloc[2, 3:].astype(float), earlier.iloc[2, 3:].astype(float))


def test_eyes_have_their_reading_and_chances(table, analyze):
    _, eyes, _ = analyze(table({"a": fields("cataract"), "b": fields("healthy"), "c": fields("healthy", 2)}))
    assert eyes.reading.tolist() == ["worsening", "stable", "too_few_tests"]
    assert eyes.chance_half_db[0] > 0.9 > eyes.chance_one_db[0] and eyes.chance_half_db[1] < 0.01
    assert eyes.chance_half_db.isna()[2] and eyes.recent_rate.isna().all()
