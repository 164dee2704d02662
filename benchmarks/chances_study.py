"""Are the verdict's chances of fast loss right? Known rates, with real eyes' noise. Prints Markdown."""

import argparse
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.harness import SHARED
from ml.training.recipes.md_prior import read_series
from ml.training.recipes.real_eyes import read_eyes
from ml.verdict.chances import RATES_DB, MdSeries, rate_prior, shipped_prior

LOSSES_DB = (0.5, 1.0)
BANDS = (0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1)
LONG_FIELDS = 8
Rates = Callable[[float, np.random.Generator], float]


def long_term_noise(folder: Path) -> list[np.ndarray]:
    """Long real series' MD with each one's line taken out, and its scatter restored to full size."""
    eyes = [eye for eye in read_series(folder / "uwhvf_indices.csv") if len(eye.md) >= LONG_FIELDS]
    return [
        eye.md.mean() + eye.line.residuals[:, 0] * np.sqrt((len(eye.md) - 1) / (len(eye.md) - 2))
        for eye in eyes
    ]


def retest_noise(folder: Path) -> list[np.ndarray]:
    return [(eye.db - eye.normal_db).mean(axis=1) for eye in read_eyes(folder / "retest.csv")]


def fitted_rates(level_db: float, rng: np.random.Generator) -> float:
    return rng.choice(RATES_DB, p=rate_prior(level_db, shipped_prior()))


def published_rates(level_db: float, rng: np.random.Generator) -> float:
    """Another clinic's, whatever the damage: 4.3% lose 1 to 2 dB a year and 1.5% more (Chauhan 2014)."""
    return rng.normal(0.1, 0.15) - rng.lognormal(np.log(0.2), 1.08)


def trial(noises: list[np.ndarray], rates: Rates, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The chances given and what was true, (eyes, losses), from 3 to 8 fields, 4 to 15 months apart."""
    rng, said, true = np.random.default_rng(0), [], []
    for index in rng.integers(len(noises), size=count):
        md = rng.permutation(noises[index])[: rng.integers(3, LONG_FIELDS + 1)]
        years, rate = np.cumsum(rng.uniform(1 / 3, 1.25, len(md))), rates(md.mean(), rng)
        said.append(MdSeries(years, md + rate * (years - years.mean())).chances(*LOSSES_DB))
        true.append([rate < -loss for loss in LOSSES_DB])
    return np.array(said), np.array(true)


def by_band(said: np.ndarray, true: np.ndarray) -> list[tuple[float, float]]:
    """The mean chance given and the share that came true, in each of `BANDS`."""
    band = np.digitize(said, BANDS[1:-1])
    return [(said[band == i].mean(), true[band == i].mean()) for i in range(len(BANDS) - 1)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chances_study", description=__doc__)
    parser.add_argument("--eyes", type=int, default=20_000)
    parser.add_argument("--data", type=Path, default=SHARED / "fields")
    arguments = parser.parse_args()
    long_term, retest = long_term_noise(arguments.data), retest_noise(arguments.data)
    bands = [f"{low:.0%} to {high:.0%}" for low, high in pairwise(BANDS)]
    rows = [["Chance given / came true, %", "Over", *bands], ["---"] * (len(bands) + 2)]
    for name, noises, rates in (
        ("Long-term noise, UWHVF's rates", long_term, fitted_rates),
        ("Weekly retest noise, UWHVF's rates", retest, fitted_rates),
        ("Long-term noise, another clinic's rates", long_term, published_rates),
    ):
        said, true = trial(noises, rates, arguments.eyes)
        for column, loss in enumerate(LOSSES_DB):
            cells = [f"{100 * a:.0f} / {100 * b:.0f}" for a, b in by_band(said[:, column], true[:, column])]
            rows.append([name, f"{loss:g} dB", *cells])
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
