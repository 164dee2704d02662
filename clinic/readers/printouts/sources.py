"""A file's pages, as the printout reader takes them. Only those that could be a report are ever drawn."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from clinic.readers.contents import Problem
from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.report import SIDE
from clinic.readers.printouts.words import Word

if TYPE_CHECKING:
    from clinic.readers.pdf_page import Page

LEAST_SIDE = 300  # pixels; in a smaller picture not even a title can be read
LEAST_PAPER = 0.25  # of a report's area; maps and photographs have less
LEAST_PICTURED = 0.1  # of a PDF page's area, if its numbers are to be in pictures
SCANNED = 0.7  # of a PDF page's area, in one picture
LEAST_OUTLINES = 100  # paths on a page whose letters were turned into drawings


class Source(NamedTuple):
    number: int
    problem: Problem  # what to say if it stays unread beside pages that were read
    draw: Callable[[], np.ndarray] | None = None  # gives RGB; None for a page that cannot be a report
    detail: float = SIDE  # how many of the source's pixels span its longer edge
    text: tuple[Word, ...] = ()


def is_print_on_paper(image: Image.Image) -> bool:
    some = np.asarray(image.resize((200, 200), Image.Resampling.NEAREST))
    paper = np.mean((some.min(axis=2) > 170) & (np.ptp(some, axis=2) < 45))
    return max(image.size) >= LEAST_SIDE and bool(LEAST_PAPER < paper < 0.998)


def of_picture(image: Image.Image, number: int, row: int | None, dpi: tuple[float, float] = (1, 1)) -> Source:
    """`image` is RGB and the right way up. A fax's pixels are not square, which `dpi` mends."""
    problem = Problem(f"Page {number} was not read: it is no report that Arcuate knows.", row)
    if not is_print_on_paper(image):
        return Source(number, problem)
    across, down = (float(dots) or 1.0 for dots in dpi)
    inches = image.width / across, image.height / down
    if 1.05 < max(across, down) / min(across, down) < 4.5:
        dots = max(across, down)
        squared = image.resize((round(inches[0] * dots), round(inches[1] * dots)), Image.Resampling.BICUBIC)
        return Source(number, problem, partial(np.asarray, squared), max(inches) * min(across, down))
    return Source(number, problem, partial(np.asarray, image), max(image.size))


def _drawn(data: bytes, number: int) -> np.ndarray:
    from clinic.readers.pdf_page import opened

    with opened(data) as document:
        page = document[number - 1]
        return np.array(page.render(scale=(SIDE - 1) / max(page.get_size())).to_pil().convert("RGB"))


def of_pdf_page(data: bytes, page: "Page", number: int, problem: Problem) -> Source:
    """Call it while the PDF is open."""
    from clinic.readers.sfa_text import split_labels

    width, height = page.page.get_size()
    pictures = [
        ((box.right - box.left) * (box.bottom - box.top) / (width * height), item)
        for box, item in page.images()
    ]
    largest, item = max(pictures, key=lambda picture: picture[0], default=(0.0, None))
    # The text that a scanner hides in its PDF is only its own guess at the picture.
    guessed = page.page.get_rotation() or (largest > SCANNED and page.text_is_hidden(item))
    words = [] if guessed else split_labels(page.words)
    pictured = sum(share for share, _ in pictures) >= LEAST_PICTURED
    outlined = len(words) < 10 and len(page.paths) >= LEAST_OUTLINES
    named = re.search(
        r"Single Exam Report|OU Analysis.*Cube|Hood report", " ".join(word.text for word in words)
    )
    if not (pictured or outlined or named):
        return Source(number, problem)
    scale, detail = SIDE / max(width, height), float(SIDE)
    if largest > 0.3:
        detail = min(detail, max(width, height) * (page.pixels_in(item) / (largest * width * height)) ** 0.5)
    text = tuple(Word(word.text, Box(*(scale * edge for edge in word[:4])), exact=True) for word in words)
    return Source(number, problem, partial(_drawn, data, number), detail, text)
