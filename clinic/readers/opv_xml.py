"""A DICOM perimetry object dumped as XML, with `attr` (dcm4che 2) or `DicomAttribute` (PS3.19) elements."""

from xml.etree.ElementTree import Element

from pydicom.dataset import Dataset

from clinic.readers import dicom, opv
from clinic.readers.contents import Contents, Refused
from clinic.readers.errors import errors_about

_TEXT = {"CS", "DA", "DS", "DT", "LO", "PN", "SH", "TM", "AS"}
_NUMBERS = {"FL": float, "FD": float, "US": int, "UL": int}
_NAME_PARTS = ("FamilyName", "GivenName")


def _text(node: Element) -> str:
    if (name := node.find("PersonName/Alphabetic")) is not None:
        return "^".join(name.findtext(part) or "" for part in _NAME_PARTS)
    return (node.findtext("Value") or node.text or "").strip()


def _dataset(parent: Element) -> Dataset:
    dataset = Dataset()
    for node in parent:
        tag, vr = int(node.get("tag", "0"), 16), node.get("vr", "")
        if vr == "SQ":
            dataset.add_new(tag, vr, [_dataset(item) for item in node if item.tag.lower() == "item"])
        elif vr in _NUMBERS and (first := _text(node).split("\\")[0]):
            dataset.add_new(tag, vr, _NUMBERS[vr](first))
        elif vr in _TEXT:
            dataset.add_new(tag, "UT", _text(node))  # as plain text, which is how the readers take them
    return dataset


def read(root: Element) -> Contents:
    dataset = _dataset(root)
    if "VisualFieldTestPointSequence" not in dataset:
        raise Refused(
            "This is an XML dump of a DICOM object without test points. Send the DICOM file itself."
        )
    with errors_about(dicom.identity(dataset), "XML file"):
        return opv.from_dataset(dataset, "opv-xml")
