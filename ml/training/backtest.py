"""Checks the prognosis against what really happened next, beside plain rules and the rule of version 0.1.0.

Each eye is forecast as it stood at its third field and at each later one, and judged by its field nearest to
five years on, if that is three to seven years on. Intervals resample patients.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ml.exams import DAYS_A_YEAR
from ml.models.cards import Figure, Tensors
from ml.prognosis import courses
from ml.prognosis.forecast import FALL_DB, forecast
from ml.prognosis.history import History
from ml.prognosis.life import years_left
from ml.prognosis.md_network import USUAL_AGE
from ml.prognosis.results import SEVERE_DB
from ml.training import metrics, plain_forecasts
from ml.training.dataset import TooFewEyes
from ml.training.plain_forecasts import NO_CHANGE, OLD_RULE

MODEL = "This model"
MIN_FIELDS = 3
SOONEST_YEARS, LATEST_YEARS = 3, 7
Span = tuple[float, float]  # of years ahead; the field nearest its middle judges a forecast
USUAL_SPAN = (SOONEST_YEARS, LATEST_YEARS)
MIN_PATIENTS = 10  # with a fall, and without
RESAMPLES = 400
STAGES = {"advanced": -12, "moderate": -6, "early": np.inf}  # by the highest MD of each

ERROR, ERROR_RATIO, AUC = "MD error, dB", "MD error over that of no change", "AUC for a fall of 3 dB"
FALLS_IN_TOP, COVERAGE = "Share of the falls in the riskiest fifth", "Coverage of MD's 90% limits"
LOSS_IN_TOP = "Share of the sight lost in the top fifth of the list"

Statistic = Callable[[np.ndarray], float]  # of how often each row was drawn


@dataclass(frozen=True)
class Patient:
    number: int
    right: History | None
    left: History | None
    sex: str = ""

    @property
    def eyes(self) -> list[tuple[History, History | None]]:
        """Each eye that has fields, with its fellow."""
        return [(eye, other) for eye, other in ((self.right, self.left), (self.left, self.right)) if eye]


@dataclass(frozen=True, kw_only=True, eq=False)
class EyeTrial:
    """One eye as it stood at one field, what each method said of it, and what happened."""

    patient: int
    past: History
    fellow: History | None
    years: float
    md_db: float  # the later field's
    said: dict[str, tuple[float, float]]  # by method: the MD, and a score for a fall or NaN
    covered: bool
    chance_severe: float
    own_course_db: float | None  # the median at its own rate, if its MD was surely falling

    @property
    def fell(self) -> bool:
        return self.md_db <= self.past.recent_db - FALL_DB


@dataclass(frozen=True, kw_only=True)
class PatientTrial:
    """One patient's place on each list, and the MD that both eyes together really lost."""

    patient: int
    scores: dict[str, float]
    lost_db: float


def _later_field(eye: History, day: int, span: Span = USUAL_SPAN) -> tuple[float, float] | None:
    """The years until the field that judges a forecast made on that day, and its MD."""
    years = (eye.days - day) / DAYS_A_YEAR
    nearest = np.abs(years - sum(span) / 2).argmin()
    in_reach = span[0] <= years[nearest] <= span[1]
    return (float(years[nearest]), float(eye.md_db[nearest])) if in_reach else None


def eye_trials(
    patient: Patient, weights: Tensors | None = None, span: Span = USUAL_SPAN, min_fields: int = MIN_FIELDS
) -> Iterator[EyeTrial]:
    """Forecast each of a patient's eyes from every field that has a future to judge it by."""
    for eye, other in patient.eyes:
        for day in eye.days[min_fields - 1 :]:
            if (later := _later_field(eye, day, span)) and (past := eye.until(day)):
                (years, md_db), fellow = later, other.until(day) if other else None
                expected = forecast(past, fellow, weights)
                median, low, high = expected.md(years)
                said = {MODEL: (median, expected.chance_3db(years)), **plain_forecasts.of_eye(past, years)}
                own = courses.Courses(expected, courses.sure_fall(past))
                own_course_db = own.graver(np.array([years]), np.zeros(1)).item()
                yield EyeTrial(
                    patient=patient.number,
                    past=past,
                    fellow=fellow,
                    years=years,
                    md_db=md_db,
                    said=said,
                    covered=low <= md_db <= high,
                    chance_severe=courses.chance_of_severe_loss(own.usual(np.array([years]))[:, 0]),
                    own_course_db=own_course_db if own.own_rate else None,
                )


def patient_trials(patient: Patient, weights: Tensors | None = None) -> Iterator[PatientTrial]:
    """Rank a patient on every day of testing on which each eye had three fields and a future."""
    eyes = [eye for eye, _ in patient.eyes]
    for day in sorted({day for eye in eyes for day in eye.days}):
        laters = [later for eye in eyes if (later := _later_field(eye, day))]
        pasts = [past for eye in eyes if (past := eye.until(day)) and len(past.days) >= MIN_FIELDS]
        if len(laters) == len(pasts) == len(eyes):
            before, after = [past.recent_db for past in pasts], [md_db for _, md_db in laters]
            lost_db = max(0.0, _together_db(*before) - _together_db(*after))
            yield PatientTrial(
                patient=patient.number, scores=_list_scores(pasts, patient.sex, weights), lost_db=lost_db
            )


def _list_scores(eyes: list[History], sex: str, weights: Tensors | None) -> dict[str, float]:
    age = max(eye.age or USUAL_AGE for eye in eyes)
    fellows = (eyes[1], eyes[0]) if len(eyes) == 2 else (None,)
    own = [
        courses.Courses(forecast(eye, fellow, weights), courses.sure_fall(eye))
        for eye, fellow in zip(eyes, fellows, strict=True)
    ]
    return {
        MODEL: courses.sight_at_stake_db(own, years_left(age, sex)),
        OLD_RULE: plain_forecasts.old_risk(eyes, age),
    }


def _together_db(one: float, other: float = courses.BLIND_DB) -> float:
    return float(courses.both_eyes_db(one, other))


def _share_in_top_fifth(scores: np.ndarray, amounts: np.ndarray) -> Statistic:
    """The share of `amounts` in the fifth with the highest scores."""
    order = np.argsort(-scores, kind="stable")

    def share(weights: np.ndarray) -> float:
        rows, found = (np.append(0, values[order].cumsum()) for values in (weights, weights * amounts))
        return float(np.interp(rows[-1] / 5, rows, found) / found[-1])

    return share


def ratio(above: np.ndarray, below: np.ndarray) -> Statistic:
    """The sum of `above` over the sum of `below`."""
    return lambda weights: float(weights @ above / max(weights @ below, 1e-9))


def mean_among(values: np.ndarray, rows: np.ndarray) -> Statistic:
    """The mean of the values in the chosen rows."""
    return ratio(np.where(rows, values, 0), rows)


def _auc(fell: np.ndarray, scores: np.ndarray) -> Statistic:
    curve = metrics.curve_of(fell, scores)
    return lambda weights: curve(weights).auc()


def with_intervals(
    statistics: dict[tuple[str, str], Statistic],
    worse: np.ndarray,
    patients: Iterable[int],
) -> list[Figure]:
    """Each statistic, by method and measure, as a figure. Every resample has rows `worse` and not."""

    def all_of_them(weights: np.ndarray) -> list[float]:
        return [statistic(weights) for statistic in statistics.values()]

    found = metrics.bootstrap(all_of_them, worse, np.array(list(patients)), RESAMPLES)
    return [
        Figure(method, measure, *(round(value, 4) for value in (each.value, each.low, each.high)))
        for (method, measure), each in zip(statistics, found, strict=True)
    ]


def eye_figures(trials: Sequence[EyeTrial]) -> list[Figure]:
    """Each method's error and its skill at finding falls; and the model's coverage and calibration."""
    fell, truth = np.array([trial.fell for trial in trials]), np.array([trial.md_db for trial in trials])
    counts = [len({trial.patient for trial in trials if trial.fell == answer}) for answer in (True, False)]
    if min(counts) < MIN_PATIENTS:
        raise TooFewEyes(
            f"The back-test needs {MIN_PATIENTS} patients with an eye that fell by 3 dB "
            f"and {MIN_PATIENTS} with one that did not, each with {MIN_FIELDS} fields and another "
            f"{SOONEST_YEARS} to {LATEST_YEARS} years later. There are {counts[0]} and {counts[1]}."
        )
    said = {method: np.array([trial.said[method] for trial in trials]).T for method in trials[0].said}
    errors = {method: np.abs(md_db - truth) for method, (md_db, _) in said.items()}
    everyone = np.ones(len(trials), bool)
    statistics = {(method, ERROR): mean_among(error, everyone) for method, error in errors.items()}
    statistics[MODEL, ERROR_RATIO] = ratio(errors[MODEL], errors[NO_CHANGE])
    scored = {method: scores for method, (_, scores) in said.items() if method != NO_CHANGE}
    statistics |= {(method, AUC): _auc(fell, scores) for method, scores in scored.items()}
    statistics |= {(method, FALLS_IN_TOP): _share_in_top_fifth(s, fell) for method, s in scored.items()}

    covered = np.array([trial.covered for trial in trials])
    stage = np.digitize([trial.past.recent_db for trial in trials], list(STAGES.values()))
    statistics[MODEL, COVERAGE] = mean_among(covered, everyone)
    for number, name in enumerate(STAGES):
        if (stage == number).sum() >= MIN_PATIENTS:
            statistics[MODEL, f"{COVERAGE}, {name} eyes"] = mean_among(covered, stage == number)
    chance = scored[MODEL]
    fifth = chance.argsort().argsort() * 5 // len(chance)
    for number in range(5):
        statistics[MODEL, f"Chance less the real share, fifth {number + 1}"] = mean_among(
            chance - fell, fifth == number
        )
    return with_intervals(statistics, fell, (trial.patient for trial in trials))


def outlook_figures(trials: Sequence[EyeTrial]) -> list[Figure]:
    """The chance of severe loss beside its real share, and how often an eye's own course was too mild."""
    truth = np.array([trial.md_db for trial in trials])
    at_risk = np.array([SEVERE_DB < trial.past.recent_db <= STAGES["moderate"] for trial in trials])
    own_db = np.array([trial.own_course_db for trial in trials], float)
    of_whom = "in eyes between −6 and −22 dB"
    statistics = {
        (MODEL, f"Chance of severe loss {of_whom}"): mean_among(
            np.array([t.chance_severe for t in trials]), at_risk
        ),
        ("What happened", f"Share with severe loss {of_whom}"): mean_among(truth <= SEVERE_DB, at_risk),
        (MODEL, "Worsening eyes that ended below their own rate's course"): mean_among(
            truth < own_db, np.isfinite(own_db)
        ),
    }
    return with_intervals(statistics, at_risk, (trial.patient for trial in trials))


def list_figures(trials: Sequence[PatientTrial]) -> list[Figure]:
    """The share of the sight really lost that lay in the top fifth of each list; none with few patients."""
    lost_db = np.array([trial.lost_db for trial in trials])
    if len({trial.patient for trial in trials if trial.lost_db}) < MIN_PATIENTS:
        return []
    statistics = {
        (method, LOSS_IN_TOP): _share_in_top_fifth(np.array([t.scores[method] for t in trials]), lost_db)
        for method in (MODEL, OLD_RULE)
    }
    return with_intervals(statistics, lost_db > lost_db.mean(), (trial.patient for trial in trials))
