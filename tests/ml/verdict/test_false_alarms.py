"""Quick, seeded forms of `benchmarks.verdict_study`."""

import numpy as np
import pytest

from benchmarks import verdict_cohorts as cohorts
from benchmarks.verdict_study import look
from ml.fields.layout import XY
from ml.fields.poplr import visit_orders
from ml.training.recipes import field_change as change
from ml.training.recipes.real_eyes import read_eyes
from ml.verdict import permutation
from ml.verdict.field_change import detectors, inputs, shipped_weights
from tests.ml.verdict.eyes import changed, fields, scans, verdict, visits


def test_detectors_know_nothing_of_the_order():
    db = np.array([field.db for field in fields("fast")])[:, :52].clip(min=0)
    order = np.random.default_rng(0).permutation(len(db))
    weights = shipped_weights()
    for true, mixed in zip(
        detectors(inputs(db, XY), weights), detectors(inputs(db[order], XY), weights), strict=True
    ):
        np.testing.assert_allclose(true[order], mixed[: len(db)], atol=1e-9)


def test_exactly_one_order_in_twenty_is_significant_once_ageing_is_put_back(shared):
    eye = next(e for e in read_eyes(shared / "fields/uwhvf.csv") if len(e.years) == 5 and e.db.min() == 0)
    total = eye.db - eye.normal_db
    orders = (cohorts.eye_of(eye.years, eye.ages, total[order] + eye.normal_db) for order in visit_orders(5))
    assert sum(verdict(eye.fields).change_p < 0.05 for eye in orders) == 6


def test_improving_unevenly_never_gets_a_field_called():
    for seed in range(10):
        plain = fields("stable", seed=seed)
        learning = changed(plain, lambda i, xy: -0.4 * i * (xy[:, 1] < 0))
        assert verdict(learning).state != "progressing" or verdict(plain).state == "progressing"


def test_combined_p_is_valid():
    pairs = [(a, b) for a in range(1, 25) for b in range(1, 121)]
    p = np.array(
        [
            permutation.combine([permutation.Test(a / 24, 24), permutation.Test(b / 120, 120, 0.3)])
            for a, b in pairs
        ]
    )
    for level in (0.005, 0.02, 0.05, 0.3):
        assert np.mean(p <= level) == pytest.approx(level, rel=0.2)


def test_fast_but_normal_rnfl_ageing_is_not_called_however_long_it_is_followed():
    found = [verdict(scans=scans(seed=seed, rate=-0.85, dates=visits(30))) for seed in range(20)]
    assert sum(v.state == "progressing" for v in found) <= 1


def test_shuffled_retest_eyes_are_seldom_called_and_mostly_settle(shared):
    cohort = cohorts.respaced(read_eyes(shared / "fields/retest.csv") * 3, np.random.default_rng(0))
    eyes = [look(eye).states for eye in cohort]
    assert np.mean(["progressing" in states for states in eyes]) <= 0.07  # 5%, and this sample's error
    assert np.mean([bool({"suspect", "progressing"} & set(states)) for states in eyes]) <= 0.2
    assert np.mean([states[-1] == "no_change" for states in eyes]) >= 0.75


def test_it_finds_more_real_eyes_than_the_md_trends_135(shared):
    p = change.p_values(read_eyes(shared / "fields/uwhvf.csv"), shipped_weights())
    assert len(p) == 809 and np.sum(p < 0.05) >= 1.15 * 135


def test_real_series_are_called_forwards_but_seldom_backwards(shared):
    eyes = [eye for eye in read_eyes(shared / "fields/uwhvf.csv") if eye.held_out and len(eye.years) == 6]
    forwards = [cohorts.eye_of(eye.years, eye.ages, eye.db) for eye in eyes]
    called, backwards = (
        np.mean([verdict(eye.fields).state == "progressing" for eye in cohort])
        for cohort in (forwards, cohorts.backwards(eyes))
    )
    assert called >= 0.08 and backwards < 0.015


def test_the_real_patient_who_gets_worse_is_called(shared):
    for eye in cohorts.table(shared / "fields/one_patient.csv"):
        assert verdict(eye.fields).state == "progressing"
