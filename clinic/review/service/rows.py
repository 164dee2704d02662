"""Copies each assessment into the rows that the filters and the audit read."""

from collections.abc import Mapping

from django.db.models import prefetch_related_objects

from clinic.analysis import progression
from clinic.records.models import Eye
from clinic.review.models import AssessedEye, Decision, EyeRow, OperationRow
from clinic.review.service import operations
from clinic.review.service.bars import OTHER_CAUSE
from ml.assessment.results import Assessment, EyeAssessment


def risk_of(assessment: Assessment) -> str:
    """How much a late visit matters. Unlike today's attention, lateness itself does not raise it."""
    glaucoma = [eye for eye in assessment.eyes if eye.tested and eye.diagnosis == "glaucoma"]
    if assessment.attention in ("urgent", "review") or any(eye.stage == "severe" for eye in glaucoma):
        return "high"
    return "medium" if glaucoma else "low"


def _assessed_eye(eye: Eye, assessed: EyeAssessment, decision: Decision | None) -> AssessedEye:
    shown: EyeRow | None = getattr(eye, "row", None)
    kinds = {treatment.kind for treatment in eye.treatments.all() if not treatment.stopped}
    return AssessedEye(
        eye=eye,
        row_id=eye.patient_id,
        diagnosis=assessed.diagnosis,
        stage=assessed.stage or "",
        first_stage=shown.first_stage if shown else "",
        rate=shown.rate if shown and shown.rate_unit == "dB" else None,
        control=assessed.pressure.control if assessed.pressure else "",
        on_drops="drops" in kinds,
        had_laser="laser" in kinds,
        had_operation="operation" in kinds,
        signed_verdict=decision.verdict if decision else "",
        signed_judged=(OTHER_CAUSE if decision.cause else decision.judged) if decision else "",
    )


def eye_rows(
    assessments: Mapping[int, Assessment], decisions: Mapping[tuple[int, str], Decision]
) -> tuple[list[AssessedEye], list[OperationRow]]:
    """Unsaved rows for the tested eyes. `decisions` are the last ones, by patient's id and side."""
    found = Eye.objects.filter(patient__in=assessments).select_related("row").defer("row__greyscale")
    rows = [
        _assessed_eye(eye, assessed, decisions.get((eye.patient_id, eye.side)))
        for eye in found.prefetch_related("treatments")
        if (assessed := assessments[eye.patient_id].eye(eye.side)).tested
    ]
    operated = [row.eye for row in rows if row.had_laser or row.had_operation]
    prefetch_related_objects(operated, "measurements")
    return rows, [row for eye in operated for row in operations.rows_of(eye, progression.standing(eye).value)]
