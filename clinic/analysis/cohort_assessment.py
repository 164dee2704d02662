"""One patient of an exam table, assessed as of any day without the database."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clinic.analysis.cohort_table import TableEye, until
from ml.assessment import today
from ml.assessment.chart import RECENT_DAYS
from ml.assessment.patient import assess, keyed_and_flagged
from ml.assessment.record import EyeHistory, Measured, PatientRecord
from ml.assessment.results import Attention, attention_of, in_order
from ml.exams import Side
from ml.fields.norms import Norms
from ml.verdict.analysis import EyeAnalysis, analyse_eye


@dataclass(frozen=True)
class Judged:
    """One eye on one day."""

    analysis: EyeAnalysis
    attention: Attention
    codes: list[str]
    next_field: dt.date | None


class TablePatient:
    """Each eye is analysed once for each set of its exams, however often the other eye is seen."""

    def __init__(self, eyes: Sequence[TableEye], norms: Norms | None) -> None:
        self.norms, self.notes = norms, {eye.eye: eye.notes for eye in eyes}
        self.skipped, self.last_visits = eyes[0].skipped, {eye.eye: eye.visits[-1] for eye in eyes}
        own = {eye.eye: eye.history() for eye in eyes}
        self.whole = keyed_and_flagged(
            PatientRecord(
                right=own.get("OD", EyeHistory(side="OD")), left=own.get("OS", EyeHistory(side="OS"))
            )
        )
        self.analyses: dict[tuple[object, ...], EyeAnalysis] = {}

    def _history(self, whole: EyeHistory, day: dt.date) -> EyeHistory:
        notes = [note for note in self.notes.get(whole.side, ()) if note.date <= day]
        details = {name: value for note in notes for name, value in note.details.items()}

        def measured(kind: str) -> tuple[Measured, ...]:
            return tuple(Measured(n.date, n.measurements[kind]) for n in notes if kind in n.measurements)

        history = replace(
            until(whole, day),
            pressures=measured("pressure"),
            acuities=measured("acuity"),
            cup_ratios=measured("cup_ratio"),
            haemorrhages=measured("disc_haemorrhage"),
            lenses=measured("lens_status"),
            target_pressure=float(details.get("target_pressure", 0)) or None,
            diagnosis=str(details.get("diagnosis", "")),
            other_disease=str(details.get("other_disease", "")),
        )
        state = whole.side, len(history.exams), history.other_disease, history.baselines, history.treatments
        if state not in self.analyses:
            self.analyses[state] = analyse_eye(history.record, self.norms)
        return replace(history, analysis=self.analyses[state])

    def _lacks_a_row(self, side: Side, day: dt.date, until: dt.date) -> bool:
        """Whether a recent row was skipped. One without a date may be the newest."""
        dates = [date or self.last_visits[side] for date in self.skipped]
        return any(date <= until and (day - date).days <= RECENT_DAYS for date in dates)

    def judged(self, side: Side, day: dt.date, *, fellow_until: dt.date) -> Judged:
        """The eye as it stood on that day, beside the other eye as it stood on `fellow_until`."""
        right, left = (
            self._history(eye, day if eye.side == side else fellow_until) for eye in self.whole.eyes
        )
        assessment = assess(PatientRecord(right=right, left=left), with_prognosis=False)
        eye, analysis = assessment.eye(side), (right if side == "OD" else left).analysis
        assert analysis is not None
        # A later visit of the other eye does not make this row's tests old.
        found = [finding for finding in assessment.findings_of(side) if finding.code != "stale"]
        found += today.stale(eye, day)
        if self._lacks_a_row(side, day, fellow_until):
            found.append(today.waiting_file())
        codes = list(dict.fromkeys(finding.code for finding in in_order(found)))
        return Judged(analysis, attention_of(found), codes, eye.next_field)
