"""The product's settings, with kinds of job that misbehave on purpose."""

import os
import time
from pathlib import Path

from django.apps import AppConfig

from clinic.settings import *  # noqa: F403

INSTALLED_APPS += ["benchmarks.stack_settings.Misbehaving"]  # noqa: F405
GATE: Path = ARCUATE_HOME / "gate"  # noqa: F405


def crash(job: object) -> None:
    os._exit(70)


def never_end(job: object) -> None:
    time.sleep(3600)


def compute_then_wait(eyes: list) -> object:
    """While the gate is there, an analysis stops between reading the record and storing its result."""
    from clinic.analysis.progression import compute

    computed = compute(eyes)
    while GATE.exists():
        GATE.with_suffix(".reached").touch()
        time.sleep(0.05)
    return computed


class Misbehaving(AppConfig):
    name = "benchmarks"

    def ready(self) -> None:
        from dataclasses import replace

        from clinic import wiring
        from clinic.jobs.queueing import JobKind

        wiring.JOBS["crash"] = JobKind(crash)
        wiring.JOBS["never end"] = JobKind(never_end, time_limit_s=1)
        wiring.JOBS["long"] = JobKind(never_end, "training", time_limit_s=3600)
        wiring.RESULTS["progression"] = replace(wiring.RESULTS["progression"], compute=compute_then_wait)
