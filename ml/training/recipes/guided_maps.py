"""A short second training of the simulated map network, which rewards a Grad-CAM that lies in the defect.

Labels alone teach it to look at what is left of the arcade beside a wedge, and not at the wedge.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.models.cards import Tensors
from ml.models.contract import Options, stack
from ml.models.device import load_into
from ml.models.map_checks import SIZE
from ml.models.map_inputs import MAPS
from ml.models.map_network import EXPLAINED_STACK, build
from ml.simulation.pictures import SimulatedEye, defect_mask, oct_map
from ml.training.examples import Examples, FitTask, Progress
from ml.training.loop import Schedule, cross_entropy, train

SHOWN = ((0,), (0,), (0,), (1,), (1,), (2,), (3,), (0,), (0, 1, 2, 3))  # places in the stack, taken in turn
SHARPNESS = 8  # of the softmax that stands in for the heatmap's peak


class Guided(nn.Module):
    """Gives the two logits and, third, how far the heatmap's peak is from lying in the defect."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    @torch.enable_grad()
    def forward(self, maps: Tensor, defects: Tensor) -> Tensor:
        seen: list[Tensor] = []
        with self.inner.stacks[EXPLAINED_STACK].register_forward_hook(lambda _, __, out: seen.append(out)):
            logits = self.inner.eval()(maps)
        [slopes] = torch.autograd.grad(logits.diff().sum(), seen, create_graph=True)
        cam = (slopes.mean((2, 3), keepdim=True) * seen[0]).sum(1).flatten(1)
        peak = (SHARPNESS * cam / cam.abs().amax(1, keepdim=True).clamp(min=1e-12)).softmax(1)
        inside = functional.adaptive_avg_pool2d(defects, seen[0].shape[2:]).flatten(1) ** 2
        miss = -((peak * inside).sum(1) + 1e-4).log() * (inside.mean(1) > 0.02)
        return torch.column_stack([logits, miss])


def _examples(eyes: list[SimulatedEye]) -> Examples:
    prepared = []
    for number, eye in enumerate(eyes):
        maps, places = np.zeros((len(MAPS), SIZE, SIZE, 3), np.uint8), SHOWN[number % len(SHOWN)]
        for place in places:
            maps[place] = oct_map(eye, MAPS[place])
        prepared.append((maps, defect_mask(eye, MAPS[places[0]]) & (len(places) == 1)))
    return Examples(stack(prepared), np.array([eye.damage > 0 for eye in eyes], int))


def guide(tensors: Tensors, options: Options, eyes: list[SimulatedEye], progress: Progress) -> Tensors:
    task = FitTask(train=_examples(eyes[36:]), stop=_examples(eyes[:36]), progress=progress)
    schedule = Schedule(
        epochs=7,
        batch_size=12,
        learning_rate=7e-4,
        loss=lambda found, targets: cross_entropy(found[:, :2], targets) + found[:, 2].mean(),
    )
    guided = train(lambda: Guided(load_into(build(options), tensors)), task, schedule)
    return {name.removeprefix("inner."): array for name, array in guided.items()}
