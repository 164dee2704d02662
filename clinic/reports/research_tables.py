"""A patient's whole record as rows of the linked tables. Only numbers, dates and words of our own go in."""

import csv
import datetime as dt
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from django.db.models import Prefetch
from django.utils import timezone

from clinic.analysis import progression, results
from clinic.assessment import stored
from clinic.assessment.models import StoredAssessment
from clinic.readers.linked import exams
from clinic.readers.linked.dictionary import TABLES
from clinic.readers.linked.exams import Cells, Test
from clinic.records import keys
from clinic.records.loading import value_of
from clinic.records.models import Eye, Patient
from clinic.records.treatment_names import standard_names
from clinic.reports import research
from clinic.review.models import SignOff
from clinic.review.service.filters import Filters
from ml import examination
from ml.assessment.chart import Chart
from ml.assessment.record import EyeHistory
from ml.exams import ANALYSED_KINDS, Field, Printed
from ml.fields.doubts import why_withheld
from ml.fields.grids import GRIDS
from ml.verdict.analysis import EyeAnalysis

PATTERNS = {*GRIDS, "G", "G1", "G2", "M", "M1", "M2", "07", "32", "LVC"}
OCTOPUS_MODELS = {"101", "123", "300", "301", "311", "500", "600", "900"}
GHTS = {"within normal limits", "borderline", "outside normal limits"}
GHTS |= {"general reduction of sensitivity", "abnormally high sensitivity"}

Rows = Iterator[tuple[str, Cells]]


def _printed(field: Field, with_indices: bool) -> Printed | None:
    """An index rests on the true age, so it is given only where the verdict reads it."""
    if not (printed := field.device):
        return None
    indices = {name: getattr(printed, name) for name in ("md", "psd", "vfi") if with_indices}
    normal_db = printed.normal_db if field.scale == "octopus" else None
    return Printed(**indices, ght=printed.ght if printed.ght in GHTS else None, normal_db=normal_db)


def _stripped(test: Test, names: research.Names, with_indices: bool) -> Test:
    """The test without typed text."""
    if not isinstance(test, Field):
        return replace(test, device=names.device(test.device))
    stated = re.search(r"\b\d{3}\b", test.instrument) if test.scale == "octopus" else None
    return replace(
        test,
        instrument=names.model(stated[0], OCTOPUS_MODELS) if stated else "",
        pattern=names.known(test.pattern, PATTERNS),
        strategy=names.known(test.strategy, research.STRATEGIES),
        stimulus=names.known(test.stimulus, research.STIMULI),
        device=_printed(test, with_indices),
    )


def _tests(patient: Patient, analyses: Mapping[int, EyeAnalysis], shift: dt.timedelta) -> Rows:
    rows = (exam for eye in patient.eyes.all() for exam in eye.exams.all() if exam.kind in ANALYSED_KINDS)
    tests: list[Any] = sorted(
        map(value_of, rows), key=lambda test: (test.date, test.time or dt.time.min, test.key)
    )
    uses = {use.key: use.use for analysis in analyses.values() for use in analysis.exams}
    with_typed_in = {test.eye for test in tests if isinstance(test, Field) and not test.db.size}
    times = defaultdict(set)
    for test in tests:
        times[test.date].add(test.time or dt.time.min)
    names, ages = research.Names(), research.ages_of(tests)
    for at, test in enumerate(tests):
        order = sum(dt.time.min < time <= test.time for time in times[test.date]) if test.time else 0
        moved = replace(test, key=at + 1, date=test.date - shift, age=None if test.age is None else ages[at])
        (table, cells), *points = exams.rows_of(
            _stripped(moved, names, test.eye in with_typed_in), order or None
        )
        cells["use"] = uses.get(test.key)
        if isinstance(test, Field):
            cells["withheld"] = bool(why_withheld(test))
        yield from ((table, cells), *points)


def _history(eye: Eye, chosen: bool, shift: dt.timedelta) -> Rows:
    noted = Chart(EyeHistory(side=eye.side, diagnosis=eye.diagnosis, other_disease=eye.other_disease), ())
    yield (
        "eyes",
        {
            "chosen": chosen,
            "diagnosis": (noted.stated_diagnosis or "").replace("_", " "),
            "other_disease": bool(eye.other_disease),
            "lens_removed": not noted.own_lens,
            "target_pressure": eye.target_pressure,
        },
    )
    for one in eye.measurements.all():
        if one.kind == "pressure":
            yield "pressures", {"shifted_date": one.date - shift, "pressure": one.value}
        else:
            word = examination.word(one.kind, one.value) if one.kind in examination.CODED else ""
            own: Cells = {"kind": one.kind, "value": one.value, "word": word}
            yield "measurements", own | {"shifted_date": one.date - shift}
    for treatment in eye.treatments.all():
        yield (
            "treatments",
            {
                "shifted_date": treatment.date - shift,
                "kind": treatment.kind,
                "name": " + ".join(standard_names(treatment.kind, treatment.name)),
                "stopped": treatment.stopped and treatment.stopped - shift,
                "reviewed": treatment.reviewed,
            },
        )
    for baseline in eye.baselines.all():
        yield "baselines", {"shifted_date": baseline.date - shift}


def _assessed(row: StoredAssessment, eye: Eye, analysis: EyeAnalysis | None, shift: dt.timedelta) -> Cells:
    """As it was stored: how it stands today would tell how far the dates were moved."""
    assessment = stored.value_of(row)
    own = assessment.eye(eye.side)
    cells: Cells = {
        "shifted_date": assessment.as_of and assessment.as_of - shift,
        "method_version": row.version,
        "judged": own.state if own.by_clinician else None,
        "stage": own.stage,
        "attention": own.attention,
        "findings": " ".join(dict.fromkeys(finding.code for finding in assessment.findings_of(eye.side))),
        "next_test": own.next_field and own.next_field - shift,
    }
    if analysis:
        verdict = analysis.verdict
        cells |= {"verdict": verdict.state, "reading": verdict.reading, "change_p": verdict.change_p}
        if rate := verdict.rate:
            cells |= {"rate": rate.per_year, "rate_low": rate.low, "rate_high": rate.high}
            cells["rate_unit"] = rate.unit.replace("µ", "u")
    return cells


def _clinician_code(user_id: int | None) -> str:
    return "C-" + keys.signature("research code", f"clinician {user_id}")[:8].upper() if user_id else ""


def _outcomes(patient: Patient, sides: set[str], shift: dt.timedelta) -> Rows:
    for number, signed in enumerate(patient.sign_offs.all(), 1):
        shared: Cells = {
            "sign_off": number,
            "shifted_date": timezone.localdate(signed.at) - shift,
            "clinician": _clinician_code(signed.by_id),
            "recall": signed.recall and signed.recall - shift,
            "discharged": signed.discharged,
            "treatment_change": signed.treatment_change,
            "next_tests": " ".join(signed.next_tests),
            "next_place": signed.next_place,
        }
        for decision in sorted(signed.decisions.all(), key=lambda decision: decision.side):
            if decision.side in sides:
                own = {name: getattr(decision, name) for name in ("verdict", "judged", "outcome")}
                yield "outcomes", shared | own | {"eye": decision.side}
    for referral in reversed(list(patient.referrals.all())):
        yield (
            "referrals",
            {
                "shifted_date": timezone.localdate(referral.at) - shift,
                "clinician": _clinician_code(referral.by_id),
                "consultant": _clinician_code(referral.to_id),
                "closed": referral.closed_at and timezone.localdate(referral.closed_at) - shift,
                "answered": bool(referral.answer),
            },
        )


def _rows(
    patient: Patient,
    analyses: Mapping[int, EyeAnalysis],
    assessed: StoredAssessment | None,
    chosen: set[int] | None,
) -> Rows:
    shift = research.shift_of(patient.key)
    eyes = [
        eye
        for eye in sorted(patient.eyes.all(), key=lambda eye: eye.side)
        if eye.exams.all() or eye.measurements.all() or eye.treatments.all()
    ]
    for eye in eyes:
        own = [*_history(eye, chosen is None or eye.pk in chosen, shift)]
        own.append(("assessments", _assessed(assessed, eye, analyses.get(eye.pk), shift) if assessed else {}))
        yield from ((table, cells | {"eye": eye.side}) for table, cells in own)
    yield from _tests(patient, analyses, shift)
    yield from _outcomes(patient, {eye.side for eye in eyes}, shift)


def _part(patient: Patient, code: str, rows: Rows) -> research.Part:
    files: dict[str, io.StringIO] = defaultdict(io.StringIO)
    tests = 0
    for table, cells in rows:
        cells["patient"] = code
        csv.writer(files[table]).writerow(exams.written(cells.get(column)) for column in TABLES[table])
        tests += table in ("visits", "gcipl")
    omitted = sum(len(eye.exams.all()) for eye in patient.eyes.all()) - tests
    tables = {table: file.getvalue() for table, file in files.items()}
    return research.Part(patient, code, "", tests, omitted, tables)


def parts_of(codes: Mapping[int, str], filters: Filters) -> list[research.Part]:
    """The share of each of these patients, given by id with their codes, who has anything on record."""
    signed = Prefetch("sign_offs", SignOff.objects.defer("page").order_by("pk").prefetch_related("decisions"))
    related = (
        "eyes__exams",
        "eyes__measurements",
        "eyes__treatments",
        "eyes__baselines",
        "referrals",
        signed,
    )
    patients = stored.assessable().prefetch_related(*related).in_bulk(codes)
    current = results.current(progression.KIND).filter(eye__patient__in=codes)
    found = {(result.eye_id, result.revision): result for result in current}
    assessments = {row.patient_id: row for row in stored.current().filter(patient__in=codes)}
    chosen = (
        set(filters.eyes().filter(row__in=codes).values_list("pk", flat=True)) if filters.narrows else None
    )

    def part(patient: Patient) -> research.Part:
        # Only results of the very record that was loaded: it may have changed since.
        own = {eye.pk: found.get((eye.pk, eye.revision)) for eye in patient.eyes.all()}
        analyses = {pk: results.value_of(result, EyeAnalysis) for pk, result in own.items() if result}
        assessed, revisions = assessments.get(patient.pk), {e.side: e.revision for e in patient.eyes.all()}
        if assessed and revisions != {"OD": assessed.right_revision, "OS": assessed.left_revision}:
            assessed = None
        return _part(patient, codes[patient.pk], _rows(patient, analyses, assessed, chosen))

    return [part(patients[pk]) for pk in codes if pk in patients]
