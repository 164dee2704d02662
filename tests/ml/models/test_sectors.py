from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from ml.models.cards import shipped
from ml.training import metrics
from ml.training.recipes.fits.oct_sectors import age_matching

NAME = "oct-sectors"


@pytest.mark.parametrize("without", [{}, {"rim_width_um": {}}, {"sectors_um": {}}])
def test_thin_scores_high_with_either_measurement(score, scan, without):
    assert score(NAME, scan(0, **without)).probability < 0.5
    assert score(NAME, scan(-3, **without)).probability > 0.85


def test_thinning_never_lowers_the_score():
    assert all((beta[:-1] <= 0).all() for beta in shipped(NAME).tensors.values())


def test_the_explanation_adds_up_to_the_score(score, explain, scan):
    terms = explain(NAME, scan(-1.5))
    assert terms["z"] == pytest.approx(np.full((2, 7), -1.5))
    total = terms["log_odds"].sum() + shipped(NAME).tensors["both"][-1]
    assert expit(total) == pytest.approx(score(NAME, scan(-1.5)).probability)


def test_a_days_separate_exports_are_read_together(score, scan):
    parts = scan(-1, sectors_um={}, circle_mm=None), scan(-1, rim_width_um={}, disc={})
    outer = scan(-4, rim_width_um={}, circle_mm=4.7)
    assert score(NAME, outer, *parts, scan(-5, excluded="blink")) == score(NAME, scan(-1))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"device": "Cirrus"}, "Cirrus"),
        ({"age": None}, "age is unknown"),
        ({"unusable": "Quality is 9."}, "Quality is 9."),
        ({"circle_mm": 4.1, "rim_width_um": {}}, "4.1 mm"),
        ({"sectors_um": {"g": 90}, "rim_width_um": {}}, "all six sectors"),
    ],
)
def test_cannot_tell(score, scan, changes, reason):
    found = score(NAME, scan(**changes))
    assert found.probability is None and reason in found.reason


def test_cautions(score, scan):
    assert score(NAME, scan(), axial_length_mm=26, refraction_d=-6).cautions == ()
    assert "26 mm" in score(NAME, scan(), axial_length_mm=26.5).cautions[0]
    assert "-6 D" in score(NAME, scan(refraction_d=-7)).cautions[0]
    assert "age 12" in score(NAME, replace(scan(), age=12)).cautions[0]


def test_matching_leaves_age_nothing_to_tell():
    rng = np.random.default_rng(0)
    targets = (rng.random(3000) < 0.25).astype(int)
    ages = rng.normal(48 + 19 * targets, 14)
    assert metrics.auc(targets, ages) > 0.8
    assert metrics.curve_of(targets, ages)(age_matching(ages, targets)).auc() == pytest.approx(0.5, abs=0.02)


def test_beats_plain_regression_on_real_eyes_as_its_card_says(shared):
    from ml.training.recipes.oct_sectors import read_table, study

    _, card = study(read_table(shared / "oct" / "spectralis_sectors_labelled.csv"))
    figures = card.results
    assert [f.value for f in figures] == pytest.approx(
        [f.value for f in shipped(NAME).card.results], abs=0.006
    )
    assert figures[0].value > max(0.88, *(rival.value for rival in figures[1:4]))
