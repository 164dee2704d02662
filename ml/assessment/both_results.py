"""The parts of an assessment that are worked out from the two eyes at once."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from ml.exams import Side

MISSED_BELOW_DB = 10  # the Esterman's one stimulus
CENTRAL_DEGREES = 20


@dataclass(frozen=True, kw_only=True)
class ConversionRisk:
    chance: float | None = None  # of glaucoma in either eye within five years, untreated
    inputs: str = ""  # the means of the two eyes, in words
    withheld: str = ""  # why there is no chance

    @property
    def text(self) -> str:
        if self.chance is None:
            return f"Not given. {self.withheld}"
        chance = f"About {self.chance:.0%}" if self.chance >= 0.01 else "Under 1%"
        return (
            f"{chance} if untreated, by the OHTS/EGPS model, from both eyes' means: {self.inputs}. "
            "In routine clinics it usually overestimates."
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class BinocularField:
    """The better eye's threshold at each place."""

    xy: np.ndarray  # degrees as the patient sees them, not in right-eye layout
    db: np.ndarray
    dates: tuple[dt.date, ...]  # of the fields
    only: Side | None  # the seeing eye, if the other is blind

    @property
    def missed(self) -> np.ndarray:
        return self.db < MISSED_BELOW_DB

    @property
    def central_misses(self) -> int:
        return int((self.missed & (np.hypot(*self.xy.T) <= CENTRAL_DEGREES)).sum())

    @property
    def text(self) -> str:
        source = {
            "OD": "the right eye alone",
            "OS": "the left eye alone",
            None: "the better eye at each point",
        }
        missed = int(self.missed.sum())
        count = f"{missed or 'none'} of {len(self.db)} points {'are' if missed > 1 else 'is'}"
        central = f", {self.central_misses or 'none'} within {CENTRAL_DEGREES}°" if missed else ""
        return (
            f"By {source[self.only]}, {count} under {MISSED_BELOW_DB} dB{central}. "
            "These tests do not reach the field's width, so they never show fitness to drive."
        )
