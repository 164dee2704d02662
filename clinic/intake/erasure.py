"""Taking one person out of the stored files and their names."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef, Q, QuerySet

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.intake import batches, shares
from clinic.intake.models import Subject, Upload
from clinic.intake.shares import WHOLE, Share
from clinic.intake.traces import Traces
from clinic.readers import detect, signatures
from clinic.readers.contents import DateOrder, Refused
from clinic.readers.errors import named_errors
from clinic.readers.redact import redact
from clinic.readers.table_files import candidate_sheets, is_workbook
from clinic.records import originals
from clinic.records.locks import filing_lock
from clinic.records.models import Original
from clinic.records.revisions import chunks

State = Upload.State
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")
TRIES = 3  # at rewriting the files before taking the lock, in case more arrive meanwhile


@dataclass(frozen=True)
class Cut:
    """A file that holds the person, and the rows of others in it."""

    original: Original
    keep: frozenset[int]


def _lines(data: bytes) -> list[tuple[int, str]]:
    """A table's rows as text, or any other file as one."""
    is_table = is_workbook(data) or not any(
        check(data)
        for check in (signatures.is_dicom, signatures.is_pdf, signatures.is_picture, signatures.is_xml)
    )
    if is_table:
        with suppress(Refused), named_errors():
            known = detect.any_table(data, "dmy")
            sheets = [known.sheet] if known else candidate_sheets(data)
            return [(line, " ".join(texts)) for sheet in sheets for line, texts in sheet.rows()]
    return [(WHOLE, data.decode(errors="replace"))]


def _search(original: Original, person: Traces) -> Share:
    """Whose each row is in a file that has not gone in, of which only the file itself can tell."""
    try:
        data = originals.read(original)
    except originals.Lost:
        return Share()
    share, readable = Share(), False
    for order in ORDERS:
        with suppress(Refused):
            contents, readable = detect.read(data, date_order=order), True
            for item in contents.items:
                (share.mine if person.fits(item.identity) else share.others).add(item.row or WHOLE)
            for report in contents.unconfirmed:
                (share.mine if person.fits(report.identity) else share.others).add(report.row or WHOLE)
    for line, text in _lines(data):
        if line not in share.others and person.mentioned_in(text, loosely=not readable):
            share.mine.add(line)
        elif line != WHOLE:
            share.others.add(line)
    return share


@dataclass
class Erasure:
    """The files' part in erasing a person. It remembers the slow work, so that the lock is held briefly."""

    person: Traces
    searched: dict[Original, Share] = field(default_factory=dict)
    rewritten: dict[Cut, bytes | None] = field(default_factory=dict)  # None: it cannot be divided
    naming: set[int] = field(default_factory=set)  # the uploads whose names mention the person
    names_read_to: int = 0

    def cuts(self) -> list[Cut]:
        """Every stored file that holds anything of the person, as things stand now."""
        subjects = self.person.subjects()
        unread = Q(state__in=[State.PENDING, State.DATES, State.REFUSED]) | Q(
            state=State.UNDONE, subjects=None
        )
        unsearched = set(Original.objects.filter(uploads__in=Upload.objects.filter(unread)))
        found = []
        for original in sorted(shares.files_of(self.person) | unsearched, key=lambda one: one.pk):
            share = shares.share_of(original, self.person, subjects)
            # A test that was moved to another patient stays theirs, but its row still names this one.
            for subject in subjects:
                if subject.upload.original_id == original.pk:
                    share.mine.update(subject.rows or [WHOLE])
            if original in unsearched:
                if original not in self.searched:
                    self.searched[original] = _search(original, self.person)
                share.mine |= self.searched[original].mine
                share.others |= self.searched[original].others
            if share.mine:
                found.append(Cut(original, frozenset(share.others - share.mine - {WHOLE})))
        return found

    def rewrite(self, cut: Cut) -> bytes | None:
        """The file with only the others' rows, unless it has none, is lost or cannot be divided."""
        if cut not in self.rewritten:
            self.rewritten[cut] = None
            with suppress(Refused):
                self.rewritten[cut] = redact(originals.read(cut.original), cut.keep) if cut.keep else None
        return self.rewritten[cut]

    def _read_names(self) -> None:
        for pk, name in Upload.objects.filter(pk__gt=self.names_read_to).values_list("pk", "name").iterator():
            self.names_read_to = max(self.names_read_to, pk)
            if self.person.mentioned_in(name, loosely=True):
                self.naming.add(pk)

    def run(self, by: User | None, then: Callable[[], None]) -> None:
        """Erase the person from the files, and do `then` in the same transaction."""
        for tries_left in reversed(range(TRIES)):
            self._read_names()
            for cut in self.cuts():
                if cut not in self.rewritten and (data := self.rewrite(cut)):
                    originals.expect(data)
            with filing_lock():
                cuts = self.cuts()
                if tries_left and any(cut.keep and cut not in self.rewritten for cut in cuts):
                    continue
                self._apply(cuts, by)
                return then()

    def _apply(self, cuts: list[Cut], by: User | None) -> None:
        subjects = [subject.pk for subject in self.person.subjects()]
        touched = Upload.objects.filter(original__in=[cut.original for cut in cuts])
        archives = {pk for pk in touched.values_list("archive", flat=True) if pk}
        self._scrub_names(
            Upload.objects.filter(Q(pk__in=touched) | Q(pk__in=archives) | Q(archive__in=archives))
        )
        # An archive is kept only if part of it could not be unpacked, and it cannot be divided.
        kept_archives = set(Original.objects.filter(uploads__in=archives)) - {cut.original for cut in cuts}
        for cut in [*cuts, *(Cut(original, frozenset()) for original in kept_archives)]:
            copy = self._replace(cut, data) if (data := self.rewrite(cut)) else None
            hashes = {"old": cut.original.sha256, "new": copy.sha256 if copy else None}
            what = "original redacted" if copy else "original deleted"
            audit.record(by, "changed", what, [record.key for record in self.person.records[:1]], **hashes)
            if copy != cut.original:
                originals.delete(cut.original)
        Upload.objects.filter(pk__in=archives, members=None).delete()
        Subject.objects.filter(pk__in=subjects).delete()

    def _scrub_names(self, related: QuerySet[Upload]) -> None:
        self._read_names()
        for ids in chunks(sorted(self.naming.union(related.values_list("pk", flat=True)))):
            for upload in Upload.objects.filter(pk__in=ids).select_related("original"):
                name, message = self.person.scrubbed(upload.name)[:255], upload.message
                if self.person.mentioned_in(message, loosely=True):
                    message = self.person.scrubbed(message)
                if (name, message) != (upload.name, upload.message):
                    Upload.objects.filter(pk=upload.pk).update(name=name, message=message)
                if upload.original and (name := self.person.scrubbed(upload.file.name)) != upload.file.name:
                    Original.objects.filter(pk=upload.file.pk).update(name=name[:255])

    def _replace(self, cut: Cut, data: bytes) -> Original:
        original = cut.original
        copy = originals.keep(data, self.person.scrubbed(original.name))
        Original.objects.filter(pk=copy.pk).update(format=original.format)
        for upload in original.uploads.all():
            upload.problems = [[row, message] for row, message in upload.problems if row in cut.keep]
            upload.original, upload.faults, upload.size = copy, len(upload.problems), copy.size
            upload.save(update_fields=["problems", "original", "faults", "size"])
        # The same table may have been redacted before, to the same copy.
        known = Exists(copy.sources.filter(exam=OuterRef("exam"), row=OuterRef("row")))
        for rows in chunks(sorted(cut.keep)):
            original.sources.filter(~known, row__in=rows).update(original=copy)
            original.versions.filter(row__in=rows).update(original=copy)
        # A worker may have the old file in hand.
        batches.read_again(copy.uploads.filter(state=State.PENDING), None)
        return copy
