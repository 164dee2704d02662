"""The exam table's columns beyond thresholds and RNFL."""

import pytest

from clinic.intake import batches, undoing
from clinic.intake.models import Subject, Upload
from clinic.readers.contents import Refused
from clinic.readers.detect import read
from clinic.records.models import Eye, Measurement

HEADER = "patient,eye,date,age,md,psd,gcipl_ti,gcipl_g,rim_g,rnfl_device,IOP (mmHg),target,acuity,diagnosis"
TABLE = f"""{HEADER}
1,OS,2020-01-01,60,-4.2,6.1,51,74,250,cirrus 6000,21,18,6/12,POAG
1,OS,2020-06-01,60,,,,,,,42,,NPL,
""".encode()


def test_a_row_gives_a_field_by_its_indices_and_both_scans():
    field, disc, macula = (reading.exam for reading in read(TABLE).readings)
    assert (field.pattern, field.db.size, field.device.md, field.device.psd) == ("24-2", 0, -4.2, 6.1)
    assert (disc.rim_width_um, disc.sectors_um) == ({"g": 250}, {})
    assert (macula.device, macula.gcipl_um, macula.unusable) == ("Cirrus", {"g": 74, "ti": 51}, "")


def test_clinical_values_are_read_with_or_without_a_test():
    first, second = read(TABLE).notes
    assert first.measurements == {"pressure": 21, "acuity": 0.3}
    assert first.details == {"diagnosis": "POAG", "target_pressure": 18}
    assert (second.row, second.measurements) == (3, {"pressure": 42, "acuity": 3.0})


def test_a_bad_clinical_value_is_named_and_spares_the_rows_tests():
    contents = read(TABLE.replace(b"6/12", b"0.5"))
    [problem] = contents.problems
    assert len(contents.readings) == 3 and problem.row == 2 and "logMAR or decimal" in problem.message


def test_a_table_of_pressures_alone_is_sent_to_its_own_page():
    with pytest.raises(Refused, match="Import pressures"):
        read(b"patient,eye,date,age,pressure\n1,OD,2020-01-01,60,20\n")


def test_an_import_files_the_clinical_values_once_and_an_undo_takes_them_back(work):
    for _ in range(2):
        batches.receive([("table.csv", TABLE)], by=None)
        work("today")
    eye = Eye.objects.get(side="OS")
    assert (eye.target_pressure, eye.diagnosis) == (18, "POAG")
    assert [m.value for m in eye.measurements.filter(kind="pressure")] == [21, 42]
    assert Subject.objects.first().rows == [2, 3]  # so that an erasure finds the row without a test

    first = Upload.objects.filter(pk=Upload.objects.order_by("pk")[0].pk)
    undoing.undo(first, None)
    work("today")
    assert not Measurement.objects.exists()
    undoing.restore(first, None)
    work("today")
    assert Measurement.objects.count() == 4
