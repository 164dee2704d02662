"""A copy of a file of several patients that holds only some of its rows."""

import io
from collections.abc import Collection, Iterator
from itertools import repeat, takewhile
from xml.etree.ElementTree import tostring

from clinic.readers import detect, octopus, signatures, topcon
from clinic.readers.contents import Refused
from clinic.readers.errors import named_errors
from clinic.readers.table_files import candidate_sheets
from clinic.readers.tables import Table, find_table

_ABOUT_PEOPLE = {"patient", "id", "birth_date", "name", "family_name", "given_name", "sex", "eye", "date"}


def divisible_table(data: bytes) -> Table | None:
    """The file's table with a person in each row: of tests, of patients, or one that is refused."""
    # Any order will do: dates are only compared with one another here, and are copied as text.
    return detect.any_table(data, "dmy") or find_table(
        candidate_sheets(data), lambda keys: len(keys & _ABOUT_PEOPLE) >= 2
    )


def header_line(table: Table) -> int:
    return 0 if isinstance(table, octopus.EyeSuiteTable) else table.header_line


def _with_other_layers(table: Table, rows: set[int]) -> set[int]:
    """A Topcon scan's layers stand in several rows, and its reading names only the first."""
    readings = topcon.read_rows(table).readings
    kept = {
        topcon.capture_key(r) for r in readings if r.row in rows and (r.identity.patient_id or r.exam.time)
    }
    return rows | {r.row for r in readings if r.row and topcon.capture_key(r) in kept}


def _table(data: bytes, rows: set[int], keep_row_numbers: bool) -> bytes:
    if (table := divisible_table(data)) is None:
        raise Refused("This file cannot be divided by patient.")
    if topcon.is_header(set(table.columns)):
        rows = _with_other_layers(table, rows)
    header = header_line(table)
    last = max((header, *rows))

    def kept() -> Iterator[list[str]]:
        written = 0
        for line, texts in takewhile(lambda row: row[0] <= last, table.sheet.rows()):
            if line == header or line in rows:
                if keep_row_numbers:  # titles go too: they may name anyone
                    yield from repeat([], line - written - 1)
                yield texts
                written = line

    return table.sheet.write(kept())


def _pdf(data: bytes, pages: set[int], keep_row_numbers: bool) -> bytes:
    import pypdfium2

    from clinic.readers.pdf_page import opened

    out = io.BytesIO()
    with opened(data) as document:
        copy = pypdfium2.PdfDocument.new()
        for number in range(1, len(document) + 1):
            if number in pages:
                copy.import_pages(document, [number - 1])
            elif keep_row_numbers:
                copy.new_page(*document.get_page_size(number - 1))
        copy.save(out)
        copy.close()
    return out.getvalue()


def _tiff(data: bytes, pages: set[int], keep_row_numbers: bool) -> bytes:
    from PIL import Image, ImageSequence, TiffImagePlugin

    out = io.BytesIO()
    with TiffImagePlugin.AppendingTiffWriter(out) as copy:
        for number, page in enumerate(ImageSequence.Iterator(Image.open(io.BytesIO(data))), 1):
            if number in pages or keep_row_numbers:
                kept = page.copy() if number in pages else Image.new("1", (8, 8), 1)
                kept.save(copy, "TIFF", compression="tiff_lzw", dpi=page.info.get("dpi", (72, 72)))
                copy.newFrame()
        return out.getvalue()


def _xml(data: bytes, patients: set[int]) -> bytes:
    from clinic.readers import xml_exports

    root = xml_exports.parse(data)
    for place, patient in enumerate(list(root.iter(xml_exports.schema_of(root).patient)), 1):
        if place not in patients:
            patient.clear()
    return tostring(root, "utf-8", xml_declaration=True)


def redact(data: bytes, rows_to_keep: Collection[int], *, keep_row_numbers: bool = True) -> bytes:
    """The file with only the rows that these `Reading.row` numbers name, and its header.

    The others are left empty, so that stored row numbers stay true; a download can do without them.
    A PDF's or a TIFF's rows are its pages, and an XML file's its patients. A workbook keeps only the sheet
    that was read.
    """
    rows = set(rows_to_keep)
    with named_errors():
        if signatures.is_pdf(data) and not signatures.is_dicom(data):
            return _pdf(data, rows, keep_row_numbers)
        if signatures.is_picture(data) and not signatures.is_dicom(data):
            return _tiff(data, rows, keep_row_numbers)
        return _xml(data, rows) if signatures.is_xml(data) else _table(data, rows, keep_row_numbers)
