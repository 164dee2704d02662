"""Trains the network that tells a worsening field series from a stable one, and says where it worsens."""

import numpy as np
import torch

from ml.fields.layout import XY
from ml.lines import fit_lines
from ml.models.cards import Card, Figure, Tensors
from ml.training.recipes.field_courses import Courses, rearranged, simulated
from ml.training.recipes.real_eyes import RealEye, read_eyes
from ml.training.recipes.reporting import data_folder, ship
from ml.verdict.anatomy import anatomy
from ml.verdict.field_odds import MODEL, log_odds, point_summaries

WIDTH, NARROW, STEPS, BATCH = 32, 16, 20_000, 160
PRIOR_LOG_ODDS = -1.5  # stable eyes weigh more, because the verdict acts on large odds
PLACE_WEIGHT = 0.1


def _examples(real: list[RealEye], rng: np.random.Generator) -> list[Courses]:
    found = [simulated(real, 20_000, fields, rng) for fields in (4, 5, 6, 7, 8, 10)]
    found += [simulated(real, 2_500, fields, rng) for fields in (3, 12, 15, 20, 30)]
    return found + [rearranged(real, eyes, fields, rng) for fields, eyes in ((4, 4000), (5, 8000), (6, 5000))]


def _loss(by_point: torch.Tensor, rate: torch.Tensor) -> torch.Tensor:
    """Logistic loss, which makes the mean over points a likelihood ratio, and a lesser one for the place."""
    odds = by_point.logsumexp(1) - np.log(by_point.shape[1]) + PRIOR_LOG_ODDS
    loss_at = rate.clip(max=0) ** 2
    worsens = loss_at.sum(1) > 0
    misplaced = -(loss_at / (loss_at.sum(1, keepdim=True) + 1e-9) * by_point.log_softmax(1)).sum(1)
    missed = np.exp(PRIOR_LOG_ODDS) * (torch.nn.functional.softplus(-odds) + PLACE_WEIGHT * misplaced)
    return torch.where(worsens, missed, torch.nn.functional.softplus(odds)).mean()


def fit(real: list[RealEye]) -> Tensors:
    rng, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    examples = _examples(real, rng)
    summaries = torch.cat([torch.tensor(point_summaries(c.years, c.db, XY)).half() for c in examples])
    rates = torch.cat([torch.tensor(courses.rate).float() for courses in examples])
    bundle = torch.tensor(anatomy(XY).bundle).float()
    weights = {}
    for name, shape in {
        "first": (summaries.shape[2], WIDTH),
        "second": (WIDTH, NARROW),
        "local": (2 * NARROW, NARROW),
        "overall": (2 * NARROW, WIDTH),
        "place": (NARROW, 1),
        "strength": (WIDTH, 1),
    }.items():
        weights[name] = (torch.randn(shape, generator=generator) / shape[0] ** 0.5).requires_grad_()
        weights[f"{name}_bias"] = torch.zeros(shape[1], requires_grad=True)
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.04)
    for step, rows in enumerate(rng.integers(len(rates), size=(STEPS, BATCH))):
        optimiser.param_groups[0]["lr"] = 0.01 * min(step / 200, 1 - step / STEPS)
        optimiser.zero_grad()
        _loss(log_odds(summaries[rows].float(), bundle, weights, torch), rates[rows]).backward()
        optimiser.step()
    return {name: value.detach().numpy() for name, value in weights.items()}


def _scores(courses: Courses, weights: Tensors) -> dict[str, np.ndarray]:
    """Each eye's score, high for decline, by this model and by the trend of mean sensitivity."""
    by_point = log_odds(point_summaries(courses.years, courses.db, XY), anatomy(XY).bundle, weights)
    lines = [
        fit_lines(years, db.mean(axis=1, keepdims=True))
        for years, db in zip(courses.years, courses.db, strict=True)
    ]
    return {
        "This model": np.exp(by_point).mean(axis=1),
        "Mean sensitivity's trend": np.array([-(line.slope / line.error).item() for line in lines]),
    }


def held_out(real: list[RealEye], weights: Tensors) -> list[Figure]:
    """The share of worsening eyes found in one look, at the score that 1% of stable eyes pass."""
    rng, figures = np.random.default_rng(1), []
    for name, courses in {
        "6 simulated fields": simulated(real, 4000, 6, rng),
        "10 simulated fields": simulated(real, 4000, 10, rng),
        "6 real fields, rearranged, with loss added": rearranged(real, 4000, 6, rng),
    }.items():
        worsens = (courses.rate < 0).any(axis=1)
        for method, score in _scores(courses, weights).items():
            found = np.mean(score[worsens] > np.quantile(score[~worsens], 0.99))
            figures.append(Figure(method, f"Found at 1% false alarms: {name}", round(float(found), 3)))
    return figures


def card(results: list[Figure]) -> Card:
    return Card(
        name=MODEL,
        title="Odds that a field series is worsening",
        task="Says how much likelier a series is if the eye worsens than if it is stable, and where.",
        inputs="Three or more comparable fields of one eye, with their dates, net of ageing.",
        valid_range="Trained on 3 to 30 fields of the 24-2. It also serves other grids of 30 points or more.",
        training_data=(
            "Simulated tests of real fields with real patterns of change, and real series shuffled or run "
            "backwards, all from half the patients of UWHVF (Montesano et al. 2022, BSD-3). The other half "
            "gave the results."
        ),
        evidence="simulated change",
        results=tuple(results),
        limits=(
            "The loss that it learned from was put in by simulation, mostly at a steady rate.",
            "Its odds are not shown, and call no eye alone: the verdict's permutation test must agree.",
            "It does not read a field's reliability indices, only the scatter of its thresholds.",
        ),
        command="python -m ml.training.recipes.field_odds FOLDER",
    )


def main() -> None:
    eyes = read_eyes(data_folder(__doc__, "uwhvf.csv") / "uwhvf.csv")
    torch.set_num_threads(1)  # the batches are small, and one thread gives the same weights every time
    weights = fit([eye for eye in eyes if not eye.held_out])
    ship(card(held_out([eye for eye in eyes if eye.held_out], weights)), weights)


if __name__ == "__main__":
    main()
