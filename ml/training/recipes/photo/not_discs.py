"""Views of other things, from which the recogniser learns what a disc is not."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from skimage import data

from ml.models.photo.framing import filled, frame
from ml.models.photo.grader import SIZE
from ml.simulation.fundus import clouds
from ml.training.recipes.photo.cameras import other_camera
from ml.training.recipes.photo.grader_training import Labelled

# Samples free of copyright that come with scikit-image. Its people, cat and coffee are left for the tests.
SAMPLES = (
    "brick",
    "cell",
    "clock",
    "coins",
    "grass",
    "gravel",
    "hubble_deep_field",
    "immunohistochemistry",
    "rocket",
    "text",
)
VIEWS_A_SAMPLE = 22
DRAWINGS = 160


def _drawing(rng: np.random.Generator) -> Image.Image:
    """Something round and bright, as a sun, a lamp or a fruit is, among random shapes."""
    picture = Image.new("RGB", (SIZE, SIZE), tuple(rng.integers(30, 170, 3)))
    pen = ImageDraw.Draw(picture)
    pen.circle(tuple(rng.normal(SIZE / 2, 4, 2)), rng.uniform(25, 48), tuple(rng.integers(120, 256, 3)))
    for _ in range(rng.integers(0, 6)):
        shape = (pen.ellipse, pen.rectangle, pen.line)[rng.integers(3)]
        corner = rng.uniform(0, SIZE, 2)
        shape([*corner, *(corner + rng.uniform(4, 45, 2))], fill=tuple(rng.integers(20, 256, 3)))
    smooth = np.asarray(picture.filter(ImageFilter.GaussianBlur(rng.exponential(1.5))))
    mottled = smooth * (1 + rng.uniform(0, 0.1) * clouds(rng, SIZE, rng.uniform(4, 50)))[..., None]
    return Image.fromarray(mottled.clip(0, 255).astype(np.uint8))


def not_discs(rng: np.random.Generator, photographs: Sequence[Labelled]) -> Iterator[np.ndarray]:
    views = [_drawing(rng) for _ in range(DRAWINGS)]
    for name in SAMPLES:
        sample = Image.fromarray(getattr(data, name)()).convert("RGB")
        for _ in range(VIEWS_A_SAMPLE):
            x, y = sample.size * rng.uniform(0.3, 0.7, 2)
            views.append(
                frame(sample, x, y, min(sample.size) * rng.uniform(0.15, 0.7), SIZE, rng.uniform(0, 7))
            )
    for photo, disc, _ in photographs:  # retina above or below the disc
        y = disc.y + rng.choice([-1, 1]) * rng.uniform(1.4, 2.3) * disc.diameter
        views.append(
            frame(photo, photo.width * rng.uniform(0.3, 0.7), y, rng.uniform(1.2, 2) * disc.diameter, SIZE)
        )
    return (np.asarray(other_camera(rng, Image.fromarray(filled(np.asarray(view))))) for view in views)
