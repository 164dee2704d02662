"""Fits the normal models from a folder with healthy_24d2.csv and healthy_10d2.csv.

A few hundred fields cannot give a 0.5% limit at each point separately. So the points share the shape of
their tail, each scaled by its own smoothed spread, and the tail is read from people left out of the fit:
limits taken from a model's own sample are too tight for the next patient.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from ml.fields.ght import zone_sums
from ml.fields.grids import GRIDS, blind_spot
from ml.fields.maps import deviation_maps, general_height, mean_deviation, pattern_sd
from ml.fields.norms import FOLDER, LEVELS, HemifieldLimits, Norms

FILES = {"24-2": "healthy_24d2.csv", "10-2": "healthy_10d2.csv"}


@dataclass(frozen=True)
class Healthy:
    grid: str
    people: np.ndarray  # (fields,)
    ages: np.ndarray
    sensitivity_db: np.ndarray  # (fields, points)

    @property
    def xy(self) -> np.ndarray:
        return GRIDS[self.grid][~blind_spot(GRIDS[self.grid])]

    @property
    def weights(self) -> np.ndarray:
        """Each field's weight, so that a person counts once however often tested."""
        _, person, tests = np.unique(self.people, return_inverse=True, return_counts=True)
        return 1 / tests[person]

    def only(self, rows: np.ndarray) -> "Healthy":
        return Healthy(self.grid, self.people[rows], self.ages[rows], self.sensitivity_db[rows])


def read_healthy(folder: Path, grid: str) -> Healthy:
    table = pd.read_csv(folder / FILES[grid])
    columns = [f"s{i + 1}" for i in np.flatnonzero(~blind_spot(GRIDS[grid]))]
    return Healthy(grid, table.patient.to_numpy(), table.age.to_numpy(float), table[columns].to_numpy(float))


def _smooth(xy: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The nearest quadratic surface over the field."""
    x, y = xy.T
    surface = np.column_stack([np.ones(len(xy)), x, y, x * x, y * y, x * y])
    return surface @ np.linalg.lstsq(surface, values)[0]


def _hill_of_vision(healthy: Healthy) -> tuple[np.ndarray, np.ndarray]:
    """Intercept and age slope. Each point keeps its own mean; the noisier slopes are smoothed."""
    weights = healthy.weights
    slope = _smooth(healthy.xy, np.polyfit(healthy.ages, healthy.sensitivity_db, 1, w=np.sqrt(weights))[0])
    intercept = np.average(healthy.sensitivity_db - slope * healthy.ages[:, None], axis=0, weights=weights)
    return intercept, slope


def _left_out_deviations(healthy: Healthy) -> np.ndarray:
    """Each person's total deviations from a model fitted to everyone else."""
    deviations = np.empty_like(healthy.sensitivity_db)
    for person in np.unique(healthy.people):
        own = healthy.people == person
        intercept, slope = _hill_of_vision(healthy.only(~own))
        deviations[own] = healthy.sensitivity_db[own] - intercept - slope * healthy.ages[own, None]
    return deviations


def _spread(xy: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Halfway, in logarithms, between each point's SD and the smooth surface through them all."""
    log_sd = np.log(deviations.std(axis=0, ddof=1))
    return np.exp((log_sd + _smooth(xy, log_sd)) / 2)


def _quantile(values: np.ndarray, levels: object) -> np.ndarray:
    """Of the (n + 1) kind, which a new draw falls below at the stated rate."""
    return np.quantile(values, np.asarray(levels), method="weibull")


def _point_limits(xy: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    centre, spread = _smooth(xy, deviations.mean(axis=0)), _spread(xy, deviations)
    return centre + _quantile((deviations - centre) / spread, LEVELS)[:, None] * spread


def _hemifield_limits(deviations: np.ndarray, norms: Norms) -> HemifieldLimits:
    """The five zone pairs share their percentiles, scaled by each pair's spread."""
    maps = deviation_maps(deviations, norms)
    upper, lower = zone_sums(maps, norms)
    difference = np.abs(upper - lower)
    scale = np.sqrt(difference.mean(axis=0) * difference.mean())
    borderline, outside = _quantile(difference / scale, (0.97, 0.99))
    return HemifieldLimits(
        outside=outside * scale,
        borderline=borderline * scale,
        zone_sum=_quantile(np.vstack([upper, lower]) / scale, 0.995) * scale,
        height_db=_quantile(maps.general_height_db, (0.005, 0.995)),
    )


def fit(healthy: Healthy) -> Norms:
    intercept, slope = _hill_of_vision(healthy)
    total = _left_out_deviations(healthy)
    sd = _spread(healthy.xy, total)
    md = mean_deviation(total, sd)
    norms = Norms(
        name=f"Arcuate {healthy.grid}, {len(np.unique(healthy.people))} healthy people",
        grid=healthy.grid,
        intercept_db=intercept,
        slope_db=slope,
        sd_db=sd,
        total_limits_db=_point_limits(healthy.xy, total),
        pattern_limits_db=_point_limits(healthy.xy, total - general_height(total)[:, None]),
        md_limits_db=_quantile(md, LEVELS),
        psd_limits_db=_quantile(pattern_sd(total, md, sd), 1 - np.array(LEVELS)),
        ages=(float(healthy.ages.min()), float(healthy.ages.max())),
    )
    return replace(norms, hemifield=_hemifield_limits(total, norms)) if healthy.grid == "24-2" else norms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=FOLDER)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for grid in FILES:
        norms = fit(read_healthy(arguments.folder, grid))
        path = arguments.out / f"{grid}.json"
        path.write_bytes(msgspec.json.encode(norms, enc_hook=lambda array: array.round(5).tolist()) + b"\n")
        print(f"{path}: {norms.name}")


if __name__ == "__main__":
    main()
