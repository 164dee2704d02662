"""The analysis of a whole table, written as fields.csv and eyes.csv."""

import csv
import datetime as dt
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from clinic.analysis.cohort_assessment import TablePatient
from clinic.analysis.cohort_table import TableEye
from clinic.readers.cells import safe_cell
from ml.exams import Field
from ml.fields.analysis import FieldAnalysis, analyse_fields
from ml.fields.doubts import why_withheld
from ml.fields.indices import FieldResult
from ml.fields.method import MIN_FIELDS, TITLES
from ml.fields.norms import Norms
from ml.verdict.analysis import EyeAnalysis

FILES = ("fields.csv", "eyes.csv")
VISIT_COLUMNS = ("patient", "eye", "date")
FIELD_COLUMNS = ("md", "gh", "vfi", "agis", "cigts", "psd", "ght", "stage", "pattern", "left_out")
METHOD_COLUMNS = (
    *("md_slope", "vfi_slope", "plr_points", "poplr_p"),
    *(f"by_{name}" for name in TITLES),
    *("vote", "series", "fields"),
)
VERDICT_COLUMNS = (
    *("verdict", "change_p", "where", "rate", "rate_low", "rate_high", "rate_unit"),
    *("diffuse", "oct_only", "warnings", "events", "why"),
    *("reading", "chance_half_db", "chance_one_db", "recent_rate"),
)
ASSESSMENT_COLUMNS = ("attention", "findings", "next_test")


def _decimal(value: float | None) -> str:
    return "" if value is None else f"{value:.6f}"


def _field_cells(field: Field, result: FieldResult) -> tuple[object, ...]:
    return (
        _decimal(result.md),
        _decimal(result.general_height_db),
        _decimal(result.vfi),
        result.agis,
        _decimal(result.cigts),
        _decimal(result.psd),
        result.ght,
        result.stage,
        safe_cell(field.pattern),
        result.left_out,
    )


def _method_cells(analysis: FieldAnalysis) -> tuple[object, ...]:
    """Of the series that the six methods vote on; while that is too short, of the longest."""
    series = analysis.main
    if series is None or len(series.dates) < MIN_FIELDS:
        series = max(analysis.series, key=lambda series: len(series.dates), default=None)
    if series is None:
        return (*[None] * (len(METHOD_COLUMNS) - 1), 0)
    answers = {
        method.name: int(method.worsening) for method in series.methods if method.worsening is not None
    }
    return (
        _decimal(series.md_trend.slope if series.md_trend else None),
        _decimal(series.vfi_trend.slope if series.vfi_trend else None),
        series.plr_points if "plr" in answers else None,
        _decimal(series.poplr_p),
        *map(answers.get, TITLES),
        series.vote,
        safe_cell(series.kind.label),
        len(series.dates),
    )


def _verdict_cells(analysis: EyeAnalysis) -> tuple[object, ...]:
    verdict, rate = analysis.verdict, analysis.verdict.rate
    return (
        verdict.state,
        _decimal(verdict.change_p),
        verdict.where,
        *(
            (*map(_decimal, (rate.per_year, rate.low, rate.high)), rate.unit.replace("µ", "u"))
            if rate
            else [None] * 4
        ),
        int(verdict.diffuse),
        int(verdict.oct_only),
        " ".join(alert.kind for alert in verdict.warnings),
        analysis.events and analysis.events.alert,
        verdict.why,
        verdict.reading,
        _decimal(verdict.chance_half_db),
        _decimal(verdict.chance_one_db),
        _decimal(verdict.recent_rate.per_year if verdict.recent_rate else None),
    )


def _visit(
    eye: TableEye, day: dt.date, patient: TablePatient | None, norms: Norms | None, every_visit: bool
) -> tuple[FieldAnalysis, tuple[object, ...]]:
    """The fields as the six published methods take them, and the cells that follow those methods'."""
    if patient is None:
        return analyse_fields(eye.record(day), norms), ()
    judged = patient.judged(eye.eye, day, fellow_until=day if every_visit else dt.date.max)
    fields = judged.analysis.fields
    if any(result.left_out for result in fields.fields) and any(map(why_withheld, eye.record(day).fields)):
        fields = analyse_fields(eye.record(day), norms)  # their papers withhold no doubtful field
    cells = judged.attention, " ".join(judged.codes), judged.next_field
    return fields, (*_verdict_cells(judged.analysis), *cells)


@contextmanager
def _writer(path: Path, columns: tuple[str, ...]) -> Iterator[Any]:
    """The file takes its name only once it is complete."""
    partial = path.with_name(f".{path.name}.part")
    try:
        with partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(VISIT_COLUMNS + columns)
            yield writer
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_analysis(
    eyes: Iterable[TableEye], folder: Path, norms: Norms | None, *, every_visit: bool, methods_only: bool
) -> None:
    """Analyse the eyes and write the tables, a patient at a time, so that results never pile up in memory."""
    folder.mkdir(parents=True, exist_ok=True)
    eye_columns = METHOD_COLUMNS if methods_only else METHOD_COLUMNS + VERDICT_COLUMNS + ASSESSMENT_COLUMNS
    with (
        _writer(folder / FILES[0], FIELD_COLUMNS) as field_rows,
        _writer(folder / FILES[1], eye_columns) as eye_rows,
    ):
        for _, group in groupby(eyes, key=lambda eye: eye.patient):
            both = list(group)
            patient = None if methods_only else TablePatient(both, norms)
            for eye in both:
                who = safe_cell(eye.patient), eye.eye
                for visit in eye.visits if every_visit else eye.visits[-1:]:
                    fields, cells = _visit(eye, visit, patient, norms, every_visit)
                    eye_rows.writerow((*who, visit, *_method_cells(fields), *cells))
                field_rows.writerows(
                    (*who, field.date, *_field_cells(field, result))
                    for field, result in zip(eye.fields, fields.fields, strict=True)
                )
