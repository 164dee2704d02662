"""An eye's screening page: the score, and what each term adds on the clock hours and the grid."""

import math
from typing import Any

from django.urls import reverse

from clinic.analysis import results
from clinic.analysis.screening import remarks
from clinic.records.models import Eye
from clinic.review.opinions import Opinion
from clinic.review.screening.scoring import KIND
from ml.oct import screening, screening_terms
from ml.oct.screening_eyes import EyeScreening, Screening
from ml.oct.screening_terms import Term

FULL_COLOUR = 1.5  # what an hour or a quadrant must add to Y to get the strongest colour
_RAISES, _LOWERS = (238, 125, 105), (110, 175, 215)
_OUTER, _INNER, _CENTRE = 118, 56, 140
_CELL, _MARGIN = 24, 20


def opinions(eye: Eye, analysis: object) -> list[Opinion]:
    found = results.standing(eye, KIND, EyeScreening).value
    if not found:
        return []
    last = found.visits[-1]
    verdict = "Cannot tell." if last.score is None else f"{last.score} of 100, {last.band}."
    text = f"{verdict} {remarks(last)}".strip()
    return [Opinion("Screening score", text, None, reverse("review:screening_score", args=[eye.pk]))]


def _colour(adds: float) -> str:
    strength = min(abs(adds) / FULL_COLOUR, 1) ** 0.7
    tint = _RAISES if adds > 0 else _LOWERS
    return "#" + "".join(f"{round(255 + (channel - 255) * strength):02x}" for channel in tint)


def _clock(result: Screening, adds: Any, side: str) -> list[dict[str, Any]]:
    """As the fundus is seen: temporal is on the left in a right eye."""
    assert result.hours_um is not None

    def at(degrees: float, radius: float) -> tuple[float, float]:
        x, y = (radius * turn(math.radians(degrees)) for turn in (math.cos, math.sin))
        return round(_CENTRE + (-x if side == "OD" else x), 1), round(_CENTRE - y, 1)

    hours = []
    for hour, name in enumerate(screening.HOURS):
        arc = [30 * hour + step for step in range(-15, 16, 5)]
        outline = [*(at(angle, _OUTER) for angle in arc), *(at(angle, _INNER) for angle in reversed(arc))]
        x, y = at(30 * hour, (_OUTER + _INNER) / 2 + 3)
        points = " ".join(f"{x},{y}" for x, y in outline)
        um, added = float(result.hours_um[hour]), float(adds[hour])
        hours.append(
            {"name": name, "points": points, "x": x, "y": y, "um": um, "adds": added, "fill": _colour(added)}
        )
    return hours


def _grid(result: Screening, layer: str, terms: list[Term], side: str) -> dict[str, Any]:
    """One layer's cells. The disc, and so the nasal side, is on the right in a right eye."""
    assert result.grids_um is not None
    own = [term for term in terms if term.macula and term.macula.layer == layer]
    _, adds = screening_terms.shares(own)
    um = result.grids_um[1 if layer == "mGCIPL" else 2]
    cells = [
        {
            "x": _MARGIN + _CELL * (9 - column if side == "OD" else column),
            "y": _MARGIN + _CELL * row,
            "um": float(um[row, column]),
            "fill": _colour(25 * adds[row, column]),
        }
        for row in range(10)
        for column in range(10)
    ]
    return {"layer": layer[1:], "cells": cells, "adds": sum(term.adds for term in own), "used": bool(own)}


def context_for(eye: Eye, date: str | None, model_name: str | None) -> dict[str, Any]:
    standing = results.standing(eye, KIND, EyeScreening)
    context = {"patient": eye.patient, "eye": eye, "standing": standing, "published": screening.PUBLISHED}
    if not standing.value:
        return context
    days = standing.value.visits
    result = next((visit for visit in days if visit.date.isoformat() == date), days[-1])
    model = int(model_name) if model_name in ("2", "3") else 1
    context |= {
        "days": days[::-1],
        "result": result,
        "model": model,
        "models": list(enumerate(result.scores, 1)),
        "exams": eye.exams.filter(pk__in=result.keys),
    }
    if not (terms := screening_terms.terms(result, model)):
        return context
    widest = max(1.0, *(abs(term.adds) for term in terms))
    hours, _ = screening_terms.shares(terms)
    return context | {
        "terms": [(term, f"{50 * abs(term.adds) / widest:.1f}") for term in terms],
        "intercept": screening.MODELS[model - 1][0],
        "reference_y": screening_terms.reference_y(model),
        "y": screening.MODELS[model - 1][0] + sum(term.product for term in terms),
        "score": result.scores[model - 1],
        "hours": _clock(result, hours, eye.side),
        "hours_add": float(hours.sum()),
        "grids": [_grid(result, layer, terms, eye.side) for layer in ("mGCIPL", "mGCC")],
        "left": "T" if eye.side == "OD" else "N",
        "right": "N" if eye.side == "OD" else "T",
    }
