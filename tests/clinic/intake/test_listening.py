import shutil
import socket
import subprocess
from unittest import mock

import pytest

from clinic.intake import batches, folders
from clinic.intake.listening import Listener
from clinic.intake.models import Batch, Receiver, Upload, WatchedFolder
from tests.clinic.intake.exports import dicom, exams, fields, intake_work, states


def test_a_watched_file_is_taken_once_and_only_when_finished(db, tmp_path):
    folder = WatchedFolder.objects.create(path=str(tmp_path))
    watcher, data, path = folders.Watcher(folder), dicom(fields()[0]), tmp_path / "day" / "export"
    path.parent.mkdir()
    (tmp_path / "copying.part").write_bytes(data)
    for now, written in (0, 1000), (4, 2000), (8, len(data)):
        path.write_bytes(data[:written])
        watcher.look(now)
    watcher.look(12)
    assert not Upload.objects.exists()
    watcher.look(13)
    restarted = folders.Watcher(folder)
    restarted.look(20)
    restarted.look(30)
    intake_work()
    assert states(Batch.objects.get()) == ["imported"]
    assert Upload.objects.get().name == "day/export" and path.read_bytes() == data


def test_a_missing_folder_says_so(db, tmp_path):
    WatchedFolder.objects.create(path=str(tmp_path / "unplugged"))
    Listener().turn()
    assert WatchedFolder.objects.get().status == "The folder cannot be reached."


@pytest.fixture
def listener(transactional_db):
    yield (running := Listener())
    running.stop()


def test_the_receiver_with_storescu(listener, tmp_path):
    assert shutil.which("storescu"), "Install DCMTK."
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for number, field in enumerate(fields(2)):
        (tmp_path / f"{number}.dcm").write_bytes(dicom(field))

    def store(caller, called="ARCUATE", *options):
        # Not the storescu that pynetdicom installs.
        program = shutil.which("storescu", path="/usr/bin:/usr/local/bin:/opt/homebrew/bin")
        command = [program, "-v", "-R", *options, "-aet", caller, "-aec", called, "127.0.0.1", str(port)]
        done = subprocess.run([*command, *tmp_path.glob("*.dcm")], capture_output=True, text=True, timeout=60)
        return done.stdout + done.stderr

    receiver = Receiver.objects.create(port=port)
    listener.turn()
    assert not listener.services
    receiver.senders.create(ae_title="HFA3", address="127.0.0.1")
    receiver.senders.create(ae_title="ELSEWHERE", address="192.0.2.1")
    listener.turn()
    assert Receiver.objects.get().status == "Listening."
    for caller, called in ("STRANGER", "ARCUATE"), ("ELSEWHERE", "ARCUATE"), ("HFA3", "OTHER"):
        assert "Association Rejected" in store(caller, called)
    with mock.patch.object(batches.originals, "keep", side_effect=OSError(28, "No space left on device")):
        assert "OutOfResources" in store("HFA3")
    assert not Upload.objects.exists()

    assert store("HFA3").count("Store Response (Success)") == 2
    assert store("HFA3", "ARCUATE", "-xi").count("Store Response (Success)") == 2
    for batch in Batch.objects.all():
        batches.close(batch)
    intake_work()
    assert len(exams()) == 2
    Receiver.objects.update(enabled=False)
    listener.turn()
    assert not listener.services
