import numpy as np
import pytest

from benchmarks.verdict_cohorts import respaced
from ml.fields.events import event_analysis
from ml.fields.series import split_series
from ml.training.recipes.real_eyes import read_eyes
from ml.verdict.anatomy import sector_of
from tests.ml.verdict.eyes import analysis, changed, fields, verdict, visits


def warnings(tests, **record):
    return {alert.kind: alert.text for alert in verdict(tests, **record).warnings}


def test_healthy_and_arcuate_eyes_have_no_neurological_warning():
    for seed in range(5):
        assert warnings(fields("healthy", seed=seed)) == {}
        for course in ("fast", "advanced", "cataract"):
            assert "vertical_midline" not in warnings(fields(course, seed=seed))


def test_a_sudden_drop_is_suspect_at_the_second_field():
    result = analysis(fields("sudden_drop", 2))
    assert (result.verdict.state, result.verdict.warnings[0].kind) == ("suspect", "sudden_drop")


@pytest.mark.parametrize("course", ["hemianopic", "sudden_drop"])
def test_an_abrupt_loss_is_never_put_down_to_cataract(course):
    for seed in range(12):
        found = verdict(fields(course, 6, seed=seed))
        assert not found.diffuse and "cataract" not in " ".join(found.qualifiers)


def test_a_sudden_drop_in_one_sector():
    tests = changed(fields("healthy", 4), lambda i, xy: 15 * (i == 3) * (sector_of(xy) == 1))
    assert "lower arcuate" in warnings(tests)["sudden_drop"]


def test_an_old_drop_stays_a_warning_but_no_longer_sets_the_state():
    found = verdict(changed(fields("healthy", 24), lambda i, xy: 6 * (i > 0) - 0.1 * i))
    assert found.warnings[0].kind == "sudden_drop" and found.state != "suspect"


def test_a_new_baseline_does_not_hide_a_drop():
    assert "sudden_drop" in warnings(fields("sudden_drop", 6), baselines=(visits(6)[-1],))


@pytest.mark.parametrize("pattern", ["24-2", "30-2", "10-2"])
@pytest.mark.parametrize(
    ("lost", "words"),
    [(lambda x, y: x > 0, "temporal half"), (lambda x, y: (x < 0) & (y > 0), "upper nasal quadrant")],
)
def test_loss_along_the_vertical_midline_warns_from_one_field(pattern, lost, words):
    tests = changed(fields("healthy", 1, pattern=pattern), lambda i, xy: 15 * lost(*xy.T))
    assert words in warnings(tests)["vertical_midline"]


def test_loss_near_fixation_says_whether_it_is_new():
    def scotoma(since):
        return changed(fields("healthy", 3), lambda i, xy: 16 * (i >= since) * (xy == (-3, 3)).all(axis=1))

    assert warnings(scotoma(0))["near_fixation"].startswith("Loss")
    assert warnings(scotoma(2))["near_fixation"].startswith("New loss")


def test_triangles_fill_as_the_same_points_stay_worse():
    lost = np.isin(np.arange(54), (11, 12, 13))
    events = analysis(changed(fields("healthy", 6), lambda i, xy: 12 * (i >= 3) * lost)).events
    assert [visit.run[11:14].tolist() for visit in events.visits] == [[0] * 3, [1] * 3, [2] * 3, [3] * 3]
    assert [visit.alert for visit in events.visits] == ["none", "none", "possible", "likely"]


def test_events_ignore_diffuse_loss_and_mark_blind_points():
    tests = changed(fields("healthy", 6), lambda i, xy: 4 * (i >= 2) + 50 * (xy[:, 1] == 21))
    events = analysis(tests).events
    assert events.alert == "none" and events.out_of_range.tolist() == [True] * 4 + [False] * 48


def test_an_eye_that_goes_blind_is_flagged_all_over():
    events = analysis(changed(fields("healthy", 6), lambda i, xy: 50 * (i >= 3))).events
    assert events.alert == "likely" and events.visits[-1].run.min() == 3


def test_about_one_retest_point_in_twenty_is_flagged(shared):
    flagged = []
    for eye in respaced(read_eyes(shared / "fields/retest.csv")):
        events = event_analysis(split_series(eye.record()).series[0])
        flagged += [visit.run[~events.out_of_range] > 0 for visit in events.visits]
    assert 0.035 < np.concatenate(flagged).mean() < 0.065
