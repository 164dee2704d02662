"""Files as they arrived, unchanged, by content hash."""

import datetime as dt
import hashlib
from collections.abc import Iterable

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.utils import timezone

from clinic.readers.contents import Refused
from clinic.records.models import Leftover, Original


class Lost(Refused):
    """The stored file is missing or damaged."""


def _digest(chunks: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()


def fault_of(sha256: str) -> str:
    """What is wrong with the stored file of this hash: "missing", "damaged" or nothing."""
    try:
        with default_storage.open(Original(sha256=sha256).path) as file:
            return "" if _digest(file.chunks()) == sha256 else "damaged"
    except FileNotFoundError:
        return "missing"


def keep(data: bytes | File, name: str) -> Original:
    """Store a file, on disk before its row exists. A good copy takes the place of a damaged one."""
    file = ContentFile(data) if isinstance(data, bytes) else data
    digest = _digest(file.chunks())
    if fault := fault_of(digest):
        path = Original(sha256=digest).path
        if fault == "damaged":
            default_storage.delete(path)
        default_storage.save(path, file)
    return Original.objects.get_or_create(sha256=digest, defaults={"size": file.size, "name": name[-255:]})[0]


def read(original: Original) -> bytes:
    """The file's bytes, checked against its hash."""
    cure = "Upload the same file again to mend it, or ask an admin to take it from a backup."
    try:
        with default_storage.open(original.path) as file:
            data = file.read()
    except FileNotFoundError:
        raise Lost(f"The stored file is missing. {cure}") from None
    if _digest([data]) != original.sha256:
        raise Lost(f"The stored file is damaged. {cure}")
    return data


def delete(original: Original) -> None:
    """Delete the row now and the file on commit. Its exams stay."""
    original.sources.all().delete()
    original.versions.update(original=None)
    Leftover.objects.create(sha256=original.sha256)
    original.delete()
    transaction.on_commit(delete_leftovers)


def expect(data: bytes) -> None:
    """Note a file that is about to be kept.

    Call it before the transaction that keeps it: if that never commits, the file is deleted in an hour.
    """
    Leftover.objects.create(sha256=_digest([data]), due_at=timezone.now() + dt.timedelta(hours=1))


def delete_leftovers() -> None:
    """Delete the files whose rows have gone. It is also periodic, in case a process died in between."""
    for leftover in Leftover.objects.filter(due_at__lte=timezone.now()):
        if not Original.objects.filter(sha256=leftover.sha256).exists():
            default_storage.delete(Original(sha256=leftover.sha256).path)
        Leftover.objects.filter(pk=leftover.pk).delete()
