"""The cohort page's charts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go

from clinic.charts import palette
from clinic.charts.plots import Figure, figure
from ml.fields.cohort import Cohort, Histogram
from ml.fields.layout import NUMBERS
from ml.fields.method import TITLES

MOST_DOTS = 1500  # of each vote: more only hide one another and slow the page
VOTES = {  # drawn in this order, so that the few lie on top of the many
    "stable": ("0 to 2 methods show worsening", palette.AXIS, "circle", 7),
    "boundary": ("3 (boundary)", palette.TOKENS["warn-mark"], "diamond", 11),
    "progressing": ("4 to 6 (progressing)", palette.BAD, "triangle-down", 11),
}
MAP_TITLES = {
    "sensitivity_db": "Sensitivity",
    "total_deviation_db": "Total deviation",
    "pattern_deviation_db": "Pattern deviation",
}


def _bars(x: object, y: object, across: str, up: str) -> Figure:
    bars = go.Bar(x=x, y=y, hovertemplate="%{y}<extra></extra>")
    return figure([bars], xaxis_title_text=across, yaxis_title_text=up, bargap=0.08)


def histogram(values: Histogram, title: str) -> Figure | None:
    filled = np.flatnonzero(values.counts)
    if not filled.size:
        return None
    shown = slice(filled[0], filled[-1] + 1)
    middles = (values.edges[:-1] + values.edges[1:]) / 2
    return _bars(middles[shown], values.counts[shown], title, "Fields")


def duration_by_age(cohort: Cohort) -> Figure | None:
    if not len(cohort.minutes_by_age):
        return None
    age, low, median, high = cohort.minutes_by_age.round(2).T
    spread = {"type": "data", "array": high - median, "arrayminus": median - low}
    trace = go.Scatter(x=age, y=median, mode="lines+markers", error_y=spread)
    return figure([trace], xaxis_title_text="Age (years)", yaxis_title_text="Minutes")


def correlations(cohort: Cohort) -> list[tuple[str, Figure]]:
    """A titled heatmap of each map's correlation between points. The blind spot's rows stay empty."""
    figures = []
    axis = {"title": "Point", "showgrid": False, "zeroline": False, "constrain": "domain"}
    for name, matrix in cohort.correlations.items():
        full = np.full((54, 54), np.nan)
        full[np.ix_(NUMBERS - 1, NUMBERS - 1)] = matrix.round(2)
        heatmap = go.Heatmap(
            z=full,
            x0=1,
            y0=1,
            zmin=-1,
            zmax=1,
            colorscale=[palette.BAD, palette.TOKENS["page"], palette.BRAND],
            colorbar_thickness=10,
            hovertemplate="Points %{x} and %{y}: r = %{z:.2f}<extra></extra>",
        )
        downwards = axis | {"autorange": "reversed", "scaleanchor": "x"}
        figures.append((MAP_TITLES[name], figure([heatmap], xaxis=axis, yaxis=downwards)))
    return figures


def methods_agreeing(cohort: Cohort) -> Figure:
    return _bars(np.arange(len(cohort.by_count)), cohort.by_count, "Methods that show worsening", "Eyes")


@dataclass(frozen=True)
class AgreementRow:
    title: str
    eyes: int
    share: float
    kappa: list[float]  # with each method


def agreement_rows(cohort: Cohort) -> list[AgreementRow]:
    return [
        AgreementRow(title, eyes, eyes / sum(cohort.by_count), kappa)
        for title, eyes, kappa in zip(TITLES.values(), cohort.by_method, cohort.kappa.tolist(), strict=True)
    ]


def components(
    cohort: Cohort,
    dots_by_vote: Mapping[str, Sequence[tuple[int, float, float]]],
    url_of: Callable[[int], str],
) -> Figure:
    """Each eye on the first two principal components. A dot is an eye's id, x and y, in the order of x."""
    traces = []
    for vote, (name, colour, symbol, size) in VOTES.items():
        dots = dots_by_vote[vote]
        if len(dots) > MOST_DOTS:
            name += f", {MOST_DOTS:,} of {len(dots):,} drawn"
            dots = [dots[i] for i in np.linspace(0, len(dots) - 1, MOST_DOTS).astype(int)]
        traces.append(
            go.Scatter(
                mode="markers",
                name=name,
                x=np.round([x for _, x, _ in dots], 1),
                y=np.round([y for _, _, y in dots], 1),
                customdata=[url_of(eye) for eye, _, _ in dots],
                marker={"color": colour, "symbol": symbol, "size": size, "opacity": 0.75},
                hovertemplate="Click to open this eye<extra></extra>",
            )
        )
    first, second = cohort.explained
    return figure(
        traces,
        xaxis_title_text=f"First component ({first:.0%} of the variance); loss is to the right",
        yaxis_title_text=f"Second ({second:.0%})",
        showlegend=True,
    )
