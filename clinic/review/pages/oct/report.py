"""The overview report's content, from the eye's stored results."""

from typing import Any

from clinic.analysis import model_reports, progression
from clinic.analysis.results import Standing
from clinic.charts.oct_trends import gcipl_figure, trend_figure
from clinic.records.loading import values_of
from clinic.records.models import Eye
from clinic.review.pages.oct.visits import visit_rows
from ml.exams import RnflScan
from ml.models.rnfl_progression import DEFAULT_DEGREES, HEATMAP_DEGREES, RnflProgression, has_full_profile
from ml.oct import macula
from ml.oct.analysis import OctSeries
from ml.oct.sectors import NAMES


def _regions(series: OctSeries) -> list[dict[str, Any]]:
    return [
        {
            "key": region,
            "name": NAMES[region],
            "trend": series.trends.get(region),
            "figure": trend_figure(series, region, legend=region == "g") if len(series.scans) > 1 else None,
        }
        for region in series.regions
    ]


def _gcipl(series: macula.GciplSeries) -> dict[str, Any]:
    listed = sorted([*((scan, "") for scan in series.scans), *series.left_out], key=lambda pair: pair[0].date)
    return {
        "series": series,
        "names": [macula.NAMES[region] for region in series.regions],
        "rows": [(scan, [scan.gcipl_um.get(r) for r in series.regions], why) for scan, why in listed],
        "rates": [series.rates.get(region) for region in series.regions],
        "figure": gcipl_figure(series) if sum("g" in scan.gcipl_um for scan in series.scans) > 1 else None,
    }


def context_for(
    eye: Eye, chosen_series: str | None = None, chosen_degrees: str | None = None
) -> dict[str, Any]:
    standing = progression.standing(eye)
    context: dict[str, Any] = {"patient": eye.patient, "eye": eye, "standing": standing}
    if standing.state != "current":
        return context
    analysis = standing.value.oct
    context["maculas"] = [_gcipl(series) for series in reversed(analysis.macula)]
    if not analysis.series:
        return context | {"standing": Standing("none")}
    values = {value.key: value for value in values_of(eye, RnflScan)}
    if any(
        scan.key not in values for series in analysis.series for scan in (*series.scans, *series.left_out)
    ):
        return context | {"standing": Standing("waiting")}  # a scan was moved while this page loaded
    numbered = {str(number): series for number, series in enumerate(analysis.series)}
    series = numbered.get(chosen_series or "") or analysis.latest or analysis.series[-1]
    degrees = next((width for width in HEATMAP_DEGREES if str(width) == chosen_degrees), DEFAULT_DEGREES)
    has_profiles = any(has_full_profile(values[scan.key]) for scan in series.scans)
    network = model_reports.report(eye, RnflProgression.name) if has_profiles else None
    rows = visit_rows(series, values, network.by_exam if network else {}, degrees)
    regions = _regions(series)
    return context | {
        "norms": analysis.norms,
        "all_series": [(number, one, one is series) for number, one in numbered.items()],
        "series": series,
        "newest": series.scans[-1] if series.scans else None,
        "overall": next((region for region in regions if region["key"] == "g"), None),
        "sectors": [region for region in regions if region["key"] != "g"],
        "cautions": list(dict.fromkeys(caution for scan in series.scans for caution in scan.cautions)),
        "rows": rows,
        "drawn": any(row.profile or row.has_bscan for row in rows),
        "network": network,
        "last_scored": next((row for row in reversed(rows) if row.score), None),
        "degrees": degrees,
        "widths": HEATMAP_DEGREES,
    }
