"""One visual field, with the device's maps and indices beside ours."""

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from clinic.accounts.roles import CLINICIAN, SignedInRequest, allow
from clinic.charts.field_maps import probability_legend
from clinic.records.access import open_exam
from clinic.review.field_wording import INDICES, RELIABILITY, index_text, reliability_text
from clinic.review.shown_exams import CENTRAL, MAPS
from clinic.review.summary import summarise_eye


@allow(CLINICIAN)
@require_safe
def field_test(request: SignedInRequest, pk: int) -> HttpResponse:
    eye = open_exam(request, pk, "field test", kind="field").eye
    summary = summarise_eye(eye)
    order = [field.exam.pk for field in summary.fields]
    if pk not in order:
        raise Http404  # it was moved while this page loaded
    place = order.index(pk)
    field = summary.fields[place]
    indices = [
        (title, index_text(field.device, name), index_text(field.ours, name))
        for name, (title, _) in INDICES.items()
    ]
    ours = [(MAPS[name], svg) for name, svg in field.maps.items()]
    ours += [(CENTRAL, field.central_map)] if field.central_map else []
    printed = [(MAPS[name], svg) for name, svg in field.device_maps.items()]
    has_levels = "total_deviation_p" in field.maps | field.device_maps
    context = {
        "patient": eye.patient,
        "eye": eye,
        "standing": summary.standing,
        "field": field,
        "has_file": field.exam.sources.exists(),
        "indices": [row for row in indices if any(row[1:])],
        "reliability": [(title, reliability_text(field.value, name)) for name, title in RELIABILITY.items()],
        "earlier": order[place - 1] if place else None,
        "later": order[place + 1] if place + 1 < len(order) else None,
        "map_sets": [("The device's maps, as printed", printed), ("Arcuate's maps", ours)],
        "probability_legend": probability_legend() if has_levels else [],
    }
    return render(request, "review/fields/test.html", context)
