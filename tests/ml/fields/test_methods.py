import numpy as np
import pytest
from scipy import stats

from ml import codec
from ml.exams import EyeRecord
from ml.fields import agis, cigts
from ml.fields.analysis import FieldAnalysis, analyse_fields
from ml.fields.layout import points
from ml.fields.poplr import poplr_p, visit_orders
from ml.simulation.fields import simulate_fields


def main_series(fields):
    return analyse_fields(EyeRecord(fields=tuple(fields))).main


def plain_poplr(years, deviations):
    """As the paper words it."""
    orders, count = visit_orders(len(years)), len(years)
    r = stats.zscore(years)[orders] @ stats.zscore(deviations) / count
    p = stats.t.cdf(r * np.sqrt((count - 2) / (1 - r**2)), count - 2).clip(1e-6, 1 - 1e-6)
    s = -(np.log(p) * (p <= np.maximum(0.05, p.min(axis=1, keepdims=True)))).sum(axis=1)
    return np.mean(s >= s[0] - 1e-9)


@pytest.mark.parametrize("count", [5, 6, 7, 8, 12, 40])
@pytest.mark.parametrize("slope", [1, 0, -0.05])
def test_fast_poplr_equals_the_plain_one(count, slope):
    random = np.random.default_rng(count)
    years = np.sort(random.uniform(0, 8, count))
    deviations = random.normal(0, 2, (count, 52)) + random.normal(0, 0.5, (count, 1)) + slope * years[:, None]
    assert poplr_p(years, deviations) == plain_poplr(years, deviations)


def test_poplr_counts_the_observed_order_so_is_never_zero():
    for count, orders in ((5, 120), (10, 5000)):
        years = np.arange(count, dtype=float)
        deviations = -3 * years[:, None] + np.random.default_rng(0).normal(0, 0.3, (count, 52))
        assert poplr_p(years, deviations) == 1 / orders
        assert len(np.unique(visit_orders(count), axis=0)) == orders


def test_poplr_refuses_a_missing_point():
    deviations = np.random.default_rng(0).normal(size=(5, 52))
    deviations[2, 7] = np.nan
    with pytest.raises(ValueError, match="every point"):
        poplr_p(np.arange(5.0), deviations)


def test_trends_equal_scipys(dates):
    series = main_series(simulate_fields("slow", eye="OD", dates=dates, age=60, seed=1))
    years = np.array([(date - dates[0]).days / 365.25 for date in dates])
    for trend in (series.md_trend, series.vfi_trend):
        line = stats.linregress(years, trend.values)
        assert (trend.slope, trend.p) == pytest.approx((line.slope, line.pvalue))
        assert trend.high - trend.slope == pytest.approx(stats.t.ppf(0.975, 8) * line.stderr)
        assert trend.fitted == pytest.approx(line.intercept + line.slope * years)
        assert trend.margin[0] == pytest.approx(stats.t.ppf(0.975, 8) * line.intercept_stderr)


def test_the_order_of_rows_does_not_matter(dates):
    fields = simulate_fields("fast", eye="OD", dates=dates, age=60, seed=1)
    shuffled = main_series(fields[i] for i in np.random.default_rng(0).permutation(10))
    assert shuffled.vote == "progressing"
    assert codec.encode(shuffled) == codec.encode(main_series(fields))


def test_time_is_years_not_visit_numbers(field):
    series = main_series(field(year, -year) for year in (0, 0.25, 0.5, 4, 12))
    assert series.md_trend.slope == pytest.approx(-1, abs=1e-3)


def test_an_unchanging_eye_shows_nothing(field):
    series = main_series(field(year, -1.3) for year in range(6))
    assert (series.worsening_count, series.poplr_p) == (0, 1)
    assert series.md_trend.p > 0.99


def test_a_point_stuck_at_zero_is_at_the_floor_not_improving(field):
    fields = [field(year) for year in range(6)]
    for each in fields:
        each.db[0] = 0
    slopes = main_series(fields).slopes
    assert (slopes.at_floor[0], slopes.slope_db[0], slopes.p[0]) == (True, 0, 1)
    assert slopes.at_floor.sum() == 1


@pytest.mark.parametrize(("losing", "worsening"), [((5, 6), False), ((5, 6, 40), True)])
def test_plr_needs_three_points(field, losing, worsening):
    series = main_series(field(year, -1.2 * year * points(*losing)) for year in range(6))
    assert (series.plr_points, series.methods[4].worsening) == (len(losing), worsening)


@pytest.mark.parametrize(
    ("method", "scores", "worsening"),
    [
        (agis, [3, 3, 7, 7, 8], True),
        (agis, [3, 7, 7, 7, 6], False),
        (agis, [3, 0, 7, 7, 8], False),
        (cigts, [2, 4, 6, 6, 6], True),
        (cigts, [2, 4, 6, 5.9, 6], False),
    ],
)
def test_confirmed_change(method, scores, worsening):
    assert method.progression(scores).worsening is worsening


def test_four_fields_give_a_rate_but_no_answers(field):
    series = main_series(field(year, -2 * year) for year in range(4))
    assert series.md_trend.slope == pytest.approx(-2, abs=0.01)
    assert series.vote is None and {method.worsening for method in series.methods} == {None}
    assert "Too few" in series.summary


@pytest.mark.parametrize(
    ("md", "expected"),
    [
        ([-2, -12], (1, False)),
        ([-2, -2, -12, -11], (2, True)),
        ([-2, -2, -12, -3], None),  # one bad day
        ([-9, -9, -2, -9], None),  # one flattering test
        ([-2, -5, -8, -11], None),  # fast, but the methods' business
    ],
)
def test_sudden_drop(field, md, expected):
    drop = main_series(field(year, value, key=year) for year, value in enumerate(md)).sudden_drop
    assert (drop and (drop.key, drop.confirmed)) == expected


def test_the_analysis_survives_storage(dates):
    analysis = analyse_fields(
        EyeRecord(fields=simulate_fields("fast", eye="OS", dates=dates, age=60.0, seed=2))
    )
    stored = codec.decode(codec.encode(analysis), FieldAnalysis)
    assert stored.main.methods == analysis.main.methods
    assert codec.encode(stored) == codec.encode(analysis)
