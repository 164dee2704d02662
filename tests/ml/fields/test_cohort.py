from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from ml import codec
from ml.exams import EyeRecord
from ml.fields.analysis import analyse_fields
from ml.fields.cohort import Cohort, summarise
from ml.simulation.fields import simulate_fields


def analysis_of(course, dates, seed):
    fields = simulate_fields(course, eye="OD", dates=dates, age=50 + seed, seed=seed)
    return analyse_fields(EyeRecord(fields=tuple(replace(f, key=i) for i, f in enumerate(fields))))


def test_the_summary_matches_direct_calculation(dates):
    analyses = [
        analysis_of(course, dates, seed) for seed, course in enumerate(["stable", "slow", "fast"] * 5)
    ]
    analyses.append(analysis_of("healthy", dates[:2], 0))
    cohort, dots = summarise(enumerate(analyses))
    assert (cohort.eyes, cohort.fields, sum(cohort.by_count), cohort.md.counts.sum()) == (16, 152, 15, 152)
    deviations = [field.total_deviation_db for analysis in analyses for field in analysis.fields]
    assert cohort.correlations["total_deviation_db"] == pytest.approx(np.corrcoef(deviations, rowvar=False))
    md, plr = ([analysis.main.methods[i].worsening for analysis in analyses[:15]] for i in (0, 4))
    assert cohort.kappa[0, 4] == pytest.approx(cohen_kappa_score(md, plr))
    assert {dot.key for dot in sorted(dots, key=lambda dot: dot.x)[-5:]} == {2, 5, 8, 11, 14}


@pytest.mark.parametrize("visits", [(), (1,), (5,), (5, 5, 5)])
def test_a_tiny_cohort_is_summarised_without_warnings(dates, visits, recwarn):
    cohort, dots = summarise(enumerate(analysis_of("healthy", dates[:count], 0) for count in visits))
    assert codec.decode(codec.encode(cohort), Cohort).fields == sum(visits)
    assert len(dots) == visits.count(5) and not recwarn
