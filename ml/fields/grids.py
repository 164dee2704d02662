"""Humphrey test grids in right-eye layout: rows from the top, nasal (x < 0) to temporal, in degrees."""

from collections.abc import Iterable

import numpy as np

from ml.exams import Side


def reading_order(xy: np.ndarray) -> np.ndarray:
    """The indices that put points in rows from the top, nasal to temporal."""
    return np.lexsort((xy[:, 0], -xy[:, 1]))


def _grid(points: Iterable[tuple[int, int]]) -> np.ndarray:
    xy = np.array(list(points), dtype=float)
    xy = xy[reading_order(xy)]
    xy.flags.writeable = False
    return xy


def _disc(step: int, radius: float) -> list[tuple[int, int]]:
    axis = range(-9 * step // 2, 5 * step, step)
    return [(x, y) for x in axis for y in axis if np.hypot(x, y) < radius]


_24_2 = [*_disc(6, 24), (-27, 3), (-27, -3)]
_24_2C_EXTRA = [(5, 7), (-1, 5), (1, 5), (7, 5), (-5, 1), (-7, -1), (-7, -5), (-1, -5), (5, -7), (1, -9)]

EXTRA_24_2C = _grid(_24_2C_EXTRA)  # the points that it adds to the 24-2
GRIDS: dict[str, np.ndarray] = {
    "24-2": _grid(_24_2),
    "24-2C": _grid(_24_2 + _24_2C_EXTRA),
    "30-2": _grid(_disc(6, 29)),
    "10-2": _grid(_disc(2, 9.2)),
}


def blind_spot(xy: np.ndarray) -> np.ndarray:
    """True at the two points that fall on the disc and enter no index."""
    return (xy[:, 0] == 15) & (np.abs(xy[:, 1]) == 3)


def as_seen(xy: np.ndarray, eye: Side) -> np.ndarray:
    """Turn right-eye layout into the patient's view, in which a left eye's blind spot is on the left."""
    return np.asarray(xy, float) * (-1 if eye == "OS" else 1, 1) + 0.0  # never -0.0
