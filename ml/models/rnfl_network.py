"""The RNFL progression network and its heatmap. docs/methods/oct.md gives the source and the departures."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ml.models.cards import Weights
from ml.models.contract import Inputs, Options
from ml.models.device import network, on_best_device, to_device
from ml.oct.sectors import angle_from, angles

KERNELS = (7, 15, 31, 63)
FIRST_STRIDE = 4
STRIDE = 16  # of all three blocks
REACH = 31 + 3 * 4 + 3 * 8  # how many points either side of it one last feature sees
WINDOWS = 48  # one every STRIDE points, or 7.5 degrees
MAX_YEARS = 15.0  # the longest interval in training
SCANS_A_PASS = 2  # of heatmaps: more would fall out of the processor's cache


def _mirrored(circle: torch.Tensor) -> torch.Tensor:
    """Superior for inferior, about 0 degrees."""
    return circle.flip(-1).roll(1, -1)


class RnflNetwork(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Conv1d(2, width // 4, size, FIRST_STRIDE) for size in KERNELS)
        self.second = nn.Conv1d(width, width, 7, stride=2)
        self.third = nn.Conv1d(width, 2 * width, 7, stride=2)
        self.time = nn.Sequential(nn.Linear(1, 16), nn.ReLU(), nn.Linear(16, 2 * width))
        self.decide = nn.Linear(2 * width, 2)

    def local_features(self, arcs_um: torch.Tensor) -> torch.Tensor:
        """Features every STRIDE points along arcs that have REACH points to spare at each end."""
        baseline, follow_up = arcs_um.unbind(1)
        # The same two channels in a basis where the change is not dwarfed by the anatomy.
        x = torch.stack([(baseline - 90) / 40, (follow_up - baseline) / 8], 1)
        # The four branches run as one convolution, the shorter kernels padded with zeros.
        kernels = [
            functional.pad(b.weight, [(KERNELS[-1] - b.kernel_size[0]) // 2] * 2) for b in self.branches
        ]
        x = functional.conv1d(x, torch.cat(kernels), torch.cat([b.bias for b in self.branches]), FIRST_STRIDE)
        return self.third(self.second(x.relu_()).relu_()).relu_()

    def logits(self, pooled: torch.Tensor, years: torch.Tensor) -> torch.Tensor:
        return self.decide(pooled + self.time(years.clamp(0, MAX_YEARS).log1p()[..., None]))

    def forward(self, profiles_um: torch.Tensor, years: torch.Tensor) -> torch.Tensor:
        """The logits for (cases, 2, 768) profiles, baseline first, which wrap round the circle."""
        # Scoring averages a pair with its mirror image, which steadies the score.
        views = [profiles_um] if self.training else [profiles_um, _mirrored(profiles_um)]
        arcs = functional.pad(torch.cat(views), (REACH, REACH), mode="circular")
        return self.logits(self.local_features(arcs).mean(-1).unflatten(0, (len(views), -1)).mean(0), years)


def build(options: Options) -> RnflNetwork:
    return RnflNetwork()


def _window_log_odds(
    module: RnflNetwork, profiles: torch.Tensor, years: torch.Tensor, degrees: float
) -> torch.Tensor:
    """A window changes only the features within REACH of it, so only that arc is run again."""
    points = profiles.shape[-1]
    inside = torch.tensor(np.abs(angle_from(angles(points), 0)) <= degrees / 2, device=profiles.device)
    touched = (int(inside.sum()) // 2 + REACH) // STRIDE
    windows = torch.arange(WINDOWS, device=profiles.device)[:, None]
    near = torch.arange(-touched, touched + 1, device=profiles.device)
    arc = torch.arange(-touched * STRIDE - REACH, touched * STRIDE + REACH + 1, device=profiles.device)

    unchanged = module.local_features(functional.pad(profiles[:, [0, 0]], (REACH, REACH), mode="circular"))
    untouched = unchanged.sum(-1, keepdim=True) - unchanged[..., (windows + near) % WINDOWS].sum(-1)
    baseline, follow_up = profiles[..., (windows * STRIDE + arc) % points].unbind(1)
    arcs = torch.stack([baseline, torch.where(inside[arc % points], follow_up, baseline)], 2)
    changed = module.local_features(arcs.flatten(0, 1)).sum(-1).unflatten(0, (-1, WINDOWS))
    return module.logits((untouched.mT + changed) / WINDOWS, years[:, None]).diff()[..., 0]


def heatmaps(weights: Weights, inputs: Inputs, degrees: float) -> np.ndarray:
    """(cases, WINDOWS) log-odds of progression when the follow-up equals the baseline outside one window.

    Window k is centred on 7.5 k degrees, and is averaged 1:2:1 with its neighbours so that the peak sits in
    the middle of a wedge. Log-odds keep their peak where probabilities have all reached 1.
    """
    if not 0 < degrees <= 180:
        raise ValueError("A heatmap's window must be over 0 and at most 180 degrees wide.")

    @torch.inference_mode()
    def work(device: torch.device) -> np.ndarray:
        module = network(weights, build, device)
        passes = zip(*(tensor.split(SCANS_A_PASS) for tensor in to_device(inputs, device)), strict=True)
        maps = []
        for um, years in passes:
            both = _window_log_odds(module, torch.cat([um, _mirrored(um)]), years.repeat(2), degrees)
            maps.append((both[: len(um)] + _mirrored(both[len(um) :])) / 2)
        found = torch.cat(maps)
        return ((found.roll(1, -1) + 2 * found + found.roll(-1, -1)) / 4).cpu().numpy()

    return on_best_device(work)
