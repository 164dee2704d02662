"""Each kind of DICOM object to its reader."""

from contextlib import suppress
from dataclasses import replace

from pydicom.dataset import Dataset

from clinic.readers import dicom, opv, zeiss_tags
from clinic.readers.cells import BadValue
from clinic.readers.contents import Contents, DateOrder, Loose, OwnReport, Refused, Richness
from clinic.readers.dicom import text
from clinic.readers.errors import errors_about
from ml.exams import PictureKind

RAW_DATA = "1.2.840.10008.5.1.4.1.1.66"
PHOTOGRAPHS = ("1.2.840.10008.5.1.4.1.1.77.1.5.1", "1.2.840.10008.5.1.4.1.1.77.1.5.2")
_B_SCANS = "1.2.840.10008.5.1.4.1.1.77.1.5.4"
_DIRECTORY = "1.2.840.10008.1.3.10"


def read(data: bytes, date_order: DateOrder | None) -> Contents:
    dataset = dicom.load(data)
    with errors_about(dicom.identity(dataset), "DICOM file"):
        return _contents(dataset, date_order)


def _report(dataset: Dataset, date_order: DateOrder | None) -> Contents:
    """The PDF's tests, or, where its page cannot be read, the indices that Zeiss writes beside it."""
    from clinic.readers import pdf

    if (text(dataset, "Manufacturer"), text(dataset, "Modality")) == ("Arcuate", "DOC"):
        raise OwnReport
    header = pdf.Header(dicom.identity(dataset), dicom.eye(dataset), dicom.taken(dataset)[0])
    contents = pdf.read(dataset.EncapsulatedDocument, date_order, header)
    # A page that contradicts the header comes without an identity, and needs a person.
    unread = not contents.readings and contents.loose and contents.loose.identity == header.identity
    if unread and zeiss_tags.has_indices(dataset):
        with suppress(BadValue):  # it stays a document, whose page a person can read
            return replace(zeiss_tags.read(dataset, contents.format), unconfirmed=contents.unconfirmed)
    return contents


def _contents(dataset: Dataset, date_order: DateOrder | None) -> Contents:
    sop_class = text(dataset, "SOPClassUID")
    if sop_class == opv.SOP_CLASS or "VisualFieldTestPointSequence" in dataset:
        return opv.read(dataset)
    if text(dataset.file_meta, "MediaStorageSOPClassUID") == _DIRECTORY:
        raise Refused("This is a DICOMDIR, the index of a disc, and holds no test. The files beside it do.")
    who, eye, (day, _) = dicom.identity(dataset), dicom.eye(dataset), dicom.taken(dataset)
    if dicom.get(dataset, "EncapsulatedDocument"):
        return _report(dataset, date_order)
    if "PixelData" not in dataset and zeiss_tags.has_indices(dataset):
        return zeiss_tags.read(dataset, "hfa-tags")

    def loose(name: str, title: str, advice: str = "", shows: PictureKind | None = None) -> Contents:
        found = Loose(
            kind="document" if advice else "picture",
            title=title, advice=advice, identity=who, eye=eye, date=day, shows=shows,
        )  # fmt: skip
        return Contents(format=name, richness=Richness.SUMMARY if advice else Richness.NATIVE, loose=found)

    if sop_class == RAW_DATA:
        advice = (
            "Raw data is the maker's private format. Export a visual field from FORUM as DICOM (OPV) or as a "
            "Single Field Analysis PDF, and a Cirrus scan as XML."
        )
        return loose("dicom-raw-data", "Raw device data", advice)
    if sop_class == _B_SCANS and "PixelData" in dataset:
        advice = (
            "These B-scans carry no thickness values. Export the device's measurements or thickness maps."
        )
        return loose("dicom-b-scans", "OCT B-scans", advice)
    if "PixelData" in dataset:
        from clinic.readers.dicom_pixels import THICKNESS_MAP, dicom_image, map_kind

        dicom_image(dataset)  # so that one that cannot be shown is refused now
        if sop_class == THICKNESS_MAP:
            return loose("dicom-thickness-map", "Thickness map", shows=map_kind(dataset))
        if sop_class in PHOTOGRAPHS:
            colour = not text(dataset, "PhotometricInterpretation").startswith("MONO")
            return loose("dicom-photograph", "Photograph", shows="disc_photo" if colour else None)
        if text(dataset, "Modality") in ("OPV", "OP", "OPM", "OPT", "OT", "SC", "XC", "DOC"):
            from clinic.readers.printouts import files, sources

            frames = range(1, int(dataset.get("NumberOfFrames") or 1) + 1)
            pages = (sources.of_picture(dicom_image(dataset, n - 1).convert("RGB"), n, None) for n in frames)
            return files.with_reports(loose("dicom-picture", "Picture"), pages, date_order, (who, eye, day))
    elif "ContentSequence" in dataset:
        advice = "Structured reports are not read. Export the device's XML or CSV, or type its values in."
        return loose("dicom-structured-report", "Structured report", advice)
    elif text(dataset, "Modality") in ("", "OPV", "OP", "OPM", "OPT", "DOC"):
        raise Refused(dicom.CUT_SHORT)
    raise Refused(
        "This DICOM file is not a visual field, an OCT scan or a picture of an eye "
        f"(its modality is {text(dataset, 'Modality')[:16]})."
    )
