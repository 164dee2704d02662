"""What the field report shows for one series."""

from dataclasses import dataclass
from typing import Any

from django.utils.html import format_html

from clinic.charts import field_maps
from clinic.charts.field_trends import FieldMark, trend_figure
from clinic.records.models import Eye
from clinic.review.field_wording import INDICES, RELIABILITY, index_text, reliability_text
from clinic.review.pages.fields.visits import MAPS, Group, Visit
from ml.fields.analysis import SeriesResult
from ml.fields.events import Events
from ml.verdict.analysis import EyeAnalysis

ALERTS = {
    "none": "",
    "possible": format_html('<span class="badge suspect">{}</span>', "Possible progression"),
    "likely": format_html('<span class="badge progressing">{}</span>', "Likely progression"),
}
WITHHELD = format_html("<small>{}</small>", "Withheld: MD is below −20 dB")


@dataclass(frozen=True)
class Row:
    title: str
    source: str  # whose numbers these are
    style: str
    cells: list[tuple[Visit, str]]

    @property
    def dated(self) -> bool:
        """The dates are repeated above these, since the table is taller than a screen."""
        return self.title in ("Total deviation", "Pattern deviation", "Change from baseline")


def _event_cells(eye: Eye, events: Events | None, visits: list[Visit]) -> dict[int | None, str]:
    if events is None:
        return {}
    cells: dict[int | None, str] = dict.fromkeys(events.baseline_keys, "Baseline")
    for visit in events.visits:
        triangles = field_maps.events_svg(events.xy, visit.run, events.out_of_range, eye.side)
        cells[visit.key] = format_html("{}{}", triangles, ALERTS[visit.alert])
    return cells | {v.exam.pk: WITHHELD for v in visits if v.pattern_withheld and v.exam.pk in cells}


def _rows(visits: list[Visit], events: dict[int | None, str]) -> list[Row]:
    """Top to bottom, without those that are empty at every visit."""
    rows = []

    def add(title: str, source: str, style: str, contents: list[str]) -> None:
        if any(contents):
            rows.append(Row(title, source, style, list(zip(visits, contents, strict=True))))

    def add_indices(*names: str) -> None:
        for name in names:
            add(INDICES[name][0], "Arcuate", "numbers", [index_text(visit.ours, name) for visit in visits])
            add(INDICES[name][0], "device", "numbers", [index_text(visit.device, name) for visit in visits])

    add("Greyscale", "", "maps", [visit.plots.get("greyscale", "") for visit in visits])
    add_indices("md", "vfi")
    for name, title in RELIABILITY.items():
        add(title, "", "numbers", [reliability_text(visit.test, name) for visit in visits])
    add("Thresholds", "dB", "maps", [visit.plots.get("thresholds", "") for visit in visits])
    for name, title in MAPS.items():
        absent = [
            WITHHELD if visit.pattern_withheld and name.startswith("pattern") else "" for visit in visits
        ]
        add(
            title,
            "Arcuate",
            "maps",
            [v.plots.get(name, note) for v, note in zip(visits, absent, strict=True)],
        )
    add("Change from baseline", "Arcuate", "maps", [events.get(visit.exam.pk, "") for visit in visits])
    add_indices(*(name for name in INDICES if name not in ("md", "vfi")))
    return rows


def _marks(visits: list[Visit], index: str) -> list[FieldMark]:
    return [
        FieldMark(
            key=visit.exam.pk,
            date=visit.exam.date,
            url=visit.url,
            value=getattr(visit.ours, index, None),
            left_out=visit.left_out,
            new_strategy=visit.test.strategy if visit.strategy_changed else "",
        )
        for visit in visits
    ]


def _series_context(eye: Eye, series: SeriesResult, visits: list[Visit]) -> dict[str, Any]:
    indices = {"md" if series.norms else "mean_sensitivity_db": series.md_trend, "vfi": series.vfi_trend}
    figures = [
        (trend, trend_figure(trend, _marks(visits, index))) for index, trend in indices.items() if trend
    ]
    return {
        "trends": figures,
        "trend_height": 185 if len(figures) == 2 else 300,
        "slope_plot": series.slopes and field_maps.slopes_svg(series.xy, series.slopes, eye.side),
        "slope_scale": [(slope, field_maps.slope_colour(slope)) for slope in (-3, -2, -1, -0.5, 0, 1)],
        "mostly_floor": series.slopes and series.slopes.at_floor.mean() >= 0.5,
    }


def _eye_context(analysis: EyeAnalysis, series: SeriesResult, keys: set[int | None]) -> dict[str, Any]:
    """What the verdict found, for a current series."""
    said = "sudden_drop" if series.sudden_drop else None
    rated = {sector.field.series for sector in analysis.sectors if sector.field}
    return {
        "warnings": [w for w in analysis.verdict.warnings if w.kind != said and w.key in keys],
        "sectors": analysis.sectors if series.kind.label in rated else (),
        "with_rnfl": any(sector.thickness_um is not None for sector in analysis.sectors),
    }


def group_context(eye: Eye, group: Group, analysis: EyeAnalysis | None) -> dict[str, Any]:
    keys: set[int | None] = {visit.exam.pk for visit in group.visits}
    events = (
        analysis.events if analysis and analysis.events and keys & {*analysis.events.baseline_keys} else None
    )
    has_levels = any("total_deviation_p" in visit.plots for visit in group.visits)
    context = {
        "group": group,
        "series": group.series,
        "visits": group.visits,
        "rows": _rows(group.visits, _event_cells(eye, events, group.visits)),
        "events": events,
        "outside_norms": any(visit.ours and visit.ours.outside_norms for visit in group.visits),
        "probability_legend": has_levels and field_maps.probability_legend(),
        "events_legend": field_maps.events_legend(),
    }
    if group.series:
        context |= _series_context(eye, group.series, group.visits)
        if analysis and group.series.current:
            context |= _eye_context(analysis, group.series, keys)
    return context
