"""The charts' colours, read from the stylesheets' tokens so that pages, charts and the PDF cannot differ."""

import re

from django.conf import settings

TOKENS: dict[str, str] = dict(
    re.findall(r"--([\w-]+): (#\w+)", (settings.ASSETS / "static" / "tokens.css").read_text("utf-8"))
)
INK, MUTED, PAPER = TOKENS["ink"], TOKENS["muted"], TOKENS["card"]
GRID, LINE, EDGE, AXIS = TOKENS["fill"], TOKENS["line"], TOKENS["edge"], TOKENS["stroke"]
BRAND, SECOND = TOKENS["brand"], TOKENS["second"]
BAD, WARN, GOOD = TOKENS["bad"], TOKENS["warn"], TOKENS["good"]


def rgb(colour: str) -> tuple[int, ...]:
    """A hex colour's red, green and blue, from 0 to 255."""
    return tuple(bytes.fromhex(colour.removeprefix("#")))


def faded(colour: str, opacity: float) -> str:
    """A hex colour made partly transparent."""
    red, green, blue = rgb(colour)
    return f"rgba({red},{green},{blue},{opacity})"
