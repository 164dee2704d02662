"""Glaucoma from a colour photograph of the fundus or of the disc alone."""

from typing import TYPE_CHECKING

import numpy as np

from ml.models.cards import Weights
from ml.models.contract import Case, Explanation, Inputs, Options
from ml.models.diagnostic import DiagnosticModel, chosen_crop, image_of

if TYPE_CHECKING:
    from ml.models.photo.reading import Reading


def _read(case: Case) -> "Reading":
    from ml.models.photo.reading import read

    image = image_of(case.exam)
    return read(image, chosen_crop(case.exam, image))


class DiscPhoto(DiagnosticModel):
    name = "disc-photo"
    title = "Disc photograph network"
    shows = ("disc_photo",)
    bound_to_camera = True
    batch_size = 8

    def prepare(self, case: Case, options: Options) -> Inputs:
        """Two views of the disc. Each is also read mirrored, so the eye's side is not needed."""
        return _read(case).inputs

    def baselines(self, case: Case, options: Options) -> dict[str, float]:
        from ml.models.photo.reading import pale_share

        return {"Pale share of the disc": pale_share(_read(case).tight)}

    def probabilities(self, weights: Weights, inputs: Inputs) -> np.ndarray:
        from ml.models.device import run_network
        from ml.models.photo.network import build

        return run_network(weights, build, inputs)

    def explain(self, weights: Weights, case: Case) -> Explanation:
        """The crop's `box`; LIME's `segments` of the picture inside `segments_box`, and their `log_odds`."""
        from ml.models.photo.reading import explain

        return explain(weights, _read(case))
