"""Printed reports. Few pages are recognised, as that is slow; `benchmarks.printout_accuracy` has many."""

import datetime as dt
import io
import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from clinic.readers import detect, listing, pictures
from clinic.readers.contents import Identity, Refused
from clinic.readers.pdf import Header
from clinic.readers.pdf import read as read_pdf
from clinic.readers.printouts import checks, dials, fields, heading, layouts, recognise, scans
from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.report import UNCLEAR, Part, Value
from clinic.readers.printouts.words import Word, Words
from clinic.readers.redact import redact
from ml.fields.grids import GRIDS, blind_spot
from ml.oct.sectors import scan_means
from tests.fixtures.printouts import cirrus_pages, oct_pages, paper
from tests.fixtures.printouts.paper import DAY, drawn, text_pdf


def listed(data, **options):
    return listing.describe(detect.read(data, **options))


@pytest.mark.parametrize("name", ["hfa3_a_od.png", "hfa3_a_os.png", "hfa2_sfa_os.tif"])
def test_real_humphrey_pages_read_exactly(shared, name):
    folder = shared / "exports/printouts"
    printed = json.loads((folder / "expected.json").read_text())[name]
    [field] = listed((folder / name).read_bytes())
    thresholds = [-2 if db == "<0" else db for row in printed["thresholds"] for db in row]
    assert [point["db"] for point in field["points"]] == thresholds
    assert [field[key] for key in ("eye", "pattern", "strategy", "age")] == [
        printed[key] for key in ("eye", "pattern", "strategy", "age")
    ]
    indices = {key: printed[key] for key in ("md", "psd", "vfi")} | {"ght": printed["ght"].lower()}
    assert paper.differences(indices, field["device"]) == []
    lost, trials = map(int, printed["fixation_losses"].split("/"))
    assert field["fixation_losses"] == pytest.approx(lost / trials, abs=1e-6)
    assert field["needs_confirmation"] and field["from_picture"]
    if name.endswith("tif"):
        assert [point["td"] for point in field["points"]] == [
            db for row in printed["total_deviation"] for db in row
        ]
        assert field["date"] is None and "day or the month" in field["doubts"]["date"]
    else:
        assert (field["date"], field["false_positives"]) == ("2025-09-08", printed["false_pos_pct"] / 100)


def test_a_threshold_under_the_blind_spots_triangle_is_matched_against_the_pages_own_digits(shared):
    right, left = (
        np.array(Image.open(shared / f"exports/printouts/hfa3_a_{eye}.png").convert("RGB"))
        for eye in ("od", "os")
    )
    left[369:385, 289:311] = left[338:354, 319:341]  # a 29, into the blind spot
    left[376:383, 299:310] = np.minimum(left[376:383, 299:310], right[359:366, 450:461])
    left[353:358, 303:316] = left[360:364, 303:316] = 255
    [field] = listed(paper.saved(Image.fromarray(left)))
    assert field["points"][28] | {"x": -15, "y": -3, "db": 29} == field["points"][28]
    assert "triangle" in field["doubts"]["db_-15_-3"]


def test_a_hood_report_is_read_without_its_title_and_identity():
    page = drawn(oct_pages.topcon_hood)
    whole = page.picture()
    cropped = whole.crop((50, round(0.139 * whole.height), whole.width - 50, whole.height))
    assert paper.differences(page.truth, listed(paper.saved(paper.scanned(cropped, 1200)))) == []


def test_a_pie_of_white_wedges_with_a_faint_outline_is_found():
    page = paper.Paper(np.random.default_rng(0), 1, width=400)
    page.pie(0.52, 0.47, 0.18, ["white"] * 4, "#dddddd")
    pie = dials.find(SimpleNamespace(pixels=np.asarray(page.image)), (200, 200), 75, 40)
    assert (pie.x, pie.y, pie.width) == pytest.approx((208, 188, 144), abs=4)


def test_a_cirrus_export_is_read_with_its_maps_and_a_profile():
    page = drawn(cirrus_pages.cirrus_disc)
    contents = detect.read(paper.pdf((paper.scanned(page.image, 1100), page.header)))
    assert not contents.unconfirmed and not contents.loose
    assert paper.differences(page.truth, listing.describe(contents)) == []
    assert {reading.identity for reading in contents.readings} == {paper.WHO}
    left, thickness, deviation = (reading.exam for reading in contents.readings[3:])
    assert left.eye == "OS" and left.from_picture and len(left.profile_um) == 256
    # The map's superior peak lies where the printed hours have theirs, on the left eye too.
    assert abs(left.profile_um[:128].argmax() * 12 / 256 - left.clock_hours_um[:7].argmax()) < 1
    assert scan_means(left) == scan_means(replace(left, profile_um=None))
    assert thickness.pixels.shape[:2] == pytest.approx((174, 174), abs=4)
    assert deviation.pixels.shape[:2] == pytest.approx((200, 200), abs=4)


def test_a_cropped_ganglion_cell_page_upside_down_is_listed_without_identity():
    page = drawn(cirrus_pages.cirrus_macula)
    cropped = page.picture().crop((200, 420, 2150, 2500))
    entries = listed(paper.saved(paper.scanned(cropped, 760, skew=1.2).rotate(180), "JPEG", quality=80))
    numbers = [{key: truth[key] for key in ("kind", "eye", "gcipl_um", "colours")} for truth in page.truth]
    assert paper.differences(numbers, entries) == []
    assert [(entry["patient_id"], entry["date"], entry["needs_confirmation"]) for entry in entries] == [
        ("", None, True)
    ] * 2


def test_a_scanners_hidden_text_is_no_identity_in_text():
    page = drawn(oct_pages.topcon_hood)
    contents = detect.read(paper.pdf((paper.scanned(page.picture(), 1250), page.header), hidden=True))
    assert paper.differences(page.truth, listing.describe(contents)) == []
    assert not contents.readings and contents.loose.identity == Identity()
    assert contents.unconfirmed[0].identity.patient_id == "PUB001"


def test_too_small_a_picture_is_refused():
    with pytest.raises(Refused, match="too small"):
        detect.read(paper.saved(paper.scanned(drawn(cirrus_pages.cirrus_macula).picture(), 480)))


def test_a_spectralis_report_is_read_from_its_text_without_the_engine(shared):
    folder = shared / "exports/faults"
    name = "spectralis_rnfl_report_text.pdf"
    script = (
        "import json, sys; from clinic.readers import detect, listing;"
        f"print(json.dumps(listing.describe(detect.read(open({str(folder / name)!r}, 'rb').read()))));"
        "assert 'onnxruntime' not in sys.modules"
    )
    entries = json.loads(
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    )
    assert (
        paper.differences(json.loads((folder / "expected.json").read_text())[name]["expected"], entries) == []
    )
    assert not any("from_picture" in entry or "needs_confirmation" in entry for entry in entries)


def test_each_page_of_a_file_is_its_own_report_and_the_asymmetry_chart_is_none():
    other = replace(paper.WHO, patient_id="PUB002", family_name="Stone")
    pages = drawn(oct_pages.spectralis_rnfl), drawn(oct_pages.spectralis_rnfl, 2, who=other)
    contents = detect.read(text_pdf(*pages))
    assert paper.differences(pages[0].truth + pages[1].truth, listing.describe(contents)) == []
    assert [(r.row, r.identity.patient_id) for r in contents.readings] == [(1, "PUB001")] * 2 + [
        (2, "PUB002")
    ] * 2


def words(*lines):
    return Words(
        Word(text, Box(50 * at, 20 * row, 50 * at + (5 if text == ":" else 45), 20 * row + 12))
        for row, line in enumerate(lines)
        for at, text in enumerate(line.split())
    )


def test_a_very_poor_fields_note_is_no_second_total_deviation_plot():
    page = "Fixation Monitor:", "Total Deviation"
    assert layouts.named_in(words(*page, "See Total Deviation plot.", "Refer to", "Total Deviation."))
    assert not layouts.named_in(words(*page, "Total Deviation"))


@pytest.mark.parametrize("printed", ["14.Dec.2021", "Dec/14/2021", "Dec 14, 2021", "14.déc..2021"])
def test_a_reports_date_with_its_months_name(printed):
    assert heading.dated(Value(recognise.DATE(printed)), None).text == "2021-12-14"


def test_a_label_whose_colon_stands_apart():
    assert words("Name : Quill").label("Name") and not words("Patient ID: 7").label("Patient")


def test_reports_that_only_look_like_known_ones_are_not_taken_for_them():
    assert layouts.named_in(words("Hood Glaucoma Report", "Retina View", "Field View")) is None
    assert layouts.named_in(words("RNFL Single Exam Report OU")).title == "Spectralis RNFL report"
    for title in "Minimum Rim Width & RNFL Single Exam Report", "PanoMap RNFL Symmetry", "RNFL Change Report":
        assert layouts.named_in(words(title)) is None


def test_a_dicom_header_that_names_another_patient_holds_the_page():
    data = text_pdf(drawn(oct_pages.spectralis_rnfl))
    stranger = Identity(patient_id="777", birth_date=dt.date(1960, 1, 2))
    contents = read_pdf(data, header=Header(stranger, None, DAY))
    assert not contents.readings and contents.unconfirmed and contents.loose.identity == Identity()
    renumbered = replace(paper.WHO, patient_id="777")
    assert read_pdf(data, header=Header(renumbered, None, DAY)).readings[0].identity == renumbered


def part_of(kind, device, texts, **options):
    return Part(
        kind=kind, device=device, values={name: Value(str(text)) for name, text in texts.items()}, **options
    )


def disc_part(eye="OD", **changes):
    hours = {
        f"hour_{hour}": um for hour, um in enumerate([90, 70, 60, 65, 95, 120, 130, 62, 50, 68, 125, 100], 1)
    }
    quadrants = {"quadrant_12": 105, "quadrant_3": 65, "quadrant_6": 115, "quadrant_9": 60}
    disc = {"rim_area_mm2": 1.28, "disc_area_mm2": 2.0, "average_cdr": 0.6}
    return part_of("rnfl", "Cirrus", {"eye": eye, "rnfl_g": 86} | hours | quadrants | disc | changes)


def test_a_left_eyes_pies_are_mirrored():
    right, left = (scans.exam(part, part.texts, DAY) for part in (disc_part(), disc_part("OS")))
    assert right.clock_hours_um.tolist() == [50, 68, 125, 100, 90, 70, 60, 65, 95, 120, 130, 62]
    assert left.clock_hours_um.tolist() == [60, 70, 90, 100, 125, 68, 50, 62, 130, 120, 95, 65]
    assert (right.quadrants_um["t"], left.quadrants_um["t"]) == (60, 65)


@pytest.mark.parametrize(
    ("changes", "doubted"),
    [
        ({}, set()),
        ({"hour_9": 60}, {"quadrant_9", "hour_8", "hour_9", "hour_10"}),
        ({"rnfl_g": 96}, {"rnfl_g", "quadrant_12", "quadrant_3", "quadrant_6", "quadrant_9"}),
        ({"rim_area_mm2": 1.78}, {"rim_area_mm2", "disc_area_mm2", "average_cdr"}),
        ({"quality": 18}, {"quality"}),
    ],
)
def test_a_scans_arithmetic_points_at_a_misread_value(changes, doubted):
    checks.check(part := disc_part(**changes))
    assert set(part.doubts) == doubted


def test_an_unclear_value_is_cleared_only_if_the_sums_rule_its_rivals_out():
    for chances, text, doubt in (
        ({"50": 0.7, "80": 0.3}, "50", False),
        ({"50": 0.7, "51": 0.3}, "50", True),
        ({"80": 0.7, "50": 0.3}, "50", True),
    ):
        part = disc_part()
        part.values["hour_9"] = Value(max(chances, key=chances.get), UNCLEAR, chances=chances)
        checks.check(part)
        assert (part.texts["hour_9"], "hour_9" in part.doubts) == (text, doubt)


def test_a_map_that_disagrees_with_the_printed_hours_gives_no_profile():
    part = disc_part()
    clockwise = [
        float(part.texts[f"hour_{hour or 12}"])
        for hour in np.rint(np.arange(256) * 12 / 256).astype(int) % 12
    ]
    for circle, kept in (
        (np.array(clockwise), True),
        (np.array(clockwise) + 4, False),
        (np.array(clockwise[::-1]), False),
    ):
        scan = scans.exam(replace(part, circle_um=circle), part.texts, DAY)
        assert (scan.profile_um is not None, scan.profile_derived) == (kept, kept)


def test_real_fields_pass_the_hill_check_and_any_threshold_off_by_4_db_fails_it(shared):
    for path in sorted((shared / "exports/opv").glob("*.dcm")):
        field = detect.read(path.read_bytes()).readings[0].exam
        db, total = (fields.point_names(field.pattern, field.eye, plot) for plot in ("db", "total"))
        texts = {"eye": field.eye, "md": field.device.md, "psd": field.device.psd} | dict(
            zip(db, field.db, strict=True)
        )
        evidence = {
            name: str(one)
            for name, one in zip(total, field.device.total_deviation_db, strict=True)
            if one == one
        }
        part = part_of("field", "HFA", texts, evidence=evidence | {"pattern": field.pattern})
        assert checks.faults(part, part.texts) == {}, path.name
        for at in np.flatnonzero(~blind_spot(GRIDS[field.pattern]))[::3]:
            assert db[at] in checks.faults(part, part.texts | {db[at]: str(field.db[at] + 4)})


def test_a_fax_is_divided_by_page():
    data = paper.tiff(*(paper.faxed(Image.new("L", (85, 110), level), 98) for level in (0, 0, 0)))
    assert pictures.page_count(redact(data, [2], keep_row_numbers=False)) == 1
    kept = redact(data, [2])
    assert [int(pictures.pixels(kept, page).mean()) for page in range(3)] == [255, 0, 255]
    with Image.open(io.BytesIO(kept)) as copy:
        copy.seek(1)
        assert copy.info["dpi"] == (204, 98)
