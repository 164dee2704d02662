"""What each term adds to a screening score."""

import math
from dataclasses import dataclass

import numpy as np

from ml.oct.screening import HOUR_GROUPS, HOURS, MODELS, TERMS, MacularTerm
from ml.oct.screening_eyes import Screening

# A term's size means little alone, so it is shown against a healthy-looking eye. These round figures are
# ours: they choose where the bars start, and change no score.
REFERENCE_UM = {
    "TSNITlower": 165,
    "cpRNFLqS": 125,
    "cpRNFLqIt": 145,
    "cpRNFLqIn": 125,
    "mGCIPL_IT": 64,
    "mGCC_IN": 115,
    "mGCC": 105,
    "log_mGCIPL_STvsIT": 2,
    "log_mGCIPL_ITvsIN": 2,
    "log_mGCIPL_STxvsITx": 2,
    "log_mGCC_ITxvsINx": 15,
    "log_mGCIPL_SNyvsSTy": 3,
    "log_mGCIPL_STyvsITy": 2,
    "log_mGCC_ITyvsINy": 20,
}
_REGIONS = {
    "SN": "superior nasal",
    "ST": "superior temporal",
    "IN": "inferior nasal",
    "IT": "inferior temporal",
}
_DISC_TITLES = {
    "TSNITlower": "Lower of the two RNFL peaks",
    "cpRNFLqS": "RNFL, superior",
    "cpRNFLqIt": "RNFL, inferior temporal",
    "cpRNFLqIn": "RNFL, inferior nasal",
}


@dataclass(frozen=True, kw_only=True)
class Term:
    name: str
    title: str
    um: float  # the thickness, or the difference whose logarithm the model takes
    reference_um: float
    coefficient: float
    product: float  # its part of Y
    adds: float  # to Y, beyond the reference eye's
    hours: tuple[int, ...] = ()  # where it is measured, at the disc
    macula: MacularTerm | None = None  # or at the macula


def _peak_hour(result: Screening) -> int:
    profile = result.hours_um if result.profile_um is None else result.profile_um
    assert profile is not None
    half = len(profile) // 2
    peaks = 1 + int(profile[1:half].argmax()), half + 1 + int(profile[half + 1 :].argmax())
    return round(min(peaks, key=lambda at: profile[at]) * len(HOURS) / len(profile)) % len(HOURS)


def _reference_value(name: str) -> float:
    return math.log1p(REFERENCE_UM[name]) if name.startswith("log_") else REFERENCE_UM[name]


def reference_y(model: int) -> float:
    """The Y from which a model's terms are counted. Models are numbered from 1."""
    intercept, coefficients = MODELS[model - 1]
    return intercept + sum(weight * _reference_value(name) for name, weight in coefficients.items())


def terms(result: Screening, model: int = 1) -> list[Term]:
    """The model's terms in the paper's order. `reference_y` and their `adds` sum to Y."""
    if result.values is None or result.scores[model - 1] is None:
        return []
    found = []
    for name, coefficient in MODELS[model - 1][1].items():
        value = float(result.values[TERMS.index(name)])
        macula = None if name in _DISC_TITLES else MacularTerm.named(name)
        if macula:
            regions = " against ".join(_REGIONS[region] for region in macula.regions) or "whole grid"
            title, hours = f"{macula.layer[1:]}, {regions}", []
        else:
            title = _DISC_TITLES[name]
            hours = [HOURS.index(hour) for hour in HOUR_GROUPS.get(name, ())] or [_peak_hour(result)]
        found.append(
            Term(
                name=name,
                title=title,
                um=math.expm1(value) if name.startswith("log_") else value,
                reference_um=REFERENCE_UM[name],
                coefficient=coefficient,
                product=coefficient * value,
                adds=coefficient * (value - _reference_value(name)),
                hours=tuple(hours),
                macula=macula,
            )
        )
    return found


def shares(found: list[Term]) -> tuple[np.ndarray, np.ndarray]:
    """Each term's `adds` spread evenly over where it is measured: (12,) clock hours and (10, 10) cells."""
    hours, cells = np.zeros(len(HOURS)), np.zeros((10, 10))
    for term in found:
        if term.macula:
            read = np.logical_or.reduce(term.macula.cells())
            cells[read] += term.adds / read.sum()
        else:
            hours[list(term.hours)] += term.adds / len(term.hours)
    return hours, cells
