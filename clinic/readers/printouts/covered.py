"""A threshold that the blind spot's triangle lies on, matched against the same plot's own digits."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from clinic.readers.printouts.plots import Cell, Plot

CANDIDATES = ("<0", *map(str, range(40)))
LEAST_KNOWN = 10  # numbers of two characters, to take the digits' width from
TRIANGLE = 0.36  # its width with its outline, in cells
MOST_MISFIT = 0.4  # of a digit's ink; an HFA II's narrow digits, which touch, fit worse
SLACK = 0.2  # how far a number may be from its place, in the digits' heights


class Matcher:
    def __init__(self, plot: Plot, known: Mapping[Cell, str]) -> None:
        """`known` are the plot's numbers that were read without doubt."""
        self.plot = plot = replace(plot, blind_spot=None)
        widths, offsets = [], []
        for cell, text in known.items():
            box = plot.box(cell)
            ink = plot.cut(box)
            columns = np.flatnonzero(ink.max(axis=0) > 0.5 * ink.max())
            offsets.append(box.left + (columns[0] + columns[-1] + 1) / 2)
            if len(text) == 2:
                widths.append(np.ptp(columns) + 1)
        self.across = np.polyfit([x for x, _ in known], offsets, 1)
        self.width = round(0.55 * np.median(widths))  # of a character, with the space beside it
        self.height = round(1.3 * plot.digit)
        seen = defaultdict(list)
        for cell, text in known.items():
            number = self._ink(cell, len(text) * self.width, self.height)
            for letter, glyph in zip(text, np.hsplit(number, len(text)), strict=True):
                seen[letter].append(glyph)
        self.glyphs = {letter: np.mean(glyphs, axis=0) for letter, glyphs in seen.items()}
        self.glyphs.setdefault("<", self._angle())

    def _angle(self) -> np.ndarray:
        """A "<", which a healthy field has nowhere but in its blind spot."""
        glyph, digit = np.zeros((self.height, self.width), np.float32), self.plot.digit
        corners = np.array([[0.85, -0.28], [0.15, 0], [0.85, 0.28]]) * (self.width, digit)
        corners[:, 1] += self.height / 2
        cv2.polylines(glyph, [np.rint(corners).astype(np.int32)], False, (1,), 2)
        return 0.75 * cv2.GaussianBlur(glyph, (0, 0), digit / 20)

    def _ink(self, cell: Cell, width: int, height: int) -> np.ndarray:
        centre = float(np.polyval(self.across, cell[0])), self.plot.box(cell).y
        return cv2.getRectSubPix(self.plot.sheet.lettering, (width, height), centre).astype(np.float32) / 255

    def misfit(self, cell: Cell, text: str) -> float:
        """The ink that this number has and the page lacks, plus the page's that no one triangle explains."""
        slack, side = round(SLACK * self.plot.digit), round(TRIANGLE * self.plot.pitch)
        ink = self._ink(cell, 2 * (self.width + slack), self.height + 2 * slack)
        number = np.hstack([self.glyphs[letter] for letter in text])
        inset = (2 * self.width - number.shape[1]) // 2
        number = np.pad(number, ((0, 0), (inset, 2 * self.width - number.shape[1] - inset)))
        triangle = np.zeros((side, side), np.float32)
        cv2.fillConvexPoly(triangle, np.array([[side // 2, -2], [side, side - 2], [-1, side - 2]]), (1,))
        shifted = np.lib.stride_tricks.sliding_window_view(ink, number.shape)
        lacking = (np.maximum(number - shifted, 0) ** 2).sum(axis=(2, 3))
        row, column = np.unravel_index(lacking.argmin(), lacking.shape)
        placed = np.pad(number, ((row, 2 * slack - row), (column, 2 * slack - column)))
        extra = np.maximum(ink - placed, 0) ** 2
        explained = cv2.filter2D(extra, -1, triangle, borderType=cv2.BORDER_CONSTANT).max()
        return float(lacking.min() + extra.sum() - explained)


def likeliest(plot: Plot, cell: Cell, read: str, known: Mapping[Cell, str]) -> str:
    """The number in a covered cell. `read` stands if the plot's digits cannot better it."""
    if sum(len(text) == 2 for text in known.values()) < LEAST_KNOWN:
        return read
    matcher = Matcher(plot, known)
    possible = [text for text in CANDIDATES if set(text) <= matcher.glyphs.keys()]
    if read in CANDIDATES and read not in possible:
        return read
    misfit, text = min((matcher.misfit(cell, text), text) for text in possible)
    ink = np.mean([np.sum(glyph**2) for glyph in matcher.glyphs.values()])
    return text if misfit < MOST_MISFIT * ink else read
