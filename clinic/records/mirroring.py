"""An exam that the device took for the other eye's.

Fields are stored in right-eye layout and profiles in TSNIT order, both by the eye that the file named. If
that was wrong, nasal and temporal are swapped.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ml import exams
from ml.fields.grids import reading_order

_ACROSS = {"t": "n", "n": "t", "ts": "ns", "ns": "ts", "ti": "ni", "ni": "ti"}


def _swapped(sectors: dict[str, float]) -> dict[str, float]:
    return {_ACROSS.get(name, name): um for name, um in sectors.items()}


def round_the_circle(values: Any, axis: int = -1) -> Any:
    """Mirror values round the circle: angle a becomes 180 − a."""
    if values is None:
        return None
    count = values.shape[axis]
    return values.take((count // 2 - np.arange(count)) % count, axis)


def mirrored(value: exams.Exam) -> exams.Exam:
    """A 24-2 keeps the points that were tested, so it lacks the true eye's two outer nasal ones."""
    if isinstance(value, exams.Field):
        if not value.db.size:
            return value
        xy = value.xy * (-1, 1) + 0.0
        order = reading_order(xy)
        # All that the device worked out, it worked out against the wrong eye's normals.
        return replace(value, xy=xy[order], db=value.db[order], device=None)
    if isinstance(value, exams.RnflScan):
        return replace(
            value,
            profile_um=round_the_circle(value.profile_um),
            clock_hours_um=round_the_circle(value.clock_hours_um),
            boundaries_px=round_the_circle(value.boundaries_px),
            sectors_um=_swapped(value.sectors_um),
            quadrants_um=_swapped(value.quadrants_um),
            rim_width_um=_swapped(value.rim_width_um),
            colours={},  # the device judged by the wrong eye's normals
        )
    if isinstance(value, exams.MaculaScan):
        doubt = "Its grid was exported as the other eye's. Correct the eye on the device and export it again."
        return replace(
            value,
            gcipl_um=_swapped(value.gcipl_um),
            colours={},
            unusable=doubt if value.grids_um else value.unusable,
        )
    return value
