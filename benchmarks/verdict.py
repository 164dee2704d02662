"""The verdict and the forecast, through the library and the commands."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from benchmarks.fields import simulated_eyes
from benchmarks.harness import ROOT, Case
from clinic.readers.contents import Identity, Reading
from clinic.readers.exam_table import write_exam_table
from ml.exams import SECTORS, EyeRecord, RnflScan
from ml.verdict.analysis import analyse_eye

VISITS = {"small": 5, "usual": 10, "large": 100}
FIELDS = {"small": 100, "usual": 9_071, "large": 90_713}  # the large one is the study's cohort
EVERY_VISIT_FIELDS = {"small": 100, "usual": 1_000, "large": 5_000}


def _records(eyes: int, visits: int) -> list[EyeRecord]:
    rng = np.random.default_rng(0)
    return [
        EyeRecord(
            fields=fields,
            scans=tuple(
                RnflScan(
                    eye=f.eye, date=f.date, age=f.age, sectors_um={s: rng.normal(90, 3) for s in SECTORS}
                )
                for f in fields
            ),
        )
        for fields in simulated_eyes(eyes, visits)
    ]


def _table(path: Path, fields: int, visits: int) -> int:
    """Ninety distinct eyes under as many names as it takes. Returns the number of eyes."""
    readings = (
        Reading(Identity(patient_id="@"), replace(f, device=None))
        for e in simulated_eyes(90, visits)
        for f in e
    )
    header, *rows = write_exam_table(readings).decode().splitlines()
    with path.open("w") as file:
        print(header, file=file)
        for row in range(fields):
            print(row // visits, rows[row % len(rows)].partition(",")[2], sep=",", file=file)
    return -(-fields // visits)


def _command(*arguments: object) -> Callable[[], str]:
    def run() -> str:
        line = [sys.executable, str(ROOT / "manage.py"), *map(str, arguments)]
        process, peak = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
        while process.status() != psutil.STATUS_ZOMBIE:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert process.wait() == 0
        return f"the command's own peak is {peak / 2**20:.0f} MB"

    return run


def cases(size: str) -> Iterator[Case]:
    records = _records(18, VISITS[size])
    described = f"{len(records)} eyes of {VISITS[size]} fields and scans"
    target_s = 0.02 * len(records) if size == "usual" else None
    yield Case("Verdict, events", "library", described, lambda: [*map(analyse_eye, records)], target_s)

    with tempfile.TemporaryDirectory() as folder:
        table, when, large = Path(folder, "table.csv"), Path(folder, "when.csv"), size == "large"
        eyes = _table(table, FIELDS[size], 7)
        when.write_text("patient,eye,date\n" + "".join(f"{eye},OS,2005-01-01\n" for eye in range(eyes)))
        described, analyze = f"{FIELDS[size]:,} fields", ("analyze", table, "--out", folder)
        yield Case("`analyze`", "command", described, _command(*analyze), 300 if large else None, 1)
        methods = _command(*analyze, "--methods-only")
        yield Case("`analyze --methods-only`", "command", described, methods, 30 if large else None, 1)
        yield Case("`forecast`", "command", f"{eyes:,} eyes", _command("forecast", table, when), repeat=1)

        _table(table, EVERY_VISIT_FIELDS[size], 10)
        described, every = f"{EVERY_VISIT_FIELDS[size]:,} fields", _command(*analyze, "--every-visit")
        yield Case("`analyze --every-visit`", "command", described, every, 40 if large else None, 1)
