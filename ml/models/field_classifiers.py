"""The field study's six classifiers. They run in NumPy, from the arrays that their recipe exports."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from ml.exams import EyeRecord, Field
from ml.fields.change import NORMALISATIONS, pointwise_change
from ml.fields.layout import XY
from ml.fields.maps import mean_deviation
from ml.fields.method import MIN_FIELDS
from ml.fields.norms import shipped_norms
from ml.fields.series import STUDY_KIND, build_series, split_series
from ml.models.cards import Tensors, Weights
from ml.models.contract import CannotTell, Case, Explanation, Eye, Inputs, Label, Model, Options

TITLES = {
    "logistic": "Logistic regression",
    "forest": "Random forest",
    "xgboost": "XGBoost",
    "svc": "Support vector classifier",
    "dense": "Neural network",
    "cnn": "Convolutional network",
}
BASELINE = "MD change alone"
THRESHOLD = 0.5  # scores weigh both classes equally, so they are no probability in a real clinic

_ROWS, _COLUMNS = ((21 - XY[:, 1]) // 6).astype(int), ((XY[:, 0] + 27) // 6).astype(int)


def padded_grid(change: np.ndarray) -> np.ndarray:
    """Lay (eyes, 52) points out as (eyes, 1, 8, 9), with zeros in the corners and the blind spot."""
    grid = np.zeros((len(change), 1, 8, 9), change.dtype)
    grid[:, 0, _ROWS, _COLUMNS] = change
    return grid


def _linear(own: Tensors, change: np.ndarray) -> np.ndarray:
    return change @ own["weight"] + own["bias"]


def _trees(own: Tensors, change: np.ndarray) -> np.ndarray:
    """The sum of the leaves reached. All trees descend together; a leaf is its own child."""
    eyes = np.arange(len(change))[:, None]
    node = np.tile(own["roots"], (len(change), 1))
    for _ in range(int(own["depth"])):
        left = change[eyes, own["feature"][node]] <= own["threshold"][node]
        node = np.where(left, own["left"][node], own["right"][node])
    return own["value"][node].sum(axis=1)


def _network(own: Tensors, values: np.ndarray) -> np.ndarray:
    """Layers in the order of their numbers, with a ReLU between each two."""
    for depth, layer in enumerate(sorted(int(name.split(".")[0]) for name in own if name.endswith(".bias"))):
        weight, bias = own[f"{layer}.weight"], own[f"{layer}.bias"]
        values = np.maximum(values, 0) if depth else values
        if weight.ndim == 4:
            windows = sliding_window_view(values, weight.shape[2:], axis=(2, 3))
            values = np.moveaxis(np.tensordot(windows, weight, ((1, 4, 5), (1, 2, 3))) + bias, 3, 1)
        else:
            values = values.reshape(len(values), -1) @ weight.T + bias
    return values[:, 0]


MARGINS: dict[str, Callable[[Tensors, np.ndarray], np.ndarray]] = {
    "logistic": _linear,
    "forest": _trees,
    "xgboost": _trees,
    "svc": _linear,
    "dense": _network,
    "cnn": lambda own, change: _network(own, padded_grid(change)),
}


def six_scores(tensors: Tensors, change: np.ndarray) -> np.ndarray:
    """Each classifier's score for (eyes, 52) changes: (eyes, 6), in the order of TITLES."""
    scaled = (change / tensors["spread"]).astype(np.float32)
    columns = []
    for name in TITLES:
        own = {key.removeprefix(f"{name}/"): array for key, array in tensors.items() if key.startswith(name)}
        slope, offset = own["calibration"]
        columns.append(expit(slope * MARGINS[name](own, scaled) + offset))
    return np.column_stack(columns)


class FieldClassifiers(Model):
    """One case an eye: its current 24-2 SITA series. The score is the mean of the six."""

    name = "field-progression"
    title = "Six classifiers of visual-field progression"
    question = "field-progression"
    kinds = ("field",)
    choices = {"normalisation": NORMALISATIONS}
    batch_size = 1024

    def cases(self, eye: Eye, options: Options) -> list[Case]:
        fields = tuple(exam for exam in eye.exams if isinstance(exam, Field))
        return [
            Case(exam=series.fields[-1], others=series.fields[:-1])
            for series in split_series(EyeRecord(fields=fields, baselines=eye.baselines)).series
            if series.current and series.kind == STUDY_KIND and series.fields
        ]

    def target(self, case: Case, label: Label) -> bool | None:
        if label.answer == "progressing":
            # Progression before a new baseline says nothing about the series after it.
            first = (*case.others, case.exam)[0].date
            return True if label.since is None or first <= label.since <= case.exam.date else None
        return False if label.until is None or case.exam.date <= label.until else None

    def prepare(self, case: Case, options: Options) -> Inputs:
        fields = [exam for exam in (*case.others, case.exam) if isinstance(exam, Field)]
        if len(fields) < MIN_FIELDS:
            raise CannotTell(f"Needs {MIN_FIELDS} reliable 24-2 SITA fields; this series has {len(fields)}.")
        series = build_series(STUDY_KIND, fields)
        how = options.get("normalisation", NORMALISATIONS[0])
        return (pointwise_change(series.years, series.total_deviation_db, how).astype(np.float32),)

    def baselines(self, case: Case, options: Options) -> dict[str, float]:
        change = self.prepare(case, options)[0]
        return {BASELINE: -float(mean_deviation(change, shipped_norms().sd_db))}

    def probabilities(self, weights: Weights, inputs: Inputs) -> np.ndarray:
        return six_scores(weights.tensors, inputs[0]).mean(axis=1)

    def explain(self, weights: Weights, case: Case) -> Explanation:
        change = self.prepare(case, weights.card.options)[0]
        return {"change_db": change, "scores": six_scores(weights.tensors, change[None])[0]}
