"""Comparing names and ids as different devices and typists write them."""

import re
from difflib import SequenceMatcher

from clinic.readers.contents import Identity
from clinic.records.patients import fold

TABLE = "table:"  # begins the issuer of a table without birth dates
_TITLES = {"mr", "mrs", "ms", "miss", "dr", "prof"}


def from_table(issuer: str) -> bool:
    return issuer.startswith(TABLE)


def bare_id(value: str) -> str:
    """An id without the case, punctuation and leading zeros that spreadsheets and typists lose."""
    return re.sub(r"[\W_]", "", value.casefold()).lstrip("0") or value


def words(who: Identity) -> list[str]:
    return [word for word in fold(f"{who.family_name} {who.given_name}").split() if word not in _TITLES]


def agree(a: Identity, b: Identity) -> bool:
    """Whether both have names, and one is the other but for order, initials, or a part left out."""
    shorter, longer = sorted((words(a), words(b)), key=len)
    if not shorter or "".join(shorter) == "".join(longer):
        return bool(shorter)
    whole = [word for word in shorter if word in longer]
    rest = [word for word in longer if word not in whole]
    for word in (word for word in shorter if word not in whole):
        match = next((w for w in rest if w[0] == word[0] and 1 in (len(w), len(word))), None)
        if match is None:
            return False
        rest.remove(match)
    # A shared given name or initial alone is no agreement.
    families = set(fold(a.family_name).split()), set(fold(b.family_name).split())
    return all(not family or family & set(whole) for family in families) and bool(whole)


def conflict(a: Identity, b: Identity) -> bool:
    return bool(words(a) and words(b)) and not agree(a, b)


def resemble(a: Identity, b: Identity) -> bool:
    """Whether two names agree, or differ by a slip in typing."""
    ours, theirs = " ".join(words(a)), " ".join(words(b))
    if not ours or not theirs or re.sub(r"\D", "", ours) != re.sub(r"\D", "", theirs):
        return False
    return agree(a, b) or SequenceMatcher(None, min(ours, theirs), max(ours, theirs)).ratio() >= 0.88
