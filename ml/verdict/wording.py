"""Small pieces of English."""

from collections.abc import Sequence


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def chance_text(chance: float) -> str:
    """A chance in words no more exact than it is known."""
    if chance < 0.05:
        return "under 5%"
    return "over 95%" if chance > 0.95 else f"about {5 * round(20 * chance)}%"
