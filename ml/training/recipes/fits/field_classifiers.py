"""Fits the six field classifiers and exports each as plain arrays.

The study underfits on purpose, since its label is only a vote: it raises a model's capacity just until the
scores within each class look normally distributed. `_underfit` does that; the networks use dropout.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.stats import probplot
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from torch import nn
from torch.nn import functional
from xgboost import XGBClassifier

from ml.models.cards import Tensors
from ml.models.field_classifiers import MARGINS, TITLES, padded_grid
from ml.training.examples import Examples, FitTask, no_progress
from ml.training.loop import Schedule, train
from ml.training.splits import patient_folds

NORMAL_ENOUGH = 0.95  # correlation of the normal quantile plot, in the worse class
TREES = 100

FitOne = Callable[[np.ndarray, np.ndarray, Any], Tensors]  # changes, targets and a capacity


def _linear(model: Any) -> Tensors:
    return {"weight": model.coef_[0].copy(), "bias": model.intercept_}


def _logistic(change: np.ndarray, targets: np.ndarray, strength: float) -> Tensors:
    return _linear(LogisticRegression(C=strength, class_weight="balanced").fit(change, targets))


def _svc(change: np.ndarray, targets: np.ndarray, strength: float) -> Tensors:
    # Linear, because a radial kernel answers an unprecedented collapse with its resting value.
    return _linear(SVC(C=strength, kernel="linear", class_weight="balanced").fit(change, targets))


def _join_trees(trees: Sequence[Sequence[Any]], depth: int) -> Tensors:
    """Each tree is its nodes' feature, threshold, left child, right child and value; -1 is no child."""
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, left, right, value = map(np.concatenate, zip(*trees, strict=True))
    leaf, itself, start = left < 0, np.arange(len(left)), np.repeat(roots, sizes)
    return {
        "roots": roots,
        "depth": np.array(depth),
        "feature": np.where(leaf, 0, feature),
        "threshold": threshold,
        "left": np.where(leaf, itself, left + start),
        "right": np.where(leaf, itself, right + start),
        "value": value,
    }


def export_forest(forest: Any) -> Tensors:
    count = len(forest.estimators_)
    trees = [
        (tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.value[:, 0, 1] / count)
        for tree in (estimator.tree_ for estimator in forest.estimators_)
    ]
    return _join_trees(trees, forest.max_depth)


def export_xgboost(model: Any) -> Tensors:
    trees = []
    for tree in json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"][
        "trees"
    ]:
        # One array holds a split's threshold, for a strict "<", and a leaf's value.
        numbers = np.array(tree["split_conditions"], np.float32)
        at_most = np.nextafter(numbers, np.float32(-np.inf))
        trees.append((tree["split_indices"], at_most, tree["left_children"], tree["right_children"], numbers))
    return _join_trees(trees, model.max_depth)


def _forest(change: np.ndarray, targets: np.ndarray, depth: int) -> Tensors:
    forest = RandomForestClassifier(TREES, max_depth=depth, class_weight="balanced", random_state=0)
    return export_forest(forest.fit(change, targets))


def _xgboost(change: np.ndarray, targets: np.ndarray, depth: int) -> Tensors:
    model = XGBClassifier(
        n_estimators=TREES,
        max_depth=depth,
        learning_rate=0.05,
        colsample_bytree=0.2,
        scale_pos_weight=(1 - targets.mean()) / targets.mean(),
        base_score=0.5,
        n_jobs=1,
    )
    return export_xgboost(model.fit(change, targets))


LADDERS: dict[str, tuple[FitOne, tuple[float, ...]]] = {  # from the least expressive
    "logistic": (_logistic, (0.001, 0.01, 0.1)),
    "forest": (_forest, (1, 2, 3, 4)),
    "xgboost": (_xgboost, (1, 2, 3)),
    "svc": (_svc, (0.0003, 0.003, 0.03)),
}


def _calibration(margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The slope and offset that turn margins into scores with both classes weighing alike."""
    spread = margins.std() or 1.0
    line = LogisticRegression(class_weight="balanced").fit(margins[:, None] / spread, targets)
    return np.array([line.coef_.item() / spread, line.intercept_.item()])


def _underfit(name: str, change: np.ndarray, targets: np.ndarray) -> Tensors:
    """The first capacity whose out-of-fold scores are normal enough in both classes, or else the nearest."""
    fit_one, capacities = LADDERS[name]
    fold = patient_folds(np.arange(len(targets)), targets, folds=3)
    tried = []
    for capacity in capacities:
        margins = np.empty(len(targets))
        for held in (fold == k for k in range(3)):
            margins[held] = MARGINS[name](fit_one(change[~held], targets[~held], capacity), change[held])
        normality = min(probplot(margins[targets == label])[1][2] for label in (0, 1))
        tried.append((normality, capacity, margins))
        if normality >= NORMAL_ENOUGH:
            break
    _, capacity, margins = max(tried, key=lambda trial: trial[0])
    chosen = {"capacity": np.array(capacity), "calibration": _calibration(margins, targets)}
    return fit_one(change, targets, capacity) | chosen


def dense_network() -> nn.Module:
    layers: list[nn.Module] = []
    for before, after, dropout in ((52, 64, 0.5), (64, 32, 0.4), (32, 32, 0.3), (32, 16, 0.2)):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(16, 1))


def convolutional_network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Dropout(0.2)),
        *(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Dropout(0.2)),
        *(nn.Flatten(), nn.Linear(8 * 4 * 5, 1)),
    )


def _balanced_loss(odds: float, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    weight = torch.tensor(odds, device=logits.device)
    return functional.binary_cross_entropy_with_logits(logits[:, 0], targets.float(), pos_weight=weight)


def _network(name: str, task: FitTask, spread: float) -> Tensors:
    def shaped(examples: Examples) -> Examples:
        change = (examples.inputs[0] / spread).astype(np.float32)
        return Examples((padded_grid(change) if name == "cnn" else change,), examples.targets)

    share = float(task.train.targets.mean())
    schedule = Schedule(epochs=60, weight_decay=0.1, loss=partial(_balanced_loss, (1 - share) / share))
    own = replace(task, train=shaped(task.train), stop=shaped(task.stop), progress=no_progress)
    tensors = train(convolutional_network if name == "cnn" else dense_network, own, schedule)
    return tensors | {"calibration": np.array([1.0, 0.0])}  # the loss has balanced the classes already


def fit(task: FitTask) -> Tensors:
    change = np.vstack([task.train.inputs[0], task.stop.inputs[0]])
    targets = np.r_[task.train.targets, task.stop.targets].astype(int)
    spread = float(change.std())
    tensors = {"spread": np.array(spread)}
    for done, (name, title) in enumerate(TITLES.items()):
        task.progress(done / len(TITLES), title)
        scaled = (change / spread).astype(np.float32)
        own = _underfit(name, scaled, targets) if name in LADDERS else _network(name, task, spread)
        tensors |= {f"{name}/{key}": array for key, array in own.items()}
    return tensors
