"""Taking one person out of the names of files, and leaving other people's as they are."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import accumulate

from django.db.models import QuerySet

from clinic.intake.matching import identity_of
from clinic.intake.mentions import Mentions
from clinic.intake.models import Upload
from clinic.intake.traces import Traces
from clinic.records.models import Original
from clinic.records.revisions import chunks


def _paths(name: str) -> list[str]:
    """Each folder or archive that the file lies in, and then the file."""
    return list(accumulate(name.split("/"), "{}/{}".format))


def _own_words(upload: Upload) -> Mentions | None:
    """How the file's one person is described, by the file and by their record."""
    subjects = list(upload.subjects.select_related("patient")[:2])
    if len(subjects) != 1:
        return None
    records = [subjects[0].owner.survivor] if subjects[0].patient else []
    return Mentions([subjects[0].identity, *map(identity_of, records)])


@dataclass
class FileNames:
    person: Traces
    naming: set[int] = field(default_factory=set)  # the uploads whose names mention the person
    read_to: int = 0

    def read(self) -> None:
        """Look through the names that have come since the last look. The first look needs no lock."""
        for pk, name in Upload.objects.filter(pk__gt=self.read_to).values_list("pk", "name").iterator():
            self.read_to = max(self.read_to, pk)
            if self.person.mentions.stand_in(name):
                self.naming.add(pk)

    def _without_person(self, name: str, their_paths: Collection[str], but: Mentions | None) -> str:
        mentions = self.person.mentions
        parts = [
            mentions.scrubbed(part, but) if path in their_paths or mentions.stand_in(part) else part
            for part, path in zip(name.split("/"), _paths(name), strict=True)
        ]
        name = "/".join(parts)
        return (mentions.scrubbed(name, but) if mentions.stand_in(name) else name)[:255]

    def scrub(self, theirs: QuerySet[Upload]) -> None:
        """`theirs` are the uploads that hold the person. Others may lie in the same folders and archives."""
        self.read()
        own = dict(theirs.values_list("pk", "name"))
        their_paths = {path for name in own.values() for path in _paths(name)}
        beside = Upload.objects.filter(batch__in=theirs.values("batch")).values_list("pk", "name")
        telling = {path for path in their_paths if self.person.mentions.scrubbed(path) != path}
        near = {pk for pk, name in beside if telling.intersection(_paths(name))}
        for ids in chunks(sorted(self.naming | near | own.keys())):
            for upload in Upload.objects.filter(pk__in=ids).select_related("original").defer("problems"):
                self._scrub_one(upload, telling, holds_them=upload.pk in own)

    def _scrub_one(self, upload: Upload, their_paths: Collection[str], *, holds_them: bool) -> None:
        mentions = self.person.mentions
        but = None if holds_them or upload.state == Upload.State.UNPACKED else _own_words(upload)
        name, message = self._without_person(upload.name, their_paths, but), upload.message
        if mentions.clues(message) and (holds_them or self.person.mentioned_in(message)):
            message = mentions.scrubbed(message)
        if (name, message) != (upload.name, upload.message):
            Upload.objects.filter(pk=upload.pk).update(name=name, message=message)
        if upload.original and upload.file.name == upload.name.rpartition("/")[2]:
            Original.objects.filter(pk=upload.file.pk).update(name=name.rpartition("/")[2])
