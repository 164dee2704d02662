"""Which perimeter, light and colours a test had. Decibels can be compared only where all three agree."""

import math
import re
from typing import Any, Literal

from clinic.readers import cells
from clinic.readers.cells import BadValue, quoted

Scale = Literal["humphrey", "octopus"]

ASB_A_CANDELA = math.pi  # apostilbs in 1 cd/m²
HUMPHREY_MAXIMUM_ASB = 10_000  # the brightest stimulus, which is 0 dB
OCTOPUS_MAXIMA_ASB = (1_000, 4_000, 4_800, 10_000)
BACKGROUND_ASB = 31.5
DIM_BACKGROUND_ASB = 4  # that of the older Octopus models, whose maximum is 1,000 asb
_TOLERANCE = 0.05  # 0.2 dB

_OTHERS = re.compile(
    r"matrix|\bfdt\b|pulsar|medmont|henson|oculus|kowa|\bmaia\b|compass|centervue|icare|optopol|tomey|nidek",
    re.IGNORECASE,
)
_OCTOPUS = re.compile(r"octopus|haag|interzeag|eyesuite", re.IGNORECASE)
_HUMPHREY = re.compile(
    r"humphrey|\bhfa|zeiss|\bczm|forum|simulated|arcuate|^(7[245][05]-?i?|8[3-6]0)$", re.IGNORECASE
)
_COLOURS = re.compile(
    r"\b(?:bl[uae]|azul|red|ro[tujs]|yellow|gelb|jaune|amarill|green)|蓝|红|黄", re.IGNORECASE
)


def scale_of(name: str) -> Scale | None:
    """The decibel scale of the perimeter that this names, or None for one that is not known."""
    if _OTHERS.search(name):
        return None
    if _OCTOPUS.search(name):
        return "octopus"
    return "humphrey" if _HUMPHREY.search(name) else None


def is_another_make(name: str) -> bool:
    """Whether this names a perimeter that is known to count its decibels in its own way."""
    return bool(_OTHERS.search(name))


def is_white(*colours: str) -> bool:
    """Whether none of these descriptions of a stimulus or a background names another colour."""
    return not any(map(_COLOURS.search, colours))


def _near(value: float, nominal: float) -> bool:
    return abs(value / nominal - 1) <= _TOLERANCE


def luminance(text: str) -> float | None:
    """A luminance's figure. Unlike other numbers here it can reach thousands, as in 4,000 or 10.000."""
    return cells.number(re.sub(r"(?<=\d)[., '](?=\d00$)", "", text))


def stated_asb(text: str) -> float | None:
    """The luminance in a text such as "31.5 asb" or "10 cd/m2"."""
    match = re.search(r"(?i)(\d+(?:[.,]\d+)*) ?(asb|cd)", text)
    if not match:
        return None
    figure = luminance(match[1]) or 0
    return figure * ASB_A_CANDELA if match[2].lower() == "cd" else figure


def check_humphrey_light(maximum_asb: float | None = None, background_asb: float | None = None) -> None:
    """Raises `BadValue` for a light on which Humphrey normals and earlier tests do not hold."""
    if maximum_asb and not _near(maximum_asb, HUMPHREY_MAXIMUM_ASB):
        raise BadValue(f"its decibels count from {maximum_asb:,.0f} asb, and a Humphrey's from 10,000")
    if background_asb and not _near(background_asb, BACKGROUND_ASB):
        raise BadValue(f"its background is {background_asb:.3g} asb, and the standard is {BACKGROUND_ASB}")


def check_background(text: str) -> None:
    """`check_humphrey_light` for a background as a report prints it."""
    try:
        check_humphrey_light(background_asb=stated_asb(text))
    except BadValue:
        raise BadValue(f"its background is {quoted(text)}, not the standard {BACKGROUND_ASB} asb") from None


def octopus_light(maximum_asb: float | None, background_asb: float | None) -> dict[str, Any]:
    """`Field.maximum_asb` and `Field.background_asb`, as nominal values, so that formats agree."""
    maximum = background = None
    if maximum_asb and maximum_asb > 0:
        maximum = next((asb for asb in OCTOPUS_MAXIMA_ASB if _near(maximum_asb, asb)), round(maximum_asb))
    usual = DIM_BACKGROUND_ASB if maximum == OCTOPUS_MAXIMA_ASB[0] else BACKGROUND_ASB
    if background_asb and background_asb > 0 and not _near(background_asb, usual):
        background = max(round(background_asb), 1)
    return {"maximum_asb": maximum, "background_asb": background}
