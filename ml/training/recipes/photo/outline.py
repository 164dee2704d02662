"""A rule-based outline of the disc in a whole 45-degree photograph: the labels that the finder learns from.

The rule is wrong in a few photographs in a hundred and knows one field of view only. The finder, trained on
many framings of its answers, averages those errors out.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

SIZE = 225
RADII = np.arange(11.0, 18.5, 0.5)  # of a disc, at SIZE pixels for 45 degrees
USUAL_RADIUS = 14.0


def rough_centre(small: np.ndarray) -> tuple[int, int]:
    """Row and column where a bright patch and thick upright vessels coincide."""
    field = ndimage.binary_erosion(small.max(axis=2) > 14, iterations=3)

    def smooth(values: np.ndarray, sigma: float) -> np.ndarray:
        return ndimage.gaussian_filter(values * field, sigma) / (
            ndimage.gaussian_filter(field * 1.0, sigma) + 0.02
        )

    light = np.log(small[..., :2].mean(axis=2) + 12)
    green = ndimage.gaussian_filter(np.log(small[..., 1] + 12), 0.6)
    bright = smooth(light, 6) - smooth(light, 20)
    # Closing alone would also answer to the gaps between specks of dust, so those are opened away first.
    clean = ndimage.grey_opening(green, size=(3, 3))
    vessels = smooth(np.minimum(ndimage.grey_closing(clean, size=(1, 7)) - clean, 0.15), 8)
    band = np.exp(-((np.arange(SIZE)[:, None] / SIZE - 0.48) ** 2) / (2 * 0.17**2))
    score = (
        (np.maximum(bright, 0) + 0.03) ** 0.7 * vessels * band * ndimage.binary_erosion(field, iterations=4)
    )
    row, column = np.unravel_index(score.argmax(), score.shape)
    return int(row), int(column)


def outline(pixels: np.ndarray, near: tuple[float, float] | None = None) -> tuple[float, float, float]:
    """The disc's centre (x, y) and diameter in pixels: the circle across which the picture darkens most."""
    scale = pixels.shape[1] / SIZE
    small = np.asarray(Image.fromarray(pixels).resize((SIZE, SIZE), Image.Resampling.BOX), dtype=np.float32)
    row, column = rough_centre(small) if near is None else (near[1] / scale, near[0] / scale)
    reach = 8 if near is None else 3
    light = np.log(0.75 * small[..., 0] + 0.25 * small[..., 1] + 12)
    down, across = np.gradient(ndimage.gaussian_filter(ndimage.grey_closing(light, size=(4, 4)), 1))
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    steps = np.arange(-reach, reach + 1)
    dy, dx, radius = np.meshgrid(steps, steps, RADII, indexing="ij")
    ys = np.clip(np.rint((row + dy)[..., None] + radius[..., None] * 1.04 * np.sin(angles)), 0, SIZE - 1)
    xs = np.clip(np.rint((column + dx)[..., None] + radius[..., None] * 0.96 * np.cos(angles)), 0, SIZE - 1)
    at = ys.astype(int), xs.astype(int)
    fall = -(down[at] * np.sin(angles) + across[at] * np.cos(angles))
    # The root rewards an edge all the way round over one strong arc, such as the cup's or a crescent's.
    score = (np.sign(fall) * np.sqrt(np.minimum(np.abs(fall), 0.08))).mean(axis=-1)
    score *= np.exp(-(((radius - USUAL_RADIUS) / 7) ** 2) - (dx**2 + dy**2) / 600)
    best = np.unravel_index(score.argmax(), score.shape)
    return (column + dx[best] + 0.5) * scale, (row + dy[best] + 0.5) * scale, 2 * radius[best] * scale
