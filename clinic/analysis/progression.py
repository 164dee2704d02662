"""An eye's main result: its fields, its OCT trends and the verdict."""

from clinic.analysis import results
from clinic.records.models import Eye
from clinic.records.values import record_of

KIND = "progression"


def version() -> str:
    from ml.verdict.analysis import METHOD_VERSION

    return str(METHOD_VERSION)


def compute(eye: Eye) -> results.Computed:
    from ml.verdict.analysis import analyse_eye

    record = record_of(eye)
    analysis = analyse_eye(record)
    inputs = [exam.key for exam in record.exams if exam.key]
    return results.Computed(analysis, inputs, norms=str(getattr(analysis.fields, "norms", ""))[:100])


def standing(eye: Eye) -> results.Standing:
    """Its value is an `ml.verdict.analysis.EyeAnalysis`."""
    from ml.verdict.analysis import EyeAnalysis

    return results.standing(eye, KIND, EyeAnalysis)
