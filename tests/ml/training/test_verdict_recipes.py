import numpy as np

from ml.fields.retest import change_limit_db
from ml.training.recipes import field_change as change
from ml.training.recipes import retest
from ml.training.recipes.real_eyes import read_eyes


def test_the_fits_still_run_and_the_retest_limits_are_current(shared, monkeypatch):
    table = retest.fit(read_eyes(shared / "fields/retest.csv"))
    np.testing.assert_allclose(
        change_limit_db(table["baseline_deviation_db"]), table["change_limit_db"], atol=0.1
    )
    eyes = read_eyes(shared / "fields/uwhvf.csv")[:40]
    for module, name in (
        (change, "SIMULATED_EYES"),
        (change, "STEPS"),
    ):
        monkeypatch.setattr(module, name, 3)
    assert 0 < change.p_values(eyes, change.fit(eyes)).min() < 0.2
