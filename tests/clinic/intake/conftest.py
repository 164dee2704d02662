import pytest

from clinic.operations import patient_data
from tests.clinic.intake.exports import ANA, patient


@pytest.fixture
def erase(django_capture_on_commit_callbacks):
    def run(who=ANA):
        with django_capture_on_commit_callbacks(execute=True):
            patient_data.erase(patient(who), None)

    return run
