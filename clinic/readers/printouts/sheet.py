"""One page, upright and of a standard size, with its words. Nothing is recognised until a layout asks."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby, pairwise

import cv2
import numpy as np

from clinic.readers.printouts import engine, straighten
from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.report import SIDE, TooSmall
from clinic.readers.printouts.words import Word, Words

MOST_LINES = 600  # a report has under 300
TITLE_LINES = 40
DARK = 90  # of 255: ink rather than paper


class Sheet:
    def __init__(self, draw: Callable[[], np.ndarray], detail: float, text: Sequence[Word] = ()) -> None:
        """`draw` gives the page as RGB. `detail` is how many of the source's pixels span its longer edge.

        `text` is a PDF's own, placed as on a page whose longer edge is SIDE.
        """
        self._draw, self.detail, self.text = draw, detail / SIDE, Words(text)
        self._recognised: dict[Box, list[Word]] = {}

    @cached_property
    def drawn(self) -> np.ndarray:
        """The page as it came, which is where `text` lies."""
        rgb = self._draw()
        return straighten.resized(rgb, SIDE / max(rgb.shape))

    @cached_property
    def _upright(self) -> tuple[np.ndarray, list[Box], bool]:
        """The pixels, their lines of text, and whether they had to be turned."""
        degrees = straighten.skew(self.drawn)
        rgb = straighten.whitened(straighten.levelled(self.drawn, degrees))
        lines = engine.find_lines(rgb)
        wide, tall = (
            sum(box.width > 3 * box.height for box in lines),
            sum(box.height > 3 * box.width for box in lines),
        )
        if sideways := tall > wide:
            rgb = np.ascontiguousarray(np.rot90(self.drawn))
            rgb = straighten.whitened(straighten.levelled(rgb, straighten.skew(rgb)))
            lines = engine.find_lines(rgb)
        if inverted := _is_upside_down(rgb, lines):
            height, width = rgb.shape[:2]
            rgb = np.ascontiguousarray(rgb[::-1, ::-1])
            lines = [Box(width - b.right, height - b.bottom, width - b.left, height - b.top) for b in lines]
        return rgb, lines, bool(degrees or sideways or inverted)

    @property
    def pixels(self) -> np.ndarray:
        return self._upright[0]

    @cached_property
    def line_height(self) -> float:
        heights = [box.height for box in self._upright[1] if box.width > 3 * box.height]
        return float(np.median(heights)) if heights else SIDE / 70

    @cached_property
    def ink(self) -> np.ndarray:
        """How much darker each pixel is than its ground, from 0 to 255, so that coloured cells vanish."""
        grey = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)
        side = round(self.line_height / 4) * 2 + 1
        ground = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
        return 255 - cv2.divide(grey, np.maximum(ground, 1), scale=255)

    @cached_property
    def lettering(self) -> np.ndarray:
        """The ink without rules, axes and frames."""
        dark, length = (self.ink > DARK // 2).astype(np.uint8), round(self.line_height * 2) * 2 + 1
        level = cv2.morphologyEx(dark, cv2.MORPH_OPEN, np.ones((1, length), np.uint8))
        upright = cv2.morphologyEx(dark, cv2.MORPH_OPEN, np.ones((length, 1), np.uint8))
        # Blurred digits that run together are a thick band, and no rule.
        band = np.ones((round(self.line_height * 0.15) * 2 + 1, 1), np.uint8)
        rules = cv2.max(cv2.morphologyEx(level, cv2.MORPH_TOPHAT, band), upright)
        return np.where(cv2.dilate(rules, np.ones((3, 3), np.uint8)), 0, self.ink)

    @cached_property
    def words(self) -> Words:
        return self.words_where(lambda line: True)

    @cached_property
    def title_words(self) -> Words:
        """Those of the first few lines, which mostly say what a page is."""
        first = sorted(self._upright[1], key=lambda line: line.y)[:TITLE_LINES]
        return self.words_where(first.__contains__)

    def words_where(self, wanted: Callable[[Box], bool]) -> Words:
        """The PDF's own words, and those recognised in the wanted lines wherever it has none."""
        _, lines, turned = self._upright
        exact = [] if turned else self.text.all
        found = []
        for line in filter(wanted, lines if len(lines) <= MOST_LINES else ()):
            covered = sum(word.box.width for word in exact if line.holds(word.box))
            if covered < 0.7 * (line.width - line.height / 2) and line.width > 0.6 * line.height:
                if line not in self._recognised:
                    self._recognised[line] = self._words_of(line.within(self.pixels))
                found += self._recognised[line]
        fresh = [word for word in found if not any(own.box.holds(word.box) for own in exact)]
        return Words([*exact, *fresh])

    def words_close_up(self, region: Box) -> Words:
        """For print so small and dense that its lines cannot be told apart on the whole page."""
        region = region.within(self.pixels)
        lines = [
            line.moved(region.left, region.top)
            for line in engine.find_lines(region.cut(self.pixels), engine.PAGE_PIXELS * 2 // 3)
        ]
        return Words(word for line in lines[:MOST_LINES] for word in self._words_of(line.within(self.pixels)))

    def _words_of(self, line: Box) -> list[Word]:
        steps = engine.read_line(line.cut(self.pixels))
        letters = []  # each with its column
        for letter, run in groupby(enumerate(steps), key=lambda step: step[1][0][0]):
            if letter:
                letters.append(
                    (letter, int((np.mean([at for at, _ in run]) + 0.5) * line.width / len(steps)))
                )
        column_ink = line.grown(0, -0.2 * line.height).cut(self.lettering).max(axis=0)
        return _split(letters, column_ink < 0.4 * column_ink.max(), line)

    def as_jpeg(self, rgb: np.ndarray) -> bytes:
        """The page for a person to look at, at half size if the source had no more."""
        shown = straighten.resized(rgb, 0.5) if self.detail <= 0.5 else rgb
        return cv2.imencode(".jpg", cv2.cvtColor(shown, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 80])[
            1
        ].tobytes()

    def require(self, length: float, least: float) -> None:
        """Refuses the page if this length on it spans fewer than `least` of the source's pixels."""
        if length * self.detail < least:
            factor = np.ceil(10 * least / (length * self.detail)) / 10
            raise TooSmall(
                "The picture of this report is too small for its numbers to be read safely. Export the "
                f"report as a PDF, or scan it at 200 dpi: it must be {factor:.1f} times as wide or more."
            )


def _is_upside_down(rgb: np.ndarray, lines: list[Box]) -> bool:
    def legibility(crop: np.ndarray) -> float:
        letters = [step[0] for step in engine.read_line(crop) if step[0][0].strip()]
        return sum(chance > 0.95 and letter.isalpha() for letter, chance in letters)

    some = [box.cut(rgb) for box in lines if 4 < box.width / box.height < 10]
    some = some[:: len(some) // 5 + 1]
    return sum(legibility(crop[::-1, ::-1]) for crop in some) > sum(legibility(crop) for crop in some)


def _widest_gap(blank: np.ndarray, start: int, end: int) -> tuple[int, int]:
    edges = np.flatnonzero(np.diff(blank[start:end], prepend=False, append=False)) + start
    middle = (start + end) // 2
    gaps = zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)
    return max(gaps, key=lambda gap: gap[1] - gap[0], default=(middle, middle))


def _split(letters: list[tuple[str, int]], blank: np.ndarray, line: Box) -> list[Word]:
    """A line's words, parted at spaces, wide gaps and labels' colons."""
    marks = [(at, letter, column) for at, (letter, column) in enumerate(letters) if letter != " "]
    if not marks:
        return []
    words, text, start = [], marks[0][1], _widest_gap(blank, 0, marks[0][2])[1] if blank[0] else 0
    for (before, _, left), (at, letter, right) in pairwise(marks):
        gap = _widest_gap(blank, left, right)
        label = text.endswith(":") and not re.fullmatch(r"[\d:]+", text)
        if at > before + 1 or label or gap[1] - gap[0] > 0.5 * line.height:
            words.append((text, start, gap[0]))
            text, start = "", gap[1]
        text += letter
    words.append((text, start, _widest_gap(blank, marks[-1][2], len(blank))[0] if blank[-1] else len(blank)))
    return [
        Word(text, Box(line.left + left, line.top, line.left + max(right, left + 1), line.bottom))
        for text, left, right in words
    ]
