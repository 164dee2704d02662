"""The one training loop: mini-batches, a falling learning rate, and early stopping on held-out loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ml.models.cards import Tensors
from ml.models.device import on_best_device, tensors_of, to_device
from ml.training.examples import Examples, FitTask

Batch = list[torch.Tensor]


def cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The loss of two logits (softmax) or one (sigmoid)."""
    if logits.shape[1:] == (2,):
        return functional.cross_entropy(logits, targets.long())
    return functional.binary_cross_entropy_with_logits(logits.reshape(-1), targets.float())


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: int
    patience: int = 10  # epochs without a better held-out loss
    batch_size: int = 64
    learning_rate: float = 1e-3
    final_learning_rate: float = 1e-5  # reached by a cosine at the last epoch
    weight_decay: float = 0.0
    optimiser: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] = cross_entropy
    augment: Callable[[Batch], Batch] | None = None  # draws from torch's generator, which is seeded


@torch.no_grad()
def _held_out_loss(module: nn.Module, examples: Examples, schedule: Schedule, device: torch.device) -> float:
    module.eval()
    total = 0.0
    for rows in _batches(np.arange(len(examples.targets)), schedule.batch_size):
        total += _loss(module, examples[rows], schedule, device).item() * len(rows)
    return total / len(examples.targets)


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Nearly equal batches, so that batch normalisation never meets a last batch of one."""
    return np.array_split(rows, math.ceil(len(rows) / size))


def _loss(module: nn.Module, batch: Examples, schedule: Schedule, device: torch.device) -> torch.Tensor:
    inputs = to_device(batch.inputs, device)
    if module.training and schedule.augment:
        inputs = schedule.augment(inputs)
    return schedule.loss(module(*inputs), torch.tensor(batch.targets, device=device))


def _train(
    build: Callable[[], nn.Module], task: FitTask, schedule: Schedule, device: torch.device
) -> Tensors:
    torch.manual_seed(task.seed)
    random = np.random.default_rng(task.seed)
    module = build().to(device)
    optimiser = schedule.optimiser(
        [parameter for parameter in module.parameters() if parameter.requires_grad],
        lr=schedule.learning_rate,
        weight_decay=schedule.weight_decay,
    )
    count = len(task.train.targets)
    steps = schedule.epochs * math.ceil(count / schedule.batch_size)
    rate = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, schedule.final_learning_rate)
    # The starting weights compete too, so fine-tuning that only does harm is discarded.
    best, best_loss, best_epoch = tensors_of(module), _held_out_loss(module, task.stop, schedule, device), 0
    for epoch in range(1, schedule.epochs + 1):
        module.train()
        for rows in _batches(random.permutation(count), schedule.batch_size):
            optimiser.zero_grad()
            _loss(module, task.train[rows], schedule, device).backward()
            optimiser.step()
            rate.step()
            task.progress(rate.last_epoch / steps, f"epoch {epoch}, best held-out loss {best_loss:.3f}")
        loss = _held_out_loss(module, task.stop, schedule, device)
        if loss < best_loss:
            best, best_loss, best_epoch = tensors_of(module), loss, epoch
        elif epoch - best_epoch >= schedule.patience:
            break
    task.progress(1.0, f"kept epoch {best_epoch}, held-out loss {best_loss:.3f}")
    return best


def train(build: Callable[[], nn.Module], task: FitTask, schedule: Schedule) -> Tensors:
    """Fit `build()`, called as `module(*inputs)`, and return the weights of its best epoch.

    Progress is reported after every batch; whoever shows it decides how often.
    """
    return on_best_device(lambda device: _train(build, task, schedule, device))
