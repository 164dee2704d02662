"""The linked tables as one ZIP, with their dictionary and what made them."""

import csv
import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import IO

from clinic.assessment import stored
from clinic.readers.linked.dictionary import ABOUT, FORMAT, TABLES
from clinic.review.service.filters import Filters
from ml.verdict.analysis import METHOD_VERSION


def about(filters: Filters) -> dict[str, str]:
    """What makes an export now. The cohort stands as its query, which holds no clinician's name."""
    return {
        "format": FORMAT,
        "method_version": METHOD_VERSION,
        "assessment_version": stored.version(),
        "cohort": filters.query or "everyone",
    }


def _text(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(out := io.StringIO()).writerows(rows)
    return out.getvalue().encode()


def write(out: IO[bytes], parts: Iterable[Mapping[str, str]], made_by: Mapping[str, str]) -> None:
    """Write the ZIP. Each part is one patient's lines by table, and no more than one is held at a time."""
    meanings = [(table, *column) for table, columns in TABLES.items() for column in columns.items()]
    with ExitStack() as stack:
        files = {table: stack.enter_context(tempfile.TemporaryFile()) for table in TABLES}
        for table, file in files.items():
            file.write(_text([TABLES[table]]))
        for part in parts:
            for table, lines in part.items():
                files[table].write(lines.encode())
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(f"{ABOUT}.csv", _text([("item", "value"), *made_by.items()]))
            archive.writestr("dictionary.csv", _text([("table", "column", "meaning"), *meanings]))
            for table, file in files.items():
                file.seek(0)
                with archive.open(f"{table}.csv", "w", force_zip64=True) as member:
                    shutil.copyfileobj(file, member)
