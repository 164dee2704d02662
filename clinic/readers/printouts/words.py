"""A page's words, whether text or recognised, and its labels among them."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from clinic.readers.printouts.geometry import Box

ALIKE = 0.9  # a long label may have one letter in ten misread
_CONFUSED = str.maketrans("0l1|", "oiii")


class Word(NamedTuple):
    text: str
    box: Box
    exact: bool = False  # a PDF's own text


def key_of(text: str) -> str:
    """The same for spellings that differ only in case, punctuation or letters that look alike."""
    return re.sub(r"[\W_]", "", text.lower().translate(_CONFUSED))


def joined(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)


class Words:
    def __init__(self, words: Iterable[Word]) -> None:
        self.all = sorted(words, key=lambda word: word.box.y)

    @cached_property
    def phrases(self) -> list[list[Word]]:
        """Runs of words on one line with no wide gap, from the top."""
        phrases: list[list[Word]] = []
        for word in sorted(self.all, key=lambda word: word.box.left):
            for phrase in phrases:
                last = phrase[-1].box
                if word.box.left - last.right < 0.8 * last.height and last.level_with(word.box):
                    phrase.append(word)
                    break
            else:
                phrases.append([word])
        return sorted(phrases, key=lambda phrase: phrase[0].box.y)

    @cached_property
    def text(self) -> str:
        return "\n".join(joined(phrase) for phrase in self.phrases)

    @cached_property
    def _runs(self) -> list[tuple[str, list[Word]]]:
        runs = (
            phrase[start:end]
            for phrase in self.phrases
            for start in range(len(phrase))
            for end in range(start + 1, min(start + 6, len(phrase)) + 1)
        )
        return [(key_of(joined(run)), run) for run in runs if key_of(run[0].text) and key_of(run[-1].text)]

    def every(self, label: str) -> list[Box]:
        """Each place where the label stands, from the top. A long one may be slightly misread."""
        key = key_of(label)
        found = [run for own, run in self._runs if own == key]
        if not found and len(key) >= 8:
            near = [
                (SequenceMatcher(None, own, key).ratio(), run)
                for own, run in self._runs
                if abs(len(own) - len(key)) <= 2 and (own[:2] == key[:2] or own[-2:] == key[-2:])
            ]
            best = max((ratio for ratio, _ in near), default=0)
            found = [run for ratio, run in near if ratio == best >= ALIKE]
        return [Box.around(word.box for word in run) for run in found]

    def find(self, *labels: str) -> Box | None:
        """The topmost place of the first of these labels that is on the page."""
        return next((box for label in labels for box in self.every(label)), None)

    def label(self, *names: str) -> Box | None:
        """The first of these that has its colon, so that "Patient" is not found in "Patient ID:"."""
        for box in (box for name in names for box in self.every(name)):
            with_colon = self.inside(box._replace(right=box.right + box.height))
            if joined(self.inside(box)).endswith(":") or ":" in (word.text for word in with_colon):
                return box
        return None

    def mention(self, *names: str) -> bool:
        """True if one of the names is anywhere in the text, even as a part of a word."""
        lines = [key_of(line) for line in self.text.splitlines()]
        return any(key_of(name) in line for name in names for line in lines) or bool(self.find(*names))

    def inside(self, region: Box) -> list[Word]:
        return sorted((word for word in self.all if region.holds(word.box)), key=lambda word: word.box.left)

    def right_of(self, label: Box) -> Iterator[Word]:
        beside = (word for word in self.all if word.box.x > label.right and word.box.level_with(label))
        return (word for word in sorted(beside, key=lambda word: word.box.left) if word.text != ":")

    def after(self, label: Box | None, reach: float = 9) -> list[Word]:
        """A label's value: the next phrase on its line, if it is within `reach` line heights and no label."""
        value: list[Word] = []
        for word in self.right_of(label) if label else ():
            assert label
            gap = word.box.left - (value[-1].box if value else label).right
            if gap > label.height * (0.9 if value else reach):
                break
            if word.text.endswith(":"):
                return value if any(re.search(r"\d", own.text) for own in value) else []
            value.append(word)
        return value
