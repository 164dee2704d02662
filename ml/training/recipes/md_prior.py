"""Fits how fast real eyes' MD truly changes, and how much it scatters, by depth of damage.

Measured slopes are wider than true ones. The fit is by marginal likelihood, which takes the noise out.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import gammaln, logsumexp

from ml.exams import DAYS_A_YEAR
from ml.training.recipes.reporting import data_folder, write_arrays
from ml.verdict.chances import PRIOR_FILE, RATES_DB, MdSeries, Prior, rate_prior, scatter_prior

LEAST_FIELDS = 4
LOWEST_DB, HIGHEST_DB = -25, 5  # beyond them lie the floor and trigger-happy patients
# UWHVF's undamaged eyes, many without glaucoma, hardly ever change. A glaucoma clinic must expect worse.
LEAST_LOSS_WIDTH_DB = 0.15
START = np.array([-0.1] * 3 + [np.log(0.3)] * 3 + [np.log(0.15)] * 3 + [0.0] * 3 + [1.0])


def read_series(path: Path) -> list[MdSeries]:
    """The eyes of an exam table of MDs that have enough fields in the measurable range."""
    table = pd.read_csv(path, parse_dates=["date"]).sort_values("date")
    years, md = (table.date - table.date.min()).dt.days.to_numpy() / DAYS_A_YEAR, table.md.to_numpy()
    return [
        MdSeries(years[rows] - years[rows[0]], md[rows])
        for rows in table.groupby(["patient", "eye"]).indices.values()
        if len(rows) >= LEAST_FIELDS and md[rows].mean() > LOWEST_DB and md[rows].max() < HIGHEST_DB
    ]


def _prior(numbers: np.ndarray) -> Prior:
    positive = np.split(np.exp(numbers[3:]), [3, 6, 9])
    names = "loss_width_db", "gain_width_db", "scatter_db", "scatter_fields"
    return {"usual_rate_db": numbers[:3], **dict(zip(names, positive, strict=True))}


def fit(eyes: list[MdSeries]) -> Prior:
    levels, level_of = np.unique([round(eye.md.mean()) for eye in eyes], return_inverse=True)
    about = np.array([eye.squares_about(RATES_DB) for eye in eyes])
    freedom = np.array([len(eye.md) - 1 for eye in eyes])

    def surprise(numbers: np.ndarray) -> float:
        prior = _prior(numbers)
        rates = np.log([rate_prior(level, prior) for level in levels])[level_of]
        squares, fields = np.array([scatter_prior(level, prior) for level in levels])[level_of].T
        power = (fields + freedom) / 2
        by_rate = rates - power[:, None] * np.log(squares[:, None] + about)
        constant = gammaln(power) - gammaln(fields / 2) + fields / 2 * np.log(squares)
        return -np.mean(logsumexp(by_rate, axis=1) + constant)

    prior = _prior(minimize(surprise, START, method="L-BFGS-B", options={"ftol": 1e-6}).x)
    return prior | {"loss_width_db": np.maximum(prior["loss_width_db"], LEAST_LOSS_WIDTH_DB)}


def main() -> None:
    write_arrays(
        PRIOR_FILE, fit(read_series(data_folder(__doc__, "uwhvf_indices.csv") / "uwhvf_indices.csv"))
    )


if __name__ == "__main__":
    main()
