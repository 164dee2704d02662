"""The BMO study's four-block CNN, and its LIME."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from ml.models.cards import Weights
from ml.models.contract import Explanation, Options
from ml.models.device import network, on_best_device, to_device
from ml.models.lime import lime, superpixels

FILTERS = (16, 32, 64, 64)
CELLS = 14  # a side of what the blocks leave of 244 pixels
SEGMENTS, SAMPLES = 40, 200


class FourBlocks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in zip((3, *FILTERS), FILTERS, strict=False):
            # Pooling before the ReLU gives the same result for a quarter of the work.
            layers += [nn.Conv2d(before, after, 2), nn.MaxPool2d(2), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(FILTERS[-1] * CELLS**2, 2))

    def forward(self, pictures: Tensor) -> Tensor:
        relative = pictures / (pictures.mean((1, 2, 3), keepdim=True) + 1) - 1
        return self.layers(3 * relative.permute(0, 3, 1, 2))


def build(options: Options) -> nn.Module:
    return FourBlocks()


def explain(weights: Weights, picture: np.ndarray) -> Explanation:
    segments = superpixels(picture, SEGMENTS)[..., None]
    hidden = ndimage.uniform_filter(picture, (81, 81, 0))

    def work(device: torch.device) -> Explanation:
        module = network(weights, build, device)
        shown, blurred = to_device((picture, hidden), device)
        return lime(lambda batch: module(batch).diff()[:, 0], shown, blurred, segments, SAMPLES)

    return on_best_device(work)
