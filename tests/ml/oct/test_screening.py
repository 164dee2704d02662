"""The three models against values worked out from the paper's equations, without the module's tables."""

import datetime as dt
from dataclasses import replace
from math import exp, log

import numpy as np
import pytest

from ml.exams import MaculaScan, RnflScan
from ml.oct import screening
from ml.oct.screening_eyes import GAPS, NO_DISC, NO_GRIDS, NO_SIDE, screen, visits
from ml.oct.screening_terms import reference_y, shares, terms
from ml.simulation.topcon import simulate_capture

DAY = {"eye": "OD", "date": dt.date(2020, 6, 5), "age": 55, "device": "Topcon", "quality": 50}
#        T   TS  ST   S    SN   NS  N   NI  IN  I    IT   TI
HOURS = [70, 85, 130, 120, 110, 80, 60, 70, 90, 110, 100, 75]


def quadrants(sn, st, inferior_nasal, it):
    return np.kron([[sn, st], [inferior_nasal, it]], np.ones((5, 5)))


RNFL, GCIPL = quadrants(50, 24, 46, 20), quadrants(68, 65, 66, 59)
DISC = RnflScan(**DAY, clock_hours_um=np.array(HOURS, dtype=float))
MACULA = MaculaScan(**DAY, grids_um={"RNFL": RNFL, "GCL+": GCIPL, "GCL++": RNFL + GCIPL})


def result(*exams):
    [found] = screen(visits(exams))
    return found


def with_grids(change):
    return replace(
        MACULA, grids_um={name: change(name, grid.copy()) for name, grid in MACULA.grids_um.items()}
    )


def test_the_three_models_worked_by_hand():
    # Lower peak 110, qS 120, qIt 105, qIn 100. GCC is 118, 89, 112 and 79 by quadrant, and 99.5 overall.
    y1 = 14.4305 - 4.444 - 3.636 - 3.192 - 2.71 - 8.4016 + 1.1427 * log(7) + 0.6971 * log(8) + 6.7424
    y2 = 12.6694 - 3.619 - 4.128 - 3.339 - 3.98 + 1.1646 * log(7) + 0.712 * log(34)
    y3 = 12.5935 - 7.26 - 2.96 - 2.87555 + 0.9845 * log(4) + 0.5671 * log(7) + 0.6613 * log(34)
    found = result(DISC, MACULA)
    np.testing.assert_allclose(screening.logits(found.values[None])[0], [y1, y2, y3], atol=1e-9)
    assert found.scores == tuple(round(100 * exp(y) / (1 + exp(y))) for y in (y1, y2, y3)) == (92, 92, 99)
    assert (found.band, found.approximate, found.cautions) == ("high", True, ())


def test_bands_begin_at_50_and_90():
    assert [screening.band(score) for score in (0, 49, 50, 89, 90, 100)] == [
        "low",
        "low",
        "middle",
        "middle",
        "high",
        "high",
    ]
    assert screening.scores(np.array([-800, log(0.894 / 0.106), log(0.896 / 0.104), 800])).tolist() == [
        0,
        89,
        90,
        100,
    ]


def test_the_peak_comes_from_the_finest_profile():
    profile = np.full(36, 80.0)
    profile[[7, 28]] = 170, 150
    found = result(DISC, replace(DISC, profile_um=profile), MACULA)
    assert (found.values[0], found.approximate) == (150, False)
    assert terms(found)[0].hours == (9,)


def test_each_mask_leaves_out_its_own_cells():
    def scores_with(row, column):
        def raised(name, grid):
            grid[row, column] += 0 if name == "RNFL" else 90
            return grid

        return screening.logits(result(DISC, with_grids(raised)).values[None])[0]

    plain = screening.logits(result(DISC, MACULA).values[None])[0]
    assert np.isclose(scores_with(9, 9), plain).tolist() == [False, True, False]
    # Model 3's whole-grid mean still counts the centre.
    assert scores_with(5, 5)[2] - plain[2] == pytest.approx(-0.0289 * 0.9)


def test_the_score_is_the_same_whichever_way_the_columns_run():
    assert result(DISC, with_grids(lambda _, grid: grid[:, ::-1])).scores == (92, 92, 99)


@pytest.mark.parametrize("absent", ["RNFL", "GCL+", "GCL++"])
def test_any_two_layers_do_even_in_separate_files(absent):
    parts = [
        replace(MACULA, grids_um={name: grid}) for name, grid in MACULA.grids_um.items() if name != absent
    ]
    assert result(DISC, *parts).scores == (92, 92, 99)


@pytest.mark.parametrize(
    ("exams", "reason"),
    [
        ((DISC, with_grids(lambda name, grid: grid * 0 + 30 if name == "RNFL" else grid)), NO_SIDE),
        ((DISC, with_grids(lambda _, grid: np.where(np.eye(10), np.nan, grid))), GAPS),
        ((replace(DISC, clock_hours_um=np.full(12, np.nan)), MACULA), GAPS),
        ((DISC,), NO_GRIDS),
        ((replace(DISC, device="Cirrus"), MACULA), NO_DISC),
        ((replace(DISC, unusable="Poor."), MACULA), "Poor."),
        ((DISC, replace(MACULA, excluded="blink")), "The scan was left out: blink"),
    ],
)
def test_cannot_tell_is_never_a_low_score(exams, reason):
    found = result(*exams)
    assert (found.scores, found.band, found.reason) == ((None, None, None), None, reason)


def test_myopia_and_age_are_cautioned():
    assert len(result(replace(DISC, axial_length_mm=26.5, refraction_d=-7, age=80), MACULA).cautions) == 3


@pytest.mark.parametrize("model", [1, 2, 3])
def test_the_terms_and_their_shares_add_up_to_the_score(model):
    found = result(DISC, MACULA)
    y, parts = screening.logits(found.values[None])[0, model - 1], terms(found, model)
    hours, cells = shares(parts)
    assert screening.MODELS[model - 1][0] + sum(term.product for term in parts) == pytest.approx(y)
    assert reference_y(model) + hours.sum() + cells.sum() == pytest.approx(y)


def test_many_eyes_at_once_keep_their_order():
    damages = [0, 0.8, 0, 0.9]
    days = [
        visits(simulate_capture(eye="OS", date=DAY["date"], age=55, seed=1, damage=d))[0] for d in damages
    ]
    days.insert(2, visits([DISC])[0])
    assert [found.band for found in screen(days)] == ["low", "high", None, "low", "high"]
