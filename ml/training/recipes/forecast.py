"""Trains the forecast by quantile regression, and measures it on patients that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ml.fields.forecast import HIGHEST_DB, MODEL, lines, summaries
from ml.models.cards import Card, Figure
from ml.simulation.series import retest_like, truths
from ml.training.recipes.real_eyes import RealEye, read_eyes
from ml.training.recipes.reporting import data_folder, ship

WIDTH, STEPS, BATCH, FOLDS = 48, 3000, 32, 4
LONG_EYES, LONG_VISITS = 500, 16
# Unseen patients stray a little more than those trained on, so the limits lie just outside 5% and 95%.
QUANTILES = (0.5, 0.047, 0.953)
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
        "first": (inputs.shape[2], WIDTH),
        "second": (WIDTH, WIDTH),
        "last": (WIDTH, 6),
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


def moving_average(db: np.ndarray) -> np.ndarray:
    """Each new field has half the weight."""
    average = db[0]
    for field in db[1:]:
        average = (average + field) / 2
    return average


def held_out(eyes: list[RealEye]) -> tuple[Figure, ...]:
    """Every eye's last field, forecast from its earlier ones by a network that never saw the patient."""
    said, tested = [], []
    for fold in range(FOLDS):
        weights = fit([eye for eye in eyes if eye.patient % FOLDS != fold])
        unseen = [eye for eye in eyes if eye.patient % FOLDS == fold and len(eye.years) > 1]
        cases = _cases([(eye, len(eye.years) - 1) for eye in unseen], reach=1)
        level, slope = lines(cases.inputs, weights)
        said.append(np.clip(level + slope * cases.years_ahead[:, None], 0, HIGHEST_DB))
        tested += unseen
    (db, low, high), truth = np.concatenate(said, axis=1), np.array([eye.db[-1] for eye in tested])
    forecasts = {
        "This model": db,
        "Moving average": np.array([moving_average(eye.db[:-1]) for eye in tested]),
        "The previous field": np.array([eye.db[-2] for eye in tested]),
    }
    errors = {name: np.abs(values - truth).mean(axis=1) for name, values in forecasts.items()}
    covered, band = (low <= truth) & (truth <= high), np.digitize(db, list(BANDS.values()))
    patients, everyone = np.array([eye.patient for eye in tested]), np.ones(len(tested))
    resampled = np.random.default_rng(0).poisson(1, (1000, patients.max() + 1))[:, patients]

    def ratio(measure: str, above: np.ndarray, below: np.ndarray) -> Figure:
        low, high = np.percentile(resampled @ above / (resampled @ below), (2.5, 97.5))
        return Figure("This model", measure, above.sum() / below.sum(), low, high)

    return (
        *(replace(ratio("Mean error, dB", e, everyone), method=name) for name, e in errors.items()),
        ratio("Error over the moving average's", errors["This model"], errors["Moving average"]),
        ratio("Coverage of the 90% limits", covered.mean(axis=1), everyone),
        *(
            ratio(f"Coverage, forecast {name}", (covered & (band == i)).sum(axis=1), (band == i).sum(axis=1))
            for i, name in enumerate(BANDS)
        ),
    )


def card(eyes: list[RealEye], results: tuple[Figure, ...]) -> Card:
    return Card(
        name=MODEL,
        title="Visual field forecast",
        task="Gives each point of a 24-2 at a future date, with 90% limits. Judged on each eye's last field.",
        inputs="One to twelve earlier fields of the eye, with their dates and ages.",
        valid_range="Humphrey 24-2 points, size III, white on white; up to about five years ahead.",
        training_data=(
            f"{sum(len(eye.years) for eye in eyes):,} fields of {len(eyes):,} eyes from UWHVF "
            f"(Montesano et al. 2022, BSD-3), and {LONG_EYES} longer simulated series shaped on them. "
            f"{FOLDS} folds by patient."
        ),
        evidence="real",
        results=results,
        limits=(
            "The real series come from one university and have at most six fields, so what it does with "
            "longer ones was learned from simulation.",
            "It knows nothing of treatment, pressure or OCT.",
            "The limits hold point by point: about five points of a field will fall outside them.",
        ),
        command="python -m ml.training.recipes.forecast FOLDER",
    )


def main() -> None:
    eyes = read_eyes(data_folder(__doc__, "uwhvf.csv") / "uwhvf.csv")
    torch.set_num_threads(1)  # one thread gives the same weights every time
    ship(card(eyes, held_out(eyes)), fit(eyes))


if __name__ == "__main__":
    main()
