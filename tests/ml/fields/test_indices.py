import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from ml.fields import cigts, ght
from ml.fields.analysis import analyse_field
from ml.fields.layout import ADJACENT, GARWAY_HEATH, UPPER, in_clusters, points
from ml.fields.norms import load_norms, probability_level, shipped_norms


def test_a_normal_field(field):
    result = analyse_field(field())
    assert (result.md, result.psd, result.vfi) == pytest.approx((0, 0, 100), abs=1e-9)
    assert (result.agis, result.cigts, result.ght, result.stage) == (0, 0, ght.WITHIN, "no defect")


def test_a_blind_field(field):
    result = analyse_field(field(db=np.full(54, -2.0)))
    assert result.vfi == pytest.approx(0, abs=1e-9)
    assert (result.agis, result.cigts, result.ght, result.stage) == (20, 20, ght.OUTSIDE, "severe")
    assert not result.pattern_valid


def test_even_loss_moves_md_but_not_the_pattern(field):
    result = analyse_field(field(deviation=-5))
    assert (result.md, result.psd, result.vfi) == pytest.approx((-5, 0, 100), abs=1e-9)
    assert (result.ght, result.md_p) == (ght.REDUCED, 0.005)


@pytest.mark.parametrize(
    ("deviation", "expected"),
    [
        (8, ght.HIGH),
        (-15 * points(13, 14, 15), ght.OUTSIDE),
        (-15 * points(13, 14, 15, 39, 40, 41), ght.OUTSIDE),  # mirrored, so that no difference shows it
    ],
)
def test_hemifield_test(field, deviation, expected):
    assert analyse_field(field(deviation=deviation)).ght == expected


@pytest.mark.parametrize(
    ("deviation", "expected"),
    [
        (-12 * points(5, 6, 12), "early"),
        (-20 * points(23), "moderate"),
        (-20 * points(23, 32), "severe"),
        (-40 * points(24), "severe"),
        (-7, "moderate"),
        (-13, "severe"),
    ],
)
def test_hodapp_stage(field, deviation, expected):
    assert analyse_field(field(deviation=deviation)).stage == expected


def test_a_hodapp_cluster_counts_points_exactly_at_the_levels(field):
    limits = shipped_norms().pattern_limits_db
    deviation = (limits[3] - 0.01) * points(17, 27) + (limits[1] - 0.01) * points(18)
    result = analyse_field(field(deviation=deviation))
    assert sorted(result.pattern_deviation_p)[:4] == [0.01, 0.05, 0.05, 1]
    assert (result.ght, result.psd_p, result.stage) == (ght.WITHIN, 1, "early")


@pytest.mark.parametrize(
    ("deviation", "score"),
    [
        (-10 * points(19), 1),  # a nasal step
        (-10 * points(19, 28), 0),  # two points across the midline are neither step nor cluster
        (-13 * points(19, 20, 28, 29), 2),
        (-10 * points(13, 14), 0),
        (-10 * points(13, 14, 15), 1),
        (-21 * points(13, 14, 15), 4),
        (-10 * points(22, 23, 32), 0),  # a cluster may not cross the midline
    ],
)
def test_agis_score(field, deviation, score):
    assert analyse_field(field(deviation=deviation)).agis == score


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_cigts_does_not_depend_on_float_precision(precision):
    levels = np.array([[0.005], [0.01], [0.02], [0.05], [1]], precision).repeat(52, axis=1)
    assert cigts.scores(levels) == pytest.approx([20, 15, 10, 5, 0])


def test_clusters_are_the_connected_sets_of_three():
    flagged = np.random.default_rng(0).random((100, 52)) < 0.25
    for row, found in zip(flagged, in_clusters(flagged, ADJACENT), strict=True):
        labels = connected_components(ADJACENT * np.outer(row, row))[1]
        assert (found == (np.bincount(labels)[labels] >= 3)).all()


def test_sectors_cover_each_point_once():
    assert (sum(GARWAY_HEATH.values()) == 1).all()
    assert UPPER[GARWAY_HEATH["ti"]].all()


def test_a_value_must_be_strictly_below_a_limit():
    limits = np.array([-4.0, -3, -2, -1])
    assert probability_level(np.array([-1, -1.01, -4, -4.01]), limits).tolist() == [1, 0.05, 0.01, 0.005]


@pytest.mark.parametrize(("age", "flagged"), [(0, True), (60, False), (125, True)])
def test_any_possible_age_is_analysed_and_flagged_beyond_the_norms(field, age, flagged):
    result = analyse_field(field(age=age))
    assert result.md is not None and result.outside_norms == flagged


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [lines[0].replace("sd_td", "sd"), *lines[1:]], "lacks the columns sd_td"),
        (lambda lines: lines[:-1], "no row for the 24-2 point x=9, y=-21"),
        (lambda lines: [lines[0], "1,-9,21,NA", *lines[2:]], "intercept is 'NA' at x=-9, y=21"),
    ],
)
def test_a_bad_norms_file_names_the_cause(shared, tmp_path, damage, message):
    lines = (shared / "norms/visualfields_24d2.csv").read_text().splitlines()
    (tmp_path / "norms.csv").write_text("\n".join(damage(lines)))
    with pytest.raises(ValueError, match=message):
        load_norms(tmp_path / "norms.csv")
