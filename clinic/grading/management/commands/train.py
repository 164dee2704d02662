import datetime as dt
import logging
import time
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from clinic.analysis import registry
from clinic.analysis.models import ModelValidation
from clinic.grading import training
from clinic.jobs import running
from clinic.jobs.models import Job, Worker
from ml.models.catalogue import MODELS
from ml.training.dataset import TooFewEyes

WORKER_SILENT_AFTER = dt.timedelta(seconds=15)


class Command(BaseCommand):
    help = "Trains a model on the clinic's graded eyes and prints its results. It activates nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("model", choices=list(MODELS))
        parser.add_argument(
            "--option", action="append", default=[], metavar="NAME=VALUE", help="may be repeated"
        )

    def handle(self, *args: Any, model: str, option: list[str], **options: Any) -> None:
        chosen = {name: value for name, _, value in (pair.partition("=") for pair in option)}
        try:
            job = training.start_training(model, chosen, None)
        except (registry.NotAllowed, TooFewEyes) as error:
            raise CommandError(error) from error
        try:
            job = self.follow(job)
        except KeyboardInterrupt:
            training.cancel(Job.objects.filter(pk=job.pk))
            raise CommandError("Training was cancelled.") from None
        if job.status == Job.Status.FAILED:
            raise CommandError(job.message)
        validation = ModelValidation.objects.get(job=job)
        report = registry.report_of(validation)
        self.stdout.write(f"Version {validation.version.label} of {model}. {report.conclusion}")
        for figure in report.figures():
            self.stdout.write(f"{figure.method}: {figure.measure} {figure}")

    def follow(self, job: Job) -> Job:
        """Show a worker's progress until the job ends. With no worker running, do its work here."""
        shown = ""
        while job.status in Job.UNFINISHED:
            alive = Worker.objects.filter(seen_at__gt=timezone.now() - WORKER_SILENT_AFTER)
            if any(job.queue in worker.queues for worker in alive) or not self.work_here(job.queue):
                time.sleep(0.5)
            if not (latest := Job.objects.filter(pk=job.pk).first()):
                raise CommandError("Training was cancelled.")
            job = latest
            if job.status == Job.Status.RUNNING and job.message != shown:
                self.stderr.write(f"{job.progress:4.0%} {(shown := job.message)}", str)
        return job

    def work_here(self, queue: str) -> bool:
        handler = logging.StreamHandler(self.stderr)
        handler.terminator = ""
        training.log.setLevel(logging.DEBUG)
        training.log.propagate = False
        training.log.addHandler(handler)
        try:
            running.reclaim_expired()
            return running.run_next(queue)
        finally:
            training.log.removeHandler(handler)
