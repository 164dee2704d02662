import numpy as np
import pytest
from django.urls import reverse

from clinic.grading import backtests
from clinic.grading.models import Backtest
from clinic.jobs.models import Job
from tests.ml.prognosis.eyes import typed
from tests.support import one_line

MODELS, START = reverse("grading:models"), reverse("grading:backtest")


@pytest.fixture
def archive(patient_with):
    """Half of the patients have an eye that is steady for three fields, and then 6 dB worse."""

    def make(count, **patient):
        for number in range(count):
            mds = np.array([-2, -2.2, -2, -8 if number % 2 else -2]) - number / 10
            patient_with(typed(mds, days=1461, age=50), **patient)

    return make


def test_a_clinic_back_tests_its_own_archive(archive, signed_in, work):
    archive(20)
    archive(2, simulated=True)
    admin, clinician = signed_in("admin"), signed_in("clinician")
    assert "not been checked at this clinic" in one_line(clinician.get(MODELS).text)
    assert clinician.post(START).status_code == 403
    admin.post(START)
    assert "Back-testing" in admin.post(START, follow=True).text
    job = Job.objects.get(kind=backtests.JOB)
    work("training")
    backtests.run(job)
    result = Backtest.objects.get()
    assert (result.patients, result.forecasts, result.falls) == (20, 20, 10)
    error = next(row for row in backtests.section().rows if row.title.startswith("MD error"))
    assert error.figures[3] == "3.00"  # "no change" misses every other eye by 6 dB
    page = one_line(clinician.get(MODELS).text)
    assert "20 forecasts for 20 patients" in page and "limits were too narrow" in page

    Backtest.objects.update(weights_sha256="of an earlier release")
    assert backtests.section().result is None


def test_too_small_an_archive_says_what_it_lacks(archive, signed_in, work):
    archive(3)
    admin = signed_in("admin")
    admin.post(START)
    work("training")
    page = one_line(admin.get(MODELS).text)
    assert "There are 1 and 2." in page and "Back-test on this clinic" in page
