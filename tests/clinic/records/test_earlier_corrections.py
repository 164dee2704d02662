"""`corrected_by_0.1.0.zip` is a backup of simulated patients A to G, made by that release after this:

- B was merged into A, B's upload undone, the merge reversed and the upload put back, which left it on A.
- D was merged into C, and then a second test came under D's id.
- E's test was moved to F and on to G, and F was erased.

A test's month is its patient's place in the alphabet.
"""

import shutil
from pathlib import Path

from clinic.jobs import running
from clinic.operations import backups
from clinic.records import merging
from clinic.records.models import Correction, Exam, Patient


def months():
    found = {}
    for exam in Exam.objects.order_by("date"):
        found.setdefault(exam.eye.patient.shown_id, []).append(exam.date.month)
    return found


def test_an_upgrade_returns_strays_and_keeps_every_merge_reversible(whole_db, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("corrected_by_0.1.0.zip"), tmp_path / "backup")
    backups.restore(tmp_path / "backup")
    running.run_next("today")
    assert months() == {"A": [1], "B": [2], "C, D": [3, 4, 4], "G": [5, 7]}

    merging.unmerge(Correction.objects.get(kind="merge", reversed_at=None), None)
    g, e = (Patient.objects.get(identifiers__value=name) for name in "GE")
    merging.unmerge(merging.merge(g, e, None), None)
    assert months() == {"A": [1], "B": [2], "C": [3], "D": [4, 4], "G": [5, 7]}
