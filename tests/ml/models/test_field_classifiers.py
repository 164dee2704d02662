import numpy as np
import pytest
from django.core.management import CommandError, call_command

from ml.fields.change import pointwise_change
from ml.models.cards import shipped
from ml.models.contract import Eye, Label
from ml.models.field_classifiers import MARGINS, FieldClassifiers, padded_grid, six_scores
from ml.simulation.fields import simulate_fields
from ml.training.examples import Examples, FitTask
from ml.training.recipes.fits import field_classifiers as fitting

MODEL = FieldClassifiers()


@pytest.fixture(scope="module")
def examples():
    targets = np.arange(150) % 3 == 0
    change = np.random.default_rng(0).normal(size=(150, 52)) - targets[:, None]
    return Examples((change.astype(np.float32),), targets.astype(int))


@pytest.mark.parametrize(("how", "change"), [("halves", -7), ("halves-per-year", -0.875), ("ends", -9.5)])
def test_normalisations(how, change):
    deviations = np.array([[0.0], [-2], [-3], [-9], [-12]])
    assert pointwise_change(np.arange(5) * 2.0, deviations, how) == pytest.approx([change])


def test_the_padded_grid_has_the_print_outs_shape():
    grid = padded_grid(np.arange(1.0, 53)[None])[0, 0]
    assert (grid > 0).sum(axis=1).tolist() == [4, 6, 8, 8, 8, 8, 6, 4]
    assert grid[3].tolist() == [19, 20, 21, 22, 23, 24, 25, 0, 26]


def test_exported_arrays_answer_as_the_libraries_do(examples):
    import torch
    from sklearn.ensemble import RandomForestClassifier
    from xgboost import XGBClassifier

    from ml.models.device import tensors_of

    change, targets = examples.inputs[0], examples.targets
    forest = RandomForestClassifier(10, max_depth=3, class_weight="balanced", random_state=0).fit(
        change, targets
    )
    assert MARGINS["forest"](fitting.export_forest(forest), change) == pytest.approx(
        forest.predict_proba(change)[:, 1]
    )
    boosted = XGBClassifier(n_estimators=10, max_depth=3, base_score=0.5, n_jobs=1).fit(change, targets)
    assert MARGINS["xgboost"](fitting.export_xgboost(boosted), change) == pytest.approx(
        boosted.predict(change, output_margin=True), abs=1e-5
    )
    for name, network, inputs in (
        ("dense", fitting.dense_network().eval(), change),
        ("cnn", fitting.convolutional_network().eval(), padded_grid(change)),
    ):
        theirs = network(torch.tensor(inputs)).detach().numpy()[:, 0]
        assert MARGINS[name](tensors_of(network), change) == pytest.approx(theirs, abs=1e-5)


def test_all_six_learn(examples):
    tensors = fitting.fit(FitTask(train=examples[np.arange(90)], stop=examples[np.arange(90, 120)]))
    unseen = examples[np.arange(120, 150)]
    right = (six_scores(tensors, unseen.inputs[0]) >= 0.5) == unseen.targets[:, None]
    assert right.mean(axis=0).min() >= 0.9


def cases(course, dates):
    return MODEL.cases(Eye(exams=simulate_fields(course, eye="OS", dates=dates, age=60, seed=0)), {})


@pytest.mark.parametrize(("course", "worsening"), [("healthy", False), ("fast", True)])
def test_the_shipped_six_tell_clear_cases(dates, course, worsening):
    scores = MODEL.explain(shipped(MODEL.name), *cases(course, dates))["scores"]
    assert ((scores >= 0.5) == worsening).all()


def test_a_collapse_beyond_the_training_data_is_still_worsening():
    assert (six_scores(shipped(MODEL.name).tensors, np.full((1, 52), -30.0)) > 0.5).all()


def test_four_fields_cannot_be_told(dates):
    [score] = MODEL.score(shipped(MODEL.name), cases("fast", dates[:4]))
    assert score.probability is None and "has 4" in score.reason


def test_a_graders_label_covers_only_the_visits_that_they_saw(dates):
    [case] = cases("stable", dates)
    assert MODEL.target(case, Label(answer="stable", until=dates[-1])) is False
    assert MODEL.target(case, Label(answer="stable", until=dates[5])) is None
    assert MODEL.target(case, Label(answer="progressing", since=dates[5])) is True


def test_training_on_too_few_eyes_says_so(shared, tmp_path):
    with pytest.raises(CommandError, match="needs 20 eyes of each class"):
        call_command("train_field_classifiers", shared / "fields/one_patient.csv", out=tmp_path)
