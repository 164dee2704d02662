"""Fine-tunes the shipped photograph network on a clinic's own eyes."""

import numpy as np
import torch

from ml.models.cards import Tensors, shipped
from ml.models.device import load_into
from ml.models.photo.network import NAME, DiscNetwork
from ml.training.examples import FitTask
from ml.training.loop import Batch, Schedule, train


def mirror_and_tone(batch: Batch) -> Batch:
    """Mirrors the batch, and gives each view (..., rows, columns, colours) another tone curve."""
    views = batch[0].flip(-2) if torch.rand(1) < 0.5 else batch[0]
    tone = views.new_empty(*views.shape[:-3], 1, 1, 3).normal_(0, 0.1).exp()
    return [255 * (views / 255) ** tone, *batch[1:]]


FINE_TUNING = Schedule(
    epochs=6, patience=2, batch_size=12, learning_rate=2e-5, final_learning_rate=1e-6, augment=mirror_and_tone
)


def in_half_precision(tensors: Tensors) -> Tensors:
    """Half precision for the large matrices, which are nearly all of the file."""
    return {name: array.astype(np.float16) if array.size > 5000 else array for name, array in tensors.items()}


def fit(task: FitTask) -> Tensors:
    return in_half_precision(
        train(lambda: load_into(DiscNetwork(), shipped(NAME).tensors), task, FINE_TUNING)
    )
