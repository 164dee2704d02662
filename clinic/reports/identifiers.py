"""The ids under which a patient's reports leave the clinic."""

from clinic.intake.names import from_table
from clinic.records.models import Identifier, Patient


def own_identifiers(patient: Patient) -> list[Identifier]:
    """The patient's ids, without those of records merged into theirs: a mistyped id is somebody else's."""
    return [identifier for identifier in patient.identifiers.all() if not identifier.absorbed]


def known_elsewhere(identifiers: list[Identifier]) -> list[Identifier]:
    """Those that mean something to another system, the clinic's own first. A table's "patient 1" does not."""
    known = (identifier for identifier in identifiers if not from_table(identifier.issuer))
    return sorted(known, key=lambda identifier: bool(identifier.issuer))
