"""What both eyes see together: at each place, the eye that has lost less."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from clinic.charts.greyscale import extent_degrees
from clinic.charts.markup import png_url
from ml.exams import Side
from ml.fields.grids import as_seen

WIDTH, HEIGHT = 52, 40  # of the scene, in degrees about fixation; the masks have a pixel a degree
# Chosen for the picture, not measured: where blur, and then filling-in, begin and are complete.
BLUR_DB, FILL_DB = (3.0, 11.0), (10.0, 22.0)
_PIXELS = (np.arange(WIDTH) - (WIDTH - 1) / 2 - 1j * (np.arange(HEIGHT) - (HEIGHT - 1) / 2)[:, None]).ravel()


@dataclass(frozen=True)
class Masks:
    """PNG data URLs, white where the layer shows."""

    blur: str
    fill: str
    untested: str


@lru_cache(maxsize=16)
def _weights(points: bytes) -> np.ndarray:
    xy = np.frombuffer(points, complex)
    step = extent_degrees(xy.view(float)) / 5
    steps = np.abs(_PIXELS[:, None] - xy) / step
    weights = (steps**2 + 0.6) ** -4
    weights /= weights.sum(axis=1, keepdims=True)
    weights[steps.min(axis=1) > 1.2] = np.nan
    return weights.astype(np.float32)


def loss_of(xy: np.ndarray, total_deviation_db: np.ndarray, eye: Side) -> np.ndarray:
    """One eye's loss in dB, as the patient faces the scene: row 0 is the top, column 0 their left.

    NaN where no point was tested nearby. The blind spot is filled in, as the brain fills it.
    """
    weights = _weights(as_seen(xy, eye).tobytes())
    return (weights @ (-total_deviation_db).clip(0).astype(np.float32)).reshape(HEIGHT, WIDTH)


def together(eyes: Iterable[np.ndarray]) -> np.ndarray:
    """An eye that was not tested at some place never counts as seeing there."""
    return np.fmin.reduce([np.full((HEIGHT, WIDTH), np.nan), *eyes])


@lru_cache(maxsize=8)  # most visits share their untested area, and many have no deep loss
def _url(pixels: bytes) -> str:
    Image.frombytes("L", (WIDTH, HEIGHT), pixels).save(file := io.BytesIO(), "PNG", compress_level=3)
    return png_url(file.getvalue())


def masks(loss_db: np.ndarray) -> Masks:
    known = np.nan_to_num(loss_db)
    shares = [*(np.interp(known, span, (0, 1)) for span in (BLUR_DB, FILL_DB)), np.isnan(loss_db)]
    return Masks(*(_url((255 * share).astype(np.uint8).tobytes()) for share in shares))
