"""How much a stable glaucomatous field varies on retesting. Fitted by `ml.training.recipes.retest`."""

import json
from functools import cache
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("retest.json")


@cache
def _tables() -> dict[str, np.ndarray]:
    return {name: np.array(values) for name, values in json.loads(FILE.read_text()).items()}


def noise_db(sensitivity_db: np.ndarray) -> np.ndarray:
    """The SD of a point's threshold, by its mean."""
    return np.interp(sensitivity_db, _tables()["sensitivity_db"], _tables()["noise_db"])


def change_limit_db(baseline_deviation_db: np.ndarray) -> np.ndarray:
    """The 5th percentile of the change in pattern deviation from the mean of two baseline fields."""
    return np.interp(baseline_deviation_db, _tables()["baseline_deviation_db"], _tables()["change_limit_db"])
