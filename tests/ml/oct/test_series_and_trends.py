import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ml import codec
from ml.exams import SECTORS, EyeRecord, RnflScan
from ml.oct import norms
from ml.oct.analysis import OctAnalysis, analyse_scans, summarise_scan
from ml.oct.sectors import angles, profile_means, scan_means


def scan(year, um=90.0, **changes):
    values = {"eye": "OD", "date": dt.date(2010 + year, 1, 1), "age": 60 + year, "key": year}
    return RnflScan(**{**values, "sectors_um": dict.fromkeys(SECTORS, um), **changes})


def series_of(*scans, **record):
    return analyse_scans(EyeRecord(scans=scans, **record)).series


@pytest.mark.parametrize(
    ("angle", "sector"), [(350, "t"), (60, "ts"), (100, "ns"), (180, "n"), (250, "ni"), (300, "ti")]
)
def test_a_notch_lowers_its_own_sector_only(angle, sector):
    means = profile_means(100 - 50.0 * (np.abs(angles() - angle) < 4))
    assert [name for name in SECTORS if means[name] < 99.99] == [sector]


def test_the_glaucoma_module_has_narrower_polar_sectors():
    profile = 100 - 50.0 * (np.abs(angles() - 130) < 3)
    assert profile_means(profile, 3.45)["ns"] < 99 and profile_means(profile, 3.5)["ns"] == pytest.approx(100)


def test_a_sector_with_a_long_gap_has_no_mean():
    assert "ts" not in profile_means(np.where(np.abs(angles() - 60) < 10, np.nan, 100))


def test_the_devices_means_are_kept_and_ours_are_named():
    means, ours = scan_means(scan(0, sectors_um={"g": 77}, profile_um=np.full(768, 80.0)))
    assert (means["g"], means["t"]) == (77, pytest.approx(80)) and set(ours) == set(SECTORS)
    means, ours = scan_means(scan(0, sectors_um={**dict.fromkeys(SECTORS, 100), "t": 60}))
    assert (means["g"], ours) == (90, ("g",))


def test_healthy_eyes_sit_where_the_reference_values_put_them(shared):
    table = pd.read_csv(shared / "oct/spectralis_sectors_labelled.csv").query("Glaucoma == 'N'")
    z = norms.RNFL[3.5]["g"].z(table["Rim3.5.G"], table["Age"], table["BMO.Area"])
    assert (z.mean(), z.std()) == pytest.approx((0.28, 1.28), abs=0.02)


@pytest.mark.parametrize(
    "changes", [{"age": None}, {"device": "Cirrus"}, {"circle_mm": 6.0}, {"unusable": "Poor."}]
)
def test_nothing_reads_as_normal_without_norms_that_apply(changes):
    assert summarise_scan(scan(0, 100)).band("g") == "within"
    assert summarise_scan(scan(0, 100, **changes)).band("g") is None


def test_a_long_eye_and_a_child_are_cautioned():
    assert len(summarise_scan(scan(0, device="Spectralis", age=9, axial_length_mm=27)).cautions) == 2


@pytest.mark.parametrize(
    "change", [{"device": "Cirrus"}, {"circle_mm": 4.1}, {"circle_mm": 3.45}, {"device": ""}]
)
def test_a_change_of_device_or_circle_starts_a_new_series(change):
    setup = {"device": "Spectralis", "circle_mm": 3.5}
    old, new = series_of(
        *(scan(y, **setup) for y in range(3)), *(scan(y, 70, **setup | change) for y in (3, 4))
    )
    assert (len(old.scans), len(new.scans)) == (3, 2)
    assert old.trends["g"].um_a_year == pytest.approx(0) and new.global_criterion is None


def test_a_baseline_after_the_last_scan_leaves_no_current_series():
    analysis = analyse_scans(EyeRecord(scans=(scan(0), scan(1)), baselines=(dt.date(2015, 1, 1),)))
    assert analysis.latest is None and not analysis.series[0].current


def test_a_days_best_usable_scan_is_used_in_any_order():
    scans = [
        scan(0, key=1, quality=20),
        scan(0, key=2, quality=30),
        scan(0, key=3, quality=40, unusable="Cut off."),
    ]
    scans.append(scan(0, key=4, quality=39, excluded="wrong eye"))
    for order in (scans, scans[::-1]):
        [series] = series_of(*order)
        assert [used.key for used in series.scans] == [2]
        reasons = {out.key: out.left_out for out in series.left_out}
        assert "Another scan" in reasons[1] and reasons[3] == "Cut off." and "wrong eye" in reasons[4]


def test_trends_agree_with_scipy_and_survive_storage():
    um = 90 - 1.6 * np.arange(8) + np.random.default_rng(0).normal(0, 1, 8)
    analysis = analyse_scans(EyeRecord(scans=tuple(scan(y, um[y]) for y in range(8))))
    series = codec.decode(codec.encode(analysis), OctAnalysis).latest
    trend, fit = series.trends["g"], stats.linregress(series.years, um)
    assert (trend.um_a_year, trend.p) == pytest.approx((fit.slope, fit.pvalue))
    assert trend.high - trend.um_a_year == pytest.approx(stats.t.ppf(0.975, 6) * fit.stderr)
    assert trend.p_beyond_ageing == pytest.approx(
        stats.linregress(series.years, um + 0.54 * series.years, alternative="less").pvalue
    )
    assert series.global_criterion


def test_one_sector_meets_only_the_second_criterion_and_slow_loss_neither():
    local = [replace(s, sectors_um={**s.sectors_um, "ti": 90 - 4 * y}) for y in range(5) for s in [scan(y)]]
    [series], [slow] = series_of(*local), series_of(*(scan(y, 90 - 0.8 * y) for y in range(5)))
    assert (series.global_criterion, series.any_sector_criterion) == (False, True)
    assert slow.trends["g"].p < 0.001 and not slow.any_sector_criterion


def test_quadrants_alone_get_trends_and_the_floor_follows_the_device():
    [series] = series_of(
        *(
            scan(y, device="Cirrus", sectors_um={}, quadrants_um=dict.fromkeys("tsni", 58 - y))
            for y in range(4)
        )
    )
    assert series.regions == ("g", "qt", "qs", "qn", "qi") and series.at_floor
    assert not series_of(scan(0, 55, device="Spectralis"))[0].at_floor
