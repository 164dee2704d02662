"""One value from its place on the page, read twice, drawn differently, and doubted unless both agree."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from clinic.readers.printouts import engine
from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.report import ABSENT, LIKELY, RIVAL, UNCLEAR, UNREAD, Value
from clinic.readers.printouts.sheet import Sheet
from clinic.readers.printouts.words import Word, joined, key_of

SURE = 0.9  # the least chance that each drawing must give the reading
BEAM = 12
# The margin above and below the print, in its heights, and how much it is widened.
DRAWINGS = ((0.22, 1.0), (0.4, 1.45))
_AS_DIGITS = str.maketrans("OoIl|", "00111")


Form = Callable[[str], str | None]  # a value as it is kept, from its print; None if it cannot be one


def shaped(pattern: str, template: str = r"\1", *, numeric: bool = True) -> Form:
    """The form of a value that matches this without its spaces. In a numeric one, an O is a 0."""

    def kept(text: str) -> str | None:
        text = text.replace(" ", "")
        match = re.fullmatch(pattern, text.translate(_AS_DIGITS) if numeric else text)
        return match.expand(template) if match else None

    return kept


def one_of(names: Sequence[str]) -> Form:
    known = {key_of(name): name for name in names}
    return lambda text: known.get(key_of(text))


WHOLE = shaped(r"([1-9]\d{0,2}|0)")
DATE = shaped(
    r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|[^\W\d]{3,9}[-/.]?\d\d?[-/.,]\d{4}|\d\d?\W?[^\W\d]{3,9}\.?\W?\d{4})"
    r"(?:\d\d?:\d\d.*)?",
    numeric=False,
)
TIME = shaped(r"(\d\d?:\d\d(?::\d\d)?(?:[AP]M)?)")


def _readings(steps: list[engine.Step], form: Form) -> dict[str, float]:
    """The chance of each reading that fits the form. What does not fit is lost, not shared among them."""
    paths = {("", ""): 1.0}
    for step in steps:
        longer: dict[tuple[str, str], float] = defaultdict(float)
        for (text, last), so_far in paths.items():
            for letter, chance in step:
                longer[text if letter in (last, " ") else text + letter, letter] += so_far * chance
        paths = dict(sorted(longer.items(), key=lambda path: -path[1])[:BEAM])
    readings: dict[str, float] = defaultdict(float)
    for (text, _), chance in paths.items():
        if (kept := form(text)) is not None:
            readings[kept] += chance
    return readings


def trimmed(ink: np.ndarray) -> np.ndarray:
    """The ink without its blank margins; empty if there is none."""
    dark = ink > max(0.4 * ink.max(initial=0), 40)
    rows, columns = np.flatnonzero(dark.any(axis=1)), np.flatnonzero(dark.any(axis=0))
    if not len(rows):
        return ink[:0, :0]
    return ink[max(rows[0] - 1, 0) : rows[-1] + 2, max(columns[0] - 1, 0) : columns[-1] + 2]


def after_minus(ink: np.ndarray, digit: float) -> int:
    """The column at which a leading minus ends, or 0. The reader often misses one, so this goes by shape."""
    dark = ink > 0.35 * ink.max()
    start = end = int(dark.any(axis=0).argmax())
    for column in dark.T[start:]:
        rows = np.flatnonzero(column)
        if len(rows) and (np.ptp(rows) > 0.4 * digit or not 0.35 < rows.mean() / len(ink) < 0.72):
            break
        end += 1
    if end - start < 0.25 * digit or end == ink.shape[1]:
        return 0
    middle = (start + end) // 2
    return middle + int(ink[:, middle : end + 1].sum(axis=0).argmin())


def from_ink(ink: np.ndarray, form: Form, box: Box, *, once: bool = False) -> Value:
    """The value that this ink alone spells. `once` is for one that the page itself gives twice."""
    ink = trimmed(ink)
    if min(ink.shape) < 4:
        return Value(doubt=UNREAD, box=box)
    grey = (255 - np.minimum(ink * (255 / np.percentile(ink[ink > 30], 95)), 255)).astype(np.uint8)
    tries = []
    for margin, stretch in DRAWINGS[:1] if once else DRAWINGS:
        down, across = round(margin * len(grey)), round(0.4 * len(grey))
        line = np.pad(grey, ((down, down), (across, across)), constant_values=255)
        tries.append(_readings(engine.read_line(line, stretch), form))
    chances = {text: sum(one.get(text, 0) for one in tries) / len(tries) for one in tries for text in one}
    chances = {text: round(chance, 4) for text, chance in chances.items() if chance > 0.002}
    if not chances:
        return Value(doubt=UNREAD, box=box)
    best = max(chances, key=chances.__getitem__)
    return Value(best, "" if min(one.get(best, 0) for one in tries) >= SURE else UNCLEAR, box, chances)


def _own_line(ink: np.ndarray) -> np.ndarray:
    """Without the tips of the lines above and below."""
    blank = np.flatnonzero(ink.max(axis=1, initial=0) < 0.3 * ink.max(initial=0))
    above, below = blank[blank < 0.35 * len(ink)], blank[blank > 0.65 * len(ink)]
    return ink[above.max(initial=0) : below.min(initial=len(ink)) + 1]


def from_words(sheet: Sheet, words: Sequence[Word], form: Form) -> Value:
    """The value that these words spell: exactly if they are text, and else by looking at them again."""
    if not words:
        return Value(doubt=ABSENT)
    box, first = Box.around(word.box for word in words), form(joined(words))
    if all(word.exact for word in words):
        return Value(first or "", "" if first else UNREAD, box, exact=True)
    ink = trimmed(_own_line(box.grown(2, 0).cut(sheet.lettering)))
    value = from_ink(ink, form, box)
    negative = form(f"-{joined(words)}")
    if negative and value.text and after_minus(ink, len(ink)):
        return Value(negative, UNCLEAR, box)  # a minus that was not read
    if first == value.text:
        # Three looks agree. What little they leave open is then mostly the spelling of a unit.
        own = value.chances[value.text]
        return (
            replace(value, doubt="") if own >= LIKELY and sum(value.chances.values()) - own < RIVAL else value
        )
    if first is None:
        return value
    chances = value.chances | {first: max(value.chances.get(first, 0), 0.3)}
    return Value(value.text if value.chances.get(value.text, 0) >= SURE else first, UNCLEAR, box, chances)
