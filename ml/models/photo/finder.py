"""A small network that finds the disc at any scale, from a whole fundus down to a tight crop."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from ml.models.photo.framing import Disc, frame, lit_box

SIZE = 96
CELLS = 12
CLOSE_UP = 2.8  # disc diameters across, for the second look


class Finder(nn.Module):
    """For each cell: the logit that the centre is in it, the offset in cells, and the log of the diameter."""

    def __init__(self) -> None:
        super().__init__()
        plan = [(3, 16, 2, 1), (16, 24, 2, 1), (24, 24, 1, 1), (24, 48, 2, 1)]
        self.near = nn.Sequential(*(self._layer(*step) for step in plan))
        self.far = nn.ModuleList(self._layer(48, 48, 1, dilation) for dilation in (1, 2, 3, 1))
        self.out = nn.Conv2d(48, 4, 1)

    @staticmethod
    def _layer(before: int, after: int, stride: int, dilation: int) -> nn.Module:
        convolution = nn.Conv2d(before, after, 3, stride, dilation, dilation, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())

    def forward(self, pictures: Tensor) -> Tensor:
        light = (pictures.permute(0, 3, 1, 2) + 12).log()
        found = self.near(
            3 * (light - functional.interpolate(functional.avg_pool2d(light, 16), SIZE, mode="bilinear"))
        )
        for layer in self.far:
            found = found + layer(found)
        return self.out(found).flatten(2)


def _read(found: Tensor) -> tuple[Tensor, Tensor]:
    """Log-probabilities of each cell and, last, of no disc; and each cell's x, y and log diameter."""
    cell = torch.arange(CELLS**2, device=found.device)
    x, y = (cell % CELLS + 0.5 + found[:, 1]) / CELLS, (cell // CELLS + 0.5 + found[:, 2]) / CELLS
    return functional.pad(found[:, 0] - 4, (0, 1)).log_softmax(1), torch.stack([x, y, found[:, 3] - 1], dim=2)


def loss(found: Tensor, targets: Tensor) -> Tensor:
    """The training loss. A target is x, y and diameter as shares of the side; a diameter of 0 is no disc."""
    log_p, circles = _read(found)
    centres = _read(torch.zeros_like(found[:1]))[1][..., :2]
    present, diameter = targets[:, 2] > 0, targets[:, 2:].clamp(min=0.05)
    near = (-((centres - targets[:, None, :2]) ** 2).sum(2) / (2 * (0.03 + 0.04 * diameter) ** 2)).softmax(1)
    error = (circles[..., :2] - targets[:, None, :2]).abs().sum(2) / (diameter + 0.15)
    error = error + (circles[..., 2] - diameter.log()).abs()
    return torch.where(present, (near * (5 * error - log_p[:, :-1])).sum(1), -log_p[:, -1]).mean()


@torch.inference_mode()
def _look(finder: nn.Module, photo: Image.Image, x: float, y: float, side: float) -> tuple[Disc, float]:
    picture = torch.tensor(np.asarray(frame(photo, x, y, side, SIZE)), dtype=torch.float32)
    log_p, circles = _read(finder(torch.stack([picture, picture.flip(1)])))
    circles[1, :, 0] = 1 - circles[1, :, 0]
    p, circles = log_p[:, :-1].exp().flatten() / 2, circles.flatten(0, 1)
    # Only votes that agree with the best supported one count, so that a reflection cannot pull the mean.
    agree = torch.cdist(circles[:, :2], circles[:, :2]) < 0.3 * circles[:, 2:].exp()
    votes = p * agree[(agree * p).sum(1).argmax()] + 1e-12
    across, down, log_diameter = (votes @ circles / votes.sum()).tolist()
    return Disc(x + (across - 0.5) * side, y + (down - 0.5) * side, np.exp(log_diameter) * side), float(
        votes.sum()
    )


def find_disc(finder: nn.Module, photo: Image.Image) -> tuple[Disc, float]:
    """The disc, and the finder's belief from 0 to 1 that it is one."""
    left, top, right, bottom = lit_box(photo)
    whole = max(right - left, bottom - top)
    disc, belief = _look(finder, photo, (left + right) / 2, (top + bottom) / 2, whole)
    for _ in range(2):
        if CLOSE_UP * disc.diameter < whole:
            disc, belief = _look(finder, photo, disc.x, disc.y, CLOSE_UP * disc.diameter)
    return disc, belief
