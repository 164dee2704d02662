"""Field loss drawn where its fibres enter the disc, round the RNFL measured there."""

from itertools import pairwise
from math import cos, radians, sin

from django.utils.safestring import SafeString, mark_safe

from ml.exams import SECTORS, Side
from ml.fields.indices import FieldResult
from ml.oct.analysis import ScanSummary
from ml.oct.sectors import CLASSIC_EDGES, NAMES, QUADRANTS
from ml.verdict.anatomy import disc_angle

INNER, OUTER, REACH = 22, 64, 100
DEEPEST_DB, SHOWN_FROM_DB = 30, 3
# Fill, ink and a mark that says the same without colour.
BANDS = {
    "within": ("#d5ecdc", "#16232e", ""),
    "borderline": ("#ffe29a", "#16232e", "*"),
    "outside": ("#b3261e", "#fff", "**"),
    None: ("#eef1f3", "#16232e", ""),
}
REGIONS = dict(zip(SECTORS, pairwise(CLASSIC_EDGES), strict=True)) | QUADRANTS


def _at(degrees: float, radius: float, eye: Side) -> tuple[float, float]:
    """As through an ophthalmoscope: superior is up, and a right eye's temporal side is on the left."""
    temporal = -1 if eye == "OD" else 1
    return round(temporal * radius * cos(radians(degrees)), 1), round(-radius * sin(radians(degrees)), 1)


def _sector(region: str, scan: ScanSummary | None, eye: Side) -> str:
    start, end = REGIONS[region]
    corners = ((start, OUTER), (end, OUTER), (end, INNER), (start, INNER))
    a, b, c, d = ("{} {}".format(*_at(*corner, eye)) for corner in corners)
    sweep = int(eye == "OD")
    path = f"M{a}A{OUTER} {OUTER} 0 0 {sweep} {b}L{c}A{INNER} {INNER} 0 0 {1 - sweep} {d}z"
    fill, ink, mark = BANDS[scan.band(region) if scan else None]
    shape = f'<path d="{path}" fill="{fill}" stroke="#fff" stroke-width="2"/>'
    if not scan or region not in scan.means_um:
        return shape
    x, y = _at((start + end) / 2, 46, eye)
    um = f"{scan.means_um[region]:.0f}"
    return (
        f'<g fill="{ink}" data-region="{region}"><title>{NAMES[region]}: {um} µm</title>{shape}'
        f'<text x="{x}" y="{y + (2 if mark else 5)}">{um}</text><text x="{x}" y="{y + 16}">{mark}</text></g>'
    )


def disc_svg(field: FieldResult | None, scan: ScanSummary | None, eye: Side) -> SafeString:
    """A ray for each point, as long as its total deviation is deep. Empty if there is nothing to draw."""
    rays = None
    if field and field.xy is not None and field.total_deviation_db is not None:
        rays = ""
        for angle, db in zip(disc_angle(field.xy).tolist(), field.total_deviation_db.tolist(), strict=True):
            if db <= -SHOWN_FROM_DB:
                tip = OUTER + 2 + (REACH - OUTER - 2) * min(1, -db / DEEPEST_DB)
                rays += "M{} {}L{} {}".format(*_at(angle, OUTER + 2, eye), *_at(angle, tip, eye))
    if rays is None and not scan:
        return mark_safe("")
    regions = QUADRANTS if scan and scan.means_um.keys() & QUADRANTS.keys() else SECTORS
    mean = f"{scan.means_um['g']:.0f}" if scan and "g" in scan.means_um else ""
    sides = "".join(
        f'<text x="{_at(angle, 90, eye)[0]}" y="5" fill="#55646f" font-size="13">{letter}</text>'
        for angle, letter in ((0, "T"), (180, "N"))
    )
    return mark_safe(
        '<svg xmlns="http://www.w3.org/2000/svg" class="field-plot" viewBox="-101 -101 202 202" role="img" '
        'aria-label="Field loss on the disc, round the RNFL sectors" text-anchor="middle" font-size="15" '
        f'font-family="Helvetica, Arial, sans-serif"><circle r="{REACH}" fill="none" stroke="#d9e0e5"/>'
        f"{''.join(_sector(region, scan, eye) for region in regions)}{sides}"
        f'<text y="6" font-weight="700" font-size="17" fill="#16232e">{mean}</text>'
        f'<path class="rays" d="{rays or ""}" stroke="#16232e" stroke-width="2.4"/></svg>'
    )
