import os
import tempfile
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.http import QueryDict

from clinic.accounts import audit
from clinic.reports import research, research_archive, research_jobs
from clinic.reports.models import ResearchExport
from clinic.review.service.filters import Filters


def _filters(cohort: str) -> Filters:
    """A mistyped name must not export everyone, and nor must a worklist's view, which is no filter."""
    asked = QueryDict(cohort.rpartition("?")[2])
    if unknown := [name for name in asked if name not in Filters.base_fields]:
        raise CommandError(f"There is no filter {unknown[0]}. There are {', '.join(Filters.base_fields)}.")
    filters = Filters(asked)
    if not filters.is_valid():
        raise CommandError(" ".join(filters.problems))
    return filters


def _write(draft: Path, export: ResearchExport) -> Counter[str]:
    totals: Counter[str] = Counter()

    def parts() -> Iterator[research.Part]:
        for some, _share in research_jobs.batches(export):
            if keys := [part.patient.key for part in some if part.lines or part.tables]:
                audit.record(None, "exported", "research export", keys)
            totals.update(
                patients=len(keys), tests=sum(p.tests for p in some), omitted=sum(p.omitted for p in some)
            )
            yield from some

    with draft.open("wb") as out:
        if export.linked:
            research_archive.write(out, (part.tables for part in parts()), export.about)
        else:
            out.write(research.header_of(export.points).encode())
            out.writelines(part.lines.encode() for part in parts())
    return totals


class Command(BaseCommand):
    help = "Write a research export, without identities and with shifted dates."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file", type=Path, help="a new FILE.zip of linked tables, or FILE.csv for one exam table"
        )
        parser.add_argument(
            "--cohort", default="", help="filters as an address has them: 'age_under=70&stage=severe'"
        )

    def handle(self, *_: Any, file: Path, cohort: str, **options: Any) -> None:
        if file.exists():
            raise CommandError(f"{file} exists already. Name a new file.")
        export = research_jobs.planned(_filters(cohort), linked=file.suffix.lower() == ".zip")
        try:
            # A table that stops halfway would look whole, so it gets its name only at the end.
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                (draft := Path(folder) / "draft").touch(0o600)
                totals = _write(draft, export)
                os.replace(draft, file)
        except OSError as error:
            raise CommandError(f"{file} cannot be written: {error.strerror}.") from error
        self.stderr.write(
            "Patients: {patients}. Tests: {tests}. Tests omitted: {omitted}.".format_map(totals), str
        )
        self.stdout.write(str(file))
