from functools import partial

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from clinic.accounts import audit
from clinic.accounts.roles import CLINICIAN, allow
from clinic.analysis import progression
from clinic.records.access import open_exam, open_eye
from ml import codec


@allow(CLINICIAN)
@require_safe
def report(request: HttpRequest, pk: int) -> HttpResponse:
    from clinic.review.pages.fields.opinions import opinions_of
    from clinic.review.pages.fields.report import group_context
    from clinic.review.pages.fields.visits import groups_of

    eye = open_eye(request, pk, "field report")
    standing = progression.standing(eye)
    analysis = standing.value
    groups = groups_of(eye, analysis and analysis.fields)
    context = {
        "patient": eye.patient,
        "eye": eye,
        "standing": standing,
        "analysis": analysis,
        "groups": groups,
    }
    if groups:
        # A series is named by any of its tests, so that a link survives new uploads.
        wanted = request.GET.get("test")
        group = next((g for g in groups if any(str(v.exam.pk) == wanted for v in g.visits)), groups[0])
        context |= group_context(eye, group, analysis)
        if group.series and group.series.vote and group.series.current:
            context["opinions"] = opinions_of(eye)
    return render(request, "review/fields/report.html", context)


@allow(CLINICIAN)
@require_safe
def test(request: HttpRequest, pk: int) -> HttpResponse:
    from clinic.charts.field_maps import probability_legend
    from clinic.review.field_wording import INDICES, RELIABILITY, index_text, reliability_text
    from clinic.review.pages.fields.visits import MAPS, visits_of

    exam = open_exam(request, pk, "field test", kind="field")
    eye, standing = exam.eye, progression.standing(exam.eye)
    [visit] = visits_of(eye, standing.value and standing.value.fields, only=exam)
    order = list(eye.exams.filter(kind="field").values_list("pk", flat=True))
    place = order.index(pk)
    sources = {"The device's maps, as printed": visit.device_plots, "Arcuate's maps": visit.plots}
    indices = [
        (title, index_text(visit.device, name), index_text(visit.ours, name))
        for name, (title, _) in INDICES.items()
    ]
    context = {
        "patient": eye.patient,
        "eye": eye,
        "standing": standing,
        "visit": visit,
        "indices": [row for row in indices if any(row[1:])],
        "reliability": [(title, reliability_text(visit.test, name)) for name, title in RELIABILITY.items()],
        "earlier": order[place - 1] if place else None,
        "later": order[place + 1] if place + 1 < len(order) else None,
        "map_sets": [
            (source, [(title, plots[name]) for name, title in MAPS.items() if name in plots])
            for source, plots in sources.items()
        ],
        "probability_legend": any("total_deviation_p" in plots for plots in sources.values())
        and probability_legend(),
    }
    return render(request, "review/fields/test.html", context)


@allow(CLINICIAN)
@require_safe
def cohort(request: HttpRequest) -> HttpResponse:
    from clinic.charts import cohort as figures
    from clinic.review.cohort_summary import standing
    from clinic.review.summary import link
    from ml.fields.cohort import Cohort

    audit.record(request.user, "saw", "cohort")
    summary, job = standing()
    context: dict[str, object] = {"summary": summary, "job": job}
    if summary:
        value = codec.decode(summary.payload, Cohort)
        context |= {
            "cohort": value,
            "voted": sum(value.by_count),
            "age": figures.histogram(value.age, "Age (years)"),
            "md": figures.histogram(value.md, "MD (dB)"),
            "minutes": figures.histogram(value.minutes, "Minutes"),
            "duration_by_age": figures.duration_by_age(value),
            "correlations": figures.correlations(value),
        }
        if sum(value.by_count):
            ordered = summary.dots.order_by("x").values_list("eye", "x", "y")
            dots = {vote: list(ordered.filter(vote=vote)) for vote in figures.VOTES}
            context |= {
                "agreeing": figures.methods_agreeing(value),
                "agreement": figures.agreement_rows(value),
                "components": figures.components(value, dots, partial(link, "review:field_report")),
            }
    return render(request, "review/fields/cohort.html", context)
