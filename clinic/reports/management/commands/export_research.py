import os
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError


class Command(BaseCommand):
    help = "Write every field and RNFL scan as an exam table, without identities and with shifted dates."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="the CSV file to make; it must not exist")

    def handle(self, *_: Any, file: Path, **options: Any) -> None:
        from clinic.accounts import audit
        from clinic.reports import research

        if file.exists():
            raise CommandError(f"{file} exists already. Name a new file.")
        points, newest_exam = research.extent()
        patients = tests = omitted = 0
        try:
            # A table that stops halfway would look whole, so it gets its name only at the end.
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                (draft := Path(folder) / "draft").touch(0o600)
                with draft.open("w", encoding="utf-8", newline="") as out:
                    out.write(research.header_of(points))
                    for parts, _share in research.batches(points, newest_exam):
                        if keys := [part.patient.key for part in parts if part.tests]:
                            audit.record(None, "exported", "research export", keys)
                        out.writelines(part.lines for part in parts)
                        patients += len(keys)
                        tests += sum(part.tests for part in parts)
                        omitted += sum(part.omitted for part in parts)
                os.replace(draft, file)
        except OSError as error:
            raise CommandError(f"{file} cannot be written: {error.strerror}.") from error
        self.stderr.write(f"Patients: {patients}. Tests: {tests}. Tests omitted: {omitted}.", str)
        self.stdout.write(str(file))
