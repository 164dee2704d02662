"""A perimeter's DICOM object dumped as XML: by dcm4che 2, by DCMTK, or in the standard's model (PS3.19)."""

from base64 import b64decode
from xml.etree.ElementTree import Element

from pydicom.dataset import Dataset

from clinic.readers import dicom, opv, zeiss_tags
from clinic.readers.contents import Contents, Refused
from clinic.readers.errors import errors_about

_TEXT = {"AS", "CS", "DA", "DS", "DT", "IS", "LO", "LT", "PN", "SH", "ST", "TM", "UI"}
_NUMBERS = {"FL": float, "FD": float, "SS": int, "US": int, "UL": int}
_NAME_PARTS = ("FamilyName", "GivenName")


def _text(node: Element) -> str:
    if (name := node.find("PersonName/Alphabetic")) is not None:
        return "^".join(name.findtext(part) or "" for part in _NAME_PARTS) if len(name) else name.text or ""
    return (node.findtext("Value") or node.text or "").strip()


def _untyped(node: Element) -> str:
    """A private value whose file did not state its type, which a dump gives in base 64 or in hexadecimal."""
    if node.get("binary") == "yes":
        return bytes.fromhex(_text(node).replace("\\", "")).decode("latin-1")
    return b64decode(node.findtext("InlineBinary") or _text(node)).decode("latin-1")


def _dataset(parent: Element) -> Dataset:
    dataset = Dataset()
    for node in parent:
        tag, vr = int(node.get("tag", "0").replace(",", ""), 16), node.get("vr", "")
        if creator := node.get("privateCreator"):  # the standard's model leaves the block's number out
            tag = dataset.private_block(tag >> 16, creator, create=True).get_tag(tag & 0xFF)
        if vr == "SQ" or node.tag == "sequence":
            dataset.add_new(tag, "SQ", [_dataset(item) for item in node if item.tag.lower() == "item"])
        elif vr in _NUMBERS and (first := _text(node).split("\\")[0]):
            dataset.add_new(tag, vr, _NUMBERS[vr](first))
        elif vr in _TEXT:
            dataset.add_new(tag, "UT", _text(node))  # as plain text, which is how the readers take them
        elif tag >> 16 == zeiss_tags.GROUP and (node.get("binary") or node.find("InlineBinary") is not None):
            dataset.add_new(tag, "UT", _untyped(node))
    return dataset


def read(attributes: Element) -> Contents:
    """The test in a dump, given the element that holds its attributes."""
    dataset = _dataset(attributes)
    with errors_about(dicom.identity(dataset), "XML file"):
        if "VisualFieldTestPointSequence" in dataset:
            return opv.from_dataset(dataset, "opv-xml")
        if zeiss_tags.has_indices(dataset):
            return zeiss_tags.read(dataset, "hfa-tags-xml")
        raise Refused(
            "This is an XML dump of a DICOM object without test points or indices. Send the DICOM file."
        )
