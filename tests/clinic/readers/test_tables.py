import datetime as dt
import io

import numpy as np
import openpyxl
import pytest

from clinic.readers import cells, limits
from clinic.readers.contents import AmbiguousDates, Identity, Reading, Refused
from clinic.readers.detect import read
from clinic.readers.exam_table import write_exam_table
from clinic.readers.listing import describe
from clinic.readers.redact import redact
from clinic.readers.table_files import candidate_sheets
from clinic.readers.tables import open_table
from ml.exams import RnflScan
from ml.fields.grids import GRIDS
from tests.clinic.readers import made
from tests.clinic.readers.made import csv, rows


def with_column(name, values):
    table = rows()
    if name not in table[0]:
        return [[*row, value] for row, value in zip(table, [name, *values], strict=True)]
    for row, value in zip(table[1:], values, strict=False):
        row[table[0].index(name)] = value
    return table


def dated(spell):
    return csv(with_column("date", [spell(dt.date.fromisoformat(row[2])) for row in rows()[1:]]), ";")


def test_a_clean_table():
    first, second, _ = read(csv(rows())).readings
    exam = first.exam
    assert (first.identity.patient_id, first.row, second.exam.eye) == ("007", 2, "OS")
    assert (exam.date, exam.age, exam.false_positives) == (dt.date(2020, 3, 25), 61.5, 0.03)
    assert (exam.pattern, exam.strategy, exam.stimulus, exam.scale) == ("24-2", "SITA", "III", "humphrey")
    assert exam.db[:3].tolist() == [-2, 26.5, 10]
    assert exam.xy is GRIDS["24-2"]


SAVED = {
    "semicolons and decimal commas": lambda: csv(rows(), ";").replace(b".", b","),
    "quoted decimal commas": lambda: csv([[f'"{c.replace(".", ",")}"' for c in row] for row in rows()]),
    "tabs in UTF-16": lambda: csv(rows(), "\t", "\r\n").decode().encode("utf-16"),
    "byte-order mark": lambda: b"\xef\xbb\xbf" + csv(rows()),
    "old Mac lines": lambda: csv(rows(), ending="\r"),
    "no last newline": lambda: csv(rows()).rstrip(),
    "titles": lambda: "sep=,\nGesichtsfelder für 2020\n\n".encode("cp1252") + csv(rows()),
    "empty rows": lambda: csv(rows(), ending="\n,,,\n\n"),
    "upper case": lambda: csv(rows()).upper(),
    "lower case": lambda: csv(rows()).lower(),
    "spaces": lambda: csv(rows(), " , "),
    "spoken header": lambda: csv(rows()).replace(b"patient,eye,date,age", b"MRN,Eye,Exam Date,Age (y)"),
    "header again": lambda: csv([*rows()[:2], rows()[0], *rows()[2:]]),
    "columns reversed": lambda: csv([row[::-1] for row in rows()]),
    "per cent": lambda: csv(with_column("false_positives", ["3%", "10 %", "0%"])),
    "eyes in words": lambda: csv(with_column("eye", ["Right", "L", "o.d."])),
    "pattern as a date": lambda: csv(with_column("pattern", ["24-Feb", "Central 24-2", "2024-02-24"])),
    "protected ids": lambda: csv(with_column("patient", ['="007"', "'007"])),
    "day first": lambda: dated(lambda day: f"{day:%d.%m.%Y}"),
    "month first": lambda: dated(lambda day: f"{day.month}/{day.day}/{day:%y}"),
    "month names": lambda: dated(lambda day: f"{day:%B %d, %Y}"),
    "short month names": lambda: dated(lambda day: f"{day:%d-%b-%y}"),
    "compact dates": lambda: dated(lambda day: f"{day:%Y%m%d}"),
    "midnight": lambda: dated(lambda day: f"{day}T00:00:00"),
    "day numbers": lambda: dated(lambda day: str((day - dt.date(1899, 12, 30)).days)),
    "xlsx": lambda: made.xlsx([["Notes"]], [["Title"], [], *rows()]),
}  # fmt: skip


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(way):
    contents = read(SAVED[way]())
    assert not contents.problems
    assert describe(contents) == describe(read(csv(rows())))


def test_a_workbooks_typed_cells():
    row = [7, "OD", dt.datetime(2020, 3, 25), 61.5, 0.03, *[20.0] * 54, dt.time(5, 41)]
    data = made.xlsx([[*made.HEADER, "duration"], row], formats={"A2": "00000", "E2": "0%"})
    [reading] = read(data).readings
    assert reading.identity.patient_id == "00007"
    assert (reading.exam.date.day, reading.exam.false_positives, reading.exam.duration_s) == (25, 0.03, 341)


def test_a_second_sheet_of_tests_is_not_dropped_in_silence():
    [problem] = read(made.xlsx(rows(), rows())).problems
    assert "was not read" in problem.message


def test_ambiguous_dates_name_the_row_the_value_and_the_fix():
    data = csv(with_column("date", ["01/01/2020", "03/04/2020", "2020-05-06"]))
    with pytest.raises(AmbiguousDates, match=r"03/04/2020.*row 3, column date.*--date-order"):
        read(data)
    assert read(data, date_order="dmy").readings[1].exam.date == dt.date(2020, 4, 3)
    assert read(data, date_order="mdy").readings[1].exam.date == dt.date(2020, 3, 4)


def test_a_later_birth_date_settles_the_order_whatever_was_stated():
    table = with_column("birth_date", ["", "", "12/25/1972"])
    table[1][2] = "03/04/2020"
    assert read(csv(table), date_order="dmy").readings[0].exam.date == dt.date(2020, 3, 4)


def test_dates_in_both_orders_stop_the_file():
    with pytest.raises(AmbiguousDates, match=r"row 2.*row 3"):
        read(csv(with_column("date", ["25/03/2020", "03/25/2020"])))


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("s7", "", "s7 is empty"),
        ("s7", "99", "s7: “99” is not a possible threshold"),
        ("s7", "-3", "s7: “-3”"),
        ("s7", "inf", "s7: “inf” is not a number"),
        ("age", "126", "age: “126” is outside"),
        ("age", "", "neither an age nor a birth date"),
        ("date", "2021-02-30", "not a day in the calendar"),
        ("date", "2999-01-01", "in the future"),
        ("eye", "OU", "eye: “OU”"),
        ("patient", "1.23E+11", "a spreadsheet has rounded"),
        ("false_positives", "15", "% sign"),
        ("s7", "1,5", "decimal comma"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_goes_in(column, value, cause):
    contents = read(csv(with_column(column, [value])))
    [problem] = contents.problems
    assert problem.row == 2
    assert cause in problem.message
    assert [reading.row for reading in contents.readings] == [3, 4]


def test_one_among_percentages_is_not_taken_for_a_hundred():
    contents = read(csv(with_column("false_positives", ["1", "15", "0"])))
    assert "1% or 100%" in contents.problems[0].message
    assert contents.problems[0].patient_id == "007"


def test_the_columns_must_fit_the_pattern():
    with pytest.raises(Refused, match="53 threshold columns and lacks s54"):
        read(csv([row[:-1] for row in rows()]))
    [problem] = read(csv(with_column("pattern", ["10-2", "", ""]))).problems
    assert "68 points" in problem.message
    with pytest.raises(Refused, match="more than one s1 column"):
        read(csv(with_column("S1", ["1", "2", "3"])))


def test_a_cut_row_and_an_open_quote_are_reported():
    assert "cut short" in read(csv(rows())[:-30]).problems[0].message
    assert "never closed" in read(csv(with_column("patient", ["1", '"2']))).problems[0].message


def test_too_many_rows_are_refused_before_any_is_read():
    with pytest.raises(Refused, match="1,000,000 rows"):
        read(csv(rows()) + b"x\n" * (limits.TABLE_ROWS + 100))


def test_what_is_written_reads_back_and_runs_no_formula():
    who = Identity(patient_id="=1+1")
    scan = RnflScan(eye="OD", date=made.DAY, age=70, device="Cirrus", circle_mm=3.46, sectors_um={"g": 91.5})
    exams = [made.field(), made.field("OD", "10-2", stimulus="V"), scan]
    data = write_exam_table(Reading(who, exam) for exam in exams)
    assert b"\n'=1+1," in data
    back = read(data).readings
    assert {reading.identity for reading in back} == {who}
    for written, reading in zip(exams[:2], back, strict=False):
        assert np.array_equal(written.db, reading.exam.db)
        assert (written.stimulus, written.duration_s) == (reading.exam.stimulus, reading.exam.duration_s)
    assert (back[2].exam.sectors_um, back[2].exam.circle_mm) == ({"g": 91.5}, 3.46)
    assert [cells.safe_cell(value) for value in (-2.5, "@a", " =b", "c")] == [-2.5, "'@a", "' =b", "c"]


@pytest.mark.parametrize("save", [csv, made.xlsx])
def test_redaction_keeps_only_the_named_rows_where_they_were(save):
    data = save([["List of 007"], *rows()])
    copy = redact(data, [5])
    assert [(r.identity.patient_id, r.row) for r in read(copy).readings] == [("12", 5)]
    text = copy.decode() if save is csv else str(list(openpyxl.load_workbook(io.BytesIO(copy)).active.values))
    assert "007" not in text
    assert read(redact(data, [5], keep_row_numbers=False)).readings[0].row == 2


def test_any_other_table():
    data = b"Wanted\nMRN;Eye;Start\n007;R;25.12.2099\n8;both;1.1.2020\n"
    table = open_table(data, ("patient", "eye", "start"), dates_in=("start",))
    found, problems = table.parse(lambda row: (row.identifier(), row.eye(), row.date("start", "any")))
    assert found == [("007", "OD", dt.date(2099, 12, 25))]
    assert [problem.row for problem in problems] == [4]
    with pytest.raises(Refused, match="no column named date"):
        open_table(data, ("patient", "date"))


def test_the_research_tables_agree_with_the_exam_table(shared):
    ours = read((shared / "fields/one_patient.csv").read_bytes()).readings
    theirs = read((shared / "exports/tables/visualfields_one_patient.csv").read_bytes()).readings
    for one, other in zip(ours, theirs, strict=True):
        assert (one.exam.date, one.exam.false_negatives) == (other.exam.date, other.exam.false_negatives)
        assert np.array_equal(one.exam.db, other.exam.db)
    uwhvf = read((shared / "exports/tables/uwhvf_15_rows.csv").read_bytes())
    first, second = (reading.exam for reading in uwhvf.readings[:2])
    assert (len(uwhvf.readings), first.db[0], first.device) == (15, 26.34, None)
    assert (second.date - first.date).days / 365.25 == pytest.approx(second.age - first.age, abs=0.01)


def test_visualfields_dates_that_went_through_python():
    header = ["", "id", "eye", "date", "age", *(f"l{n}" for n in range(1, 55))]
    [reading] = read(csv([header, ["0", "a", "OD", "10102.0", "64", *["20"] * 54]])).readings
    assert reading.exam.date == dt.date(1997, 8, 29)


@pytest.mark.parametrize("stand_in", ["NA", "#N/A", "#REF!", "unknown", "-"])
def test_a_stand_in_for_an_id_is_nobodys_id(stand_in):
    contents = read(csv(with_column("patient", [stand_in, stand_in])))
    assert [reading.row for reading in contents.readings] == [4]
    assert all("is not an id" in problem.message for problem in contents.problems)


@pytest.mark.parametrize("heading", ["FP", "False POS Errors", "False positive rate", "FalsePositives"])
def test_false_positives_under_another_heading(heading):
    table = rows()
    table[0][table[0].index("false_positives")] = heading
    assert read(csv(table)).readings[0].exam.false_positives == 0.03


@pytest.mark.parametrize(
    ("heading", "text", "attribute", "value"),
    [
        ("Stimulus size", "V", "stimulus", "V"),
        ("Test strategy", "Full Threshold", "strategy", "Full Threshold"),
        ("strategy", "Blue-Yellow", "white_on_white", False),
        ("Device", "Octopus 900", "scale", "octopus"),
    ],
)
def test_a_different_test_is_not_taken_for_the_usual_one(heading, text, attribute, value):
    assert getattr(read(csv(with_column(heading, [text] * 3))).readings[0].exam, attribute) == value


def test_another_perimeters_decibels_are_not_taken_for_humphreys():
    contents = read(csv(with_column("instrument", ["Humphrey Matrix", "HFA 3", ""])))
    assert [reading.row for reading in contents.readings] == [3, 4]
    assert "decibels of its own" in contents.problems[0].message


def test_a_device_column_keeps_oct_devices_apart():
    data = b"patient,eye,date,age,rnfl_g,device\n"
    data += b"1,OD,2020-03-25,60,95,Spectralis\n1,OD,2021-03-25,61,85,CIRRUS\n"
    assert [reading.exam.device for reading in read(data).readings] == ["Spectralis", "Cirrus"]


@pytest.mark.parametrize(
    ("values", "usable"), [("90,70", True), ("90,", True), ("0,", False), ("90,0", False), ("9,70", False)]
)
def test_a_zero_or_impossible_thickness_is_kept_but_not_analysed(values, usable):
    [reading] = read(f"patient,eye,date,age,rnfl_g,rnfl_t\n1,OD,2020-03-25,60,{values}\n".encode()).readings
    assert (not reading.exam.unusable) == usable


def workbook_with(strays):
    book = openpyxl.load_workbook(io.BytesIO(made.xlsx(rows())))
    for cell, value in strays.items():
        book.active[cell].value, book.active[cell].number_format = value, "0.0"
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("value", [None, "x"])
def test_cells_far_from_a_workbooks_table_are_never_made(value):
    data = workbook_with({"XFD1": value, "XFD2": value, "CZ3": value, "A1048576": value})
    contents = read(data)
    assert describe(contents) == describe(read(csv(rows())))
    assert [problem.row for problem in contents.problems] == ([1_048_576] if value else [])
    [sheet] = candidate_sheets(data)
    assert sum(len(texts) for _, texts in sheet.rows()) < 400
    assert [reading.row for reading in read(redact(data, [4])).readings] == [4]


def test_empty_rows_do_not_count_towards_the_limit():
    [sheet, *_] = candidate_sheets(csv(rows()) + b",\n" * (limits.TABLE_ROWS + 100))
    assert next(sheet.rows()) == (1, made.HEADER)
