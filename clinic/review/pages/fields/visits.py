"""An eye's field tests, each with our result and its plots, grouped as the report shows them."""

import datetime as dt
from dataclasses import dataclass, field
from functools import cached_property

from django.db.models import Exists, OuterRef
from django.urls import reverse

from clinic.charts import field_maps
from clinic.records.loading import value_of
from clinic.records.models import Exam, Eye, Source
from ml.exams import Field, Printed
from ml.fields.analysis import FieldAnalysis, SeriesResult
from ml.fields.indices import FieldResult
from ml.fields.series import kind_of

MAPS = {
    "total_deviation_db": "Total deviation",
    "total_deviation_p": "Total deviation probability",
    "pattern_deviation_db": "Pattern deviation",
    "pattern_deviation_p": "Pattern deviation probability",
}


@dataclass
class Visit:
    exam: Exam
    test: Field
    ours: FieldResult | None  # None until the analysis is current
    strategy_changed: bool = False

    @cached_property
    def url(self) -> str:
        return reverse("review:field_test", args=[self.exam.pk])

    @property
    def device(self) -> Printed:
        return self.test.device or Printed()

    @property
    def left_out(self) -> str:
        return self.ours.left_out if self.ours else self.exam.excluded

    @property
    def age(self) -> int | None:
        return None if self.test.age is None else int(self.test.age)

    @property
    def pattern_withheld(self) -> bool:
        return self.ours is not None and self.ours.md is not None and not self.ours.pattern_valid

    @cached_property
    def plots(self) -> dict[str, str]:
        """The measurements, and our maps by the names in MAPS."""
        test, ours = self.test, self.ours
        if not test.db.size:
            return {}
        plots: dict[str, str] = {
            "greyscale": field_maps.greyscale_svg(test.xy, test.db, test.eye),
            "thresholds": field_maps.thresholds_svg(test.xy, test.db, test.eye),
        }
        if ours is None:
            return plots
        names = [name for name in MAPS if ours.pattern_valid or name.startswith("total")]
        return plots | self._maps(ours, ours, names)

    @cached_property
    def device_plots(self) -> dict[str, str]:
        return self._maps(self.device, self.test, list(MAPS))

    def _maps(
        self, source: FieldResult | Printed, grid: FieldResult | Field, names: list[str]
    ) -> dict[str, str]:
        maps: dict[str, str] = {}
        for name in names:
            values = getattr(source, name)
            if values is not None and grid.xy is not None:
                draw = field_maps.probability_svg if name.endswith("_p") else field_maps.deviation_svg
                maps[name] = draw(grid.xy, values, self.test.eye, MAPS[name])
        return maps


@dataclass
class Group:
    """A series with the tests that were left out of it, or the tests that belong to no series."""

    label: str
    series: SeriesResult | None = None
    visits: list[Visit] = field(default_factory=list)


def visits_of(eye: Eye, analysis: FieldAnalysis | None, only: Exam | None = None) -> list[Visit]:
    exams = eye.exams.filter(kind="field").annotate(
        has_file=Exists(Source.objects.filter(exam=OuterRef("pk")))
    )
    ours = analysis.by_key if analysis else {}
    changed = {s.keys[i] for s in analysis.series for i in s.strategy_changes} if analysis else set()
    return [
        Visit(exam, value_of(exam), ours.get(exam.pk), exam.pk in changed)
        for exam in (exams.filter(pk=only.pk) if only else exams)
    ]


def groups_of(eye: Eye, analysis: FieldAnalysis | None) -> list[Group]:
    """In the order of `analysis.series`. Every test of the eye is in exactly one."""
    all_series = analysis.series if analysis else ()
    groups = [Group(series.kind.label, series) for series in all_series]
    rest = Group("In no series" if analysis else "All tests")
    by_key: dict[int | None, Group] = {}
    by_period = {}
    for group, series in zip(groups, all_series, strict=True):
        by_key |= dict.fromkeys((*series.keys, *series.indices_only), group)
        by_period[series.kind, series.baseline] = group
    baselines: list[dt.date] = list(eye.baselines.values_list("date", flat=True))
    for visit in visits_of(eye, analysis):
        baseline = max((day for day in baselines if day <= visit.exam.date), default=None)
        would_join = (
            by_period.get((kind_of(visit.test), baseline), rest) if visit.test.white_on_white else rest
        )
        by_key.get(visit.exam.pk, would_join).visits.append(visit)
    return [group for group in (*groups, rest) if group.visits]
