"""Keeping what people typed from reordering the ids, dates and numbers printed after it."""

import re

from clinic.readers.cells import visible

_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"  # Hebrew, Arabic and their neighbours
_PHRASE_END = re.compile(f"[{_RIGHT_TO_LEFT}](?![^A-Za-z\n]*?[{_RIGHT_TO_LEFT}]| ?[0-9])")
LEFT_TO_RIGHT_MARK = "\u200e"


def kept_in_order(text: str) -> str:
    """The text with each right-to-left phrase closed, which would otherwise draw the next date into it."""
    return _PHRASE_END.sub(lambda letter: letter[0] + LEFT_TO_RIGHT_MARK, visible(text))
