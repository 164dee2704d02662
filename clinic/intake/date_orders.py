"""Mending a wrong answer to whether the day or the month comes first."""

import datetime as dt
from collections import Counter
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.intake import rereading
from clinic.intake.models import Upload
from clinic.readers import detect
from clinic.readers.contents import Contents, Refused
from clinic.records import originals, same_test, table_notes
from clinic.records.locks import filing_lock
from clinic.records.models import Source, Version
from clinic.records.revisions import chunks

OTHER = {"dmy": "mdy", "mdy": "dmy"}


def swap(uploads: QuerySet[Upload], by: User | None) -> list[int]:
    """Read these files again with the other order, and every arrival of them alike. Returns their ids."""
    with filing_lock():
        swapped = []
        chosen = uploads.filter(state=Upload.State.READ, order_assumed=True)
        for original, order in dict(chosen.values_list("original", "date_order")).items():
            arrivals = Upload.objects.filter(original=original, state=Upload.State.READ)
            pks = list(arrivals.values_list("pk", flat=True))
            for pk in pks:
                table_notes.withdraw(pk)
            rereading.start(Upload.objects.filter(pk__in=pks), by, date_order=OTHER[order])
            audit.record(by, "changed", "date order changed", uploads=pks, order=OTHER[order])
            swapped += pks
        return swapped


def _turned(day: dt.date) -> dt.date | None:
    return day.replace(month=day.day, day=day.month) if day.month != day.day <= 12 else None


def _with_swapped_tests(contents: Contents) -> list[int]:
    """The uploads that hold this file's tests under the same ids, but never on the dates that it gives."""
    readings = [one for one in contents.readings if one.identity.patient_id and _turned(one.exam.date)]
    same: Counter[int] = Counter()
    swapped: Counter[int] = Counter()
    for some in chunks(readings, 200):
        sources = Source.objects.filter(
            exam__eye__patient__identifiers__value__in={one.identity.patient_id for one in some},
            exam__date__in={day for one in some for day in (one.exam.date, _turned(one.exam.date))},
        )
        columns = (
            "exam__eye__patient__identifiers__value",
            "exam__eye__side",
            "exam__date",
            "exam__fingerprint",
        )
        stored = {tuple(test): upload for upload, *test in sources.values_list("upload", *columns)}
        for one in some if stored else ():
            mark, exam = same_test.fingerprint(one.exam), one.exam
            for day, counts in (exam.date, same), (_turned(exam.date), swapped):
                if upload := stored.get((one.identity.patient_id, exam.eye, day, mark)):
                    # One thickness can recur by chance, and a field's points cannot.
                    counts[upload] += 2 if same_test.detail(exam) else 1
    return [upload for upload, count in swapped.items() if count >= 2 and not same[upload]]


def contradicted_by(upload: Upload, contents: Contents) -> QuerySet[Upload]:
    """The earlier uploads that have this one's tests with day and month swapped."""
    earlier = Upload.objects.filter(state=Upload.State.READ).exclude(pk=upload.pk)
    if upload.rereading or not (contents.order_assumed or earlier.filter(order_assumed=True).exists()):
        return earlier.none()
    if contents.order_assumed:
        again = earlier.filter(original=upload.original_id, date_order=OTHER[upload.date_order])
        if again.exists():
            return again
    return earlier.filter(pk__in=_with_swapped_tests(contents))


def follow_later_files(upload: Upload) -> None:
    """Give an undone file the date order of its later arrivals.

    Call it before the file is put back. If its tests have come again with the other order, that holds.
    """
    if not upload.order_assumed:
        return
    with suppress(Refused):
        order: Any = upload.date_order
        if contradicted_by(upload, detect.read(originals.read(upload.file), date_order=order)).exists():
            with filing_lock():
                Version.objects.filter(upload=upload.pk, undone=True).update(superseded=True)
                upload.date_order = OTHER[order]
                Upload.objects.filter(pk=upload.pk).update(date_order=upload.date_order)
