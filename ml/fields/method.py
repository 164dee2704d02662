"""What each progression method answers."""

from dataclasses import dataclass

MIN_FIELDS = 5  # the study's filter
TITLES = {
    "md": "MD trend",
    "vfi": "VFI trend",
    "agis": "AGIS",
    "cigts": "CIGTS",
    "plr": "PLR",
    "poplr": "PoPLR",
}


@dataclass(frozen=True)
class Method:
    name: str  # a key of TITLES
    worsening: bool | None  # None: cannot tell
    why: str  # one plain sentence

    @property
    def title(self) -> str:
        return TITLES[self.name]


def too_few(name: str, count: int, what: str = "fields") -> Method:
    """A method's answer when the series is too short for it."""
    return Method(name, None, f"Needs {MIN_FIELDS} {what}; this series has {count}.")


def signed(value: float, digits: int = 2) -> str:
    """The number with its sign: a real minus, and never "−0.00"."""
    return f"{value:+z.{digits}f}".replace("-", "−")


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
