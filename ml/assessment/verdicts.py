"""What the verdict, and the clinician's judgement of it, mean for the eye's attention."""

from ml.assessment.chart import Chart, day, key_of
from ml.assessment.results import Finding, Judgement
from ml.exams import ANALYSED_KINDS, RnflScan
from ml.oct.norms import rnfl_norms
from ml.oct.sectors import scan_means
from ml.verdict.results import STATE_LABELS, State, Verdict

CONCERN: dict[State | None, int] = {"progressing": 3, "suspect": 2, "too_early": 1, None: 1, "no_change": 0}
WORSENING = ("progressing", "suspect")
EARLIER_LOSS = {"dB": -0.3, "µm": -1.5}  # a year, with an interval below zero
FAR_TOO_THIN_Z = -3.0
STEADY_P, STEADY_SCANS = 0.05, 3


def has_new_tests(chart: Chart) -> bool:
    """Whether the eye has an exam that the last sign-off did not have."""
    signed = chart.decision.exams if chart.decision else frozenset()
    return any(exam.key not in signed for exam in chart.exams)


def judgement(chart: Chart) -> Judgement | None:
    """The last sign-off's verdict, and whether it still outranks the analysis.

    A graver one stands until the next sign-off, or until new tests bring the analysis round to no change.
    A calmer one stands only while the tests are those that were judged.
    """
    decision = chart.decision
    if decision is None or decision.judged is None:
        return None
    analysed = chart.verdict.state if chart.verdict else None
    if CONCERN[decision.judged] > CONCERN[analysed]:
        stands = not (has_new_tests(chart) and analysed == "no_change" != decision.verdict)
        if decision.judged == decision.verdict == "too_early":
            stands = False  # agreeing that one cannot tell is no opinion
        elif decision.judged == decision.verdict == "suspect":
            stands = stands and not has_new_tests(chart)  # it awaited just such a test
    elif decision.judged == analysed:
        stands = True
    else:
        same_tests = decision.exams == {exam.key for exam in chart.exams}
        overruled = decision.judged != decision.verdict
        stands = overruled and same_tests and CONCERN[analysed] <= CONCERN[decision.verdict]
    signed = chart.sign_offs[-1]
    overruled = decision.judged != decision.verdict
    return Judgement(
        state=decision.judged,
        date=signed.date,
        by=signed.by,
        overruled=overruled,
        stands=stands,
        cause=decision.cause,
    )


def state_shown(chart: Chart, judged: Judgement | None) -> State | None:
    if judged and judged.stands:
        return judged.state
    return chart.verdict.state if chart.verdict else None


def _counted(chart: Chart) -> tuple[int, ...]:
    """The keys of the tests behind the verdict, newest first."""
    uses = sorted(chart.analysis.exams if chart.analysis else (), key=lambda use: use.date, reverse=True)
    return tuple(use.key for use in uses if use.use == "counted" and use.key is not None)


def _worsening(chart: Chart, verdict: Verdict, state: State) -> Finding:
    place = f" in the {verdict.where}" if verdict.where else ""
    title = (verdict.reading_label if state == verdict.state else STATE_LABELS[state]) + place
    said = {"tests": _counted(chart), "date": verdict.newest, "mark": ""}
    if state == "progressing":
        action = "Decide whether to lower the target pressure or change the treatment."
        action = "Look at the lens first." if lens_explains(chart) else action
        return chart.finding("progressing", "review", title, verdict.why, action, **said)
    action = "Look at the tests, and repeat them to confirm or clear it."
    return chart.finding("possibly_worsening", "review", title, verdict.why, action, **said)


def _judged(chart: Chart, judged: Judgement) -> Finding:
    label, who = judged.label.lower(), judged.by or "A clinician"
    text = f"{who} judged this eye “{label}” on {day(judged.date)}."
    said = {"date": judged.date, "mark": "", "seen": True}
    if judged.state in WORSENING:
        return chart.finding(
            "judged_worsening", "review", f"Judged {label}", text, "Follow the plan.", **said
        )
    return chart.finding("judged_calmer", "watch", f"Judged {label}", text, "Test again as planned.", **said)


def _unsettled(chart: Chart, verdict: Verdict) -> Finding:
    said = {"tests": _counted(chart), "date": verdict.newest, "mark": ""}
    earlier = verdict.earlier_rate
    if earlier and earlier.high < 0 and earlier.per_year <= EARLIER_LOSS[earlier.unit]:
        text = (
            f"Before the new baseline it changed by {earlier}, and nothing yet shows that this has stopped."
        )
        title, action = "Worsened before the new baseline", "Test often until the new rate is known."
        return chart.finding("worsened_before_baseline", "review", title, text, action, **said)
    if verdict.basis == "operation":
        title, action = "An operation awaits a decision", "Set new baselines, or keep the old ones."
        return chart.finding("operation_undecided", "review", title, verdict.why, action, **said)
    if verdict.basis == "floor":
        action = "Follow it with a 10-2 or size V field, acuity and pressure."
        return chart.finding(
            "at_floor", "watch", "Too advanced to measure change", verdict.why, action, **said
        )
    if verdict.basis == "no_tests":
        return chart.finding("no_tests", "watch", "No usable test", verdict.why, "Test the eye.", mark="")
    return chart.finding("too_early", "watch", verdict.reading_label, verdict.why, "Keep testing.", **said)


def _steady_structure(verdict: Verdict) -> bool:
    scans = [evidence for evidence in verdict.evidence if not evidence.of_vision]
    followed = any(evidence.tests >= STEADY_SCANS and not evidence.at_floor for evidence in scans)
    return followed and all(evidence.change_p is None or evidence.change_p > STEADY_P for evidence in scans)


def lens_explains(chart: Chart) -> bool:
    """Whether the loss is diffuse, in an eye with its own lens whose OCT holds steady."""
    if not (chart.analysis and chart.analysis.verdict.diffuse and chart.own_lens):
        return False
    return _steady_structure(chart.analysis.verdict) and not chart.analysis.drops


def _diffuse(chart: Chart) -> Finding:
    if lens_explains(chart):
        text = "The loss is diffuse, the OCT holds steady and the eye has its own lens: cataract is likely."
        action = "Look at the lens before changing the treatment."
    elif chart.own_lens:
        text = "The loss is diffuse, as with cataract, but no steady OCT shows that the nerve is spared."
        action = "Look at the lens and the disc."
    else:
        text = "The loss is diffuse, but the lens has been replaced, so it is not cataract."
        action = "Look at the capsule, the cornea and the disc."
    return chart.finding(
        "diffuse_loss", "review", "Diffuse loss", text, action, tests=_counted(chart), mark=""
    )


def _thin_without_glaucoma(chart: Chart) -> list[Finding]:
    """A layer that was thin from the first scan shows no change, yet it is no healthy nerve's."""
    scans = [e for e in chart.exams if isinstance(e, RnflScan) and not (e.excluded or e.unusable)][-2:]
    if (
        chart.stated_diagnosis != "ocular_hypertension"
        or len(scans) < 2
        or not all(map(_far_too_thin, scans))
    ):
        return []
    text = f"The diagnosis is “{chart.history.diagnosis}”, but the last two scans' RNFL is far below normal."
    title, action = "A thin RNFL in an eye without glaucoma", "Look at the disc, and review the diagnosis."
    keys = tuple(map(key_of, reversed(scans)))
    return [chart.finding("thin_rnfl", "review", title, text, action, tests=keys, mark="")]


def _far_too_thin(scan: RnflScan) -> bool:
    normal, um = rnfl_norms(scan.device, scan.circle_mm), scan_means(scan)[0].get("g")
    return bool(normal and um and scan.age and normal["g"].z(um, scan.age) <= FAR_TOO_THIN_Z)


def _without_verdict(chart: Chart) -> Finding:
    if keys := tuple(e.key for e in reversed(chart.exams) if e.kind in ANALYSED_KINDS and e.key is not None):
        text, action = "The tests could not be analysed.", "Read them yourself, and tell the administrator."
        return chart.finding("not_analysed", "review", "Not analysed", text, action, tests=keys, mark=keys[0])
    return chart.finding("no_tests", "watch", "No tests", "There is no field or scan.", "Test the eye.")


def findings(chart: Chart, judged: Judgement | None) -> list[Finding]:
    """Findings for every verdict but a "no change" from fields that no clinician contradicts."""
    verdict, state = chart.verdict, state_shown(chart, judged)
    overruled = judged is not None and state != (verdict.state if verdict else None)
    found = [_judged(chart, judged)] if judged and overruled else []
    if verdict is None:
        return [*found, _without_verdict(chart)]
    if verdict.state in WORSENING and state in WORSENING:
        found += [_diffuse(chart)] if verdict.diffuse else []
        found.append(_worsening(chart, verdict, verdict.state))
    elif verdict.state == "too_early":
        found.append(_unsettled(chart, verdict))
    elif verdict.oct_only:
        text = "The scans show no change, but there is no field, and OCT alone misses some loss."
        found.append(chart.finding("no_field", "watch", "No field yet", text, "Test the field."))
    if disease := chart.history.other_disease:
        text = f"Other disease can also change these tests: {disease.rstrip('. ')}."
        action = "Allow for it when you read them."
        found.append(chart.finding("other_disease", "note", "Other disease", text, action, mark=""))
    if chart.stated_diagnosis in ("ocular_hypertension", "suspect") and chart.has_lasting_defect:
        text = f"The diagnosis is “{chart.history.diagnosis}”, but the last two fields show a defect."
        keys = tuple(test.key for test in chart.usable[:-3:-1])
        title, action = "A defect in an eye without glaucoma", "Review the diagnosis."
        found.append(chart.finding("conversion", "review", title, text, action, tests=keys, mark=""))
    return found + _thin_without_glaucoma(chart)
