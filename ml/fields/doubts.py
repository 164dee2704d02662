"""Doubts about a field itself: whose it is, and whether the patient did the test as meant.

Each is a sentence that asks a person to look. Two of them keep the field out of the analysis until then.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ml.exams import MAX_AGE, EyeRecord, Field, years_between
from ml.fields.grids import blind_spot
from ml.fields.layout import XY
from ml.fields.norms import shipped_norms
from ml.fields.series import FAMILIES, analysed_xy, positions

OTHER_EYE = "The blind spot is on the wrong side: this may be a test of the other eye."
SUPRANORMAL = "The thresholds are higher than an eye can see, as when the button is pressed too readily."
RIM = "Only the outermost ring of points is lost, as when the trial lens's rim is in the way."
CLOVERLEAF = "Only the four points tested first are spared, a cloverleaf that suggests tiring or inattention."
UNLIKE = "This field is unlike this eye's earlier ones: check that it is the right patient and eye."
OTHER_AGE = "The stated age does not fit this eye's earlier tests: check that it is the right patient."

# No healthy or retest field in the public sets comes near these.
SUPRANORMAL_DB, SUPRANORMAL_POINTS, SUPRANORMAL_MEAN_DB = 8.0, 5, 4.0
OCTOPUS_CEILING_DB, SIZE_V_CEILING_DB = 40.0, 44.0  # these have no norms here
USUAL_AGE = 60

RIM_LOST_DB, RIM_SHARE, INSIDE_WITHIN_DB = -12.0, 0.4, -4.0
CLOVERLEAF_DB = 10.0

AGE_WITHIN_YEARS = 1.5  # tables often state whole years
REMEMBERED = 3  # earlier fields
BETTER_DB = 3.5  # mean excess over the best of them at each point; glaucoma does not heal
WORSE_DB = 8.0  # mean shortfall under the worst of them
ONE_EARLIER = 2.0  # a single earlier field shows nothing of the eye's variability

# The true blind spot, its mirror image, and that image's neighbours.
_BLIND_SPOT_CHECK = np.array(
    [(15, -3), (-15, -3), (-9, -3), (-21, -3), (-15, -9), (-9, -9), (-15, 9), (-9, 3), (-21, 3)], float
)
_RADIUS = np.hypot(*XY.T)
_OUTER = _RADIUS > 21
_SEEDS = np.flatnonzero((np.abs(XY) == 9).all(axis=1))
_BEYOND_SEEDS = [(np.sign(XY) == np.sign(XY[seed])).all(axis=1) & (_RADIUS > 17) for seed in _SEEDS]


def looks_like_other_eye(field: Field) -> bool:
    """Whether the blind spot is on the wrong side, as when the other eye was tested under this label.

    The disc is at about (15, -2), so (15, -3) is normally far below its neighbours. Here it is seen well,
    while its mirror image is an isolated hole. A real nasal defect is not isolated, and leaves the true blind
    spot as it was.
    """
    where = positions(field.xy, _BLIND_SPOT_CHECK)
    if where is None:
        return False
    own, mirror, *neighbours = field.db[where].tolist()
    isolated_hole = mirror <= 10 and sorted(neighbours)[1] - mirror >= 15
    return isolated_hole and own >= 18  # false where the blind spot was not exported


@lru_cache(maxsize=256)
def _normal_db(grid: str, age: int) -> np.ndarray:
    return shipped_norms(grid).normal_db(np.array([age], float))[0]


def _deviation_db(field: Field) -> np.ndarray | None:
    """Total deviation on the field's family's grid, for the fields that have norms."""
    if field.scale != "humphrey" or field.stimulus != "III" or field.pattern not in FAMILIES:
        return None
    grid = FAMILIES[field.pattern]
    if not field.white_on_white or (where := positions(field.xy, analysed_xy(grid))) is None:
        return None
    age = USUAL_AGE if field.age is None or not 0 <= field.age <= MAX_AGE else round(field.age)
    return field.db[where] - _normal_db(grid, age)


def _is_supranormal(field: Field, deviation_db: np.ndarray | None) -> bool:
    printed = field.device
    if printed and printed.ght == "abnormally high sensitivity":
        return True
    if not field.db.size:
        return bool(printed and field.scale == "humphrey" and (printed.md or 0) > SUPRANORMAL_MEAN_DB)
    if deviation_db is None:
        standard_octopus = field.scale == "octopus" and field.stimulus == "III"
        ceiling_db = OCTOPUS_CEILING_DB if standard_octopus else SIZE_V_CEILING_DB
        return int(np.count_nonzero(field.db >= ceiling_db)) >= SUPRANORMAL_POINTS
    too_high = np.count_nonzero(deviation_db >= SUPRANORMAL_DB) >= SUPRANORMAL_POINTS
    return bool(too_high or deviation_db.sum() > SUPRANORMAL_MEAN_DB * len(deviation_db))


def _is_rim(deviation_db: np.ndarray) -> bool:
    """Deep loss along the edge, above and below the horizontal midline, round a field that is intact."""
    lost = (deviation_db <= RIM_LOST_DB) & _OUTER
    if np.count_nonzero(lost) < RIM_SHARE * np.count_nonzero(_OUTER):
        return False
    beyond_nasal_step = lost & (XY[:, 0] > -20)
    crosses = beyond_nasal_step[XY[:, 1] > 0].any() and beyond_nasal_step[XY[:, 1] < 0].any()
    return bool(crosses and deviation_db[~_OUTER].mean() > INSIDE_WITHIN_DB)


def _is_cloverleaf(deviation_db: np.ndarray) -> bool:
    """All four starting points stand above their quadrant's edge, and are no worse than the centre."""
    seeds = deviation_db[_SEEDS]
    if seeds.min() - deviation_db.mean() < 0.3 * CLOVERLEAF_DB:
        return False
    edges = np.array([np.median(deviation_db[beyond]) for beyond in _BEYOND_SEEDS])
    return bool((seeds - edges).min() >= CLOVERLEAF_DB and seeds.mean() >= deviation_db[_RADIUS < 10].mean())


def why_withheld(field: Field) -> str:
    """The doubt that keeps this field out of the analysis until a person checks it, or ""."""
    if field.checked:
        return ""
    if looks_like_other_eye(field):
        return OTHER_EYE
    return SUPRANORMAL if _is_supranormal(field, _deviation_db(field)) else ""


def withhold_doubtful(record: EyeRecord) -> EyeRecord:
    """The record with `withheld` set on each field that must wait for a person."""
    marked = [replace(f, withheld=why) if (why := why_withheld(f)) else f for f in record.fields]
    return replace(record, fields=tuple(marked))


def unlike(db: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether these thresholds lie far outside the range of the (fields, points) before them."""
    margin = len(db) * (ONE_EARLIER if len(earlier) == 1 else 1)
    better = np.maximum(db - earlier.max(axis=0), 0).sum()
    worse = np.maximum(earlier.min(axis=0) - db, 0).sum()
    return bool(better / BETTER_DB + worse / WORSE_DB > margin)


def _age_follows(field: Field, earlier: Field) -> bool:
    """Some tables repeat the age at the first visit, so an age that stands still is no doubt."""
    aged = (field.age or 0) - (earlier.age or 0)
    return -AGE_WITHIN_YEARS <= aged <= years_between(earlier.date, field.date) + AGE_WITHIN_YEARS


def _own_flags(field: Field) -> list[str]:
    deviation = _deviation_db(field)
    wide = deviation is not None and len(deviation) == len(XY)
    found = {
        OTHER_EYE: looks_like_other_eye(field),
        SUPRANORMAL: _is_supranormal(field, deviation),
        RIM: wide and deviation is not None and _is_rim(deviation),
        CLOVERLEAF: wide and deviation is not None and _is_cloverleaf(deviation),
    }
    return [flag for flag, raised in found.items() if raised]


def flags_of(fields: Sequence[Field]) -> list[list[str]]:
    """The doubts about each of one eye's fields, given in date order. None rests on a later field."""
    history: dict[tuple, list[np.ndarray]] = defaultdict(list)
    with_age: list[Field] = []
    found = []
    for field in fields:
        flags = _own_flags(field)
        if field.db.size:
            db = np.fmax(field.db[~blind_spot(field.xy)], 0)
            light = field.scale, field.stimulus, field.white_on_white, field.maximum_asb
            earlier = history[light, field.xy.tobytes()]
            if earlier and unlike(db, np.array(earlier[-REMEMBERED:])):
                flags.append(UNLIKE)
            earlier.append(db)
        if field.age is not None:  # without a birth date, the only check on a mistyped id
            if with_age and not any(_age_follows(field, one) for one in with_age[-REMEMBERED:]):
                flags.append(OTHER_AGE)
            with_age.append(field)
        found.append([] if field.checked else flags)
    return found
