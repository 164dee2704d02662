"""Putting exams on eyes. The same test is one exam however often, and in whatever order, it arrives."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Exists, F, OuterRef, Q

from clinic.readers.contents import Richness
from clinic.records import same_test, settling
from clinic.records.locks import filing_lock
from clinic.records.models import Correction, Original, Source, Version
from clinic.records.revisions import chunks
from ml import codec, exams


@dataclass(frozen=True, slots=True)
class Filing:
    eye_id: int
    value: exams.Exam  # give it an age only if the file stated one
    richness: Richness = Richness.NATIVE
    original: Original | None = None
    row: int | None = None
    upload: int | None = None


@dataclass(frozen=True, slots=True)
class Filed:
    exam_id: int  # 0 for a test that a person took off this record, which stays off
    new: bool


def version_of(filing: Filing) -> Version:
    """Encode an exam for filing. This is the slow part, and needs no lock."""
    value: Any = filing.value
    pixels = getattr(value, "pixels", None)
    return Version(
        eye_id=filing.eye_id,
        kind=value.kind,
        date=value.date,
        excluded=value.excluded[:200],
        fingerprint=same_test.fingerprint(value),
        richness=filing.richness,
        payload=codec.encode(value if pixels is None else replace(value, pixels=None)),
        png=b"" if pixels is None else settling.png_of(pixels),
        original_id=filing.original.pk if filing.original else None,
        row=filing.row or 0,
        upload=filing.upload,
    )


def _follow_corrections(arriving: Sequence[Version]) -> list[tuple[Version, Any]]:
    """A test that a person has moved or removed goes the same way when it is exported again."""
    moved = defaultdict(list)
    removals = Correction.objects.filter(
        kind=Correction.Kind.REMOVAL, reversed_at=None, versions=OuterRef("pk")
    )
    for ids in chunks(sorted({version.eye_id for version in arriving})):
        corrected = Version.objects.filter(home__in=ids).annotate(removed=Exists(removals))
        for earlier in corrected.filter(Q(removed=True) | ~Q(eye=F("home"))).defer("png"):
            moved[earlier.home_id, earlier.date, earlier.kind].append(earlier)
    followers = []
    for version in arriving if moved else ():
        for earlier in moved.get(settling.day_of(version), ()):
            if earlier.richness == Richness.TRANSCRIBED and earlier.removed:
                continue  # a slip in typing says nothing against the export
            if earlier.fingerprint == version.fingerprint or same_test.are_one(
                settling.as_read(earlier), settling.as_read(version)
            ):
                version.eye_id, version.mirrored = earlier.eye_id, earlier.mirrored
                followers.append((version, earlier))
                break
    return followers


def _follow_dates(arriving: Sequence[Version]) -> None:
    """A file sent again must not bring back a date that an admin has corrected."""
    dates = defaultdict(list)
    for ids in chunks(sorted({version.eye_id for version in arriving})):
        sources = Source.objects.filter(exam__eye__in=ids)
        for *key, date in sources.values_list(
            "original", "row", "exam__eye", "exam__fingerprint", "exam__date"
        ):
            dates[tuple(key)].append(date)
    for version in arriving if dates else ():
        known = dates.get((version.original_id, version.row, version.eye_id, version.fingerprint), [])
        if version.row and len(known) == 1:
            version.date = known[0]


def file_versions(arriving: Sequence[Version], *, bulk: bool = False, by_hand: bool = False) -> list[Filed]:
    """Put versions on their eyes. `by_hand`: a person has just said where, whatever was corrected before."""
    with filing_lock():
        for version in arriving:
            version.home_id = version.eye_id
        followers = [] if by_hand else _follow_corrections(arriving)
        _follow_dates(arriving)
        removed = {id(version) for version, earlier in followers if earlier.removed}
        fresh = settling.settle([version for version in arriving if id(version) not in removed], bulk=bulk)
        for version, earlier in followers:
            if not version.pk and version.exam_id in fresh:
                version.save()
            if version.pk:
                version.corrections.set(earlier.corrections.filter(reversed_at=None).exclude(kind="removal"))
    filed = []
    for version in arriving:
        filed.append(Filed(version.exam_id or 0, version.exam_id in fresh))
        fresh.discard(version.exam_id or 0)
    return filed


def file_exams(filings: Sequence[Filing], *, bulk: bool = False, by_hand: bool = False) -> list[Filed]:
    """Store each exam, or link it to the same test already there. Eyes that change are analysed again."""
    return file_versions([version_of(filing) for filing in filings], bulk=bulk, by_hand=by_hand)
