"""Simulated visual fields: a true loss along a nerve fibre bundle, seen through a perimeter's noise."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ml.exams import NOT_SEEN_DB, Field, Printed, Side, years_between
from ml.fields.grids import GRIDS, blind_spot
from ml.fields.indices import FieldResult, field_results
from ml.fields.layout import GARWAY_HEATH, XY
from ml.fields.norms import shipped_norms
from ml.fields.series import build_series, kind_of, positions

MINUTES = {"SITA Fast": 3.4, "SITA Faster": 2.4, "Full Threshold": 10.0}  # for a healthy eye; otherwise 5


@dataclass(frozen=True, kw_only=True)
class Course:
    """What truly happens to an eye. Losses are positive dB, beyond normal ageing."""

    sector: str = "ti"  # of `ml.exams.SECTORS`: "ti" damages the upper field, "ts" the lower
    depth_db: float = 0.0  # in the middle of the bundle, at the first visit
    spread_degrees: float = 3.5  # how far the defect's edge fades into its surroundings
    rate_db: float = 0.0  # a year, in the middle of the bundle
    diffuse_db: float = 0.0
    diffuse_rate_db: float = 0.0  # a year at every point, as from a cataract
    slows_on: dt.date | None = None  # a treatment: from this day the rates are `slows_to` of what they were
    slows_to: float = 0.1
    drop_db: float = 0.0  # a sudden loss
    drop_on: dt.date | None = None  # by default, just before the last visit
    drop_side: Literal["left", "right"] | None = None  # only that half of the patient's view: a hemianopia
    noise: float = 1.0  # times a reliable patient's
    false_positives: float = 0.02  # on average


COURSES = {
    "healthy": Course(),
    "stable": Course(depth_db=13, diffuse_db=0.5),
    "slow": Course(depth_db=7, rate_db=1.3, diffuse_rate_db=0.05),
    "fast": Course(depth_db=5, rate_db=3.6, spread_degrees=5, diffuse_rate_db=0.35),
    "noisy": Course(depth_db=9, diffuse_db=1, noise=2.0, false_positives=0.13),
    "cataract": Course(diffuse_db=0.5, diffuse_rate_db=0.9),
    "sudden_drop": Course(depth_db=8, drop_db=11),
    "hemianopic": Course(drop_db=27, drop_side="left"),
    "advanced": Course(depth_db=42, spread_degrees=10, diffuse_db=7, rate_db=1, diffuse_rate_db=0.3),
}


def true_loss_db(course: Course, eye: Side, xy: np.ndarray, dates: Sequence[dt.date]) -> np.ndarray:
    """The loss at each date and point, without noise."""
    years = np.array([years_between(dates[0], date) for date in dates])[:, None]
    if course.slows_on is not None:
        years -= (1 - course.slows_to) * np.maximum(
            years - max(years_between(dates[0], course.slows_on), 0), 0
        )
    apart = np.linalg.norm(xy[:, None] - XY[GARWAY_HEATH[course.sector]], axis=2)
    bundle = np.exp(-0.5 * (apart / course.spread_degrees) ** 2).sum(axis=1)
    if course.sector not in ("t", "n"):  # arcuate bundles stop at the horizontal raphe
        bundle *= (xy[:, 1] > 0) == course.sector.endswith("i")
    bundle /= max(bundle.max(), 1)
    loss = bundle * (course.depth_db + course.rate_db * years)
    loss += course.diffuse_db + course.diffuse_rate_db * years

    struck = np.ones(len(xy), bool)
    if course.drop_side is not None:
        struck = ((xy[:, 0] > 0) == (eye == "OD")) == (course.drop_side == "right")
    after = np.array([date >= (course.drop_on or dates[-1]) for date in dates])
    return loss + course.drop_db * np.outer(after, struck)


def _normal_db(pattern: str, ages: np.ndarray) -> np.ndarray:
    """The nearest point's normal, falling off beyond the edge of the 24-2."""
    grid = "10-2" if pattern == "10-2" else "24-2"
    known = GRIDS[grid][~blind_spot(GRIDS[grid])]
    distance = np.linalg.norm(GRIDS[pattern][:, None] - known, axis=2)
    return shipped_norms(grid).normal_db(ages)[:, distance.argmin(axis=1)] - 0.25 * distance.min(axis=1)


def simulate_fields(
    course: Course | str,
    *,
    eye: Side,
    dates: Sequence[dt.date],
    age: float,
    seed: int,
    pattern: str = "24-2",
    strategy: str | Sequence[str] = "SITA Standard",
) -> tuple[Field, ...]:
    """One field for each date, in order. `age` is on the first; `strategy` is one for all, or one each.

    `course` may be a key of COURSES. More dates with the same seed leave the earlier fields as they were,
    unless they move a sudden drop.
    """
    course = COURSES[course] if isinstance(course, str) else course
    strategies = [strategy] * len(dates) if isinstance(strategy, str) else strategy
    xy, random = GRIDS[pattern], np.random.default_rng(seed)
    ages = np.array([age + years_between(dates[0], date) for date in dates])
    own_shape = random.normal(0, 0.5) + random.normal(0, 0.6, len(xy))
    losses = true_loss_db(course, eye, xy, dates)
    truths = _normal_db(pattern, ages) + own_shape - losses
    fields = []
    for date, years, truth, loss, name in zip(dates, ages, truths, losses, strategies, strict=True):
        # Scatter grows as sensitivity falls, from about 1.2 dB in health to 5 dB in deep defects.
        sd = course.noise * np.clip(np.exp(2.9 - 0.09 * truth), 1.0, 5.0)
        db = np.rint(truth + random.normal(0, 0.45 * course.noise) + random.normal(0, sd)).clip(max=40)
        db[blind_spot(xy)] = np.where(xy[blind_spot(xy), 1] > 0, min(random.integers(8, 27), db.max()), -1)
        damage = float(loss.clip(max=30).mean())
        minutes = MINUTES.get(name, 5.0) * (1 + 0.035 * damage + 0.003 * (years - 60)) * len(xy) / 54
        fields.append(
            Field(
                eye=eye,
                date=date,
                time=dt.time(int(random.integers(8, 17)), int(random.integers(60))),
                age=float(years),
                instrument="Simulated perimeter",
                pattern=pattern,
                xy=xy,
                db=np.where(db < 0, NOT_SEEN_DB, db),
                strategy=name,
                duration_s=round(60 * float(minutes) * random.lognormal(0, 0.07), 0),
                false_positives=min(round(random.gamma(3, course.false_positives / 3), 2), 0.6),
                false_negatives=min(round(random.gamma(2, 0.008 * course.noise + 0.003 * damage), 2), 0.6),
                fixation_losses=round(random.binomial(15, min(0.05 * course.noise, 1)) / 15, 2),
            )
        )
    return tuple(map(_with_print_out, fields, field_results(build_series(kind_of(fields[0]), fields))))


def _with_print_out(field: Field, ours: FieldResult) -> Field:
    """The simulated perimeter prints our own values, rounded as a real one rounds."""

    def spread(values: np.ndarray | None) -> np.ndarray | None:
        if values is None or ours.xy is None:
            return None
        full = np.full(len(field.xy), np.nan)
        full[positions(field.xy, ours.xy)] = values
        return full

    def rounded(value: float | None, digits: int) -> float | None:
        return None if value is None else round(value, digits)

    total, pattern = spread(ours.total_deviation_db), spread(ours.pattern_deviation_db)
    printed = Printed(
        md=rounded(ours.md, 2),
        psd=rounded(ours.psd, 2),
        vfi=rounded(ours.vfi, 0),
        ght=ours.ght,
        md_p=ours.md_p,
        psd_p=ours.psd_p,
        total_deviation_db=None if total is None else np.rint(total),
        total_deviation_p=spread(ours.total_deviation_p),
        pattern_deviation_db=np.rint(pattern) if pattern is not None and ours.pattern_valid else None,
        pattern_deviation_p=spread(ours.pattern_deviation_p) if ours.pattern_valid else None,
    )
    return replace(field, device=printed)
