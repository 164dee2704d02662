"""The worker's entry point: `celery -A clinic.celery worker -Q today,bulk,models,training`."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "clinic.settings")
django.setup()

from clinic.jobs import tasks, watchdog  # noqa: E402, F401
from clinic.jobs.broker import app  # noqa: E402, F401
