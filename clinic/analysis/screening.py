"""Screening scores straight from files, for `predict`."""

from collections import defaultdict
from collections.abc import Sequence

from clinic.analysis.predictions import read_bytes
from clinic.readers import detect
from clinic.readers.contents import DateOrder, Identity, Refused
from ml.exams import Exam, Side
from ml.oct.screening_eyes import DEVICE, Screening, screen, visits

COLUMNS = ("file", "score", "reason", "patient", "eye", "date", "band", "score_2", "score_3")
APPROXIMATE = "Approximate: the RNFL peaks come from clock hours."


def remarks(result: Screening) -> str:
    """Why there is no score, or why it may not apply."""
    cautions = [APPROXIMATE, *result.cautions] if result.approximate else result.cautions
    return result.reason or " ".join(cautions)


def _eye_key(who: Identity, exam: Exam) -> tuple[object, ...]:
    """Equal for one eye's disc and grids, which may be in two files."""
    if who.patient_id:
        return who.patient_id, who.birth_date, exam.eye
    return who.family_name, who.given_name, who.birth_date, exam.eye, exam.time


def predict(files: Sequence[str], date_order: DateOrder | None = None) -> list[tuple[object, ...]]:
    """Rows of COLUMNS: one for each eye and day, and then one for each fault."""
    eyes: dict[tuple[object, ...], list[Exam]] = defaultdict(list)
    first_seen: dict[tuple[object, ...], tuple[str, Identity, Side]] = {}
    faults = []
    for file in files:
        try:
            contents = detect.read(read_bytes(file), date_order=date_order)
        except Refused as why:
            faults.append((file, str(why)))
            continue
        topcon = [reading for reading in contents.readings if getattr(reading.exam, "device", "") == DEVICE]
        if not topcon:
            faults.append((file, "The file holds no Topcon scan, and the score is only for those."))
            continue
        faults += [(file, str(problem)) for problem in contents.problems]
        for reading in topcon:
            key = _eye_key(reading.identity, reading.exam)
            eyes[key].append(reading.exam)
            first_seen.setdefault((key, reading.exam.date), (file, reading.identity, reading.exam.eye))
    days = [(key, visit) for key, exams in eyes.items() for visit in visits(exams)]
    rows: list[tuple[object, ...]] = []
    for (key, _), found in zip(days, screen([visit for _, visit in days]), strict=True):
        file, who, eye = first_seen[key, found.date]
        rows.append(
            (
                file,
                found.score,
                remarks(found),
                who.patient_id,
                eye,
                found.date,
                found.band,
                *found.scores[1:],
            )
        )
    blanks = [None] * (len(COLUMNS) - 3)
    return rows + [(file, None, why, *blanks) for file, why in faults]
