"""A CSV or xlsx file as rows of text, numbered as a spreadsheet numbers them."""

import csv
import datetime as dt
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from charset_normalizer import from_bytes

from clinic.readers import limits
from clinic.readers.contents import Refused

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits
SEPARATORS = ",;\t|"
TOO_MANY_ROWS = (
    f"The table has more than the limit of {limits.TABLE_ROWS:,} rows. Split it into several files."
)


class Sheet(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def ends_abruptly(self) -> bool: ...

    def rows(self) -> Iterator[list[str]]: ...

    def write(self, rows: Iterable[list[str]]) -> bytes:
        """These rows as a file of the same kind."""


@dataclass(frozen=True)
class TextSheet:
    data: bytes
    encoding: str
    separator: str
    name: str = ""

    @property
    def ends_abruptly(self) -> bool:
        return not self.data.rstrip(b"\0").endswith((b"\n", b"\r"))

    def rows(self) -> Iterator[list[str]]:
        text = io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
        try:
            yield from reader
        except csv.Error:
            raise Refused(
                f"The table is damaged at or before line {reader.line_num}: a cell never ends. "
                "Look for a quotation mark that is not closed."
            ) from None

    def write(self, rows: Iterable[list[str]]) -> bytes:
        out = io.StringIO()
        csv.writer(out, delimiter=self.separator).writerows(rows)
        return out.getvalue().encode(self.encoding)


@dataclass(frozen=True)
class WorkbookSheet:
    sheet: Any
    name: str
    ends_abruptly: bool = False

    def rows(self) -> Iterator[list[str]]:
        try:
            for line, row in enumerate(self.sheet.iter_rows()):
                if line > limits.TABLE_ROWS + limits.TITLE_ROWS:
                    raise Refused(TOO_MANY_ROWS)
                yield [_cell_text(cell) for cell in row]
        except Refused:
            raise
        except Exception as error:
            raise Refused("The workbook is damaged. Open it in a spreadsheet and save it again.") from error

    def write(self, rows: Iterable[list[str]]) -> bytes:
        import openpyxl
        from openpyxl.cell import WriteOnlyCell

        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in rows:
            cells = [WriteOnlyCell(sheet, text) for text in row]
            for cell in cells:
                cell.data_type = "s"  # never a formula
            sheet.append(cells)
        out = io.BytesIO()
        book.save(out)
        return out.getvalue()


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, dt.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int | float) and cell.has_style:
        shown = cell.number_format
        if shown.endswith("%"):
            return f"{value * 100:.10g}%"
        if isinstance(value, int) and not shown.strip("0"):  # the format 000000 shows an id's leading zeros
            return str(value).zfill(len(shown))
    return str(value)


def is_workbook(data: bytes) -> bool:
    if not data.startswith(b"PK\x03\x04"):
        return False
    try:
        return "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(data)).namelist()
    except Exception:
        return False


def _workbook_sheets(data: bytes) -> list[Sheet]:
    import openpyxl

    unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    limits.check_expansion(len(data), unpacked)
    limits.check_size(unpacked)
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except Exception as error:
        raise Refused("The workbook is damaged. Open it in a spreadsheet and save it again.") from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    return [WorkbookSheet(sheet, sheet.title) for sheet in book.worksheets]


def candidate_sheets(data: bytes) -> list[Sheet]:
    """Each way of seeing the file as rows: a workbook's sheets, or the text split at each usual separator."""
    limits.check_size(len(data))
    if is_workbook(data):
        return _workbook_sheets(data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Refused("This is an old or password-protected Office file. Save the table as .xlsx or CSV.")
    if max(data.count(b"\n"), data.count(b"\r")) > limits.TABLE_ROWS + limits.TITLE_ROWS:
        raise Refused(TOO_MANY_ROWS)
    fitting = from_bytes(data, cp_isolation=ENCODINGS, threshold=10, steps=2)
    text = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if text is None:
        return []
    encoding = "utf_8_sig" if text.bom and text.encoding == "utf_8" else text.encoding
    return [TextSheet(data, encoding, separator) for separator in SEPARATORS]
