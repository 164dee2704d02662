"""Sector means of the nerve fibre layer. Angles are degrees from temporal through superior (TSNIT)."""

from functools import cache
from itertools import pairwise

import numpy as np

from ml.exams import SECTORS, RnflScan

PROFILE_POINTS = 768
REGIONS = ("g", *SECTORS)
QUADRANTS = {"qt": (-45, 45), "qs": (45, 135), "qn": (135, 225), "qi": (225, 315)}
NAMES = {
    "g": "global",
    "t": "temporal",
    "ts": "temporal-superior",
    "ns": "nasal-superior",
    "n": "nasal",
    "ni": "nasal-inferior",
    "ti": "temporal-inferior",
    "qt": "temporal quadrant",
    "qs": "superior quadrant",
    "qn": "nasal quadrant",
    "qi": "inferior quadrant",
}

CLASSIC_EDGES = (-45, 45, 90, 135, 225, 270, 315)
GLAUCOMA_MODULE_EDGES = (-45, 45, 85, 125, 235, 275, 315)
GLAUCOMA_MODULE_CIRCLES_MM = (3.5, 4.1, 4.7)
MIN_SEGMENTED = 0.9  # of a sector: with more missing, its mean depends on which part is missing


def sector_edges(circle_mm: float | None) -> tuple[int, ...]:
    """The angles between sectors. Spectralis' glaucoma module has 40-degree polar ones, the classic 45."""
    return GLAUCOMA_MODULE_EDGES if circle_mm in GLAUCOMA_MODULE_CIRCLES_MM else CLASSIC_EDGES


def angles(points: int = PROFILE_POINTS) -> np.ndarray:
    return np.arange(points) * (360 / points)


def angle_from(angle: np.ndarray | float, centre: np.ndarray | float) -> np.ndarray:
    """The signed way round the circle, in [-180, 180)."""
    return (np.asarray(angle) - centre + 180) % 360 - 180


def sector_at(angle: float, edges: tuple[int, ...] = CLASSIC_EDGES) -> str:
    return SECTORS[int(np.searchsorted(edges, (angle + 45) % 360 - 45, side="right")) - 1]


@cache
def sector_weights(points: int, edges: tuple[int, ...] = CLASSIC_EDGES) -> np.ndarray:
    """Weights that average a profile, (REGIONS, points).

    Each point by how much of its arc is in the region.
    """
    half_step = 180 / points
    rows = [np.ones(points)]
    for start, end in pairwise(edges):
        distance = np.abs(angle_from(angles(points), (start + end) / 2))
        rows.append(np.clip((end - start) / 2 + half_step - distance, 0, 2 * half_step))
    weights = np.array(rows)
    return weights / weights.sum(axis=1, keepdims=True)


def profile_means(profile_um: np.ndarray, circle_mm: float | None = None) -> dict[str, float]:
    """The global and sector means of a profile or of clock hours, without those too little segmented."""
    weights = sector_weights(len(profile_um), sector_edges(circle_mm))
    known = np.isfinite(profile_um)
    shares, sums = weights @ known, weights @ np.where(known, profile_um, 0)
    return {
        region: float(total / share)
        for region, total, share in zip(REGIONS, sums, shares, strict=True)
        if share >= MIN_SEGMENTED
    }


def scan_means(scan: RnflScan) -> tuple[dict[str, float], tuple[str, ...]]:
    """Every mean that a scan yields, and which of them are ours rather than the device's."""
    stated = {region: float(um) for region, um in scan.sectors_um.items() if np.isfinite(um)}
    ours: dict[str, float] = {}
    # The device's printed hours outrank a profile that was only worked out from its map.
    finest = scan.clock_hours_um if scan.profile_um is None or scan.profile_derived else scan.profile_um
    if finest is not None:
        ours = profile_means(finest, scan.circle_mm)
        # A raw scan states no means: its reader filled them in from this same profile.
        stated = {region: um for region, um in stated.items() if um != ours.get(region)}
    if "g" not in stated and all(sector in stated for sector in SECTORS):
        spans = np.diff(sector_edges(scan.circle_mm))
        ours["g"] = float(spans @ [stated[sector] for sector in SECTORS] / 360)
    if not any(sector in stated or sector in ours for sector in SECTORS):
        stated |= {f"q{name}": float(um) for name, um in scan.quadrants_um.items() if np.isfinite(um)}
        if all(quadrant in stated for quadrant in QUADRANTS):
            ours.setdefault("g", sum(stated[quadrant] for quadrant in QUADRANTS) / 4)
    means = ours | stated
    return {r: means[r] for r in NAMES if r in means}, tuple(r for r in ours if r not in stated)


def resample(profile_um: np.ndarray, points: int = PROFILE_POINTS) -> np.ndarray:
    """The profile at evenly spaced points, interpolated round the circle across unsegmented ones."""
    known = np.isfinite(profile_um)
    if len(profile_um) == points and known.all():
        return profile_um
    return np.interp(angles(points), angles(len(profile_um))[known], profile_um[known], period=360)
