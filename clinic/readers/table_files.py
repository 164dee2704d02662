"""A CSV or xlsx file as rows of text, numbered as a spreadsheet numbers them."""

import csv
import datetime as dt
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

from clinic.readers import limits
from clinic.readers.contents import Refused
from clinic.readers.text_encoding import encoding_of

SEPARATORS = ",;\t|"
TOO_MANY_ROWS = (
    f"The table has more than the limit of {limits.TABLE_ROWS:,} rows. Split it into several files."
)
_MOST_LINES = limits.TABLE_ROWS + limits.TITLE_ROWS
_FILLED_LINE = re.compile(rb"[^\s,;|\0][^\r\n]*")


class Sheet(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def separator(self) -> str:
        """What stands between cells; nothing in a workbook."""

    @property
    def ends_abruptly(self) -> bool: ...

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds anything, with its number."""

    def without_quoting(self) -> "Sheet":
        """The sheet as a format that never quotes has it, where a quotation mark is only text."""

    def write(self, rows: Iterable[list[str]]) -> bytes:
        """These rows as a file of the same kind."""


@dataclass(frozen=True)
class TextSheet:
    data: bytes
    encoding: str
    separator: str
    quoting: bool = True
    name: str = ""

    @property
    def ends_abruptly(self) -> bool:
        return not self.data.rstrip(b"\0").endswith((b"\n", b"\r"))

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        text = io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
        try:
            for line, texts in enumerate(reader if self.quoting else map(self._split, text), 1):
                if any(map(str.strip, texts)):
                    yield line, texts
        except csv.Error:
            raise Refused(
                f"The table is damaged at or before line {reader.line_num}: a cell never ends. "
                "Look for a quotation mark that is not closed."
            ) from None

    def _split(self, line: str) -> list[str]:
        """A spreadsheet that saves the file again may have put quotation marks round whole cells."""
        texts = [text.strip() for text in line.split(self.separator)]
        return [text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text for text in texts]

    def without_quoting(self) -> "TextSheet":
        return replace(self, quoting=False)

    def write(self, rows: Iterable[list[str]]) -> bytes:
        out = io.StringIO()
        if self.quoting:
            csv.writer(out, delimiter=self.separator).writerows(rows)
        else:
            out.writelines(self.separator.join(row) + "\r\n" for row in rows)
        return out.getvalue().encode(self.encoding)


@dataclass(frozen=True)
class WorkbookSheet:
    sheet: Any
    name: str
    separator: str = ""
    ends_abruptly: bool = False

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        filled = 0
        try:
            for line, cells in self._stored_rows():
                if texts := _row_texts(cells):
                    filled += 1
                    if filled > _MOST_LINES:
                        raise Refused(TOO_MANY_ROWS)
                    yield line, texts
        except Refused:
            raise
        except Exception as error:
            raise Refused("The workbook is damaged. Open it in a spreadsheet and save it again.") from error

    def _stored_rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Only the cells that hold a value.

        openpyxl's `iter_rows` makes every cell before the last formatted one, which may be in column 16,384
        or row 1,048,576, so this uses the parser beneath it.
        """
        from openpyxl.cell.read_only import ReadOnlyCell
        from openpyxl.worksheet._reader import WorkSheetParser

        sheet, book = self.sheet, self.sheet.parent
        formats = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        with sheet._get_source() as source:
            parser = WorkSheetParser(source, sheet._shared_strings, True, book.epoch, **formats)
            for line, cells in parser.parse():
                limits.check_time()
                yield line, [ReadOnlyCell(sheet, **cell) for cell in cells if cell["value"] is not None]

    def without_quoting(self) -> "WorkbookSheet":
        return self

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


def _row_texts(cells: list[Any]) -> list[str]:
    """A stray cell beyond the widest table is passed over."""
    filled = {cell.column: text for cell in cells if (text := _cell_text(cell)).strip()}
    if len(filled) <= limits.TABLE_COLUMNS:
        filled = {column: text for column, text in filled.items() if column <= limits.TABLE_COLUMNS}
    texts = [""] * max(filled, default=0)
    for column, text in filled.items():
        texts[column - 1] = text
    return texts


def _cell_text(cell: Any) -> str:
    value = cell.value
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
    return [WorkbookSheet(sheet, sheet.title) for sheet in book.worksheets]


def candidate_sheets(data: bytes) -> list[Sheet]:
    """Each way of seeing the file as rows: a workbook's sheets, or the text split at each usual separator."""
    limits.check_size(len(data))
    if is_workbook(data):
        return _workbook_sheets(data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Refused("This is an old or password-protected Office file. Save the table as .xlsx or CSV.")
    many_lines = max(data.count(b"\n"), data.count(b"\r")) > _MOST_LINES
    if many_lines and sum(1 for _ in _FILLED_LINE.finditer(data)) > _MOST_LINES:
        raise Refused(TOO_MANY_ROWS)
    encoding = encoding_of(data)
    return [TextSheet(data, encoding, separator) for separator in SEPARATORS] if encoding else []
