"""What a prognosis is made of. MD is on the Humphrey 24-2's scale, and rates are negative for loss."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ml.exams import Side
from ml.verdict.wording import chance_text

SEVERE_DB = -22.0  # severe loss: an MD at or below this
CHECKED_YEARS = 10  # forecasts were compared with real fields up to this far ahead

Withheld = Literal[
    "",
    "no_fields",
    "other_scale",
    "too_few_fields",
    "no_age",
    "blind",
    "already_severe",
    "stale",
    "other_disease",
    "beyond_md",
    "fellow_unknown",
]
WHY_WITHHELD: dict[str, str] = {
    "no_fields": "There is no usable visual field.",
    "other_scale": "It needs Humphrey 24-2 or 30-2 fields of size III.",
    "too_few_fields": "It needs two comparable fields since the baseline.",
    "no_age": "The patient's age is unknown.",
    "blind": "Sight is already lost.",
    "already_severe": "Loss is already severe.",
    "stale": "The last field is too old.",
    "other_disease": "Something other than glaucoma may change the fields.",
    "beyond_md": "The eye is worsening in a way that MD does not show, so a chance from MD would mislead.",
    "fellow_unknown": "It needs an outlook for each eye that sees.",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Course:
    """MD at each age from the newest field on, with its 90% limits."""

    ages: np.ndarray
    md_db: np.ndarray
    low_db: np.ndarray
    high_db: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class FutureField:
    """The newest field beside the one expected under usual care: (52,) sensitivities, right-eye layout."""

    date: dt.date
    xy: np.ndarray
    newest_db: np.ndarray
    db: np.ndarray
    low_db: np.ndarray
    high_db: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """The chance of severe loss within `years` of the newest field, or why none is given."""

    withheld: Withheld = ""
    chance: float | None = None  # on the graver course: the one to tell
    usual_chance: float | None = None  # under usual care alone
    years: float | None = None
    lifetime: bool = False  # `years` is the life expectancy. If not, a lifetime's chance was too uncertain
    own_rate: bool = False  # `chance` assumes that a worsening eye keeps its own rate

    @property
    def beyond_checked(self) -> bool:
        return self.years is not None and self.years > CHECKED_YEARS

    @property
    def text(self) -> str:
        """The outlook in a sentence or two for a clinician. It does not name the eye."""
        if self.chance is None or self.usual_chance is None:
            return f"No outlook is given. {WHY_WITHHELD[self.withheld]}"
        span = (
            f"the expected lifetime (about {self.years:.0f} years)"
            if self.lifetime
            else f"{self.years:.0f} years"
        )
        chances = f"{chance_text(self.usual_chance)} under usual care"
        if self.own_rate:
            chances = f"{chance_text(self.chance)} if nothing is changed; {chances}"
        sentences = [f"Chance of severe loss within {span}: {chances}."]
        if self.beyond_checked:
            sentences.append(f"This reaches beyond the {CHECKED_YEARS} years that were checked.")
        if not self.lifetime:
            sentences.append("A chance for the whole lifetime would be too uncertain.")
        return " ".join(sentences)


@dataclass(frozen=True, kw_only=True, eq=False)
class EyePrognosis:
    side: Side
    outlook: Outlook
    # The rest is absent where the outlook is withheld, unless loss is already severe or is beyond MD.
    since: dt.date | None = None  # the day of the newest field
    past_ages: np.ndarray | None = None  # of the fields that were read
    past_md_db: np.ndarray | None = None
    usual: Course | None = None  # under usual care. It ends where its limits grow too wide to mean anything
    own: Course | None = None  # a worsening eye's, if nothing is changed
    own_rate_db: float | None = None  # a year
    chance_3db: float | None = None  # of a fall of 3 dB in five years, under usual care
    in_five_years: FutureField | None = None  # None for an eye known only by its indices


@dataclass(frozen=True, kw_only=True, eq=False)
class Prognosis:
    right: EyePrognosis
    left: EyePrognosis
    both: Outlook  # of severe loss in both eyes; in the one that sees, where the other has it already
    since: dt.date | None  # the day of the newest field of either eye
    age: float | None  # on that day
    life_expectancy: float | None  # the age that people of this age and sex reach on average
    sight_at_stake_db: float  # MD that both eyes together are expected to lose in the lifetime; never below 0

    @property
    def eyes(self) -> tuple[EyePrognosis, EyePrognosis]:
        return self.right, self.left

    def eye(self, side: str) -> EyePrognosis:
        return self.right if side == "OD" else self.left
