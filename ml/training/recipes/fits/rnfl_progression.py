"""Fits the RNFL progression network to a clinic's own eyes."""

import torch

from ml.models.cards import Tensors, shipped
from ml.models.device import load_into
from ml.models.rnfl_network import RnflNetwork
from ml.models.rnfl_progression import RnflProgression
from ml.training.examples import FitTask
from ml.training.loop import Schedule, train


def turn_and_mirror(batch: list[torch.Tensor]) -> list[torch.Tensor]:
    """Augment a batch by turning and mirroring it, since a wedge is a wedge wherever it lies."""
    profiles, years = batch
    profiles = profiles.roll(int(torch.randint(profiles.shape[-1], ())), -1)
    return [profiles.flip(-1) if torch.rand(()) < 0.5 else profiles, years]


def fit(task: FitTask) -> Tensors:
    if task.options.get("start") == "scratch":
        schedule = Schedule(epochs=200, patience=25, learning_rate=2e-3, augment=turn_and_mirror)
        return train(RnflNetwork, task, schedule)
    schedule = Schedule(epochs=40, patience=5, learning_rate=1e-4, augment=turn_and_mirror)
    return train(lambda: load_into(RnflNetwork(), shipped(RnflProgression.name).tensors), task, schedule)
