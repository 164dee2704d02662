"""One cell's text as a value, in the spellings that people and spreadsheets use."""

import datetime as dt
import math
import re
import unicodedata
from functools import lru_cache

from ml.exams import Side


class BadValue(ValueError):
    """One value or row cannot be used. The rest of its file may be fine."""


MISSING = frozenset({"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", ".", "\\n"})
_NO_ID = MISSING | {"?", "unknown", "#ref!", "#value!", "#name?", "#null!", "#nv"}
UNREADABLE = "\N{REPLACEMENT CHARACTER}"
# Zero-width spaces, and the controls of direction, which can reorder the text after them.
_INVISIBLE = dict.fromkeys(
    (0x200B, 0xFEFF, 0x061C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A))
)
_SIGNS = str.maketrans({"−": "-", "–": "-", ",": "."})
_NUMBER = re.compile(
    r"'?([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(?:db|[uµμ]m|mm(?:hg)?|d|y|yrs?|years?)?"
)
_TIME = re.compile(
    r"(\d{1,2})[:.](\d\d)(?:[:.](\d\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?\s*"
    r"(?:z|\(?(?:utc|gmt)(?: ?[+-][\d:]+)?\)?|[+-]\d\d:?\d\d)?"
)
_EYES: dict[str, Side] = {
    **dict.fromkeys(("od", "r", "re", "right", "right eye", "rechts"), "OD"),
    **dict.fromkeys(("os", "l", "le", "left", "left eye", "links"), "OS"),
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def visible(text: str) -> str:
    """The text without the invisible characters that could disturb what is printed after it."""
    return text if text.isascii() else text.translate(_INVISIBLE)


def clean(text: str) -> str:
    """The text with one spelling for accents and spaces, and without control characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if not text.isprintable():
        text = " ".join(visible(text.rstrip("\0")).split())  # fixed-width exports pad with NULs
        text = re.sub(r"[\x00-\x1f\x7f-\x9f]", UNREADABLE, text)
    return text.strip()


def quoted(text: str) -> str:
    """A value as a message shows it."""
    return f"“{clean(text[:40])}{'…' if len(text) > 40 else ''}”"


@lru_cache(maxsize=20_000)
def number(text: str) -> float | None:
    """The number in a cell, or None. No measurement here reaches a thousand, so a comma is a decimal one."""
    plain = clean(text).lower()
    if plain in MISSING:
        return None
    match = _NUMBER.fullmatch(plain.translate(_SIGNS))
    if not match or not math.isfinite(value := float(match[1])):
        raise BadValue("is not a number")
    return value


def within(value: float | None, low: float, high: float) -> float | None:
    """The value itself, or `BadValue` if it lies outside the range."""
    if value is not None and not low <= value <= high:
        raise BadValue(f"is outside the possible range, {low:g} to {high:g}")
    return value


@lru_cache(maxsize=2_000)
def fraction(text: str) -> float | None:
    """A rate from 0 to 1, written as 0.07, 7% or 1/14. A print-out marks an unreliable one with XX."""
    plain = text.lower().removesuffix("xx").strip()
    if plain in MISSING:
        return None
    if counts := re.fullmatch(r"(\d+)\s*/\s*(\d+)", plain):
        value = ratio(int(counts[1]), int(counts[2]))
    elif (value := number(plain.removesuffix("%"))) is not None and plain.endswith("%"):
        value = round(value / 100, 10)
    if value is not None and not 0 <= value <= 1:
        raise BadValue("is not a fraction from 0 to 1; write a percentage with its % sign")
    return value


def ratio(errors: float | None, trials: float | None) -> float | None:
    """Errors over trials, or None where nothing was counted."""
    if errors is None or trials is None or errors < 0 or trials <= 0:
        return None
    if errors > trials:
        raise BadValue(f"counts {errors:g} errors in {trials:g} trials")
    return errors / trials


@lru_cache(maxsize=100)
def eye(text: str) -> Side:
    try:
        return _EYES[text.strip().lower().replace(".", "")]
    except KeyError:
        raise BadValue("is not one eye; write OD or OS") from None


def sex(text: str) -> str:
    plain = text.strip().lower()
    return {"f": "F", "female": "F", "m": "M", "male": "M", "o": "O", "other": "O"}.get(plain, "")


@lru_cache(maxsize=100_000)
def time(text: str) -> dt.time | None:
    plain = text.strip().lower()
    if plain in MISSING:
        return None
    if match := _TIME.fullmatch(plain):
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        if match[4] and hour <= 12:
            hour = hour % 12 + (12 if match[4] == "p" else 0)
        if hour < 24 and minute < 60 and second < 60:
            return dt.time(hour, minute, second)
    raise BadValue("is not a time of day such as 14:05")


@lru_cache(maxsize=5_000)
def duration_s(text: str) -> float | None:
    """A duration in seconds, written as seconds, MM:SS or HH:MM:SS."""
    match = re.fullmatch(r"(?:(\d+):)?(\d+):([0-5]\d)(?:[.,]\d+)?", text.strip())
    if not match:
        seconds = number(text)
        if seconds is not None and seconds < 0:
            raise BadValue("is not a duration such as 05:41")
        return seconds
    hours, minutes, seconds = (int(part or 0) for part in match.groups())
    if hours and not seconds:  # a spreadsheet takes 05:41 for five hours, and saves 05:41:00
        return hours * 60.0 + minutes
    return hours * 3600.0 + minutes * 60 + seconds


def identifier(text: str) -> str:
    """A patient's id, leading zeros and all. A stand-in such as NA is none, or strangers would share it."""
    if text.lower() in _NO_ID:
        return ""
    if "E+" in text and re.fullmatch(r"\d(?:[.,]\d+)?E\+\d+", text):
        raise BadValue(
            "is an id that a spreadsheet has rounded; format the column as text and enter it again"
        )
    if UNREADABLE in text or len(text) > 64:
        raise BadValue("is too long for an id, or has characters that an id cannot have")
    return text


def safe_cell(value: object) -> object:
    """A CSV cell in which no spreadsheet runs users' text as a formula. Numbers pass unchanged."""
    if isinstance(value, str) and value.lstrip(" '").startswith(_FORMULA_STARTS):
        return "'" + value
    return value


@lru_cache(maxsize=20_000)
def plain_text(cell: str) -> str:
    """A cell's own text, without the guards of `safe_cell` or the ="007" that protects leading zeros."""
    cell = clean(cell)
    if cell[:1] == "'" and (cell.lstrip(" '").startswith(_FORMULA_STARTS) or cell[1:].isdigit()):
        return cell[1:]
    if cell[:2] == '="' and cell[-1] == '"':
        return cell[2:-1]
    return cell
