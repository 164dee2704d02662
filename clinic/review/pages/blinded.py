"""What graders see: the tests themselves, without identity, trends, verdict or any model."""

import datetime as dt

from django.http import HttpRequest
from django.template.loader import render_to_string

from clinic.charts import field_maps
from clinic.records.loading import value_of
from clinic.records.models import Exam, Eye
from clinic.review.pages.oct.visits import visit_rows
from ml.exams import EyeRecord
from ml.fields.analysis import analyse_field
from ml.oct.analysis import analyse_scans

Visits = dict[dt.date, int]  # each day's number on the grader's keyboard


def scans(request: HttpRequest, eye: Eye, exams: list[Exam], visits: Visits) -> str:
    values = {exam.pk: value_of(exam) for exam in exams}
    record = EyeRecord(scans=tuple(values.values()), baselines=tuple(b.date for b in eye.baselines.all()))
    shown = [
        (
            series,
            [
                (visits.get(row.scan.date), row)
                for row in visit_rows(series, values, {})
                if not row.scan.left_out
            ],
        )
        for series in sorted(
            (s for s in analyse_scans(record).series if s.scans), key=lambda s: s.scans[0].date
        )
    ]
    return render_to_string("review/oct/blinded_scans.html", {"shown": shown}, request)


def fields(request: HttpRequest, eye: Eye, exams: list[Exam], visits: Visits) -> str:
    rows = []
    for field in map(value_of, exams):
        result, maps = analyse_field(field), {}
        if field.db.size:
            maps["Greyscale"] = field_maps.greyscale_svg(field.xy, field.db, field.eye)
            maps["Thresholds"] = field_maps.thresholds_svg(field.xy, field.db, field.eye)
        pattern = result.pattern_deviation_p if result.pattern_valid else None
        for title, p in (("Total deviation", result.total_deviation_p), ("Pattern deviation", pattern)):
            if p is not None and result.xy is not None:
                maps[title] = field_maps.probability_svg(result.xy, p, field.eye, title)
        rows.append({"visit": visits.get(field.date), "field": field, "result": result, "maps": maps})
    return render_to_string("review/oct/blinded_fields.html", {"rows": rows}, request)


def pictures(request: HttpRequest, eye: Eye, exams: list[Exam], visits: Visits) -> str:
    shown = [
        (
            exam,
            exam.label.replace("_", " ")
            .replace("rnfl", "RNFL")
            .replace("gcipl", "GCIPL")
            .replace("bmo", "BMO"),
        )
        for exam in exams
    ]
    return render_to_string("review/oct/blinded_pictures.html", {"shown": shown}, request)
