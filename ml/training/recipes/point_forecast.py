"""Fits the network that forecasts the points, by quantile regression, and measures it on unseen patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ml.exams import DAYS_A_YEAR
from ml.models.cards import Figure, Tensors
from ml.prognosis.forecast import forecast
from ml.prognosis.history import History, indices_of
from ml.prognosis.point_network import lines, points_at, summaries
from ml.simulation.series import retest_like, truths
from ml.training import backtest
from ml.training.plain_forecasts import NO_CHANGE, moving_average
from ml.training.recipes.real_eyes import RealEye

WIDTH, STEPS, BATCH = 48, 3000, 32
LONG_EYES, LONG_VISITS = 500, 16
# Unseen patients stray a little more than those trained on, so the limits lie just outside 5% and 95%.
QUANTILES = (0.5, 0.047, 0.953)
AVERAGE = "A moving average"
BANDS = {"under 5 dB": 5, "5 to 20 dB": 20, "20 to 25 dB": 25, "over 25 dB": np.inf}


@dataclass(frozen=True, eq=False)
class Cases:
    """A history and one later field each."""

    inputs: np.ndarray  # (histories, 52, inputs)
    history: np.ndarray  # (cases,) rows of `inputs`
    years_ahead: np.ndarray
    db: np.ndarray  # (cases, 52)


def _cases(histories: list[tuple[RealEye, int]], reach: int) -> Cases:
    """Each eye's first so many fields, against up to `reach` later ones."""
    inputs = [summaries(e.years[:k], e.db[:k], e.normal_db[:k], e.ages[k - 1]) for e, k in histories]
    rows = [
        (i, eye.years[later] - eye.years[k - 1], eye.db[later])
        for i, (eye, k) in enumerate(histories)
        for later in range(k, min(k + reach, len(eye.years)))
    ]
    return Cases(np.array(inputs, np.float32), *map(np.array, zip(*rows, strict=True)))


def _long_histories(eyes: list[RealEye], rng: np.random.Generator) -> list[tuple[RealEye, int]]:
    """The real series stop at six fields, so longer ones are simulated: stable, slow and fast."""
    start, rate = truths([(e.years, e.ageless_db) for e in eyes if len(e.years) >= 5], LONG_EYES, rng)
    rate *= rng.choice([0, 0.5, 1, 2, 4], (LONG_EYES, 1), p=[0.35, 0.2, 0.2, 0.15, 0.1])
    gaps = rng.gamma(4, 1 / 4, (LONG_EYES, LONG_VISITS)) * rng.uniform(0.3, 1.1, (LONG_EYES, 1))
    years = np.cumsum(gaps, axis=1) - gaps[:, :1]
    wander = np.cumsum(rng.normal(0, 0.3, gaps.shape) * np.sqrt(gaps), axis=1)
    db = retest_like(start[:, None] + (rate[:, None] - 0.06) * years[..., None] + wander[..., None], rng)
    long = [RealEye(-1, t, rng.uniform(40, 80) + t, fields) for t, fields in zip(years, db, strict=True)]
    return [(eye, int(k)) for eye in long for k in rng.integers(6, LONG_VISITS - 3, 2)]


def fit(eyes: list[RealEye]) -> dict[str, np.ndarray]:
    rng, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    real = [(eye, k) for eye in eyes for k in range(1, len(eye.years))]
    cases = _cases(real + _long_histories(eyes, rng), reach=5)
    inputs, ahead, db = (
        torch.tensor(a, dtype=torch.float32) for a in (cases.inputs, cases.years_ahead, cases.db)
    )
    # Short histories yield more cases. Every history should count alike.
    chance = np.where(cases.history < len(real), 1, 0.6) / np.bincount(cases.history)[cases.history]
    weights = {}
    for name, shape in {
        "points/first": (inputs.shape[2], WIDTH),
        "points/second": (WIDTH, WIDTH),
        "points/last": (WIDTH, 6),
    }.items():
        weights[name] = (torch.randn(shape, generator=generator) * 0.6 / shape[0] ** 0.5).requires_grad_()
        weights[f"{name}_bias"] = torch.zeros(shape[1], requires_grad=True)
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.1)
    quantiles = torch.tensor(QUANTILES)[:, None, None]
    for step, rows in enumerate(rng.choice(len(chance), (STEPS, BATCH), p=chance / chance.sum())):
        optimiser.param_groups[0]["lr"] = 5e-3 * (1 - step / STEPS)
        level, slope = lines(inputs[cases.history[rows]], weights, torch)
        said = level + slope * ahead[rows, None]
        miss = db[rows] - torch.where(db[rows] <= 0, said.clamp(min=0), said)  # the floor censors
        optimiser.zero_grad()
        torch.maximum(quantiles * miss, (quantiles - 1) * miss).mean().backward()
        optimiser.step()
    return {name: value.detach().numpy() for name, value in weights.items()}


@dataclass(frozen=True, eq=False)
class PointTrial:
    """One field, and what each method said of it from the fields before."""

    patient: int
    years: float
    last: bool  # it is the eye's last field, forecast from all the others
    db: np.ndarray
    said: dict[str, np.ndarray]
    covered: np.ndarray


def trials(eye: RealEye, weights: Tensors) -> Iterator[PointTrial]:
    """Forecast each later field of an eye from its second field, and from each after that."""
    days, (md_db, psd_db) = np.rint(eye.years * DAYS_A_YEAR) + 1, indices_of(eye.db - eye.normal_db)
    for count in range(2, len(days)):
        past, age = eye.db[:count], eye.ages[count - 1]
        level, slope = lines(summaries(eye.years[:count], past, eye.normal_db[:count], age), weights)
        history = History(days=days[:count], md_db=md_db[:count], psd_db=psd_db[:count], age=age)
        of_md = forecast(history, weights=weights)
        for truth, years in zip(eye.db[count:], eye.years[count:] - eye.years[count - 1], strict=True):
            db, low, high = points_at(level, slope, years, age + years, of_md.md(years)[0])
            said = {backtest.MODEL: db, AVERAGE: moving_average(past), NO_CHANGE: past[-1]}
            yield PointTrial(
                eye.patient, years, count == len(days) - 1, truth, said, (low <= truth) & (truth <= high)
            )


def figures(all_trials: Sequence[PointTrial]) -> list[Figure]:
    """The error and coverage at a point: on each eye's last field, and further ahead."""
    statistics, model = {}, backtest.MODEL
    years, last = np.array([t.years for t in all_trials]), np.array([t.last for t in all_trials])
    covered = np.array([trial.covered for trial in all_trials])
    errors = {
        name: np.array([np.abs(t.said[name] - t.db).mean() for t in all_trials])
        for name in all_trials[0].said
    }
    spans = {
        "": last,
        ", 3 to 7 years on": (years >= 3) & (years <= 7),
        ", 7 to 10 years on": (years > 7) & (years <= 10),
    }
    for span, rows in spans.items():
        for name, error in errors.items():
            statistics[name, f"Error at a point, dB{span}"] = backtest.mean_among(error, rows)
        statistics[model, f"Coverage at a point{span}"] = backtest.mean_among(covered.mean(axis=1), rows)
    band = np.digitize([trial.said[model] for trial in all_trials], list(BANDS.values()))
    for number, name in enumerate(BANDS):
        counted = (band == number) & last[:, None]
        statistics[model, f"Coverage at a point forecast {name}"] = backtest.ratio(
            (covered & counted).sum(axis=1), counted.sum(axis=1)
        )
    return backtest.with_intervals(statistics, last, (trial.patient for trial in all_trials))
