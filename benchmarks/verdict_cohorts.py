"""The eyes on which the verdict is measured: real, rearranged and simulated."""

import datetime as dt
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from clinic.analysis.cohort_table import TableEye, read_eyes
from ml.exams import DAYS_A_YEAR, SECTORS, Field, RnflScan, years_between
from ml.fields.grids import GRIDS
from ml.fields.layout import NUMBERS, XY
from ml.fields.norms import shipped_norms
from ml.oct.norms import AGEING_SD, AGEING_UM_A_YEAR
from ml.simulation.series import retest_like, staircase, truths, unreliable, whole_field_shifts
from ml.training.recipes.real_eyes import RealEye
from ml.verdict.anatomy import anatomy

START, AGE = dt.date(1995, 1, 1), 60.0
SECTOR_LOSS_DB = -1.5
RNFL_UM = np.array([62.0, 100, 88, 66, 88, 105])  # a glaucoma clinic's typical sectors

Noise = Callable[[np.ndarray, np.random.Generator], np.ndarray]
NOISES: dict[str, Noise] = {
    "reliable": staircase,
    "unreliable": unreliable,
    "whole-field shifts": whole_field_shifts,
    "retest-like": retest_like,
}


def rnfl_sectors(field_rates: np.ndarray, years: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Six sectors that age at each eye's own rate and, in half the eyes that get worse, thin with the field.

    The retest noise of 2.5 um is shared among the sectors to a degree that differs from eye to eye.
    """
    eyes, sectors = len(field_rates), anatomy(XY).sectors
    loss = field_rates @ sectors / sectors.sum(axis=0) * rng.gamma(1.5, 2, (eyes, 6))
    shares = np.where(rng.random((eyes, 1)) < 0.5, 1, RNFL_UM / RNFL_UM.mean())
    rates = rng.normal(-0.54, 0.23, (eyes, 1)) * shares + loss * (rng.random((eyes, 1)) < 0.5)
    shared, shape = rng.choice([0, 0.5, 1], (eyes, 1, 1)), (eyes, len(years), 6)
    between = np.sqrt(shared) * rng.normal(size=(*shape[:2], 1)) + np.sqrt(1 - shared) * rng.normal(
        size=shape
    )
    start = RNFL_UM * rng.lognormal(0, 0.15, (eyes, 1, 6))
    return np.round(start + rates[:, None] * years[:, None] + 2.5 * between + rng.normal(0, 0.8, shape))


def table(path: Path) -> list[TableEye]:
    return read_eyes(path, None, partial(print, file=sys.stderr))


def eye_of(years: np.ndarray, ages: np.ndarray, db: np.ndarray, um: np.ndarray | None = None) -> TableEye:
    dates = [START + dt.timedelta(round(year * DAYS_A_YEAR)) for year in years]
    full = np.full((len(db), 54), np.nan)
    full[:, NUMBERS - 1] = db
    fields = [
        Field(eye="OD", date=date, age=float(age), pattern="24-2", xy=GRIDS["24-2"], db=row)
        for date, age, row in zip(dates, ages, full, strict=True)
    ]
    scans = [
        RnflScan(
            eye="OD", date=date, age=float(age), sectors_um=dict(zip(SECTORS, row.tolist(), strict=True))
        )
        for date, age, row in zip(dates, ages, () if um is None else um, strict=False)
    ]
    return TableEye("", "OD", fields, scans, [])


def respaced(
    eyes: list[RealEye], rng: np.random.Generator | None = None, sector_loss: bool = False, visits: int = 10
) -> list[TableEye]:
    """Weekly retests, half a year apart and with age held still.

    `rng` shuffles them. For more visits than an eye has fields, it deals each field several times.
    """
    years, found = np.arange(visits) / 2, []
    for eye in eyes:
        dealt = np.tile(eye.db, (-(-visits // len(eye.db)), 1))
        db = (dealt if rng is None else rng.permutation(dealt))[:visits]
        if sector_loss and rng:
            db = np.maximum(db + years[:, None] * _sector_rate(db.mean(axis=0), rng), 0)
        found.append(eye_of(years, np.full(visits, eye.ages[0]), db))
    return found


def shuffled(eyes: list[RealEye], rng: np.random.Generator) -> list[TableEye]:
    """Total deviations in random order, with ageing put back."""
    return [
        eye_of(eye.years, eye.ages, np.maximum(rng.permutation(eye.db - eye.normal_db) + eye.normal_db, 0))
        for eye in eyes
    ]


def backwards(eyes: list[RealEye]) -> list[TableEye]:
    """The last field first. Each keeps its age, so that ageing passes for neither loss nor gain."""
    return [eye_of(eye.years[-1] - eye.years[::-1], eye.ages[::-1], eye.db[::-1]) for eye in eyes]


def with_rnfl_ageing(eyes: list[TableEye], rng: np.random.Generator) -> list[TableEye]:
    def aged(eye: TableEye, rate: float) -> TableEye:
        losses = [rate * years_between(eye.scans[0].date, scan.date) for scan in eye.scans]
        scans = [
            replace(scan, sectors_um={name: um + loss for name, um in scan.sectors_um.items()})
            for scan, loss in zip(eye.scans, losses, strict=True)
        ]
        return replace(eye, scans=scans)

    return [aged(eye, rng.normal(AGEING_UM_A_YEAR, AGEING_SD)) for eye in eyes]


def with_stable_scans(eyes: list[TableEye], rng: np.random.Generator) -> list[TableEye]:
    """Eyes of `respaced`, with a simulated scan at each visit that shows only ageing."""
    years = np.arange(len(eyes[0].fields)) / 2
    um = rnfl_sectors(np.zeros((len(eyes), len(XY))), years, rng)
    ages, no_points = np.full(len(years), AGE), np.zeros((len(years), len(XY)))
    return [
        replace(eye, scans=eye_of(years, ages, no_points, rows).scans)
        for eye, rows in zip(eyes, um, strict=True)
    ]


def _sector_rate(start_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One sector that has something left to lose: any above 15 dB, or else the best."""
    sectors = anatomy(XY).sectors
    means = start_db @ sectors / sectors.sum(axis=0)
    return SECTOR_LOSS_DB * sectors[:, rng.choice(np.flatnonzero(means >= min(15, means.max())))]


def simulated(
    real: list[RealEye],
    course: str,
    noise: Noise,
    count: int,
    visits: int,
    rng: np.random.Generator,
    oct: bool,
) -> list[TableEye]:
    """Half-yearly visits of ageing eyes whose course is "stable", "worsening" or "sector"."""
    start, rate = truths([(eye.years, eye.ageless_db) for eye in real], count, rng)
    if course != "worsening":
        rate = np.array([_sector_rate(db, rng) * (course == "sector") for db in start])
    years = np.arange(visits) / 2
    db = noise(start[:, None] + (rate + shipped_norms().slope_db)[:, None] * years[:, None], rng)
    um = rnfl_sectors(rate, years, rng) if oct else [None] * count
    return [eye_of(years, AGE + years, *arrays) for arrays in zip(db, um, strict=True)]
