"""Rebuild `bmo-disc` from simulated eyes, in ten folds."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ml.exams import Picture
from ml.models.bmo_disc import BmoDisc
from ml.models.cards import Card, Tensors, Weights
from ml.models.contract import Eye, Label
from ml.simulation.fundus import Cup
from ml.simulation.pictures import bmo_centre, simulated_eye
from ml.training.dataset import GradedEye, collect, cross_validate, predict
from ml.training.metrics import likelihood_ratios
from ml.training.recipes.fits.bmo_disc import fit
from ml.training.recipes.reporting import PrintedProgress, ship
from ml.training.validation import validate

EYES = 500
MODEL = BmoDisc()
CARD = Card(
    name=MODEL.name,
    title=MODEL.title,
    task="Tells early normal-tension glaucoma from a glaucoma suspect, and explains itself with LIME.",
    inputs="A Spectralis BMO overview, or its centre: the infrared picture with the disc's margin in red "
    "dots.",
    valid_range="Suspects and early glaucoma: it has no answer for a healthy eye. Demo patients only.",
    training_data=f"{EYES} simulated eyes: suspects with large, even cups, and early glaucoma with a notch. "
    "Figures are from ten folds.",
    evidence="simulated diagnosis",
    results=(),
    limits=(
        "It has never seen a real BMO overview. These figures say nothing of accuracy in patients.",
        "These weights had a few epochs. Training on a clinic's eyes runs for up to the study's 100.",
    ),
    command="python -m ml.training.recipes.bmo_disc",
    options={"epochs": "4"},
)


def graded_eyes(seeds: range) -> Iterator[GradedEye]:
    """Simulate a labelled eye for each seed. Odd seeds have glaucoma."""
    for seed in seeds:
        rng = np.random.default_rng([seed, 9])
        eye = simulated_eye(seed, seed % 2 * rng.uniform(0.2, 0.5))
        if not eye.damage:
            ratio = rng.normal(0.5, 0.09)
            eye = replace(eye, cup=Cup(ratio, ratio * rng.uniform(1, 1.12)))
        picture = Picture(
            eye="OD", date=dt.date(2000, 1, 1), shows="bmo_overview", pixels=np.asarray(bmo_centre(eye, 300))
        )
        yield GradedEye(
            patient=seed, eye=Eye(exams=(picture,)), label=Label(answer="ntg" if seed % 2 else "suspect")
        )


def with_ratios(card: Card, tensors: Tensors) -> Card:
    """The final weights' likelihood ratios, from further simulated eyes."""
    fresh = collect(MODEL, graded_eyes(range(10_000, 10_120)), card.options)
    scores = predict(MODEL, Weights(card, tensors), fresh.examples)
    return replace(
        card, likelihood_ratios=tuple(likelihood_ratios(fresh.examples.targets, scores, fresh.patients))
    )


def main() -> None:
    dataset = collect(MODEL, graded_eyes(range(EYES)), CARD.options)
    scores, tensors = cross_validate(MODEL, fit, dataset, CARD, PrintedProgress())
    ship(with_ratios(replace(CARD, results=validate(dataset.rows, scores).figures()), tensors), tensors)


if __name__ == "__main__":
    main()
