"""Each XML export to its reader. In a file of several patients, a reading's `row` counts the patients."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from clinic.readers import cirrus_xml, hfa_xml, limits, spectralis_xml, xml_nodes
from clinic.readers.cells import BadValue
from clinic.readers.contents import Contents, DateOrder, Identity, Problem, Reading, Refused, Richness
from clinic.readers.text_encoding import encoding_of
from ml.exams import Exam


class Schema(NamedTuple):
    name: str
    richness: Richness
    marker: str  # an element that only this schema has
    patient: str
    identity: Callable[[Element, DateOrder], Identity]
    tests: Callable[[Element], Iterator[tuple[Element, Element]]]  # each test with its visit
    exams: Callable[[Element, Element, Identity, DateOrder], list[Exam]]


SCHEMAS = (
    Schema(
        "hfa-xml", Richness.NATIVE, "FIELD_EXAM", "PATIENT", hfa_xml.identity, hfa_xml.tests, hfa_xml.exams
    ),
    Schema(
        "hfa-emr-xml",
        Richness.SUMMARY,
        "CZM_HFA_EMR_IOD",
        "CZM_HFA_EMR_IOD",
        hfa_xml.emr_identity,
        hfa_xml.emr_tests,
        hfa_xml.emr_exams,
    ),
    Schema(
        "cirrus-xml", Richness.NATIVE, "SCAN", "PATIENT", hfa_xml.identity, cirrus_xml.tests, cirrus_xml.exams
    ),
    Schema(
        "spectralis-xml",
        Richness.TABLE,
        "OphthalmicAcquisitionContext",
        "Patient",
        spectralis_xml.identity,
        spectralis_xml.tests,
        spectralis_xml.exams,
    ),
)


_NAMED_ENCODING = re.compile(rb"""(?i)\s*<\?xml[^>]*encoding *= *["'](?!utf)""")


def parse(data: bytes) -> Element:
    """The tree, without namespaces."""
    limits.check_size(len(data), limits.XML_BYTES)
    # HEYEX writes Windows-1252 without saying so, and the parser would take it for UTF-8.
    encoding = None if _NAMED_ENCODING.match(data) else encoding_of(data)
    try:
        root = fromstring((data.decode(encoding) if encoding else data).lstrip())
    except DefusedXmlException:
        raise Refused("The XML file declares entities, which no device's export does.") from None
    except ParseError as error:
        raise Refused(
            f"The XML file is damaged or cut short at line {error.position[0]}. Export or copy it again."
        ) from None
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
    return root


def schema_of(root: Element) -> Schema:
    for schema in SCHEMAS:
        if all(next(root.iter(tag), None) is not None for tag in (schema.marker, schema.patient)):
            return schema
    raise Refused("This XML file is not an export of a Humphrey perimeter, a Cirrus or a Spectralis.")


def read(data: bytes, date_order: DateOrder | None) -> Contents:
    root = parse(data)
    attributes = next(root.iterfind("data-set"), root)
    if any(node.tag in ("attr", "DicomAttribute", "element") and node.get("tag") for node in attributes):
        from clinic.readers import dicom_xml

        return dicom_xml.read(attributes)
    schema, order = schema_of(root), xml_nodes.date_order(root, date_order)
    patients = list(root.iter(schema.patient))
    readings, problems = [], []
    for place, patient in enumerate(patients, 1):
        row = place if len(patients) > 1 else None
        for count, (visit, test) in enumerate(schema.tests(patient), 1):
            limits.check_time()
            who = Identity()
            try:
                who = schema.identity(patient, order)
                readings += [Reading(who, exam, row) for exam in schema.exams(visit, test, who, order)]
            except BadValue as why:
                problems.append(Problem(f"test {count}: {why}", row, who.patient_id))
    return Contents(format=schema.name, richness=schema.richness, readings=readings, problems=problems)
