"""Fits the networks that forecast MD, by the quantiles of real later fields and by their falls of 3 dB."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from ml.exams import DAYS_A_YEAR
from ml.models.cards import Tensors
from ml.prognosis import md_network
from ml.prognosis.forecast import FALL_DB
from ml.prognosis.history import History
from ml.training.backtest import Patient

NETWORKS, WIDTH, STEPS, BATCH = 6, 64, 1000, 256
INPUT_NOISE, DROPOUT, WEIGHT_DECAY = 0.2, 0.25, 0.3
LONGEST_YEARS = 13
UNSEEN_WIDER = 1.02  # unseen patients stray a little further than those trained on
DEVIATES = (-2.3, -1.645, -0.8, 0.8, 1.645)


def read_patients(path: Path) -> list[Patient]:
    """The right and left histories of each patient in a table of indices."""
    table = pd.read_csv(path, parse_dates=["date"]).sort_values(["patient", "eye", "date"])
    days = np.array([date.toordinal() for date in table.date])
    md, psd, ages = (table[column].to_numpy(float) for column in ("md", "psd", "age"))
    eyes = {
        key: History(days=days[rows], md_db=md[rows], psd_db=psd[rows], age=ages[rows[-1]])
        for key, rows in table.groupby(["patient", "eye"]).indices.items()
    }
    return [
        Patient(int(name), eyes.get((name, "OD")), eyes.get((name, "OS"))) for name in table.patient.unique()
    ]


def examples_of(patients: Sequence[Patient]) -> dict[str, np.ndarray]:
    """Every eye as it stood at each field, against each later field: arrays with a row for each pair."""
    rows = []
    for patient in patients:
        for eye, fellow in patient.eyes:
            for count, day in enumerate(eye.days[:-1], 1):
                past = eye.until(day)
                assert past
                inputs, terms = md_network.read(past, fellow.until(day) if fellow else None)
                for later, md in zip(eye.days[count:], eye.md_db[count:], strict=True):
                    years = (later - day) / DAYS_A_YEAR
                    # Long series yield far more pairs, and the near future matters least.
                    share = (1 if years >= 2 else 0.5) * (1 if count >= 2 else 0.5) / len(eye.days)
                    if years <= LONGEST_YEARS:
                        rows.append(
                            (patient.number, share, inputs, terms, years, md, past.recent_db - FALL_DB)
                        )
    names = ("patient", "share", "inputs", "terms", "years", "md_db", "fallen_db")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def _loss(said: md_network.Spread, md_db: torch.Tensor, fallen_db: torch.Tensor) -> torch.Tensor:
    median = torch.sqrt((said.median - md_db) ** 2 + 0.6**2).mean()
    # The median answers to its own error alone, or the long lower tail would drag it down.
    said = said._replace(median=said.median.detach())
    z = torch.tensor(DEVIATES)[:, None, None]
    level, miss = torch.special.ndtr(UNSEEN_WIDER * z), md_db - said.quantile(z, torch)
    limits = (torch.maximum(level * miss, (level - 1) * miss) * torch.exp(z**2 / 4)).mean()
    deviate = said.deviate(fallen_db, torch)
    fall = -torch.special.log_ndtr(torch.where(md_db <= fallen_db, deviate, -deviate)).mean()
    return median + limits + fall


def fit(examples: dict[str, np.ndarray]) -> Tensors:
    """Train the networks side by side, each on its own batches."""
    rng, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    scaling = {"md/mean": np.nanmean(examples["inputs"], 0), "md/sd": np.nanstd(examples["inputs"], 0)}
    inputs = torch.tensor(md_network.standardised(examples["inputs"], scaling), dtype=torch.float32)
    terms, years, md_db, fallen_db = (
        torch.tensor(examples[name], dtype=torch.float32) for name in ("terms", "years", "md_db", "fallen_db")
    )
    matrices = {
        "md/first": 0.15 * torch.randn(NETWORKS, inputs.shape[1], WIDTH, generator=generator),
        "md/last": 0.02 * torch.randn(NETWORKS, WIDTH, md_network.OUTPUTS, generator=generator),
    }
    biases = {f"{name}_bias": torch.zeros(NETWORKS, 1, matrix.shape[2]) for name, matrix in matrices.items()}
    weights = {name: value.requires_grad_() for name, value in (matrices | biases).items()}
    groups = [{"params": [*matrices.values()]}, {"params": [*biases.values()], "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, lr=0.01, weight_decay=WEIGHT_DECAY)
    falling_rate = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    chance = examples["share"] / examples["share"].sum()
    for rows in torch.tensor(rng.choice(len(chance), (STEPS, NETWORKS, BATCH), p=chance)):
        noisy = inputs[rows] + INPUT_NOISE * torch.randn(BATCH, inputs.shape[1], generator=generator)
        kept = (torch.rand(BATCH, WIDTH, generator=generator) > DROPOUT) / (1 - DROPOUT)
        out = md_network.outputs(noisy, weights, torch, kept)
        optimiser.zero_grad()
        _loss(
            md_network.spread(out, terms[rows], years[rows], torch), md_db[rows], fallen_db[rows]
        ).backward()
        optimiser.step()
        falling_rate.step()
    return scaling | {name: value.detach().numpy() for name, value in weights.items()}
