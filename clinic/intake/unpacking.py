"""Turning an uploaded ZIP into an upload for each file in it."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import QuerySet

from clinic.intake import batches
from clinic.intake.batches import plain
from clinic.intake.models import Upload
from clinic.readers import archives
from clinic.readers.contents import (
    Refused,
)
from clinic.records import originals

State = Upload.State
Progress = Callable[[float, str], None]


def _unpack(upload: Upload, progress: Progress) -> None:
    members: list[Upload] = []
    changes: dict[str, object] = {"spool": "", "state": State.UNPACKED}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "archive")
        try:
            with default_storage.open(upload.spool) as stored, path.open("wb") as copy:
                shutil.copyfileobj(stored, copy)
        except FileNotFoundError:
            if Upload.objects.filter(pk=upload.pk, spool="").exists():
                return  # another run has unpacked it
            raise
        try:
            if not archives.is_archive(path):
                changes["state"] = State.PENDING  # a workbook
            for member in archives.expand(path) if changes["state"] == State.UNPACKED else ():
                name = f"{upload.name}/{member.name}"
                if member.refused:
                    row = Upload(batch=upload.batch, name=plain(name[-255:], 255), message=member.refused)
                    row.state = State.REFUSED
                else:
                    row = batches.described(upload.batch, name, member.data, may_be_archive=False)
                row.archive, row.job_id = upload, upload.job_id
                members.append(row)
                progress(0, f"Unpacked {len(members):,} files")
        except Refused as why:
            changes |= {"state": State.REFUSED, "message": str(why)}
        if changes["state"] != State.UNPACKED or any(not member.original for member in members):
            with path.open("rb") as stream:
                changes["original"] = originals.keep(File(stream), upload.name.rpartition("/")[2])
    with transaction.atomic():
        if Upload.objects.filter(pk=upload.pk, spool=upload.spool).update(**changes):
            Upload.objects.bulk_create(members, 200)
    default_storage.delete(upload.spool)


def unpack(uploads: QuerySet, progress: Progress) -> None:
    """Unpack those of the pending uploads that are archives."""
    for upload in uploads.filter(state=State.PENDING).exclude(spool="").select_related("batch"):
        _unpack(upload, progress)
