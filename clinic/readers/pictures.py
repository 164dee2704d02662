"""Pictures, and any picture or document page as pixels."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from clinic.readers import limits, signatures
from clinic.readers.contents import Contents, DateOrder, Loose, Refused, Richness
from clinic.readers.errors import named_errors
from clinic.readers.printouts import files, sources

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
SCAN_ADVICE = (
    "This is a picture of a page, and its numbers could not be read. Export the test itself "
    "(a field as DICOM or as a PDF from FORUM, a scan as XML, CSV or .vol), or type its values in."
)


def _open(data: bytes) -> Any:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise Refused(
            f"The picture has more than the limit of {limits.PIXELS // 10**6} megapixels."
        ) from None
    limits.check_pixels(image.width * image.height)
    return image


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        from clinic.readers.dicom_pixels import stretched

        image = Image.fromarray(stretched(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _rgb(image: Image.Image) -> np.ndarray:
    image = _on_white(image)
    image.thumbnail((limits.PREVIEW_SIDE, limits.PREVIEW_SIDE), Image.Resampling.LANCZOS)
    return np.array(image)


def _pdf_page(data: bytes, page: int) -> Image.Image:
    from clinic.readers.pdf_page import opened

    with opened(data) as document:
        sheet = document[page]
        return sheet.render(scale=(limits.PREVIEW_SIDE - 1) / max(sheet.get_size())).to_pil().copy()


def page_count(data: bytes) -> int:
    """How many pages `pixels` can show: 0 for a file with nothing to look at, such as raw data."""
    with named_errors():
        if signatures.is_dicom(data):
            from clinic.readers import dicom

            dataset = dicom.load(data)
            if "PixelData" in dataset:
                return int(dataset.get("NumberOfFrames") or 1)
            data = dataset.get("EncapsulatedDocument") or b""
        if signatures.is_pdf(data):
            from clinic.readers.pdf_page import opened

            with opened(data) as document:
                return len(document)
        if not signatures.is_picture(data):
            return 0
        image = _open(data)
        return image.n_frames if image.format == "TIFF" else 1


def pixels(data: bytes, page: int = 0) -> np.ndarray:
    """(height, width, 3) uint8, the right way up, the longest side at most 1,600. Raises `Refused`."""
    if not 0 <= page < page_count(data):
        raise Refused("The file has no such page." if page else "The file holds nothing to look at.")
    with named_errors():
        if signatures.is_dicom(data):
            from clinic.readers import dicom
            from clinic.readers.dicom_pixels import dicom_image

            dataset = dicom.load(data)
            if "PixelData" in dataset:
                return _rgb(dicom_image(dataset, page))
            data = dataset.EncapsulatedDocument
        if signatures.is_pdf(data):
            return _rgb(_pdf_page(data, page))
        image = _open(data)
        image.seek(page)
        limits.check_pixels(image.width * image.height)
        return _rgb(ImageOps.exif_transpose(image) or image)


def _is_page(image: Any) -> bool:
    """An upright sheet of mostly white paper."""
    if not (1.25 < image.height / image.width < 1.5 and image.height >= 700):
        return False
    return (
        float(np.mean(np.asarray(image.resize((100, 140), Image.Resampling.NEAREST).convert("L")) > 200))
        > 0.65
    )


def _sources(data: bytes) -> Iterator[sources.Source]:
    image = _open(data)
    count = image.n_frames if image.format == "TIFF" else 1
    if count > limits.PDF_PAGES:
        raise Refused(f"The TIFF has more than the limit of {limits.PDF_PAGES} pages. Split it.")
    for number in range(1, count + 1):
        image.seek(number - 1)
        limits.check_pixels(image.width * image.height)
        page = _on_white(ImageOps.exif_transpose(image) or image)
        if count == 1 or page.convert("L").getextrema() != (255, 255):  # a redacted page is blank
            yield sources.of_picture(
                page, number, number if count > 1 else None, image.info.get("dpi", (1, 1))
            )


def read(data: bytes, date_order: DateOrder | None = None) -> Contents:
    image = _open(data)
    name = str(image.format).lower().replace("mpo", "jpeg")
    image.draft(None, (limits.PREVIEW_SIDE // 2, limits.PREVIEW_SIDE // 2))
    image.load()  # so that a cut file is refused now
    if _is_page(image) or (name == "tiff" and image.n_frames > 1):
        loose = Loose(kind="document", title="Scanned document", advice=SCAN_ADVICE)
    else:
        loose = Loose(kind="picture", title="Picture")
    contents = Contents(format=name, richness=Richness.SUMMARY, loose=loose)
    several = name == "tiff" and image.n_frames > 1
    if not several and not sources.is_print_on_paper(_on_white(image)):
        return contents  # without decoding a photograph in full
    return files.with_reports(contents, _sources(data), date_order)
