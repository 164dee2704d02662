"""The audit's charts, counted by the database from the summary rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.db.models import Avg, Count, QuerySet

from clinic.assessment import stored
from clinic.records.treatment_names import PROCEDURE_KINDS
from clinic.review.models import OperationRow
from clinic.review.service import bars
from clinic.review.service.bars import Bar
from clinic.review.service.filters import Filters
from ml.verdict.results import STATE_LABELS

SCALES = {"pressure": 40.0, "rate": -3.0}  # the mmHg and the dB a year of a full bar


@dataclass(frozen=True)
class Chart:
    title: str
    counts: list[tuple[Bar, int]]

    @property
    def total(self) -> int:
        return sum(count for _, count in self.counts)

    @property
    def rows(self) -> list[tuple[Bar, int, float]]:
        """Each bar with its count and its share."""
        return [(bar, count, count / (self.total or 1)) for bar, count in self.counts]


@dataclass(frozen=True)
class Change:
    """A measure's mean over the operations of one kind that have it both before and after."""

    bar: Bar
    operations: int
    means: list[tuple[str, float, float]]  # "Before" or "After", the mean, and its share of the scale


@dataclass(frozen=True)
class Audit:
    patients: int
    eyes: int
    rates: Chart
    first_stages: Chart
    delays: list[Chart]
    judgements: list[Chart]  # the first bar of each is agreement, and the last another cause
    changes: dict[str, list[Change]]  # by measure

    @property
    def signed(self) -> int:
        return sum(chart.total for chart in self.judgements)

    @property
    def overruled(self) -> int:
        return sum(count for chart in self.judgements for _, count in chart.counts[1:-1])

    @property
    def other_causes(self) -> int:
        return sum(chart.counts[-1][1] for chart in self.judgements)


def _counted(rows: QuerySet, charts: Mapping[str, Sequence[Bar]]) -> tuple[int, list[Chart]]:
    """The number of rows, and the charts with these titles and bars, in one pass."""
    every = [bar for chart in charts.values() for bar in chart]
    found = rows.aggregate(
        total=Count("pk"), **{f"n{at}": Count("pk", filter=bar.condition) for at, bar in enumerate(every)}
    )
    counts = {bar.name: found[f"n{at}"] for at, bar in enumerate(every)}
    made = [Chart(title, [(bar, counts[bar.name]) for bar in chart]) for title, chart in charts.items()]
    return found["total"], made


def _changes(eyes: QuerySet) -> dict[str, list[Change]]:
    means = {f"mean_{m}_{when}": Avg(f"{m}_{when}") for m in SCALES for when in ("before", "after")}
    counts = {f"with_{measure}": Count(f"{measure}_after") for measure in SCALES}
    kinds = OperationRow.objects.filter(eye__in=eyes).values("kind").annotate(**means, **counts)
    changes: dict[str, list[Change]] = {measure: [] for measure in SCALES}
    for kind in sorted(kinds, key=lambda kind: PROCEDURE_KINDS.index(kind["kind"])):
        for measure, scale in SCALES.items():
            if operations := kind[f"with_{measure}"]:
                pair = [(when, kind[f"mean_{measure}_{when.lower()}"]) for when in ("Before", "After")]
                drawn = [(when, mean, min(max(mean / scale, 0), 1)) for when, mean in pair]
                changes[measure].append(
                    Change(bars.before_and_after(kind["kind"], measure), operations, drawn)
                )
    return changes


def audit_of(filters: Filters) -> Audit:
    """The audit of those whom the filters choose and whose results are current."""
    version = stored.version()
    patients, eyes = filters.patients().filter(version=version), filters.eyes().filter(row__version=version)
    spreads = {"Rate of MD": bars.rates(), "Stage at presentation": bars.first_stages()}
    by_risk = {f"{risk.capitalize()} risk": bars.delays(risk, filters.today) for risk in bars.RISKS}
    by_verdict = {label: bars.judgements(verdict) for verdict, label in STATE_LABELS.items()}
    eye_count, (rates, first_stages) = _counted(eyes, spreads)
    patient_count, delays = _counted(patients, by_risk)
    _, judgements = _counted(eyes.exclude(signed_verdict=""), by_verdict)
    return Audit(patient_count, eye_count, rates, first_stages, delays, judgements, _changes(eyes))
