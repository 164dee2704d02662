import numpy as np
import pytest
import torch
from sklearn import metrics as reference

from ml.agreement import cohen_kappa
from ml.models import device
from ml.training import metrics
from ml.training.dataset import Row
from ml.training.examples import Examples, FitTask
from ml.training.loop import Schedule, train
from ml.training.splits import patient_splits
from ml.training.validation import compare, validate

random = np.random.default_rng(0)
TARGETS = random.random(300) < 0.3
SCORES = (random.random(300) * 0.7 + 0.3 * TARGETS).round(2)  # with ties
OTHER = (random.random(300) + 0.2 * TARGETS).round(2)
PATIENTS = np.arange(300) // 3


def test_curves_agree_with_scikit_learn():
    curve = metrics.curve(TARGETS, SCORES)
    false, true, thresholds = reference.roc_curve(TARGETS, SCORES, drop_intermediate=False)
    assert curve.auc() == pytest.approx(reference.roc_auc_score(TARGETS, SCORES))
    assert curve.average_precision() == pytest.approx(reference.average_precision_score(TARGETS, SCORES))
    assert curve.youden()[0] == thresholds[np.argmax(true - false)]
    assert curve.sensitivity_at(0.9) == pytest.approx(true[false <= 0.1].max())
    calls = list(SCORES > 0.5)
    assert cohen_kappa(list(TARGETS), calls) == pytest.approx(reference.cohen_kappa_score(TARGETS, calls))


def test_delong_agrees_with_the_covariance_worked_out_pair_by_pair():
    wins = [np.heaviside(s[TARGETS, None] - s[~TARGETS], 0.5) for s in (SCORES, OTHER)]
    gap = wins[0] - wins[1]
    error = np.sqrt(gap.mean(1).var(ddof=1) / len(gap) + gap.mean(0).var(ddof=1) / gap.shape[1])
    found = metrics.delong(TARGETS, SCORES, OTHER).difference
    assert (found.value, found.high - found.value) == pytest.approx((gap.mean(), 1.96 * error))
    assert metrics.delong(TARGETS, SCORES, SCORES).p == 1


def test_copies_of_a_patients_rows_add_no_certainty():
    once, five = np.arange(300), np.repeat(np.arange(300), 5)
    for interval in (
        lambda rows: metrics.auc_by_patient(TARGETS[rows], SCORES[rows], rows, 200),
        lambda rows: metrics.delong(TARGETS[rows], SCORES[rows], OTHER[rows], rows).difference,
    ):
        assert interval(five).low == pytest.approx(interval(once).low)


def test_likelihood_ratios_reproduce_the_studys_table():
    scores, graded_yes, graded_no = (
        [0.01, 0.05, 0.1, 0.5, 0.9, 1.0],
        [94, 132, 629, 408, 69, 315],
        [8625, 1328, 1375, 207, 9, 19],
    )
    probabilities = np.r_[np.repeat(scores, graded_yes), np.repeat(scores, graded_no)]
    targets = np.arange(len(probabilities)) < sum(graded_yes)
    found = metrics.likelihood_ratios(targets, probabilities, np.arange(len(targets)) % 462, 20)
    assert [row.ratio.value for row in found] == pytest.approx(
        [0.076, 0.69, 3.20, 13.77, 53.56, 115.83], rel=0.015
    )


def test_an_empty_cell_gives_a_finite_ratio_with_a_wide_interval():
    found = metrics.likelihood_ratios(TARGETS, TARGETS * 0.99, PATIENTS, 50)
    assert found[2].ratio is None and found[-1].ratio.high / found[-1].ratio.low > 100


def test_every_patient_is_tested_once_and_never_seen_in_that_fit():
    splits = list(patient_splits(PATIENTS, TARGETS))
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(300))
    for split in splits:
        parts = [set(PATIENTS[rows]) for rows in (split.train, split.stop, split.test)]
        assert list(map(len, parts)) == [60, 20, 20] and len(set.union(*parts)) == 100


def rows_with(baseline):
    return [
        Row(
            patient=PATIENTS[i],
            eye=i,
            key=i,
            target=TARGETS[i],
            baselines={"Plain": baseline[i], "Rule": float(OTHER[i] > 0.9)},
            subgroups={"Age": float(i), "Sex": "FM"[i % 2]},
            severity="early" if TARGETS[i] and i < 150 else "",
        )
        for i in range(300)
    ]


def test_validation_decides_against_the_first_baseline_and_matches_each_rule():
    good, poor = (
        validate(rows_with(OTHER), SCORES, resamples=30),
        validate(rows_with(SCORES), OTHER / 1.2, resamples=30),
    )
    assert good.beats_baseline and not poor.beats_baseline
    [rule], [early] = good.rules, good.severities
    assert rule.model_sensitivity.value == metrics.curve(TARGETS, SCORES).sensitivity_at(
        rule.specificity.value
    )
    assert (early.positives, early.negatives) == (TARGETS[:150].sum(), (~TARGETS).sum())
    assert len(good.subgroups) == 6 and sum(g.positives + g.negatives for g in good.subgroups) == 600
    assert compare(good, poor)[0].difference.low > 0


def test_chance_does_not_pass_by_facing_a_worse_baseline():
    assert not validate(rows_with(-SCORES), np.full(300, 0.5), resamples=30).beats_baseline


def test_training_is_repeatable_and_stops_at_the_best_held_out_loss():
    examples = Examples((TARGETS[:, None] + OTHER[:, None] - 1,), TARGETS.astype(int))
    schedule, said = Schedule(epochs=12, patience=2, learning_rate=0.1), []

    def fit(stop):
        task = FitTask(train=examples, stop=stop, progress=lambda _, message: said.append(message))
        return train(lambda: torch.nn.Linear(1, 1), task, schedule)["weight"].item()

    assert fit(examples) == fit(examples) > 2
    assert abs(fit(Examples(examples.inputs, 1 - examples.targets))) < 1
    assert said[-1].startswith("kept epoch 0") and said[-2].startswith("epoch 2")


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")])
def test_work_moves_to_the_cpu_when_the_gpu_is_full(monkeypatch, error):
    monkeypatch.setattr(device, "best_device", lambda: torch.device("cuda"))
    tried = []

    def work(where):
        tried.append(where.type)
        if where.type == "cuda":
            raise error
        return "done"

    assert device.on_best_device(work) == "done" and tried == ["cuda", "cpu"]


def test_other_gpu_errors_are_not_hidden(monkeypatch):
    monkeypatch.setattr(device, "best_device", lambda: torch.device("cuda"))

    def work(where):
        if where.type == "cuda":
            raise RuntimeError("shapes differ")

    with pytest.raises(RuntimeError, match="shapes differ"):
        device.on_best_device(work)
