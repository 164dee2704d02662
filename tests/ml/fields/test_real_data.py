from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.field_accuracy import implied_age, left_out_levels
from clinic.readers.detect import read
from ml.exams import EyeRecord
from ml.fields import ght
from ml.fields.analysis import analyse_field, analyse_fields
from ml.fields.norms import load_norms, shipped_norms
from ml.fields.series import positions
from ml.training.recipes.field_norms import fit, read_healthy


@pytest.fixture(scope="module")
def uwhvf(shared, eyes_in):
    norms = load_norms(shared / "norms/visualfields_24d2.csv")
    return {key: analyse_fields(record, norms) for key, record in eyes_in("fields/uwhvf.csv").items()}


def expected(shared, name):
    return pd.read_csv(shared / "fields/expected" / name, dtype={"patient": str})


def test_every_field_agrees_with_the_peers(shared, uwhvf):
    ours = {
        (*eye, str(f.date)): (f.md, f.general_height_db, f.vfi, f.agis, f.cigts)
        for eye, analysis in uwhvf.items()
        for f in analysis.fields
    }
    theirs = expected(shared, "uwhvf_fields.csv").set_index(["patient", "eye", "date"])
    assert len(theirs) == len(ours) == 7194
    np.testing.assert_allclose([ours[key] for key in theirs.index], theirs, atol=1e-6)


def test_every_eye_agrees_with_the_peers(shared, uwhvf):
    theirs = expected(shared, "uwhvf_eyes.csv")
    ours = [uwhvf[row.patient, row.eye].main for row in theirs.itertuples()]
    assert sum(analysis.main.vote is not None for analysis in uwhvf.values()) == len(theirs)
    assert [series.vote for series in ours] == list(theirs.vote)
    assert [series.plr_points for series in ours] == list(theirs.plr_points)
    np.testing.assert_array_equal([[m.worsening for m in s.methods] for s in ours], theirs.filter(like="by_"))
    slopes = [(series.md_trend.slope, series.vfi_trend.slope) for series in ours]
    np.testing.assert_allclose(slopes, theirs[["md_slope", "vfi_slope"]], atol=1e-6)
    # In one nearly blind eye, one order's statistic hangs on a tie in the last bit.
    gap = np.abs([series.poplr_p for series in ours] - theirs.poplr_p)
    assert (gap > 1e-6).sum() <= 1 and gap.max() < 1.01 / 120


def test_a_collapse_that_no_method_sees_is_warned_of(uwhvf):
    series = uwhvf["1845", "OD"].main
    assert series.summary == "0 of 6 methods show worsening"
    assert series.sudden_drop.drop_db > 20 and series.sudden_drop.date == series.dates[-1]


def test_retest_noise_is_never_a_sudden_drop(eyes_in):
    for record in eyes_in("fields/retest.csv").values():
        for count in range(2, 13):
            assert analyse_fields(EyeRecord(fields=record.fields[:count])).main.sudden_drop is None


@pytest.mark.parametrize("grid", ["24-2", "10-2"])
def test_limits_hold_for_people_left_out_of_the_fit(shared, grid):
    total, pattern, hemifield = left_out_levels(read_healthy(shared / "fields", grid))
    for levels in (total, pattern):
        assert 0.045 < (levels <= 0.05).mean() < 0.056
        assert 0.003 < (levels <= 0.005).mean() < 0.0075
    assert hemifield.count(ght.OUTSIDE) <= 0.07 * len(hemifield)


@pytest.mark.parametrize("grid", ["24-2", "10-2"])
def test_the_shipped_norms_are_what_the_command_fits(shared, grid):
    fitted, shipped = fit(read_healthy(shared / "fields", grid)), shipped_norms(grid)
    for name in ("intercept_db", "slope_db", "sd_db", "total_limits_db", "pattern_limits_db"):
        np.testing.assert_allclose(getattr(shipped, name), getattr(fitted, name), atol=1e-4)


def test_our_maps_resemble_the_perimeters(shared):
    paths = sorted((shared / "exports/opv").glob("*.dcm"))
    assert len(paths) == 9
    for path in paths:
        field = read(path.read_bytes()).readings[0].exam
        ours = analyse_field(replace(field, age=implied_age(field)))
        printed = field.device.total_deviation_db[positions(field.xy, ours.xy)]
        assert np.abs(ours.total_deviation_db - printed).mean() < 0.6
        assert ours.psd == pytest.approx(field.device.psd, abs=0.5)
        assert ours.ght == field.device.ght
