"""The number plots of a Humphrey print-out, found by their axes and cut into cells."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cv2
import numpy as np

from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.sheet import DARK, Sheet

Cell = tuple[float, float]  # columns right of the axes' crossing, and rows above it: ±0.5, ±1.5...
STEPS = np.arange(-4.5, 5)  # each axis is ten cells long
EVEN, SQUEEZED = 0.5, 0.33  # rows from the axis to the first; an HFA II's thresholds crowd it
LIKE_TRIANGLE = 0.6  # a correlation
RETEST = 0.31  # rows from a threshold down to its retest


@dataclass(frozen=True)
class Plot:
    sheet: Sheet
    axes: Box
    of_thresholds: bool = False
    blind_spot: Cell | None = None  # about where a triangle may mark it

    @property
    def pitch(self) -> float:
        return self.axes.width / 10

    @cached_property
    def _window(self) -> Box:
        return self.axes.grown(self.pitch / 2).within(self.sheet.ink)

    @cached_property
    def ink(self) -> np.ndarray:
        ink = self._window.cut(self.sheet.lettering).copy()
        if self.of_thresholds:  # the upright axis has ticks
            middle = self.axes.x - self._window.left
            ink[:, round(middle - 0.14 * self.pitch) : round(middle + 0.14 * self.pitch)] = 0
        return np.where(self._triangle, 0, ink)

    @cached_property
    def _triangle(self) -> np.ndarray:
        """True where the blind spot's triangle is, which may be on a number."""
        ink = self._window.cut(self.sheet.lettering)
        mask = np.zeros(ink.shape, bool)
        if self.blind_spot:
            x, y = self.blind_spot
            near = Box.at(self.axes.x + x * self.pitch, self.axes.y - y * self.pitch, 0, 0).grown(
                0.9 * self.pitch, 1.1 * self.pitch
            )
            near = near.moved(-self._window.left, -self._window.top)
            near.cut(mask)[:] = _find_triangle(near.cut(ink), self.pitch)
        return mask

    @cached_property
    def _rows(self) -> tuple[dict[float, float], float]:
        """The top of each row's digits, in the window, and their height."""
        middle = self.axes.x - self._window.left
        profile = self.ink[:, max(round(middle - 4 * self.pitch), 0) : round(middle + 4 * self.pitch)].mean(
            axis=1
        )
        summed, nominal = np.cumsum(profile), self.axes.height / 10
        digit = nominal * (0.3 if self.of_thresholds else 0.44)

        def ink_between(top: np.ndarray, bottom: np.ndarray) -> float:
            at = np.arange(len(summed))
            return float(np.sum(np.interp(bottom, at, summed) - np.interp(top, at, summed)))

        def tops(first: float, pitch: float, low: float) -> np.ndarray:
            down = -np.sign(STEPS) * (np.abs(STEPS) - 0.5 + first) + low
            return self.axes.y - self._window.top + down * nominal * pitch - digit / 2

        best = max(
            (
                tops(*way)
                for way in product(
                    (EVEN, SQUEEZED) if self.of_thresholds else (EVEN,),
                    np.arange(0.92, 1.04, 0.005),
                    np.arange(-0.06, 0.13 if self.of_thresholds else 0.22, 0.015),
                )
            ),
            key=lambda top: ink_between(top, top + digit) - 2 * ink_between(top - digit / 2, top),
        )
        offsets = np.arange(-digit / 2, 1.5 * digit)
        folded = np.interp(best[:, None] + offsets, np.arange(len(profile)), profile).sum(axis=0)
        peak = int(folded[: round(1.3 * digit)].argmax())
        faint = np.flatnonzero(folded < 0.4 * np.median(folded[round(0.6 * digit) : round(1.4 * digit)]))
        top, bottom = (
            faint[faint < peak].max(initial=0) + 1,
            faint[faint > peak].min(initial=round(1.55 * digit)),
        )
        return dict(zip(STEPS.tolist(), (best + offsets[top]).tolist(), strict=True)), float(bottom - top)

    @property
    def digit(self) -> float:
        return self._rows[1]

    def box(self, cell: Cell, *, retest: bool = False) -> Box:
        """On the page. Numbers may run together, so its sides move to the faintest columns nearby."""
        top = self._rows[0][cell[1]] + (RETEST * self.axes.height / 10.4 if retest else 0)
        band = Box(0, top, self.ink.shape[1], top + self.digit).grown(0, 0.12 * self.digit)
        column_ink = band.cut(self.ink).sum(axis=0, dtype=float) / (255 * self.digit)
        sides = []
        for edge in cell[0] - 0.5, cell[0] + 0.5:
            nominal = self.axes.x - self._window.left + edge * self.pitch
            away = np.abs(np.arange(len(column_ink)) - nominal) / self.pitch
            sides.append(int(np.where(away < 0.2, column_ink + 0.8 * away, np.inf).argmin()))
        return band._replace(left=sides[0], right=sides[1]).moved(self._window.left, self._window.top)

    def cut(self, box: Box) -> np.ndarray:
        """The cell's ink, without the tips of ticks and of its neighbours' brackets."""
        ink = box.moved(-self._window.left, -self._window.top).cut(self.ink)
        if not (ink.size and self.of_thresholds):
            return ink
        _, marks = cv2.connectedComponents((ink > 0.35 * ink.max()).astype(np.uint8))
        middle = marks[round(0.3 * len(ink)) : round(0.7 * len(ink))]
        tips = np.isin(marks, marks[[0, -1]]) & ~np.isin(marks, middle) & (marks > 0)
        return np.where(cv2.dilate(tips.astype(np.uint8), np.ones((3, 3), np.uint8)), 0, ink)

    def is_covered(self, box: Box) -> bool:
        """True if the triangle may hide a part of this cell's number."""
        middle = Box.at(box.x - self._window.left, box.y - self._window.top, 0.5 * self.pitch, self.digit)
        hidden = middle.cut(self._triangle)
        return bool(hidden.sum() > 0.06 * hidden.size)

    def has_print(self, box: Box) -> bool:
        return bool(np.sum(self.cut(box).max(axis=1, initial=0) > 0.7 * DARK) > 0.6 * self.digit)


def _find_triangle(ink: np.ndarray, pitch: float) -> np.ndarray:
    best, mask = LIKE_TRIANGLE, np.zeros(ink.shape, bool)
    widths, strokes = np.arange(0.18, 0.42, 0.03) * pitch, (0.03 * pitch, 0.06 * pitch)
    for width, stroke, half_height in product(widths, strokes, (0.42, 0.5)):
        side = round(width + 0.16 * pitch)
        corners = side / 2 + np.array([[0, -half_height], [0.5, half_height], [-0.5, half_height]]) * width
        fine = np.zeros((4 * side, 4 * side), np.uint8)
        cv2.polylines(fine, [np.rint(4 * corners).astype(np.int32)], True, (255,), round(4 * stroke))
        outline = cv2.GaussianBlur(
            cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA), (0, 0), pitch / 70
        )
        if side < min(ink.shape):
            _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(ink, outline, cv2.TM_CCOEFF_NORMED))
            if score > best:
                best, mask[:] = score, False
                mask[y : y + side, x : x + side] = outline > 20
    return mask


def _lines(dark: np.ndarray, length: int, thickest: float) -> list[Box]:
    """The long, thin, upright lines."""
    mended = cv2.morphologyEx(
        cv2.dilate(dark, np.ones((1, 3), np.uint8)), cv2.MORPH_CLOSE, np.ones((7, 1), np.uint8)
    )
    _, labels, stats, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(mended, cv2.MORPH_OPEN, np.ones((length, 1), np.uint8))
    )
    lines = []
    for at, (x, y, width, height, area) in enumerate(stats.tolist()):
        if at and area / height < thickest:
            middle = x + 0.5 + np.nonzero(labels[y : y + height, x : x + width] == at)[1].mean()
            lines.append(Box(middle, y, middle, y + height))
    return lines


def find(sheet: Sheet) -> tuple[Plot, Plot, Plot | None] | None:
    """The plots of thresholds, total deviation and pattern deviation. A very poor field lacks the last."""
    dark, length = (sheet.ink > DARK // 2).astype(np.uint8), round(sheet.line_height * 2) * 2 + 1
    upright = _lines(dark, length, 0.6 * sheet.line_height)
    level = [
        Box(b.top, b.left, b.bottom, b.right) for b in _lines(dark.T.copy(), length, 0.6 * sheet.line_height)
    ]
    crosses = [
        Box.at(down.x, across.y, across.width, down.height)
        for down in upright
        for across in level
        if max(abs(across.x - down.x), abs(across.y - down.y)) < 0.03 * down.height
        and 0.7 < across.width / down.height < 1.3
    ]
    for total, line in product(
        sorted(crosses), sorted(upright)
    ):  # the grey scale stands likewise over the pattern plot
        larger = line.height / total.height
        beside, above = (line.x - total.x) / total.width, (total.y - line.y) / total.height
        if 1.3 < larger < 1.7 and 0.5 < beside < 1.1 and 0.9 < above < 1.6:
            axes = Box.at(line.x, line.y, total.width * larger, line.height)
            # Retests break this plot's level axis, so it is the darkest row near the middle.
            strip = axes.grown(0, -0.47 * axes.height).within(dark)
            rows = strip.cut(sheet.ink).mean(axis=1)
            axes = axes.moved(0, strip.top + 0.5 + np.flatnonzero(rows > 0.8 * rows.max()).mean() - axes.y)
            right = [
                box for box in crosses if box.x > total.right and abs(box.y - total.y) < 0.1 * total.height
            ]
            return Plot(sheet, axes, True), Plot(sheet, total), Plot(sheet, min(right)) if right else None
    return None
