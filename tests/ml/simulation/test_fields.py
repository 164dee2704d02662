from dataclasses import replace

import numpy as np
import pytest

from ml.exams import EyeRecord
from ml.fields.analysis import analyse_fields
from ml.fields.grids import GRIDS
from ml.simulation.fields import COURSES, simulate_fields, true_loss_db

XY = GRIDS["24-2"]


@pytest.mark.parametrize(
    ("course", "low", "high"),
    [("healthy", -0.1, 0.1), ("stable", -0.1, 0.1), ("slow", -0.5, -0.2), ("fast", -1.6, -1.0)],
)
def test_courses_have_their_rates(dates, course, low, high):
    eyes = [simulate_fields(course, eye="OD", dates=dates, age=60, seed=seed) for seed in range(10)]
    assert low < np.mean([analyse_fields(EyeRecord(fields=eye)).main.md_trend.slope for eye in eyes]) < high


@pytest.mark.parametrize("pattern", GRIDS)
def test_a_seed_gives_the_same_whole_decibels_however_long_the_series(dates, pattern):
    short, long = (
        np.array([f.db for f in simulate_fields("fast", eye="OS", dates=d, age=60, seed=3, pattern=pattern)])
        for d in (dates[:4], dates)
    )
    assert (short == long[:4]).all() and (long % 1 == 0).all()


def test_an_inferior_bundle_damages_only_the_upper_field(dates):
    loss = true_loss_db(COURSES["stable"], "OD", XY, dates)[0]
    assert loss[XY[:, 1] > 0].max() > 10 and loss[XY[:, 1] < 0].max() < 1


def test_a_left_hemianopia_is_nasal_in_the_right_eye_and_temporal_in_the_left(dates):
    for eye, struck in (("OD", XY[:, 0] < 0), ("OS", XY[:, 0] > 0)):
        before, after = true_loss_db(COURSES["hemianopic"], eye, XY, dates)[-2:]
        assert not before.any() and ((after > 0) == struck).all()


def test_treatment_slows_the_loss(dates):
    steps = np.diff(true_loss_db(replace(COURSES["fast"], slows_on=dates[5]), "OD", XY, dates).mean(axis=1))
    assert steps[5:] == pytest.approx(0.1 * steps[0])
