"""Faults against real processes: `python -m benchmarks.faults [--kills 200] [--postgres] [--seed 0]`.

After each, every acknowledged file must be there once, every eye must have its current result or a visible
failure, and no result shown as current may differ from a fresh analysis. Linux only.
"""

import argparse
import datetime as dt
import hashlib
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event

import psutil

from benchmarks.servers import Servers, wait_for
from benchmarks.stack import Stack, alive, fetch
from clinic.demo.samples.opv import write_opv
from clinic.readers.contents import Identity, Reading
from clinic.readers.exam_table import write_exam_table
from ml.exams import years_between
from ml.simulation.fields import simulate_fields

COURSES = ("stable", "fast", "healthy", "slow")


def readings_of(number: int, visits: int, prefix: str = "X") -> list[Reading]:
    who = Identity(
        patient_id=f"{prefix}{number:06}", birth_date=dt.date(1930, 1, 1) + dt.timedelta(number % 9999)
    )
    dates = [dt.date(2012, 1, 9) + dt.timedelta(180 * visit) for visit in range(visits)]
    side = "OS" if number % 2 else "OD"
    age = years_between(who.birth_date, dates[0])
    fields = simulate_fields(COURSES[number % 4], eye=side, dates=dates, age=age, seed=number)
    return [Reading(who, field) for field in fields]


def dicom(reading: Reading) -> dict[str, bytes]:
    return {"field.dcm": write_opv(reading.identity, reading.exam)}


class Trial:
    """Sends simulated files, and remembers what the server must then hold."""

    def __init__(self, stack: Stack, seed: int = 0) -> None:
        self.stack, self.chance = stack, random.Random(seed)
        self.acknowledged: set[str] = set()
        self.tests: Counter[str] = Counter()
        self.patients = 0

    def new_patient(self, visits: int = 6) -> list[Reading]:
        self.patients += 1
        readings = readings_of(self.patients, visits)
        self.tests[readings[0].identity.patient_id] = visits
        return readings

    def send(self, files: dict[str, bytes], token: str = "") -> None:
        """Again and again until it is acknowledged, as a person or a device would."""
        wait_for(lambda: self.stack.upload(files, token), "an upload to be acknowledged")
        self.acknowledged |= {hashlib.sha256(data).hexdigest() for data in files.values()}

    def send_table(self, patients: int = 2) -> None:
        """A table of earlier visits, then the last visit as DICOM."""
        people = [self.new_patient() for _ in range(patients)]
        self.send({"table.csv": write_exam_table(r for readings in people for r in readings[:-1])})
        for readings in people:
            self.send(dicom(readings[-1]))

    def settle(self) -> None:
        wait_for(lambda: not self.stack.inside("unfinished"), "the queues to empty", 600)

    def check(self) -> int:
        """Returns how many jobs had failed in the open. Retried, they must leave nothing missing."""
        self.settle()
        if failed := self.stack.inside("failed"):
            assert not (broken := self.stack.inside("broken_promises", self.acknowledged, None)), broken
            self.stack.inside("retry_failed")
            self.settle()
        assert not (broken := self.stack.inside("broken_promises", self.acknowledged, dict(self.tests))), (
            broken
        )
        return failed


def kills(trial: Trial, count: int) -> None:
    """SIGKILL, while files keep arriving. A worker is struck only once it holds a job."""
    stack, enough = trial.stack, Event()

    def keep_sending() -> None:
        while not enough.is_set():
            trial.send_table()
            enough.wait(0.2 + 0.05 * stack.inside("unfinished"))

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(keep_sending)
        try:
            for number in range(count):
                if number % 3 == 2:
                    wait_for(lambda: fetch(stack.port, "/healthz").status, "the web process")
                    time.sleep(trial.chance.uniform(0, 0.4))
                    victim = trial.chance.choice(wait_for(lambda: stack.children("web"), "the web process"))
                else:
                    victim = wait_for(
                        lambda: _busy_worker(stack) or (sender.done() and sender.result()), "a job"
                    )
                    time.sleep(trial.chance.uniform(0, 0.02))
                with suppress(psutil.NoSuchProcess):
                    victim.kill()
                wait_for(lambda victim=victim: not alive([victim]), "the killed process to end")
                if number % 10 == 9:
                    print(f"{number + 1} kills", file=sys.stderr)
        finally:
            enough.set()
        sender.result()


def _busy_worker(stack: Stack) -> psutil.Process | None:
    workers = {worker.pid: worker for worker in stack.children("worker")}
    return workers.get(stack.inside("next_busy", list(workers)))


def redis_lost(trial: Trial) -> None:
    trial.send_table()
    trial.stack.servers.crash_redis()
    trial.send_table()
    trial.stack.servers.start_redis()


def database_restarted(trial: Trial) -> None:
    trial.send_table(4)
    trial.stack.servers.crash_postgres()
    files = {"table.csv": write_exam_table(trial.new_patient())}
    assert not trial.stack.upload(files)
    assert fetch(trial.stack.port, "/healthz").status == 503
    trial.stack.servers.start_postgres()
    trial.send(files)


def disk_full(trial: Trial) -> None:
    """No process may write a byte to any file: a size limit of nothing, which needs no privileges."""
    trial.send_table(4)
    processes = trial.stack.children()
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    files = {"table.csv": write_exam_table(trial.new_patient())}
    assert not trial.stack.upload(files)
    time.sleep(2)
    for process in alive(processes):
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    trial.send(files)


def hopeless_jobs(trial: Trial, attempts_used: int = 0) -> None:
    """One always crashes its worker and one never ends. Both must fail in the open, and stop nothing else."""
    stack = trial.stack
    crashing, endless = (stack.inside("enqueue", kind, attempts_used) for kind in ("crash", "never end"))
    trial.send_table()
    trial.settle()
    assert stack.inside("job", crashing) == ("failed", 3, "Its worker stopped before it finished.")
    assert stack.inside("job", endless) == ("failed", 3, "It ran past its time limit.")


def one_file_twice_at_once(trial: Trial) -> None:
    tokens = [trial.stack.token, trial.stack.inside("token_of", "second technician")]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(4):
            list(pool.map(trial.send, [{"table.csv": write_exam_table(trial.new_patient())}] * 2, tokens))


def exam_during_analysis(trial: Trial) -> None:
    """The first analysis, which lacks the new exam, is let go only once that is on the record."""
    gate = Path(trial.stack.env["ARCUATE_HOME"], "gate")
    *earlier, last = trial.new_patient()
    trial.settle()
    gate.touch()
    try:
        trial.send({"table.csv": write_exam_table(earlier)})
        wait_for(gate.with_suffix(".reached").exists, "the analysis to start")
        trial.stack.inside("import_now", dicom(last))
    finally:
        gate.unlink()
        gate.with_suffix(".reached").unlink(missing_ok=True)


ANYWHERE = [one_file_twice_at_once, exam_during_analysis, disk_full]
WITH_SERVERS = [redis_lost, database_restarted]


@contextmanager
def running(servers: Servers | None, seed: int = 0) -> Iterator[Trial]:
    """With PostgreSQL, two workers take from the same queue."""
    with Stack(servers, ARCUATE_JOB_LEASE_S="10", ARCUATE_WEB_PROCESSES="1") as stack:
        if servers:
            stack.start("today")
        stack.start("web,today,bulk")
        stack.wait_until_healthy()
        yield Trial(stack, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--postgres", action="store_true", help="start PostgreSQL and Redis, and two workers")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ExitStack() as context:
        servers = context.enter_context(Servers()) if options.postgres else None
        trial = context.enter_context(running(servers, options.seed))
        print("| Fault | Files so far | Tests so far | Jobs that failed in the open |\n|---|---|---|---|")
        for fault in [*ANYWHERE, *(WITH_SERVERS if servers else []), hopeless_jobs, kills]:
            fault(trial, *([options.kills] if fault is kills else []))
            name = f"{options.kills} kills" if fault is kills else fault.__name__.replace("_", " ")
            failed = trial.check()
            print(f"| {name} | {len(trial.acknowledged)} | {trial.tests.total()} | {failed} |", flush=True)
    print("Every promise held.")


if __name__ == "__main__":
    main()
