import numpy as np
import pytest

from ml.prognosis.history import History
from ml.training import backtest
from ml.training.plain_forecasts import NO_CHANGE, OLD_RULE, SLOPE
from ml.training.recipes import forecast as recipe
from ml.training.recipes import md_forecast, point_forecast
from ml.training.recipes.real_eyes import read_eyes


def yearly(*mds, first=0):
    days = 730_000 + np.rint(365.25 * (first + np.arange(len(mds))))
    return History(days=days, md_db=np.array(mds, float), psd_db=np.full(len(mds), 3.0), age=70.0)


def test_a_trial_knows_nothing_later_of_either_eye():
    def first(later_db):
        eye = yearly(-1, -2, -3, *[later_db] * 5)
        patient = backtest.Patient(1, eye, eye)
        return next(backtest.eye_trials(patient)), next(backtest.patient_trials(patient))

    (kept, kept_rank), (lost, lost_rank) = first(-3), first(-12)
    assert kept.said[backtest.MODEL] == lost.said[backtest.MODEL] and kept_rank.scores == lost_rank.scores
    assert (kept.fell, lost.fell, lost_rank.lost_db) == (False, True, pytest.approx(9.5))
    assert lost.said[SLOPE] == pytest.approx((-8, 1), abs=0.01) and lost.said[NO_CHANGE][0] == -3


def test_an_eye_needs_three_fields_and_one_at_least_three_years_later():
    counts = [len([*backtest.eye_trials(backtest.Patient(1, yearly(*[-2] * n), None))]) for n in (2, 5, 6, 7)]
    assert counts == [0, 0, 1, 2]


def test_a_perfect_list_and_a_backward_one():
    lost = np.arange(1.0, 101)
    trials = [
        backtest.PatientTrial(patient=i, scores={backtest.MODEL: db, OLD_RULE: -db}, lost_db=db)
        for i, db in enumerate(lost)
    ]
    best, worst = (figure.value for figure in backtest.list_figures(trials))
    assert (best, worst) == pytest.approx((lost[80:].sum() / 5050, lost[:20].sum() / 5050), abs=1e-4)


def test_the_recipe_still_runs(shared, monkeypatch):
    for module, name in ((md_forecast, "STEPS"), (point_forecast, "STEPS"), (point_forecast, "LONG_EYES")):
        monkeypatch.setattr(module, name, 3)
    monkeypatch.setattr(backtest, "RESAMPLES", 5)
    monkeypatch.setattr(backtest, "MIN_PATIENTS", 2)
    monkeypatch.setattr(recipe, "FOLDS", 2)
    patients = md_forecast.read_patients(shared / "fields/uwhvf_indices.csv")[:60]
    eyes = read_eyes(shared / "fields/uwhvf.csv")[:30]
    figures = recipe.held_out(patients, md_forecast.examples_of(patients), eyes)
    assert all(np.isfinite(figure.value) for figure in recipe.card(patients, len(eyes), figures).results)
