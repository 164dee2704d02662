"""The validation page's curves, as Plotly figures."""

from typing import Any

import numpy as np

from ml.training.validation import Validation

Figure = dict[str, Any]

TEAL, GREY = "#0b6b7a", "#9aa7b0"
COLOURS = ("#8a5200", "#5b3a9e", "#1b6b3a", "#b3261e", "#55646f")
DASHES = ("dash", "dot", "dashdot")
SYMBOLS = ("square", "diamond", "triangle-up", "triangle-down", "cross")


def _figure(data: list[dict[str, Any]], across: str, up: str) -> Figure:
    axis = {"range": [-0.02, 1.02], "dtick": 0.2, "gridcolor": "#e8edf0", "fixedrange": True}
    layout = {
        "xaxis": {**axis, "title": {"text": across, "standoff": 6}},
        "yaxis": {**axis, "title": {"text": up, "standoff": 6}},
        "legend": {
            "orientation": "v",
            "x": 0.99,
            "xanchor": "right",
            "y": 0.03,
            "yanchor": "bottom",
            "font": {"size": 11},
            "bgcolor": "rgba(255,255,255,.8)",
        },
        "margin": {"l": 48, "r": 8, "t": 6, "b": 44},
    }
    return {"data": data, "layout": layout}


def _line(name: str, x: object, y: object, **style: object) -> dict[str, Any]:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": style, "showlegend": bool(name)}


def _point(name: str, x: float, y: float, number: int) -> dict[str, Any]:
    marker = {
        "size": 9,
        "symbol": SYMBOLS[number % len(SYMBOLS)],
        "color": COLOURS[-1 - number % len(COLOURS)],
    }
    return {"name": name, "x": [x], "y": [y], "mode": "markers", "marker": marker}


def _rival(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "dash": DASHES[number % len(DASHES)], "width": 1.5}


def roc(report: Validation) -> Figure:
    data = [_line("", [0, 1], [0, 1], color=GREY, width=1)]
    data.append(
        _line("This version", 1 - report.curve.specificity, report.curve.sensitivity, color=TEAL, width=2.5)
    )
    data += [
        _line(b.name, 1 - b.curve.specificity, b.curve.sensitivity, **_rival(k))
        for k, b in enumerate(report.baselines)
    ]
    data += [
        _point(r.name, 1 - r.specificity.value, r.sensitivity.value, k) for k, r in enumerate(report.rules)
    ]
    youden = _point("Youden point", 1 - report.youden_specificity.value, report.youden_sensitivity.value, 0)
    data.append(
        youden | {"marker": {"size": 12, "symbol": "circle-open", "color": TEAL, "line": {"width": 2}}}
    )
    return _figure(data, "1 − specificity", "Sensitivity")


def precision_recall(report: Validation) -> Figure:
    share = float(report.targets.mean())
    data = [_line("", [0, 1], [share, share], color=GREY, width=1)]
    data.append(_line("", report.curve.sensitivity, report.curve.precision, color=TEAL, width=2.5))
    data += [
        _line("", b.curve.sensitivity, b.curve.precision, **_rival(k)) for k, b in enumerate(report.baselines)
    ]
    for k, rule in enumerate(report.rules):
        found, false = share * rule.sensitivity.value, (1 - share) * (1 - rule.specificity.value)
        if found + false:
            data.append(
                _point(rule.name, rule.sensitivity.value, found / (found + false), k) | {"showlegend": False}
            )
    return _figure(data, "Recall (sensitivity)", "Precision")


def calibration(report: Validation) -> Figure:
    counts = np.array([part.count for part in report.calibration])
    points = {
        "x": [part.predicted for part in report.calibration],
        "y": [part.observed for part in report.calibration],
        "text": counts,
        "mode": "markers",
        "marker": {"color": TEAL, "size": 6 + 14 * np.sqrt(counts / counts.max())},
        "hovertemplate": "%{text} examples: scored %{x:.2f}, positive %{y:.0%}<extra></extra>",
        "showlegend": False,
    }
    return _figure(
        [_line("", [0, 1], [0, 1], color=GREY, width=1), points], "Mean score", "Share graded positive"
    )


def spread(report: Validation) -> Figure:
    edges = np.linspace(0, 1, 21)
    classes = (("Graded negative", ~report.targets, TEAL), ("Graded positive", report.targets, COLOURS[3]))
    data = [
        {
            "type": "bar",
            "name": name,
            "x": (edges[1:] + edges[:-1]) / 2,
            "y": np.histogram(report.scores[rows], edges)[0] / rows.sum(),
            "marker": {
                "color": colour,
                "pattern": {"shape": "" if colour == TEAL else "/", "fillmode": "overlay"},
            },
            "hovertemplate": "%{y:.0%}",
        }
        for name, rows, colour in classes
    ]
    figure = _figure(data, "Score", "Share of the class")
    figure["layout"]["legend"] |= {"x": 0.5, "xanchor": "center", "y": 0.97, "yanchor": "top"}
    return figure


def fold_rocs(report: Validation) -> Figure:
    data = [_line("", [0, 1], [0, 1], color=GREY, width=1)]
    curves = [fold.curve for fold in report.folds if fold.curve]
    data += [
        _line("" if k else "Each fold", 1 - curve.specificity, curve.sensitivity, color=COLOURS[4], width=1)
        for k, curve in enumerate(curves)
    ]
    data.append(
        _line("All folds", 1 - report.curve.specificity, report.curve.sensitivity, color=TEAL, width=2.5)
    )
    return _figure(data, "1 − specificity", "Sensitivity")
