"""What changes while the record does not: time passes, and files wait to be filed.

Neither is stored. Each can only take reassurance away, so a stored `clear` becomes `watch` at most.
"""

import datetime as dt
from dataclasses import replace

from ml.assessment.chart import day
from ml.assessment.results import Assessment, Attention, EyeAssessment, Finding, in_order
from ml.exams import Side
from ml.prognosis import patient as prognosis

BOTH: tuple[Side, ...] = ("OD", "OS")
TOO_OLD = "The last tests are too old."


def attention_on(
    attention: Attention, lapses_on: dt.date | None, today: dt.date, files_waiting: bool = False
) -> Attention:
    """The attention that `on_day` gives, from two values that a list can keep in its rows."""
    lapsed = lapses_on is not None and today >= lapses_on
    return "watch" if attention == "clear" and (lapsed or files_waiting) else attention


def stale(eye: EyeAssessment, today: dt.date) -> list[Finding]:
    """A finding if the eye's tests are too old to say anything of that day."""
    noun, date = ("field", eye.last_field) if eye.last_field else ("test", eye.newest_test)
    if date is None or eye.stale_on is None or today < eye.stale_on:
        return []
    text = f"The last {noun} that could be used was on {day(date)}."
    return [_watch("stale", (eye.side,), f"No recent {noun}", text, "Test again.")]


def waiting_file() -> Finding:
    """The finding of a patient for whom a file, or a row of one, has not gone in."""
    text = "A file that may be this patient's is waiting or was refused, so it is in no result."
    return _watch("file_waiting", BOTH, "A file is waiting", text, "Settle it in the intake queue.")


def _watch(code: str, sides: tuple[Side, ...], title: str, text: str, action: str) -> Finding:
    return Finding(
        code=code, level="watch", sides=sides, title=title, text=text, action=action, identity=code
    )


def on_day(stored: Assessment, today: dt.date, files_waiting: bool = False) -> Assessment:
    """The assessment as it stands on that day. `files_waiting` covers refused files too."""
    found = [finding for finding in stored.findings if finding.code != "stale"]
    found += [finding for eye in stored.eyes for finding in stale(eye, max(today, stored.as_of or today))]
    recall, no_outlook = stored.recall, stored.no_outlook
    if recall and today > recall.date:
        recall = replace(recall, overdue=True)
        if today >= recall.lapses_on:
            text = f"The next visit was due on {day(recall.date)}."
            found.append(_watch("overdue", BOTH, "Overdue", text, "Recall the patient."))
    if files_waiting:
        found.append(waiting_file())
        no_outlook = no_outlook or "A file that may be this patient's is waiting."
    if any(stale(eye, today) and not eye.blind for eye in stored.eyes):
        no_outlook = no_outlook or TOO_OLD
    right, left = (
        replace(eye, attention=attention_on(eye.attention, eye.lapses_on, today, files_waiting))
        for eye in stored.eyes
    )
    return replace(
        stored,
        attention=attention_on(stored.attention, stored.lapses_on, today, files_waiting),
        findings=in_order(found),
        right=right,
        left=left,
        recall=recall,
        no_outlook=no_outlook,
        prognosis=stored.prognosis and prognosis.on_day(stored.prognosis, today),
    )
