"""Every change to an eye's record raises its revision, so that no earlier result counts as current."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from django.db import transaction
from django.db.models import F
from django.utils.module_loading import import_string

from clinic.records.models import Eye

T = TypeVar("T")


def chunks(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Pieces small enough for one query's parameters."""
    return (items[start : start + size] for start in range(0, len(items), size))


def changed(eye_ids: Iterable[int], *, bulk: bool = False) -> None:
    """Raise these eyes' revisions and queue their analysis. Call it in the transaction that changed them."""
    with transaction.atomic():
        for ids in chunks(sorted(set(eye_ids))):
            Eye.objects.filter(pk__in=ids).update(revision=F("revision") + 1)
            for react in import_string("clinic.wiring.AFTER_CHANGE"):
                react(ids, bulk)
