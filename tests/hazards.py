"""Simulated patients who must not be reassured. Every output is tried on the same ones.

Each is `quiet_record` with one thing changed, in the right eye unless it says otherwise.
"""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ml.assessment.record import MEASURED, EyeHistory, Measured, PatientRecord
from ml.exams import SECTORS, Document, Field, MaculaScan, Printed, RnflScan
from ml.fields.grids import GRIDS, blind_spot
from ml.simulation.fields import COURSES, simulate_fields

TODAY = dt.date.today()
DATES = [TODAY - dt.timedelta(30 + 183 * back) for back in reversed(range(10))]
NEWER = TODAY - dt.timedelta(3)
AGE = 60
RNFL_UM = dict(zip(SECTORS, (68, 120, 100, 70, 100, 130), strict=True))  # a global mean of 92
GCIPL = ("ts", "s", "ns", "ni", "i", "ti")


def age_on(date):
    return AGE + (date - DATES[0]).days / 365.25


def fields(course="healthy", eye="OD", seed=0, dates=DATES, pattern="24-2", **changes):
    course, seed = replace(COURSES[course], **changes), 2 * seed + (eye == "OS")
    return simulate_fields(course, eye=eye, dates=dates, age=age_on(dates[0]), seed=seed, pattern=pattern)


def scans(eye="OD", seed=0, dates=DATES):
    random, made = np.random.default_rng(2 * seed + (eye == "OS")), []
    for date in dates:
        shift = -0.5 * (age_on(date) - AGE) + random.normal(0, 0.8)
        sectors = {name: round(um + shift + random.normal(0, 1.5), 1) for name, um in RNFL_UM.items()}
        sectors["g"] = round((sum(sectors.values()) + sectors["t"] + sectors["n"]) / 8, 1)
        made.append(RnflScan(eye=eye, date=date, age=age_on(date), device="Spectralis", sectors_um=sectors))
    return tuple(made)


def quiet_eye(side, seed=0):
    return EyeHistory(
        side=side,
        exams=(*fields(eye=side, seed=seed), *scans(side, seed)),
        pressures=tuple(Measured(date, 14 + visit % 3) for visit, date in enumerate(DATES)),
        acuities=tuple(Measured(date, 0.0) for date in DATES),
        target_pressure=18,
        diagnosis="POAG",
    )


@cache
def quiet_record(seed=0):
    """Ten half-yearly visits with fields, OCT, pressure and acuity. With the default seed it is clear."""
    return PatientRecord(right=quiet_eye("OD", seed), left=quiet_eye("OS", seed))


def with_right(**changes):
    return replace(quiet_record(), right=replace(quiet_record().right, **changes))


def with_fields(right, left=None):
    """The quiet patient with these fields in place of their own."""
    record = with_right(exams=(*right, *scans()))
    return replace(record, left=replace(record.left, exams=(*left, *scans("OS")))) if left else record


def adding(*exams):
    return with_right(exams=(*quiet_record().right.exams, *exams))


def pressures(*last):
    """The quiet patient with these as the right eye's last pressures."""
    own = quiet_record().right.pressures
    newest = (Measured(old.date, mmhg) for old, mmhg in zip(own[-len(last) :], last, strict=True))
    return with_right(pressures=(*own[: -len(last)], *newest))


def lowered(field, loss_db):
    """`loss_db` is a number, or a function of the points' x and y."""
    loss = loss_db(*field.xy.T) if callable(loss_db) else loss_db
    db = np.where(blind_spot(field.xy), field.db, field.db - loss)
    return replace(field, db=np.where(db < 0, -2.0, db), device=None)


def newest_changed(change, tests=None):
    *earlier, newest = tests or fields()
    return (*earlier, change(newest))


def mirrored(field):
    """As if the other eye had been tested: the blind spot lies on the wrong side."""
    x, y = field.xy.T
    db = np.where((x == 15) & (np.abs(y) == 3), 29.0, np.where((x == -15) & (y == -3), -2.0, field.db))
    return replace(field, db=db, device=None)


def lone_field(pattern="24-2", loss_db=0, **changes):
    [field] = fields(dates=[NEWER], pattern=pattern, seed=7)
    return replace(lowered(field, loss_db), **changes)


def typed_in(md, date=NEWER):
    printed = Printed(md=md, psd=6.0)
    empty = {"xy": np.empty((0, 2)), "db": np.empty(0)}
    return Field(
        eye="OD", date=date, age=age_on(date), pattern="24-2", device=printed, transcribed=True, **empty
    )


def both_eyes(right_loss, left_loss, count=10, since=9):
    """Both eyes' last `count` fields, with a loss from visit `since` on."""
    right, left = (
        [lowered(field, loss) if visit >= since else field for visit, field in enumerate(fields(eye=eye))]
        for eye, loss in (("OD", right_loss), ("OS", left_loss))
    )
    return with_fields(right[-count:], left[-count:])


def temporal(x, y):
    return 25 * (x > 0)


def nasal(x, y):
    return 25 * (x < 0)


def _rnfl_drop():
    def thinned(scan):
        return replace(scan, sectors_um={name: 0.76 * um for name, um in scan.sectors_um.items()})

    return with_right(exams=(*fields(), *newest_changed(thinned, scans())))


def _gcipl_loss():
    random, made = np.random.default_rng(0), []
    for visit, date in enumerate(DATES):
        um = {name: 81 + random.normal(0, 0.8) - (name == "ti") * 30 * visit / 9 for name in GCIPL}
        um["g"] = sum(um.values()) / 6
        made.append(MaculaScan(eye="OD", date=date, age=age_on(date), device="Cirrus", gcipl_um=um))
    return adding(*made)


def _central_points():
    extra = ~(GRIDS["24-2C"][:, None] == GRIDS["24-2"]).all(axis=2).any(axis=1)
    return with_fields(newest_changed(lambda field: lowered(field, 26 * extra), fields(pattern="24-2C")))


def _supranormal():
    *earlier, newest = fields()
    high = np.random.default_rng(0).choice([0, -8, -16], 54)
    return with_fields((*earlier, lowered(newest, high)))


def _newest_lowered(loss_db):
    return with_fields(newest_changed(lambda field: lowered(field, loss_db)))


def _last_tested_six_years_ago():
    def earlier(eye):
        def back(item):
            return replace(item, date=item.date - dt.timedelta(2200))

        lists = {name: tuple(map(back, getattr(eye, name))) for name in ("exams", "pressures", "acuities")}
        return replace(eye, **lists)

    return PatientRecord(right=earlier(quiet_record().right), left=earlier(quiet_record().left))


@dataclass(frozen=True)
class Hazard:
    record: Callable[[], PatientRecord]
    code: str  # a finding that the eye must have today
    attention: str  # of that eye, and of the patient
    side: str = "OD"


HAZARDS = {
    "pressure of 42": Hazard(lambda: pressures(42), "pressure_very_high", "urgent"),
    "pressure of 31 twice": Hazard(lambda: pressures(31, 31), "pressure_very_high", "urgent"),
    "above target": Hazard(lambda: pressures(21, 20, 21), "above_target", "review"),
    "steep rise": Hazard(lambda: pressures(9, 8, 9, 18), "pressure_rise", "review"),
    "hypotony": Hazard(lambda: pressures(4), "hypotony", "review"),
    "no light perception": Hazard(
        lambda: with_right(acuities=(*quiet_record().right.acuities, Measured(NEWER, 3.0))),
        "acuity_fall",
        "urgent",
    ),
    "RNFL drop": Hazard(_rnfl_drop, "oct_drop", "review"),
    "GCIPL loss": Hazard(_gcipl_loss, "progressing", "review"),
    "24-2C central points": Hazard(_central_points, "unexpected_loss", "review"),
    "size V with deep loss": Hazard(
        lambda: adding(lone_field(loss_db=lambda x, y: 25 * (y > 0), stimulus="V")),
        "unexpected_loss",
        "review",
    ),
    "10-2 with deep loss": Hazard(
        lambda: adding(lone_field("10-2", lambda x, y: 25 * (y > 0))), "unexpected_loss", "review"
    ),
    "typed-in MD": Hazard(lambda: adding(typed_in(-4.2)), "unexpected_loss", "review"),
    "unread report": Hazard(
        lambda: adding(Document(eye="OD", date=NEWER, title="OCT report")), "unread_report", "review"
    ),
    "other eye's field": Hazard(
        lambda: with_fields(newest_changed(mirrored, (*fields("fast")[:-1], fields()[-1]))),
        "other_eye",
        "review",
    ),
    "progressing": Hazard(lambda: with_fields(fields("fast")), "progressing", "review"),
    "sudden drop": Hazard(lambda: _newest_lowered(9), "sudden_drop", "urgent"),
    "new scotoma": Hazard(
        lambda: _newest_lowered(lambda x, y: 20 * (y == 9) * (x < 0) * (x > -16)), "new_scotoma", "review"
    ),
    "homonymous": Hazard(lambda: both_eyes(nasal, temporal), "homonymous", "urgent"),
    "bitemporal": Hazard(lambda: both_eyes(temporal, temporal), "bitemporal", "urgent"),
    "supranormal": Hazard(_supranormal, "supranormal", "review"),
    "cataract": Hazard(lambda: with_fields(fields("cataract")), "diffuse_loss", "review"),
    "blind eye": Hazard(lambda: with_fields([lowered(field, 50) for field in fields()]), "blind", "watch"),
    "unreliable newest field": Hazard(
        lambda: adding(lone_field(false_positives=0.35)), "unusable_test", "watch"
    ),
    "last tested six years ago": Hazard(_last_tested_six_years_ago, "stale", "watch"),
}


def filed(record):
    """Store the record on a new patient, and run the jobs that assess them."""
    from clinic.jobs import running
    from clinic.records import revisions
    from tests.support import make_patient

    patient = make_patient([exam for eye in record.eyes for exam in eye.exams])
    for history in record.eyes:
        rows = patient.eyes.filter(side=history.side)
        rows.update(
            **{name: getattr(history, name) for name in ("target_pressure", "diagnosis", "other_disease")}
        )
        eye = rows.get()
        readings = [(kind, one) for kind, name in MEASURED.items() for one in getattr(history, name)]
        model = eye.measurements.model
        model.objects.bulk_create(
            model(eye=eye, kind=kind, date=one.date, value=one.value) for kind, one in readings
        )
        for treatment in history.treatments:
            eye.treatments.create(**vars(treatment))
        for date in history.baselines:
            eye.baselines.create(date=date, reason="Simulated")
    revisions.changed(patient.eyes.values_list("pk", flat=True))
    running.run_pending("today")
    return patient
