"""Keeps each patient's worklist row in step with the record and the assessment."""

import datetime as dt
from collections.abc import Collection, Sequence

from django.db.models import Max, QuerySet

from clinic.analysis.models import Result
from clinic.assessment import stored
from clinic.readers.dates import unless_placeholder
from clinic.records.models import Exam, Eye, Patient
from clinic.review.models import AssessedEye, Decision, OperationRow, PatientRow, SignOff
from clinic.review.screening.referrals import unreferred
from clinic.review.service import rows as service_rows
from ml.assessment.results import Assessment

ARCHIVE_DAYS = 30  # a test that arrives later than this after its day is part of an archive

Decisions = dict[tuple[int, str], Decision]  # by patient's id and side


def _is_new(pk: int, date: dt.date, arrived: dt.datetime, decision: Decision | None) -> bool:
    if decision and pk in decision.exams:
        return False
    after_sign_off = bool(decision and decision.newest and date >= decision.newest)
    return after_sign_off or (arrived.date() - date).days <= ARCHIVE_DAYS


def _last_decisions(patient_ids: Collection[int]) -> Decisions:
    last = SignOff.objects.filter(patient__in=patient_ids).order_by().values("patient").annotate(n=Max("pk"))
    signed = Decision.objects.filter(sign_off__in=last.values("n")).select_related("sign_off")
    return {(one.sign_off.patient_id, one.side): one for one in signed.defer("sign_off__page")}


def _from_the_record(patients: QuerySet[Patient], decisions: Decisions) -> dict[int, PatientRow]:
    """The row of each patient who is to be listed, with only their age, `last_test` and `new` filled in."""
    births = dict(patients.filter(graded_only=None).values_list("pk", "birth_date"))
    listed = sorted(births.keys() - unreferred(births))
    rows = {pk: PatientRow(patient_id=pk, born=unless_placeholder(births[pk])) for pk in listed}
    exams = Exam.objects.filter(eye__patient__in=rows).order_by("date")
    for patient, side, pk, date, arrived, age in exams.values_list(
        "eye__patient", "eye__side", "pk", "date", "created_at", "stated_age"
    ):
        row = rows[patient]
        row.last_test = date
        row.new |= _is_new(pk, date, arrived, decisions.get((patient, side)))
        if row.born is None and age is not None:
            row.stated_age = age
    return rows


def _store(rows: Collection[PatientRow], columns: list[str]) -> None:
    PatientRow.objects.bulk_create(
        rows, update_conflicts=True, update_fields=columns, unique_fields=["patient"]
    )


def on_change(eye_ids: Sequence[int], bulk: bool) -> None:
    """List the eyes' patients as awaiting their assessment, or drop those whose record is now empty."""
    changed = set(Eye.objects.filter(pk__in=eye_ids).values_list("patient", flat=True))
    rows = _from_the_record(stored.assessable().filter(pk__in=changed), _last_decisions(changed))
    _store(rows.values(), ["born", "stated_age", "last_test", "new", "version"])
    PatientRow.objects.filter(patient__in=changed.difference(rows)).delete()


def _fill(row: PatientRow, assessment: Assessment) -> None:
    row.rank, row.risk = assessment.rank, service_rows.risk_of(assessment)
    row.attention, row.lapses_on = assessment.attention, assessment.lapses_on
    row.due = assessment.recall.date if assessment.recall else None
    row.to_review = assessment.review in ("unsigned", "reopened")
    row.progressing = any(eye.state == "progressing" for eye in assessment.eyes)
    row.above_target = assessment.above_target
    row.failed = any(finding.code == "not_analysed" for finding in assessment.findings)
    row.worst_md = min((eye.md.db for eye in assessment.eyes if eye.md), default=None)
    row.highest_pressure = max((eye.pressure.mmhg for eye in assessment.eyes if eye.pressure), default=None)
    if assessment.review == "reopened":
        row.new |= any(f.level in ("urgent", "review") and not f.seen for f in assessment.findings)


def on_assessed(made: Sequence[tuple[Patient, Assessment]]) -> None:
    """Rewrite the patients' rows, with those of their eyes and operations."""
    ids = [patient.pk for patient, _ in made]
    decisions, version = _last_decisions(ids), stored.version()
    rows = _from_the_record(Patient.objects.filter(pk__in=ids), decisions)
    assessments = {patient.pk: assessment for patient, assessment in made if patient.pk in rows}
    eyes, operations = service_rows.eye_rows(assessments, decisions)
    for pk, row in rows.items():
        _fill(row, assessments[pk])
        row.version = version
        row.fastest_rate = min((e.rate for e in eyes if e.row_id == pk and e.rate is not None), default=None)
    _store(rows.values(), [column.name for column in PatientRow._meta.fields if not column.primary_key])
    AssessedEye.objects.filter(row__in=rows).delete()
    AssessedEye.objects.bulk_create(eyes)
    OperationRow.objects.bulk_create(operations)


def on_screened(made: Sequence[tuple[Result, object]]) -> None:
    """List those whom a health check's new scores refer, and drop those whom they no longer do."""
    screened = {result.eye.patient_id for result, _ in made}
    listed = set(PatientRow.objects.filter(patient__in=screened).values_list("patient", flat=True))
    if moved := listed ^ (screened - unreferred(screened)):
        on_change([result.eye_id for result, _ in made if result.eye.patient_id in moved], bulk=True)
        assessed = stored.current().filter(patient__in=moved).select_related("patient")
        on_assessed([(row.patient, stored.value_of(row)) for row in assessed])
