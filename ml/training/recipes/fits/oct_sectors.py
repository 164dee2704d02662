"""Fits the sector model: a monotone ridge regression for each set of inputs."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ml.models.cards import Tensors
from ml.models.oct_sectors import HEADS, Z_RANGE
from ml.training.examples import FitTask

RIDGE = 0.03
AGE_BAND_YEARS = 5
MIN_EYES_A_HEAD = 5  # of each class


def age_matching(ages: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weights that give both classes the same number of eyes in every band of age."""
    band = (np.clip(ages, 30, 84) // AGE_BAND_YEARS).astype(int)
    yes, no = (np.bincount(band, side)[band] for side in (targets, 1 - targets))
    # The small addition keeps a fit possible where the classes' ages do not overlap at all.
    weights = (np.minimum(yes, no) + 0.05) / np.where(targets, yes, no)
    return weights / weights.mean()


def _regression(z: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Coefficients, then the intercept. None is positive, so thinning never lowers the score."""

    design = np.column_stack([z, np.ones(len(z))])
    ridge = np.append(np.full(z.shape[1], RIDGE), 0)

    def cost(beta: np.ndarray) -> tuple[float, np.ndarray]:
        logit = design @ beta
        value = np.mean(weights * (np.logaddexp(0, logit) - targets * logit)) + ridge @ beta**2 / 2
        return value, design.T @ (weights * (expit(logit) - targets)) / len(z) + ridge * beta

    bounds = [(None, 0)] * z.shape[1] + [(None, None)]
    return minimize(cost, np.zeros(design.shape[1]), jac=True, bounds=bounds, method="L-BFGS-B").x


def fit(task: FitTask) -> Tensors:
    """Learn from the `stop` examples too, since a ridge regression needs no early stopping."""
    z, ages = (np.concatenate(pair) for pair in zip(task.train.inputs, task.stop.inputs, strict=True))
    targets = np.concatenate([task.train.targets, task.stop.targets])
    tensors = {}
    for head, layers in HEADS.items():
        read = z[:, list(layers)].reshape(len(z), -1).clip(*Z_RANGE)
        rows = np.isfinite(read).all(axis=1)
        if np.bincount(targets[rows], minlength=2).min() >= MIN_EYES_A_HEAD:
            tensors[head] = _regression(read[rows], targets[rows], age_matching(ages[rows], targets[rows]))
    return tensors
