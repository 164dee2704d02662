"""When each test is next due, and so when the patient should next be seen."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from ml.assessment.both_eyes import NEUROLOGICAL
from ml.assessment.chart import Chart, repeats
from ml.assessment.protocol import GROUPS, Protocol
from ml.assessment.results import EYE_NAMES, Due, EyeAssessment, Finding, Recall
from ml.exams import DAYS_A_YEAR, years_between
from ml.verdict.results import State

NEW_GLAUCOMA_YEARS, NEW_GLAUCOMA_FIELDS = 2, 6  # enough to show a loss of 2 dB a year (Chauhan et al. 2008)
FRESH_DAYS, GRACE_DAYS = (
    550,
    90,
)  # tests reassure for the longer of the first and their interval plus the second
GIVEN_UP_DAYS = 365  # overdue, by the patient's newest item
ASKED_AGAIN_MONTHS = 6
SAME_VISIT_DAYS = 45
HIGH_PRESSURE_DAYS = 7
TEST_NAMES = {"field": "Field", "oct": "OCT", "pressure": "Pressure"}
OFF_TARGET = (
    "pressure_very_high",
    "pressure_high",
    "above_target",
    "pressure_rise",
    "pressure_spike",
    "hypotony",
    "recent_hypotony",
)
TO_CONFIRM = ("sudden_drop", "unexpected_loss", "new_scotoma", "field_fall", "oct_drop", "oct_thinner")
TO_REPEAT = ("unusable_test", "tests_disagree", "other_eye", "supranormal", "rim_artefact", "cloverleaf")
AS_IF_SUSPECT = (
    "worsened_before_baseline",
    "new_central_loss",
    "worse_points",
    "oct_rise",
    "acuity_fall",
    "conversion",
    "disc_haemorrhage",
    "larger_cup",
    *TO_CONFIRM,
)
REASONS: dict[str, str] = {
    "no_change": "no change",
    "too_early": "loss is not ruled out",
    "suspect": "a loss to confirm or clear",
    "progressing": "progressing",
}

Wait = tuple[int, str]  # months, and why


def months_after(date: dt.date, months: float) -> dt.date:
    return date + dt.timedelta(int(months * DAYS_A_YEAR / 12))


def _group(chart: Chart) -> str:
    if chart.diagnosis != "glaucoma":
        return chart.diagnosis
    return chart.stage if chart.stage in ("moderate", "severe") else "early"


def _routine(chart: Chart, state: State | None, found: Sequence[Finding], protocol: Protocol) -> Wait:
    """By diagnosis, stage and verdict."""
    state = state or "too_early"
    if state != "progressing" and any(f.code in AS_IF_SUSPECT and f.level != "watch" for f in found):
        state = "suspect"
    group = _group(chart)
    name = GROUPS[group]
    if not chart.stated_diagnosis:
        name = f"By the field alone, {name.lower()}" if chart.usable else "No diagnosis or field"
    waits = [(getattr(protocol.recall[group], state), f"{name}: {REASONS[state]}.")]
    if chart.diagnosis == "glaucoma" and chart.exams and chart.as_of:
        new = years_between(chart.exams[0].date, chart.as_of) < NEW_GLAUCOMA_YEARS
        if new and len({test.field.date for test in chart.usable}) < NEW_GLAUCOMA_FIELDS:
            waits.append(
                (protocol.new_glaucoma_months, "New glaucoma: six fields in two years show its rate.")
            )
    return min(waits)


def _off_target(chart: Chart, state: State | None, found: Sequence[Finding], protocol: Protocol) -> list[Due]:
    """An early pressure, and a field to see what it has cost."""
    codes = {finding.code for finding in found if finding.code in OFF_TARGET and finding.level != "note"}
    if not (codes and chart.as_of):
        return []
    newest, usual = chart.pressures[-1], protocol.recall[_group(chart)].off_target
    months, why = usual, "The pressure is not controlled."
    if state in ("progressing", "suspect"):
        months = min(months, protocol.worsening_off_target_months)
        why = "The eye may be worsening, and its pressure is not controlled."
    if codes - {"above_target", "pressure_high"}:
        months = min(months, protocol.repeat_months)
    date = months_after(newest.date, months)
    if newest.value >= protocol.urgent_repeated_pressure:
        date = newest.date + dt.timedelta(HIGH_PRESSURE_DAYS)
    field = [] if chart.blind else [Due(test="field", date=months_after(chart.as_of, usual), why=why)]
    return [Due(test="pressure", date=date, why=why), *field]


def _repeats(chart: Chart, found: Sequence[Finding], protocol: Protocol) -> list[Due]:
    """For a test that shows a sudden loss or could not be trusted, and that no later one has followed."""
    exams, due = {exam.key: exam for exam in chart.exams}, []
    for finding in found:
        if finding.code not in TO_CONFIRM + TO_REPEAT:
            continue
        exam = exams[finding.tests[0]]
        if not any(other.date > exam.date and repeats(other, exam) for other in chart.exams):
            months, why = protocol.repeat_months, "To repeat a doubtful test."
            if finding.code in TO_CONFIRM:
                months, why = protocol.confirm_months, "To confirm the loss."
            date = months_after(exam.date, months)
            due.append(Due(test="field" if exam.kind == "field" else "oct", date=date, why=why))
    return due


def tests_due(
    chart: Chart, state: State | None, found: Sequence[Finding], protocol: Protocol
) -> tuple[Due, ...]:
    """The soonest date for each kind of test. `found` holds this eye's findings and those of both."""
    if chart.as_of is None:
        return ()
    months, why = _routine(chart, state, found, protocol)
    visit = months_after(chart.as_of, months)
    due = _repeats(chart, found, protocol)
    if any(one.test == "field" for one in due):
        due.append(Due(test="field", date=visit, why=why))
    elif chart.usable:
        due.append(Due(test="field", date=months_after(chart.usable[-1].field.date, months), why=why))
    elif not chart.blind:
        first = months_after(chart.as_of, min(months, protocol.new_glaucoma_months))
        due.append(Due(test="field", date=first, why="A first field is needed."))
    evidence = chart.verdict.evidence if chart.verdict else ()
    scanned = max((one.newest for one in evidence if not one.of_vision), default=None)
    if scanned and not chart.blind and chart.is_recent(scanned):
        wait = months if state in ("progressing", "suspect") else protocol.oct_months
        # A routine scan waits for a visit, and brings none forward.
        due.append(Due(test="oct", date=max(visit, months_after(scanned, wait)), why=why))
    due += [Due(test="pressure", date=visit, why=why), *_off_target(chart, state, found, protocol)]
    if not chart.blind and (urgent := [finding for finding in found if finding.level == "urgent"]):
        # A lesion behind the eye needs imaging at once, but another field only to follow it.
        referred = all(finding.code in (*NEUROLOGICAL, "vertical_midline") for finding in urgent)
        date = months_after(chart.as_of, protocol.confirm_months if referred else protocol.repeat_months)
        due.append(Due(test="field", date=date, why=f"{urgent[0].title}."))
    soonest: dict[str, Due] = {one.test: one for one in sorted(due, key=lambda one: one.date, reverse=True)}
    return tuple(soonest[test] for test in TEST_NAMES if test in soonest)


def stale_on(newest_test: dt.date | None, chart: Chart, protocol: Protocol) -> dt.date | None:
    """The day from which the eye's tests are too old to reassure."""
    if newest_test is None:
        return None
    planned = months_after(newest_test, protocol.recall[_group(chart)].no_change) + dt.timedelta(GRACE_DAYS)
    return max(planned, newest_test + dt.timedelta(FRESH_DAYS))


def _listed(eyes: Sequence[EyeAssessment], date: dt.date) -> tuple[str, ...]:
    """The tests to do at a visit on that date, with those that would fall due just after it."""
    by = date + dt.timedelta(SAME_VISIT_DAYS)
    names = []
    for test, name in TEST_NAMES.items():
        able = [eye for eye in eyes if not (eye.blind and test == "field")]
        sides = [eye.side for eye in able if any(due.test == test and due.date <= by for due in eye.due)]
        if test == "pressure":
            names.append(name)  # every visit has it
        elif sides:
            names.append(f"{name}, {'both eyes' if len(sides) == 2 else EYE_NAMES[sides[0]].lower()}")
    return tuple(names)


def _put_off(due: Due, as_of: dt.date) -> Due:
    """A test that the clinic has let lapse is asked for again, without making the patient overdue."""
    if (as_of - due.date).days <= GIVEN_UP_DAYS:
        return due
    why = f"{TEST_NAMES[due.test]} due since {due.date:%b %Y}."
    return replace(due, date=months_after(as_of, ASKED_AGAIN_MONTHS), why=why)


def suggested(
    eyes: Sequence[EyeAssessment], found: Sequence[Finding], as_of: dt.date | None
) -> Recall | None:
    """The next visit by the protocol: at once for an urgent finding that nobody has signed off."""
    if as_of is None:
        return None
    due = [(one, eye) for eye in eyes for one in eye.due]
    live = [(_put_off(one, as_of), eye) for one, eye in due if not (eye.blind and one.test == "field")]
    first, eye = min(live or due, key=lambda pair: (pair[0].date, pair[1].blind))
    alike = {other.side for one, other in due if (one.date, one.why) == (first.date, first.why)}
    date, why = first.date, first.why if len(alike) == 2 else f"{EYE_NAMES[eye.side]}. {first.why}"
    if urgent := next((f for f in found if f.level == "urgent" and not f.seen), None):
        date, why = as_of, f"At once. {urgent.eyes}: {urgent.title[0].lower()}{urgent.title[1:]}."
    return Recall(date=date, tests=_listed(eyes, date), why=why)


def as_signed(recall: Recall, eyes: Sequence[EyeAssessment], date: dt.date, asked: Sequence[str]) -> Recall:
    """The recall on the date that a clinician chose, with the tests that they asked for, if any."""
    tests = (*asked, TEST_NAMES["pressure"]) if asked else _listed(eyes, date)
    return replace(recall, date=date, tests=tests, why="Set at sign-off.", by_clinician=True)
