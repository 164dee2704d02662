"""One answer from every current series of an eye."""

from collections.abc import Callable
from dataclasses import replace

from ml.exams import EyeRecord
from ml.fields.events import Events
from ml.fields.method import MIN_FIELDS, p_text
from ml.verdict import looks
from ml.verdict.measures.leading import leading_series
from ml.verdict.measures.pooling import pooled_tests
from ml.verdict.measures.protocol import MeasuredSeries
from ml.verdict.permutation import combine
from ml.verdict.place import Place
from ml.verdict.results import Alert, Verdict
from ml.verdict.stability import doubt
from ml.verdict.wording import listed

CONTRIBUTES_P = 0.1  # a series is named in the reason when its own p is this small


def decide(
    record: EyeRecord,
    counted: list[MeasuredSeries],
    warnings: tuple[Alert, ...],
    events: Events | None,
    called_at_main_look: Callable[[], bool],
) -> Verdict:
    """The eye's verdict, from the series that count."""
    tests = pooled_tests(counted)
    change_p = combine(tests) if tests else None
    fields = [series for series in counted if series.measure.of_vision]
    leading = leading_series(counted)
    verdict = Verdict(
        state="too_early",
        basis="tested",
        why="",
        change_p=change_p,
        rate=leading.rate() if leading else None,
        newest=max((series.evidence.newest for series in counted), default=None),
        visits=max((series.evidence.tests for series in counted), default=0),
        oct_only=bool(counted) and not fields,
        warnings=warnings,
        qualifiers=_qualifiers(record, counted),
        evidence=tuple(series.evidence for series in counted),
    )
    if concern := _concern(verdict, counted, called_at_main_look):
        return concern
    if reason := doubt(counted, change_p, record.unreviewed_operations):
        return replace(verdict, basis=reason.basis, why=reason.why)
    if events and events.alert == "likely":
        why = "The trends hold, but the same points have been below their baselines on three fields in a row."
        return replace(verdict, basis="not_ruled_out", why=why)
    if fields:
        why = "A loss of 1 dB a year is ruled out, overall and in every measurable sector."
    else:
        why = "From OCT alone, with no fields: thinning of 1 µm a year beyond ageing is ruled out."
    return replace(verdict, state="no_change", why=why)


def _concern(
    verdict: Verdict, counted: list[MeasuredSeries], called_at_main_look: Callable[[], bool]
) -> Verdict | None:
    """The verdict if the eye is progressing or suspect."""
    p, visits = verdict.change_p or 1.0, verdict.visits
    fast = p < looks.SINGLE_LOOK and any(series.p <= CONTRIBUTES_P and series.is_fast() for series in counted)
    # Later levels are stricter than the main look's. That alone must not take a call back.
    progressing = p <= looks.progressing_level(visits, fast) or (
        visits > looks.MAIN_LOOK and p < looks.SINGLE_LOOK and called_at_main_look()
    )
    if progressing or p < looks.suspect_level(fast):
        ranked = sorted((series for series in counted if series.test), key=lambda series: series.p)
        named = [series for series in ranked if series is ranked[0] or series.p <= CONTRIBUTES_P]
        place = next((series for series in named if series.measure.of_vision), named[0]).place(
            verdict.warnings
        )
        shown_by = listed([series.counted() for series in named])
        if progressing:
            why = f"{shown_by} show {_loss(place)} beyond this eye's noise and ageing ({p_text(p)})."
        else:
            why = f"{shown_by} suggest {_loss(place)} ({p_text(p)}), but it is not yet confirmed."
        return replace(_placed(verdict, place), state="progressing" if progressing else "suspect", why=why)
    for alert in verdict.warnings:
        since = sum(
            date > alert.date for series in counted if series.measure.of_vision for date in series.dates
        )
        if alert.kind == "sudden_drop" and since < MIN_FIELDS:  # later it is a warning, and the trends decide
            return replace(verdict, state="suspect", why=alert.text)
    for series in counted:
        if series.drop:
            return replace(verdict, state="suspect", why=series.drop.text)
        if why := series.local_loss():
            return replace(_placed(verdict, series.place(verdict.warnings)), state="suspect", why=why)
    return None


def _placed(verdict: Verdict, place: Place) -> Verdict:
    note = "The loss is diffuse, as with cataract: look at the lens before blaming glaucoma."
    return replace(
        verdict,
        where=place.phrase,
        where_sectors=place.sectors,
        diffuse=place.diffuse,
        qualifiers=(note, *verdict.qualifiers) if place.diffuse else verdict.qualifiers,
    )


def _loss(place: Place) -> str:
    return "diffuse loss" if place.diffuse else f"loss in the {place.phrase}"


def _qualifiers(record: EyeRecord, counted: list[MeasuredSeries]) -> tuple[str, ...]:
    notes = []
    if record.other_disease:
        notes.append(f"Other disease can also change these tests: {record.other_disease.rstrip('. ')}.")
    if counted and any(
        day >= min(series.dates[0] for series in counted) for day in record.unreviewed_operations
    ):
        notes.append("An operation since the first test has not been reviewed for new baselines.")
    used = [series.evidence.newest for series in counted if series.measure.of_vision]
    if used and (later := {field.date for field in record.fields if field.date > max(used)}):
        notes.append(f"The field of {max(later):%d %b %Y} is left out, so the verdict rests on earlier ones.")
    return (*notes, *(note for series in counted for note in series.qualifiers()))
