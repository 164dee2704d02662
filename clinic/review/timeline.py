"""What the overview's timeline shows of each eye."""

from collections.abc import Iterator, Sequence

from django.utils.safestring import SafeString

from clinic.accounts.models import Clinic
from clinic.charts.markup import NOTHING
from clinic.charts.timeline import PANELS, Event, Panel, Point, Timeline, timeline_svgs
from clinic.records import clinical
from clinic.review.summary import EyeSummary

HEADING_HEIGHT = 42  # of the years and the title above a panel
EXAMINED = ("cup_ratio", "disc_haemorrhage", "lens_status")


def _panels(summary: EyeSummary) -> dict[str, Panel]:
    stale = summary.standing.state in ("waiting", "failed")
    panels = {name: Panel(nothing="No current result" if stale else Panel.nothing) for name in PANELS}
    panels["Pressure"] = Panel(
        [Point(reading.date, reading.value, "") for reading in summary.pressures],
        [[(reading.date, reading.value) for reading in summary.pressures]],
        summary.eye.target_pressure,
    )
    if not (analysis := summary.analysis):
        return panels
    trended: dict[int | None, tuple[float, bool]] = {}
    labels: dict[int | None, str] = {}
    for series in analysis.fields.series:
        labels |= dict.fromkeys((*series.keys, *series.indices_only), series.kind.label)
        if trend := series.md_trend:
            trended |= dict(zip(trend.keys, zip(trend.values, trend.by_device, strict=True), strict=True))
            if len(set(trend.by_device)) == 1:
                panels[trend.label].lines.append([(trend.dates[i], trend.fitted[i]) for i in (0, -1)])
    for test in summary.fields:
        if not test.ours:
            continue
        name, value, by_device = "MD", test.ours.md, False
        if value is None and test.ours.mean_sensitivity_db is not None:
            name, value = "Mean sensitivity", test.ours.mean_sensitivity_db
        elif value is None and test.value.scale == "humphrey":
            value, by_device = test.device.md, True
        value, by_device = trended.get(test.exam.pk, (value, by_device))
        if value is not None:
            note = test.left_out or (test.source if by_device else "Arcuate")
            label = labels.get(test.exam.pk, test.exam.label)
            panels[name].points.append(
                Point(test.exam.date, value, label, test.url, note, bool(test.left_out))
            )
    urls: dict[int | None, str] = {test.exam.pk: test.url for test in summary.scans}
    for scans in analysis.oct.series:
        for scan in (scan for scan in (*scans.scans, *scans.left_out) if "g" in scan.means_um):
            note = scan.left_out or ("Arcuate's" if "g" in scan.ours else "the device's")
            panels["RNFL"].points.append(
                Point(
                    scan.date,
                    scan.means_um["g"],
                    scans.label,
                    urls.get(scan.key, ""),
                    note,
                    bool(scan.left_out),
                )
            )
        if line := scans.trends.get("g"):
            fitted = line.intercept_um + line.um_a_year * scans.years
            panels["RNFL"].lines.append([(scans.scans[i].date, fitted[i]) for i in (0, -1)])
    return panels


def _examinations(summary: EyeSummary) -> Iterator[Event]:
    """Each disc haemorrhage, and the cup ratio and the lens whenever they differ from the time before."""
    before: dict[str, float] = {}
    for one in (one for one in summary.measurements if one.kind in EXAMINED):
        if one.kind == "disc_haemorrhage":
            if one.value:
                yield Event(one.date, "haemorrhage", "Disc haemorrhage")
        elif before.get(one.kind) != one.value:
            words = clinical.shown(one)
            yield Event(
                one.date, "examination", f"Cup {words}" if one.kind == "cup_ratio" else words.capitalize()
            )
        before[one.kind] = one.value


def _timeline(summary: EyeSummary) -> Timeline:
    events = [Event(t.date, t.kind, t.name, t.stopped) for t in summary.treatments]
    events += [Event(baseline.date, "baseline", "New baseline") for baseline in summary.baselines]
    events += _examinations(summary)
    periods = [list(period.rates.values()) for period in summary.periods]
    return Timeline(str(summary.eye), _panels(summary), events, periods)


def timelines(eyes: Sequence[EyeSummary], clinic: Clinic) -> list[SafeString]:
    """One self-contained SVG an eye; empty for an eye with nothing to draw."""
    return timeline_svgs([_timeline(summary) for summary in eyes], clinic)


def leading_trend(summary: EyeSummary, clinic: Clinic, height: int) -> SafeString:
    """For an eye without an outlook, the course of the series in use, or else of the rate's or the RNFL."""
    if not (analysis := summary.analysis):
        return NOTHING
    panels = _panels(summary)
    rate = analysis.verdict.rate
    followed = [
        name
        for series in filter(None, (analysis.series_in_use, rate and rate.series))
        for name, panel in panels.items()
        if any(point.series == series for point in panel.points)
    ]
    name = next((name for name in (*followed, "RNFL") if len(panels[name].points) > 1), None)
    if name is None:
        return NOTHING
    alone = Timeline(f"{summary.eye}, {name},", {name: panels[name]}, [], [])
    return timeline_svgs([alone], clinic, height=height - HEADING_HEIGHT)[0]
