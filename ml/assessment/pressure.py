"""Pressure: very high, above target, rising steeply, or too low. A day counts by its highest reading."""

from statistics import median

from ml.assessment.chart import Chart, day
from ml.assessment.protocol import Protocol
from ml.assessment.results import Control, Finding, Level, Pressure

OUTDATED_DAYS = 550  # before the eye's newest item; such a reading says nothing of today
RETEST_MMHG = 2  # two tonometries of one eye differ by this much
FAR_ABOVE_MMHG = 5
NORMAL_MMHG = 21
SEVERE_LOSS_MMHG = 18  # too high for an eye with severe loss, though normal
RISE_ENDS_ABOVE_MMHG = 15  # a rise that ends lower is a recovery from hypotony
SPIKE_DAYS = 120
COLLAPSED_MMHG = 2


def _outdated(chart: Chart) -> bool:
    return chart.as_of is not None and (chart.as_of - chart.pressures[-1].date).days > OUTDATED_DAYS


def _lowest(chart: Chart) -> float:
    return min(p.value for p in chart.history.pressures if p.date == chart.pressures[-1].date)


def _control(chart: Chart, protocol: Protocol) -> Control:
    mmhg, target = chart.pressures[-1].value, chart.history.target_pressure
    if target and mmhg > target:
        return "above_target"
    if mmhg >= (protocol.urgent_repeated_pressure if target else protocol.raised_pressure):
        return "high"
    if _lowest(chart) <= protocol.hypotony:
        return "low"
    return "unknown" if _outdated(chart) else "controlled"


def newest(chart: Chart, protocol: Protocol) -> Pressure | None:
    """The newest day's pressure against the target."""
    if not chart.pressures:
        return None
    reading, target = chart.pressures[-1], chart.history.target_pressure
    return Pressure(mmhg=reading.value, date=reading.date, target=target, control=_control(chart, protocol))


def _finding(chart: Chart, code: str, level: Level, title: str, text: str, action: str) -> Finding:
    reading = chart.pressures[-1]
    if level == "urgent" and _outdated(chart):
        level, action = "review", "Measure the pressure: none has been recorded since."
    mark = f"{reading.date} {reading.value:g}"
    return chart.finding(code, level, title, text, action, date=reading.date, mark=mark)


def _stated(chart: Chart) -> str:
    reading, target = chart.pressures[-1], chart.history.target_pressure
    against = f" against a target of {target:g}" if target else ""
    return f"Pressure was {reading.value:g} mmHg{against} on {day(reading.date)}"


def _very_high(chart: Chart, protocol: Protocol) -> Finding | None:
    values = [reading.value for reading in chart.pressures]
    title = f"Pressure {values[-1]:g} mmHg"
    if values[-1] < min(protocol.urgent_pressure, protocol.urgent_repeated_pressure):
        return None
    repeated = len(values) > 1 and values[-2] >= protocol.urgent_repeated_pressure
    if values[-1] < protocol.urgent_pressure and not repeated:
        action = "Repeat it within days, and review the treatment."
        return _finding(chart, "pressure_high", "review", title, f"{_stated(chart)}.", action)
    text = f"{_stated(chart)}, after {values[-2]:g} the time before." if repeated else f"{_stated(chart)}."
    action = "See the patient today: check the angle and lower the pressure."
    return _finding(chart, "pressure_very_high", "urgent", title, text, action)


def _above_limit(chart: Chart, protocol: Protocol) -> Finding | None:
    """Against the target, or against the limit of a raised pressure for an eye without one."""
    target, values = chart.history.target_pressure, [reading.value for reading in chart.pressures[-4:]]
    limit = target or protocol.raised_pressure - 1
    code, name = ("above_target", "above target") if target else ("pressure_high", "raised")
    over = [value > target if target else value >= protocol.raised_pressure for value in values]
    often = f"{name} at {sum(over)} of the last {len(over)} visits"
    review = "Check adherence, and review the treatment." if target else "Set a target, and review treatment."
    title = f"Pressure {name}"
    if not over[-1]:
        if sum(over) < 2:
            return None
        text = f"{_stated(chart)}, but {often}."
        return _finding(chart, code, "watch", f"Pressure often {name}", text, "Confirm that it stays down.")
    if any(over[-3:-1]):
        return _finding(chart, code, "review", title, f"{_stated(chart)}, and {often}.", review)
    if values[-1] - limit >= FAR_ABOVE_MMHG:
        return _finding(chart, code, "review", title, f"{_stated(chart)}.", review)
    within_noise = bool(target) and len(values) > 1 and values[-1] - limit <= RETEST_MMHG
    level: Level = "note" if within_noise else "watch"
    return _finding(chart, code, level, f"{title} once", f"{_stated(chart)}.", "Measure it again.")


def _steep_rise(chart: Chart, protocol: Protocol) -> Finding | None:
    *earlier, now = chart.pressures
    if not earlier or now.value <= RISE_ENDS_ABOVE_MMHG:
        return None
    # Measuring a risen pressure again and again must not make it the usual one.
    settled = [reading for reading in earlier if (now.date - reading.date).days > SPIKE_DAYS] or earlier
    usual = min(median(reading.value for reading in readings[-3:]) for readings in (earlier, settled))
    if now.value - usual < protocol.steep_rise:
        return None
    text = f"Pressure rose from about {usual:.0f} to {now.value:g} mmHg on {day(now.date)}."
    action = "Ask about missed drops and steroids, and check the angle and any bleb."
    return _finding(chart, "pressure_rise", "review", "Steep rise in pressure", text, action)


def _hypotony(chart: Chart, protocol: Protocol) -> Finding | None:
    if (lowest := _lowest(chart)) > protocol.hypotony:
        return None
    text = f"Pressure was only {lowest:g} mmHg on {day(chart.pressures[-1].date)}."
    action = "Look for a leak, a shallow chamber, choroidal effusion and macular folds."
    level: Level = "urgent" if lowest <= COLLAPSED_MMHG else "review"
    return _finding(chart, "hypotony", level, "Hypotony", text, action)


def _unsettled(chart: Chart, protocol: Protocol) -> Finding | None:
    """Why a newest reading within its limit still does not reassure."""
    now = chart.pressures[-1]
    lately = [reading for reading in chart.pressures if (now.date - reading.date).days <= SPIKE_DAYS]
    if (peak := max(lately, key=lambda reading: reading.value)).value >= protocol.urgent_repeated_pressure:
        text = f"{_stated(chart)}, after {peak.value:g} on {day(peak.date)}."
        return _finding(chart, "pressure_spike", "watch", "Recent spike", text, "Confirm that it stays down.")
    if (trough := min(lately, key=lambda reading: reading.value)).value <= protocol.hypotony < now.value:
        text = f"{_stated(chart)}, after {trough.value:g} on {day(trough.date)}."
        return _finding(
            chart, "recent_hypotony", "watch", "Recent hypotony", text, "Confirm that it stays up."
        )
    safe_mmhg = SEVERE_LOSS_MMHG if chart.stage == "severe" else NORMAL_MMHG
    if not chart.history.target_pressure and now.value > safe_mmhg and chart.diagnosis == "glaucoma":
        text = f"{_stated(chart)}, and no target is set."
        return _finding(chart, "no_target", "watch", "No target pressure", text, "Set a target.")
    if _outdated(chart):
        text = f"No pressure has been recorded since {day(now.date)}."
        return _finding(chart, "old_pressure", "watch", "No recent pressure", text, "Record the pressure.")
    return None


def findings(chart: Chart, protocol: Protocol) -> list[Finding]:
    if not chart.pressures:
        return []
    height = _very_high(chart, protocol) or _above_limit(chart, protocol)
    if height is None or height.level == "note":
        height = _unsettled(chart, protocol) or height
    rise = None if height and height.code == "pressure_very_high" else _steep_rise(chart, protocol)
    return [finding for finding in (height, rise, _hypotony(chart, protocol)) if finding]
