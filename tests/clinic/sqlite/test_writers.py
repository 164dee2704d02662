"""Several threads write at once, each on a connection of its own, as the web server's do."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from django.db import OperationalError, connection, connections, transaction
from django.db.models import F

from clinic.records.models import Eye

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "sqlite", reason="about SQLite's one write lock"),
]


@pytest.fixture
def patience(monkeypatch):
    """patience(3) makes new connections give up on the lock after 3 s, so that a freeze is an error."""
    return lambda seconds: monkeypatch.setitem(connection.settings_dict["OPTIONS"], "timeout", seconds)


def at_once(*tasks):
    def run(task):
        try:
            return task()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks))


def write():
    Eye.objects.update(revision=F("revision") + 1)


@transaction.atomic
def write_in_a_transaction():
    write()


def test_writers_that_collect_garbage_all_get_their_turn(patient_with, patience):
    patient = patient_with()
    patience(20)

    def brisk_writer():
        for _ in range(15):
            with transaction.atomic():
                write()
                time.sleep(0.01)  # the others fail to begin meanwhile
                gc.collect(0)
            write()

    at_once(*[brisk_writer] * 5)
    assert {eye.revision for eye in patient.eyes.all()} == {5 * 15 * 2}


@pytest.mark.parametrize("waiting_write", [write, write_in_a_transaction])
def test_a_waiting_writers_garbage_does_not_stall_the_one_with_the_lock(
    patient_with, patience, waiting_write
):
    patient = patient_with()
    patience(5)
    locked, littered = Event(), Event()

    def holder():
        with transaction.atomic():
            write()
            locked.set()
            littered.wait()
            time.sleep(0.1)
            gc.collect(1)

    def waiter():
        locked.wait()
        gc.collect(1)
        cursor = connection.cursor()
        cursor.execute("SELECT 1 UNION SELECT 2")
        cursor.itself = cursor  # only the collector can free it now
        del cursor
        littered.set()
        waiting_write()

    at_once(holder, waiter)
    assert {eye.revision for eye in patient.eyes.all()} == {2}


def test_a_writer_gives_up_in_the_end(patient_with, patience):
    patient_with()
    patience(0.1)
    with transaction.atomic(), pytest.raises(OperationalError, match="locked"):
        at_once(write)
