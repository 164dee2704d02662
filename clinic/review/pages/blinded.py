"""What graders see: the tests themselves, without identity, trends, verdict or any model."""

import datetime as dt

from django.http import HttpRequest
from django.template.loader import render_to_string

from clinic.records.loading import value_as
from clinic.records.models import Exam, Eye
from clinic.review.scan_rows import scan_rows
from clinic.review.shown_exams import ShownField
from ml.exams import EyeRecord, RnflScan
from ml.fields.analysis import analyse_field
from ml.oct.analysis import analyse_scans

VisitNumbers = dict[dt.date, int]  # each day's number on the grader's keyboard


def scans(request: HttpRequest, eye: Eye, exams: list[Exam], visits: VisitNumbers) -> str:
    values: dict[int | None, RnflScan] = {exam.pk: value_as(exam, RnflScan) for exam in exams}
    record = EyeRecord(scans=tuple(values.values()), baselines=tuple(b.date for b in eye.baselines.all()))
    usable = [series for series in analyse_scans(record).series if series.scans]
    shown = []
    for series in sorted(usable, key=lambda series: series.scans[0].date):
        rows = [row for row in scan_rows(series, values, {}) if not row.scan.left_out]
        shown.append((series, [(visits.get(row.scan.date), row) for row in rows]))
    return render_to_string("review/oct/blinded_scans.html", {"shown": shown}, request)


def fields(request: HttpRequest, eye: Eye, exams: list[Exam], visits: VisitNumbers) -> str:
    shown = []
    for field in map(ShownField, exams):
        field.ours = analyse_field(field.value)
        plots = {
            "Greyscale": field.greyscale,
            "Thresholds": field.thresholds,
            "Total deviation": field.maps.get("total_deviation_p"),
            "Pattern deviation": field.maps.get("pattern_deviation_p"),
        }
        shown.append((visits.get(field.exam.date), field, plots))
    return render_to_string("review/oct/blinded_fields.html", {"shown": shown}, request)


def pictures(request: HttpRequest, eye: Eye, exams: list[Exam], visits: VisitNumbers) -> str:
    return render_to_string("review/oct/blinded_pictures.html", {"exams": exams}, request)
