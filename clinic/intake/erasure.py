"""Taking one person out of the stored files and their names."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.intake import batches, searching, shares
from clinic.intake.file_names import FileNames
from clinic.intake.models import Subject, Upload
from clinic.intake.shares import WHOLE, Share
from clinic.intake.traces import Traces
from clinic.readers.contents import Refused
from clinic.readers.redact import redact
from clinic.records import originals
from clinic.records.locks import filing_lock
from clinic.records.models import Original, Source
from clinic.records.revisions import chunks

TRIES = 3  # at rewriting the files before taking the lock, in case more arrive meanwhile


@dataclass(frozen=True)
class Cut:
    """A file that holds the person, and the rows of others in it."""

    original: Original
    keep: frozenset[int]


class Erasure:
    """The files' part in erasing a person. It remembers the slow work, so that the lock is held briefly."""

    def __init__(self, person: Traces) -> None:
        self.person = person
        self.searched: dict[Original, Share] = {}
        self.rewritten: dict[Cut, bytes | None] = {}  # None: it cannot be divided
        self.names = FileNames(person)

    def cuts(self) -> list[Cut]:
        """Every stored file that holds anything of the person, as things stand now."""
        subjects, theirs = self.person.subjects(), shares.files_of(self.person)
        doubtful = searching.files_to_search()
        without_them = {original for original, share in self.searched.items() if not share.mine}
        found = []
        for original in sorted(theirs | (doubtful - without_them), key=lambda one: one.pk):
            share = shares.share_of(original, self.person, subjects)
            if original in doubtful:
                if original not in self.searched:
                    self.searched[original] = searching.search(original, self.person, share)
                share.mine |= self.searched[original].mine
                share.others |= self.searched[original].others
            # A test that was moved to another patient stays theirs, but its row still names this one.
            for subject in subjects:
                if subject.upload.original_id == original.pk:
                    share.mine.update(subject.rows or [WHOLE])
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

    def run(self, by: User | None, then: Callable[[], None]) -> None:
        """Erase the person from the files, and do `then` in the same transaction."""
        for tries_left in reversed(range(TRIES)):
            self.names.read()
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
        self.names.scrub(Upload.objects.filter(Q(pk__in=touched) | Q(pk__in=archives)))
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
        self._hand_over_subjects()

    def _hand_over_subjects(self) -> None:
        """A file that was given to this person by mistake stays on record with whoever has its tests."""
        for subject in Subject.objects.filter(patient__in=self.person.records).select_related("upload"):
            sources = Source.objects.filter(original=subject.upload.file, row__in=subject.rows or [WHOLE])
            others = sources.exclude(exam__eye__patient__in=self.person.records)
            if holder := others.values_list("exam__eye__patient", flat=True).first():
                Subject.objects.filter(pk=subject.pk).update(patient=holder, made_patient=False)

    def _replace(self, cut: Cut, data: bytes) -> Original:
        original = cut.original
        copy = originals.keep(data, self.person.mentions.scrubbed(original.name))
        Original.objects.filter(pk=copy.pk).update(format=original.format)
        for upload in original.uploads.all():
            upload.problems = [[row, message] for row, message in upload.problems if row in cut.keep]
            upload.original, upload.faults, upload.size = copy, len(upload.problems), copy.size
            upload.save(update_fields=["problems", "original", "faults", "size"])
        # The same table may have been redacted before, to the same copy.
        known = Exists(copy.sources.filter(exam=OuterRef("exam"), row=OuterRef("row")))
        # Row 0 is a document, which stands for the whole file and may be another patient's.
        for rows in chunks(sorted(cut.keep | {WHOLE})):
            original.sources.filter(~known, row__in=rows).update(original=copy)
            original.versions.filter(row__in=rows).update(original=copy)
        # A worker may have the old file in hand.
        batches.read_again(copy.uploads.filter(state=Upload.State.PENDING), None)
        return copy
