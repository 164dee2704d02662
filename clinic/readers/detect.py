"""Recognises a file by its content and hands it to that format's reader, importing no other's libraries."""

from collections.abc import Callable
from dataclasses import replace

from clinic.readers import dates, exam_table, limits, oct_tables, octopus, omissions, signatures, topcon
from clinic.readers.contents import Contents, DateOrder, Identity, NothingUsable, Problem, Refused
from clinic.readers.errors import named_errors
from clinic.readers.table_files import candidate_sheets, is_workbook
from clinic.readers.tables import Table, find_table

# From the most particular header to the least.
TABLE_FORMATS: tuple[tuple[Callable[[set[str]], bool], Callable[[Table], Contents]], ...] = (
    (topcon.is_header, topcon.read),
    (oct_tables.is_header, oct_tables.read),
    (exam_table.is_header, exam_table.read),
)
UNKNOWN = (
    "This is not an export that Arcuate reads. It takes DICOM, Zeiss PDF and XML, Octopus CSV, Spectralis, "
    "Cirrus and Topcon exports, pictures, and tables whose header has patient, eye and date."
)


def any_table(data: bytes, date_order: DateOrder | None = None) -> Table | None:
    """The table of any known format in the file."""
    candidates = candidate_sheets(data)
    return octopus.find(candidates, date_order) or find_table(
        candidates,
        lambda keys: any(is_header(keys) for is_header, _ in TABLE_FORMATS),
        aliases=exam_table.ALIASES,
        date_order=date_order,
    )


def _table(data: bytes, date_order: DateOrder | None) -> Contents:
    if signatures.is_zip(data) and not is_workbook(data):
        raise Refused("This is a ZIP archive or a damaged workbook. Import it whole, or unpack it first.")
    if data.startswith(b"FOCT"):
        raise Refused("This is a Topcon raw scan. Export CSV files with Topcon's OCT Data Collector.")
    if (table := any_table(data, date_order)) is None:
        raise Refused(UNKNOWN)
    if isinstance(table, octopus.EyeSuiteTable):
        return octopus.read(table)
    return next(reader for is_header, reader in TABLE_FORMATS if is_header(set(table.columns)))(table)


def _contents(data: bytes, date_order: DateOrder | None) -> Contents:
    if signatures.is_dicom(data):
        from clinic.readers import dicom_objects

        with named_errors("DICOM file"):
            return dicom_objects.read(data, date_order)
    if signatures.is_pdf(data):
        from clinic.readers import pdf

        with named_errors("PDF"):
            return pdf.read(data, date_order)
    if signatures.is_picture(data):
        from clinic.readers import pictures

        with named_errors("picture"):
            return pictures.read(data, date_order)
    if data.startswith(b"HSF-OCT"):
        from clinic.readers import spectralis_vol

        with named_errors("Spectralis .vol file"):
            return spectralis_vol.read(data)
    if data.startswith((b"CMDb", b"E2EMultipleVolumeFile")):
        from clinic.readers import spectralis_e2e

        with named_errors("Spectralis E2E file"):
            return spectralis_e2e.read(data)
    if signatures.is_xml(data):
        from clinic.readers import xml_exports

        with named_errors("XML file"):
            return xml_exports.read(data, date_order)
    with named_errors("table"):
        return _table(data, date_order)


def _nothing_usable(problems: list[Problem]) -> Refused:
    causes = "; ".join(str(problem).rstrip(".") for problem in problems[:3])
    more = f"; and {len(problems) - 3:,} more" if len(problems) > 3 else ""
    why = NothingUsable(
        f"Nothing in the file can be used: {causes}{more}." if causes else "The file holds no test."
    )
    if len(ids := {problem.patient_id for problem in problems}) == 1 and all(ids):
        why.identity = Identity(patient_id=ids.pop())
    return why


def read(data: bytes, *, date_order: DateOrder | None = None, needs_tests: bool = True) -> Contents:
    """What the file holds: at least one reading, or a loose picture or document. Otherwise `Refused`.

    `date_order` settles dates such as 03/04/2020 where nothing in the file does; without it they raise
    `AmbiguousDates`. Without `needs_tests`, an exam table may hold only pressures and the like.
    """
    limits.check_size(len(data))
    if not data or data.isspace():
        raise Refused("The file is empty.")
    with dates.orders_assumed() as assumed:
        contents = _contents(data, date_order)
    if not (contents.readings or contents.loose or contents.unconfirmed):
        if contents.notes and needs_tests and not contents.problems:
            raise NothingUsable(f"The file holds no test. {exam_table.WITHOUT_TESTS}")
        if needs_tests or not contents.notes:
            raise _nothing_usable(contents.problems)
    warnings = [*contents.warnings, *omissions.warnings_on(contents)]
    return replace(contents, warnings=warnings, order_assumed=bool(assumed))
