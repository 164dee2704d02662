import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from clinic.charts.outlook import outlook_svg
from ml.prognosis.results import Course, EyePrognosis, Outlook

AGES = np.arange(60.0, 86)


def course(db_a_year):
    md = -2 + db_a_year * (AGES - 60)
    return Course(ages=AGES, md_db=md, low_db=md - 3, high_db=md + 3)


EYE = EyePrognosis(
    side="OS",
    outlook=Outlook(chance=0.8, usual_chance=0.1, years=25, lifetime=True, own_rate=True),
    past_ages=np.array([55.0, 60]),
    past_md_db=np.array([0.0, -2]),
    usual=course(-0.1),
    own=course(-2),
)


def drawn(eye):
    return ElementTree.fromstring(outlook_svg(eye, 85, (54, 86)))


def points(line):
    return np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", line.get("d")), float)


def test_the_own_rate_meets_severe_loss_where_it_should_and_is_dashed_beyond_the_years_checked():
    chart = drawn(EYE)
    checked, beyond = chart.findall("*[@class='own']")
    [(_, severe)], [(life, _)] = (points(chart.find(f"*[@class='{name}']")) for name in ("severe", "life"))
    assert points(checked)[-1, 1] == pytest.approx(severe)  # −22 dB after ten years
    assert points(beyond)[-1, 0] == life
    assert beyond.get("stroke-dasharray") and not checked.get("stroke-dasharray")
    assert "left eye" in chart.get("aria-label")


def test_the_scale_is_the_same_for_every_eye():
    deep = drawn(replace(EYE, past_md_db=np.array([-25.0, -2]), own=None))
    assert deep.findall("{*}circle")[1].attrib == drawn(EYE).findall("{*}circle")[1].attrib
    assert deep.find("*[@class='own']") is None


def test_an_eye_without_a_course_has_no_chart():
    assert outlook_svg(EyePrognosis(side="OD", outlook=Outlook(withheld="blind")), 85, (54, 86)) == ""
