"""The report as one FHIR R4 DiagnosticReport, with everything that it refers to contained in it."""

import datetime as dt
import re
import uuid
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import msgspec
from django.utils.html import linebreaks

from clinic.readers.cells import visible
from clinic.reports.codes import EYE_CODES, PRESSURE_CODES, REPORT_CODE
from clinic.reports.pdf import write_pdf
from clinic.reports.report import EyeReport, Report, letter
from ml.verdict.measures import MEASURES

Resource = dict[str, Any]

LOINC, SNOMED, UCUM = "http://loinc.org", "http://snomed.info/sct", "http://unitsofmeasure.org"
HL7 = "http://terminology.hl7.org/CodeSystem/"
ARCUATE = "urn:uuid:6b0c5a0e-6f0d-4b6e-9a57-3d1f0c8e7a42"  # our own codes, where no standard one fits
GENDERS = {"F": "female", "M": "male", "O": "other"}
# UCUM cannot divide a decibel, so that rate has a unit in words only.
UCUM_CODES = {"dB": "dB", "µm": "um", "µm/year": "um/a", "mmHg": "mm[Hg]"}
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _concept(system: str, code: str, display: str) -> Resource:
    return {"coding": [{"system": system, "code": code, "display": display}], "text": display}


def _quantity(value: float, unit: str) -> Resource:
    coded = {"system": UCUM, "code": UCUM_CODES[unit]} if unit in UCUM_CODES else {}
    return {"value": round(float(value), 2), "unit": unit, **coded}


def _tidy(value: Any) -> Any:
    """FHIR allows no empty element and no control character."""
    if isinstance(value, dict):
        return {name: tidy for name, each in value.items() if (tidy := _tidy(each)) not in (None, "", [], {})}
    if isinstance(value, list):
        return [tidy for each in value if (tidy := _tidy(each)) not in (None, "", [], {})]
    return _FORBIDDEN.sub(" ", value).strip() if isinstance(value, str) else value


def _patient(report: Report) -> Resource:
    patient = report.patient
    return {
        "resourceType": "Patient",
        "id": "patient",
        "identifier": [
            {
                "type": _concept(HL7 + "v2-0203", "MR", "Medical record number"),
                "value": each.value,
                "assigner": {"display": each.issuer or report.contents.clinic},
            }
            for each in report.identifiers
        ],
        "name": [{"family": visible(patient.family_name), "given": [visible(patient.given_name)]}],
        "gender": GENDERS.get(patient.sex),
        "birthDate": patient.birth_date,
    }


def _observations(report: Report, said: EyeReport) -> Iterator[Resource]:
    eye = report.summary.by_side[said.side]

    def observation(code: str, name: str, date: dt.date | None, /, **values: object) -> Resource:
        return {
            "resourceType": "Observation",
            "id": f"{code}-{said.side}",
            "status": "final" if report.contents.final else "preliminary",
            "category": [_concept(HL7 + "observation-category", "exam", "Exam")],
            "code": _concept(ARCUATE, code, name),
            "subject": {"reference": "#patient"},
            "effectiveDateTime": date,
            "bodySite": _concept(SNOMED, *EYE_CODES[said.side]),
            **values,
        }

    verdict = eye.verdict
    if verdict:
        coding = [{"system": ARCUATE, "code": said.state}]
        answer = {"valueCodeableConcept": {"coding": coding, "text": said.conclusion}}
    else:
        why = ("not-performed", "Not Performed") if eye.standing.state == "none" else ("error", "Error")
        answer = {"dataAbsentReason": _concept(HL7 + "data-absent-reason", *why)}
    notes = [{"text": text} for text in (said.reason, *said.cautions)]
    yield observation(
        "progression", "Glaucoma progression", verdict.newest if verdict else None, note=notes, **answer
    )
    if verdict and (rate := verdict.rate):
        unit = f"{rate.unit}/year"
        interval = {
            "code": _concept(ARCUATE, "interval-95", "95% interval"),
            "valueRange": {"low": _quantity(rate.low, unit), "high": _quantity(rate.high, unit)},
        }
        yield observation(
            f"{rate.measure}-rate",
            f"{MEASURES[rate.measure].title} rate of change",
            None,
            effectivePeriod={"start": rate.start, "end": rate.end},
            valueQuantity=_quantity(rate.per_year, unit),
            method={"text": f"Arcuate, from {rate.tests} tests ({rate.series})"},
            component=[interval],
        )
    if (field := eye.field) and field.ours and field.ours.md is not None:
        yield observation(
            "mean-deviation",
            "Visual field mean deviation",
            field.exam.date,
            valueQuantity=_quantity(field.ours.md, "dB"),
            method={"text": f"Arcuate, from a {field.exam.label} field; negative is worse"},
        )
    if (scan := eye.scan) and scan.ours and "g" in scan.ours.means_um:
        whose = "Arcuate's mean" if "g" in scan.ours.ours else "The device's mean"
        yield observation(
            "rnfl-thickness",
            "Mean RNFL thickness",
            scan.exam.date,
            valueQuantity=_quantity(scan.ours.means_um["g"], "µm"),
            method={"text": whose},
            device={"display": scan.exam.label},
        )
    if eye.pressures:
        newest = eye.pressures[-1]
        yield observation(
            "pressure",
            "Intraocular pressure",
            newest.date,
            code=_concept(LOINC, *PRESSURE_CODES[said.side]),
            valueQuantity=_quantity(newest.value, "mmHg"),
        )


def write_fhir(report: Report) -> bytes:
    contents, dates, sign_off = report.contents, report.test_dates, report.summary.sign_off
    observations = [each for eye in contents.eyes for each in _observations(report, eye)]
    text = letter(report)
    name = uuid.uuid5(report.patient.key, f"{report.digest} {report.issued.timestamp()}")
    test_data = {"system": HL7 + "v3-ActReason", "code": "HTEST", "display": "test health data"}
    narrative = linebreaks(text, autoescape=True).replace("<br>", "<br/>")
    resource = {
        "resourceType": "DiagnosticReport",
        "id": str(name),
        "meta": {"security": [test_data] if contents.simulated else []},
        "text": {
            "status": "generated",
            "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{narrative}</div>',
        },
        "contained": [_patient(report), *observations],
        "identifier": [{"system": "urn:ietf:rfc:3986", "value": name.urn}],
        "status": "final" if contents.final else "preliminary",
        "category": [_concept(HL7 + "v2-0074", "OTH", "Other")],
        "code": _concept(LOINC, *REPORT_CODE) | {"text": contents.title},
        "subject": {"reference": "#patient", "display": report.patient.name},
        "effectivePeriod": {"start": dates[0], "end": dates[-1]} if dates else None,
        "issued": report.issued,
        "performer": [{"type": "Organization", "display": contents.clinic}],
        "resultsInterpreter": [{"display": sign_off.by_name}] if sign_off and contents.final else [],
        "result": [{"reference": f"#{each['id']}"} for each in observations],
        "conclusion": text.split("\n\n", 1)[1],
        "presentedForm": [
            {
                "contentType": "application/pdf",
                "language": "en",
                "data": b64encode(write_pdf(report)).decode(),
                "title": contents.title,
                "creation": report.issued,
            }
        ],
    }
    return msgspec.json.format(msgspec.json.encode(_tidy(resource)))
