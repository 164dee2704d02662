"""The two fields side by side: loss that points to the chiasm or the brain, and loss that they share."""

from dataclasses import dataclass

import numpy as np

from ml.assessment.chart import Chart, Test
from ml.assessment.results import Finding, Level
from ml.assessment.sight import POOR_LOGMAR
from ml.fields.midline import Step, part_named, steps_in

NEUROLOGICAL = ("homonymous", "bitemporal")
SAME_VISIT_DAYS = 90
DEEP_DB, SAME_PLACE_DEGREES, SHARED_POINTS = -10.0, 3.5, 3


@dataclass(frozen=True)
class Shown:
    test: Test
    step: Step


def _steps_of(chart: Chart) -> list[Shown]:
    """However old: a hemianopia does not go away because nobody has tested since."""
    return [
        Shown(test, step)
        for test in chart.newest_maps
        if test.result.xy is not None and (deviation := test.deviation_db) is not None
        for step in steps_in(test.result.xy, deviation, test.field.scale)
    ]


def _shared_halves(right: Step, left: Step) -> frozenset[str]:
    """Where the two steps bear each other out. The plainer one is, the less is asked of the other."""
    if right.side == left.side == "nasal":
        return frozenset()  # glaucoma's own pattern
    shared = (right.halves | right.patch_halves) & (left.halves | left.patch_halves)
    shared |= (right.clear_halves & left.leaning_halves) | (left.clear_halves & right.leaning_halves)
    if not shared and right.clear_halves and left.clear_halves:
        return right.clear_halves | left.clear_halves  # glaucoma can hide the other half in each
    return shared


def _level(chart: Chart, identity: str, *shown: Shown) -> Level:
    """A defect that was signed off, and is the same on a later field, is known."""
    newest = max(one.test.field.date for one in shown)
    known = any(signed.saw(identity) and signed.date < newest for signed in chart.sign_offs)
    return "review" if known else "urgent"


def _of_both(chart: Chart, right: Shown, left: Shown) -> Finding:
    halves = _shared_halves(right.step, left.step)
    if right.step.side == left.step.side:
        code, part, place = "bitemporal", part_named(halves, "temporal"), "at the chiasm"
    else:
        lost_side = "right" if right.step.side == "temporal" else "left"
        code, part, place = "homonymous", part_named(halves, lost_side), "behind the chiasm"
    identity = f"{code} {part}"
    return Finding(
        code=code,
        level=_level(chart, identity, right, left),
        sides=("OD", "OS"),
        title=f"{code.capitalize()} loss",
        text=f"{code.capitalize()} loss in the {part} of both fields respects the vertical midline, "
        f"which points to a lesion {place}.",
        action="Arrange neurological assessment with imaging, today if the loss is new.",
        tests=(right.test.key, left.test.key),
        date=max(right.test.field.date, left.test.field.date),
        identity=identity,
    )


def _of_one(chart: Chart, fellow: Chart, shown: Shown) -> Finding:
    step, date = shown.step, shown.test.field.date
    part = part_named(step.clear_halves, step.side)
    identity = f"vertical_midline {chart.side} {part}"
    # Only a seeing fellow eye that was tested as lately can show that the loss is one eye's alone.
    compared = not fellow.blind and any(
        (date - test.field.date).days <= SAME_VISIT_DAYS for test in fellow.newest_maps
    )
    whole_half, temporal = len(step.clear_halves) == 2, step.side == "temporal"
    grave = (whole_half and temporal) if compared else (whole_half or temporal)
    return Finding(
        code="vertical_midline",
        level=_level(chart, identity, shown) if grave else "review",
        sides=(chart.side,),
        title="Loss respects the vertical midline",
        text=f"Loss in the {part} respects the vertical midline, which may be neurological.",
        action="Compare it with the disc, and arrange neurological assessment if they do not match."
        if compared
        else "Test the other eye if it sees, and consider neurological assessment.",
        tests=(shown.test.key,),
        date=date,
        identity=identity,
    )


def findings(right: Chart, left: Chart) -> list[Finding]:
    """One finding for both eyes where their steps agree; otherwise one for each eye with a clear step."""
    rights, lefts = _steps_of(right), _steps_of(left)
    if pairs := [(one, other) for one in rights for other in lefts if _shared_halves(one.step, other.step)]:
        widest = max(pairs, key=lambda pair: len(_shared_halves(pair[0].step, pair[1].step)))
        return [_of_both(right, *widest)]
    found = []
    for chart, fellow, own in ((right, left, rights), (left, right, lefts)):
        if clear := [shown for shown in own if shown.step.clear_halves]:
            found.append(_of_one(chart, fellow, max(clear, key=lambda shown: len(shown.step.clear_halves))))
    return found


def _deep_loss(chart: Chart) -> np.ndarray | None:
    """The places of deep loss in the newest wide field, as x + iy in the patient's view.

    None where that field does not show what the eye now sees.
    """
    test = next((t for t in chart.newest_maps if not t.central and not t.result.left_out), None)
    if chart.blind or test is None or test.result.xy is None or (deviation := test.deviation_db) is None:
        return None
    overtaken = any(not t.field.excluded and t.field.date > test.field.date for t in chart.fields)
    if overtaken or (chart.acuities and chart.acuities[-1].value >= POOR_LOGMAR):
        return None
    return test.result.xy[deviation <= DEEP_DB] @ (-1 if chart.side == "OS" else 1, 1j)


def one_fills_in(right: Chart, left: Chart) -> bool:
    """Whether both eyes see, and nearly all that one misses is seen by the other."""
    one, other = _deep_loss(right), _deep_loss(left)
    if one is None or other is None:
        return False
    shared = (np.abs(one[:, None] - other) <= SAME_PLACE_DEGREES).any(axis=1)
    return int(shared.sum()) < SHARED_POINTS
