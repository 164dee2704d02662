"""A PDF page as words, small images and straight lines, in points from its top left corner."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as c

from clinic.readers import limits
from clinic.readers.contents import Refused

PDFIUM = threading.RLock()  # PDFium may be used by one thread at a time
SYMBOL_PT = 14  # no symbol is larger
_WORD_GAP = 0.9  # points; neighbouring deviations such as -15 -15 stand hardly further apart


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    text: str = ""

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def level_with(self, other: "Box") -> bool:
        return abs(self.y - other.y) < 3.5


@contextmanager
def opened(data: bytes) -> Iterator[pdfium.PdfDocument]:
    # PDFium mends a cut file as best it can, which may lose part of a page.
    if b"%%EOF" not in data.rstrip(b"\0")[-2048:]:
        raise Refused("The PDF is cut short. Export or copy it again.")
    with PDFIUM:
        try:
            document = pdfium.PdfDocument(data)
        except pdfium.PdfiumError as error:
            if "password" in str(error).lower():
                raise Refused("The PDF needs a password. Export it without one.") from None
            raise Refused("The PDF is damaged. Export or copy it again.") from None
        try:
            if len(document) > limits.PDF_PAGES:
                raise Refused(f"The PDF has more than the limit of {limits.PDF_PAGES} pages. Split it.")
            yield document
        finally:
            document.close()


def _letter(code: int) -> str:
    if code in (2, 0x2212, 0xFFFE):  # a minus sign, and PDFium's marks for a hyphen at a line's end
        return "-"
    is_character = code < 0xD800 or 0xE000 <= code < 0x110000
    return chr(code) if is_character else "?"


@dataclass(frozen=True)
class Page:
    page: Any

    @cached_property
    def height(self) -> float:
        return self.page.get_height()

    @cached_property
    def words(self) -> list[Box]:
        """Runs of touching characters. A minus or "<" after a digit starts the next number."""
        text = self.page.get_textpage()
        handle, rect, height = text.raw, c.FS_RECTF(), self.height
        words, letters = [], ""
        left = top = right = bottom = 0.0
        for index in range(min(text.count_chars(), limits.PDF_OBJECTS)):
            letter = _letter(c.FPDFText_GetUnicode(handle, index))
            blank = letter.isspace() or not c.FPDFText_GetLooseCharBox(handle, index, rect)
            if letters and (blank or abs(rect.left - right) > _WORD_GAP or abs(rect.bottom - bottom) > 3):
                words.append(Box(left, height - top, right, height - bottom, letters))
                letters = ""
            if not blank:
                if not letters:
                    left, top, bottom = rect.left, rect.top, rect.bottom
                letters, right = letters + letter, rect.right
        if letters:
            words.append(Box(left, height - top, right, height - bottom, letters))
        text.close()
        return words

    @cached_property
    def _objects(self) -> list[tuple[int, Any, Box]]:
        found: list[tuple[int, Any, Box]] = []
        edges = [ctypes.c_float() for _ in range(4)]

        def walk(count: int, get: Any, parent: Any, to_page: Any, depth: int) -> None:
            if len(found) + count > limits.PDF_OBJECTS:
                return
            for index in range(count):
                item = get(parent, index)
                kind = c.FPDFPageObj_GetType(item)
                if kind == c.FPDF_PAGEOBJ_FORM and depth < 5:
                    matrix = c.FS_MATRIX()
                    c.FPDFPageObj_GetMatrix(item, matrix)
                    inner = pdfium.PdfMatrix.from_raw(matrix)
                    inner = inner.multiply(to_page) if to_page else inner
                    walk(c.FPDFFormObj_CountObjects(item), c.FPDFFormObj_GetObject, item, inner, depth + 1)
                elif kind in (c.FPDF_PAGEOBJ_PATH, c.FPDF_PAGEOBJ_IMAGE) and c.FPDFPageObj_GetBounds(
                    item, *edges
                ):
                    bounds = [edge.value for edge in edges]
                    left, low, right, high = to_page.on_rect(*bounds) if to_page else bounds
                    found.append((kind, item, Box(left, self.height - high, right, self.height - low)))

        walk(c.FPDFPage_CountObjects(self.page.raw), c.FPDFPage_GetObject, self.page.raw, None, 0)
        return found

    @property
    def paths(self) -> list[Box]:
        return [box for kind, _, box in self._objects if kind == c.FPDF_PAGEOBJ_PATH]

    def images(self) -> list[tuple[Box, Any]]:
        return [(box, item) for kind, item, box in self._objects if kind == c.FPDF_PAGEOBJ_IMAGE]

    def text_is_hidden(self, image: Any) -> bool:
        """True if any of the page's text is invisible, or drawn before this image and so under it."""
        passed = False
        for item in self.page.get_objects([c.FPDF_PAGEOBJ_TEXT, c.FPDF_PAGEOBJ_IMAGE], max_depth=6):
            if item.type == c.FPDF_PAGEOBJ_IMAGE:
                passed |= ctypes.addressof(item.raw.contents) == ctypes.addressof(image.contents)
            elif not passed or c.FPDFTextObj_GetTextRenderMode(item.raw) == c.FPDF_TEXTRENDERMODE_INVISIBLE:
                return True
        return False

    def pixels_in(self, image: Any) -> int:
        about = c.FPDF_IMAGEOBJ_METADATA()
        c.FPDFImageObj_GetImageMetadata(image, None, about)
        return about.width * about.height


def image_bytes(item: Any) -> bytes:
    """What tells one symbol from another; nothing for an image too large to be one."""
    if c.FPDFImageObj_GetImageDataRaw(item, None, 0) > 16_384:
        return b""
    size = c.FPDFImageObj_GetImageDataDecoded(item, None, 0)
    buffer = ctypes.create_string_buffer(size)
    c.FPDFImageObj_GetImageDataDecoded(item, buffer, size)
    return buffer.raw


def phrases(words: list[Box]) -> list[Box]:
    """Words joined along their line, from the top. A wide gap or a label's colon ends a phrase."""
    lines: list[list[Box]] = []
    for word in sorted(words, key=lambda box: box.y):
        if lines and word.y - lines[-1][0].y < 2.5:
            lines[-1].append(word)
        else:
            lines.append([word])
    joined: list[Box] = []
    for line in lines:
        first, *rest = sorted(line)
        joined.append(first)
        for word in rest:
            last = joined[-1]
            gap = word.left - last.right
            if gap < 0.8 * (word.bottom - word.top) and not last.text.endswith((":", "：")):
                space = " " if gap > _WORD_GAP else ""
                joined[-1] = last._replace(right=word.right, text=last.text + space + word.text)
            else:
                joined.append(word)
    return joined
