"""What a clinician recorded of the optic disc: a haemorrhage, and the vertical cup ratio."""

import datetime as dt

from ml.assessment.chart import Chart, day, one_a_day
from ml.assessment.results import Finding
from ml.examination import word

FRESH_DAYS = 183
CUP_GROWTH = 0.2  # two observers often differ by 0.1
CUP_LOOK_BACK_DAYS = 1826


def _haemorrhage(chart: Chart) -> Finding | None:
    """One fades within months but its warning does not, so a later "absent" does not end the finding."""
    if not (chart.haemorrhages and chart.as_of and chart.is_recent(chart.haemorrhages[-1].date)):
        return None
    newest = chart.haemorrhages[-1]
    place = word("disc_haemorrhage", newest.value)
    where = "" if place == "present" else f" at the {place} rim"
    fresh = (chart.as_of - newest.date).days <= FRESH_DAYS
    return chart.finding(
        "disc_haemorrhage",
        "review" if fresh else "watch",
        "Disc haemorrhage" if fresh else "Earlier disc haemorrhage",
        f"A haemorrhage was seen{where} on {day(newest.date)}, and loss often follows one.",
        "Review the target pressure, and test sooner." if fresh else "Watch that part of the field.",
        date=newest.date,
    )


def _larger_cup(chart: Chart) -> Finding | None:
    """Against the first reading of the last five years and of the baseline period, so that creep shows."""
    cups = one_a_day(chart.history.cup_ratios, max)
    if not (cups and chart.is_recent((now := cups[-1]).date)):
        return None
    since = max((now.date - dt.timedelta(CUP_LOOK_BACK_DAYS), *chart.history.baselines))
    first = next((cup for cup in cups if cup.date >= since), now)
    if round(now.value - first.value, 2) < CUP_GROWTH:
        return None
    text = (
        f"The cup ratio grew from {first.value:g} on {day(first.date)} to {now.value:g} on {day(now.date)}."
    )
    action = "Compare the disc's photographs or scans."
    return chart.finding("larger_cup", "review", "Larger cup", text, action, date=now.date, mark=now.value)


def findings(chart: Chart) -> list[Finding]:
    return [finding for finding in (_haemorrhage(chart), _larger_cup(chart)) if finding]
