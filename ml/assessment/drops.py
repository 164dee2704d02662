"""Loss that should not wait for a trend: a sudden drop in any measure, and loss near fixation."""

from ml.assessment.chart import Chart, day
from ml.assessment.results import Finding, Level
from ml.exams import years_between
from ml.verdict.results import Alert, Drop

ABRUPT_DB_A_YEAR = 7.0  # a slower fall between two fields may have been gradual, or one poor test
VAST_DB = 10.0  # urgent however long it took
NEW_DAYS = 180  # before the newest field


def _keys(*keys: int | None) -> tuple[int, ...]:
    return tuple(dict.fromkeys(key for key in keys if key is not None))


def _field_drop(chart: Chart, alert: Alert) -> Finding:
    newest, since = chart.usable[-1], alert.since or alert.date
    what = f"The {alert.sector} field" if alert.sector else "The field"
    text = f"{what} fell by {alert.drop_db:.1f} dB between {day(since)} and {day(alert.date)}"
    said = {"tests": _keys(alert.key, newest.key), "date": alert.date}
    if (newest.field.date - alert.date).days > 2 * 365:
        action = "Make sure that its cause is on record."
        return chart.finding("earlier_drop", "note", "An earlier sudden drop", f"{text}.", action, **said)
    abrupt = alert.drop_db >= ABRUPT_DB_A_YEAR * years_between(since, alert.date) or alert.drop_db >= VAST_DB
    new = (newest.field.date - alert.date).days <= NEW_DAYS
    level: Level = "urgent" if abrupt and new and not alert.sector else "review"
    confirmed = newest.field.date > alert.date
    return chart.finding(
        "sudden_drop",
        level,
        "Sudden drop in the field",
        f"{text}, and a later field confirms it." if confirmed else f"{text}.",
        f"Examine the eye for a cause{'' if confirmed else ', and repeat the field'}.",
        **said,
    )


def _near_fixation(chart: Chart, alert: Alert) -> Finding:
    has_central = any(test.central for test in chart.newest_maps)
    action = "Keep the target pressure low." if has_central else "A 10-2 field shows it better."
    said = {"tests": _keys(alert.key), "date": alert.date, "mark": ""}
    if alert.new:
        return chart.finding(
            "new_central_loss", "review", "New loss near fixation", alert.text, action, **said
        )
    return chart.finding("near_fixation", "note", "Loss near fixation", alert.text, action, **said)


def _measured_drop(chart: Chart, drop: Drop) -> Finding:
    said = {"tests": _keys(drop.key), "date": drop.date, "mark": f"{drop.series} {drop.date}"}
    if drop.unit == "µm":
        action = "Check the segmentation on the B-scan" + (
            "." if drop.confirmed else ", and repeat the scan."
        )
        return chart.finding("oct_drop", "review", "Sudden drop on OCT", drop.text, action, **said)
    vast = drop.where == "MD" and drop.expected - drop.found >= VAST_DB and not drop.confirmed
    return chart.finding(
        "unexpected_loss",
        "urgent" if vast and chart.is_recent(drop.date) else "review",
        "More loss than earlier fields showed",
        drop.text,
        "Examine the eye for a cause" + ("." if drop.confirmed else ", and repeat the field."),
        **said,
    )


def findings(chart: Chart) -> list[Finding]:
    if not chart.analysis:
        return []
    found = []
    for alert in chart.analysis.verdict.warnings:
        if alert.kind == "sudden_drop":
            found.append(_field_drop(chart, alert))
        elif alert.kind == "near_fixation" and not chart.blind:
            found.append(_near_fixation(chart, alert))
    return found + [_measured_drop(chart, drop) for drop in chart.analysis.drops]
