"""Simulated OCT maps, BMO overviews and fundus photographs of one eye, all showing the same damage.

Drawing is for a right eye, temporal on the left of the disc; a left eye's pictures are mirrored last.
Bundles are named by the angle at which they enter the disc: 0 is temporal, positive is superior.
"""

import datetime as dt
from dataclasses import dataclass, replace
from functools import cache
from typing import get_args

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.special import expit

from ml.exams import Picture, PictureKind, Side
from ml.oct.map_colours import GCIPL_TOP_UM, RNFL_TOP_UM, thickness_colours
from ml.simulation.fundus import Cup, clouds, draw_disc, fundus_photograph, random_cup

MAP_SIZE = 176
MAP_MM = 6.0
FOVEA_MM = 4.5  # from the disc
KINDS: tuple[PictureKind, ...] = get_args(PictureKind)


@dataclass(frozen=True)
class Wedge:
    angle: float  # degrees
    width: float
    depth: float  # the share of the tissue that is lost


@dataclass(frozen=True)
class SimulatedEye:
    seed: int
    damage: float  # 0 is healthy and 1 end-stage
    wedges: tuple[Wedge, ...]
    cup: Cup
    thickness: float  # of this eye when healthy, as a share of the average
    arcades: tuple[float, float]  # the angles of its thickest bundles
    axial_length_mm: float

    def loss(self, angle: np.ndarray) -> np.ndarray:
        """The share of each bundle that focal defects have taken."""
        lost = [w.depth * expit((w.width / 2 - np.abs(angle - w.angle)) / 2.5) for w in self.wedges]
        return np.max([np.zeros_like(angle), *lost], axis=0)


def simulated_eye(seed: int, damage: float, inferior: bool | None = None) -> SimulatedEye:
    """Draw one eye. `inferior` puts its main defect below the disc (a superior field defect) or above it."""
    rng = np.random.default_rng(seed)
    drawn = rng.random() < 0.65
    side = -1 if (drawn if inferior is None else inferior) else 1
    length = float(np.clip(rng.normal(24.2, 1.2), 21.5, 28.5))
    # Long eyes have thinner layers and arcades nearer the macula: the usual false alarm.
    upper, lower = rng.normal(72 - 2.5 * (length - 24), 6, 2)
    thickness = rng.normal(1 - 0.02 * (length - 24), 0.07)
    main = Wedge(side * rng.uniform(50, 78), rng.uniform(16, 30) + 45 * damage, 0.5 + 0.45 * damage**0.5)
    second = Wedge(-side * rng.uniform(50, 80), rng.uniform(5, 20) + 40 * damage, 0.85 * damage)
    wedges = () if damage <= 0 else (main,) if damage < 0.45 else (main, second)
    cup = replace(random_cup(rng, damage), notch_angle=np.pi + np.radians(main.angle))
    return SimulatedEye(seed, damage, wedges, cup, thickness, (upper, -lower), length)


@cache
def _bundles(macula: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Millimetres right of and above the map's centre, and the bundle through each pixel."""
    axis = np.linspace(-MAP_MM / 2, MAP_MM / 2, MAP_SIZE, dtype=np.float32)
    x, y = np.meshgrid(axis, -axis)
    temporal = FOVEA_MM * macula - x
    bearing, distance = np.degrees(np.arctan2(y, temporal)), np.hypot(temporal, y)
    # Temporal fibres arch round the macula: far from the disc, a bundle lies nearer the horizontal.
    arch = 1 + 0.06 * np.clip(distance - 1.2, 0, 4.5) ** 2.8 * np.cos(np.radians(bearing) / 2) ** 4
    return x, y, 180 * np.tanh(np.arctanh(np.clip(bearing / 180, -0.999, 0.999)) * arch)


def _healthy_um(macula: bool, arcades: tuple[float, float] = (72, -72)) -> np.ndarray:
    x, y, angle = _bundles(macula)
    if macula:
        ring = np.hypot(x / 1.15, y)
        return (
            (42 + 68 * np.exp(-(((ring - 1.1) / 0.85) ** 2))) * expit((ring - 0.45) / 0.1) * (1 + 0.015 * x)
        )
    humps = sum(np.exp(-(((angle - peak) / 25) ** 2)) for peak in arcades)
    nasal = np.exp(-(((np.abs(angle) - 120) / 22) ** 2))
    return (60 + 105 * humps + 38 * nasal) * (1.73 / np.maximum(np.hypot(x, y), 0.9)) ** 0.75


def _measured(macula: bool) -> np.ndarray:
    """Where the device compares thickness with normal."""
    x, y, _ = _bundles(macula)
    if macula:
        return (np.hypot(x / 2.4, y / 2) < 1) & (np.hypot(x / 0.6, y / 0.5) > 1)
    return np.hypot(x, y) > 0.95


def defect_mask(eye: SimulatedEye, shows: PictureKind) -> np.ndarray:
    """Where on a right eye's map a focal defect has taken at least a quarter of the tissue."""
    return eye.loss(_bundles(shows.startswith("gcipl"))[2]) >= 0.25


def _thickness_um(eye: SimulatedEye, macula: bool) -> np.ndarray:
    rng = np.random.default_rng([eye.seed, macula])
    healthy = _healthy_um(macula, eye.arcades) * eye.thickness
    left = (1 - eye.loss(_bundles(macula)[2])) * (1 - 0.25 * eye.damage**2)
    floor = 0.42 if macula else 0.25  # glia and vessels remain
    noise = (0.025 if macula else 0.05) * (clouds(rng, MAP_SIZE, 9) + 0.6 * clouds(rng, MAP_SIZE, 45))
    return healthy * (floor + (1 - floor) * left) * (1 + noise)


def oct_map(eye: SimulatedEye, shows: PictureKind) -> np.ndarray:
    macula = shows.startswith("gcipl")
    x, y, _ = _bundles(macula)
    um = _thickness_um(eye, macula)
    if shows.endswith("thickness"):
        picture = thickness_colours(um, GCIPL_TOP_UM if macula else RNFL_TOP_UM)
        if not macula:
            picture[np.hypot(x / 0.85, y / 0.9) < 1] = 85
            picture[np.hypot(x / 0.85 / eye.cup.horizontal, y / 0.9 / eye.cup.vertical) < 1] = 160
        return picture
    rng = np.random.default_rng([eye.seed, 2])
    ground = draw_disc(rng, eye.cup, MAP_SIZE, MAP_MM / 1.8, (-5.0 * macula, 0))[..., 1]
    picture = np.repeat(np.clip(ground / np.median(ground) * 125, 0, 235)[..., None], 3, axis=2)
    blocks = ndimage.uniform_filter(um / _healthy_um(macula), 4)[2::4, 2::4].repeat(4, 0).repeat(4, 1)
    z = (blocks - 1) / (0.085 if macula else 0.15)
    picture[(z < -1.645) & _measured(macula)] = (250, 235, 40)
    picture[(z < -2.326) & _measured(macula)] = (235, 30, 30)
    line = np.hypot(x / 2.4, y / 2) if macula else np.hypot(x, y) / 1.73
    picture[np.abs(line - 1) < 0.012] = (150, 60, 190)
    return picture.astype(np.uint8)


def bmo_centre(eye: SimulatedEye, size: int = 244) -> Image.Image:
    """The infrared picture of the disc, with the opening of Bruch's membrane dotted in red."""
    rng = np.random.default_rng([eye.seed, 3])
    half_width = rng.uniform(1.7, 2.2)
    green = draw_disc(rng, eye.cup, size, half_width)[..., 1]
    axis = np.linspace(-half_width, half_width, size)
    # In infrared the rim is darker than the retina, and only the cup's floor is bright.
    grey = green / np.median(green) * (1 - 0.55 * expit((1 - np.hypot(axis / 0.93, axis[:, None])) / 0.04))
    grey = grey * rng.uniform(105, 150) * (1 + 0.04 * clouds(rng, size, size / 2))
    picture = Image.fromarray(np.clip(grey, 0, 255).astype(np.uint8)).convert("RGB")
    pen, radius = ImageDraw.Draw(picture), size / 2 / half_width
    for angle in np.linspace(0, 2 * np.pi, 48, endpoint=False):
        reach = radius * rng.normal(1.02, 0.012)
        pen.circle(
            (size / 2 + 0.95 * reach * np.cos(angle), size / 2 + reach * np.sin(angle)), size / 140, "red"
        )
    return picture


def bmo_overview(eye: SimulatedEye) -> np.ndarray:
    """The disc in the middle of twelve radial cuts, each with its minimum rim width in green or red."""
    rng = np.random.default_rng([eye.seed, 4])
    cell = 220
    sheet = Image.new("RGB", (4 * cell, 4 * cell))
    sheet.paste(bmo_centre(eye, 2 * cell), (cell, cell))
    pen, across, down = ImageDraw.Draw(sheet), np.arange(cell - 6), np.arange(cell - 6)[:, None]
    for row, column in np.ndindex(4, 4):
        if row in (1, 2) and column in (1, 2):
            continue
        rim = 25 + 85 * (1 - float(eye.cup.radius(np.arctan2(np.array(row - 1.5), column - 1.5))))
        surface = 125 - 0.6 * rim + 140 * expit((across - 105 - 0.75 * rim) / 12)
        membrane = np.where(across < 105, 130 * np.exp(-(((down - 135) / 4) ** 2)), 0)
        tissue = np.where(down > surface, 150 * np.exp(-np.abs(down - surface) / 45) + membrane, 0)
        cut = np.clip((tissue + 12) * (1 + 0.22 * clouds(rng, cell - 6, 110)), 0, 255).astype(np.uint8)
        left, top = column * cell + 3, row * cell + 3
        sheet.paste(Image.fromarray(cut), (left, top))
        nearest = int(np.hypot(across - 105, surface - 135).argmin())
        ends = [(left + 105, top + 135), (left + nearest, top + surface[nearest])]
        pen.line(ends, fill="#e5312b" if rim < 45 else "#35d04a", width=3)
        pen.circle(ends[0], 3, "red")
    return np.asarray(sheet)


def simulate_picture(
    shows: PictureKind,
    *,
    eye: Side,
    date: dt.date,
    seed: int,
    damage: float,
    inferior: bool | None = None,
    age: float | None = None,
) -> Picture:
    """One picture as a device would draw it. The same seed is the same eye in every kind of picture."""
    simulated = simulated_eye(seed, damage, inferior)
    if shows == "disc_photo":
        pixels = fundus_photograph(np.random.default_rng([seed, 5]), simulated.cup)
    else:
        pixels = bmo_overview(simulated) if shows == "bmo_overview" else oct_map(simulated, shows)
    pixels = np.ascontiguousarray(pixels[:, ::-1] if eye == "OS" else pixels)
    return Picture(eye=eye, date=date, age=age, instrument="Simulated", shows=shows, pixels=pixels)
