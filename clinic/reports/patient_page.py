"""The patient's page: their maps and the everyday scene at each visit."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from clinic.accounts.models import Clinic
from clinic.charts.field_maps import greyscale_svg
from clinic.readers.cells import visible
from clinic.reports import binocular
from clinic.reports.plain_words import long_date, plain_outlook, statement
from clinic.review.shown_exams import ShownField
from clinic.review.summary import EyeSummary, PatientSummary
from ml.fields.series import kind_of
from ml.verdict.outlook import HORIZON_YEARS

SIDES = ("OS", "OD")  # the patient's own left and right, whatever the clinic's order
SAME_VISIT_DAYS = 45
# Testing often stops because an eye has failed, so an old field must not go on filling the other's gaps.
COUNTS_FOR_DAYS = 550


@dataclass(frozen=True)
class Visit:
    date: dt.date
    fields: dict[str, ShownField]  # by side: the newest on or before this date

    @property
    def in_scene(self) -> dict[str, ShownField]:
        return {
            side: test
            for side, test in self.fields.items()
            if test.ours.total_deviation_db is not None
            and (self.date - test.exam.date).days <= COUNTS_FOR_DAYS
        }


def comparable_fields(eye: EyeSummary) -> list[ShownField]:
    """The usable fields of the newest one's pattern and stimulus. None while the analysis is not current."""
    if not (eye.analysis and eye.field):
        return []

    def family(test: ShownField) -> tuple[str, ...]:
        kind = kind_of(test.value)
        return kind.scale, kind.grid, kind.stimulus, kind.light

    usable = (test for test in eye.fields if test.ours and not test.left_out and test.value.db.size)
    newest = family(eye.field)
    return [test for test in usable if family(test) == newest]


def visits_of(fields: dict[str, list[ShownField]]) -> list[Visit]:
    """Two eyes tested a few weeks apart are one visit."""
    visits: list[Visit] = []
    alone = ""  # the side, while the newest visit has only one new field
    for test in sorted((t for tests in fields.values() for t in tests), key=lambda test: test.exam.date):
        side, date = test.value.eye, test.exam.date
        before = visits[-1].fields if visits else {}
        if joins := bool(alone and alone != side and (date - visits[-1].date).days <= SAME_VISIT_DAYS):
            visits.pop()
        visits.append(Visit(date, before | {side: test}))
        alone = "" if joins else side
    return visits


def _scene_note(tests: dict[str, ShownField]) -> str:
    if not tests:
        return _("The tests of this date cannot be turned into a picture.")
    if len(tests) == 1:
        return (
            _("Your right eye alone. We have no test of the left eye that fits this picture.")
            if "OD" in tests
            else _("Your left eye alone. We have no test of the right eye that fits this picture.")
        )
    if sum(test.value.pattern == "10-2" for test in tests.values()) == 1:
        return _("Both eyes in the centre. Further out, only one eye was tested.")
    return _("Both eyes together. One eye can fill in what the other misses.")


def _frames(visits: list[Visit], clinic: Clinic) -> list[dict[str, Any]]:
    frames = []
    for visit in visits:
        tests = visit.in_scene
        masks = binocular.masks(
            binocular.together(
                binocular.loss_of(test.ours.xy, test.ours.total_deviation_db, test.value.eye)
                for test in tests.values()
            )
        )
        frames.append(
            {
                "date": long_date(visit.date, clinic),
                "note": _scene_note(tests),
                "maps": {side: test.exam.pk for side, test in visit.fields.items()},
                **vars(masks),
            }
        )
    return frames


def _map(test: ShownField, clinic: Clinic) -> dict[str, Any]:
    field = test.value
    return {
        "key": test.exam.pk,
        "date": long_date(field.date, clinic),
        "svg": greyscale_svg(field.xy, field.db, field.eye),
    }


def context_of(summary: PatientSummary, clinic: Clinic, *, outlook: bool) -> dict[str, Any]:
    fields = {side: comparable_fields(summary.by_side[side]) for side in SIDES}
    frames = _frames(visits_of(fields), clinic)
    names = {"OS": _("Your left eye"), "OD": _("Your right eye")}
    patient, today = summary.patient, timezone.localdate()
    recall = summary.sign_off.recall if summary.sign_off and summary.signed else None
    return {
        "patient": patient,
        "name": visible(f"{patient.given_name} {patient.family_name}").strip() or patient.shown_id,
        "born": patient.birth_date and long_date(patient.birth_date, clinic),
        "today": long_date(today, clinic),
        "eyes": [
            {
                "side": side,
                "name": names[side],
                "statement": statement(summary, summary.by_side[side], clinic),
                "maps": [_map(test, clinic) for test in fields[side]],
            }
            for side in SIDES
        ],
        "frames": frames,
        "now": frames[-1] if frames else None,
        # Without one eye's result, the other's picture would pass for both.
        "has_scene": frames and all(eye.standing.state in ("current", "none") for eye in summary.eyes),
        "waiting": summary.waiting,
        "files": bool(summary.files),
        "signed": summary.signed,
        "recall": recall and recall >= today and long_date(recall, clinic),
        "outlook": plain_outlook(summary, clinic) if outlook else None,
        "horizon": HORIZON_YEARS,
    }
