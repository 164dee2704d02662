"""Keeps each patient's worklist row in step with the record and the assessment."""

import datetime as dt
from collections.abc import Collection, Sequence

from django.db.models import Max

from clinic.assessment import stored
from clinic.records.models import Exam, Eye, Patient
from clinic.review.models import Decision, PatientRow, SignOff
from ml.assessment.results import Assessment

ARCHIVE_DAYS = 30  # a test that arrives later than this after its day is part of an archive


def _is_new(pk: int, date: dt.date, arrived: dt.datetime, decision: Decision | None) -> bool:
    if decision and pk in decision.exams:
        return False
    after_sign_off = bool(decision and decision.newest and date >= decision.newest)
    return after_sign_off or (arrived.date() - date).days <= ARCHIVE_DAYS


def _from_the_record(patient_ids: Collection[int]) -> dict[int, PatientRow]:
    """Each patient's row with only `last_test` and `new` filled in."""
    last = SignOff.objects.filter(patient__in=patient_ids).order_by().values("patient").annotate(n=Max("pk"))
    signed = Decision.objects.filter(sign_off__in=last.values("n")).select_related("sign_off")
    decisions = {(one.sign_off.patient_id, one.side): one for one in signed.defer("sign_off__page")}
    rows = {pk: PatientRow(patient_id=pk) for pk in patient_ids}
    exams = Exam.objects.filter(eye__patient__in=patient_ids).order_by("date")
    for patient, side, pk, date, arrived in exams.values_list(
        "eye__patient", "eye__side", "pk", "date", "created_at"
    ):
        rows[patient].last_test = date
        rows[patient].new |= _is_new(pk, date, arrived, decisions.get((patient, side)))
    return rows


def _store(rows: Collection[PatientRow], columns: list[str]) -> None:
    PatientRow.objects.bulk_create(
        rows, update_conflicts=True, update_fields=columns, unique_fields=["patient"]
    )


def on_change(eye_ids: Sequence[int], bulk: bool) -> None:
    """List the eyes' patients as awaiting their assessment, or drop those whose record is now empty."""
    changed = set(Eye.objects.filter(pk__in=eye_ids).values_list("patient", flat=True))
    listed = sorted(stored.assessable().filter(pk__in=changed).values_list("pk", flat=True))
    _store(_from_the_record(listed).values(), ["last_test", "new", "version"])
    PatientRow.objects.filter(patient__in=changed.difference(listed)).delete()


def on_assessed(made: Sequence[tuple[Patient, Assessment]]) -> None:
    rows, version = _from_the_record(sorted(patient.pk for patient, _ in made)), stored.version()
    for patient, assessment in made:
        row = rows[patient.pk]
        row.version, row.rank = version, assessment.rank
        row.due = assessment.recall.date if assessment.recall else None
        row.to_review = assessment.review in ("unsigned", "reopened")
        row.progressing = any(eye.state == "progressing" for eye in assessment.eyes)
        row.above_target = assessment.above_target
        row.failed = any(finding.code == "not_analysed" for finding in assessment.findings)
        if assessment.review == "reopened":
            row.new |= any(f.level in ("urgent", "review") and not f.seen for f in assessment.findings)
    _store(rows.values(), [column.name for column in PatientRow._meta.fields if not column.primary_key])
