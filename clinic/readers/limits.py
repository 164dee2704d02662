"""How much a file may hold. Each limit is well above what a clinic brings, and is checked before the work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf

from clinic.readers.contents import Refused

MB = 1 << 20

FILE_BYTES = 1024 * MB  # a Spectralis E2E of several visits is a few hundred
XML_BYTES = 50 * MB
TABLE_ROWS = 1_000_000
TABLE_COLUMNS = 5_000
TITLE_ROWS = 50  # above a table's header
PIXELS = 80_000_000
PDF_PAGES = 200
PDF_OBJECTS = 50_000  # on one page; a report with a greyscale has a few thousand
PREVIEW_SIDE = 1600

ZIP_MEMBERS = 100_000
ZIP_BYTES = 20 * 1024 * MB  # everything in one archive, unpacked
ZIP_DEPTH = 3  # archives within archives
EXPANSION = 200  # unpacked over packed size, for anything that unpacks to more than EXPANSION_FROM
EXPANSION_FROM = 20 * MB


_deadline: ContextVar[float] = ContextVar("deadline", default=inf)


class TakesLong(BaseException):
    """The time allowed is spent. It is no `Exception`, so that no reader takes it for damage to a file."""


@contextmanager
def time_allowed(seconds: float) -> Iterator[None]:
    """Within the block, `check_time` raises `TakesLong` once so much processor time is spent."""
    token = _deadline.set(time.process_time() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    """Readers call this between rows, pages or tests: a file's size does not say how long it takes."""
    deadline = _deadline.get()
    if deadline < inf and time.process_time() > deadline:
        raise TakesLong


def check_size(size: int, limit: int = FILE_BYTES) -> None:
    if size > limit:
        raise Refused(f"The file is larger than the limit of {limit // MB:,} MB. Export it in smaller parts.")


def check_pixels(count: int) -> None:
    if count > PIXELS:
        raise Refused(
            f"The picture has {count / 1e6:,.0f} megapixels and the limit is {PIXELS // 10**6}. "
            "Export it at a lower resolution."
        )


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > EXPANSION_FROM and unpacked > EXPANSION * packed:
        raise Refused(
            f"The file would unpack to more than the limit of {EXPANSION} times its size. "
            "Unpack it yourself and upload the exports in it."
        )
