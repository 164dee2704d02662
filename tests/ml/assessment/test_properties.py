"""What must hold of any patient. The patients are simulated from fixed seeds."""

import random
from dataclasses import replace

import pytest

from ml.assessment.patient import analysed, assess
from ml.assessment.record import EyeHistory, Measured, PatientRecord
from ml.assessment.results import GRAVITY, attention_of
from ml.exams import Document, Picture
from ml.simulation.fields import COURSES
from tests import hazards
from tests.hazards import DATES, NEWER, lowered

SEEDS = range(25)


def any_eye(side, seed):
    draw = random.Random(f"{side} {seed}")
    dates = DATES[-draw.randint(1, 10) :]
    exams = [*hazards.fields(draw.choice(list(COURSES)), side, seed, dates)]
    exams += hazards.scans(side, seed, dates)[: draw.choice([0, 3, 10])]
    odd = [
        hazards.lone_field("10-2"),
        hazards.lone_field(stimulus="V"),
        hazards.lone_field(false_positives=0.4),
        hazards.lone_field(excluded="Asleep"),
        hazards.mirrored(hazards.lone_field()),
        hazards.typed_in(-3.0),
        Document(eye=side, date=NEWER),
        Picture(eye=side, date=NEWER, shows="disc_photo"),
    ]
    exams += [
        replace(exam, eye=side, date=draw.choice([*dates, NEWER])) for exam in draw.sample(odd, seed % 3)
    ]
    return EyeHistory(
        side=side,
        exams=tuple(exams),
        pressures=tuple(Measured(date, draw.randint(9, 21)) for date in dates),
        acuities=tuple(Measured(date, draw.choice([0.0, 0.0, 0.1])) for date in dates),
        baselines=tuple(draw.sample(dates, draw.random() < 0.2)),
        target_pressure=draw.choice([None, 15, 21]),
        diagnosis=draw.choice(["", "OHT", "POAG"]),
    )


@pytest.fixture(scope="module")
def patients():
    return [analysed(PatientRecord(right=any_eye("OD", seed), left=any_eye("OS", seed))) for seed in SEEDS]


def gravity(record, **changes):
    found = assess(replace(record, right=replace(record.right, **changes)), with_prognosis=False)
    return GRAVITY[found.right.attention]


def test_a_worse_pressure_or_acuity_never_calms(patients):
    for record in patients:
        for name, values in (("pressures", range(9, 50, 3)), ("acuities", (0, 0.2, 0.4, 0.7, 1.3, 2.4, 3))):
            *earlier, newest = getattr(record.right, name)
            steps = [gravity(record, **{name: (*earlier, replace(newest, value=v))}) for v in values]
            assert steps == sorted(steps)


def worsened(exam, step):
    if exam.kind == "rnfl":
        return replace(exam, sectors_um={name: um - 3 * step for name, um in exam.sectors_um.items()})
    return lowered(exam, step) if exam.db.size else hazards.typed_in(exam.device.md - step, exam.date)


@pytest.mark.parametrize("kind", ["field", "rnfl"])
def test_a_worse_newest_test_never_calms(patients, kind):
    for seed, record in enumerate(patients):
        own = [exam for exam in record.right.exams if exam.kind == kind]
        if not own:
            continue
        newest, steps = max(own, key=lambda exam: exam.date), []
        for step in (0, 3, 7, 14):
            exams = tuple(worsened(e, step) if e is newest else e for e in record.right.exams)
            exams = tuple(replace(e, flags=()) if e.kind == "field" else e for e in exams)
            right = analysed(PatientRecord(right=replace(record.right, exams=exams))).right
            steps.append(gravity(replace(record, right=right)))
        assert steps == sorted(steps), seed


def test_every_exam_is_used_or_named(patients):
    for record in patients:
        found = assess(record, with_prognosis=False)
        for history, eye in zip(record.eyes, found.eyes, strict=True):
            assert sorted(item.key for item in eye.items) == sorted(exam.key for exam in history.exams)
            own = found.findings_of(eye.side)
            named = {key for finding in own if finding.level != "note" for key in finding.tests}
            assert all(item.key in named for item in eye.items if item.account == "open")
            assert all(item.reason for item in eye.items if item.account in ("set_aside", "replaced"))
            assert eye.attention == attention_of(own)


def test_the_order_of_the_record_changes_nothing(patients):
    for record in patients:
        lists = {name: getattr(record.right, name)[::-1] for name in ("exams", "pressures", "acuities")}
        turned = replace(record, right=replace(record.right, **lists))
        one, other = (assess(r, with_prognosis=False) for r in (record, turned))
        assert set(one.findings) == set(other.findings) and one.recall == other.recall
