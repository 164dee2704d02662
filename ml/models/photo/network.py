"""All of `disc-photo` in one module, so that a version is one file."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.models.contract import Options
from ml.models.photo.backbone import Block
from ml.models.photo.finder import Finder
from ml.models.photo.grader import Grader

NAME = "disc-photo"
PUBLISHED_BLOCKS = 3


class DiscNetwork(nn.Module):
    """The grader reads a case's first view. If `wide`, the second shows the disc's surroundings."""

    def __init__(self) -> None:
        super().__init__()
        self.finder = Finder().requires_grad_(False)
        self.grader = Grader()
        features = self.grader.head.in_features
        # DINOv2's third to fifth blocks as published: fine-tuning blunts their sense of texture.
        self.published = nn.ModuleList(Block() for _ in range(PUBLISHED_BLOCKS)).requires_grad_(False)
        self.probe = nn.Linear(2 * features, 1)
        self.blend = nn.Linear(
            3, 2
        )  # opinions to log odds at even prior odds, for a crop and for a wide picture
        self.recogniser = nn.Linear(2 * features, 1).requires_grad_(False)

    def train(self, mode: bool = True) -> "DiscNetwork":
        """Switch mode but keep the shipped batch statistics, which a clinic's small batches would upset."""
        super().train(False)
        self.training = mode
        return self

    def texture(self, views: Tensor) -> Tensor:
        tokens, found = self.grader.frozen_tokens(views), []
        for block in self.published:
            tokens = block(tokens)
            found.append(self.grader.pooled(tokens))
        return torch.cat([found[0], found[-1]], dim=1)

    def opinions(self, views: Tensor, wide: Tensor) -> Tensor:
        """Glaucoma by the disc, the cup's size, and glaucoma by the surroundings (0 without them)."""
        wide = wide > 0
        found = functional.pad(self.grader(views[:, 0]), (0, 1))
        if wide.any():
            found[wide, 2] = self.probe(self.texture(views[wide, 1]))[:, 0]
        if not wide.all():
            found[~wide, :2] = (found[~wide, :2] + self.grader(views[~wide, 1])) / 2
        return found

    def log_odds(self, views: Tensor, wide: Tensor) -> Tensor:
        return torch.where(wide > 0, *self.blend(self.opinions(views, wide)).T.flip(0))

    def forward(self, views: Tensor, wide: Tensor) -> Tensor:
        if self.training:
            return self.log_odds(views, wide)
        return self.log_odds(torch.cat([views, views.flip(3)]), wide.repeat(2)).view(2, -1).mean(0)

    def is_disc(self, views: Tensor) -> Tensor:
        """Near 1 for a crop of an optic disc, and near 0 for anything else."""
        return self.recogniser(self.texture(views))[:, 0]


def build(options: Options) -> nn.Module:
    return DiscNetwork()
