"""The audit's bars. One condition both counts a bar and lists its patients."""

import datetime as dt
from dataclasses import dataclass

from django.db.models import Q
from django.utils.text import slugify

from clinic.records.treatment_names import PROCEDURE_KINDS
from clinic.review.models import OperationRow
from ml.assessment.chart import STAGES
from ml.verdict.results import STATE_LABELS

RATES = {  # dB a year: from the first up to, but without, the second
    "Faster than −2": (None, -2),
    "−2 to −1": (-2, -1),
    "−1 to −0.5": (-1, -0.5),
    "−0.5 to 0": (-0.5, 0),
    "0 or better": (0, None),
}
DELAYS = {  # days past the recall date, likewise
    "Not overdue": (None, 1),
    "Up to 1 month late": (1, 31),
    "1 to 3 months late": (31, 92),
    "3 to 6 months late": (92, 183),
    "Over 6 months late": (183, None),
}
RISKS = ("high", "medium", "low")
MEASURES = {"pressure": "Pressure", "rate": "Rate"}
OTHER_CAUSE = "other_cause"  # cataract, an artefact or other disease
JUDGEMENTS = STATE_LABELS | {OTHER_CAUSE: "Another cause"}


@dataclass(frozen=True)
class Bar:
    name: str  # in an address
    label: str  # beside the bar
    title: str  # away from its chart
    condition: Q
    of_eye: bool = True  # the condition is on an `AssessedEye`, and not on a `PatientRow`


def rates() -> list[Bar]:
    bars = []
    for number, (label, (low, high)) in enumerate(RATES.items(), 1):
        limits = {"rate__gte": low, "rate__lt": high}
        condition = Q(**{lookup: limit for lookup, limit in limits.items() if limit is not None})
        bars.append(Bar(f"rate-{number}", label, f"MD rate in dB a year: {label.lower()}", condition))
    return bars


def first_stages() -> list[Bar]:
    return [
        Bar(slugify(f"first {stage}"), stage.capitalize(), f"At presentation: {stage}", Q(first_stage=stage))
        for stage in STAGES
    ]


def delays(risk: str, today: dt.date) -> list[Bar]:
    bars = []
    for number, (label, (least, under)) in enumerate(DELAYS.items(), 1):
        limits = {"due__lte": least, "due__gt": under}
        dates = {lookup: today - dt.timedelta(days) for lookup, days in limits.items() if days is not None}
        title = f"{risk.capitalize()} risk, {label.lower()}"
        bars.append(Bar(f"{risk}-risk-{number}", label, title, Q(risk=risk, **dates), of_eye=False))
    return bars


def judgements(verdict: str) -> list[Bar]:
    """What clinicians made of the eyes that had this verdict at their last sign-off."""
    return [
        Bar(
            f"{verdict}-judged-{judged}",
            "Agreed" if judged == verdict else label,
            f"Arcuate said “{STATE_LABELS[verdict].lower()}”, the clinician “{label.lower()}”",
            Q(signed_verdict=verdict, signed_judged=judged),
        )
        for judged, label in sorted(JUDGEMENTS.items(), key=lambda state: state[0] != verdict)
    ]


def operated(kind: str, **lookups: object) -> Q:
    """The eyes that have had this kind of operation or laser."""
    return Q(pk__in=OperationRow.objects.filter(kind=kind, **lookups).values("eye"))


def before_and_after(kind: str, measure: str) -> Bar:
    title = f"{MEASURES[measure]} known before and after {kind}"
    condition = operated(kind, **{f"{measure}_after__isnull": False})
    return Bar(slugify(f"{measure} {kind}"), kind.capitalize(), title, condition)


def named(name: str, today: dt.date) -> Bar | None:
    every = [
        *rates(),
        *first_stages(),
        *(bar for risk in RISKS for bar in delays(risk, today)),
        *(bar for verdict in STATE_LABELS for bar in judgements(verdict)),
        *(before_and_after(kind, measure) for kind in PROCEDURE_KINDS for measure in MEASURES),
    ]
    return next((bar for bar in every if bar.name == name), None)
