import csv
import io
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

from django.core.management.base import BaseCommand, CommandError
from django.db import connection

from clinic.analysis import evidence, predictions, registry
from clinic.analysis.evidence import Showing
from clinic.readers import dates
from clinic.readers.cells import safe_cell
from ml.exams import PictureKind
from ml.models import cards
from ml.models.catalogue import MODELS
from ml.models.contract import Score

SCREENING = "screening"  # a published equation, with no versions


def version_in_use(name: str, simulated: bool) -> tuple[cards.Weights, Showing]:
    """The active version with its evidence rules: the shipped one where there is no clinic yet."""
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        weights = cards.shipped(name)
        return weights, evidence.showing_of(weights.card, None, simulated_patient=simulated)
    version = registry.active_version(name)
    return registry.weights_of(version), evidence.showing(version, simulated_patient=simulated)


def _row(file: str, score: Score, showing: Showing) -> tuple[str, str, str]:
    number = "" if score.probability is None else f"{score.probability:.4f}"
    cautions = list(score.cautions)
    if showing.cannot_rule_out(score.probability):
        cautions.insert(0, "Cannot rule out glaucoma.")
    return file, number, score.reason or " ".join(cautions)


class Command(BaseCommand):
    help = 'Prints file,score,reason as CSV. The score is empty for "cannot tell". Nothing is stored.'
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("model", choices=[*MODELS, SCREENING])
        parser.add_argument(
            "files", nargs="+", metavar="FILE", help="for rnfl-progression, the baseline first"
        )
        parser.add_argument("--eye", choices=["OD", "OS"], help="of pictures that do not say")
        parser.add_argument(
            "--shows",
            action="append",
            default=[],
            choices=get_args(PictureKind),
            help="what the pictures show; repeat it for several kinds in turn",
        )
        dates.add_order_option(parser)
        parser.add_argument("--simulated", action="store_true", help="the files are of simulated eyes")

    def handle(self, *args: Any, model: str, files: list[str], simulated: bool, **options: Any) -> None:
        if missing := [file for file in files if not Path(file).is_file()]:
            raise CommandError(f"There is no file {missing[0]}.")
        if model == SCREENING:
            from clinic.analysis import screening

            return self.print_table(screening.COLUMNS, screening.predict(files, options["date_order"]))
        try:
            weights, showing = version_in_use(model, simulated)
            if showing.runs:
                reading = {name: options[name] for name in ("shows", "eye", "date_order")}
                rows = list(predictions.predict(MODELS[model], weights, files, **reading))
            else:
                rows = [(file, Score(probability=None, reason=evidence.NOT_RUN)) for file in files]
        except (cards.BadWeights, OSError) as error:
            raise CommandError(error) from error
        if not rows:
            raise CommandError(f"{model} compares files: give the baseline and then at least one follow-up.")
        scale = "Scores run from 0 ({}) to 1 ({}).".format(*map(str.lower, showing.scale))
        notes = scale, evidence.TRAINING_NOTES[weights.card.evidence], showing.misses
        self.stderr.write(" ".join(filter(None, notes)), str)
        self.print_table(("file", "score", "reason"), (_row(file, score, showing) for file, score in rows))

    def print_table(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        writer = csv.writer(table := io.StringIO(), lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(map(safe_cell, row) for row in rows)
        self.stdout.write(table.getvalue())
