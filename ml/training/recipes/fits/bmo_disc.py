"""Fits the BMO disc network."""

from dataclasses import replace
from functools import partial

import torch

from ml.models.bmo_network import build
from ml.models.cards import Tensors
from ml.training.examples import FitTask
from ml.training.loop import Batch, Schedule, train


def _shift(batch: Batch) -> Batch:
    return [batch[0].roll(torch.randint(-5, 6, (2,)).tolist(), dims=(1, 2))]


SCHEDULE = Schedule(epochs=100, batch_size=10, optimiser=torch.optim.NAdam, augment=_shift)


def fit(task: FitTask) -> Tensors:
    epochs = int(task.options.get("epochs", SCHEDULE.epochs))
    return train(partial(build, task.options), task, replace(SCHEDULE, epochs=epochs))
