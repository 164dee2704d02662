import io
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from clinic.charts import field_maps
from clinic.charts.greyscale import greyscale_png
from ml.fields.grids import GRIDS, blind_spot

XY = GRIDS["24-2"]
UPPER_NASAL_LOSS = np.where((XY[:, 0] < 0) & (XY[:, 1] > 0), -2.0, 30)


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}" + tag))


@pytest.mark.parametrize(("eye", "nasal", "temporal"), [("OD", 40, 80), ("OS", 80, 40)])
def test_the_greyscale_is_as_the_patient_sees_it(eye, nasal, temporal):
    image = Image.open(io.BytesIO(greyscale_png(XY, UPPER_NASAL_LOSS, eye))).convert("LA")
    assert image.getpixel((nasal, 40)) == (0, 255)
    assert image.getpixel((temporal, 40)) == image.getpixel((nasal, 80)) == (214, 255)
    assert image.getpixel((0, 0))[1] == 0


@pytest.mark.parametrize(("eye", "side"), [("OD", -1), ("OS", 1)])
def test_numbers_and_symbols_are_as_the_patient_sees_them(eye, side):
    unseen = [
        t for t in elements(field_maps.thresholds_svg(XY, UPPER_NASAL_LOSS, eye), "text") if t.text == "<0"
    ]
    assert len(unseen) == 14
    assert all(side * float(text.get("x")) > 0 > float(text.get("y")) for text in unseen)
    levels = np.where((XY == (-27, 3)).all(axis=1), 0.005, 1)
    paths = {
        path.get("data-p"): path.get("d")
        for path in elements(field_maps.probability_svg(XY, levels, eye), "path")
    }
    assert paths["0.005"].startswith(f"M{90 * side} -10m") and paths["1"].count("M") == 53


def test_a_missing_value_is_blank_not_normal():
    missing = np.full(54, np.nan)
    assert not elements(field_maps.deviation_svg(XY, missing, "OD"), "text")
    assert "data-p" not in field_maps.probability_svg(XY, missing, "OD")


def test_a_label_stays_text():
    label = '"><script>'
    svg = ElementTree.fromstring(field_maps.deviation_svg(XY, UPPER_NASAL_LOSS, "OD", label))
    assert svg.get("aria-label") == f"{label}, right eye"


def test_an_untested_blind_spot_is_no_island_of_sight():
    db = np.where(blind_spot(XY), np.nan, 0.0)
    assert greyscale_png(XY, db, "OD") == greyscale_png(XY, np.zeros(54), "OD")
