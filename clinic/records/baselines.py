"""New baselines, and the decision about them that each operation calls for."""

import datetime as dt

from clinic.accounts.models import User
from clinic.records.editing import Conflict, editing
from clinic.records.models import Baseline, Eye, Treatment

OPERATION = Treatment.Kind.OPERATION


def start(eye: Eye, date: dt.date, reason: str, actor: User | None) -> None:
    """Start a new baseline.

    Tests from this day on form a new period, which settles every operation up to it.
    """
    with editing(eye, actor, "baseline set") as eye:
        if other := eye.baselines.filter(date=date).first():
            raise Conflict(f"A baseline already starts on that day ({other.reason}).")
        eye.baselines.create(date=date, reason=reason)
        eye.treatments.filter(kind=OPERATION, date__lte=date).update(reviewed=True)


def remove(baseline: Baseline, actor: User | None) -> None:
    """Remove a baseline.

    Joins two periods, so the operations that the series now crosses need a decision again.
    """
    with editing(baseline.eye, actor, "baseline removed") as eye:
        if not eye.baselines.filter(pk=baseline.pk).delete()[0]:
            raise Conflict("Someone else has removed this baseline meanwhile.")
        crossed = eye.treatments.filter(kind=OPERATION, date__lte=baseline.date)
        if newest := eye.baselines.last():
            crossed = crossed.filter(date__gt=newest.date)
        crossed.update(reviewed=False)


def keep(operation: Treatment, actor: User | None) -> None:
    """Decide that tests from before and after this operation can be compared."""
    with editing(operation.eye, actor, "baselines kept", treatment=operation.pk) as eye:
        if not eye.treatments.filter(pk=operation.pk, reviewed=False).update(reviewed=True):
            raise Conflict("Someone else has decided on this operation meanwhile.")
