"""What became of a file, in words for a person and in figures for a program."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Count, QuerySet, Sum

from clinic.intake import patient_lists, whereabouts
from clinic.intake.models import Batch, Subject, Upload
from clinic.jobs.models import Job
from clinic.records.revisions import chunks
from ml.verdict.wording import count_of

State = Upload.State
# Each state's label and the class of its badge.
STATES = {
    "pending": ("In progress", ""),
    "imported": ("Imported", "good"),
    "duplicate": ("Already here", ""),
    "waiting": ("Waiting", "warn"),
    "refused": ("Refused", "bad"),
    "failed": ("Failed", "bad"),
    "unpacked": ("Unpacked", ""),
    "undone": ("Undone", ""),
    "dismissed": ("Set aside", ""),
}


@dataclass
class Outcome:
    id: int
    name: str
    state: str = "pending"  # a key of STATES
    message: str = ""
    format: str = ""
    new: int = 0  # tests
    known: int = 0
    held: int = 0
    taken_off: int = 0
    moved: int = 0
    problems: list[tuple[int | None, str]] = field(default_factory=list)
    patients: list[UUID] = field(default_factory=list)

    @property
    def label(self) -> str:
        return STATES[self.state][0]

    @property
    def badge(self) -> str:
        return STATES[self.state][1]


def _read(upload: Upload, outcome: Outcome, tallies: dict[str, dict], reason: str) -> tuple[str, str]:
    listing = upload.format == patient_lists.FORMAT
    noun = "patient" if listing else upload.loose.get("kind", "test")
    whose = "" if listing else f" of {count_of(len(outcome.patients), 'patient')}"
    discarded = tallies.get(Subject.State.DISCARDED, {}).get("tests", 0)
    parts = {
        count_of(outcome.new, f"new {noun}") + whose: outcome.new,
        f"{count_of(outcome.known, noun)} already on record": outcome.known,
        f"{count_of(outcome.held, noun)} waiting for a decision": outcome.held,
        f"{count_of(outcome.taken_off, noun)} taken off the record by a person": outcome.taken_off,
        f"{count_of(outcome.moved, noun)} since moved to another patient": outcome.moved,
        f"{count_of(discarded, noun)} set aside": discarded,
        f"{count_of(upload.faults, 'row')} skipped": upload.faults,
    }
    summary = "; ".join(text for text, count in parts.items() if count)
    if upload.loose and (outcome.new or outcome.known):
        summary = f"On the patient's timeline as a {noun}" if outcome.new else "Already on record"
    state = "waiting" if outcome.held else "imported" if outcome.new else "duplicate" if outcome.known else ""
    return state or "dismissed", " ".join(filter(None, [summary and f"{summary}.", reason, upload.message]))


def _verdict(upload: Upload, outcome: Outcome, tallies: dict[str, dict], reason: str) -> tuple[str, str]:
    if upload.state in Upload.BUSY:
        if upload.job and upload.job.status == Job.Status.FAILED:
            return "failed", f"{upload.job.message} The file is kept."
        return "pending", "Being undone." if upload.state == State.UNDOING else ""
    if upload.state == State.READ:
        return _read(upload, outcome, tallies, reason)
    if upload.state == State.UNPACKED:
        return "unpacked", "Its files are listed on their own."
    if upload.state == State.UNDONE:
        if outcome.patients:
            return "undone", "The same file came in another upload, which keeps its tests on the records."
        return "undone", "Its tests have been taken off the records, but for any that another file brought."
    if upload.dismissed:
        return "dismissed", upload.message
    if upload.state == State.LOOSE:
        return (
            "waiting",
            f"A {upload.loose['kind']}: confirm its patient, eye and date. {upload.message}".strip(),
        )
    return "waiting" if upload.state == State.DATES else "refused", upload.message


def of_all(uploads: Sequence[Upload]) -> list[Outcome]:
    tallies: dict[int, dict[str, dict]] = defaultdict(dict)
    without_tests: dict[int, dict[UUID, None]] = defaultdict(dict)
    now = whereabouts.of_files({upload.original_id for upload in uploads if upload.original_id})
    reasons: dict[int, dict[str, None]] = defaultdict(dict)
    for some in chunks(uploads):
        subjects = Subject.objects.filter(upload__in=some)
        for row in subjects.values("upload", "state").annotate(
            tests=Sum("tests"), new=Sum("new"), n=Count("pk")
        ):
            tallies[row["upload"]][row["state"]] = row
        no_tests = [upload for upload in some if now[upload.original_id or 0] == whereabouts.Whereabouts()]
        filed_people = subjects.filter(
            state=Subject.State.FILED, upload__in=no_tests, upload__state=State.READ
        )
        for subject in filed_people.select_related("patient").only("upload", "patient"):
            without_tests[subject.upload_id][subject.owner.survivor.key] = None
        speaking = subjects.filter(state=Subject.State.HELD).exclude(reason="")
        for pk, reason in speaking.values_list("upload", "reason").distinct():
            reasons[pk][reason] = None
    found = []
    for upload in uploads:
        outcome, own = Outcome(upload.pk, upload.name, format=upload.format), tallies[upload.pk]
        here = now[upload.original_id or 0]
        filed = own.get(Subject.State.FILED)
        if filed or upload.state == State.UNDONE:
            outcome.patients = list(here.patients or without_tests[upload.pk])
        if upload.state != State.UNDONE:
            outcome.held = own.get(Subject.State.HELD, {}).get("tests", 0)
        if filed and upload.state != State.UNDONE:
            outcome.taken_off, outcome.moved = (
                min(here.taken_off, filed["tests"]),
                min(here.moved, filed["tests"]),
            )
            outcome.new = min(filed["new"], filed["tests"] - outcome.taken_off)
            outcome.known = filed["tests"] - outcome.taken_off - outcome.new
        outcome.problems = [(row, message) for row, message in upload.problems]
        outcome.state, outcome.message = _verdict(upload, outcome, own, " ".join(sorted(reasons[upload.pk])))
        if upload.state == State.UNDONE:
            outcome.patients = []
        found.append(outcome)
    return found


def of_uploads(uploads: QuerySet) -> list[Outcome]:
    return of_all(list(uploads.select_related("job")))


def of_batch(batch: Batch) -> list[Outcome]:
    return of_uploads(batch.uploads.all())


def of(upload: Upload) -> Outcome:
    """One file's outcome as it stands now, however old `upload` is."""
    return of_uploads(Upload.objects.filter(pk=upload.pk))[0]
