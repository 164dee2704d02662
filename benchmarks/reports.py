"""The patient's page, the reports and the research export."""

import datetime as dt
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from django.test import Client
from django.urls import reverse
from pydicom.uid import EncapsulatedPDFStorage
from pynetdicom import AE, evt

from benchmarks.harness import ROOT, Case, client
from benchmarks.review import full_patient
from clinic.jobs import running
from clinic.jobs.models import Job
from clinic.records.models import Exam, Patient
from clinic.reports.models import Archive, Delivery, ResearchExport
from clinic.reports.report import make_report
from ml.simulation.fields import simulate_fields
from tests.support import make_patient


def _cpu_s() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _noting_cpu(run: Callable[[], object]) -> Callable[[], str]:
    def timed() -> str:
        start = _cpu_s()
        run()
        return f"{1000 * (_cpu_s() - start):.0f} ms of CPU"

    return timed


def _get(doctor: Client, name: str, *args: object) -> Callable[[], str]:
    def get() -> None:
        response = doctor.get(reverse(f"reports:{name}", args=args))
        assert response.status_code == 200 and response.getvalue()

    return _noting_cpu(get)


def _reports(doctor: Client, fields: int, scans: int) -> Iterator[Case]:
    patient = full_patient(fields, scans, seed=3)
    running.run_pending("today", "bulk")
    size = f"{fields} fields and {scans} scans an eye"
    yield Case("The patient's page", "page", size, _get(doctor, "patient_page", patient.key), 0.1)
    yield Case("Reports page and letter", "page", size, _get(doctor, "home", patient.key), 0.1)
    for name in ("pdf", "dicom", "fhir"):
        yield Case(f"{name.upper()} report", "page", size, _get(doctor, name, patient.key), 1)

    entity = AE("PACS")
    entity.add_supported_context(EncapsulatedPDFStorage)
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, lambda _: 0)])
    port = server.server_address[1]
    archive = Archive.objects.create(name="PACS", host="127.0.0.1", port=port, ae_title="PACS", tls=False)
    seen = make_report(Patient.objects.get(pk=patient.pk)).digest

    def send() -> None:
        Delivery.objects.all().delete()
        doctor.post(reverse("reports:send", args=[patient.key, archive.pk]), {"seen": seen})
        running.run_pending("bulk")
        assert Delivery.objects.get().sent_at

    yield Case("Report sent to an archive on loopback", "page", size, send, repeat=3)
    entity.shutdown()


def _research(doctor: Client, patients: int) -> Iterator[Case]:
    dates = [dt.date(2020, 1, 6) + dt.timedelta(180 * visit) for visit in range(10)]
    exams = [f for eye in ("OD", "OS") for f in simulate_fields("slow", eye=eye, dates=dates, age=60, seed=1)]
    for _ in range(patients):
        make_patient(exams)
    Job.objects.filter(status=Job.Status.QUEUED).delete()  # the export needs no analysis
    size = f"{patients + 1:,} patients, {Exam.objects.count():,} tests"
    ask = _noting_cpu(lambda: doctor.post(reverse("reports:research")))
    yield Case("Research export: asking", "page", size, ask, 0.1)
    yield Case(
        "Research export: the job", "page", size, _noting_cpu(lambda: running.run_pending("bulk")), repeat=1
    )
    download = _get(doctor, "research_table", ResearchExport.objects.get().pk)
    yield Case("Research export: the download", "page", size, download)

    def command() -> None:
        with tempfile.TemporaryDirectory() as folder:
            arguments = [ROOT / "manage.py", "export_research", Path(folder) / "table.csv"]
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    yield Case("export_research", "command", size, command, repeat=1)


def cases(size: str) -> Iterator[Case]:
    fields, scans, patients = {"small": (5, 3, 20), "usual": (30, 20, 200), "large": (100, 60, 2_000)}[size]
    doctor = client("clinician")
    yield from _reports(doctor, fields, scans)
    yield from _research(doctor, patients)
