import numpy as np
import pytest
from scipy import stats

from ml.lines import fit_lines

YEARS = np.array([0, 0.4, 1.1, 2, 2.3, 3.5, 5])
VALUES = 90 - YEARS + np.random.default_rng(0).normal(size=7)


@pytest.mark.filterwarnings("error")
def test_each_column_is_fitted_on_the_values_that_it_has():
    gaps, two = np.where(YEARS == 2, np.nan, VALUES), np.where(YEARS < 1, VALUES, np.nan)
    lines = fit_lines(YEARS, np.column_stack([gaps, two, np.full(7, 0.1), np.full(7, np.nan)]))
    expected = stats.linregress(YEARS[YEARS != 2], VALUES[YEARS != 2])
    assert (lines.slope[0], lines.error[0], lines.p[0], lines.fitted[0, 0]) == pytest.approx(
        (expected.slope, expected.stderr, expected.pvalue, expected.intercept)
    )
    assert np.isnan(lines.slope[[1, 3]]).all() and lines.p[2] == pytest.approx(1)


def test_an_offset_between_devices_is_no_slope():
    device = (YEARS > 2).astype(int)
    line = fit_lines(YEARS, (VALUES - 12 * device)[:, None], device)
    design = np.column_stack([YEARS, device, 1 - device])
    (slope, *_), (squares,), *_ = np.linalg.lstsq(design, VALUES)
    error = np.sqrt(squares / 4 * np.linalg.inv(design.T @ design)[0, 0])
    assert (line.slope[0], line.error[0]) == pytest.approx((slope, error))
