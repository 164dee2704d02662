"""The screening score's clock hours and macular grids, coloured by what each place adds to the score."""

from typing import NamedTuple

import numpy as np

from clinic.charts.disc import point_at, wedge
from clinic.charts.palette import TOKENS, rgb
from ml.exams import Side
from ml.oct.screening import HOURS

FULL_COLOUR = 1.5  # what an hour or a quadrant must add to Y to get the strongest colour
RAISES, LOWERS = rgb(TOKENS["raises"]), rgb(TOKENS["lowers"])
OUTER, INNER = 118, 56
CELL, MARGIN, CELLS_A_QUADRANT = 24, 20, 25


class Hour(NamedTuple):
    name: str
    outline: str  # like `x` and `y`, about the disc's centre
    x: float
    y: float
    um: float
    adds: float
    fill: str


class Cell(NamedTuple):
    x: int
    y: int
    um: float
    fill: str


def _colour(adds: float) -> str:
    strength = min(abs(adds) / FULL_COLOUR, 1) ** 0.7
    tint = RAISES if adds > 0 else LOWERS
    return "#" + "".join(f"{round(255 + (channel - 255) * strength):02x}" for channel in tint)


def clock_hours(um: np.ndarray, adds: np.ndarray, side: Side) -> list[Hour]:
    """The twelve hours as the fundus is seen: temporal is on the left in a right eye."""
    hours = []
    for hour, name in enumerate(HOURS):
        outline = wedge(30 * hour - 15, 30 * hour + 15, INNER, OUTER, side)
        middle = point_at(30 * hour, (OUTER + INNER) / 2 + 3, side)
        hours.append(Hour(name, outline, *middle, float(um[hour]), float(adds[hour]), _colour(adds[hour])))
    return hours


def grid_cells(um: np.ndarray, adds: np.ndarray, side: Side) -> list[Cell]:
    """One layer's hundred cells. The disc, and so the nasal side, is on the right in a right eye."""
    return [
        Cell(
            x=MARGIN + CELL * (9 - column if side == "OD" else column),
            y=MARGIN + CELL * row,
            um=float(um[row, column]),
            fill=_colour(CELLS_A_QUADRANT * float(adds[row, column])),
        )
        for row, column in np.ndindex(10, 10)
    ]
