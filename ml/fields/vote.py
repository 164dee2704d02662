"""The study's vote of six methods.

Its "stable" only means that most methods are silent, which they are for many eyes that lose 1 dB a year.
Pages therefore show `wording`, never the label.
"""

from collections.abc import Sequence
from typing import Literal

from ml.fields.method import TITLES, Method

Vote = Literal["progressing", "boundary", "stable"]


def vote(methods: Sequence[Method]) -> Vote | None:
    """The majority of the six methods; None unless all have answered."""
    answers = [method.worsening for method in methods if method.worsening is not None]
    if len(answers) < len(TITLES):
        return None
    return "progressing" if sum(answers) >= 4 else "boundary" if sum(answers) == 3 else "stable"


def wording(methods: Sequence[Method]) -> str:
    """The tally for a page, such as "2 of 6 methods show worsening"."""
    answers = [method.worsening for method in methods if method.worsening is not None]
    if not answers:
        return "Too few fields for the progression methods"
    silent = len(methods) - len(answers)
    text = f"{sum(answers)} of {len(methods)} methods show worsening"
    return f"{text} ({silent} cannot tell)" if silent else text
