"""What every Plotly figure shares.

Plotly loads each class at its first mention, so these modules postpone their annotations for a quick start.
"""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import plotly.graph_objects as go

from clinic.charts import palette

if TYPE_CHECKING:
    from plotly.basedatatypes import BaseTraceType

_AXIS = {
    "gridcolor": palette.GRID,
    "zerolinecolor": palette.EDGE,
    "linecolor": palette.EDGE,
    "automargin": True,
}
_LOOK = {
    "font": {
        "family": '-apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif',
        "color": palette.INK,
    },
    "colorway": [palette.BRAND, palette.BAD, palette.WARN, palette.SECOND, palette.GOOD, palette.MUTED],
    "margin": {"l": 48, "r": 12, "t": 12, "b": 32},
    "paper_bgcolor": palette.faded(palette.PAPER, 0),
    "plot_bgcolor": palette.faded(palette.PAPER, 0),
    "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
    "hovermode": "closest",
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


@dataclass(frozen=True)
class Figure:
    """Plotly's traces and layout. Its own `Figure` would copy and check them all again, in twice the time.

    A point whose `customdata` is a path of this site leads there when clicked.
    """

    traces: Sequence[BaseTraceType]
    layout: go.Layout

    def as_json(self) -> str:
        """What plotly.js draws, on the palette."""
        data = [trace.to_plotly_json() for trace in self.traces]
        layout = self.layout.to_plotly_json() | {"template": {"layout": _LOOK}}
        return msgspec.json.encode(
            {"data": data, "layout": layout}, enc_hook=lambda array: array.tolist()
        ).decode()


def figure(traces: Sequence[BaseTraceType], **layout: object) -> Figure:
    return Figure(traces, go.Layout(**layout))


def plot_text(text: str) -> str:
    """Text from a file or a form, made safe for a label, in which Plotly reads some HTML."""
    return html.escape(text, quote=False).replace("%{", "&#37;{")
