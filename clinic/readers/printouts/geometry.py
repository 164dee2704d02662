"""Boxes on a page, and where a layout's own measurements fall on it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

Point = tuple[float, float]


class Box(NamedTuple):
    """In pixels from the page's top left corner."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def at(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def grown(self, across: float, down: float | None = None) -> "Box":
        down = across if down is None else down
        return Box(self.left - across, self.top - down, self.right + across, self.bottom + down)

    def moved(self, across: float, down: float) -> "Box":
        return Box(self.left + across, self.top + down, self.right + across, self.bottom + down)

    def holds(self, other: "Box") -> bool:
        """True if the other's centre is inside."""
        return self.left <= other.x <= self.right and self.top <= other.y <= self.bottom

    def level_with(self, other: "Box") -> bool:
        return abs(self.y - other.y) < 0.45 * min(self.height, other.height)

    def within(self, pixels: np.ndarray) -> "Box":
        """In whole pixels, without what lies off the picture."""
        height, width = pixels.shape[:2]
        return Box(
            *(min(max(round(edge), 0), most) for edge, most in zip(self, (width, height) * 2, strict=True))
        )

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        left, top, right, bottom = map(int, self.within(pixels))
        return pixels[top:bottom, left:right]


class Anchor(NamedTuple):
    """One coordinate of a label: as the layout has it, in fractions of the page, and as found, in pixels."""

    stated: float
    found: float


@dataclass(frozen=True)
class Frame:
    """Where the whole page would lie on a picture that may be cropped or have margins."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def fitted(cls, across: Sequence[Anchor], down: Sequence[Anchor], shape: float) -> "Frame | None":
        """From the labels that were found. `shape` is the page's height over its width."""
        spans = [
            (abs(a.stated - b.stated) * unit, (a.found - b.found) / (a.stated - b.stated) / unit)
            for anchors, unit in ((across, 1.0), (down, shape))
            for a, b in combinations(anchors, 2)
            if abs(a.stated - b.stated) > 0.015
        ]
        if not (spans and across and down):
            return None
        lengths, widths = np.array(spans).T
        width = float(np.quantile(widths, 0.5, weights=lengths, method="inverted_cdf"))
        left = np.median([anchor.found - anchor.stated * width for anchor in across])
        top = np.median([anchor.found - anchor.stated * width * shape for anchor in down])
        return cls(float(left), float(top), width, width * shape) if width > 0 else None

    def point(self, x: float, y: float) -> Point:
        return self.left + x * self.width, self.top + y * self.height

    def box(self, left: float, top: float, right: float, bottom: float) -> Box:
        return Box(*self.point(left, top), *self.point(right, bottom))

    def pinned(self, stated: Point, found: Point) -> "Frame":
        """Shifted so that one place is exactly right, which serves best for its neighbours."""
        x, y = self.point(*stated)
        return replace(self, left=self.left + found[0] - x, top=self.top + found[1] - y)


def on_dial(dial: Box, hour: float, radius: float) -> Point:
    """The place at a clock hour of a circle or ellipse, `radius` being 1 on its edge."""
    angle = hour * np.pi / 6
    return (
        dial.x + radius * dial.width / 2 * float(np.sin(angle)),
        dial.y - radius * dial.height / 2 * float(np.cos(angle)),
    )
