"""A scan or a fax made level, white and of one size."""

import cv2
import numpy as np

MAX_SKEW = 5.0  # degrees
NO_SKEW = 0.06


def skew(rgb: np.ndarray) -> float:
    """The turn, in degrees, at which the page's level edges line up best."""
    scale = min(1.0, 1200 / max(rgb.shape))
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None, None, scale, scale, cv2.INTER_AREA)
    edges = np.abs(np.diff(grey.astype(np.float32), axis=0))
    rows, columns = np.nonzero(edges > 40)
    if not len(rows):
        return 0.0
    step = len(rows) // 60_000 + 1
    rows, columns = rows[::step], columns[::step]
    # Without the scatter, whole pixels would always line up best at no turn.
    weights, down = edges[rows, columns], rows + np.random.default_rng(0).random(len(rows))

    def sharpness(degrees: float) -> float:
        place = 2 * (down - columns * np.tan(np.radians(degrees)))
        profile = np.bincount((place - place.min()).astype(int), weights)
        return float(np.sum(np.convolve(profile, [1, 2, 1]) ** 2))

    coarse = max(np.arange(-MAX_SKEW, MAX_SKEW + 0.1, 0.25), key=sharpness)
    fine = float(max(coarse + np.arange(-0.24, 0.25, 0.03), key=sharpness))
    return fine if abs(fine) > NO_SKEW else 0.0


def levelled(rgb: np.ndarray, degrees: float) -> np.ndarray:
    if not degrees:
        return rgb
    height, width = rgb.shape[:2]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(rgb, turn, (width, height), flags=cv2.INTER_CUBIC, borderValue=(255, 255, 255))


def resized(rgb: np.ndarray, scale: float) -> np.ndarray:
    return cv2.resize(rgb, None, None, scale, scale, cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA)


def weakest_channel(rgb: np.ndarray) -> np.ndarray:
    """Low wherever there is print of any colour. NumPy's own `min` over three values is ten times slower."""
    return np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])


def whitened(rgb: np.ndarray) -> np.ndarray:
    """Without the tint of the paper or the scanner."""
    paper = np.percentile(rgb[::8, ::8].reshape(-1, 3), 80, axis=0)
    if paper.min() >= 253:
        return rgb
    return np.clip(rgb * (255 / np.maximum(paper, 128)).astype(np.float32), 0, 255).astype(np.uint8)
