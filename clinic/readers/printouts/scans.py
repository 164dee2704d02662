"""A printed OCT scan's values: their own arithmetic, and the exams that they make."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clinic.readers import cells, oct_quality
from clinic.readers.printouts.report import Faults, Part, Texts, eye_in
from ml.exams import SECTORS, MaculaScan, RnflScan, Side
from ml.oct.sectors import sector_edges

ROUNDING_UM = 1.001  # between a printed mean and the mean of its printed parts
RATIO_WITHIN = 0.015
# How near the thickness map must come to the printed clock hours. A real one's worst hour was 5 µm off.
MAP_MEAN_UM, MAP_TYPICAL_UM, MAP_WORST_UM = 3, 4, 10
CIRCLES_MM = {"Cirrus": 3.46, "Topcon": 3.4}
BEST_QUALITY = {"Cirrus": 10, "Spectralis": 50, "Topcon": 100}
QUADRANTS = ("t", "s", "n", "i")
GCIPL = ("ts", "s", "ns", "ni", "i", "ti")
DISC = (
    "rim_area_mm2",
    "disc_area_mm2",
    "average_cdr",
    "vertical_cdr",
    "cup_volume_mm3",
    "rnfl_symmetry_percent",
)


def _runs_clockwise(part: Part, texts: Texts) -> bool:
    """From temporal through superior, as on a right eye's pies, whose temporal side is at 9 o'clock."""
    return part.evidence.get("temporal_hour", "9" if eye_in(texts) == "OD" else "3") == "9"


def _in_order(part: Part, texts: Texts) -> tuple[list[str], list[str]]:
    """The names of the page's quadrants and clock hours, from temporal through superior."""
    start, way = (9, 1) if _runs_clockwise(part, texts) else (3, -1)
    hours = [(start + way * step - 1) % 12 + 1 for step in range(12)]
    return [f"quadrant_{hour}" for hour in hours[::3]], [f"hour_{hour}" for hour in hours]


def _circle_mm(part: Part) -> float:
    return float(part.evidence.get("circle_mm") or CIRCLES_MM[part.device])


def _numbers(texts: Texts) -> dict[str, float]:
    return {name: float(text) for name, text in texts.items() if text and name not in ("eye", "date", "time")}


def _means(part: Part, texts: Texts) -> Iterator[tuple[str, list[str], Sequence[float] | None]]:
    """Each value that is the mean of others, those others, and their weights."""
    if part.kind == "macula":
        yield "gcipl_g", [f"gcipl_{sector}" for sector in GCIPL], None
        return
    quadrants, hours = _in_order(part, texts)
    for at, quadrant in enumerate(quadrants):
        yield quadrant, [hours[3 * at + step] for step in (-1, 0, 1)], None
    yield "rnfl_g", quadrants, None
    yield "rnfl_g", hours, None
    yield "rnfl_g", [f"sector_{name}" for name in SECTORS], np.diff(sector_edges(_circle_mm(part))).tolist()


def _disc_faults(numbers: dict[str, float]) -> Faults:
    found = {name: "A ratio is at most 1." for name in DISC[2:4] if numbers.get(name, 0) > 1}
    if numbers.keys() >= set(DISC[:3]):
        rim, disc, ratio = (numbers[name] for name in DISC[:3])
        cup = ratio**2 * disc
        # The areas are rounded to 0.01 mm², which matters most to a small cup.
        if abs(disc - rim - cup) > 0.012 + 2 * RATIO_WITHIN * ratio * disc:
            found |= dict.fromkeys(DISC[:3], "The rim and disc areas do not give the average C/D ratio.")
    return found


def faults(part: Part, texts: Texts) -> Faults:
    """The values that the rest of the page contradicts."""
    numbers = _numbers(texts)
    found, borne_out = _disc_faults(numbers), set()
    for whole, parts, weights in _means(part, texts):
        if numbers.keys() >= {whole, *parts}:
            mean = np.average([numbers[name] for name in parts], weights=weights)
            if abs(mean - numbers[whole]) <= ROUNDING_UM:
                borne_out |= set(parts)
            elif whole != "rnfl_g" or not any(name in found for name in parts):
                why = f"The parts average {mean:.1f} µm, but their mean reads {numbers[whole]:g}."
                found |= dict.fromkeys([whole, *(name for name in parts if name not in borne_out)], why)
    sectors = [numbers[name] for sector in GCIPL if (name := f"gcipl_{sector}") in numbers]
    if sectors and numbers.get("gcipl_min", 0) > min(sectors) + ROUNDING_UM:
        found["gcipl_min"] = "The minimum is above the thinnest sector."
    if numbers.get("quality", 0) > BEST_QUALITY[part.device]:
        found["quality"] = f"This is at most {BEST_QUALITY[part.device]} on a {part.device}."
    if abs(numbers.get("rnfl_symmetry_percent", 0)) > 100:
        found["rnfl_symmetry_percent"] = "This is at most 100%."
    return found


def has_thickness(texts: Texts) -> bool:
    return any(
        text
        for name, text in texts.items()
        if name.startswith(("rnfl_g", "quadrant", "hour", "sector", "gcipl"))
    )


def summed(part: Part, texts: Texts) -> set[str]:
    """The values that enter a sum which the page lets us check."""
    sums = ({whole, *parts} for whole, parts, _ in _means(part, texts))
    return {name for names in sums if names <= _numbers(texts).keys() for name in names}


def derived_profile(circle_um: np.ndarray, eye: Side, hours_um: np.ndarray) -> np.ndarray | None:
    """The thickness map's circle in TSNIT order, if it bears out the printed clock hours."""
    count = len(circle_um)
    steps = np.arange(count)
    profile = circle_um[(steps - count // 4 if eye == "OD" else count // 4 - steps) % count]
    hour_of = np.rint(steps * 12 / count).astype(int) % 12
    off = np.bincount(hour_of, profile) / np.bincount(hour_of) - hours_um
    agrees = (
        abs(off.mean()) <= MAP_MEAN_UM
        and np.abs(off).mean() <= MAP_TYPICAL_UM
        and np.abs(off).max() <= MAP_WORST_UM
    )
    return profile if agrees else None


def _colours(part: Part, quadrants: list[str], hours: list[str]) -> dict[str, str]:
    """By the exam's names for the values. A page in black and white has none."""
    if not {"green", "yellow", "red"} & set(part.colours.values()):
        return {}
    names = {name: f"h{at}" for at, name in enumerate(hours)} | {name: name for name in DISC}
    names |= {name: f"q{own}" for name, own in zip(quadrants, QUADRANTS, strict=True)}
    return {
        names.get(name) or name.partition("_")[2]: colour for name, colour in part.colours.items() if colour
    }


def exam(part: Part, texts: Texts, date: dt.date) -> RnflScan | MaculaScan:
    numbers, eye = _numbers(texts), eye_in(texts)
    quadrants, hours = _in_order(part, texts)

    def named(prefix: str, names: Sequence[str]) -> dict[str, float]:
        return {name: numbers[prefix + name] for name in names if prefix + name in numbers}

    quality = numbers.get("quality")
    poor = getattr(oct_quality, part.device.lower())(quality)
    shared: dict[str, Any] = {
        "eye": eye,
        "date": date,
        "time": cells.time(texts.get("time", "")),
        "instrument": part.device,
        "device": part.device,
        "quality": quality,
        "colours": _colours(part, quadrants, hours),
    }
    if part.kind == "macula":
        return MaculaScan(**shared, gcipl_um=named("gcipl_", ("g", "min", *GCIPL)), unusable=poor)
    hours_um = np.array([numbers[name] for name in hours]) if numbers.keys() >= set(hours) else None
    profile = None
    if hours_um is not None and part.circle_um is not None:
        profile = derived_profile(part.circle_um, eye, hours_um)
    return RnflScan(
        **shared,
        circle_mm=_circle_mm(part),
        sectors_um=named("rnfl_", ("g",)) | named("sector_", SECTORS),
        quadrants_um={
            own: numbers[name] for name, own in zip(quadrants, QUADRANTS, strict=True) if name in numbers
        },
        clock_hours_um=hours_um,
        disc=named("", DISC),
        profile_um=profile,
        profile_derived=profile is not None,
        unusable=poor or oct_quality.mean(numbers.get("rnfl_g")),
    )
