"""Keeps the worklist's rows in step with the record, the results and the sign-offs."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from django.db.models import Max
from django.utils import timezone

from clinic.analysis import progression, results
from clinic.analysis.models import Result
from clinic.records.loading import value_of
from clinic.records.models import Exam, Eye
from clinic.review import recall, risk
from clinic.review.models import Decision, EyeRow, PatientRow, SignOff
from ml.exams import ANALYSED_KINDS

if TYPE_CHECKING:
    from ml.verdict.analysis import EyeAnalysis
    from ml.verdict.results import Rate, Verdict

ARCHIVE_DAYS = 30  # a test that arrives later than this after its day is part of an archive
EARLIER_DROP_DAYS = 730  # a drop so long before the newest test is history, and not urgent
SPARK_WIDTH, SPARK_HEIGHT, SPARK_SPAN = 100, 32, {"dB": 10, "µm": 30}

Test = tuple[int, str, dt.date, dt.datetime]  # id, kind, date, arrival


def version() -> str:
    return results.kinds()[progression.KIND].version()


def is_new(test: Test, decision: Decision | None) -> bool:
    pk, _, date, arrived = test
    if decision and pk in decision.exams:
        return False
    after_sign_off = bool(decision and decision.newest and date >= decision.newest)
    return after_sign_off or (arrived.date() - date).days <= ARCHIVE_DAYS


def on_change(eye_ids: Sequence[int], bulk: bool) -> None:
    refresh(set(Eye.objects.filter(pk__in=eye_ids).values_list("patient", flat=True)), changed=set(eye_ids))


def on_results(made: Sequence[tuple[Result, "EyeAnalysis"]]) -> None:
    found = {r.eye_id: findings(r.eye, value) | {"version": r.method_version} for r, value in made}
    refresh({result.eye.patient_id for result, _ in made}, found=found)


def _sparkline(dates: Sequence[dt.date], values: Sequence[float], unit: str) -> str:
    """On a fixed scale unless the values outgrow it, so that noise does not look like a slope."""
    if len(set(dates)) < 2:
        return ""
    days, middle = (dates[-1] - dates[0]).days, (max(values) + min(values)) / 2
    span = max(SPARK_SPAN[unit], max(values) - min(values))
    xs = (SPARK_WIDTH * (date - dates[0]).days / days for date in dates)
    ys = (SPARK_HEIGHT * (0.5 + (middle - value) / span) for value in values)
    return " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(xs, ys, strict=True))


def _course(analysis: "EyeAnalysis", rate: "Rate | None", shown: int | None) -> list[tuple[dt.date, float]]:
    """Of one kind of field, the rate's or else the greyscale's: a change of perimeter is no step."""
    every = analysis.fields.series
    label = rate.series if rate else next((s.kind.label for s in every if shown in s.keys), "")
    by_key, points = analysis.fields.by_key, list[tuple[dt.date, float]]()
    for series in (series for series in every if series.kind.label == label):
        if trend := series.md_trend:
            points += zip(trend.dates, trend.values.tolist(), strict=True)
        else:
            results = (by_key[key] for key in series.keys)
            points += [(result.date, result.md) for result in results if result.md is not None]
    return sorted(points)


def _warnings(verdict: "Verdict") -> dict[str, str]:
    found: dict[str, str] = {}
    for alert in verdict.warnings:
        old = ((verdict.newest or alert.date) - alert.date).days > EARLIER_DROP_DAYS
        found["earlier_drop" if old and alert.kind == "sudden_drop" else alert.kind] = alert.text
    return found


def findings(eye: Eye, analysis: "EyeAnalysis") -> dict[str, Any]:
    """The columns of an `EyeRow` that come from a result."""
    from clinic.charts.greyscale import greyscale_png

    verdict = analysis.verdict
    earlier = verdict.earlier_rate if verdict.state == "too_early" else None
    # A few OCT scans after the baseline do not replace what the fields showed before it.
    if earlier and verdict.rate and (verdict.rate.measure == "field" or earlier.measure != "field"):
        earlier = None
    rate = None if verdict.basis == "floor" else earlier or verdict.rate

    usable = sorted((f for f in analysis.fields.fields if not f.left_out), key=lambda f: f.date)
    mapped = [f for f in usable if f.xy is not None]
    wide = [f for f in mapped if f.xy is not None and f.xy.max() > 10] or mapped
    exam = next((exam for exam in eye.exams.all() if wide and exam.pk == wide[-1].key), None)
    field = exam and value_of(exam)
    scans = analysis.oct.latest.scans if analysis.oct.latest else ()
    course = _course(analysis, rate, exam.pk if exam else None)
    thickness = [(scan.date, scan.means_um["g"]) for scan in scans if "g" in scan.means_um]
    unit = rate.unit if rate else "dB" if course else "µm"
    points = course if unit == "dB" else thickness
    return {
        "state": verdict.state,
        "basis": verdict.basis,
        "oct_only": verdict.oct_only,
        "where": verdict.where[:200],
        "warnings": _warnings(verdict),
        "age": max((t.age for tests in (usable, scans) for t in tests if t.age is not None), default=None),
        "md_db": verdict.md_db,
        "rate": rate and rate.per_year,
        "rate_margin": rate and (rate.high - rate.low) / 2,
        "rate_unit": unit,
        "rate_is_earlier": earlier is not None,
        "next_test": analysis.next_test and analysis.next_test.date,
        "greyscale": greyscale_png(field.xy, field.db, field.eye) if field else b"",
        "sparkline": _sparkline([date for date, _ in points], [value for _, value in points], unit),
    }


def _patient_row(eyes: Sequence[EyeRow], sign_off: SignOff | None, today_version: str) -> PatientRow:
    tested = [row for row in eyes if row.analysable]
    last_test = max((row.last_test for row in eyes if row.last_test), default=None)
    signed_on = timezone.localdate(sign_off.at) if sign_off else None
    due = recall.soonest([row.next_test for row in tested if row.next_test])
    tested_since = signed_on and any(
        row.new and row.last_test and row.last_test > signed_on for row in tested
    )
    if sign_off and not tested_since:
        due = None if sign_off.discharged and all(row.covered for row in eyes) else sign_off.recall or due
    new = any(row.new or (sign_off and (risk.graver(row) or risk.urgent(row))) for row in eyes)
    current = [row for row in tested if row.version == today_version]
    progressing = any(
        "progressing" in (row.state, row.judged if risk.overruled(row) else "") for row in current
    )
    return PatientRow(
        patient_id=eyes[0].patient_id,
        risk=risk.risk(eyes),
        last_test=last_test,
        due=due,
        new=new,
        signed_on=None if any(map(risk.reopened, eyes)) else signed_on,
        analysed=today_version if len(current) == len(tested) and tested else "" if tested else "none",
        progressing=today_version if progressing else "",
    )


def _store(model: Any, rows: Iterable[Any]) -> None:
    columns = [column.name for column in model._meta.fields if not column.primary_key]
    model.objects.bulk_create(
        rows, update_conflicts=True, update_fields=columns, unique_fields=[model._meta.pk.name]
    )


def refresh(
    patient_ids: Collection[int],
    *,
    changed: Collection[int] = (),
    found: dict[int, dict[str, Any]] | None = None,
) -> None:
    """In a transaction, for up to 500 patients. `changed` eyes go stale; `found` ones take its columns."""
    # The two eyes' workers take turns here, or each would rank the patient without the other's result.
    list(PatientRow.objects.filter(pk__in=patient_ids).order_by("pk").select_for_update().values("pk"))
    held = {row.pk: row for row in EyeRow.objects.filter(patient__in=patient_ids)}
    tests: dict[int, list[Test]] = defaultdict(list)
    exams = Exam.objects.filter(eye__patient__in=patient_ids).order_by()
    for test in exams.values_list("pk", "kind", "date", "created_at", "eye"):
        tests[test[4]].append(test[:4])
    newest = (
        SignOff.objects.filter(patient__in=patient_ids).order_by().values("patient").annotate(n=Max("pk"))
    )
    sign_offs = {
        sign_off.patient_id: sign_off
        for sign_off in SignOff.objects.filter(pk__in=newest.values("n"))
        .defer("page")
        .prefetch_related("decisions")
    }

    pairs: dict[int, list[EyeRow]] = defaultdict(list)
    for pk, patient, side in Eye.objects.filter(patient__in=patient_ids).values_list("pk", "patient", "side"):
        analysable = any(kind in ANALYSED_KINDS for _, kind, _, _ in tests[pk])
        row = (analysable and held.get(pk)) or EyeRow(eye_id=pk)
        row.patient_id, row.side, row.analysable = patient, side, analysable
        if pk in changed:
            row.version, row.greyscale, row.sparkline = "", b"", ""
        for name, value in (found or {}).get(pk, {}).items():
            setattr(row, name, value)
        decisions = sign_offs[patient].decisions.all() if patient in sign_offs else []
        decision = next((decision for decision in decisions if decision.side == side), None)
        row.signed, row.judged = (decision.verdict, decision.judged) if decision else ("", "")
        row.alert, row.alert_seen = risk.leading_alert(row.warnings, decision.warnings if decision else ())
        row.last_test = max((date for _, _, date, _ in tests[pk]), default=None)
        row.new = any(is_new(test, decision) for test in tests[pk])
        row.covered = bool(decision and set(decision.exams) == {test[0] for test in tests[pk]})
        pairs[patient].append(row)

    today_version = version()
    listed = {pk: eyes for pk, eyes in pairs.items() if any(r.last_test for r in eyes)}
    _store(EyeRow, [row for eyes in listed.values() for row in eyes])
    _store(PatientRow, [_patient_row(eyes, sign_offs.get(pk), today_version) for pk, eyes in listed.items()])
    if unlisted := set(patient_ids) - listed.keys():
        EyeRow.objects.filter(patient__in=unlisted).delete()
        PatientRow.objects.filter(patient__in=unlisted).delete()
