"""One event can trip several rules. It is said once, by the finding that names it best."""

from collections.abc import Sequence
from dataclasses import replace

from ml.assessment.both_eyes import NEUROLOGICAL
from ml.assessment.record import SignOff
from ml.assessment.results import GRAVITY, Finding

FIELD_DROPS = ("sudden_drop", "unexpected_loss")
# A finding with one of these codes restates any of those others that rests on the same test.
RESTATES = {
    "possibly_worsening": (*FIELD_DROPS, "field_fall", "oct_drop"),
    "worse_points": (*FIELD_DROPS, "new_scotoma", "field_fall"),
    "lower_field": (*FIELD_DROPS, "field_fall"),
    "field_fall": (*FIELD_DROPS, "new_scotoma"),
    "new_scotoma": (*FIELD_DROPS, "new_central_loss", "progressing"),
    "unexpected_loss": ("sudden_drop",),
    "doubtful_test": (
        *FIELD_DROPS,
        "other_eye",
        "supranormal",
        "cloverleaf",
        "rim_artefact",
        "unusable_test",
    ),
}
PART_OF_A_HEMIANOPIA = (*FIELD_DROPS, "field_fall", "new_scotoma", "new_central_loss", "near_fixation")

# Each of these asks for more tests, which an eye that is blind cannot give.
NEEDLESS_IF_BLIND = ("at_floor", "no_tests", "no_field", "too_early")


def _restates(finding: Finding, other: Finding) -> bool:
    if other.code == "blind" and other.sides == finding.sides:
        return finding.code in NEEDLESS_IF_BLIND
    return (
        other.code in RESTATES.get(finding.code, ())
        and other.sides == finding.sides
        and GRAVITY[other.level] >= GRAVITY[finding.level]
        and other.tests[0] in finding.tests
    )


def _into_neurological(found: Sequence[Finding], lead: Finding, sign_off: SignOff | None) -> list[Finding]:
    """Once the defect is known, only what was signed off with it is still part of it."""
    signed = (
        {key for decision in sign_off.decisions.values() for key in decision.exams} if sign_off else set()
    )
    parts = [
        finding
        for finding in found
        if finding.code in PART_OF_A_HEMIANOPIA and (lead.level == "urgent" or finding.tests[0] in signed)
    ]
    # The verdict takes a new hemianopia for glaucoma, and would advise a lower pressure.
    dropped = {part.sides for part in parts if part.code in FIELD_DROPS and lead.level == "urgent"}
    parts += [f for f in found if f.code in ("progressing", "possibly_worsening") and f.sides in dropped]
    rest = [finding for finding in found if finding is not lead and finding not in parts]
    if drops := [part for part in parts if part.code in FIELD_DROPS and part.date]:
        began = min(drop.date for drop in drops if drop.date)
        text = f"{lead.text.rstrip('.')}, and came with a sudden drop on {began:%d %b %Y}."
        lead = replace(lead, text=text)
    tests = dict.fromkeys((*lead.tests, *(key for part in parts for key in part.tests)))
    return [replace(lead, tests=tuple(tests)), *rest]


def folded(found: Sequence[Finding], sign_off: SignOff | None) -> list[Finding]:
    """The findings less those that only restate another."""
    kept = [finding for finding in found if not any(_restates(finding, other) for other in found)]
    lead = next((finding for finding in kept if finding.code in NEUROLOGICAL), None)
    return _into_neurological(kept, lead, sign_off) if lead else kept
