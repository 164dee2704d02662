"""A field's plots in the print-out's style, as self-contained SVG for pages and PDFs alike.

Points come in right-eye layout and are drawn as the patient sees them. A NaN value is left blank.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from math import isnan

import numpy as np
from django.utils.safestring import SafeString

from clinic.charts.greyscale import extent_degrees, greyscale_png
from clinic.charts.markup import element, path, png_url, svg, text
from clinic.charts.palette import AXIS, BAD, EDGE, INK, MUTED, PAPER
from clinic.records.tags import number, signed
from ml.assessment.both_results import CENTRAL_DEGREES
from ml.exams import Side
from ml.fields.grids import as_seen
from ml.fields.method import p_text
from ml.fields.plr import PointSlopes

EYES = {"OD": "right eye", "OS": "left eye"}
_TICKS = "".join(f"M{at} -2v4M-2 {at}h4" for at in (-100, -66.7, -33.3, 33.3, 66.7, 100))
_AXES = path(f"M-100 0h200M0 -100v200{_TICKS}", stroke=AXIS, stroke_width=0.7, fill="none")
WIDEST_CELL = 20
DOT, CROSS, TRIANGLE, HALF_TRIANGLE = "m-.8 0h1.6", "m-4-4l8 8m0-8l-8 8", "m0-6l6.5 12h-13z", "m0-6v12h-6.5z"

# Each probability symbol is rows of a dashed line: a path from the point's centre, its width and its dashes.
SYMBOLS = {
    0.005: ("m-7 0h14", 14, None),
    0.01: ("m-7-5h14m-14 5h14m-14 5h14", 4, "4 1"),
    0.02: ("m-6-5h12m-12 5h12m-12 5h12", 2.4, "2.4"),
    0.05: ("m-4-3h8m-8 6h8", 2, "2 4"),
    1.0: (DOT, 1.6, None),
}
SLOPE_STOPS_DB = (-3.0, -1.5, -0.5, 0.0, 0.5, 2.0)
SLOPE_COLOURS = np.array(
    [(127, 20, 16), (226, 96, 62), (251, 219, 192), (246, 247, 248), (222, 234, 243), (120, 170, 208)]
)


@dataclass(frozen=True, eq=False)
class Spot:
    """Where one of a grid's points falls in a square from −100 to 100."""

    x: float
    y: float
    width: float  # that it has to itself
    move: str  # a path's move to it


_KEY_SPOT = [Spot(0, 0, WIDEST_CELL, "M0 0")]


@lru_cache(maxsize=64)
def _spots_of(points: bytes, eye: Side) -> list[Spot]:
    xy = np.frombuffer(points).reshape(-1, 2)
    places = (as_seen(xy, eye) * (1, -1) * 100 / extent_degrees(xy)).round(1)
    apart = np.abs(places[:, None] - places).max(axis=2) + np.diag(np.full(len(xy), np.inf))
    widths = apart.min(axis=1).clip(7, WIDEST_CELL).round(1).tolist()
    return [Spot(x, y, width, f"M{x:g} {y:g}") for (x, y), width in zip(places.tolist(), widths, strict=True)]


def _spots(xy: np.ndarray, eye: Side) -> list[Spot]:
    return _spots_of(np.asarray(xy, float).tobytes(), eye)


def _on_axes(parts: Iterable[str], label: str, eye: Side) -> SafeString:
    box = "-101 -101 202 202"
    return svg([*parts, _AXES], f"{label}, {EYES[eye]}", box, "field-plot", font_size=11, fill=INK)


def _key(parts: Iterable[str]) -> SafeString:
    return svg(parts, "Symbol", "-9 -9 18 18", "field-key")


def _shape_at(spots: Sequence[Spot], chosen: np.ndarray, shape: str) -> str:
    return "".join([spots[i].move + shape for i in np.flatnonzero(chosen).tolist()])


def greyscale_svg(xy: np.ndarray, db: np.ndarray, eye: Side, label: str = "Greyscale") -> SafeString:
    image = element("image", x=-100, y=-100, width=200, height=200, href=png_url(greyscale_png(xy, db, eye)))
    scale = text(92, -5, f"{extent_degrees(xy):g}°", font_size=8, fill=MUTED)
    return _on_axes([image, scale], label, eye)


@lru_cache(maxsize=16384)  # a long report prints the same numbers at the same spots many times
def _number_at(spot: Spot, word: str) -> SafeString:
    size = max(5.5, 0.55 * spot.width)
    own_size = None if spot.width == WIDEST_CELL else size
    return text(spot.x, round(spot.y + 0.36 * size, 1), word, font_size=own_size)


def _numbers(xy: np.ndarray, words: list[str], eye: Side, label: str) -> SafeString:
    placed = zip(_spots(xy, eye), words, strict=True)
    return _on_axes([_number_at(spot, word) for spot, word in placed if word], label, eye)


def _whole(db: float) -> str:
    return "" if isnan(db) else str(round(db))


def thresholds_svg(xy: np.ndarray, db: np.ndarray, eye: Side, label: str = "Thresholds in dB") -> SafeString:
    return _numbers(xy, ["<0" if value < 0 else _whole(value) for value in db.tolist()], eye, label)


def binocular_svg(xy: np.ndarray, db: np.ndarray, missed: np.ndarray) -> SafeString:
    """Thresholds of both eyes together, whose `xy` is already as the patient sees it. Misses are black."""
    spots = _spots(xy, "OD")
    ring = element("circle", r=100 * CENTRAL_DEGREES / extent_degrees(xy), fill="none", stroke=EDGE)
    seen = [_number_at(spots[i], _whole(db[i])) for i in np.flatnonzero(~missed).tolist()]
    parts = [ring, *seen, path(_shape_at(spots, missed, "m-8-8h16v16h-16z")), _AXES]
    return svg(parts, "Integrated binocular field", "-101 -101 202 202", "field-plot", font_size=13, fill=INK)


def deviation_svg(xy: np.ndarray, db: np.ndarray, eye: Side, label: str = "Deviation in dB") -> SafeString:
    return _numbers(xy, [_whole(value) for value in db.tolist()], eye, label)


def _symbols(spots: Sequence[Spot], levels: np.ndarray) -> list[SafeString]:
    bands = np.searchsorted(list(SYMBOLS), levels - 1e-6)  # NaN sorts past the last band
    return [
        path(shapes, data_p=f"{level:g}", stroke=INK, stroke_width=width, stroke_dasharray=dashes)
        for band, (level, (shape, width, dashes)) in enumerate(SYMBOLS.items())
        if (shapes := _shape_at(spots, bands == band, shape))
    ]


def probability_svg(xy: np.ndarray, p: np.ndarray, eye: Side, label: str = "Probability map") -> SafeString:
    """The print-out's symbols for `p`, which holds 0.005, 0.01, 0.02, 0.05 or 1."""
    below = f"{label}: {np.count_nonzero(p <= 0.05)} points at p < 5%"
    return _on_axes(_symbols(_spots(xy, eye), p), below, eye)


@cache
def probability_legend() -> list[tuple[SafeString, str]]:
    """Each symbol with its meaning."""
    return [
        (_key(_symbols(_KEY_SPOT, np.array([p]))), f"p < {100 * p:g}%") for p in (0.05, 0.02, 0.01, 0.005)
    ]


def slope_colour(slope_db: float) -> str:
    red, green, blue = (round(np.interp(slope_db, SLOPE_STOPS_DB, part)) for part in SLOPE_COLOURS.T)
    return f"#{red:02x}{green:02x}{blue:02x}"


def slopes_svg(xy: np.ndarray, slopes: PointSlopes, eye: Side) -> SafeString:
    """A heatmap in dB a year. Points that meet PLR's criterion are outlined; those at the floor are grey."""
    cells = []
    for i, spot in enumerate(_spots(xy, eye)):
        slope, side, size = float(slopes.slope_db[i]), spot.width - 1.6, 0.39 * spot.width
        if slopes.at_floor[i]:
            fill, word, hint = EDGE, "×", "At the floor: no change can be measured"
        else:
            fill, word = slope_colour(slope), number(slope)
            hint = f"{signed(slope, 2)} dB a year, {p_text(slopes.p[i])}"
        place = {"x": spot.x - side / 2, "y": spot.y - side / 2, "width": side, "height": side}
        outline = INK if slopes.worsening[i] else None
        square = element("rect", **place, rx=2, fill=fill, stroke=outline, stroke_width=1.4)
        value = text(spot.x, spot.y + 0.36 * size, word, font_size=size, fill=PAPER if slope < -1.9 else INK)
        cells.append(element("g", element("title", hint), square, value))
    return _on_axes(cells, "Point-wise slopes in dB a year", eye)


def _event_marks(spots: Sequence[Spot], run: np.ndarray, out_of_range: np.ndarray) -> list[SafeString]:
    measurable = ~out_of_range
    marks: list[tuple[np.ndarray, str, dict[str, object]]] = [
        (measurable & (run == 0), DOT, {"stroke": INK, "stroke_width": 1.6}),
        (out_of_range, CROSS, {"stroke": AXIS, "stroke_width": 1.3}),
        (measurable & (run > 0), TRIANGLE, {"stroke": BAD, "stroke_width": 1.2, "fill": "none"}),
        (measurable & (run == 2), HALF_TRIANGLE, {"fill": BAD}),
        (measurable & (run >= 3), TRIANGLE, {"fill": BAD}),
    ]
    return [path(_shape_at(spots, chosen, shape), **paint) for chosen, shape, paint in marks if chosen.any()]


def events_svg(xy: np.ndarray, run: np.ndarray, out_of_range: np.ndarray, eye: Side) -> SafeString:
    """Open, half-filled and filled triangles for points worse on one, two and three fields in a row."""
    label = f"Change from baseline: {np.count_nonzero(run)} points worse"
    return _on_axes(_event_marks(_spots(xy, eye), run, out_of_range), label, eye)


@cache
def events_legend() -> list[tuple[SafeString, str]]:
    """Each mark with its meaning."""
    meanings = ("Too deep to judge", "Worse once", "Twice in a row", "Three times or more")
    return [
        (_key(_event_marks(_KEY_SPOT, np.array([run]), np.array([run == 0]))), meaning)
        for run, meaning in enumerate(meanings)
    ]
