"""What every reader of fields shares: the names of things, and points put into right-eye layout."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from clinic.readers import cells
from clinic.readers.cells import BadValue
from ml.exams import NOT_SEEN_DB, Field, Side
from ml.fields import grids
from ml.fields.grids import GRIDS, blind_spot, reading_order

MAX_DB = 51.0  # the dimmest stimulus of a Humphrey perimeter
SIZES = ("I", "II", "III", "IV", "V")
LEVELS = (1.0, 0.05, 0.02, 0.01, 0.005)  # a print-out's symbols, from the normal dot
Point = tuple[float, float]

_STRATEGIES = {
    "sita": "SITA",
    "sitastandard": "SITA Standard",
    "sitastd": "SITA Standard",
    "standard": "SITA Standard",
    "ss": "SITA Standard",
    "sitafast": "SITA Fast",
    "fast": "SITA Fast",
    "sf": "SITA Fast",
    "sitafaster": "SITA Faster",
    "faster": "SITA Faster",
    "sfr": "SITA Faster",
    "sitaswap": "SITA SWAP",
    "ssw": "SITA SWAP",
    "fullthreshold": "Full Threshold",
    "ft": "Full Threshold",
    "全阈值": "Full Threshold",
    "fastpac": "FastPac",
    "fp": "FastPac",
    "top": "TOP",
    "dynamic": "Dynamic",
    "normal": "Normal",
}


@lru_cache(maxsize=200)
def strategy_name(text: str) -> str:
    """One spelling for each strategy. An unknown one keeps its own."""
    return _STRATEGIES.get(re.sub(r"[\W_]+", "", text.lower()), text.strip()) or "SITA"


@lru_cache(maxsize=200)
def stimulus_size(text: str) -> str:
    plain = re.sub(r"goldmann|size|white|[\s,]|\.0$", "", text.lower()).upper()
    if plain.lower() in cells.MISSING:
        return "III"
    if plain in SIZES:
        return plain
    if plain in ("1", "2", "3", "4", "5"):
        return SIZES[int(plain) - 1]
    raise BadValue("is not a stimulus size from I to V")


def threshold(text: str) -> float:
    """A threshold in dB as tables and print-outs write it; NaN if there is none."""
    if text.replace(" ", "").lower().removesuffix("db") == "<0":
        return NOT_SEEN_DB
    value = cells.number(text)
    if value is None:
        return np.nan
    if not NOT_SEEN_DB <= value <= MAX_DB:
        raise BadValue(f"is not a possible threshold (<0, or 0 to {MAX_DB:g} dB)")
    return NOT_SEEN_DB if value < 0 else value


def probability(text: str) -> float | None:
    """A printed probability as a fraction: 0.005 for P < 0.5%, and 1 for one that is not significant."""
    if match := re.search(r"<\s*(\d+(?:[.,]\d+)?)\s*%", text):
        return float(match[1].replace(",", ".")) / 100
    return 1.0 if "not significant" in text.lower() else None


def ght_name(text: str) -> str | None:
    return " ".join(text.replace("*", "").lower().split()) or None


class Layout:
    """The points of one test, given as the patient saw them, and where each goes in right-eye layout."""

    def __init__(
        self, seen: Sequence[Point], eye: Side, pattern: str = "", *, own_grid: bool = False
    ) -> None:
        if not seen or not np.isfinite(seen).all() or np.abs(seen).max() > 90:
            raise BadValue("the test has no usable point positions")
        if len(set(seen)) < len(seen):
            raise BadValue("the test has the same point twice")
        xy = np.array(seen, dtype=float) * (-1 if eye == "OS" else 1, 1) + 0.0  # + 0.0 turns -0 into 0
        order = reading_order(xy)
        self.seen = [seen[at] for at in order]
        self.xy, self.pattern = xy[order], pattern
        self.blind = np.zeros(len(xy), dtype=bool)
        if not own_grid:
            self.pattern = _grid_name(self.xy, pattern, eye)
            self.xy = GRIDS[self.pattern]
            self.blind = blind_spot(self.xy)

    def thresholds(self, by_point: Mapping[Point, float]) -> np.ndarray:
        db = np.array([by_point.get(point, np.nan) for point in self.seen], dtype=float)
        bad = np.where(np.isnan(db), ~self.blind, (db < NOT_SEEN_DB) | (db > MAX_DB))
        if bad.any():
            at = int(bad.argmax())
            what = "no threshold" if np.isnan(db[at]) else f"an impossible threshold of {db[at]:g} dB"
            x, y = self.seen[at]
            raise BadValue(f"the point at ({x:g}, {y:g}) has {what}")
        return np.where(db < 0, NOT_SEEN_DB, db)

    def printed(self, by_point: Mapping[Point, float]) -> np.ndarray | None:
        """One of the device's own plots, or None if it made none. It has nothing at the blind spot."""
        values = np.array([by_point.get(point, np.nan) for point in self.seen], dtype=float)
        values[self.blind | ~np.isfinite(values)] = np.nan
        return None if np.isnan(values).all() else values


def _grid_name(xy: np.ndarray, stated: str, eye: Side) -> str:
    """The points decide the pattern; a stated one must agree."""
    for name, grid in GRIDS.items():
        if np.array_equal(xy, grid) and stated in ("", name):
            return name
    mirrored = xy * (-1, 1)
    for name, grid in GRIDS.items():
        if np.array_equal(mirrored[reading_order(mirrored)], grid) and stated in ("", name):
            raise BadValue(f"the test is labelled {eye} but its {name} points are laid out for the other eye")
    if stated in GRIDS and len(xy) != len(GRIDS[stated]):
        raise BadValue(f"a {stated} test has {len(GRIDS[stated])} points, and this one has {len(xy)}")
    raise BadValue(f"the {len(xy)} points are not those of a {stated or ' or '.join(GRIDS)} test")


def as_seen(field: Field) -> np.ndarray:
    """Point positions as a print-out has them: a left eye's blind spot is at x = -15."""
    return grids.as_seen(field.xy, field.eye)
