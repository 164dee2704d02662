"""Invented files that release 0.1.0 misread or refused, and the store that it made of them.

`python -m tests.clinic.intake.misread_store CHECKOUT` makes the store again, with a checkout of that release.
"""

import datetime as dt
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from clinic.demo.samples.octopus import simulated_g, write_octopus
from clinic.demo.samples.opv import write_encapsulated, write_opv
from clinic.readers.contents import Identity
from tests.clinic.readers import made

STORE = Path(__file__).with_name("misread_by_0.1.0.zip")
FIELD = made.field()
OCTOPUS = simulated_g(FIELD)
RNFL_TABLE = "patient,eye,date,age,rnfl_g\nT1,OD,2019-01-20,60,91\nT1,OD,2020-01-20,61,90\n"
# What people then did to the misread tests, in that release's own names.
AFTERWARDS = """
from clinic.intake import batches
from clinic.analysis import jobs
from clinic.analysis.models import Job
from clinic.operations import backups
from clinic.records import corrections, exclusions
from clinic.records.models import Exam, Patient
for path in sorted(batches.files_under(batches.Path(FOLDER))):
    batches.receive([(path.name, path.read_bytes())])
    jobs.run_pending("today")
def exam(patient_id):
    return Exam.objects.filter(eye__patient__identifiers__value=patient_id).first()
exclusions.leave_out(exam("RETEST"), "Lid", None)
corrections.remove_exam(exam("REMOVED"), None)
corrections.correct_eye(exam("MOVED"), None)
corrections.move_exam(exam("MOVED"), Patient.objects.get(identifiers__value="OWNER"), None)
Job.objects.update(worker="")
print(backups.make())
"""


def who(patient_id, year):
    return Identity(patient_id=patient_id, family_name=patient_id.title(), birth_date=dt.date(year, 3, 4))


def dicom(patient_id, year, **changes):
    return made.edited(write_opv(who(patient_id, year), FIELD), lambda dataset: dataset.update(changes))


def emr(patient_id, year):
    answer = made.tags(false_positive_percent=4).encode()
    nested = made.tags(false_positives=made.tags(false_positive_percent=34)).encode()
    data = made.emr_xml().replace(answer, nested).replace(b"00123", patient_id.encode())
    return data.replace(b"1950", b"%d" % year)


def octopus():
    """The second row's note opens a quotation, and the third row, another patient's, closes it."""
    people = [who("QUOTED", 1941), who("QUOTED", 1941), who("SWALLOWED", 1942), who("AFTER", 1943)]
    tests = [replace(OCTOPUS, date=made.DAY + dt.timedelta(n), db=OCTOPUS.db + n) for n in range(4)]
    rows = [line.split(b";") for line in write_octopus(zip(people, tests, strict=True)).splitlines()]
    rows[1][36], rows[2][36] = b'"tired', b'lid"'
    return b"".join(b";".join(row) + b"\r\n" for row in rows)


def files():
    def scanned(patient_id, year):
        return write_encapsulated(who(patient_id, year), FIELD, made.picture("PDF"))

    own = {"Manufacturer": "Arcuate", "Modality": "DOC"}
    return {
        "born-1935.e2e": made.e2e(born=dt.date(1935, 4, 12)).replace(b"00123", b"E1935"),
        "sound.e2e": made.e2e().replace(b"00123", b"SOUND"),
        "nested.xml": emr("NESTED", 1951),
        "moved.xml": emr("MOVED", 1952),
        "removed.xml": emr("REMOVED", 1953),
        "owner.dcm": dicom("OWNER", 1954, StudyDate="20190101"),
        "retest.dcm": dicom("RETEST", 1955, PerformedProcedureStepStartDate="20200619"),
        "kowa.dcm": dicom("KOWA", 1956, Manufacturer="Kowa", ManufacturerModelName="AP-7000"),
        "placeholder.dcm": dicom("NOBIRTH", 1957, PatientBirthDate="19000101"),
        "tags.dcm": made.with_tags(scanned("TAGS", 1958)),
        "own.dcm": made.edited(scanned("OWN", 1959), lambda dataset: dataset.update(own)),
        "octopus.csv": octopus(),
        "refused.xml": made.spectralis_xml().replace(b"1950", b"1960").decode().encode("cp1252"),
        "rnfl.csv": RNFL_TABLE.encode(),
    }


def main(checkout):
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        for name, data in files().items():
            Path(folder, name).write_bytes(data)
        env = os.environ | {"ARCUATE_HOME": home, "PYTHONPATH": checkout, "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "manage.py", "shell", "-v0", "-c", f"FOLDER = {folder!r}{AFTERWARDS}"]
        backup = subprocess.run(command, cwd=checkout, env=env, check=True, stdout=subprocess.PIPE, text=True)
        print(shutil.make_archive(str(STORE.with_suffix("")), "zip", backup.stdout.strip()))


if __name__ == "__main__":
    main(sys.argv[1])
