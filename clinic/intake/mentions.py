"""Finding one person's names, ids and birth dates in free text, such as a row or a file's name."""

import datetime as dt
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

from clinic.intake import names
from clinic.readers.contents import Identity

ERASED = "erased"
LONG_ID = 5  # characters; a shorter id is too like any other number
# A word also ends where a capital follows a small letter, as in "RuizAna".
_EDGE = r"(?:(?<![a-z])|(?![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
_NOTHING = "(?!)"
_GAP = r"[-\s,;._^/\\'’\"]{0,3}"


@cache
def _bare_letter(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0] if letter < "\u2000" else letter


def _bare(text: str) -> str:
    """Composed text without its accents, letter for letter."""
    return text if text.isascii() else "".join(map(_bare_letter, text))


def _either(patterns: Iterable[str]) -> str:
    longest_first = sorted(set(patterns), key=len, reverse=True)
    return f"(?:{'|'.join(longest_first)})" if longest_first else _NOTHING


def _words(name: str) -> str:
    """A pattern for any word of a name but its initials. "O'Brien" may be written "OBrien" or "O_Brien"."""
    words = re.split(r"[-\s,]+", _bare(unicodedata.normalize("NFC", name)))
    pieces = [re.findall(r"[^\W_]+", word) for word in words if names.words(Identity(family_name=word))]
    initials = [own for own in pieces if re.fullmatch("[A-Za-z]", "".join(own))]
    return _either(r"[\W_]?".join(own) for own in pieces if own not in initials)


def _whole_name(who: Identity) -> str:
    family, given = _words(who.family_name), _words(who.given_name)
    if _NOTHING in (family, given):
        return f"{_EDGE}(?:{family}|{given}){_EDGE}"
    between = rf"(?:{_GAP}{_EDGE}[a-z]{{1,20}}{_EDGE})?{_GAP}"  # a middle name
    return f"{_EDGE}(?:{family}{between}{given}|{given}{between}{family})(?:od|os)?{_EDGE}"


def _ids(values: Iterable[str]) -> str:
    """Not as part of a longer word, a decimal or a DICOM UID."""
    return rf"(?<![^\W_])(?<!\d\.){_either(re.escape(_bare(value)) for value in values)}(?![^\W_]|\.\d)"


def _date(born: dt.date) -> str:
    day, month, gap = f"0?{born.day}", f"(?:0?{born.month}|{born:%b}[a-z]*)", r"[-./_ ,]{0,2}"
    orders = (born.year, month, day), (day, month, born.year), (month, day, born.year)
    return rf"(?<!\d){_either(gap.join(map(str, order)) for order in orders)}(?!\d)"


class Mentions:
    """The ways in which text may spell out one person."""

    def __init__(self, identities: Sequence[Identity]) -> None:
        ids = {who.patient_id for who in identities if who.patient_id}
        word = _either(_words(f"{who.family_name} {who.given_name}") for who in identities)
        in_full = [
            who for who in identities if _NOTHING not in (_words(who.family_name), _words(who.given_name))
        ]
        self._name = re.compile(_either(map(_whole_name, identities)), re.I)
        self._full_name = re.compile(_either(map(_whole_name, in_full)), re.I)
        self._word = re.compile(f"{_EDGE}[a-z]??{word}+(?:od|os)?{_EDGE}", re.I)
        self._id = re.compile(_ids(ids), re.I)
        self._long_id = re.compile(_ids(value for value in ids if len(value) >= LONG_ID), re.I)
        self._birth = re.compile(_either(_date(w.birth_date) for w in identities if w.birth_date), re.I)

    def clues(self, text: str) -> int:
        """How many of the three are in the text: a name, an id and a birth date."""
        bare = _bare(unicodedata.normalize("NFC", text))
        return sum(bool(pattern.search(bare)) for pattern in (self._name, self._id, self._birth))

    def weight(self, text: str) -> tuple[int, bool]:
        """How much this counts as evidence.

        For telling two people apart. A short id may be there by chance, so a long one counts for more.
        """
        return self.clues(text), bool(self._long_id.search(_bare(text)))

    def stand_in(self, text: str, *, by_name_alone: bool = True) -> bool:
        """Whether the text has two clues, or one that is enough: a long id, or a family and a given name."""
        bare = _bare(unicodedata.normalize("NFC", text))
        enough = self._long_id.search(bare) or (by_name_alone and self._full_name.search(bare))
        return bool(enough) or self.clues(text) >= 2

    def _spans(self, bare: str, *, short_ids: bool) -> list[tuple[int, int]]:
        patterns = self._birth, self._id if short_ids else self._long_id, self._word
        return [found.span() for pattern in patterns for found in pattern.finditer(bare)]

    def scrubbed(self, text: str, but: "Mentions | None" = None) -> str:
        """The text without their names, ids and birth dates, except those that are also `but`'s."""
        text = unicodedata.normalize("NFC", text)
        bare = _bare(text)
        # A short id is theirs only beside something else of theirs.
        spans = set(self._spans(bare, short_ids=bool(self._spans(bare, short_ids=False))))
        spans -= set(but._spans(bare, short_ids=True) if but else ())
        pieces, done = [], 0
        for start, end in sorted(spans):
            if start >= done:
                pieces += [text[done:start], ERASED]
            done = max(done, end)
        return "".join([*pieces, text[done:]])
