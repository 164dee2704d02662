"""What the analysis did with each exam, so that none can be passed over in silence."""

from collections.abc import Sequence

from ml.exams import Exam, EyeRecord, Field, MaculaScan, RnflScan
from ml.fields.series import REPEATED, Split
from ml.oct.series import why_rejected, why_unusable
from ml.verdict.measures.protocol import MeasuredSeries
from ml.verdict.results import ExamUse, Use


def _why_no_series(exam: Field | RnflScan | MaculaScan, split: Split, days: set[tuple]) -> tuple[Use, str]:
    if isinstance(exam, Field):
        reason = next(left.reason for left in split.left_out if left.field is exam)
        return "excluded" if exam.excluded else "repeated" if reason == REPEATED else "unusable", reason
    if reason := why_rejected(exam):
        return "excluded" if exam.excluded else "unusable", reason
    measured = exam.gcipl_um if isinstance(exam, MaculaScan) else exam.rim_width_um or not why_unusable(exam)
    if measured and (exam.kind, exam.date) in days:
        return "repeated", "Another scan of that day is used"
    return "unmeasured", "It has no thickness that the verdict follows"


def exam_uses(
    record: EyeRecord, split: Split, every: Sequence[MeasuredSeries], counted: Sequence[MeasuredSeries]
) -> tuple[ExamUse, ...]:
    """One account for each of `record.exams`, in that order."""
    uses: dict[Exam, tuple[Use, str]] = {}
    for series in every:
        if series.current:
            reason = f"The {series.label} series was given up for another"
            uses |= dict.fromkeys(series.exams, ("replaced", reason))
        else:
            uses |= dict.fromkeys(series.exams, ("earlier", "It comes before the newest baseline"))
    uncompared: dict[Exam, str] = {}
    for series in reversed(counted):  # an exam's first measure has the last word
        uses |= dict.fromkeys(series.exams, ("counted", ""))
        uncompared[series.exams[-1]] = series.why_uncompared()

    days, accounts = {(exam.kind, exam.date) for exam in uses}, []
    exams: tuple[Field | RnflScan | MaculaScan, ...] = (*split.fields, *record.scans, *record.macula_scans)
    for exam in exams:
        use, reason = uses.get(exam) or _why_no_series(exam, split, days)
        accounts.append(
            ExamUse(
                key=exam.key,
                kind=exam.kind,
                date=exam.date,
                use=use,
                reason=f"{reason.rstrip('. ')}." if reason else "",
                uncompared=uncompared.get(exam, ""),
            )
        )
    return tuple(accounts)
