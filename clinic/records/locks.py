"""One writer at a time decides who a patient is and which exams an eye has."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from clinic.records.models import Eye, Patient

_FILING = 0x41524355


@contextmanager
def filing_lock() -> Iterator[None]:
    """A transaction that waits for any other that files or corrects, as SQLite's do by themselves."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_FILING])
        yield


def lock_eyes(patients: Iterable[Patient]) -> None:
    """Wait for the edits, sign-offs and results of these patients. All lock eyes first, and in this order."""
    list(Eye.objects.filter(patient__in=list(patients)).order_by("pk").select_for_update().values("pk"))
