import datetime as dt
from dataclasses import replace

import numpy as np

from ml.fields.retest import change_limit_db
from ml.simulation.fields import Course
from ml.training.recipes import field_change as change
from ml.training.recipes import retest
from ml.training.recipes.real_eyes import read_eyes
from ml.verdict.outlook import outlook
from tests.ml.verdict.eyes import analysis, changed, fields, scans

YEAR = dt.timedelta(365)


def test_the_fits_still_run_and_the_retest_limits_are_current(shared, monkeypatch):
    table = retest.fit(read_eyes(shared / "fields/retest.csv"))
    np.testing.assert_allclose(
        change_limit_db(table["baseline_deviation_db"]), table["change_limit_db"], atol=0.1
    )
    eyes = read_eyes(shared / "fields/uwhvf.csv")[:40]
    for module, name in (
        (change, "SIMULATED_EYES"),
        (change, "STEPS"),
    ):
        monkeypatch.setattr(module, name, 3)
    assert 0 < change.p_values(eyes, change.fit(eyes)).min() < 0.2


def test_there_is_no_forecast_without_a_24_2():
    assert analysis(fields("stable", pattern="10-2")).forecast is None


def losing(rate, depth=6.0):
    return analysis(fields(Course(diffuse_db=depth, diffuse_rate_db=rate)))


def test_the_outlook_brackets_the_truth():
    found = outlook(losing(1), losing(1))  # MD is -10.5 dB by now: 11.5 years to go
    assert found.soonest_years < 11.5 < found.latest_years and "extrapolation" in found.text


def test_the_outlook_follows_the_eye_that_lasts_longer():
    found = outlook(losing(2, depth=0), losing(0, depth=12))
    assert found.better_eye == "OD" and found.likely_years is None


def test_a_blind_fellow_eye_leaves_the_outlook_to_the_other():
    blind = analysis(changed(fields("healthy", 1), lambda i, xy: 50))
    assert outlook(blind, losing(1)).likely_years == outlook(None, losing(1)).likely_years
    assert outlook(None, losing(1)).one_eye and "already" in outlook(blind, blind).text


def test_the_outlook_is_withheld_rather_than_guessed():
    for other in (analysis(fields("healthy", 2)), analysis(other_disease="Stroke")):
        found = outlook(losing(1), other)
        assert found.withheld and found.soonest_years is None
    assert outlook(None, None).withheld and outlook(analysis(scans=scans()), None).withheld


def test_the_next_test_is_sooner_the_more_is_at_stake():
    def days(result):
        return (result.next_test.date - result.verdict.newest).days

    central = analysis(changed(fields("healthy"), lambda i, xy: 25 * (xy == (-3, 3)).all(axis=1)))
    assert days(analysis(fields("fast"))) < days(central) < days(analysis(fields("healthy"))) <= 366
    assert analysis().next_test is None


def test_an_eye_without_a_usable_test_is_still_recalled():
    tests, operation = fields("fast"), dt.date(2012, 1, 1)
    assert analysis(tests, baselines=(operation,)).next_test.date == dt.date(2012, 4, 1)
    unusable = analysis([replace(field, false_positives=0.5) for field in tests])
    assert (unusable.next_test.date - tests[-1].date).days == 30
