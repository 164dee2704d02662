from collections import defaultdict
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from clinic.readers.contents import Refused
from clinic.readers.detect import read
from ml.exams import EyeRecord, Field
from ml.fields.change import NORMALISATIONS
from ml.models.cards import card_markdown, save_version
from ml.training.recipes.field_classifiers import label_by_vote, train_on_vote


class Command(BaseCommand):
    help = "Train the six field classifiers on the vote in an exam table. Writes the weights and their card."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("table", type=Path)
        parser.add_argument("--out", type=Path, required=True, help="a folder for the weights and the card")
        parser.add_argument("--normalisation", choices=NORMALISATIONS, default=NORMALISATIONS[0])
        parser.add_argument("--credit", help="where the data came from, for the card")

    def handle(
        self, *_: Any, table: Path, out: Path, normalisation: str, credit: str | None, **__: Any
    ) -> None:
        eyes: dict[tuple[str, str], list[Field]] = defaultdict(list)
        try:
            contents = read(table.read_bytes())
            for problem in contents.problems:
                self.stderr.write(f"{table.name}, row {problem.row} was skipped: {problem.message}")
            for reading in contents.readings:
                if isinstance(reading.exam, Field):
                    eyes[reading.identity.patient_id, reading.exam.eye].append(reading.exam)
            voted = label_by_vote((who, EyeRecord(fields=tuple(own))) for (who, _), own in eyes.items())
        except (OSError, Refused, ValueError) as error:
            raise CommandError(f"{table.name}: {error}") from error
        command = (
            f"./run manage train_field_classifiers {table.name} --normalisation {normalisation} --out {out}"
        )
        card, tensors = train_on_vote(
            voted, normalisation, credit or f"{table.name}.", command, lambda _, text: self.stderr.write(text)
        )
        self.stdout.write(card_markdown(save_version(card, tensors, out)))
