"""A refraction, a disc haemorrhage and the state of the lens, as people write them."""

import re

from clinic.readers import cells
from ml.examination import CODED

_SPELLINGS = {
    "disc_haemorrhage": {
        **dict.fromkeys(("no", "n", "nil", "false", "0"), "absent"),
        **dict.fromkeys(("yes", "y", "seen", "true", "1"), "present"),
        **dict.fromkeys(("superotemporal", "superonasal"), "superior"),
        **dict.fromkeys(("inferotemporal", "inferonasal"), "inferior"),
    },
    "lens_status": {
        **dict.fromkeys(("clear", "own"), "phakic"),
        **dict.fromkeys(("pseudophakia", "iol", "pciol", "aciol", "implant"), "pseudophakic"),
        "aphakia": "aphakic",
    },
}
_POWER = r"plano|plan|pl|[-+−–]? ?\d*[.,]?\d+"
_REFRACTION = re.compile(
    rf"'?(?P<sphere>{_POWER}) ?(?:ds?|sph)?"
    rf"(?:(?: ?/ ?| |(?=[-+−–]))(?P<cylinder>{_POWER}) ?(?:dc?|cyl)? ?[x×@] ?\d{{1,3}}°?)?"
)


def code(kind: str, text: str) -> float:
    """The code of one of `CODED`'s words, or of another name for it."""
    plain = text.strip().lower()
    if (word := _SPELLINGS[kind].get(plain, plain)) not in CODED[kind]:
        raise cells.BadValue(f"is none of these: {', '.join(CODED[kind])}")
    return CODED[kind].index(word)


def _dioptres(power: str | None) -> float:
    return 0.0 if not power or power.startswith("pl") else cells.number(power.replace(" ", "")) or 0.0


def spherical_equivalent(text: str) -> float:
    """Of "plano", "-2.50 DS" or "-2.00/-1.00 x 90", in dioptres."""
    if not (match := _REFRACTION.fullmatch(" ".join(text.lower().split()))):
        raise cells.BadValue("is not a refraction such as plano, -2.50 or -2.00/-1.00 x 90")
    return _dioptres(match["sphere"]) + _dioptres(match["cylinder"]) / 2
