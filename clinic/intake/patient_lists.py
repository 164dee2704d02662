"""A list of patients without tests, as a clinic's own system exports it."""

from clinic.readers import cells
from clinic.readers.contents import DateOrder, Identity, Problem, Refused
from clinic.readers.errors import named_errors
from clinic.readers.table_files import candidate_sheets
from clinic.readers.tables import Row, find_table, open_table

FORMAT = "patient-list"
NEEDS = ("patient", "birth_date")
ALIASES = {"id": "patient"}


def _is_header(keys: set[str]) -> bool:
    """Two columns about people and none about tests. If one that it needs is lacking, the refusal says so."""
    about_people = keys & {*NEEDS, "name", "family_name", "given_name", "sex"}
    return len(about_people) >= 2 and not keys & {"eye", "date", "s1"}


def _person(row: Row) -> tuple[Identity, int]:
    family, given = row.names()
    who = Identity(
        patient_id=row.identifier(),
        issuer=row.text("issuer"),
        family_name=family,
        given_name=given,
        birth_date=row.date("birth_date", "birth"),
        sex=cells.sex(row.text("sex")),
    )
    return who, row.line


def read(
    data: bytes, date_order: DateOrder | None
) -> tuple[list[tuple[Identity, int]], list[Problem]] | None:
    """Each person with their row, or None if the file is something else."""
    try:
        with named_errors("table"):
            table = find_table(candidate_sheets(data), _is_header, aliases=ALIASES)
    except Refused:
        return None
    if table is None:
        return None
    with named_errors("table"):
        return open_table(data, NEEDS, aliases=ALIASES, date_order=date_order).parse(_person)
