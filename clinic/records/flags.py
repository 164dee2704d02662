"""Doubts about whose field this is. A flag asks a person to look; it leaves nothing out."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from clinic.readers.perimetry import looks_like_other_eye
from clinic.records.models import Exam
from ml import codec
from ml.exams import Field, years_between
from ml.fields.grids import blind_spot

OTHER_EYE = "The blind spot is on the wrong side: this may be a test of the other eye."
UNLIKE = "This field is unlike this eye's earlier ones: check that it is the right patient and eye."
OTHER_AGE = "The stated age does not fit this eye's earlier tests: check that it is the right patient."

AGE_WITHIN_YEARS = 1.5  # tables often state whole years
REMEMBERED = 3  # earlier fields
BETTER_DB = 3.5  # mean excess over the best of them at each point; glaucoma does not heal
WORSE_DB = 8.0  # mean shortfall under the worst of them
ONE_EARLIER = 2.0  # a single earlier field shows nothing of the eye's variability


def unlike(db: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether a field is too far from the earlier ones, given as (fields, points), to be the same eye's."""
    margin = len(db) * (ONE_EARLIER if len(earlier) == 1 else 1)
    better = np.maximum(db - earlier.max(axis=0), 0).sum()
    worse = np.maximum(earlier.min(axis=0) - db, 0).sum()
    return bool(better / BETTER_DB + worse / WORSE_DB > margin)


def _age_follows(exam: Exam, earlier: Exam) -> bool:
    """Some tables repeat the age at the first visit, so an age that stands still is no doubt."""
    assert exam.stated_age is not None and earlier.stated_age is not None
    aged = exam.stated_age - earlier.stated_age
    return -AGE_WITHIN_YEARS <= aged <= years_between(earlier.date, exam.date) + AGE_WITHIN_YEARS


def reflag(exams: Iterable[Exam]) -> list[Exam]:
    """Given all the exams of some eyes, sets their flags and returns those whose flags changed."""
    changed = []
    history: dict[tuple, list[np.ndarray]] = defaultdict(list)
    with_age: dict[int, list[Exam]] = defaultdict(list)
    for exam in sorted((e for e in exams if e.kind == "field"), key=lambda e: (e.date, e.fingerprint)):
        field = codec.decode(exam.payload, Field)
        flags = []
        if field.db.size:
            db = np.fmax(field.db[~blind_spot(field.xy)], 0)
            earlier = history[
                exam.eye_id,
                field.scale,
                field.stimulus,
                field.white_on_white,
                field.maximum_asb,
                field.xy.tobytes(),
            ]
            if looks_like_other_eye(field):
                flags.append(OTHER_EYE)
            if earlier and unlike(db, np.array(earlier[-REMEMBERED:])):
                flags.append(UNLIKE)
            earlier.append(db)
        if exam.stated_age is not None:  # without a birth date, the only check on a mistyped id
            before = with_age[exam.eye_id][-REMEMBERED:]
            if before and not any(_age_follows(exam, one) for one in before):
                flags.append(OTHER_AGE)
            with_age[exam.eye_id].append(exam)
        if exam.flags != (flags := [] if exam.checked else flags):
            exam.flags = flags
            changed.append(exam)
    return changed
