"""A field's plots in the print-out's style, as self-contained SVG for pages and PDFs alike.

Points come in right-eye layout and are drawn as the patient sees them. A NaN value is left blank.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from django.utils.html import escape
from django.utils.safestring import SafeString

from clinic.charts import markup
from clinic.charts.greyscale import extent_degrees, greyscale_png
from clinic.records.tags import number, signed
from ml.exams import Side
from ml.fields.grids import as_seen
from ml.fields.method import p_text
from ml.fields.plr import PointSlopes

INK, AXIS, WORSE = "#16202a", "#8794a1", "#a51d13"
EYES = {"OD": "right eye", "OS": "left eye"}
_TICKS = "".join(f"M{at} -2v4M-2 {at}h4" for at in (-100, -66.7, -33.3, 33.3, 66.7, 100))
_AXES = f'<path d="M-100 0h200M0 -100v200{_TICKS}" stroke="{AXIS}" stroke-width=".7" fill="none"/>'

# Each probability symbol is rows of a dashed line: a path from the point's centre, and how to stroke it.
SYMBOLS = {
    1.0: ("m-.8 0h1.6", 'stroke-width="1.6"'),
    0.05: ("m-4-3h8m-8 6h8", 'stroke-width="2" stroke-dasharray="2 4"'),
    0.02: ("m-6-5h12m-12 5h12m-12 5h12", 'stroke-width="2.4" stroke-dasharray="2.4"'),
    0.01: ("m-7-5h14m-14 5h14m-14 5h14", 'stroke-width="4" stroke-dasharray="4 1"'),
    0.005: ("m-7 0h14", 'stroke-width="14"'),
}
SLOPE_STOPS_DB = (-3.0, -1.5, -0.5, 0.0, 0.5, 2.0)
SLOPE_COLOURS = np.array(
    [(127, 20, 16), (226, 96, 62), (251, 219, 192), (246, 247, 248), (222, 234, 243), (120, 170, 208)]
)


@dataclass(frozen=True)
class Plot:
    """Where a grid's points fall in a square from −100 to 100, and the markup that depends on that alone."""

    centres: list[tuple[float, float]]
    cells: list[float]  # the width that each point has to itself
    moves: list[str]  # "M x y" to each centre
    texts: list[str]  # an opening <text> for each


@lru_cache(maxsize=64)
def _plot(points: bytes, eye: Side) -> Plot:
    xy = np.frombuffer(points).reshape(-1, 2)
    spots = (as_seen(xy, eye) * (1, -1) * 100 / extent_degrees(xy)).round(1)
    apart = np.abs(spots[:, None] - spots).max(axis=2) + np.diag(np.full(len(xy), np.inf))
    cells = apart.min(axis=1).clip(7, 20).round(1).tolist()
    centres = [(x, y) for x, y in spots.tolist()]
    texts = []
    for (x, y), cell in zip(centres, cells, strict=True):
        size = max(5.5, 0.55 * cell)
        own_size = "" if cell == 20 else f' font-size="{size:.1f}"'
        texts.append(f'<text x="{x:g}" y="{round(y + 0.36 * size, 1):g}"{own_size}>')
    return Plot(centres, cells, [f"M{x:g} {y:g}" for x, y in centres], texts)


def plot_of(xy: np.ndarray, eye: Side) -> Plot:
    return _plot(np.asarray(xy, float).tobytes(), eye)


def _svg(body: str, label: str, box: str = "-101 -101 202 202", css: str = "field-plot") -> SafeString:
    return markup.svg(body, label, box, css, font_size=11, fill=INK)


def _on_axes(body: str, label: str, eye: Side) -> SafeString:
    return _svg(body + _AXES, f"{label}, {EYES[eye]}")


def greyscale_svg(xy: np.ndarray, db: np.ndarray, eye: Side, label: str = "Greyscale") -> SafeString:
    png = markup.png_url(greyscale_png(xy, db, eye))
    image = f'<image x="-100" y="-100" width="200" height="200" href="{png}"/>'
    scale = f'<text x="92" y="-5" font-size="8" fill="#56626e">{extent_degrees(xy):g}°</text>'
    return _on_axes(image + scale, label, eye)


def _numbers(xy: np.ndarray, words: list[str], eye: Side, label: str) -> SafeString:
    texts = zip(plot_of(xy, eye).texts, words, strict=True)
    return _on_axes("".join([f"{text}{word}</text>" for text, word in texts if word]), label, eye)


def thresholds_svg(xy: np.ndarray, db: np.ndarray, eye: Side, label: str = "Thresholds in dB") -> SafeString:
    words = ["&lt;0" if value < 0 else str(round(value)) if value >= 0 else "" for value in db.tolist()]
    return _numbers(xy, words, eye, label)


def deviation_svg(xy: np.ndarray, db: np.ndarray, eye: Side, label: str = "Deviation in dB") -> SafeString:
    return _numbers(xy, [str(round(value)) if value == value else "" for value in db.tolist()], eye, label)


def _symbols(moves: list[str], levels: np.ndarray) -> str:
    paths = []
    band = np.searchsorted(sorted(SYMBOLS), levels - 1e-6)  # NaN sorts past the last band
    for index, level in enumerate(sorted(SYMBOLS)):
        shape, stroke = SYMBOLS[level]
        if path := "".join([moves[i] + shape for i in np.flatnonzero(band == index).tolist()]):
            paths.append(f'<path d="{path}" data-p="{level:g}" stroke="{INK}" {stroke}/>')
    return "".join(paths)


def probability_svg(xy: np.ndarray, p: np.ndarray, eye: Side, label: str = "Probability map") -> SafeString:
    """`p` holds 0.005, 0.01, 0.02, 0.05 or 1."""
    below = f"{label}: {np.count_nonzero(p <= 0.05)} points at p < 5%"
    return _on_axes(_symbols(plot_of(xy, eye).moves, p), below, eye)


@cache
def probability_legend() -> list[tuple[SafeString, str]]:
    """Each symbol with its meaning."""
    return [
        (_svg(_symbols(["M0 0"], np.array([p])), "Symbol", "-9 -9 18 18", "field-key"), f"p < {100 * p:g}%")
        for p in (0.05, 0.02, 0.01, 0.005)
    ]


def slope_colour(slope_db: float) -> str:
    red, green, blue = (round(np.interp(slope_db, SLOPE_STOPS_DB, part)) for part in SLOPE_COLOURS.T)
    return f"#{red:02x}{green:02x}{blue:02x}"


def slopes_svg(xy: np.ndarray, slopes: PointSlopes, eye: Side) -> SafeString:
    """A heatmap in dB a year. Points that meet PLR's criterion are outlined; those at the floor are grey."""
    plot = plot_of(xy, eye)
    cells = []
    for i, ((x, y), cell) in enumerate(zip(plot.centres, plot.cells, strict=True)):
        slope, side = float(slopes.slope_db[i]), cell - 1.6
        if slopes.at_floor[i]:
            fill, word, hint = "#c9ced4", "×", "At the floor: no change can be measured"
        else:
            fill, word = slope_colour(slope), number(slope)
            hint = escape(f"{signed(slope, 2)} dB a year, {p_text(slopes.p[i])}")
        outline = f' stroke="{INK}" stroke-width="1.4"' if slopes.worsening[i] else ""
        size = 0.39 * cell
        cells.append(
            f'<g><title>{hint}</title><rect x="{x - side / 2:.1f}" y="{y - side / 2:.1f}" width="{side:.1f}" '
            f'height="{side:.1f}" rx="2" fill="{fill}"{outline}/><text x="{x:g}" y="{y + 0.36 * size:.1f}" '
            f'font-size="{size:.1f}" fill="{"#fff" if slope < -1.9 else INK}">{word}</text></g>'
        )
    return _on_axes("".join(cells), "Point-wise slopes in dB a year", eye)


def _event_marks(moves: list[str], run: np.ndarray, out_of_range: np.ndarray) -> str:
    triangle, half = "m0-6l6.5 12h-13z", "m0-6v12h-6.5z"
    measurable = ~out_of_range
    marks = [
        (measurable & (run == 0), "m-.8 0h1.6", f'stroke="{INK}" stroke-width="1.6"'),
        (out_of_range, "m-4-4l8 8m0-8l-8 8", f'stroke="{AXIS}" stroke-width="1.3"'),
        (measurable & (run > 0), triangle, f'stroke="{WORSE}" stroke-width="1.2" fill="none"'),
        (measurable & (run == 2), half, f'fill="{WORSE}"'),
        (measurable & (run >= 3), triangle, f'fill="{WORSE}"'),
    ]
    return "".join(
        f'<path d="{"".join([moves[i] + shape for i in np.flatnonzero(chosen).tolist()])}" {paint}/>'
        for chosen, shape, paint in marks
        if chosen.any()
    )


def events_svg(xy: np.ndarray, run: np.ndarray, out_of_range: np.ndarray, eye: Side) -> SafeString:
    """Open, half-filled and filled triangles for points worse on one, two and three fields in a row."""
    label = f"Change from baseline: {np.count_nonzero(run)} points worse"
    return _on_axes(_event_marks(plot_of(xy, eye).moves, run, out_of_range), label, eye)


@cache
def events_legend() -> list[tuple[SafeString, str]]:
    meanings = ("Too deep to judge", "Worse once", "Twice in a row", "Three times or more")
    return [
        (
            _svg(
                _event_marks(["M0 0"], np.array([run]), np.array([not run])),
                "Symbol",
                "-9 -9 18 18",
                "field-key",
            ),
            text,
        )
        for run, text in enumerate(meanings)
    ]
