"""The glaucoma hemifield test (Åsman and Heijl 1992): five zones against their mirror images."""

import numpy as np

from ml.fields.layout import points
from ml.fields.maps import PATTERN_VALID_ABOVE_DB, Maps
from ml.fields.norms import HemifieldLimits, Norms

HIGH = "abnormally high sensitivity"
OUTSIDE = "outside normal limits"
BORDERLINE = "borderline"
REDUCED = "general reduction of sensitivity"
BORDERLINE_REDUCED = "borderline and general reduction of sensitivity"
WITHIN = "within normal limits"

ZONES = np.array(
    [
        # upper
        points(22, 23, 24),
        points(13, 14, 15, 16),
        points(11, 12, 19, 20, 21),
        points(1, 2, 5, 6, 7, 8),
        points(3, 4, 9, 10),
        # lower
        points(31, 32, 33),
        points(39, 40, 41, 42),
        points(28, 29, 30, 37, 38),
        points(45, 46, 47, 48, 51, 52),
        points(49, 50, 53, 54),
    ],
    dtype=float,
).T


def zone_sums(maps: Maps, norms: Norms) -> tuple[np.ndarray, np.ndarray]:
    """Upper and lower sums, each (fields, 5). A point scores 2 at p < 5%, 5 at 2%, and by depth from 1%."""
    level = maps.pattern_deviation_p
    by_depth = maps.pattern_deviation_db * (10 / norms.pattern_limits_db[1])
    sums = np.where(level <= 0.01, by_depth, 2.0 * (level == 0.05) + 5.0 * (level == 0.02)) @ ZONES
    return sums[:, :5], sums[:, 5:]


def hemifield_test(maps: Maps, norms: Norms, limits: HemifieldLimits) -> list[str]:
    """Each field's glaucoma hemifield test, in the perimeter's words."""
    upper, lower = zone_sums(maps, norms)
    difference = np.abs(upper - lower)
    outside = ((difference > limits.outside) | (np.minimum(upper, lower) > limits.zone_sum)).any(axis=1)
    # A nearly blind field has a flat pattern map, which must not read as mere general reduction.
    outside |= maps.md < PATTERN_VALID_ABOVE_DB
    borderline = (difference > limits.borderline).any(axis=1)
    low, high = limits.height_db.tolist()
    return [
        _result(is_outside, is_borderline, height < low, height > high)
        for is_outside, is_borderline, height in zip(
            outside.tolist(), borderline.tolist(), maps.general_height_db.tolist(), strict=True
        )
    ]


def _result(outside: bool, borderline: bool, reduced: bool, high: bool) -> str:
    if high:
        return HIGH
    if outside:
        return OUTSIDE
    if borderline:
        return BORDERLINE_REDUCED if reduced else BORDERLINE
    return REDUCED if reduced else WITHIN
