"""The order of the worklist: a judgement of the threat to the sight of both eyes, not a fitted model."""

from collections.abc import Collection, Sequence

from clinic.records.tags import number, signed
from clinic.review.models import EyeRow
from ml.verdict.results import STATE_LABELS

BLIND_DB = -30.0
UNMEASURED_DB = -6.0  # for an eye that has tests but no MD
TYPICAL_DB_A_YEAR, TYPICAL_SPREAD = -0.1, 0.5  # what an uncertain rate is drawn towards
SLOWEST_PROGRESSION = -0.3  # local or structural loss can leave the MD flat
DB_A_MICRON = 0.3
BETTER_EYE_SHARE = 0.7
ADVANCED_DB = -12.0

STATE_POINTS = {"progressing": 30, "suspect": 12, "too_early": 2, "no_change": 0, "": 12}
# Gravest first. The first two may be a stroke or a detachment, and outrank any rate.
ALERT_POINTS = {"vertical_midline": 400, "sudden_drop": 300, "earlier_drop": 8, "near_fixation": 6, "": 0}
SEEN_ALERT_POINTS = 20
ALERT_WORDS = {
    "vertical_midline": "loss respects the vertical midline",
    "sudden_drop": "sudden drop",
    "earlier_drop": "a sudden drop years before",
}
EYES = {"OD": "Right eye", "OS": "Left eye"}


def graver(row: EyeRow) -> bool:
    """The verdict is now worse than both the one signed off and the clinician's own."""
    seen = max(STATE_POINTS[state] if state else 0 for state in (row.signed, row.judged))
    return row.state in ("progressing", "suspect") and STATE_POINTS[row.state] > seen


def leading_alert(warnings: dict[str, str], seen: Collection[str]) -> tuple[str, bool]:
    """The kind that earns most points, and whether it was signed off. An old one must not hide a new one."""
    found = [(kind, warnings[kind] in seen) for kind in ALERT_POINTS if kind in warnings]
    return max(found, key=lambda alert: _alert_points(*alert), default=("", False))


def _alert_points(kind: str, seen: bool) -> int:
    return min(ALERT_POINTS[kind], SEEN_ALERT_POINTS) if seen else ALERT_POINTS[kind]


def urgent(row: EyeRow) -> bool:
    """It has a grave warning that no clinician has signed off."""
    return _alert_points(row.alert, row.alert_seen) > SEEN_ALERT_POINTS


def reopened(row: EyeRow) -> bool:
    return not row.covered or graver(row) or urgent(row)


def overruled(row: EyeRow) -> bool:
    """The clinician's own verdict stands until the eye is reopened; a graver one, until the next sign-off."""
    if row.judged in ("", row.signed, row.state):
        return False
    return not reopened(row) or STATE_POINTS[row.judged] > STATE_POINTS[row.state]


def _state(row: EyeRow) -> str:
    if overruled(row):
        return row.judged
    surely_falling = row.rate is not None and row.rate + (row.rate_margin or 0) < 0
    if row.rate_is_earlier and surely_falling and _db_a_year(row) < SLOWEST_PROGRESSION:
        return "progressing"
    return row.state


def _db_a_year(row: EyeRow) -> float:
    if row.rate is None or row.rate_margin is None:
        return TYPICAL_DB_A_YEAR
    scale = 1 if row.rate_unit == "dB" else DB_A_MICRON
    trust = TYPICAL_SPREAD**2 / (TYPICAL_SPREAD**2 + (scale * row.rate_margin / 2) ** 2)
    return min(0, trust * scale * row.rate + (1 - trust) * TYPICAL_DB_A_YEAR)


def _loss(row: EyeRow, years: float) -> float:
    """From 0 to 1, after so many years. An eye that nobody tests is not counted on for sight."""
    if not row.analysable:
        return 1
    rate = _db_a_year(row)
    if _state(row) == "progressing":
        rate = min(rate, SLOWEST_PROGRESSION)
    md = UNMEASURED_DB if row.md_db is None else min(row.md_db, 0)
    return min(1, (md + rate * years) / BLIND_DB)


def _disability(eyes: Sequence[EyeRow], years: float) -> float:
    losses = [_loss(row, years) for row in eyes]
    return BETTER_EYE_SHARE * min(losses) + (1 - BETTER_EYE_SHARE) * max(losses)


def _points(row: EyeRow) -> float:
    return STATE_POINTS[_state(row)] + _alert_points(row.alert, row.alert_seen) if row.analysable else 0


def risk(eyes: Sequence[EyeRow]) -> float:
    """Sight that both eyes stand to lose, plus what is lost already and what is flagged."""
    if not any(row.analysable for row in eyes):
        return 0
    age = max((row.age for row in eyes if row.age is not None), default=70)
    now, later = _disability(eyes, 0), _disability(eyes, min(25, max(5, 90 - age)))
    lesser, greater = sorted(map(_points, eyes))
    return round(100 * (later - now) * (1 + 2 * now) + 15 * now + greater + lesser / 4, 3)


def _finding(row: EyeRow, brief: bool = False) -> str:
    rate = f"{signed(row.rate)} {row.rate_unit} a year"
    if overruled(row):
        text = f"judged “{STATE_LABELS[row.judged].lower()}” at sign-off"
    elif row.state in ("progressing", "suspect"):
        text = f"{row.state}{f' in the {row.where}' if row.where and not brief else ''}"
    elif row.rate_is_earlier and row.basis != "operation":
        text = f"{rate} before the new baseline"
    else:
        text = {
            "operation": "an operation awaits a decision on baselines",
            "floor": "too advanced to measure change",
            "no_tests": "no usable test",
            "few_tests": "too few tests to tell",
            "not_ruled_out": "loss is not yet ruled out",
        }.get(row.basis, "no change on OCT" if row.oct_only else "no change")
    if row.alert == "near_fixation":
        return f"{text}; loss near fixation"
    return f"{ALERT_WORDS[row.alert]}; {text}" if row.alert in ALERT_WORDS else text


def reason(eyes: Sequence[EyeRow], stale: dict[int, str]) -> tuple[str, str]:
    """The finding that ranks the patient, and its context. `stale` says why an eye has no finding."""
    tested = sorted((row for row in eyes if row.analysable), key=lambda r: (-_points(r), _db_a_year(r)))
    if not tested:
        return "No fields or RNFL scans", ""
    texts = [stale.get(row.pk) or _finding(row) for row in tested]
    lead = tested[0]
    if len(texts) == 2 and texts[0] == texts[1]:
        return f"Both eyes: {texts[0]}", "" if stale else _advanced(tested)
    [fellow] = (row for row in eyes if row is not lead)
    if not fellow.analysable:
        context = "The only eye with tests"
    elif fellow.pk in stale or _points(fellow) >= STATE_POINTS["suspect"]:
        context = f"{EYES[fellow.side]}: {stale.get(fellow.pk) or _finding(fellow, brief=True)}"
    elif lead.pk not in stale and _loss(fellow, 0) > max(_loss(lead, 0), ADVANCED_DB / BLIND_DB):
        context = f"This is the better eye; the other is at {number(fellow.md_db, 0)} dB"
    else:
        context = "" if lead.pk in stale else _advanced(tested)
    return f"{EYES[lead.side]}: {texts[0]}", context


def _advanced(tested: Sequence[EyeRow]) -> str:
    sides = [row.side for row in tested if row.md_db is not None and row.md_db < ADVANCED_DB]
    return (
        f"Advanced loss in {'both eyes' if sides[1:] else 'the ' + EYES[sides[0]].lower()}" if sides else ""
    )
