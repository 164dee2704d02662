"""Seeded property tests: whatever is done to a file, it is read or refused by name."""

import json
import random
import subprocess
import sys
import zipfile
from io import StringIO

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from clinic.demo.samples import topcon
from clinic.demo.samples.octopus import write_octopus
from clinic.demo.samples.opv import write_encapsulated, write_opv
from clinic.demo.samples.pdf import write_report
from clinic.demo.samples.vol import write_vol
from clinic.readers import limits
from clinic.readers.archives import expand, is_archive
from clinic.readers.contents import Refused
from clinic.readers.detect import read
from clinic.readers.listing import describe
from ml.exams import Field, RnflScan
from tests.clinic.readers import made
from tests.clinic.readers.made import WHO

FIELD = made.field()
TOPCON = topcon.write_topcon(topcon.health_check(1, made.DAY))
FILES = {
    "opv": write_opv(WHO, FIELD),
    "pdf": write_report(WHO, FIELD),
    "dicom-pdf": write_encapsulated(WHO, FIELD, write_report(WHO, FIELD)),
    "hfa-xml": made.hfa_xml(made.hfa_series(FIELD)),
    "emr-xml": made.emr_xml(),
    "cirrus": made.cirrus_xml(),
    "spectralis-xml": made.spectralis_xml(),
    "spectralis-csv": made.spectralis_csv(),
    "vol": write_vol(WHO, RnflScan(eye="OD", date=made.DAY, profile_um=made.PROFILE)),
    "e2e": made.e2e(),
    "octopus": write_octopus([(WHO, FIELD)] * 2),
    "csv": made.csv(made.rows()),
    "xlsx": made.xlsx(made.rows()),
    "topcon-disc": TOPCON[topcon.DISC_FILE],
    "topcon-grid": TOPCON[topcon.GRID_FILE],
    **{kind: made.picture(kind) for kind in ("PNG", "JPEG", "TIFF")},
}
TEXT_ROWS = ("spectralis-csv", "octopus", "csv", "topcon-disc", "topcon-grid")


def attempt(data):
    try:
        return read(data)
    except Refused as why:
        assert len(str(why)) > 15
        return None


def corrupted(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 3, 20))):
        at = rng.randrange(len(data) if rng.random() < 0.5 else min(400, len(data)))
        data[at : at + rng.choice((1, 1, 1, 4, 0))] = rng.choice(
            (rng.randbytes(1), b"\xff\xff\xff\x7f", b"", b"9")
        )
    return bytes(data)


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_never_gives_a_changed_exam(name):
    data, rng = FILES[name], random.Random(name)
    whole = describe(read(data))
    for end in rng.sample(range(len(data) - 30), 40):
        contents = attempt(data[:end])
        assert contents is None or name in TEXT_ROWS
        # Text cut in a row's last cell or between rows cannot be told from a shorter file.
        if contents and name != "topcon-grid" and b"\n" not in data[end : end + 5]:
            assert describe(contents) == whole[: len(contents.readings)]


@pytest.mark.parametrize("name", FILES)
def test_a_corrupted_file_is_refused_or_gives_possible_exams(name):
    rng = random.Random(name)
    for _ in range(60):
        if contents := attempt(corrupted(FILES[name], rng)):
            json.dumps(describe(contents), allow_nan=False)
            for exam in (reading.exam for reading in contents.readings):
                assert exam.eye in ("OD", "OS")
                assert exam.age is None or 0 <= exam.age <= 125
                if isinstance(exam, Field) and exam.db.size:
                    assert len(exam.db) == len(exam.xy)
                    assert np.isnan(exam.db).sum() <= 2
                    assert -2 <= np.nanmin(exam.db) <= np.nanmax(exam.db) <= 51


def test_a_real_dicom_file_cut_at_any_attribute_loses_nothing_in_silence(shared):
    data = (shared / "exports/opv/testdata.dcm").read_bytes()
    whole = describe(read(data))
    starts = [at for at in range(132, len(data)) if data[at : at + 2] in (b"\x24\0", b"\x40\0")]
    for end in [*starts[:20], *starts[-70:]]:
        contents = attempt(data[:end])
        assert contents is None or describe(contents) == whole


@pytest.mark.parametrize(
    "data", [b"", b"  \n", b"hello", bytes(500), b"a,b\n1,2\n", b"<html/>", random.Random(0).randbytes(999)]
)
def test_a_foreign_file_is_refused(data):
    assert attempt(data) is None


def test_archives_are_flattened_without_their_junk():
    inner = made.archive({"b.xlsx": FILES["xlsx"]})
    data = made.archive({"a/x.csv": b"1", "__MACOSX/._x.csv": b"", "a/Thumbs.db": b"", "in.zip": inner})
    assert [(member.name, member.data) for member in expand(data)] == [
        ("a/x.csv", b"1"),
        ("in.zip/b.xlsx", FILES["xlsx"]),
    ]
    assert [is_archive(file) for file in (data, data[:99], FILES["xlsx"], FILES["xlsx"][:999])] == [
        True,
        True,
        False,
        False,
    ]


def test_archives_past_a_limit(monkeypatch):
    bomb = made.archive({"zeros": bytes(limits.EXPANSION_FROM + 1)})
    with pytest.raises(Refused, match="200 times"):
        next(expand(bomb))
    assert "200 times" in next(expand(made.archive({"bomb.zip": bomb}))).refused
    nested = b"x"
    for _ in range(limits.ZIP_DEPTH + 1):
        nested = made.archive({"z": nested})
    assert "nested" in next(expand(nested)).refused
    assert "Deflate" in next(expand(made.archive({"a": b"1"}, zipfile.ZIP_BZIP2))).refused
    monkeypatch.setattr(limits, "ZIP_MEMBERS", 1)
    with pytest.raises(Refused, match="1 files"):
        next(expand(made.archive({"a": b"1", "b": b"2"})))


def test_a_damaged_archive_never_gives_changed_bytes():
    data, rng = made.archive({"a": FILES["csv"], "b": FILES["octopus"]}), random.Random(0)
    for _ in range(200):
        try:
            members = list(expand(corrupted(data, rng)))
        except Refused:
            continue
        assert all(member.refused or member.data in FILES.values() for member in members)


def test_read_export_lists_the_files_in_order_and_fails_on_a_refusal(tmp_path):
    paths = [tmp_path / name for name in ("first.csv", "second.dcm", "third")]
    for path, data in zip(paths, (FILES["pdf"], FILES["vol"], b"hello"), strict=True):
        path.write_bytes(data)
    out = StringIO()
    with pytest.raises(CommandError, match="third: This is not an export"):
        call_command("read_export", *paths, stdout=out)
    field, scan = json.loads(out.getvalue())
    assert (field["kind"], field["eye"], field["date"], field["device"]["vfi"]) == (
        "field",
        "OS",
        "2020-06-05",
        61,
    )
    assert {point["x"] for point in field["points"] if point["td"] is None} == {-15}
    assert (scan["kind"], scan["usable"], len(scan["profile_um"])) == ("rnfl", True, 768)


def test_a_table_needs_no_other_formats_library():
    code = "import sys, clinic.readers.detect as d; d.read(sys.stdin.buffer.read()); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], input=FILES["csv"], capture_output=True, check=True
    ).stdout
    assert not {b"pydicom", b"pypdfium2", b"eyepy", b"PIL", b"openpyxl", b"pandas"} & set(loaded.split())
