"""Teaching the finder from many framings of outlined photographs and of simulated discs."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from ml.models.cards import Tensors
from ml.models.photo import finder
from ml.models.photo.framing import Disc, frame
from ml.simulation.fundus import draw_disc, random_cup
from ml.training.examples import Examples, FitTask, Progress
from ml.training.loop import Batch, Schedule, train
from ml.training.recipes.photo.cameras import other_camera
from ml.training.recipes.photo.outline import outline

VIEWS = 26
SIMULATED_VIEWS = 4

View = tuple[np.ndarray, tuple[float, float, float]]


def _view(rng: np.random.Generator, photo: Image.Image, disc: Disc, kind: str) -> View:
    side = disc.diameter * np.exp(rng.uniform(0.02, 1.6 if rng.random() < 0.6 else 0.6))
    room = 0.42 * (side - 0.8 * disc.diameter)
    x, y = np.array([disc.x, disc.y]) + rng.uniform(-room, room, 2)
    if kind == "whole":
        side = photo.width * rng.uniform(0.72, 1.3)
        x, y = photo.width * rng.normal(0.5, 0.03, 2)
    elif kind == "elsewhere":
        x, y = photo.width * rng.uniform(0.2, 0.8, 2)
    turn = rng.normal(0, 0.15)
    picture = np.array(other_camera(rng, frame(photo, x, y, side, finder.SIZE, turn)))
    if rng.random() < 0.15:  # a picture that is not square
        bar = rng.integers(1, 12)
        bars = picture if rng.random() < 0.7 else picture.swapaxes(0, 1)
        bars[:bar] = bars[-bar:] = 0
    place = complex(disc.x - x, disc.y - y) * np.exp(-1j * turn) / side
    inside = max(abs(place.real), abs(place.imag)) < 0.5
    return picture, (place.real + 0.5, place.imag + 0.5, disc.diameter / side * inside)


def _views(rng: np.random.Generator, pixels: np.ndarray) -> list[View]:
    photo, disc = Image.fromarray(pixels), Disc(*outline(pixels))
    kinds = rng.choice(["whole", "near", "elsewhere"], VIEWS, p=[0.3, 0.6, 0.1])
    views = [_view(rng, photo, disc, kind) for kind in kinds]
    drawn = draw_disc(rng, random_cup(rng, max(0, rng.uniform(-0.7, 1))), 240, 4.0)
    simulated = Image.fromarray((drawn * 255).astype(np.uint8))
    return views + [_view(rng, simulated, Disc(120, 120, 60), "near") for _ in range(SIMULATED_VIEWS)]


def _recolour(batch: Batch) -> Batch:
    pictures = batch[0] / 255
    return [255 * pictures ** pictures.new_empty(len(pictures), 1, 1, 3).normal_(0, 0.12).exp()]


def train_finder(photographs: Iterable[np.ndarray], progress: Progress, epochs: int = 5) -> Tensors:
    """Fit the disc finder to whole 45-degree photographs, square and with the field filling the frame."""
    rng = np.random.default_rng(0)
    views = [view for pixels in photographs for view in _views(rng, pixels)]
    pictures, targets = (
        np.stack([view[0] for view in views]),
        np.array([view[1] for view in views], np.float32),
    )
    del views
    mirrored = rng.random(len(targets)) < 0.5
    pictures[mirrored], targets[mirrored, 0] = pictures[mirrored, :, ::-1], 1 - targets[mirrored, 0]
    examples, held = Examples((pictures,), targets), len(targets) // 25
    task = FitTask(
        train=examples[np.arange(held, len(targets))], stop=examples[np.arange(held)], progress=progress
    )
    schedule = Schedule(
        epochs=epochs,
        batch_size=32,
        learning_rate=3e-3,
        weight_decay=0.02,
        loss=finder.loss,
        augment=_recolour,
    )
    return train(finder.Finder, task, schedule)
