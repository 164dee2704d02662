"""The Celery application and its broker. A message only names a queue, and may be lost."""

import sqlite3
from contextlib import closing

from celery import Celery
from django.conf import settings
from filelock import FileLock

from clinic.jobs.models import Job

SQLITE = "sqla+sqlite:///"
TASK = "arcuate.work"

app = Celery("arcuate", fixups=[])
app.conf.update(
    broker_url=settings.CELERY_BROKER_URL,
    task_ignore_result=True,
    task_default_queue=str(Job.Queue.TODAY),
    # One job a process, which the watchdog can then stop by ending the process.
    worker_pool="solo",
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_channel_error_retry=True,
)
# A request must not wait for a broker that is away.
SENDING = (
    {"max_retries": 0}
    if settings.CELERY_BROKER_URL.startswith("sqla+")
    else {"max_retries": 0, "socket_connect_timeout": 1, "socket_timeout": 1}
)


def send(queue: str) -> None:
    with app.connection_for_write(transport_options=SENDING) as connection:
        app.send_task(TASK, (queue,), queue=queue, retry=False, connection=connection, ignore_result=True)


def _file() -> str:
    url = settings.CELERY_BROKER_URL
    return url.removeprefix(SQLITE) if url.startswith(SQLITE) else ""


def prepare() -> None:
    """Make a SQLite broker's tables, under a lock, since two processes that found it new would collide."""
    if not _file():
        return
    from kombu import Connection

    with FileLock(f"{_file()}.lock"):
        with closing(sqlite3.connect(_file(), timeout=60)) as database:
            database.execute("PRAGMA journal_mode=WAL")
        with Connection(settings.CELERY_BROKER_URL) as connection:
            for queue in Job.Queue.values:
                connection.default_channel.queue_declare(queue)


def prune() -> None:
    """Delete delivered messages, which the SQLite transport never does."""
    if _file():
        with closing(sqlite3.connect(_file(), timeout=60)) as database, database:
            database.execute("DELETE FROM kombu_message WHERE NOT visible")


def answers() -> bool:
    if _file():
        return True
    import redis

    try:
        with redis.Redis.from_url(
            settings.CELERY_BROKER_URL, socket_connect_timeout=2, socket_timeout=2
        ) as client:
            return bool(client.ping())
    except (redis.RedisError, ValueError):
        return False
