"""Starting, backing up, checking and restoring, and the admin's pages."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import psutil
from django.conf import settings
from django.urls import reverse

from benchmarks.faults import dicom, readings_of
from benchmarks.harness import Case, client
from benchmarks.servers import free_port, wait_for
from benchmarks.stack import fetch
from clinic.accounts import audit
from clinic.intake import batches
from clinic.jobs import running
from clinic.readers.exam_table import write_exam_table
from clinic.records.models import Patient

ARCUATE = [sys.executable, "-m", "clinic.cli"]


def _manage(*arguments: object, **env: str) -> None:
    subprocess.run(
        [*ARCUATE, "manage", *map(str, arguments)], env=os.environ | env, check=True, capture_output=True
    )


def _restore() -> None:
    with tempfile.TemporaryDirectory() as home:
        _manage("restore", settings.BACKUP_FOLDER, ARCUATE_HOME=home)


def _first_start(command: str) -> str:
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"ARCUATE_HOME": home}
        with subprocess.Popen(
            [*ARCUATE, command, "--port", str(port)], env=env, stdout=subprocess.DEVNULL
        ) as server:
            try:
                wait_for(lambda: fetch(port, "/healthz").status == 200, "/healthz")
                fetch(port, "/sign-in/")
                [web] = [child for child in psutil.Process(server.pid).children() if "web" in child.cmdline()]
                return f"the idle web process holds {web.memory_info().rss / 1e6:.0f} MB"
            finally:
                server.terminate()


def cases(size: str) -> Iterator[Case]:
    count = {"small": 20, "usual": 200, "large": 2_000}[size]
    if size == "usual":
        yield Case("First start to /healthz", "command", "empty clinic", lambda: _first_start("serve"), 30, 1)
        yield Case("First start to /healthz", "command", "demo", lambda: _first_start("demo"), 30, 1)
    people = [readings_of(number, 8) for number in range(count)]
    files = [file for readings in people for file in dicom(readings[-1]).items()]
    batches.receive(
        [("table.csv", write_exam_table(r for readings in people for r in readings[:-1])), *files]
    )
    running.run_pending("today", "bulk")
    keys = list(Patient.objects.values_list("key", flat=True))
    for _ in range(50):
        audit.record(None, "saw", "overview", keys)

    store = f"{count:,} patients, {8 * count:,} fields, {count + 1:,} files"
    yield Case("Backup", "command", store, lambda: _manage("backup"), repeat=1)
    yield Case("Verify", "command", store, lambda: _manage("verify"), repeat=1)
    yield Case("Restore", "command", store, _restore, repeat=1)
    admin = client("admin")
    for feature, address in {
        "Status": reverse("operations:status"),
        "One patient's audit trail": reverse("operations:patient_trail", args=[keys[0]]),
        "Admin's list of exams": reverse("admin:records_exam_changelist"),
    }.items():
        yield Case(feature, "page", store, lambda address=address: admin.get(address), 1)
    yield Case(
        "Export a patient", "page", store, lambda: admin.post(reverse("operations:export", args=[keys[0]]))
    )
    patient = Patient.objects.get(key=keys[0])
    erase = reverse("operations:erase", args=[patient.key])
    yield Case(
        "Erase a patient",
        "page",
        store,
        lambda: admin.post(erase, {"confirmation": patient.shown_id}),
        repeat=1,
    )
