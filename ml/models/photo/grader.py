"""The network that reads a view of the disc: DINOv2's first blocks, pooled in rings."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.models.photo.backbone import PATCH, WIDTH, Backbone

SIZE = 112
DEPTH = 7
FROZEN_BLOCKS = 2
HEAD_GAIN = 3  # lets the new head learn faster than the pretrained blocks, at one learning rate
USUAL_COLOUR = (0.9, 0.0, -0.4)  # of a fundus, on ImageNet's scale


def _radii(cells: int) -> tuple[Tensor, Tensor]:
    """Each cell's distance from the centre, 1 at the edge, and whether it is above or below it."""
    axis = (torch.arange(cells) + 0.5) / cells * 2 - 1
    return torch.hypot(axis[:, None], axis), axis[:, None].abs() >= axis.abs()


class Grader(nn.Module):
    """Gives the log odds of glaucoma and, as a second opinion, a measure of the cup's size."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(SIZE, DEPTH)
        self.backbone.requires_grad_(False).blocks[FROZEN_BLOCKS:].requires_grad_(True)
        radius, polar = (part.flatten() for part in _radii(SIZE // PATCH))
        kept = radius < 1.05  # the corners hold little, and cost a fifth of the time
        ring = torch.bucketize(radius, torch.tensor([0.45, 0.7]))
        rings = torch.stack([ring == 0, (ring == 1) & polar, (ring == 1) & ~polar, ring == 2])[
            :, kept
        ].float()
        middle = (_radii(SIZE)[0] < 0.9).float()
        self.register_buffer("kept", functional.pad(kept, (1, 0), value=True), persistent=False)
        self.register_buffer("rings", rings / rings.sum(1, keepdim=True), persistent=False)
        self.register_buffer("middle", middle / middle.sum(), persistent=False)
        self.standard = nn.BatchNorm1d(len(rings) * WIDTH, affine=False, momentum=0.03)
        self.head = nn.Linear(len(rings) * WIDTH, 2)
        nn.init.zeros_(self.head.weight)

    def _without_the_camera(self, views: Tensor) -> Tensor:
        """One mean colour and one contrast for every view; the rim stays pinker than the cup."""
        pictures = views.permute(0, 3, 1, 2) / 255
        mean = (pictures * self.middle).sum((2, 3), keepdim=True)
        pictures = (pictures - mean) / (mean + 0.05).sqrt()
        contrast = (pictures**2 * self.middle).sum((2, 3), keepdim=True).mean(1, keepdim=True).sqrt()
        return (0.7 * pictures / (contrast + 0.005)).clamp(-3, 3) + views.new_tensor(USUAL_COLOUR)[
            :, None, None
        ]

    def frozen_tokens(self, views: Tensor) -> Tensor:
        """The tokens that come out of the blocks which training leaves as published."""
        tokens = self.backbone.embed(self._without_the_camera(views))[:, self.kept]
        for block in self.backbone.blocks[:FROZEN_BLOCKS]:
            tokens = block(tokens)
        return tokens

    def pooled(self, tokens: Tensor) -> Tensor:
        return (self.rings @ functional.layer_norm(tokens[:, 1:], (WIDTH,))).flatten(1)

    def features(self, views: Tensor) -> Tensor:
        tokens = self.frozen_tokens(views)
        for block in self.backbone.blocks[FROZEN_BLOCKS:]:
            tokens = block(tokens)
        return self.pooled(tokens)

    def forward(self, views: Tensor) -> Tensor:
        return HEAD_GAIN * self.head(self.standard(self.features(views)))
