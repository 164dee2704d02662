"""An index through time, as a Plotly dictionary. Each point leads to its test."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clinic.records.tags import plot_text
from ml.fields.trend import Trend

LEAST_SPAN_DB = 10  # a tighter axis would make noise look like collapse
SOURCES = {False: ("Arcuate", "#0b6b7a", "circle"), True: ("Device's value", "#5b3a9e", "square")}


@dataclass(frozen=True)
class FieldMark:
    """One test of a series, whether or not the trend uses it."""

    key: int
    date: dt.date
    url: str
    value: float | None  # of the index that the trend follows
    left_out: str  # why, if it is
    new_strategy: str  # the strategy, if it changed at this test


def _source_traces(trend: Trend, by_device: bool, urls: dict[int | None, str]) -> list[dict]:
    rows = np.flatnonzero(np.array(trend.by_device) == by_device)
    name, colour, symbol = SOURCES[by_device]
    dates, fitted, margin = [trend.dates[i] for i in rows], trend.fitted[rows], trend.margin[rows]
    quiet = {"mode": "lines", "hoverinfo": "skip", "showlegend": False}
    band = {
        "x": dates + dates[::-1],
        "y": np.r_[fitted + margin, (fitted - margin)[::-1]].round(2),
        "fill": "toself",
        "fillcolor": colour + "22",
        "line": {"width": 0},
    }
    line = {"x": dates, "y": fitted.round(2), "line": {"color": colour, "width": 2}}
    points = {
        "x": dates,
        "y": trend.values[rows].round(2),
        "mode": "markers",
        "name": name,
        "marker": {"color": colour, "symbol": symbol, "size": 8, "line": {"color": "#fff", "width": 1}},
        "customdata": [urls[trend.keys[i]] for i in rows],
        "hovertemplate": f"%{{x|%-d %b %Y}}: %{{y}} {trend.unit}<extra>{name}</extra>",
    }
    return [quiet | band, quiet | line, points]


def trend_figure(trend: Trend, marks: Sequence[FieldMark]) -> dict:
    urls: dict[int | None, str] = {mark.key: mark.url for mark in marks}
    data = [trace for source in sorted(set(trend.by_device)) for trace in _source_traces(trend, source, urls)]
    left_out = [mark for mark in marks if mark.left_out and mark.value is not None]
    others = [round(mark.value, 2) for mark in left_out if mark.value is not None]
    if left_out:
        data.append(
            {
                "x": [mark.date for mark in left_out],
                "y": others,
                "mode": "markers",
                "name": "Left out",
                "marker": {"color": "#6b7a85", "symbol": "x-thin-open", "size": 8},
                "customdata": [mark.url for mark in left_out],
                "text": [plot_text(mark.left_out) for mark in left_out],
                "hovertemplate": "%{text}<extra></extra>",
            }
        )
    values = [*trend.values.tolist(), *others]
    spare = max(1, (LEAST_SPAN_DB - max(values) + min(values)) / 2)
    span = [-4, 104] if trend.unit == "%" else [min(values) - spare, max(values) + spare]
    changes = [mark for mark in marks if mark.new_strategy]
    layout = {
        "xaxis": {"type": "date"},
        "yaxis": {"title": {"text": f"{trend.label} ({trend.unit})"}, "range": span},
        "showlegend": bool(left_out) or any(trend.by_device),
        "margin": {"l": 48, "r": 8, "t": 8, "b": 24},
        "shapes": [
            {"type": "line", "x0": mark.date, "x1": mark.date, "yref": "paper", "y0": 0, "y1": 1}
            | {"line": {"color": "#8a5200", "width": 1, "dash": "dot"}}
            for mark in changes
        ],
        "annotations": [
            {"x": mark.date, "yref": "paper", "y": 0, "xanchor": "right", "showarrow": False}
            | {"text": plot_text(mark.new_strategy), "font": {"color": "#8a5200", "size": 10}}
            for mark in changes
        ],
    }
    return {"data": data, "layout": layout}
