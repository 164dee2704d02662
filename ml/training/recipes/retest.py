"""Noise by depth, and the limits of the event analysis, from stable eyes tested week after week."""

from itertools import combinations

import numpy as np

from ml.fields.maps import general_height
from ml.fields.retest import FILE
from ml.training.recipes.real_eyes import RealEye, read_eyes
from ml.training.recipes.reporting import data_folder, write_arrays

SENSITIVITY_EDGES_DB = (1, 4, 8, 12, 16, 20, 23, 26, 28, 30, 32)
DEVIATION_EDGES_DB = (-24, -20, -16, -12, -9, -7, -5, -4, -3, -2, -1, 0, 1)


def fit(eyes: list[RealEye]) -> dict[str, np.ndarray]:
    mean = np.concatenate([eye.db.mean(axis=0) for eye in eyes])
    variance = np.concatenate([eye.db.var(axis=0, ddof=1) for eye in eyes])
    depths = [np.digitize(mean, SENSITIVITY_EDGES_DB) == i for i in range(len(SENSITIVITY_EDGES_DB) + 1)]

    baselines, changes = [], []
    for eye in eyes:
        total = eye.db - eye.normal_db
        pattern = total - general_height(total)[:, None]
        for pair in combinations(range(len(pattern)), 2):
            baseline = pattern[list(pair)].mean(axis=0)
            change = np.delete(pattern, pair, axis=0) - baseline
            changes.append(change.ravel())
            baselines.append(np.broadcast_to(baseline, change.shape).ravel())
    baseline, change = np.concatenate(baselines), np.concatenate(changes)
    band = np.digitize(baseline, DEVIATION_EDGES_DB)
    bands = [band == i for i in range(len(DEVIATION_EDGES_DB) + 1)]
    limits = np.array([np.percentile(change[rows], 5) for rows in bands])
    # Deeper than the widest limit, it is the floor that narrows them. Such points are out of range.
    limits[: limits.argmin()] = limits.min()
    return {
        "sensitivity_db": np.array([mean[rows].mean() for rows in depths]),
        "noise_db": np.sqrt([variance[rows].mean() for rows in depths]),
        "baseline_deviation_db": np.array([baseline[rows].mean() for rows in bands]),
        "change_limit_db": limits,
    }


def main() -> None:
    write_arrays(FILE, fit(read_eyes(data_folder(__doc__, "retest.csv") / "retest.csv")))


if __name__ == "__main__":
    main()
