"""What the verdict says beside its state: the reading, the chances and the recent rate."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks import chances_study
from benchmarks.verdict_cohorts import table
from ml.verdict import chances
from ml.verdict.chances import MdSeries
from ml.verdict.results import Verdict
from tests.ml.verdict.eyes import changed, fields, scans, verdict, visits

YEARS = np.arange(8) / 2
WOBBLE = np.array([0.5, -0.5, -0.5, 0.5, 0.5, -0.5, -0.5, 0.5])  # it has no slope


def test_without_a_prior_the_chances_are_those_of_the_t_distribution(monkeypatch):
    monkeypatch.setattr(chances, "rate_prior", lambda level, prior: np.gradient(chances.RATES_DB))
    monkeypatch.setattr(chances, "scatter_prior", lambda level, prior: (0.0, 0.0))
    md = -0.7 * YEARS + WOBBLE
    line = stats.linregress(YEARS, md)
    expected = stats.t.cdf([-0.5, -1], 6, line.slope, line.stderr)
    assert MdSeries(YEARS, md).chances(0.5, 1) == pytest.approx(expected, abs=0.002)


def test_the_chances_rise_with_the_slope_and_clear_data_overrule_the_prior():
    found = np.array(
        [MdSeries(YEARS, WOBBLE - rate * (YEARS - 1.75)).chances(0.5, 1) for rate in (0, 1, 2, 20)]
    )
    assert (np.diff(found, axis=0) >= 0).all() and (found[:, 0] >= found[:, 1]).all()
    assert found[0, 0] < 0.02 and found[2, 0] > 0.95 and found[3, 1] > 0.99


def test_the_chances_come_true_with_real_noise(shared):
    noises = chances_study.long_term_noise(shared / "fields")
    said, true = chances_study.trial(noises, chances_study.fitted_rates, 3000)
    for given, came_true in chances_study.by_band(said[:, 0], true[:, 0]):
        assert came_true == pytest.approx(given, abs=0.1)


def test_the_chances_in_words():
    found = Verdict(state="suspect", basis="tested", why="", chance_half_db=0.996, chance_one_db=0.624)
    assert found.chances_text.endswith("over 0.5 dB a year: over 95%; over 1 dB a year: about 60%.")
    assert found.label == found.reading_label == "Possibly worsening"


@pytest.mark.parametrize(
    "eye",
    [
        lambda: verdict(fields("stable", 2)),
        lambda: verdict(scans=scans()),
        lambda: verdict(fields("sudden_drop")),
        lambda: verdict(changed(fields("healthy"), lambda i, xy: 50)),
    ],
)
def test_no_chances_where_md_has_no_trend_to_judge(eye):
    assert (eye().chance_half_db, eye().chance_one_db, eye().chances_text) == (None, None, "")


@pytest.mark.parametrize(
    ("reading", "tests"),
    [
        ("too_few_tests", lambda: ()),
        ("too_few_tests", lambda: fields("healthy", 3)),
        ("too_few_tests", lambda: fields("healthy", dates=visits(10, days=7))),
        ("probably_stable", lambda: fields("healthy", dates=visits(4, days=730))),
        ("too_noisy", lambda: changed(fields("stable", 8), lambda i, xy: 2 + 4 * WOBBLE[i])),
        ("at_floor", lambda: changed(fields("healthy"), lambda i, xy: 50)),
        (
            "probably_worsening",
            lambda: changed(fields("stable", dates=visits(4, 365)), lambda i, xy: 2.5 * i),
        ),
        ("stable", lambda: fields("healthy")),
        ("worsening", lambda: fields("fast")),
    ],
)
def test_the_readings_tell_the_reasons_apart(reading, tests):
    assert verdict(tests()).reading == reading


def test_loss_that_speeds_up_shows_its_recent_rate():
    found = verdict(changed(fields("healthy", 16), lambda i, xy: max(i - 10, 0)))
    assert found.recent_rate.low < -2 < found.recent_rate.high and found.rate.per_year > -1
    assert found.recent_rate.start in visits(16)[9:12] and found.chance_one_db > 0.8
    assert found.state == "progressing" and any("speeding up" in note for note in found.qualifiers)


def test_steady_or_slowing_loss_has_no_recent_rate():
    years = np.arange(16) / 2
    for md in (-2 * years, -2 * np.minimum(years, 4), 2 * np.minimum(years, 4)):
        assert MdSeries(years, md + np.tile(WOBBLE, 2)).speeds_up_from() is None


def test_a_slow_but_large_fall_is_not_no_change():
    tests = changed(fields("healthy", dates=visits(8, days=730)), lambda i, xy: 0.6 * i)
    assert verdict(tests).reading not in ("stable", "probably_stable")


def test_a_fall_in_two_steps_is_suspect_and_gets_no_calm_chances():
    found = verdict(changed(fields("healthy", 3), lambda i, xy: 4 * i))
    assert found.state == "suspect" and (found.chance_half_db or 1) >= 0.5


def test_a_quiet_field_does_not_vouch_for_a_thinning_layer():
    found = [
        verdict(fields("healthy", seed=seed), scans(seed=seed, sector_rate=-3, noise=3.5))
        for seed in range(20)
    ]
    assert sum(v.state == "no_change" for v in found) <= 4
    assert "cannot rule out a slow one" in verdict(fields("healthy"), scans()).why


def test_real_eyes_that_once_read_badly(shared, tmp_path):
    header, *rows = (shared / "fields/uwhvf.csv").read_text().splitlines()
    wanted = ("159,OD", "2597,OS", "3110,OS", "3619,OS")
    (tmp_path / "eyes.csv").write_text("\n".join([header, *(row for row in rows if row.startswith(wanted))]))
    slow, late, stepped, fast = (verdict(eye.fields) for eye in table(tmp_path / "eyes.csv"))
    assert late.state == stepped.state == "progressing" and late.recent_rate.per_year < -2
    assert fast.reading == "probably_worsening" and fast.chance_half_db > 0.8 and fast.chance_one_db > 0.6
    assert slow.state in ("suspect", "progressing") and slow.chance_one_db < 0.05


def test_a_stored_verdict_without_a_reading_shows_its_state():
    assert replace(verdict(fields("healthy", 3)), reading="").reading_label == "Too early to tell"
