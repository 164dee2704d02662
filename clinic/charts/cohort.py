"""The cohort page's charts, as Plotly dictionaries."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ml.fields.cohort import Cohort, Histogram
from ml.fields.layout import NUMBERS
from ml.fields.method import TITLES

TEAL = "#0b6b7a"
MOST_DOTS = 1500  # of each vote: more only hide one another and slow the page
VOTES = {  # drawn in this order, so that the few lie on top of the many
    "stable": ("0 to 2 methods show worsening", "#7f98a6", "circle"),
    "boundary": ("3 (boundary)", "#d98a00", "diamond"),
    "progressing": ("4 to 6 (progressing)", "#b3261e", "triangle-down"),
}
MAP_TITLES = {
    "sensitivity_db": "Sensitivity",
    "total_deviation_db": "Total deviation",
    "pattern_deviation_db": "Pattern deviation",
}
_DIVERGING = [[0, "#b3261e"], [0.5, "#f6f7f8"], [1, "#084c57"]]


def _axes(x: str, y: str) -> dict:
    return {"xaxis": {"title": {"text": x}}, "yaxis": {"title": {"text": y}}, "showlegend": False}


def _bars(x: object, y: object, layout: dict) -> dict:
    bars = {"type": "bar", "x": x, "y": y, "marker": {"color": TEAL}, "hovertemplate": "%{y}<extra></extra>"}
    return {"data": [bars], "layout": layout | {"bargap": 0.08}}


def histogram(values: Histogram, title: str) -> dict | None:
    filled = np.flatnonzero(values.counts)
    if not filled.size:
        return None
    shown = slice(filled[0], filled[-1] + 1)
    middles = (values.edges[:-1] + values.edges[1:]) / 2
    return _bars(middles[shown], values.counts[shown], _axes(title, "Fields"))


def duration_by_age(cohort: Cohort) -> dict | None:
    if not len(cohort.minutes_by_age):
        return None
    age, low, median, high = cohort.minutes_by_age.round(2).T
    spread = {"type": "data", "array": high - median, "arrayminus": median - low}
    trace = {"x": age, "y": median, "mode": "lines+markers", "error_y": spread}
    return {"data": [trace], "layout": _axes("Age (years)", "Minutes")}


def correlations(cohort: Cohort) -> list[tuple[str, dict]]:
    """The blind spot's two rows and columns stay empty."""
    figures = []
    axis = {"title": {"text": "Point"}, "showgrid": False, "zeroline": False, "constrain": "domain"}
    layout = {"xaxis": axis, "yaxis": axis | {"autorange": "reversed", "scaleanchor": "x"}}
    for name, matrix in cohort.correlations.items():
        full = np.full((54, 54), np.nan)
        full[np.ix_(NUMBERS - 1, NUMBERS - 1)] = matrix.round(2)
        trace = {
            "type": "heatmap",
            "z": full,
            "x0": 1,
            "y0": 1,
            "zmin": -1,
            "zmax": 1,
            "colorscale": _DIVERGING,
            "colorbar": {"thickness": 10},
            "hovertemplate": "Points %{x} and %{y}: r = %{z}<extra></extra>",
        }
        figures.append((MAP_TITLES[name], {"data": [trace], "layout": layout}))
    return figures


def methods_agreeing(cohort: Cohort) -> dict:
    counts = list(range(len(cohort.by_count)))
    return _bars(counts, cohort.by_count, _axes("Methods that show worsening", "Eyes"))


def agreement_rows(cohort: Cohort) -> list[dict]:
    return [
        {"title": title, "eyes": eyes, "share": eyes / sum(cohort.by_count), "kappa": kappa}
        for title, eyes, kappa in zip(TITLES.values(), cohort.by_method, cohort.kappa.tolist(), strict=True)
    ]


def components(
    cohort: Cohort,
    dots_by_vote: Mapping[str, Sequence[tuple[int, float, float]]],
    url_of: Callable[[int], str],
) -> dict:
    """Each eye on the first two principal components. A dot is an eye's id, x and y, in the order of x."""
    traces = []
    for vote, (name, colour, symbol) in VOTES.items():
        dots = dots_by_vote[vote]
        shown = dots
        if len(dots) > MOST_DOTS:
            shown = [dots[i] for i in np.linspace(0, len(dots) - 1, MOST_DOTS).astype(int)]
            name += f", {MOST_DOTS:,} of {len(dots):,} drawn"
        traces.append(
            {
                "mode": "markers",
                "name": name,
                "x": [round(x, 1) for _, x, _ in shown],
                "y": [round(y, 1) for _, _, y in shown],
                "customdata": [url_of(eye) for eye, _, _ in shown],
                "marker": {
                    "color": colour,
                    "symbol": symbol,
                    "size": 7 if vote == "stable" else 11,
                    "opacity": 0.75,
                },
                "hovertemplate": "Click to open this eye<extra></extra>",
            }
        )
    first, second = cohort.explained
    layout = _axes(
        f"First component ({first:.0%} of the variance); loss is to the right", f"Second ({second:.0%})"
    )
    return {"data": traces, "layout": layout | {"showlegend": True}}
