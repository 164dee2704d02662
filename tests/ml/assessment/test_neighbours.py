"""Hazards between the rules: spread over a few tests, in another kind of test, or before a quiet item."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

from ml.assessment.patient import analysed, assess
from ml.assessment.record import Measured
from ml.exams import Printed
from tests import hazards
from tests.hazards import (
    DATES,
    NEWER,
    TODAY,
    adding,
    fields,
    lone_field,
    lowered,
    scans,
    typed_in,
    with_fields,
)
from tests.ml.assessment.support import assessed, codes, levels


def with_scans(*changes_um, **last):
    """The quiet patient, with the right eye's last scans changed by so much."""
    own = scans()
    changed = [
        replace(scan, sectors_um={name: um + change for name, um in scan.sectors_um.items()}, **last)
        for scan, change in zip(own[-len(changes_um) :], changes_um, strict=True)
    ]
    return hazards.with_right(exams=(*fields(), *own[: -len(changes_um)], *changed))


def then_pressures(usual, *newer):
    since = (Measured(NEWER + dt.timedelta(days), mmhg) for days, mmhg in enumerate(newer))
    return hazards.with_right(pressures=(*(Measured(date, usual) for date in DATES), *since))


def patch(x, y):
    return 25 * (y > 0) * (y < 4) * (x < 0) * (x > -4)


def beyond_ten_degrees(side):
    return lambda x, y: side(x, y) * (np.hypot(x, y) > 10)


def within_ten_degrees(side):
    return lambda x, y: side(x, y) * (np.hypot(x, y) < 10)


def in_both(part):
    return hazards.both_eyes(part(hazards.temporal), part(hazards.nasal), since=0)


def slipping_acuity():
    dates = [NEWER - dt.timedelta(600 * back) for back in range(9)]
    return hazards.with_right(acuities=tuple(Measured(d, 0.4 - 0.05 * back) for back, d in enumerate(dates)))


def thin_without_glaucoma():
    record = with_scans(*[-30] * 10)
    return replace(record, right=replace(record.right, diagnosis="OHT"))


def rebased(record):
    return replace(record, right=replace(record.right, baselines=(DATES[-1],)))


def long_ago(days):
    return fields(dates=[date - dt.timedelta(days) for date in DATES])


CASES = {
    "RNFL lost over three scans": (lambda: with_scans(-5, -10, -15), "oct_thinner", "review"),
    "RNFL nearly a sudden drop": (lambda: with_scans(-9), "oct_thinner", "watch"),
    "the same, then a new baseline": (lambda: rebased(with_scans(-5, -10, -15)), "oct_thinner", "review"),
    "swelling on two scans": (lambda: with_scans(30, 30), "oct_rise", "review"),
    "swelling on a new device": (lambda: with_scans(50, device="Cirrus"), "oct_rise", "review"),
    "8 dB lost in three fields": (
        lambda: with_fields([lowered(f, 4 * n) for n, f in enumerate(fields()[-3:])]),
        "field_fall",
        "review",
    ),
    "typed-in PSD": (
        lambda: adding(replace(typed_in(0), device=Printed(md=0, psd=9))),
        "new_scotoma",
        "review",
    ),
    "small scotoma in a first 10-2": (lambda: adding(lone_field("10-2", patch)), "new_scotoma", "review"),
    "scotoma in an unreliable 10-2": (
        lambda: adding(lone_field("10-2", patch, false_positives=0.3)),
        "unusable_test",
        "review",
    ),
    "unreliable, and unlike the rest": (
        lambda: adding(lone_field(loss_db=14, false_positives=0.3)),
        "unusable_test",
        "review",
    ),
    "a scotoma, then size V": (
        lambda: with_fields(
            (*hazards.HAZARDS["new scotoma"].record().right.record.fields, lone_field(stimulus="V"))
        ),
        "new_scotoma",
        "review",
    ),
    "unread points, then an MD": (
        lambda: adding(lone_field(loss_db=20, stimulus="IV"), typed_in(0, TODAY)),
        "unusable_test",
        "watch",
    ),
    "two MDs of one day": (lambda: adding(typed_in(-12, DATES[-1])), "tests_disagree", "review"),
    "old fields, new scans": (lambda: with_fields(long_ago(640)), "stale", "watch"),
    "only 10-2 for years": (
        lambda: with_fields((*long_ago(2000), *fields(pattern="10-2"))),
        "no_wide_field",
        "watch",
    ),
    "hemianopia that spares the centre": (lambda: in_both(beyond_ten_degrees), "homonymous", "urgent"),
    "hemianopia of the centre": (lambda: in_both(within_ten_degrees), "homonymous", "urgent"),
    "a rise measured three times": (lambda: then_pressures(9, 18, 18, 18), "pressure_rise", "review"),
    "above target every other visit": (lambda: hazards.pressures(28, 15, 28, 15), "above_target", "watch"),
    "hypotony last week": (lambda: then_pressures(12, 3, 7), "recent_hypotony", "watch"),
    "ocular hypertension, thin from the start": (thin_without_glaucoma, "thin_rnfl", "review"),
    "acuity slipping for years": (slipping_acuity, "lower_acuity", "watch"),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_found(name):
    record, code, level = CASES[name]
    assert levels(assessed(record())).get(code) == level


def test_a_central_field_does_not_put_off_the_repeat_of_a_wide_one():
    record = hazards.HAZARDS["new scotoma"].record()
    followed = replace(record, right=replace(record.right, exams=(*record.right.exams, lone_field("10-2"))))
    assert assessed(followed).right.next_field == assessed(record).right.next_field


def test_a_confirmed_hemianopia_is_not_also_glaucoma():
    assert codes(assessed(hazards.both_eyes(hazards.nasal, hazards.temporal, since=8))) == ["homonymous"]


def test_nothing_is_asked_of_a_blind_eye():
    found = assessed(hazards.HAZARDS["blind eye"].record())
    assert codes(found) == ["blind"]
    assert not {"Field, right eye", "Field, both eyes"} & set(found.recall.tests)


def test_an_overtaken_field_speaks_for_nothing():
    quiet, found = assessed(hazards.quiet_record()), assessed(adding(typed_in(-15)))
    assert quiet.one_eye_fills_in and not quiet.beyond_the_trend
    assert not found.one_eye_fills_in and found.beyond_the_trend == {"OD"}


def test_nothing_is_called_ruled_out_beside_a_lost_eye():
    record = analysed(hazards.HAZARDS["no light perception"].record())
    found = assess(record, with_prognosis=False)
    assert ["ruled out" in found.why(eye.side, eye.analysis.verdict) for eye in record.eyes] == [False, True]


def test_loss_that_md_does_not_show_gets_no_calm_chance():
    prognosis = assess(analysed(hazards.HAZARDS["GCIPL loss"].record())).prognosis
    assert (prognosis.right.outlook.withheld, prognosis.both.chance) == ("beyond_md", None)
    assert prognosis.right.own is not None and prognosis.left.outlook.chance is not None
