"""From a photograph to the views that the grader reads, or to the reason why it cannot be read."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from ml.models.cards import Weights, shipped
from ml.models.contract import CannotTell, Explanation, Inputs
from ml.models.device import network, on_best_device, to_device
from ml.models.diagnostic import CROP_RADII
from ml.models.lime import lime, superpixels
from ml.models.photo.finder import find_disc
from ml.models.photo.framing import Box, Disc, filled, frame
from ml.models.photo.grader import SIZE
from ml.models.photo.network import NAME, DiscNetwork, build

TIGHT = CROP_RADII["disc_photo"]  # disc diameters across the crop
WIDE_SPANS = (1.7, 2.8)  # of the two views, where the photograph holds the disc's surroundings
LEAST_WIDE = 2.5
SECOND_LOOK = (1.2, 1.7)  # otherwise, the second view takes as much of this as there is
WORKING_SIDE = 1400  # a larger photograph is reduced first

MIN_BELIEF = 0.7
MIN_BELIEF_IN_A_CROP = 0.3  # a person has said that the disc is there
MIN_DISC_PIXELS = 40
MIN_BRIGHTNESS = 68
MIN_REDNESS = 0.06
MIN_SHARPNESS = 0.18
MIN_LIKENESS = 0.5
SEGMENTS, SAMPLES = 36, 112

NOT_A_FUNDUS = "This does not look like a colour photograph of the optic disc."


@dataclass(frozen=True)
class Reading:
    disc: Disc
    spans: tuple[float, float]  # of each view, in disc diameters
    views: np.ndarray  # (2, SIZE, SIZE, 3) uint8
    tight: np.ndarray  # the crop, which the checks look at

    @property
    def inputs(self) -> Inputs:
        return self.views, np.array(self.spans == WIDE_SPANS)

    def box(self, span: float) -> np.ndarray:
        half = span * self.disc.diameter / 2
        return np.rint(
            [self.disc.x - half, self.disc.y - half, self.disc.x + half, self.disc.y + half]
        ).astype(int)


def _disc_pixels(view: np.ndarray) -> np.ndarray:
    axis = np.linspace(-TIGHT, TIGHT, SIZE)
    return view[np.hypot(axis, axis[:, None]) < 1].astype(np.float32)


def pale_share(view: np.ndarray) -> float:
    """How much of the disc is nearer its palest green than its darkest: a crude cup-to-disc ratio."""
    green = _disc_pixels(view)[:, 1]
    return float(np.mean(green > np.percentile(green, [10, 98]).mean()))


def sharpness(view: np.ndarray) -> float:
    """The contrast of vessel edges against that of shapes four times coarser, so exposure does not count."""
    fine, vessel, coarse, coarser = (
        ndimage.gaussian_filter(view[..., 1].astype(np.float32), s) for s in (1, 2, 4, 8)
    )
    middle = np.s_[SIZE // 7 : -SIZE // 7, SIZE // 7 : -SIZE // 7]
    return float((fine - vessel)[middle].std() / ((coarse - coarser)[middle].std() + 0.3))


def cut_views(photo: Image.Image, disc: Disc) -> Reading:
    room = min(photo.size) / disc.diameter
    spans = WIDE_SPANS if room >= LEAST_WIDE else (TIGHT, float(np.clip(room, *SECOND_LOOK)))
    cut = {
        s: filled(np.asarray(frame(photo, disc.x, disc.y, s * disc.diameter, SIZE))) for s in {TIGHT, *spans}
    }
    return Reading(disc, spans, np.stack([cut[span] for span in spans]), cut[TIGHT])


def locate(module: DiscNetwork, photo: Image.Image, crop: Box | None) -> tuple[Reading, float]:
    """The views, unchecked, and the finder's belief that they show a disc."""
    step = -(-max(photo.size) // WORKING_SIDE)
    if crop:
        left, top, right, bottom = crop
        disc = Disc((left + right) / 2, (top + bottom) / 2, (right - left + bottom - top) / 2 / TIGHT)
        belief = find_disc(module.finder, frame(photo, disc.x, disc.y, TIGHT * disc.diameter, SIZE))[1]
    else:
        small, belief = find_disc(module.finder, photo.reduce(step))
        disc = Disc(small.x * step, small.y * step, small.diameter * step)
    return cut_views(photo, disc), belief


def _flaw(module: DiscNetwork, photo: Image.Image, reading: Reading, found: bool) -> str:
    disc, view = reading.disc, reading.tight
    pixels = _disc_pixels(view)
    red, green, blue = pixels.mean(axis=0)
    if np.percentile(pixels.max(axis=1), 95) < MIN_BRIGHTNESS:
        return "The photograph is too dark."
    if np.mean(pixels.min(axis=1) > 245) > 0.5:
        return "The photograph is overexposed."
    if red - blue < MIN_REDNESS * red or green > 1.15 * red:
        return NOT_A_FUNDUS
    if not found:
        return "No optic disc was found. If this is a sharp photograph of one, correct the crop."
    if disc.diameter < MIN_DISC_PIXELS:
        return f"The disc is too small: it needs at least {MIN_DISC_PIXELS} pixels across."
    if min(disc.x, disc.y, photo.width - disc.x, photo.height - disc.y) < 0.3 * disc.diameter:
        return "Part of the disc is outside the picture."
    if sharpness(view) < MIN_SHARPNESS:
        return "The photograph is too blurred, or does not show the disc's vessels."
    with torch.inference_mode():
        likeness = module.is_disc(torch.tensor(view[None], dtype=torch.float32)).item()
    return NOT_A_FUNDUS if likeness < MIN_LIKENESS else ""


def read(photo: Image.Image, crop: Box | None, weights: Weights | None = None) -> Reading:
    """Find and check the disc, always with the shipped weights, so that all versions see the same eyes."""
    module = network(weights or shipped(NAME), build)
    reading, belief = locate(module, photo, crop)
    if flaw := _flaw(module, photo, reading, belief >= (MIN_BELIEF_IN_A_CROP if crop else MIN_BELIEF)):
        raise CannotTell(flaw)
    return reading


def explain(weights: Weights, reading: Reading) -> Explanation:
    """Explain a score by LIME, hiding the same patches of both views behind a heavy blur."""
    widest = max(reading.spans)
    axis = (np.arange(SIZE) + 0.5) / SIZE - 0.5
    segments = superpixels(reading.views[np.argmax(reading.spans)], SEGMENTS)
    cells = [((axis * span / widest + 0.5) * SIZE).astype(int) for span in reading.spans]
    in_views = np.stack([segments[np.ix_(cell, cell)] for cell in cells])[..., None]
    hidden = np.stack(
        [
            ndimage.gaussian_filter(view.astype(np.float32), (0.25 * SIZE / span,) * 2 + (0,))
            for view, span in zip(reading.views, reading.spans, strict=True)
        ]
    )

    def work(device: torch.device) -> Explanation:
        module = network(weights, build, device)
        views, wide, blurred = to_device((*reading.inputs, hidden), device)
        return lime(
            lambda batch: module.log_odds(batch, wide.expand(len(batch))), views, blurred, in_views, SAMPLES
        )

    boxes = {"box": reading.box(TIGHT), "segments_box": reading.box(widest)}
    return on_best_device(work) | boxes | {"segments": segments.astype(np.uint8)}
