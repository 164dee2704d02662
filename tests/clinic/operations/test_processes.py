import os
import signal
import socket
import subprocess
import sys

import pytest

from benchmarks import faults
from benchmarks.servers import free_port, wait_for
from benchmarks.stack import ROOT, Stack, alive, clean_env, fetch

pytestmark = [
    pytest.mark.processes,
    pytest.mark.timeout(900),
    pytest.mark.skipif(sys.platform != "linux", reason="sends signals and sets other processes' limits"),
]


def test_every_promise_holds_through_every_fault(servers):
    with faults.running(servers) as trial:
        for fault in faults.ANYWHERE + (faults.WITH_SERVERS if servers else []):
            fault(trial)
            trial.check()
        faults.hopeless_jobs(trial, attempts_used=2)
        faults.kills(trial, 3)
        trial.check()
        assert "X0000" not in trial.stack.log.read_text()


def test_training_delays_nobody_and_no_process_outlives_the_supervisor():
    with Stack() as stack:
        training = stack.inside("enqueue", "long")
        supervisor = stack.start("web,today,training,receivers")
        stack.wait_until_healthy()
        wait_for(lambda: stack.inside("job", training)[0] == "running", "the training job")
        trial = faults.Trial(stack)
        trial.send_table(1)
        trial.check()
        assert len(children := stack.children()) == 4
        assert not any("torch" in m.path for m in stack.children("web")[0].memory_maps())

        supervisor.send_signal(signal.SIGINT)
        assert supervisor.wait(30) == 0 and not alive(children)
        assert stack.inside("job", training)[:2] == ("queued", 0) and not stack.inside("workers")

        for ending in (signal.SIGTERM, signal.SIGKILL):
            supervisor = stack.start("web")
            wait_for(lambda: fetch(stack.port, "/healthz").status == 503, "the web process, without a worker")
            children = stack.children()
            supervisor.send_signal(ending)
            wait_for(lambda left=(supervisor, *children): not alive(left), "every process to end", 30)


@pytest.mark.parametrize(
    ("env", "arguments", "named"),
    [
        ({"DATABASE_URL": "mysql://127.0.0.1/arcuate"}, [], ["DATABASE_URL must look like"]),
        ({"ARCUATE_URL": "http://localhost"}, [], ["ARCUATE_URL must be"]),
        ({"ARCUATE_BACKUPS_KEPT": "all"}, [], ["ARCUATE_BACKUPS_KEPT must be a whole number"]),
        ({"ARCUATE_HOME": os.devnull}, [], ["ARCUATE_HOME must be a folder"]),
        (
            {
                "DATABASE_URL": "postgres://a:hunter2@127.0.0.1:{held}/a",
                "REDIS_URL": "redis://127.0.0.1:{held}",
            },
            ["--host", "0.0.0.0"],
            ["without TLS", "DATABASE_URL does not answer", "REDIS_URL does not answer"],
        ),
        ({}, ["--port", "{busy}"], ["Choose another with --port"]),
    ],
)
def test_a_bad_setting_is_named_with_its_cure(tmp_path, env, arguments, named):
    with socket.socket() as held, socket.create_server(("127.0.0.1", 0)) as busy:
        held.bind(("127.0.0.1", 0))  # ours, and refusing connections
        ports = {"held": held.getsockname()[1], "busy": busy.getsockname()[1]}
        env = clean_env() | {"ARCUATE_HOME": str(tmp_path)} | {k: v.format(**ports) for k, v in env.items()}
        command = ["-m", "clinic.cli", "--port", str(free_port()), *(a.format(**ports) for a in arguments)]
        done = subprocess.run([sys.executable, *command], env=env, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert all(text in done.stderr for text in named), done.stderr
    assert "Traceback" not in done.stderr and "hunter2" not in done.stderr


def test_commands_migrate_an_empty_home_even_two_at_once(tmp_path):
    env = clean_env() | {"ARCUATE_HOME": str(tmp_path / "new")}
    both = [
        subprocess.Popen(
            [sys.executable, ROOT / "manage.py", "verify"], env=env, stdout=subprocess.PIPE, text=True
        )
        for _ in range(2)
    ]
    assert [process.communicate()[0] for process in both] == ["All 0 files match their hashes.\n"] * 2
    assert (tmp_path / "new").stat().st_mode & 0o077 == 0
