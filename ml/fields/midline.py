"""Steps in a field at the vertical midline, which glaucoma does not respect."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ml.fields.maps import general_height

CLEAR_STEP_DB = 8.0  # enough by itself
FAINT_STEP_DB = 4.5  # enough when the other eye has its counterpart
BESIDE_DEGREES = 6.0
BESIDE_SHARE = 0.75
SPARED_WITHIN_DB = 5.0
PATCH_STEP_DB, PATCH_BESIDE, PATCH_POINTS = 12.0, 2, 3
HIGHEST_DB = 3.0  # a point above this is a false press, and must not make its mirror image look lost


@dataclass(frozen=True)
class Step:
    """One side of a field that is worse than its mirror image, right up to the midline."""

    side: str  # "temporal" or "nasal"
    halves: frozenset[str]  # of "upper" and "lower": where the step is at least faint
    clear_halves: frozenset[str]
    leaning_halves: frozenset[str]  # where that side is worse on average, whatever it does at the midline
    patch_halves: frozenset[str]  # where it has a deep patch that stops at part of the midline


def part_named(halves: Collection[str], side: str) -> str:
    """Such as "temporal half" or "upper left quadrant"."""
    return f"{side} half" if len(halves) == 2 else f"{min(halves)} {side} quadrant"


@lru_cache(maxsize=64)
def _pairs(points: bytes, octopus: bool) -> tuple[tuple[str, np.ndarray, np.ndarray, np.ndarray], ...]:
    """For each half: its temporal points, their mirror images, and which pairs lie beside the midline."""
    xy = np.frombuffer(points).reshape(-1, 2)
    mirrored = np.abs(xy[:, None] * (-1, 1) - xy).max(axis=2) < 0.5
    temporal, nasal = np.argwhere(mirrored & (xy[:, 0] > 0)[:, None]).T
    x, y = xy[temporal].T
    if octopus:
        beside = x <= np.maximum(BESIDE_DEGREES, np.abs(y) / 2)
    else:
        beside = x <= min(BESIDE_DEGREES, 2 * x.min(initial=BESIDE_DEGREES) + 1)
    halves = (("upper", y > 0), ("lower", y < 0))
    return tuple(
        (name, temporal[half], nasal[half], beside[half]) for name, half in halves if beside[half].sum() >= 3
    )


def _reaches(step: np.ndarray, beside: np.ndarray, least_db: float) -> bool:
    """Along most of the midline, and at half the points further out."""
    over = step >= least_db
    along = np.count_nonzero(over & beside) >= BESIDE_SHARE * np.count_nonzero(beside)
    return bool(along and 2 * np.count_nonzero(over) >= len(over))


def _is_patch(step: np.ndarray, beside: np.ndarray, kept_db: np.ndarray) -> bool:
    """Deep loss that stops at part of the midline, as when the centre is spared or is all that is lost.

    Nothing across the midline may be lost instead, which would make it patchy loss of both sides.
    """
    deep = (step >= PATCH_STEP_DB) & (kept_db >= -SPARED_WITHIN_DB)
    enough = np.count_nonzero(deep & beside) >= PATCH_BESIDE and np.count_nonzero(deep) >= PATCH_POINTS
    return bool(enough and step.min() > -CLEAR_STEP_DB)


def steps_in(xy: np.ndarray, deviation: np.ndarray, scale: str) -> list[Step]:
    """The sides of this field that step down at the vertical midline. `deviation` is in dB at `xy`."""
    halves = _pairs(xy.tobytes(), scale == "octopus")
    deviation = np.minimum(deviation, HIGHEST_DB)
    found = []
    for side in ("temporal", "nasal"):
        leaning, faint, clear, patches, spared = set(), set(), set(), set(), []
        for name, temporal, nasal, beside in halves:
            lost, kept = (temporal, nasal) if side == "temporal" else (nasal, temporal)
            step = deviation[kept] - deviation[lost]
            if step.sum() >= FAINT_STEP_DB * len(step):
                leaning.add(name)
            if _is_patch(step, beside, deviation[kept]):
                patches.add(name)
            if _reaches(step, beside, FAINT_STEP_DB):
                faint.add(name)
                if _reaches(step, beside, CLEAR_STEP_DB):
                    clear.add(name)
                    spared += deviation[kept][beside].tolist()
        # An arcuate defect also fades out towards the blind spot, but does not leave that side intact.
        fades = side == "nasal" and len(clear) == 1
        if fades and np.median(spared) < general_height(deviation) - SPARED_WITHIN_DB:
            clear = set()
        if faint or leaning or patches:
            found.append(Step(side, *map(frozenset, (faint, clear, leaning, patches))))
    return found
