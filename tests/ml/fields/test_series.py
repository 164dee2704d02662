import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

from ml.exams import EyeRecord, Printed
from ml.fields.analysis import analyse_field, analyse_fields
from ml.fields.grids import GRIDS
from ml.fields.series import positions, split_series
from ml.simulation.fields import simulate_fields

NO_POINTS = {"db": np.empty(0), "xy": np.empty((0, 2)), "transcribed": True}


def analyse(fields, **record):
    return analyse_fields(EyeRecord(fields=tuple(fields), **record))


def with_point(value):
    return np.r_[value, np.full(53, 25.0)]


@pytest.mark.parametrize(
    ("changes", "reason", "has_maps"),
    [
        ({"false_positives": 0.21}, "False positives 21%, above 20%", True),
        ({"excluded": "Lens rim"}, "Excluded by a clinician: Lens rim", True),
        ({"white_on_white": False}, "Not white on white", False),
        ({"stimulus": "I"}, "Stimulus size I is not analysed", False),
        ({"pattern": "60-4"}, "The 60-4 pattern is not analysed", False),
        ({"age": -5}, "Age -5 is impossible", False),
        ({"db": with_point(99)}, "99 dB is impossible", False),
        ({"db": with_point(np.nan)}, "A point is missing", False),
        ({"db": np.full(54, np.nan)}, "A point is missing", False),
        (NO_POINTS, "Neither points nor indices", False),
    ],
)
def test_a_test_left_out_keeps_its_reason_and_changes_nothing(field, changes, reason, has_maps):
    good = [field(year, -year) for year in range(5)]
    analysis = analyse([field(2.5, -20, **changes), *good])
    assert analysis.fields[0].left_out == reason
    assert (analysis.fields[0].agis is not None) == has_maps
    assert analysis.main.methods == analyse(good).main.methods


def test_twenty_per_cent_false_positives_and_any_fixation_losses_stay_in(field):
    assert not analyse([field(false_positives=0.2, fixation_losses=0.9)]).fields[0].left_out


def test_a_day_gives_its_last_reliable_field(field):
    day = [
        field(key=1, time=dt.time(9)),
        field(key=3, time=dt.time(11), false_positives=0.4),
        field(key=2, time=dt.time(10)),
        field(key=4, time=dt.time(12), device=Printed(md=-1), **NO_POINTS),
    ]
    analysis = analyse(day)
    assert analysis.main.keys == (2,)
    assert "same day" in analysis.by_key[1].left_out and analysis.by_key[1].md is not None


def test_a_missing_age_comes_from_another_visit_or_is_reported(field):
    assert analyse([field(0), field(10, age=None)]).fields[1].age == pytest.approx(70, abs=0.01)
    assert "No age" in analyse([field(age=None)]).fields[0].left_out


@pytest.mark.parametrize("pattern", ["30-2", "24-2C"])
def test_larger_grids_join_the_24_2_series(field, pattern):
    plain = field(1, np.linspace(-9, 0, 52))
    db = np.zeros(len(GRIDS[pattern]))
    db[positions(GRIDS[pattern], plain.xy)] = plain.db
    analysis = analyse([field(0), replace(plain, pattern=pattern, xy=GRIDS[pattern], db=db)])
    assert len(analysis.series) == 1
    assert analysis.fields[1].total_deviation_db == pytest.approx(np.linspace(-9, 0, 52))


def test_other_kinds_form_their_own_series_with_three_methods(dates):
    fields = simulate_fields("fast", eye="OD", dates=dates, age=60, seed=0)
    analysis = analyse(
        [
            *fields,
            *simulate_fields("fast", eye="OD", dates=dates, age=60, seed=0, pattern="10-2"),
            *(replace(field, stimulus="V") for field in fields),
            *(replace(field, strategy="Full Threshold") for field in fields),
        ]
    )
    others = {series.kind.label: series for series in analysis.series[1:]}
    assert set(others) == {"10-2 SITA", "24-2 SITA, size V", "24-2 Full Threshold"}
    for series in others.values():
        assert (series.summary, series.vote) == ("3 of 3 methods show worsening", None)
    assert others["24-2 SITA, size V"].md_trend.label == "Mean sensitivity"
    assert analysis.fields[20].md is None and analysis.fields[10].total_deviation_p.shape == (68,)


def test_octopus_uses_its_own_normals_on_the_points_that_its_tests_share(field):
    random = np.random.default_rng(0)
    xy = random.uniform(-26, 26, (73, 2)).round(1)

    def octopus(year):
        tested = random.permutation(73 if year % 2 else 59)
        normal = 24 + tested / 20
        db = normal - year + random.normal(0, 0.1, len(tested))
        return field(
            year, scale="octopus", pattern="G", xy=xy[tested], db=db, device=Printed(normal_db=normal)
        )

    analysis = analyse([field(0), *map(octopus, range(5))])
    series = analysis.series[1]
    assert (series.kind.label, len(series.xy), series.worsening_count) == ("Octopus G", 59, 3)
    assert series.md_trend.slope == pytest.approx(-1, abs=0.02)
    assert len(analysis.fields[2].xy) == 73 and analysis.fields[2].total_deviation_p is None


def test_a_baseline_starts_a_period_on_its_day(field):
    fields = [field(year, key=year) for year in range(5)]
    now, before = analyse(fields, baselines=(fields[3].date,)).series
    assert (now.keys, now.current, now.baseline) == ((3, 4), True, fields[3].date)
    assert (before.keys, before.current) == ((0, 1, 2), False)
    assert analyse(fields, baselines=(dt.date(2020, 1, 1),)).main is None


def test_a_change_of_sita_strategy_is_marked(field):
    strategies = ["SITA Standard", "SITA", "SITA Standard", "SITA Faster", "SITA Faster"]
    assert analyse(field(i, strategy=name) for i, name in enumerate(strategies)).main.strategy_changes == (3,)


def test_two_codes_for_not_seen_make_no_slope(field):
    fields = [field(year, age=60, db=np.full(54, 28.0)) for year in range(6)]
    for year, each in enumerate(fields):
        each.db[:20] = 0 if year < 3 else -2
    analysis = analyse(fields)
    assert np.ptp(analysis.main.md_trend.values) < 1e-9
    assert analysis.fields[5].md == analyse_field(fields[5]).md  # by itself, a field is as the device has it


def test_a_later_field_cannot_change_an_earlier_floor(field):
    fields = [field(year) for year in range(3)]
    for each, code in zip(fields, (-2, -2, 0), strict=True):
        each.db[:20] = code
    series = split_series(EyeRecord(fields=tuple(fields))).series[0]
    assert (series.floor_db, series.first(2).floor_db) == (0, -2)


@pytest.mark.parametrize("printed", [None, Printed(md=-3.0)])
@pytest.mark.parametrize("slope", [0, -1])
def test_an_offset_between_typed_values_and_ours_is_no_slope(field, printed, slope):
    typed = [field(y, device=Printed(md=-3 + slope * y, vfi=95), **NO_POINTS) for y in range(3)]
    full = [field(y, -4.4 + slope * y, device=printed and Printed(md=-3 + slope * y)) for y in range(3, 6)]
    series = analyse([*typed, *full]).main
    assert series.md_trend.slope == pytest.approx(slope, abs=0.01)
    assert series.md_trend.by_device == (True,) * 3 + (bool(printed),) * 3
    assert series.methods[0].worsening is bool(slope) and series.vote is None


def test_typed_indices_alone_give_trends(field):
    series = analyse(field(y, device=Printed(md=-y, vfi=99 - 3 * y), **NO_POINTS) for y in range(5)).main
    assert (series.md_trend.slope, series.vfi_trend.slope) == pytest.approx((-1, -3), abs=0.01)
    assert series.summary == "2 of 6 methods show worsening (4 cannot tell)"
