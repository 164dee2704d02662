"""The greyscale picture of a field: sensitivities interpolated, then banded every 5 dB as on a print-out."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image

from ml.exams import Side

PIXELS = 120
BAND_TOPS_DB = np.array([0.5, 5.5, 10.5, 15.5, 20.5, 25.5, 30.5, 35.5])
GREYS = (0, 38, 74, 110, 146, 182, 214, 234, 247)  # from 0 dB or less to 36 dB or more
_PALETTE = [channel for grey in (*GREYS, 255) for channel in (grey, grey, grey)]
_OUTSIDE = len(GREYS)


def extent_degrees(xy: np.ndarray) -> float:
    """Half the width of a plot: 30 for a 24-2 or 30-2, and 10 for a 10-2."""
    return 10 * float(np.ceil((np.abs(xy).max() + 0.5) / 10))


@lru_cache(maxsize=8)
def _interpolation(points: bytes, tested: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels lie within the grid, and each one's weights for the tested points."""
    xy = np.frombuffer(points, complex)
    extent = extent_degrees(xy.view(float))
    axis = ((np.arange(PIXELS) + 0.5) * 2 / PIXELS - 1) * extent
    pixels = (axis - 1j * axis[:, None]).ravel()
    offsets = (pixels[:, None] - xy).astype(np.complex64)
    reach = extent / 10  # half a Humphrey grid's step
    if (xy.view(float) % 2 == 1).all():  # such a grid, which has a stepped outline
        inside = (np.maximum(np.abs(offsets.real), np.abs(offsets.imag)) <= reach).any(axis=1)
    else:
        inside = np.abs(pixels) <= np.abs(xy).max() + reach / 2
    weights = (np.abs(offsets[inside][:, np.frombuffer(tested, bool)] / reach) ** 2 + 2) ** -4
    return inside, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def greyscale_png(xy: np.ndarray, db: np.ndarray, eye: Side) -> bytes:
    """A square of `extent_degrees` each way from fixation, clear outside the grid.

    A NaN point takes its neighbours' grey: a white blind spot would look like an island of sight.
    """
    tested = np.isfinite(db)
    inside, weights = _interpolation(np.asarray(xy, float).tobytes(), tested.tobytes())
    bands = np.full(PIXELS * PIXELS, _OUTSIDE, np.uint8)
    bands[inside] = BAND_TOPS_DB.searchsorted(weights @ db[tested].astype(np.float32))
    square = bands.reshape(PIXELS, PIXELS)
    image = Image.fromarray(square[:, ::-1] if eye == "OS" else square)
    image.putpalette(_PALETTE)
    image.save(file := io.BytesIO(), "PNG", transparency=_OUTSIDE, compress_level=3)
    return file.getvalue()
