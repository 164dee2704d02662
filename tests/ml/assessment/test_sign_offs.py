"""What a sign-off settles, and for how long."""

import datetime as dt
from dataclasses import replace

from ml.assessment.patient import keyed_and_flagged
from ml.assessment.record import Decision, Measured, SignOff
from tests import hazards
from tests.hazards import DATES, HAZARDS, NEWER, TODAY, fields
from tests.ml.assessment.support import assessed, codes, finding, levels


def signed(record, on=DATES[-1], judged=None, **choices):
    """The record after a clinician has signed it off, agreeing unless `judged` says otherwise."""
    record = keyed_and_flagged(record)
    shown = assessed(record)
    decisions = {
        eye.side: Decision(
            verdict=eye.analysed_state,
            judged=(judged or {}).get(eye.side, eye.state),
            exams=frozenset(exam.key for exam in history.exams),
        )
        for eye, history in zip(shown.eyes, record.eyes, strict=True)
    }
    seen = frozenset(finding.identity for finding in shown.findings)
    sign_off = SignOff(date=on, by="Dr Example", decisions=decisions, findings=seen, **choices)
    return replace(record, sign_offs=(*record.sign_offs, sign_off))


def then(record, *exams, **changes):
    """The right eye with more exams, or other changes."""
    return replace(record, right=replace(record.right, exams=(*record.right.exams, *exams), **changes))


def pressure_taken(record, mmhg, on=NEWER):
    return then(record, pressures=(*record.right.pressures, Measured(on, mmhg)))


def test_signing_any_hazard_leaves_nothing_to_decide():
    for name, hazard in HAZARDS.items():
        found = assessed(signed(hazard.record(), on=TODAY))
        assert found.review == "signed", name
        assert found.attention == (hazard.attention if name != "unread report" else "clear"), name


def test_getting_worse_survives_a_pressure_a_baseline_and_another_sign_off():
    overruled = signed(hazards.quiet_record(), judged={"OD": "progressing"})
    found = assessed(pressure_taken(overruled, 15))
    assert (found.right.state, found.right.by_clinician, found.attention) == ("progressing", True, "review")

    rebased = then(signed(HAZARDS["progressing"].record()), baselines=(NEWER,))
    for record in (rebased, signed(rebased, on=TODAY)):
        eye = assessed(record).right
        assert (eye.state, eye.analysed_state) == ("progressing", "too_early")


def test_a_calmer_judgement_lasts_only_until_the_next_test_and_is_never_green():
    record = signed(HAZARDS["progressing"].record(), judged={"OD": "no_change"})
    found = assessed(record)
    assert (found.right.state, found.right.attention, found.review) == ("no_change", "watch", "signed")
    later = assessed(then(record, fields("fast", dates=[*DATES, NEWER])[-1]))
    assert (later.right.state, later.review) == ("progressing", "reopened")


def test_a_seen_finding_hides_no_new_one():
    record = signed(hazards.pressures(42))
    assert finding(assessed(record), "pressure_very_high").seen
    again = assessed(pressure_taken(record, 42))
    assert not finding(again, "pressure_very_high").seen and again.review == "reopened"


def test_a_hemianopia_is_known_once_a_later_field_shows_the_same():
    record = signed(hazards.both_eyes(hazards.nasal, hazards.temporal, since=0))
    assert levels(assessed(record))["homonymous"] == "urgent"
    same, worse = (hazards.lone_field(loss_db=lambda x, y, db=db: db + hazards.nasal(x, y)) for db in (0, 14))
    assert levels(assessed(then(record, same)))["homonymous"] == "review"
    assert assessed(then(record, worse)).attention == "urgent"


def test_the_clinicians_recall_holds_until_the_patient_is_back_or_in_danger():
    planned = TODAY + dt.timedelta(600)
    record = signed(hazards.quiet_record(), recall=planned)
    assert assessed(record).recall.date == assessed(pressure_taken(record, 15)).recall.date == planned
    assert assessed(pressure_taken(record, 45)).recall.date == NEWER
    assert not assessed(then(record, hazards.lone_field())).recall.by_clinician


def test_a_discharge_ends_with_a_new_finding():
    record = signed(hazards.quiet_record(), discharged=True)
    assert assessed(record).recall is None and "overdue" not in codes(assessed(record))
    assert assessed(pressure_taken(record, 45)).recall is not None
