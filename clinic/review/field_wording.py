"""A test's indices and reliability as text. The report and the single-test page word them alike."""

from collections.abc import Callable

from django.utils.html import format_html

from clinic.records.tags import number, percent, signed
from ml.exams import Field, Printed
from ml.fields.indices import FieldResult
from ml.verdict.analysis import EyeAnalysis

INDICES: dict[str, tuple[str, Callable[..., str]]] = {
    "md": ("MD", lambda value: f"{signed(value, 2)} dB"),
    "psd": ("PSD", lambda value: f"{number(value, 2)} dB"),
    "vfi": ("VFI", lambda value: f"{number(value, 0)}%"),
    "ght": ("Hemifield test", str.capitalize),
    "stage": ("Hodapp stage", str.capitalize),
    "agis": ("AGIS score", str),
    "cigts": ("CIGTS score", number),
    "mean_sensitivity_db": ("Mean sensitivity", lambda value: f"{number(value)} dB"),
}
RELIABILITY = {
    "false_positives": "False positives",
    "false_negatives": "False negatives",
    "fixation_losses": "Fixation losses",
    "duration_s": "Duration",
}
MARKED_FROM = {"fixation_losses": 0.20, "false_positives": 0.15}  # as the perimeter marks them


def index_text(source: FieldResult | Printed | None, name: str) -> str:
    """An index with its probability level, if it has one. Empty where this source has no such index."""
    value, level = getattr(source, name, None), getattr(source, f"{name}_p", None)
    if value is None:
        return ""
    text = INDICES[name][1](value)
    return (
        format_html("{}<small>p &lt; {}%</small>", text, f"{100 * level:g}") if level and level < 1 else text
    )


def reliability_text(test: Field, name: str) -> str:
    value = getattr(test, name)
    if value is None:
        return ""
    if name == "duration_s":
        return "{}:{:02}".format(*divmod(round(value), 60))
    marked = name in MARKED_FROM and value >= MARKED_FROM[name]
    return format_html('<span class="caution">{} high</span>', percent(value)) if marked else percent(value)


def why_no_events(analysis: EyeAnalysis) -> str:
    """Why the newest field has no map of change from baseline; "" if it has.

    The map rests on pattern deviation, which looks normal again once the whole field is lost.
    """
    if events := analysis.events:
        judged = events.borrowed_limits or analysis.fields.by_key[events.visits[-1].key].pattern_valid
        return "" if judged else "Too advanced to judge"
    fitting = [series for series in analysis.fields.series if series.current]
    return "Too advanced to judge" if any(s.keys[2:] for s in fitting) else "Needs three comparable fields"
