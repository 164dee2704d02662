"""A health check's referral: why someone who has only a scan is on the worklist."""

from ml.assessment.chart import Chart, day
from ml.assessment.results import Finding
from ml.oct.screening_eyes import screen, visits


def findings(chart: Chart) -> list[Finding]:
    """A high screening score, until the eye has a field or a diagnosis to go by."""
    days = [] if chart.fields or chart.history.diagnosis else visits(chart.exams)
    high = [found for found in screen(days) if found.band == "high" and chart.is_recent(found.date)]
    if not high:
        return []
    found = high[-1]
    text = " ".join([f"The screening score of {day(found.date)} is {found.score} of 100.", *found.cautions])
    title, action = "High screening score", "Examine the eye for glaucoma, with a field and a pressure."
    return [chart.finding("screening_high", "review", title, text, action, tests=found.keys, date=found.date)]
