"""Stable and worsening 24-2 series under many kinds of noise, from which the verdict learns its odds."""

from dataclasses import dataclass

import numpy as np

from ml.fields.layout import XY
from ml.fields.retest import noise_db
from ml.simulation.series import staircase, truths
from ml.training.recipes.real_eyes import RealEye
from ml.verdict.anatomy import anatomy

BACKWARDS = 0.35  # the share of rearranged real series
WANDERING_YEARS = 4.0


@dataclass(frozen=True, eq=False)
class Courses:
    """Series of one length."""

    years: np.ndarray  # (eyes, fields)
    db: np.ndarray  # (eyes, fields, points)
    rate: np.ndarray  # (eyes, points) in dB a year; 0 throughout in a stable eye


def _some(share: float, eyes: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((eyes, 1, 1)) < share


def _visit_years(eyes: int, fields: int, rng: np.random.Generator) -> np.ndarray:
    """Most eyes come every four to twelve months; half of them irregularly."""
    usual_gap = rng.lognormal(np.log(0.55), 0.45, (eyes, 1))
    gaps = usual_gap * np.where(rng.random((eyes, 1)) < 0.5, 1, rng.gamma(4, 1 / 4, (eyes, fields)))
    return np.cumsum(gaps, axis=1)


def _truths(real: list[RealEye], eyes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Starting fields, and rates that are 0 in half the eyes. Some loss is faster, and some diffuse."""
    start, rate = truths([(eye.years, eye.ageless_db) for eye in real if len(eye.years) >= 5], eyes, rng)
    diffuse = -rng.lognormal(np.log(0.6), 0.6, (eyes, 1)) * (rng.random((eyes, 1)) < 0.08)
    pace = rng.choice([1, 2, 5, 12], (eyes, 1), p=[0.82, 0.1, 0.05, 0.03])
    rate = np.where(diffuse < 0, diffuse + 0.3 * rate, pace * rate)
    return start, rate * (rng.random((eyes, 1)) < 0.5)


def _loss_db(rate: np.ndarray, years: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(eyes, fields, points). Most loss is steady; a fifth of it comes faster, within a part of the time."""
    elapsed, (eyes, fields) = years - years[:, :1], years.shape
    begins = rng.integers(0, fields - 2, (eyes, 1))
    spell = ((np.arange(fields) - begins) / rng.integers(1, fields, (eyes, 1))).clip(0, 1)
    uneven = rng.random((eyes, 1)) < 0.2
    return rate[:, None] * np.where(uneven, spell * elapsed[:, -1:], elapsed)[..., None]


def _wandering(years: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Over years a real field drifts up or down, as a whole and in patches, and partly drifts back."""
    eyes, fields = years.shape
    near = anatomy(XY).near / np.linalg.norm(anatomy(XY).near, axis=0)
    steps = rng.normal(size=(eyes, fields, 1)) + rng.normal(size=(eyes, fields, len(XY))) @ near
    kept = np.exp(-np.diff(years) / WANDERING_YEARS)[..., None]
    for field in range(1, fields):
        share = kept[:, field - 1]
        steps[:, field] = share * steps[:, field - 1] + np.sqrt(1 - share**2) * steps[:, field]
    return steps * rng.exponential(0.6, (eyes, 1, 1))


def _harmless_changes(years: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(eyes, fields, points) of what is not glaucoma: swings, a bad day, learning, uneven ageing."""
    eyes, fields = years.shape
    visits, bundles = (eyes, fields, 1), anatomy(XY).bundle / anatomy(XY).bundle.max(axis=0)
    swings = rng.normal(size=visits) * rng.exponential(0.5, (eyes, 1, 1)) * _some(0.35, eyes, rng)
    jumps = rng.choice([-2, 0, 2], visits, p=[0.05, 0.9, 0.05]) * _some(0.2, eyes, rng)
    region = np.where(_some(0.5, eyes, rng), 1, bundles.T[rng.integers(len(XY), size=(eyes, 1))])
    bad_day = -rng.exponential(4, visits) * (rng.random(visits) < 0.015) * region
    learning = -rng.exponential(1, (eyes, 1, 1)) * _some(0.1, eyes, rng) * 0.4 ** np.arange(fields)[:, None]
    ageing = rng.normal(0, 0.03, (eyes, 1, 1)) + rng.normal(0, 0.03, (eyes, 1, len(XY)))
    return swings + jumps + bad_day + learning + ageing * years[..., None]


def _by_staircase(true_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    eyes = len(true_db)
    false_positives = np.where(_some(0.3, eyes, rng), 0.2, 0.06) * rng.random((eyes, 1, 1))
    return staircase(true_db, rng, false_positives, rng.uniform(0, 0.04, (eyes, 1, 1)))


def _by_sita(true_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The retest eyes' noise by depth, which neighbours share to a degree that differs from eye to eye."""
    grid, eyes = anatomy(XY), (len(true_db), 1, 1)
    noise = rng.standard_t(5, true_db.shape) * 0.65
    for pool, most in ((grid.near, 0.7), (grid.bundle, 0.4)):
        shared = rng.standard_t(8, true_db.shape) @ (pool / np.linalg.norm(pool, axis=0))
        noise += shared * rng.uniform(0, most, eyes)
    noise += rng.normal(size=(*true_db.shape[:2], 1)) * rng.uniform(0.1, 0.4, eyes)
    size = noise_db(np.where(true_db > -3, np.maximum(true_db, 8), 2)) * rng.lognormal(0, 0.3, eyes)
    return np.clip(np.round(true_db + size * noise), 0, 40)


def simulated(real: list[RealEye], eyes: int, fields: int, rng: np.random.Generator) -> Courses:
    """Real fields and real patterns of change, tested by a simulated perimeter."""
    years, (start, rate) = _visit_years(eyes, fields, rng), _truths(real, eyes, rng)
    true_db = start[:, None] + _loss_db(rate, years, rng) + _harmless_changes(years, rng)
    by_staircase, by_sita = np.array_split(true_db, [eyes * 3 // 5])
    by_sita += _wandering(years[len(by_staircase) :], rng)
    return Courses(years, np.concatenate([_by_staircase(by_staircase, rng), _by_sita(by_sita, rng)]), rate)


def rearranged(real: list[RealEye], eyes: int, fields: int, rng: np.random.Generator) -> Courses:
    """Real series, shuffled or run backwards so that they hold noise but no loss. Half then have loss added.

    Backwards, a series keeps the slow wandering that shuffling destroys.
    """
    enough = [eye for eye in real if len(eye.years) >= fields]
    years, db = _visit_years(eyes, fields, rng), np.empty((eyes, fields, len(XY)))
    for row, index in enumerate(rng.integers(len(enough), size=eyes)):
        eye = enough[index]
        if rng.random() < BACKWARDS:
            years[row], db[row] = -eye.years[::-1][:fields], eye.ageless_db[::-1][:fields]
        else:
            db[row] = rng.permutation(eye.ageless_db)[:fields]
    # So few eyes could be learned by heart. Turning half upside down, and a little noise, prevent that.
    upside_down = np.linalg.norm(XY[:, None] - XY * (1, -1), axis=2).argmin(axis=0)
    db[::2] = db[::2, :, upside_down]
    db += (rng.normal(0, 0.5, db.shape) + rng.normal(0, 1, (eyes, 1, len(XY)))) * (db > 0)
    rate = _truths(real, eyes, rng)[1] * (db.mean(axis=1) > 2)
    db += _loss_db(rate, years, rng) * (db > 0)
    return Courses(years, db.clip(min=0), rate)
