"""The disc and the lens, the risk in ocular hypertension, and the two fields as one."""

import datetime as dt
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ml import codec
from ml.assessment.conversion import five_year_risk
from ml.assessment.patient import analysed, assess
from ml.assessment.record import Measured, Treatment
from ml.assessment.results import Assessment
from ml.exams import Field, Printed
from ml.fields.grids import as_seen
from tests import hazards

NEWEST = hazards.DATES[-1]


def ago(days):
    return NEWEST - dt.timedelta(days)


@cache
def quiet():
    return analysed(hazards.quiet_record())


def assessed(both=(), **left):
    """The quiet patient with these changes to both eyes and to the left one. None changes the analysis."""
    right, other = (replace(eye, **dict(both)) for eye in quiet().eyes)
    return assess(replace(quiet(), right=right, left=replace(other, **left)), with_prognosis=False)


def codes(assessment):
    return {finding.code: finding for finding in assessment.findings}


@pytest.mark.parametrize(
    ("days", "attention"), [(0, "review"), (180, "review"), (400, "watch"), (800, "clear")]
)
def test_a_disc_haemorrhage_counts_for_two_years_even_once_it_has_gone(days, attention):
    found = assessed(haemorrhages=(Measured(ago(days), 3), Measured(NEWEST, 0)))
    assert (found.left.attention, found.right.attention) == (attention, "clear")
    assert (found.recall.date < assessed().recall.date) == (attention == "review")
    assert attention == "clear" or "inferior rim" in codes(found)["disc_haemorrhage"].text


def test_a_cup_that_creeps_up_is_found_and_a_new_baseline_starts_it_again():
    cups = [Measured(ago(900), 0.4), Measured(ago(400), 0.5), Measured(NEWEST, 0.6)]
    assert "from 0.4" in codes(assessed(cup_ratios=tuple(cups)))["larger_cup"].text
    assert assessed(cup_ratios=tuple(cups[1:])).attention == "clear"
    assert "larger_cup" not in codes(assessed(cup_ratios=tuple(cups), baselines=(ago(500),)))


@pytest.mark.parametrize(
    ("lenses", "operated", "own"),
    [
        ([(10, 2)], None, False),  # an implant from elsewhere
        ([(10, 1)], 100, True),  # the operation was entered on the wrong eye
        ([(100, 1)], 10, False),
        ([(100, 1)], 100, False),
        ([(10, 2), (10, 0)], None, True),
        ([(10, 3), (100, 0)], None, False),
    ],
)
def test_the_recorded_lens_outranks_all_but_a_later_operation(lenses, operated, own):
    treatments = (Treatment("operation", "Phaco", ago(operated), True),) if operated else ()
    seen = tuple(Measured(ago(days), code) for days, code in lenses)
    assert assessed(lenses=seen, treatments=treatments).left.own_lens == own


def test_the_risk_of_the_worked_example():
    example = {"age": 55, "pressure": 24, "cornea": 540, "psd": 2.2, "cup": 0.4}
    assert five_year_risk(example) == pytest.approx(0.169, abs=0.0005)


def hypertensive(**left):
    """The worked example as the means of two unlike eyes."""

    def eye(history, mmhg, cornea_um, psd, cup):
        exams = tuple(replace(exam, age=55 - (NEWEST - exam.date).days / 365.25) for exam in history.exams)
        return replace(
            history,
            diagnosis="OHT",
            exams=tuple(replace(e, device=Printed(psd=psd)) if isinstance(e, Field) else e for e in exams),
            pressures=(Measured(ago(900), 40), Measured(ago(200), mmhg - 1), Measured(NEWEST, mmhg + 1)),
            corneal_thicknesses=(Measured(ago(3000), cornea_um),),
            cup_ratios=(Measured(NEWEST, cup),),
            treatments=(),
        )

    right, other = eye(quiet().right, 23, 550, 2.0, 0.3), eye(quiet().left, 25, 530, 2.4, 0.5)
    record = replace(quiet(), right=right, left=replace(other, **left))
    return assess(record, with_prognosis=False).conversion_risk


def test_the_risk_rests_on_both_eyes_recent_values():
    risk = hypertensive(treatments=(Treatment("operation", "Phaco + IOL", ago(2000), True),))
    assert risk.chance == pytest.approx(0.169, abs=0.0005)
    assert "age 55, pressure 24.0 mmHg, corneal thickness 540 µm, PSD 2.2 dB, cup ratio 0.40" in risk.text
    washed_out = hypertensive(treatments=(Treatment("drops", "Timolol", ago(999), stopped=ago(220)),))
    assert "pressure 25.0 mmHg" in washed_out.text


def test_no_risk_is_given_outside_what_the_model_covers():
    for kind, name in (("drops", "Timolol"), ("laser", "SLT"), ("operation", "Phaco + iStent")):
        assert hypertensive(treatments=(Treatment(kind, name, ago(900), True),)) is None
    assert hypertensive(diagnosis="Glaucoma") is assessed().conversion_risk is None
    assert hypertensive(cup_ratios=(), corneal_thicknesses=()).withheld.endswith(
        "corneal thickness, cup ratio."
    )
    thin = hypertensive(corneal_thicknesses=(Measured(NEWEST, 380),))
    assert thin.chance is None and "corneal thickness 465 µm" in thin.text


def with_holes(right, left):
    """The quiet patient, whose newest fields see nothing at these places of the patient's view."""

    def holed(history, places):
        field = max((e for e in history.exams if isinstance(e, Field)), key=lambda e: e.date)
        lost = [tuple(place) in places for place in as_seen(field.xy, field.eye).tolist()]
        return tuple(replace(e, db=np.where(lost, -2, e.db)) if e is field else e for e in history.exams)

    return assessed({"exams": holed(quiet().right, right)}, exams=holed(quiet().left, left))


def test_the_binocular_field_misses_only_what_both_eyes_miss_at_the_same_place():
    mirrored = with_holes([(9, 9), (3, 9)], [(-9, 9), (-3, 9)])
    assert (len(mirrored.binocular.db), mirrored.binocular.missed.sum()) == (52, 0)
    assert not mirrored.driving and "never show fitness" in mirrored.binocular.text

    shared = codec.decode(codec.encode(with_holes([(-9, 9), (3, 9)], [(-9, 9)])), Assessment)
    assert shared.binocular.xy[shared.binocular.missed].tolist() == [[-9, 9]]
    assert "1 within 20°" in shared.binocular.text and not shared.driving
    assert "Esterman" in with_holes([(-9, 9), (-3, 9)], [(-9, 9), (-3, 9)]).driving


def test_a_blind_eye_lends_nothing_and_an_untested_one_gives_no_binocular_field():
    blind = assessed(acuities=(Measured(NEWEST, 3.0),))
    assert blind.binocular.only == "OD" and "little or no sight" in blind.driving
    assert assessed(exams=(), analysis=None).binocular is None
    poor = (Measured(NEWEST, 0.48),)
    assert not assessed(acuities=poor).driving
    assert "6/12" in assessed({"acuities": poor}).driving
