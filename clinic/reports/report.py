"""What a report says. The PDF, the DICOM object, the FHIR resource and the letter all come from this."""

import datetime as dt
import hashlib
from dataclasses import dataclass

import msgspec
from django.utils import timezone

from clinic.accounts.models import Clinic
from clinic.records import clinical
from clinic.records.models import Identifier, Patient
from clinic.records.tags import day, number, percent, signed
from clinic.reports.direction import kept_in_order
from clinic.reports.identifiers import known_elsewhere, own_identifiers
from clinic.reports.judgement import disagreement
from clinic.review.eye_column import EyeColumn, columns_of
from clinic.review.shown_exams import ShownField, ShownScan
from clinic.review.summary import EyeSummary, PatientSummary, summarise
from ml.verdict.results import Rate
from ml.verdict.wording import count_of

Row = tuple[str, ...]
MARKS = {"outside": "**", "borderline": "*"}


class NotReady(Exception):
    """No report can be made just now. The message is shown to people."""


class StillAnalysing(NotReady):
    pass


@dataclass(frozen=True)
class EyeReport:
    side: str
    name: str
    state: str  # the clinician's where a sign-off overrules the verdict; empty without a result
    conclusion: str
    reason: str
    cautions: list[str]
    facts: list[tuple[str, str]]
    figures: list[Row]  # title, SVG, caption
    timeline: str
    strip: list[Row]  # SVG, date, remark
    periods: list[Row]
    sectors: list[Row]
    tests: list[Row]


@dataclass(frozen=True)
class Contents:
    title: str
    clinic: str
    name: str
    identity: str
    simulated: bool
    final: bool
    status: str
    cautions: list[str]
    eyes: list[EyeReport]
    closing: list[tuple[str, str]]
    provenance: str


@dataclass(frozen=True)
class Report:
    contents: Contents
    summary: PatientSummary
    clinic: Clinic
    issued: dt.datetime  # in the clinic's time zone

    @property
    def patient(self) -> Patient:
        return self.summary.patient

    @property
    def digest(self) -> str:
        """Changes with anything that the report says, but not with the time."""
        ids = [(each.issuer, each.value) for each in self.identifiers]
        return hashlib.blake2b(msgspec.json.encode([self.contents, ids]), digest_size=16).hexdigest()

    @property
    def identifiers(self) -> list[Identifier]:
        return known_elsewhere(own_identifiers(self.patient))

    @property
    def test_dates(self) -> list[dt.date]:
        return sorted(test.exam.date for eye in self.summary.eyes for test in (*eye.fields, *eye.scans))


def _short(rate: Rate | None) -> str:
    return f"{signed(rate.per_year)} ({signed(rate.low)} to {signed(rate.high)})" if rate else "–"


def _conclusion(summary: PatientSummary, eye: EyeSummary, clinic: Clinic) -> tuple[str, str, str, list[str]]:
    """The state, its label, the reason and what qualifies it."""
    if eye.standing.state == "none":
        return "", "Not tested", "There are no fields or RNFL scans of this eye.", []
    if not (verdict := eye.verdict):
        return "", "No current result", "The analysis failed, so nothing is known about change.", []
    state: str = verdict.state
    label, reason = verdict.label, verdict.why
    cautions = [alert.text for alert in verdict.warnings if alert.text != reason]
    cautions += filter(None, (*verdict.qualifiers, eye.dissent))
    if (decision := disagreement(summary, eye)) and (sign_off := summary.sign_off):
        judged = decision.get_judged_display()
        if summary.signed:
            reason = f"The clinician overruled Arcuate's verdict, which is “{label.lower()}”: {reason}"
            state, label = decision.judged, f"{judged} (clinician's judgement)"
        else:
            when = day(sign_off.at, clinic)
            cautions.insert(0, f"{sign_off.by_name} judged this eye “{judged.lower()}” on {when}.")
    return state, label, reason, cautions


def _facts(eye: EyeSummary, clinic: Clinic) -> list[tuple[str, str]]:
    def dated(text: str, date: dt.date) -> str:
        return f"{text} on {day(date, clinic)}"

    facts = [("Diagnosis", eye.eye.diagnosis), ("Other disease", eye.eye.other_disease)]
    if eye.verdict and (rate := eye.verdict.rate):
        facts.append(("Rate", f"{rate}, from {rate.tests} tests ({rate.series})"))
    if eye.verdict and eye.verdict.earlier_rate:
        facts.append(("Rate before the baseline", str(eye.verdict.earlier_rate)))
    if eye.baselines:
        facts.append(("New baseline", dated(eye.baselines[-1].reason, eye.baselines[-1].date)))
    for name, test in (("Field", eye.field), ("RNFL", eye.scan)):
        if test and test.ours:
            text = ", ".join(filter(None, (test.headline, test.exam.label)))
            facts.append((name, dated(text, test.exam.date)))
    target = eye.eye.target_pressure
    for kind, entry in eye.latest.items():
        text = dated(clinical.shown(entry), entry.date)
        if kind == "pressure" and target:
            text += f", {'above' if eye.above_target else 'with'} the target of {target}"
        facts.append((kind.replace("_", " ").capitalize(), text))
    if target and not eye.pressures:
        facts.append(("Target pressure", f"{target} mmHg"))
    treatments = (
        f"{t.name} ({'from ' * (t.kind == 'drops')}{day(t.date, clinic)}"
        + (f" to {day(t.stopped, clinic)})" if t.stopped else ")")
        for t in eye.treatments
    )
    facts.append(("Treatment", "; ".join(treatments)))
    return [(name, text) for name, text in facts if text]


def _test_row(test: ShownField | ShownScan, clinic: Clinic) -> Row:
    remarks = [test.headline, "typed in" * test.value.transcribed]
    if isinstance(test, ShownField) and test.value.false_positives is not None:
        remarks.append(f"FP {percent(test.value.false_positives)}")
    remarks.append(test.left_out and f"left out: {test.left_out}")
    return day(test.exam.date, clinic), test.title, "; ".join(filter(None, remarks))


def _eye_report(summary: PatientSummary, column: EyeColumn, clinic: Clinic) -> EyeReport:
    eye = column.summary
    state, conclusion, reason, cautions = _conclusion(summary, eye, clinic)
    return EyeReport(
        side=eye.eye.side,
        name=str(eye.eye),
        state=state,
        conclusion=conclusion,
        reason=reason,
        cautions=[
            *cautions,
            *(text.replace(": see all tests below", "") for text, _ in column.doubts),
            *(f"RNFL normal limits. {text}" for text in column.scan_cautions),
        ],
        facts=_facts(eye, clinic),
        # Without an analysis, the newest field may be one that it would have left out.
        figures=[(f.title, f.svg[:], f.caption) for f in column.figures if f.svg and eye.analysis],
        timeline=column.timeline[:],
        strip=[
            (test.greyscale[:], day(test.exam.date, clinic), "left out" if test.left_out else test.exam.label)
            for test in column.strip
        ],
        periods=[
            (
                period.label,
                _short(period.rates.get("field")),
                signed(period.rates["rnfl"].per_year if "rnfl" in period.rates else None),
                number(period.mean_pressure),
            )
            for period in eye.periods
        ],
        sectors=[
            (
                f"{sector.field_name.capitalize()} / {sector.sector.upper()}",
                signed(sector.deviation_db),
                "At the floor" if sector.field_at_floor else _short(sector.field),
                number(sector.thickness_um, 0) + MARKS.get(band, "") * (sector.thickness_um is not None),
                _short(sector.rnfl),
            )
            for sector, band in column.sectors
        ],
        tests=[_test_row(test, clinic) for test in (*reversed(eye.fields), *reversed(eye.scans))],
    )


def _status(summary: PatientSummary, final: bool, clinic: Clinic) -> str:
    if not (sign_off := summary.sign_off):
        return "Preliminary: not signed off by a clinician."
    signature = f"by {sign_off.by_name} on {day(sign_off.at, clinic)}"
    if final:
        return f"Signed off {signature}."
    if summary.signed:
        return f"Preliminary: signed off {signature}, but an eye has no current result."
    return f"Preliminary: the record or its analysis has changed since the sign-off {signature}."


def _closing(summary: PatientSummary, clinic: Clinic) -> list[tuple[str, str]]:
    closing, sign_off = [("Outlook", summary.outlook.text)], summary.sign_off
    if any(disagreement(summary, eye) for eye in summary.eyes):
        closing = [("Outlook", "None is given, as a clinician has overruled a verdict.")]
    if sign_off and sign_off.plan:
        earlier = "" if summary.signed else f" of {day(sign_off.at, clinic)}"
        closing.append((f"Plan{earlier}", sign_off.plan))
    if sign_off and summary.signed and sign_off.discharged:
        closing.append(("Recall", "Discharged."))
    elif sign_off and not summary.reopened and sign_off.recall:
        closing.append(("Recall", f"{day(sign_off.recall, clinic)}."))
    elif test := summary.next_test:
        closing.append(("Suggested next test", f"{day(test.date, clinic)}. {test.why}"))
    return closing


def _identity(patient: Patient, clinic: Clinic) -> str:
    born = f"born {day(patient.birth_date, clinic)}" if patient.birth_date else "no birth date on file"
    ids = ", ".join(dict.fromkeys(identifier.value for identifier in own_identifiers(patient)))
    return ", ".join(filter(None, (f"ID {ids or 'none'}", born, patient.get_sex_display().lower())))


def make_report(patient: Patient, issued: dt.datetime | None = None) -> Report:
    """Raises `NotReady` while an analysis is under way. Writes no audit row."""
    summary, clinic = summarise(patient), Clinic.get()
    if summary.waiting:
        raise StillAnalysing("The record has changed and is being analysed, so no report can be made yet.")
    if all(eye.standing.state == "none" for eye in summary.eyes):
        raise NotReady("There are no fields or RNFL scans to report on.")
    final = summary.signed and all(eye.standing.state != "failed" for eye in summary.eyes)
    files = f"Not included: {count_of(len(summary.files), 'file')} waiting or refused at intake."
    results = (
        f"{eye.eye.side} result {result.pk} (method {result.method_version}, revision {result.revision})"
        for eye in summary.eyes
        if (result := eye.standing.result)
    )
    columns = columns_of(summary, clinic)
    contents = Contents(
        title="SIMULATED " * patient.simulated
        + "Glaucoma progression report"
        + " (preliminary)" * (not final),
        clinic=clinic.name,
        name=patient.name or "No name on file",
        identity=_identity(patient, clinic),
        simulated=patient.simulated,
        final=final,
        status=_status(summary, final, clinic),
        cautions=[files] if summary.files else [],
        eyes=[_eye_report(summary, column, clinic) for column in columns],
        closing=_closing(summary, clinic),
        provenance="; ".join(results),
    )
    issued = (issued or timezone.now()).replace(microsecond=0)
    with timezone.override(clinic.time_zone):
        return Report(contents, summary, clinic, timezone.localtime(issued))


def letter(report: Report) -> str:
    """Plain text. It names its patient, so that a paste into the wrong letter shows.

    It has no outlook: letters are copied to patients, and whether to tell them is the clinician's choice.
    """
    contents = report.contents
    heading = (
        f"{contents.title}, {day(report.issued.date(), report.clinic)}\n{contents.name}, {contents.identity}"
    )
    eyes = (
        " ".join((f"{eye.name}: {eye.conclusion}.", eye.reason, *eye.cautions))
        + "".join(f"\n{name}: {text.rstrip('.')}." for name, text in eye.facts)
        for eye in contents.eyes
    )
    closing = "\n".join(
        (*(f"{name}: {text}" for name, text in contents.closing if name != "Outlook"), *contents.cautions)
    )
    # Some record systems drop a true minus sign, which would turn loss into gain.
    return kept_in_order("\n\n".join((heading, *eyes, closing, contents.status)).replace("−", "-"))
