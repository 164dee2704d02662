"""OCT thickness through time: the scans, their line, normal ageing from the same start, and the floor."""

from __future__ import annotations

import datetime as dt

import numpy as np
import plotly.graph_objects as go

from clinic.charts import palette
from clinic.charts.plots import Figure, figure
from ml.oct import norms
from ml.oct.analysis import OctSeries
from ml.oct.macula import GciplSeries

LEAST_SPAN_UM = 30  # so that noise does not fill the chart


def _line(name: str, dates: list[dt.date], um: object, **style: object) -> go.Scatter:
    return go.Scatter(x=dates, y=um, name=name, mode="lines", line=style, hoverinfo="name", showlegend=True)


def _normal_limit(series: OctSeries, region: str) -> list[go.Scatter]:
    table = norms.rnfl_norms(series.device, series.circle_mm)
    scans = [scan for scan in series.scans if region in scan.expected_um]
    if not table or len(scans) < 2:
        return []
    limit = [scan.expected_um[region] + norms.Z_5_PERCENT * table[region].sd_um for scan in scans]
    dates = [scan.date for scan in scans]
    return [_line("5th percentile", dates, limit, color=palette.TOKENS["good-mark"], width=1)]


def _with_scans(
    lines: list[go.Scatter], dates: list[dt.date], um: np.ndarray, shown_um: np.ndarray, legend: bool
) -> Figure:
    """The lines under the scans' points, on an axis that covers `shown_um`."""
    scans = go.Scatter(
        x=dates,
        y=um,
        name="Scans",
        showlegend=False,
        mode="markers",
        marker={"color": palette.INK, "size": 7 if legend else 5},
        hovertemplate="%{x|%-d %b %Y}: %{y:.1f} µm<extra></extra>",
    )
    low, high = np.nanmin(shown_um), np.nanmax(shown_um)
    spare = max((LEAST_SPAN_UM - (high - low)) / 2, 4)
    return figure(
        [*lines, scans],
        showlegend=legend,
        margin={"l": 44 if legend else 30, "r": 6, "t": 6, "b": 22},
        xaxis={"fixedrange": True, "type": "date", "nticks": 8 if legend else 4},
        yaxis={"fixedrange": True, "range": [low - spare, high + spare], "title": "µm" if legend else ""},
    )


def trend_figure(series: OctSeries, region: str = "g", *, legend: bool = True) -> Figure:
    """One region's RNFL thickness through time."""
    dates, um = [scan.date for scan in series.scans], series.um[:, series.regions.index(region)]
    ends, years = [dates[0], dates[-1]], series.years[[0, -1]]
    trend = series.trends.get(region)
    start_um = trend.intercept_um if trend else um[np.isfinite(um)][0]
    aged = start_um + norms.ageing_um_a_year(region) * years
    lines = _normal_limit(series, region)
    lines.append(_line("Normal ageing", ends, aged, color=palette.AXIS, dash="dash", width=1.5))
    if trend:
        colour = palette.BAD if trend.meets_criterion else palette.BRAND
        lines.append(_line("Trend", ends, start_um + trend.um_a_year * years, color=colour, width=2))
    shown_um = np.r_[um, aged]
    if region == "g":
        floor = [series.floor_um, series.floor_um]
        lines.append(_line("Measurement floor", ends, floor, color=palette.WARN, dash="dot", width=1.5))
        shown_um = np.r_[shown_um, floor]
    return _with_scans(lines, dates, um, shown_um, legend)


def gcipl_figure(series: GciplSeries) -> Figure:
    """The average GCIPL thickness through time."""
    dates, um = [scan.date for scan in series.scans], series.um[:, series.regions.index("g")]
    lines = []
    if rate := series.rates.get("g"):
        fitted = rate.intercept_um + rate.um_a_year * series.years[[0, -1]]
        lines.append(
            _line("Trend of the average", [dates[0], dates[-1]], fitted, color=palette.BRAND, width=2)
        )
    return _with_scans(lines, dates, um, um, legend=True)
