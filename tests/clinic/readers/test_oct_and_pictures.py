import datetime as dt
import io
import struct
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from clinic.demo.samples import topcon
from clinic.demo.samples.pdf import write_report
from clinic.demo.samples.vol import write_vol
from clinic.readers.contents import Refused
from clinic.readers.detect import read
from clinic.readers.listing import describe
from clinic.readers.pictures import page_count, pixels
from clinic.readers.redact import redact
from ml.exams import RnflScan
from tests.clinic.readers import made
from tests.clinic.readers.made import PROFILE, WHO, dicom_of

SCAN = RnflScan(eye="OS", date=made.DAY, time=dt.time(0, 0, 30), profile_um=PROFILE, quality=25)


def test_the_real_circle_scans(shared):
    folder = shared / "exports/spectralis-vol"
    first, repeat, failed = (
        read((folder / f"circle_{name}.vol").read_bytes()).readings[0]
        for name in ("od_first", "od_repeat", "failed_segmentation")
    )
    scan = first.exam
    assert (first.identity.patient_id, scan.date, scan.circle_mm) == ("01234", dt.date(2017, 1, 11), 3.45)
    assert [round(r.exam.sectors_um["g"], 1) for r in (first, repeat)] == [110.9, 111.2]
    assert scan.sectors_um["ti"] > scan.sectors_um["ts"] > scan.sectors_um["t"]
    assert (scan.unusable, scan.pixels.shape, scan.boundaries_px.shape) == ("", (496, 768), (2, 768))
    assert "187 of 768 points" in failed.exam.unusable
    with pytest.raises(Refused, match="Export the RNFL circle scan"):
        read((folder / "line_scan.vol").read_bytes())


@pytest.mark.parametrize(
    "data", [write_vol(WHO, SCAN), made.e2e(), made.spectralis_xml()], ids=["vol", "e2e", "xml"]
)
def test_one_left_circle_scan_is_the_same_in_each_spectralis_format(data):
    [reading] = read(data).readings
    scan = reading.exam
    assert (reading.identity.patient_id, reading.identity.birth_date) == ("00123", WHO.birth_date)
    assert (scan.eye, scan.date, scan.circle_mm, scan.unusable) == ("OS", made.DAY, 3.45, "")
    np.testing.assert_allclose(scan.profile_um, PROFILE, atol=0.01)


def test_a_circle_that_starts_on_the_nasal_side_is_turned_into_tsnit_order():
    data = bytearray(write_vol(WHO, replace(SCAN, eye="OD")))
    data[84:86] = b"OS"
    profile = read(bytes(data)).readings[0].exam.profile_um
    np.testing.assert_allclose(profile[[0, 192, 384, 576]], PROFILE[[384, 192, 0, 576]], atol=0.01)


def test_the_glaucoma_modules_circles_keep_their_size():
    sizes = [
        read(write_vol(WHO, replace(SCAN, circle_mm=mm))).readings[0].exam.circle_mm for mm in (3.5, 4.1, 4.7)
    ]
    assert sizes == [3.5, 4.1, 4.7]


def test_each_studys_quality_rule():
    assert [
        bool(read(write_vol(WHO, replace(SCAN, quality=q))).readings[0].exam.unusable) for q in (14.9, 15)
    ] == [True, False]
    assert [bool(read(made.cirrus_xml(strength)).readings[0].exam.unusable) for strength in (6, 7)] == [
        True,
        False,
    ]
    rim = b"PatientID,DOB,Eye,ExamDate,Mean Quality,BMO Area [mm^2],MRW Global,MRW Tmp\n"
    rim += b"1,1950/3/4,R,2020/6/5,20,1.9,300,210\n"
    scan = read(rim).readings[0].exam
    assert (scan.rim_width_um, scan.disc) == ({"g": 300, "t": 210}, {"bmo_area_mm2": 1.9})
    assert "more than 20" in scan.unusable


def test_an_e2e_file_without_a_circle_is_refused_with_advice():
    with pytest.raises(Refused, match="RNFL circle scan"):
        read(made.e2e(pattern=3))


def test_spectralis_csv():
    first, second = read(made.spectralis_csv()).readings
    assert (first.identity, first.exam.eye, second.exam.date) == (replace(WHO, sex=""), "OS", made.DAY)
    assert first.exam.sectors_um == {"g": 95, "t": 70, "ts": 130, "ti": 140, "n": 75, "ns": 105}
    assert (first.exam.circle_mm, second.exam.circle_mm, bool(second.exam.unusable)) == (3.5, 3.45, True)
    assert read(redact(made.spectralis_csv(), [2])).readings[0].identity == first.identity


def test_cirrus_clock_hours_of_a_left_eye_follow_its_quadrants():
    disc, macula = read(made.cirrus_xml()).readings
    assert (disc.identity, disc.exam.eye, disc.exam.time) == (WHO, "OS", dt.time(9, 30))
    assert (disc.exam.sectors_um, disc.exam.clock_hours_um.tolist()) == ({"g": 100.8}, made.CLOCK)
    assert macula.exam.gcipl_um == {"g": 80, "min": 71, "ti": 73}


def test_topcon_cells_are_column_then_row_and_a_scans_layers_are_one_exam():
    names = [f"{column:02}_{row:02}" for column in range(1, 11) for row in range(1, 11)]
    header = [
        "Patient ID",
        "Eye (R/L)",
        "Capture Date",
        "Capture Time",
        "DOB",
        "Image Quality",
        "Contents",
        *names,
    ]
    values = [str(int(name[:2]) * 10 + int(name[3:]) / 10) for name in names]
    rows = [
        [patient, "L", "2020/6/5", "9:00:00", "1950/3/4", "45", layer, *values]
        for layer in ("RNFL", "Retina", "GCL+")
        for patient in ("001", "002")
    ]
    data = made.csv([header, *rows])
    first, second = read(data).readings
    assert (first.row, second.row, list(first.exam.grids_um)) == (2, 3, ["RNFL", "GCL+"])
    assert first.exam.grids_um["GCL+"][0, 9] == 100.1  # row 1, column 10
    [kept] = read(redact(data, [3])).readings
    assert (kept.identity.patient_id, list(kept.exam.grids_um)) == ("002", ["RNFL", "GCL+"])
    assert b"001" not in redact(data, [3])


def test_a_topcon_profile_is_kept_only_if_it_agrees_with_the_clock_hours():
    who, disc, macula = topcon.health_check(1, made.DAY)[0]
    backwards = np.roll(disc.profile_um[::-1], 1)
    for profile, expected in (
        (disc.profile_um,) * 2,
        (backwards, disc.profile_um),
        (np.roll(backwards, 9), None),
    ):
        files = topcon.write_topcon([(who, replace(disc, profile_um=profile), macula)])
        np.testing.assert_equal(read(files[topcon.DISC_FILE]).readings[0].exam.profile_um, expected)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_pictures_wait_for_a_person(kind):
    data = made.picture(kind)
    assert read(data).loose.kind == "picture"
    assert (pixels(data).shape, pixels(data).dtype) == ((48, 64, 3), np.uint8)


def test_a_photograph_is_turned_upright_and_reduced():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert pixels(made.picture("JPEG", (2000, 100), exif=exif)).shape == (1600, 80, 3)


def test_a_picture_of_a_report_gives_what_its_text_does_but_waits_for_a_person():
    report = write_report(WHO, made.field())
    page = pixels(report)
    assert max(page.shape) <= 1600
    Image.fromarray(page).save(out := io.BytesIO(), "PNG")
    contents = read(out.getvalue())
    assert not contents.readings and contents.unconfirmed[0].identity.patient_id == WHO.patient_id
    [exact], [recognised] = describe(read(report)), describe(contents)
    assert recognised["device"] == exact["device"]
    assert [point["db"] for point in recognised["points"]] == [point["db"] for point in exact["points"]]


def test_too_many_pixels_are_refused_before_decoding():
    data = bytearray(made.picture("BMP"))
    data[18:26] = struct.pack("<2i", 10_000, 10_000)
    with pytest.raises(Refused, match="megapixels"):
        read(bytes(data))


def test_dicom_pictures_come_with_what_they_say():
    colours = pixels(made.picture())
    photo = dicom_of("1.2.840.10008.5.1.4.1.1.77.1.5.1", colours)
    loose = read(photo).loose
    assert (loose.kind, loose.shows, loose.identity, loose.eye, loose.date) == (
        "picture",
        "disc_photo",
        WHO,
        "OS",
        made.DAY,
    )
    assert np.array_equal(pixels(photo), colours)
    thickness = dicom_of(
        "1.2.840.10008.5.1.4.1.1.81.1",
        np.arange(600, dtype=np.uint16).reshape(20, 30),
        SeriesDescription="RNFL",
    )
    assert read(thickness).loose.shows == "rnfl_thickness"
    assert pixels(thickness)[[0, -1], [0, -1], 0].tolist() == [0, 255]


def test_raw_data_is_a_document_with_nothing_to_show():
    data = dicom_of("1.2.840.10008.5.1.4.1.1.66")
    loose = read(data).loose
    assert (loose.kind, loose.identity, page_count(data)) == ("document", WHO, 0)
    assert "OPV" in loose.advice
    with pytest.raises(Refused, match="nothing to look at"):
        pixels(data)


def test_spectralis_csv_with_a_profile_or_with_macular_layers():
    header, visit = ["PatientID", "DOB", "Eye", "ExamDate"], ["1", "1950/3/4", "R", "2020/6/5"]
    points = [f"Point {n}" for n in range(1, 769)]
    profile = [*visit, f"{PROFILE.mean():.0f}", *(f"{um:.2f}" for um in PROFILE)]
    scan = read(made.csv([[*header, "RNFLMean_G", *points], profile])).readings[0].exam
    np.testing.assert_allclose(scan.profile_um, PROFILE, atol=0.01)
    layers = made.csv([[*header, "GCL Value G", "IPL Value G", "GCL Value TI"], [*visit, "45", "38", "40"]])
    assert read(layers).readings[0].exam.gcipl_um == {"g": 83}
