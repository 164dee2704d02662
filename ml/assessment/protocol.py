"""What a clinic may set: the limits for pressure and acuity, and the months between visits."""

from dataclasses import dataclass, field

# The protocol's rows. Glaucoma goes by its stage.
GROUPS = {
    "ocular_hypertension": "Ocular hypertension",
    "suspect": "Glaucoma suspect",
    "early": "Early glaucoma",
    "moderate": "Moderate glaucoma",
    "severe": "Severe glaucoma",
}
LONGEST_MONTHS = 24


@dataclass(frozen=True)
class Intervals:
    """Months to the next visit, for one group of eyes."""

    no_change: int
    too_early: int
    suspect: int
    progressing: int
    off_target: int  # whatever the verdict, while the pressure is not controlled


def _usual_recall() -> dict[str, Intervals]:
    return {
        "ocular_hypertension": Intervals(24, 18, 6, 4, 4),
        "suspect": Intervals(18, 12, 6, 4, 4),
        "early": Intervals(12, 12, 6, 4, 3),
        "moderate": Intervals(12, 12, 6, 4, 3),
        "severe": Intervals(6, 6, 4, 4, 2),
    }


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """Pressures are in mmHg and acuities in logMAR."""

    urgent_pressure: int = 35
    urgent_repeated_pressure: int = 30
    raised_pressure: int = 24  # stands in for the target of an eye that has none
    steep_rise: int = 8
    hypotony: int = 5
    acuity_fall: float = 0.2
    urgent_acuity_fall: float = 0.5

    recall: dict[str, Intervals] = field(default_factory=_usual_recall)
    new_glaucoma_months: int = 4  # six fields in the first two years
    worsening_off_target_months: int = 1
    repeat_months: int = 1  # after an urgent finding, a sudden change of pressure or a doubtful test
    confirm_months: int = 3  # after a sudden loss that is not urgent
    oct_months: int = 12  # between routine scans, unless the visits are further apart
