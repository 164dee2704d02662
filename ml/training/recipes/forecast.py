"""Rebuilds the field forecast from uwhvf_indices.csv and uwhvf.csv, and back-tests it on unseen patients."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import HuberRegressor, LogisticRegression
from sklearn.preprocessing import StandardScaler

from ml.models.cards import Card, Figure
from ml.prognosis import md_network
from ml.prognosis.forecast import MODEL
from ml.training import backtest
from ml.training.backtest import EyeTrial, Patient
from ml.training.recipes import md_forecast, point_forecast
from ml.training.recipes.real_eyes import RealEye, read_eyes
from ml.training.recipes.reporting import data_folder, ship

FOLDS = 5
QUICK_FIT = "A linear fit on level, shrunk slope, scatter, PSD, age and the fellow eye"


def _quick_terms(trial: EyeTrial) -> list[float]:
    own, fellow = (md_network.summarise(eye) for eye in (trial.past, trial.fellow or trial.past))
    names = ("level", "log_depth", "slope", "log_scatter", "log_psd", "age")
    return [
        trial.years,
        *(own.inputs[name] for name in names),
        fellow.inputs["log_depth"],
        fellow.inputs["slope"],
    ]


def with_quick_fit(trials: list[EyeTrial]) -> list[EyeTrial]:
    """Add the strongest plain baseline to each trial, fitted on the other folds."""
    terms = StandardScaler().fit_transform([_quick_terms(trial) for trial in trials])
    level = np.array([md_network.summarise(trial.past).inputs["level"] for trial in trials])
    change, fell = np.array([trial.md_db for trial in trials]) - level, np.array([t.fell for t in trials])
    fold, said = np.array([trial.patient % FOLDS for trial in trials]), np.empty((len(trials), 2))
    for unseen in (fold == number for number in range(FOLDS)):
        line = HuberRegressor(epsilon=1.1).fit(terms[~unseen], change[~unseen])
        odds = LogisticRegression().fit(terms[~unseen], fell[~unseen])
        said[unseen, 0] = level[unseen] + line.predict(terms[unseen])
        said[unseen, 1] = odds.decision_function(terms[unseen])
    return [
        replace(t, said=t.said | {QUICK_FIT: (md, odds)}) for t, (md, odds) in zip(trials, said, strict=True)
    ]


def _headline(trials: list[EyeTrial], of_what: str) -> list[Figure]:
    return [
        replace(figure, measure=f"{figure.measure}, {of_what}")
        for figure in backtest.eye_figures(trials)
        if figure.method == backtest.MODEL
        and figure.measure in (backtest.ERROR_RATIO, backtest.AUC, backtest.COVERAGE)
    ]


def held_out(patients: list[Patient], examples: dict[str, np.ndarray], eyes: list[RealEye]) -> list[Figure]:
    """The back-test, each patient forecast by networks that never saw them."""
    of_eyes, from_second, soon, far = (list[EyeTrial]() for _ in range(4))
    of_patients: list[backtest.PatientTrial] = []
    of_points: list[point_forecast.PointTrial] = []
    for fold in range(FOLDS):
        seen = examples["patient"] % FOLDS != fold
        weights = md_forecast.fit({name: values[seen] for name, values in examples.items()})
        weights |= point_forecast.fit([eye for eye in eyes if eye.patient % FOLDS != fold])
        for eye in (eye for eye in eyes if eye.patient % FOLDS == fold):
            of_points += point_forecast.trials(eye, weights)
        for patient in (patient for patient in patients if patient.number % FOLDS == fold):
            of_eyes += backtest.eye_trials(patient, weights)
            from_second += backtest.eye_trials(patient, weights, min_fields=2)
            soon += backtest.eye_trials(patient, weights, (1, 3))
            far += backtest.eye_trials(patient, weights, (7, 10))
            of_patients += backtest.patient_trials(patient, weights)
    from_third = [trial for trial in of_eyes if len(trial.past.days) == backtest.MIN_FIELDS]
    return [
        *backtest.eye_figures(with_quick_fit(of_eyes)),
        *backtest.list_figures(of_patients),
        *backtest.outlook_figures(of_eyes),
        *_headline(from_third, "from the third field alone"),
        *_headline(
            [trial for trial in from_second if len(trial.past.days) == 2], "from the second field alone"
        ),
        *_headline(soon, "1 to 3 years on"),
        *_headline(far, "7 to 10 years on"),
        *(replace(f, measure=f"{f.measure}, 7 to 10 years on") for f in backtest.outlook_figures(far)),
        *point_forecast.figures(of_points),
    ]


def card(patients: list[Patient], eyes_with_points: int, results: list[Figure]) -> Card:
    eyes = [eye for patient in patients for eye, _ in patient.eyes]
    return Card(
        name=MODEL,
        title="Visual field forecast",
        task=(
            "Gives an eye's MD at a later date under usual care, with 90% limits and the chance of a fall of "
            "3 dB, and each point of its 24-2 with 90% limits."
        ),
        inputs=(
            "The dates, MD and PSD of the eye's fields and of its fellow's; the age; the points, if known."
        ),
        valid_range=(
            "Humphrey 24-2 or 30-2, size III, white on white, from the second field, up to ten years on."
        ),
        training_data=(
            f"{sum(len(eye.days) for eye in eyes):,} fields of {len(eyes):,} eyes of {len(patients):,} "
            f"patients from UWHVF (Montesano et al. 2022, BSD-3). Points were learned from the "
            f"{eyes_with_points:,} of those eyes that have them, and {point_forecast.LONG_EYES} longer "
            f"simulated series. Results are from {FOLDS} folds by patient. MD is forecast from the third "
            "field and each later one, and judged three to seven years on. Points are judged on each eye's "
            "last field, unless years are stated."
        ),
        evidence="real",
        results=tuple(results),
        limits=(
            "The eyes were under treatment at one university, so it says what happens under usual care. It "
            "assumes that a worsening eye is treated harder: see that eye's own rate beside it.",
            (
                "Its design was chosen on these same patients, so other patients may give "
                "slightly worse figures."
            ),
            "Only patients who came back were judged, so the far future may look too mild.",
            "It knows nothing of treatment, pressure or OCT. On GRAPE, neither of the last two helped.",
            "The series with points have at most six fields. Longer ones were learned from simulation.",
            "The limits hold point by point: about five points of a field will fall outside them.",
            "In the list's back-test, an MD that is surely falling stands in for the verdict.",
        ),
        command="python -m ml.training.recipes.forecast FOLDER",
    )


def main() -> None:
    folder = data_folder(__doc__, "uwhvf_indices.csv and uwhvf.csv")
    torch.set_num_threads(1)  # one thread gives the same weights every time
    patients, eyes = md_forecast.read_patients(folder / "uwhvf_indices.csv"), read_eyes(folder / "uwhvf.csv")
    # The two tables share patients, who must fall in the same fold of both.
    numbers = np.unique(pd.read_csv(folder / "uwhvf.csv", usecols=["patient"]))
    eyes = [replace(eye, patient=int(numbers[eye.patient])) for eye in eyes]
    examples = md_forecast.examples_of(patients)
    results = held_out(patients, examples, eyes)
    ship(card(patients, len(eyes), results), md_forecast.fit(examples) | point_forecast.fit(eyes))


if __name__ == "__main__":
    main()
