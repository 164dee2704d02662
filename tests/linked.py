"""Exporting the linked tables, and holding `analyze` on them against the clinic's own results."""

import csv
import io
import zipfile

import pytest
from django.core.management import call_command

from clinic.analysis import progression
from clinic.records.models import Eye
from clinic.reports import research


def export(path, **options):
    call_command("export_research", path, stdout=io.StringIO(), stderr=io.StringIO(), **options)
    return path


def rows_of(archive, table):
    with zipfile.ZipFile(archive) as opened:
        return list(csv.DictReader(io.StringIO(opened.read(f"{table}.csv").decode())))


def analysed(path, out):
    """The rows of eyes.csv by patient and eye."""
    call_command("analyze", path, out=out, stdout=io.StringIO(), stderr=io.StringIO())
    rows = csv.DictReader(io.StringIO((out / "eyes.csv").read_text("utf-8")))
    return {(row["patient"], row["eye"]): row for row in rows}


def differences(results):
    """Each analysed eye of the clinic whose verdict, reading, p-value or rate is not the one in `results`."""
    found = []
    for eye in Eye.objects.select_related("patient"):
        if analysis := progression.standing(eye).value:
            verdict = analysis.verdict
            own = verdict.state, verdict.reading, verdict.change_p, verdict.rate and verdict.rate.per_year
            row = results[research.code_of(eye.patient.key, eye.patient.simulated), eye.side]
            numbers = (float(row[name]) if row[name] else None for name in ("change_p", "rate"))
            if (theirs := (row["verdict"], row["reading"], *numbers)) != pytest.approx(own, abs=0.002):
                found.append((eye.patient.shown_id, eye.side, own, theirs))
    return found
