"""The best date for the next test."""

import datetime as dt
from functools import partial

from ml.exams import DAYS_A_YEAR, EyeRecord
from ml.fields.forecast import Forecast
from ml.verdict.results import NextTest, Verdict

BASELINE_FIELDS = 6  # three a year for two years show a loss of 2 dB a year (Chauhan et al. 2008)
SOONEST_MONTHS, USUAL_MONTHS, LATEST_MONTHS = 4, 6, 12
ADVANCED_DB = -12.0


def _months_after(since: dt.date, months: float, why: str) -> NextTest:
    return NextTest(date=since + dt.timedelta(round(months * DAYS_A_YEAR / 12)), why=why)


def next_test(record: EyeRecord, verdict: Verdict, forecast: Forecast | None) -> NextTest | None:
    """Counted from the newest field, or the newest scan of an eye without fields. None if it has nothing."""
    if verdict.newest is None:
        baseline = max(record.baselines, default=dt.date.min)
        if tried := [exam.date for exam in (*record.fields, *record.scans) if exam.date >= baseline]:
            return _months_after(max(tried), 1, "To repeat a test that could not be used.")
        return _months_after(baseline, 3, "To set new baselines.") if record.baselines else None
    since = max((e.newest for e in verdict.evidence if e.of_vision), default=verdict.newest)
    after = partial(_months_after, since)

    kinds = {alert.kind for alert in verdict.warnings if alert.date == since}
    if "sudden_drop" in kinds:
        return after(1, "To confirm the sudden drop.")
    if verdict.state == "suspect":
        return after(3, "To confirm or clear the suspected loss.")
    if verdict.state == "progressing":
        return after(SOONEST_MONTHS, "To follow the loss and the effect of treatment.")
    if verdict.oct_only:
        return after(USUAL_MONTHS, "A first field is needed: OCT alone misses some loss.")
    if verdict.visits < BASELINE_FIELDS:
        return after(SOONEST_MONTHS, "To establish the rate, which takes about six fields.")
    if forecast is None or forecast.fields < BASELINE_FIELDS or verdict.basis == "floor":
        return after(USUAL_MONTHS, "The usual interval, since no rate can be forecast.")

    # Test again before the fastest plausible rate could take more than this eye can spare.
    fragile = "near_fixation" in kinds or forecast.md_db <= ADVANCED_DB
    spare_db = 0.35 if fragile else 0.7
    latest = LATEST_MONTHS if verdict.state == "no_change" and not fragile else USUAL_MONTHS
    fastest = forecast.md_db - forecast.md_at(forecast.date + dt.timedelta(3652))[1]
    months = round(12 * spare_db / max(fastest / 10, 0.01))
    months = min(max(months, SOONEST_MONTHS), latest)
    if verdict.state != "no_change":
        return after(months, "To rule out a loss of 1 dB a year.")
    reason = (
        "advanced or central loss leaves little to spare"
        if fragile
        else "no plausible rate loses much by then"
    )
    return after(months, f"No change so far, and {reason}.")
