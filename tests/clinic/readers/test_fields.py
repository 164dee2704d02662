"""The field formats, with each fault that other parsers have had."""

import datetime as dt
import io
import json
from dataclasses import replace

import numpy as np
import pydicom
import pypdfium2
import pytest
from pydicom.dataset import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian, ImplicitVRLittleEndian

from clinic.demo.samples.octopus import simulated_g, write_octopus
from clinic.demo.samples.opv import write_encapsulated, write_opv
from clinic.demo.samples.pdf import Sheet, draw_report, write_report
from clinic.readers.contents import AmbiguousDates, Identity, Reading, Refused
from clinic.readers.detect import read
from clinic.readers.exam_table import write_exam_table
from clinic.readers.listing import describe
from clinic.readers.redact import redact
from ml.fields.doubts import looks_like_other_eye
from tests.clinic.readers import made
from tests.clinic.readers.made import WHO, edited

FIELD = made.field()
OPV = write_opv(WHO, FIELD)


def only(data, **options):
    [reading] = read(data, **options).readings
    return reading.exam


def report(words=None, draw=None, field=FIELD):
    """The sample report with some of its words changed, or more drawn on it."""
    sheet = draw_report(WHO, field)
    for old, new in (words or {}).items():
        old, new = (f"<{text.encode('cp1252').hex()}>" for text in (old, new))
        assert any(old in step for step in sheet.steps)
        sheet.steps = [step.replace(old, new) for step in sheet.steps]
    if draw:
        draw(sheet)
    return sheet.pdf()


@pytest.mark.parametrize("eye", ["OD", "OS"])
@pytest.mark.parametrize("pattern", ["24-2", "30-2", "10-2"])
def test_one_test_is_the_same_in_every_format(eye, pattern):
    field = made.field(eye, pattern)
    pdf = write_report(WHO, field)
    xml = made.hfa_xml(made.hfa_series(field, name=f"SS-{pattern} Thr"))
    files = [
        write_opv(WHO, field),
        pdf,
        write_encapsulated(WHO, field, pdf),
        xml,
        write_exam_table([Reading(WHO, field)]),
    ]
    for at, data in enumerate(files):
        [reading] = read(data).readings
        exam = reading.exam
        assert (reading.identity.patient_id, reading.identity.birth_date) == ("00123", WHO.birth_date)
        assert (exam.eye, exam.date, exam.time, exam.pattern) == (eye, field.date, field.time, pattern)
        assert (exam.strategy, exam.false_positives) == ("SITA Standard", 0.03)
        assert np.array_equal(exam.xy, field.xy)
        assert np.array_equal(exam.db, field.db)
        if at < 3:
            for name, printed in vars(field.device).items():
                np.testing.assert_equal(getattr(exam.device, name), printed, name)


def test_the_made_exports_give_their_expected_values(shared):
    for name, expected in json.loads((shared / "exports/made/expected.json").read_text()).items():
        [entry] = describe(read((shared / "exports/made" / name).read_bytes()))
        for key in ("patient_id", "birth_date", "date", "eye", "false_positives"):
            assert entry[key] == expected[key]
        assert (entry["device"]["md"], entry["device"]["psd"]) == (expected["md"], expected["psd"])
        absent = {"pd", "pd_level"} if "_no_" in name else set()
        absent |= {"td", "td_level"} if "no_point_normals" in name else set()
        points = {(point["x"], point["y"]): point for point in entry["points"]}
        assert len(points) == len(expected["points"]) == 54
        for point in expected["points"]:
            assert {key: points[point["x"], point["y"]].get(key) for key in point} == point | dict.fromkeys(
                absent & set(point)
            )


def test_the_real_objects_and_their_xml_dumps(shared):
    for path in (shared / "exports/opv").iterdir():
        [entry] = describe(read(path.read_bytes()))
        assert (entry["family_name"], entry["looks_like_other_eye"]) == ("SAMPLE", False)  # not FORMERNAME
        if (dump := shared / "exports/opv-xml" / f"{path.stem}.xml").exists():
            [same] = describe(read(dump.read_bytes()))
            assert (same["points"], same["device"]) == (entry["points"], entry["device"])
    [left] = describe(read((shared / "exports/opv/testdata.dcm").read_bytes()))
    assert (left["eye"], left["false_positives"], left["false_negatives"]) == ("OS", 0.02, 0.04)
    assert {(p["x"], p["y"]) for p in left["points"] if p["td"] is None} == {(-15, 3), (-15, -3)}
    assert next(p["db"] for p in left["points"] if (p["x"], p["y"]) == (9, 21)) == 29


def test_points_in_any_order_and_any_transfer_syntax():
    for syntax in (ImplicitVRLittleEndian, DeflatedExplicitVRLittleEndian):

        def change(dataset, syntax=syntax):
            dataset.VisualFieldTestPointSequence = list(dataset.VisualFieldTestPointSequence)[::-1]
            dataset.file_meta.TransferSyntaxUID = syntax

        assert np.array_equal(only(edited(OPV, change)).db, FIELD.db)


def test_missing_indices_normals_pattern_and_strategy():
    def strip(dataset):
        del dataset.VisualFieldGlobalResultsIndexSequence, dataset.ResultsNormalsSequence
        del dataset.PerformedProtocolCodeSequence
        for point in dataset.VisualFieldTestPointSequence:
            del point[0x00240097]

    exam = only(edited(OPV, strip))
    assert (exam.pattern, exam.strategy) == ("24-2", "SITA")
    assert set(vars(exam.device).values()) == {None}
    assert np.array_equal(exam.db, FIELD.db)


def test_a_24_2_with_53_points_is_refused_on_its_patient():
    with pytest.raises(Refused, match="54 points, and this one has 53") as refusal:
        read(edited(OPV, lambda dataset: dataset.VisualFieldTestPointSequence.pop(7)))
    assert refusal.value.identity == WHO


def test_a_left_eyes_points_under_a_right_eyes_label():
    with pytest.raises(Refused, match="laid out for the other eye"):
        read(edited(OPV, lambda dataset: dataset.update({"Laterality": "R", "MeasurementLaterality": "R"})))


def test_former_ids_are_not_read():
    former = Dataset()
    former.PatientID = "OLD"
    assert read(edited(OPV, lambda d: d.add_new(0x04000561, "SQ", [former]))).readings[0].identity == WHO


@pytest.mark.parametrize("clock", ["140500", "140500.123", "1405"])
def test_times_with_and_without_fractions(clock):
    assert only(edited(OPV, lambda dataset: setattr(dataset, "StudyTime", clock))).time == dt.time(14, 5)


def test_counted_catch_trials_are_not_swapped():
    def counts(dataset):
        dataset.VisualFieldCatchTrialSequence[0].update(
            {"FalsePositivesEstimateFlag": "NO", "FalseNegativesEstimateFlag": "NO"}
            | {"PositiveCatchTrialsQuantity": 10, "FalsePositivesQuantity": 1}
            | {"NegativeCatchTrialsQuantity": 8, "FalseNegativesQuantity": 2}
        )

    exam = only(edited(OPV, counts))
    assert (exam.false_positives, exam.false_negatives) == (0.1, 0.25)


def test_size_v_and_a_test_of_both_eyes():
    assert only(write_opv(WHO, made.field(stimulus="V"))).stimulus == "V"
    loose = read(edited(OPV, lambda dataset: setattr(dataset, "MeasurementLaterality", "B"))).loose
    assert (loose.identity, loose.eye) == (WHO, None)
    assert "both eyes" in loose.advice


def test_a_two_line_hemifield_test_and_a_progression_box():
    def draw(sheet):
        sheet.text(460, 492, "Reduction")
        sheet.labelled(415, 480, 660, {"Date": "Jan 01, 2011", "MD": "-1.00 dB"})
        sheet.number(440, 570, "12")

    exam = only(report({"Outside Normal Limits": "Borderline/General"}, draw))
    assert (exam.device.ght, exam.device.md, exam.date) == (
        "borderline/general reduction",
        -14.25,
        FIELD.date,
    )


def test_labels_that_change_and_a_page_that_moves():
    words = {"MD:": "MD24-2:", "SITA Standard": "SITA-Fast", "3%": "33% XX", "11%": "N/A"}
    exam = only(report(words, lambda sheet: sheet.steps.insert(0, "0.94 0 0 0.94 21 -7 cm")))
    assert (exam.device.md, exam.strategy, exam.false_positives, exam.false_negatives) == (
        -14.25,
        "SITA Fast",
        0.33,
        None,
    )
    assert np.array_equal(exam.db, FIELD.db)
    np.testing.assert_equal(exam.device.total_deviation_p, FIELD.device.total_deviation_p)


def test_a_translated_report_is_read_by_the_places_of_its_labels():
    labels = [
        "Patient ID",
        "Date of Birth",
        "False POS Errors",
        "False NEG Errors",
        "Strategy",
        "Stimulus",
        "Date",
        "MD",
    ]
    words = {f"{label}:": f"Wort {letter}:" for label, letter in zip(labels, "abcdefgh", strict=True)}
    [reading] = read(report(words | {"Jun 05, 2020": "2020/6/5"})).readings
    exam = reading.exam
    assert (reading.identity, exam.date) == (WHO, FIELD.date)
    assert (exam.false_positives, exam.false_negatives, exam.device.md) == (0.03, 0.11, -14.25)


def test_a_reports_ambiguous_date():
    data = report({"Jun 05, 2020": "05/06/2020"})
    with pytest.raises(AmbiguousDates, match="05/06/2020"):
        read(data)
    assert only(data, date_order="dmy").date == FIELD.date
    assert only(write_encapsulated(WHO, FIELD, data), date_order="mdy").date == FIELD.date


@pytest.mark.parametrize("words", [{"OS": "OD"}, {"<0": ""}, {"-31": ""}, {"False POS Errors:": ""}])
def test_a_report_that_does_not_add_up_becomes_a_document(words):
    contents = read(report(words))
    assert not contents.readings
    assert (contents.loose.kind, contents.loose.identity, contents.loose.date) == (
        "document",
        WHO,
        FIELD.date,
    )


def test_a_report_inside_another_patients_dicom_file_is_placed_on_nobody():
    other = Identity(patient_id="9", birth_date=dt.date(1960, 1, 1))
    loose = read(write_encapsulated(other, FIELD, report())).loose
    assert loose.identity == Identity()
    assert "another patient" in loose.advice


def test_another_devices_report_comes_with_advice():
    sheet = Sheet()
    sheet.labelled(
        50, 120, 40, {"Name": "Müller, Ana", "ID": "00123", "DOB": "3/4/1950", "Exam Date": "6/25/2020"}
    )
    sheet.text(50, 120, "ONH and RNFL OU Analysis: Optic Disc Cube 200x200 OD OS CIRRUS")
    loose = read(sheet.pdf()).loose
    assert (loose.title, loose.identity, loose.eye) == ("Cirrus OCT report", replace(WHO, sex=""), None)
    assert "XML" in loose.advice


def test_a_pdf_that_has_lost_its_page_is_not_taken_for_a_scan():
    sheet = Sheet()
    sheet.text(50, 50, "Patient:")
    with pytest.raises(Refused, match="damaged"):
        read(sheet.pdf())


def test_a_pdf_of_two_patients_is_divided_by_page():
    both = pypdfium2.PdfDocument.new()
    for who in (WHO, replace(WHO, patient_id="9")):
        both.import_pages(pypdfium2.PdfDocument(write_report(who, FIELD)))
    both.save(out := io.BytesIO())
    assert [(r.identity.patient_id, r.row) for r in read(out.getvalue()).readings] == [("00123", 1), ("9", 2)]
    kept = read(redact(out.getvalue(), [2]))
    assert ([(r.identity.patient_id, r.row) for r in kept.readings], kept.problems) == ([("9", 2)], [])


def test_research_xml_counts_an_hour_as_3600_seconds_and_goes_past_an_unknown_test():
    esterman = made.hfa_series(FIELD, name="Esterman Binocular", TEST_PATTERN=29)
    contents = read(made.hfa_xml(esterman, made.hfa_series(FIELD)))
    [reading], [problem] = contents.readings, contents.problems
    exam = reading.exam
    assert (exam.duration_s, exam.false_positives, exam.false_negatives) == (3941, 0.03, 0.125)
    np.testing.assert_equal(exam.device.total_deviation_db, FIELD.device.total_deviation_db)
    assert "test 1" in problem.message


def test_several_patients_in_one_xml_file():
    data = made.hfa_xml(made.hfa_series(FIELD), ids=("01", "02"))
    assert [(r.identity.patient_id, r.row) for r in read(data).readings] == [("01", 1), ("02", 2)]
    assert b"Name01" not in redact(data, [2])
    assert [r.row for r in read(redact(data, [2])).readings] == [2]


def test_the_emr_export_has_indices_but_no_points():
    [reading] = read(made.emr_xml()).readings
    exam = reading.exam
    assert (reading.identity, exam.eye, exam.db.size, exam.strategy) == (
        replace(WHO, sex=""),
        "OS",
        0,
        "SITA Fast",
    )
    assert (exam.device.md, exam.device.md_p, exam.false_positives, exam.false_negatives) == (
        -3.5,
        0.05,
        0.04,
        None,
    )


def test_xml_entities_are_refused():
    with pytest.raises(Refused, match="entities"):
        read(b'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')


def octopus_rows():
    tests = [
        (WHO, made.field(false_positives=0.05, false_negatives=0.2)),
        (replace(WHO, patient_id="9"), made.field("OD")),
    ]
    return [line.split(";") for line in write_octopus(tests).decode("latin-1").splitlines()]


def test_octopus_points_are_placed_by_position_with_semicolons_in_the_note():
    rows = octopus_rows()
    rows[0][36] = "tired; 2; repeat"
    first, second = read("\n".join(map(";".join, rows)).encode("latin-1")).readings
    assert (first.identity, second.identity.patient_id) == (WHO, "9")
    assert (first.exam.eye, first.exam.scale, first.exam.date) == ("OS", "octopus", made.DAY)
    assert (first.exam.false_positives, first.exam.false_negatives) == (0.05, 0.2)
    for reading in (first, second):
        assert np.array_equal(reading.exam.xy, simulated_g(FIELD).xy)
        assert np.array_equal(reading.exam.db, simulated_g(FIELD).db)


def test_an_octopus_test_of_both_eyes_does_not_stop_the_file():
    rows = octopus_rows()
    rows[0][17] = "3"
    data = made.csv([["Export"], *rows], ";")
    contents = read(data)
    assert ([p.row for p in contents.problems], [r.row for r in contents.readings]) == ([2], [3])
    assert b"00123" not in redact(data, [3])


def test_the_real_octopus_exports(shared):
    series, mangled, mixed = (
        read(path.read_bytes()) for path in sorted((shared / "exports/octopus").iterdir())
    )
    assert [len(contents.readings) for contents in (series, mangled, mixed)] == [10, 1, 4]
    assert [problem.row for problem in mangled.problems] == [2, 3]
    # With or without its 14 screened outer points, and in either eye, program G is one grid.
    for reading in [*series.readings, *mixed.readings[:2]]:
        assert np.array_equal(reading.exam.xy, mangled.readings[0].exam.xy)
    assert mixed.readings[3].identity.family_name == "Prüfling"
    assert {"x": 8, "y": 8, "db": 30.5, "normal_db": 29.5} in describe(series)[1]["points"]


def test_a_blind_spot_on_the_wrong_side(shared):
    def mirrored(field):
        level = dict(zip(map(tuple, field.xy), field.db, strict=True))
        return replace(field, db=np.array([level.get((-x, y), level[x, y]) for x, y in field.xy]))

    healthy, glaucoma = (
        [r.exam for r in read((shared / f"fields/{name}.csv").read_bytes()).readings]
        for name in ("healthy_24d2", "retest")
    )
    assert not any(map(looks_like_other_eye, healthy + glaucoma))
    assert np.mean([looks_like_other_eye(mirrored(field)) for field in healthy]) > 0.8


def test_a_24_2c_and_an_octopus_as_dicom():
    wide = made.field(pattern="24-2C", strategy="SITA Faster")
    exam = only(write_opv(WHO, wide))
    assert (exam.pattern, exam.strategy, exam.db.tolist()) == ("24-2C", "SITA Faster", wide.db.tolist())

    def program_g(dataset):
        code = Dataset()
        code.CodeValue = "111810"
        dataset.PerformedProtocolCodeSequence.append(code)

    exam = only(edited(write_opv(WHO, simulated_g(FIELD)), program_g))
    assert (exam.pattern, exam.scale, exam.device, len(exam.db)) == ("G", "octopus", None, 59)


def test_an_xml_dump_in_the_standards_own_model():
    def attribute(element):
        if element.VR == "SQ":
            inner = "".join(made.tags(Item="".join(map(attribute, item))) for item in element.value)
        elif element.VR == "PN":
            inner = made.tags(
                PersonName=made.tags(Alphabetic=made.tags(FamilyName="Müller", GivenName="Ana"))
            )
        else:
            inner = made.tags(Value=element.value)
        return f'<DicomAttribute tag="{element.tag:08X}" vr="{element.VR}">{inner}</DicomAttribute>'

    dump = made.tags(NativeDicomModel="".join(map(attribute, pydicom.dcmread(io.BytesIO(OPV)))))
    assert describe(read(dump.encode())) == [describe(read(OPV))[0] | {"format": "opv-xml"}]
