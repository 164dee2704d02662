import csv
import datetime as dt
import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from django.core.management import CommandError, call_command

from benchmarks import rnfl_accuracy as real
from ml.models import cards, device
from ml.models.contract import Case, Eye, Label, stack
from ml.models.rnfl_network import RnflNetwork, build, heatmaps
from ml.models.rnfl_progression import RnflProgression
from ml.oct.sectors import angle_from, angles
from ml.simulation.rnfl import Loss, simulate_scans, wedge
from ml.training.recipes.rnfl_progression import evaluate

MODEL = RnflProgression()
DATES = [dt.date(2015 + year, 3, 1) for year in range(5)]


@pytest.fixture(scope="module")
def weights():
    return cards.shipped(MODEL.name)


def cases_with(*losses, seed=1):
    return MODEL.cases(Eye(exams=tuple(simulate_scans(DATES, seed=seed, losses=losses))), {})


def inputs_of(cases):
    return stack([MODEL.prepare(case, {}) for case in cases])


def test_the_real_repeat_pair_scores_low_at_any_interval(shared):
    pair = real.real_pair(shared)
    assert real.scores_of([real.later(*pair, days) for days in real.INTERVALS_DAYS]).max() < 0.05


def test_a_wedge_cut_into_the_real_repeat_is_found_wherever_it_is(shared):
    pair, centres = real.real_pair(shared), np.arange(0, 360, 11.0)
    cases = [real.later(*pair, 730, real.wedge_um(centre)) for centre in centres]
    assert real.scores_of(cases).min() > 0.5
    assert np.abs(angle_from(real.peaks_of(cases), centres)).max() <= 15


def test_on_fresh_simulated_patients_it_halves_the_misses_of_criteria_that_behave_as_published(weights):
    found = evaluate(weights, patients=250, seed=7, resamples=5)
    assert found.auc.value >= 0.95
    for rule, published in zip(found.rules, [(0.46, 0.93), (0.84, 0.69)], strict=True):
        assert (rule.sensitivity.value, rule.specificity.value) == pytest.approx(published, abs=0.09)
        assert 1 - rule.model_sensitivity.value <= (1 - rule.sensitivity.value) / 2


def test_more_loss_never_reads_as_less(shared):
    pair = real.real_pair(shared)
    for days in (30, 730, 5000):
        for shape in (1.0, real.wedge_um(290) / 20):
            assert real.scores_of([real.later(*pair, days, um * shape) for um in (25, 35, 45)]).min() > 0.5
    assert real.scores_of([real.later(*pair, 730, -real.wedge_um(70))]) < 0.5


def test_the_circle_has_no_edge(weights):
    profiles, years = inputs_of(cases_with(wedge("t", 4)))
    turned = (np.roll(profiles, 384, -1), years)
    assert MODEL.probabilities(weights, turned) == pytest.approx(
        MODEL.probabilities(weights, (profiles, years)), abs=1e-5
    )


@pytest.mark.parametrize("degrees", [10, 30, 180])
def test_the_heatmap_equals_one_whole_forward_pass_a_window(weights, degrees):
    profiles, years = inputs_of(cases_with(wedge("ti", 8))[-1:])
    inside = np.abs(angle_from(angles(), angles(48)[:, None])) <= degrees / 2
    pairs = np.stack([np.tile(profiles[0, 0], (48, 1)), np.where(inside, profiles[0, 1], profiles[0, 0])], 1)
    with torch.no_grad():
        expected = device.network(weights, build)(torch.tensor(pairs), torch.tensor(years).expand(48)).diff()[
            :, 0
        ]
    expected = (expected.roll(1) + 2 * expected + expected.roll(-1)) / 4
    assert heatmaps(weights, (profiles, years), degrees)[0] == pytest.approx(expected.numpy(), abs=1e-3)


def test_the_heatmap_comes_from_the_weights(weights):
    inputs = inputs_of(cases_with(wedge("ti", 8))[-1:])
    torch.manual_seed(0)
    untrained = cards.Weights(weights.card, device.tensors_of(RnflNetwork()))
    assert np.ptp(heatmaps(weights, inputs, 30)) > 5 > 0.5 > np.ptp(heatmaps(untrained, inputs, 30))


def test_a_score_does_not_depend_on_its_batch_and_weights_load_once(weights):
    cases = cases_with(Loss(2.5))
    alone = [MODEL.score(weights, [case])[0].probability for case in cases]
    assert [score.probability for score in MODEL.score(weights, cases)] == pytest.approx(alone, abs=1e-5)
    assert device.network(cards.shipped(MODEL.name), build) is device.network(weights, build)


def test_changed_weights_are_refused(weights, tmp_path):
    cards.save_version(weights.card, weights.tensors, tmp_path)
    (tmp_path / cards.WEIGHTS_FILE).write_bytes((tmp_path / cards.WEIGHTS_FILE).read_bytes()[:-1] + b"x")
    with pytest.raises(cards.BadWeights, match="SHA-256"):
        MODEL.score(cards.load_version(tmp_path), cases_with())


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"eye": "OS"}, "OS"),
        ({"device": "Cirrus"}, "another device"),
        ({"circle_mm": 4.7}, "4.7 mm"),
        ({"unusable": "Quality 9."}, "Quality 9"),
        ({"profile_um": None}, "no point-by-point"),
        ({"profile_um": np.r_[np.full(700, 90.0), np.full(68, np.nan)]}, "not segmented"),
        ({"profile_um": np.full(768, 600.0)}, "thicknesses"),
        ({"date": dt.date(2001, 1, 1)}, "older"),
    ],
)
def test_what_it_cannot_read_gets_a_reason_and_spares_the_rest(weights, changes, reason):
    good = cases_with()[0]
    refused, scored = MODEL.score(
        weights, [Case(exam=replace(good.exam, **changes), others=good.others), good]
    )
    assert refused.probability is None and reason in refused.reason and scored.probability is not None


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        (None, 3, [False, False, False, None]),
        (2, 4, [False, True, True, True]),
        (4, 4, [False, False, False, None]),
        (0, 4, [None] * 4),
    ],
)
def test_visits_take_their_labels_as_in_the_study(since, until, expected):
    label = Label(
        answer="stable" if since is None else "progressing",
        since=None if since is None else DATES[since],
        until=DATES[until],
    )
    assert [MODEL.target(case, label) for case in cases_with()] == expected


def predict(*arguments):
    call_command("predict", *map(str, arguments), stdout=(out := io.StringIO()), stderr=io.StringIO())
    return list(csv.DictReader(io.StringIO(out.getvalue())))


def test_predict_gives_a_row_for_each_file_after_the_baseline(db, shared):
    names = ("circle_od_first", "circle_od_repeat", "line_scan", "circle_failed_segmentation")
    files = [shared / f"exports/spectralis-vol/{name}.vol" for name in names]
    rows = predict("rnfl-progression", *files)
    assert [row["file"] for row in rows] == list(map(str, files[1:]))
    assert float(rows[0]["score"]) < 0.05 and not rows[0]["reason"]
    assert all(not row["score"] and row["reason"] for row in rows[1:])
    assert not predict("rnfl-progression", files[2], files[0])[0]["score"]
    for arguments, message in (([files[0]], "follow-up"), ([files[0], "absent.vol"], "no file absent.vol")):
        with pytest.raises(CommandError, match=message):
            predict("rnfl-progression", *arguments)


def test_predict_does_not_compare_two_patients(db, shared, tmp_path):
    first = shared / "exports/spectralis-vol/circle_od_first.vol"
    data = first.read_bytes()
    (other := tmp_path / "other.vol").write_bytes(data[:140] + b"SOMEONE".ljust(21, b"\0") + data[161:])
    (mine := tmp_path / "mine.vol").write_bytes(data[:140] + b"ME".ljust(21, b"\0") + data[161:])
    [row] = predict("rnfl-progression", mine, other)
    assert not row["score"] and "not the same patient" in row["reason"]


def test_predict_scores_each_eye_of_a_field_table_as_a_series(db, shared):
    rows = predict("field-progression", shared / "fields/one_patient.csv")
    assert len(rows) == 2 and all(0 <= float(row["score"]) <= 1 for row in rows)
