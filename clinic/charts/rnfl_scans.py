"""RNFL scans as SVG. Profiles run TSNIT for both eyes; the sector wheel is drawn as the fundus is seen."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from django.utils.safestring import SafeString
from scipy.special import expit

from clinic.charts import markup
from ml.exams import SECTORS, Side
from ml.oct.analysis import ScanSummary
from ml.oct.sectors import CLASSIC_EDGES, NAMES, QUADRANTS, angles, sector_edges

INK, MUTED, GRID = "#16232e", "#55646f", "#e2e8ec"
THINNER, THICKER, HEAT = "#d6372c", "#3da36a", "#7a1fa2"
BAND_FILLS = {"within": "#d5eedd", "borderline": "#ffe9a8", "outside": "#f7bdb7", None: "#eef1f3"}
BAND_MARKS = {"borderline": "*", "outside": "**"}
BAND_WORDS = {
    "within": "within normal limits",
    "borderline": "borderline",
    "outside": "outside normal limits",
}

LEFT, TOP, WIDTH, HEIGHT, STRIP = 30, 6, 450, 112, 12  # of a profile's axes, and of the heatmap under them
BSCAN_ROWS_ABOVE, BSCAN_ROWS_BELOW = 25, 85
DRAWN_POINTS = 384  # about one a pixel
HOT = 0.5  # a window's score from which it is named


def _svg(body: str, label: str, box: str, css: str) -> SafeString:
    return markup.svg(body, label, box, css, font_size=10, fill=MUTED)


def _runs(known: np.ndarray) -> list[slice]:
    edges = np.flatnonzero(np.diff(known, prepend=False, append=False))
    return [slice(start, end) for start, end in edges.reshape(-1, 2)]


def _steps(values: np.ndarray) -> str:
    return " ".join(map(str, np.c_[np.ones(len(values) - 1, int), np.diff(values)].ravel().tolist()))


def _line(values: np.ndarray) -> str:
    """A path with one unit a point, in whole numbers, broken where nothing was segmented."""
    whole = np.nan_to_num(values).round().astype(int)
    return "".join(f"m{r.start} {whole[r.start]} {_steps(whole[r])}M0 0" for r in _runs(np.isfinite(values)))


def _between(upper: np.ndarray, lower: np.ndarray) -> str:
    """The areas where `upper` is the greater, as a path like `_line`'s."""
    top, bottom = (np.nan_to_num(values).round().astype(int) for values in (upper, lower))
    return "".join(
        f"M{r.start} {top[r.start]}l{_steps(top[r])}V{bottom[r.stop - 1]}l{_back(bottom[r])}z"
        for r in _runs(upper - lower > 0.5)
        if r.stop - r.start > 1
    )


def _back(values: np.ndarray) -> str:
    return " ".join(map(str, (-np.c_[np.ones(len(values) - 1, int), np.diff(values)][::-1]).ravel().tolist()))


def scale_for(profiles: list[np.ndarray]) -> int:
    """One scale for a whole series, in um. A segmentation spike runs off it rather than flatten the rest."""
    peaks = [np.percentile(um[np.isfinite(um)], 99) for um in profiles if np.isfinite(um).any()]
    return int(np.clip(50 * np.ceil(1.05 * max(peaks, default=0) / 50), 150, 300))


@cache
def _axes(top_um: int, edges: tuple[int, ...], labels_at: int) -> str:
    parts = []
    for um in range(0, top_um + 1, 50):
        y = TOP + HEIGHT * (1 - um / top_um)
        parts.append(f'<path d="M{LEFT} {y:.1f}h{WIDTH}" stroke="{GRID}"/>')
        parts.append(f'<text x="{LEFT - 4}" y="{y + 3:.1f}" text-anchor="end">{um or "µm"}</text>')
    for name, (start, end) in zip((*SECTORS, "t"), pairwise((0, *edges[1:], 360)), strict=True):
        parts.append(f'<path d="M{LEFT + WIDTH * end / 360:.1f} {TOP}v{HEIGHT}" stroke="{GRID}"/>')
        parts.append(
            f'<text x="{LEFT + WIDTH * (start + end) / 720:.1f}" y="{labels_at}">{name.upper()}</text>'
        )
    return "".join(parts)


def _heat_strip(log_odds: np.ndarray) -> str:
    step, y = WIDTH / len(log_odds), TOP + HEIGHT + 2
    scores = expit(np.r_[log_odds, log_odds[0]])  # the window on 0 degrees shows at both ends
    cells = "".join(
        f'<rect x="{(k - 0.5) * step:.1f}" width="{step:.2f}" height="{STRIP}" opacity="{score:.2f}"/>'
        for k, score in enumerate(scores.tolist())
        if score >= 0.02
    )
    if scores.max() >= HOT:
        cells += f'<path d="M{step * np.argmax(log_odds):.1f} 2l4 8h-8z" fill="#fff"/>'
    frame = f'<rect width="{WIDTH}" height="{STRIP}" fill="none" stroke="{GRID}" stroke-width="2"/>'
    return (
        f'<svg x="{LEFT}" y="{y}" width="{WIDTH}" height="{STRIP}" fill="{HEAT}" data-heatmap="" '
        f'shape-rendering="crispEdges">{frame}{cells}</svg>'
    )


def profile_svg(
    profile_um: np.ndarray,
    baseline_um: np.ndarray | None = None,
    *,
    top_um: int | None = None,
    circle_mm: float | None = None,
    log_odds: np.ndarray | None = None,
) -> SafeString:
    """The profile, against a baseline's if given: thinning red, thickening green, and a heatmap beneath."""
    profile_um = profile_um[:: max(len(profile_um) // DRAWN_POINTS, 1)]
    top_um, points = top_um or scale_for([profile_um]), len(profile_um)
    line = 'fill="none" vector-effect="non-scaling-stroke" stroke-linejoin="round"'
    now, curves = 4 * profile_um, ""  # in quarters of a um, so that whole numbers draw smoothly
    if baseline_um is not None:
        then = 4 * np.interp(angles(points), angles(len(baseline_um)), baseline_um, period=360)
        curves = (
            f'<path d="{_between(then, now)}" fill="{THINNER}" opacity=".8" data-change="thinner"/>'
            f'<path d="{_between(now, then)}" fill="{THICKER}" opacity=".65" data-change="thicker"/>'
            f'<path d="{_line(then)}" stroke="{MUTED}" stroke-width=".8" stroke-dasharray="3 2" {line}/>'
        )
    curves += f'<path d="{_line(now)}" stroke="{INK}" stroke-width="1.2" {line}/>'
    bottom = TOP + HEIGHT + (0 if log_odds is None else STRIP + 2) + 12
    body = _axes(top_um, sector_edges(circle_mm) if circle_mm else CLASSIC_EDGES, bottom) + (
        f'<svg x="{LEFT}" y="{TOP}" width="{WIDTH}" height="{HEIGHT}" preserveAspectRatio="none" '
        f'viewBox="0 {-4 * top_um} {points} {4 * top_um}"><g transform="scale(1 -1)">{curves}</g></svg>'
    )
    body += "" if log_odds is None else _heat_strip(log_odds)
    label = "RNFL thickness profile" + ("" if baseline_um is None else " against the baseline")
    return _svg(body, label, f"0 0 {LEFT + WIDTH + 4} {bottom + 3}", "rnfl-profile")


def _point(degrees: float, radius: float, eye: Side) -> tuple[float, float]:
    """A right eye's temporal side is on the viewer's left."""
    across = np.cos(np.radians(degrees)) * (-1 if eye == "OD" else 1)
    return round(radius * across, 1), round(-radius * np.sin(np.radians(degrees)), 1)


@cache
def _sector_shape(start: int, end: int, eye: Side) -> tuple[str, tuple[float, float]]:
    (x0, y0), (x1, y1) = _point(start, 64, eye), _point(end, 64, eye)
    return f"M0 0L{x0} {y0}A64 64 0 0 {int(eye == 'OD')} {x1} {y1}z", _point((start + end) / 2, 44, eye)


def sectors_svg(scan: ScanSummary, eye: Side, circle_mm: float | None = None) -> SafeString:
    """Global and sector means, coloured and starred against the age norms."""
    spans = dict(zip(SECTORS, pairwise(sector_edges(circle_mm)), strict=True))
    if scan.means_um.keys() & QUADRANTS:
        spans = dict(QUADRANTS)
    shapes = {region: _sector_shape(*span, eye) for region, span in spans.items()}
    shapes["g"] = ("M-23 0a23 23 0 1 0 46 0a23 23 0 1 0-46 0", (0, 0))
    parts, words = [], []
    for region, (path, (x, y)) in shapes.items():
        band = scan.band(region)
        value = f"{scan.means_um[region]:.0f}" if region in scan.means_um else "–"
        words.append(f"{NAMES[region]} {value} {BAND_WORDS[band] if band else ''}".strip())
        parts.append(
            f'<path d="{path}" fill="{BAND_FILLS[band]}" stroke="#fff" data-region="{region}"/>'
            f'<text x="{x}" y="{y - 4:.1f}" font-size="8" fill="{INK}">'
            f"{region.removeprefix('q').upper()}</text>"
            f'<text x="{x}" y="{y + 8:.1f}" font-size="11.5" font-weight="700" fill="{INK}">'
            f"{value}{BAND_MARKS.get(band or '', '')}</text>"
        )
    return _svg("".join(parts), "RNFL in µm: " + ", ".join(words), "-66 -66 132 132", "rnfl-sectors")


@dataclass(frozen=True)
class Segmentation:
    """The lines to lay over a B-scan, and the band of rows round them that is worth showing."""

    svg: SafeString
    frame_style: str
    image_style: str


def segmentation(boundaries_px: np.ndarray) -> Segmentation | None:
    known, width = boundaries_px[np.isfinite(boundaries_px)], boundaries_px.shape[1]
    if not known.size:
        return None
    top = max(int(known.min()) - BSCAN_ROWS_ABOVE, 0)
    rows = int(known.max()) + BSCAN_ROWS_BELOW - top
    step = max(width // DRAWN_POINTS, 1)
    lines = "".join(
        f'<path d="{_line(row[::step])}" transform="scale({step} 1)" stroke="{colour}" fill="none" '
        'vector-effect="non-scaling-stroke"/>'
        for row, colour in zip(boundaries_px, ("#ff5a4d", "#39d6ff"), strict=True)
    )
    svg = _svg(lines, "Segmentation lines", f"0 {top} {width} {rows}", "rnfl-lines")
    # A percentage margin is of the frame's width, which the image's own width fills.
    return Segmentation(svg, f"aspect-ratio:{width}/{rows}", f"margin-top:{-100 * top / width:.2f}%")
