"""RNFL trends as Plotly figures: the scans, their line, normal ageing from the same start, and the floor."""

import datetime as dt
from typing import Any

import numpy as np

from ml.oct import norms
from ml.oct.analysis import OctSeries
from ml.oct.macula import GciplSeries

TEAL, RED, GREY, AMBER = "#0b6b7a", "#b3261e", "#7d8b95", "#8a5200"
LEAST_SPAN_UM = 30  # so that noise does not fill the chart


def _normal_limits(series: OctSeries, region: str) -> list[dict[str, Any]]:
    table = norms.rnfl_norms(series.device, series.circle_mm)
    scans = [scan for scan in series.scans if region in scan.expected_um]
    if not table or len(scans) < 2:
        return []
    limit = [scan.expected_um[region] + norms.Z_5_PERCENT * table[region].sd_um for scan in scans]
    line = {"color": "#5aa878", "width": 1}
    return [
        {
            "x": [scan.date for scan in scans],
            "y": limit,
            "name": "5th percentile",
            "mode": "lines",
            "line": line,
        }
    ]


def trend_figure(series: OctSeries, region: str = "g", *, legend: bool = True) -> dict[str, Any]:
    dates, um = [scan.date for scan in series.scans], series.um[:, series.regions.index(region)]
    ends, span = [dates[0], dates[-1]], np.array([0, series.years[-1]])
    trend = series.trends.get(region)
    start = trend.intercept_um if trend else um[np.isfinite(um)][0]
    aged = start + norms.ageing_um_a_year(region) * span

    def line(name: str, y: object, **style: object) -> dict[str, Any]:
        return {"x": ends, "y": y, "name": name, "mode": "lines", "line": style, "hoverinfo": "name"}

    data = [*_normal_limits(series, region), line("Normal ageing", aged, color=GREY, dash="dash", width=1.5)]
    if trend:
        colour = RED if trend.meets_criterion else TEAL
        data.append(line("Trend", start + trend.um_a_year * span, color=colour, width=2))
    shown = np.r_[um, aged]
    if region == "g":
        data.append(line("Measurement floor", [series.floor_um] * 2, color=AMBER, dash="dot", width=1.5))
        shown = np.r_[shown, series.floor_um]
    return _with_scans(data, dates, um, shown, legend)


def gcipl_figure(series: GciplSeries) -> dict[str, Any]:
    dates, um = [scan.date for scan in series.scans], series.um[:, series.regions.index("g")]
    data = []
    if rate := series.rates.get("g"):
        fitted = rate.intercept_um + rate.um_a_year * series.years[[0, -1]]
        line = {"color": TEAL, "width": 2}
        data.append(
            {
                "x": [dates[0], dates[-1]],
                "y": fitted,
                "name": "Trend of the average",
                "mode": "lines",
                "line": line,
                "showlegend": True,
            }
        )
    return _with_scans(data, dates, um, um, legend=True)


def _with_scans(
    data: list[dict[str, Any]], dates: list[dt.date], um: np.ndarray, shown: np.ndarray, legend: bool
) -> dict[str, Any]:
    """The lines in `data` under the scans' points, on an axis that covers `shown`."""
    marker = {"color": "#16232e", "size": 7 if legend else 5}
    hover = "%{x|%-d %b %Y}: %{y:.1f} µm<extra></extra>"
    data.append(
        {
            "x": dates,
            "y": um,
            "name": "Scans",
            "showlegend": False,
            "mode": "markers",
            "marker": marker,
            "hovertemplate": hover,
        }
    )
    low, high = np.nanmin(shown), np.nanmax(shown)
    margin = max((LEAST_SPAN_UM - (high - low)) / 2, 4)
    axis = {"gridcolor": "#e8edf0", "fixedrange": True}
    layout = {
        "showlegend": legend,
        "margin": {"l": 44 if legend else 30, "r": 6, "t": 6, "b": 22},
        "xaxis": {**axis, "type": "date", "nticks": 8 if legend else 4},
        "yaxis": {**axis, "range": [low - margin, high + margin], "title": {"text": "µm" if legend else ""}},
    }
    return {"data": data, "layout": layout}
