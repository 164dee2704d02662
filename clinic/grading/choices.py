"""The answers that a grader can pick, each with its key."""

import datetime as dt
from dataclasses import dataclass

from clinic.grading.grades import Answer, Opinion
from clinic.grading.models import Question
from ml.models.contract import SEVERITIES


@dataclass(frozen=True)
class Choice:
    opinion: Opinion
    text: str
    key: str = ""

    @property
    def value(self) -> str:
        return value_of(self.opinion)


def value_of(opinion: Opinion) -> str:
    """What the form sends back for an answer."""
    return ":".join(str(part) for part in vars(opinion).values() if part)


def choices_for(question: str, visits: list[dt.date]) -> list[Choice]:
    if question == Question.DIAGNOSIS:
        found = [
            Choice(Opinion(Answer.NORMAL), "Normal", "n"),
            Choice(Opinion(Answer.SUSPECT), "Glaucoma suspect", "s"),
        ]
        for answer, keys in ((Answer.NTG, "123"), (Answer.GLAUCOMA, "456")):
            for severity, key in zip(SEVERITIES, keys, strict=True):
                found.append(Choice(Opinion(answer, severity=severity), f"{answer.label}, {severity}", key))
    else:
        found = [Choice(Opinion(Answer.STABLE), "Stable throughout", "s")]
        for number, day in enumerate(visits[1:], 2):
            key = str(number) if number < 10 else ""
            found.append(Choice(Opinion(Answer.PROGRESSING, day), f"Worse from visit {number}", key))
    return [*found, Choice(Opinion(Answer.UNGRADABLE), "Cannot be graded", "u")]


def between(opinions: list[Opinion], question: str, visits: list[dt.date]) -> list[Choice]:
    """The two graders' answers, for the adjudicator."""
    texts = {choice.opinion: choice.text for choice in choices_for(question, visits)}
    return [
        Choice(opinion, texts.get(opinion, str(Answer(opinion.answer).label)), key)
        for opinion, key in zip(opinions, "ab", strict=True)
    ]


def picked(choices: list[Choice], value: str) -> Opinion:
    """The answer that the form sent; an empty one, which grading refuses, if it was not on offer."""
    return next((choice.opinion for choice in choices if choice.value == value), Opinion(""))
