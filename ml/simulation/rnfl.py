"""Simulated circle scans: an eye's anatomy, what it loses, and what a scanner makes of it.

The figures here are frozen: they were set so that the two trend criteria behave as they do in real
eyes (`python -m benchmarks.rnfl_accuracy`), and the shipped network was then trained on them.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ml.exams import RnflScan, Side, years_between
from ml.oct.norms import AGEING_SD, AGEING_UM_A_YEAR
from ml.oct.sectors import PROFILE_POINTS, angle_from, angles, profile_means

ANGLES = angles()
SECTOR_CENTRES = {"t": 0.0, "ts": 67.5, "ns": 112.5, "n": 180.0, "ni": 247.5, "ti": 292.5}
# Fibre bundles: centre and its SD in degrees, width in degrees, height in um.
BUNDLES = ((71, 7, 19, 66), (112, 9, 21, 33), (180, 15, 45, 10), (250, 9, 19, 29), (289, 6, 18, 90))
NORMAL_NEURAL_UM = 53.0  # mean thickness above the floor in a healthy eye
UM_A_PIXEL = 3.87


@dataclass(frozen=True)
class Loss:
    """Glaucomatous thinning: a wedge where there is a centre, otherwise diffuse."""

    um_a_year: float  # positive; at the wedge's centre, or of the global mean
    centre: float | None = None  # degrees, TSNIT
    width: float = 40.0  # degrees, at half depth
    edge: float = 4.0  # degrees over which the wedge's sides fade
    start_years: float = 0.0
    end_years: float = np.inf


def wedge(sector: str, um_a_year: float, start_years: float = 0.0) -> Loss:
    return Loss(um_a_year, SECTOR_CENTRES[sector], start_years=start_years)


@dataclass(frozen=True)
class Anatomy:
    floor_um: np.ndarray  # glia and vessels, which glaucoma leaves
    neural_um: np.ndarray
    vessels: np.ndarray  # (vessels, 2): centre and width in degrees
    ageing_um_a_year: float  # of a healthy eye; a damaged one has less to lose
    noisiness: float  # 1 is typical


def _bumps(centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (angle_from(ANGLES, centres[:, None]) / widths[:, None]) ** 2)


def wedge_shape(centre: float, width: float, edge: float) -> np.ndarray:
    shape = expit((width / 2 - np.abs(angle_from(ANGLES, centre))) / edge)
    return shape / shape.max()


def smooth_noise(random: np.random.Generator, rows: int, degrees: float) -> np.ndarray:
    """Unit-variance noise round the circle, correlated over about `degrees`."""
    gain = np.exp(-0.5 * (np.arange(160) * np.radians(degrees)) ** 2)
    gain = gain[gain > 0.01]
    spectrum = random.normal(size=(rows, len(gain), 2)) @ [1, 1j] * gain
    return np.fft.irfft(spectrum, PROFILE_POINTS) * PROFILE_POINTS / (2 * np.sqrt(gain @ gain))


def draw_anatomy(
    random: np.random.Generator, age: float = 60, damage: float = 0.0, notches: Sequence[float] = ()
) -> Anatomy:
    """An eye that has already lost the fraction `damage` of its fibres, and wedges at `notches` (degrees)."""
    centre, spread, width, height = np.array(BUNDLES, float).T
    # Long eyes have both arcades nearer the temporal side.
    centre = random.normal(centre, spread) + random.normal(0, 5) * np.sin(np.radians(centre))
    bundles = (height * random.lognormal(0, 0.2, 5)) @ _bumps(centre, width * random.lognormal(0, 0.15, 5))
    neural = (random.normal(18, 4) + bundles) * np.exp(0.09 * smooth_noise(random, 1, 5)[0])
    neural *= random.lognormal(0, 0.11) * (1 - 0.0035 * (age - 52)) * (1 - damage)
    for notch in notches:
        neural *= 1 - random.uniform(0.4, 0.9) * wedge_shape(notch, random.uniform(25, 65), 6)
    places = np.r_[random.normal(np.repeat(centre[[0, 1, 3, 4]], 2), 11), random.uniform(130, 230, 2)]
    vessels = np.c_[places % 360, random.uniform(1.5, 4, len(places))]
    floor = random.normal(41, 3) + 0.1 * bundles + 2 * smooth_noise(random, 1, 3)[0]
    floor += (vessels[:, 1] * random.uniform(1, 7, len(places))) @ _bumps(*vessels.T)
    ageing = random.normal(AGEING_UM_A_YEAR, AGEING_SD)
    return Anatomy(floor, np.maximum(neural, 0), vessels, ageing, random.lognormal(0, 0.22))


def true_profiles(
    anatomy: Anatomy, losses: Sequence[Loss], years: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The thickness at each time, and how much of what it lost is glaucoma's: both (times, points)."""
    aged = anatomy.neural_um * np.exp(anatomy.ageing_um_a_year / NORMAL_NEURAL_UM * years[:, None])
    lost = np.zeros_like(aged)
    for loss in losses:
        shape = (
            anatomy.neural_um / anatomy.neural_um.mean()
            if loss.centre is None
            else wedge_shape(loss.centre, loss.width, loss.edge)
        )
        active = np.clip(years, loss.start_years, loss.end_years) - loss.start_years
        lost += loss.um_a_year * active[:, None] * shape
    lost = np.minimum(lost, aged)
    return anatomy.floor_um + aged - lost, lost


def _mostly_small(random: np.random.Generator, sd: float, size: tuple[int, ...]) -> np.ndarray:
    """One time in ten the scanner's tracking fails, and the error is three times as large."""
    return random.normal(0, sd, size) * np.where(random.random(size) < 0.1, 3, 1)


def _slip(random: np.random.Generator, anatomy: Anatomy) -> np.ndarray:
    """A segmentation line that jumps under a vessel's shadow, or follows the vitreous for a while."""
    if random.random() < 0.75:
        centre = random.choice(anatomy.vessels[:, 0])
        return (
            random.choice([-1, 1]) * random.uniform(10, 35) * wedge_shape(centre, random.uniform(3, 9), 0.7)
        )
    return random.uniform(15, 60) * wedge_shape(random.uniform(0, 360), random.uniform(8, 30), 1.0)


def measure(
    random: np.random.Generator, anatomy: Anatomy, truth_um: np.ndarray, visit_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Profiles and their quality in dB. Scan i shows `truth_um[visit_of[i]]`, with that visit's errors."""
    visits, scans, noisiness = len(truth_um), len(visit_of), anatomy.noisiness
    turns = _mostly_small(random, 0.6, (visits,))
    seen = np.array(
        [np.interp(ANGLES + t, ANGLES, um, period=360) for t, um in zip(turns, truth_um, strict=True)]
    )
    # A circle off centre is nearer the disc, where the layer is thicker, on one side.
    off_centre = _mostly_small(random, 0.008, (visits, 2)) @ [
        np.cos(np.radians(ANGLES)),
        np.sin(np.radians(ANGLES)),
    ]
    seen *= 1 + off_centre
    signal = random.normal(0, 2.5, visits) - random.exponential(5, visits) * (random.random(visits) < 0.1)
    seen += (0.2 * signal + random.normal(0, 0.75 * noisiness, visits))[:, None]
    texture = noisiness * np.sqrt(seen / 95)  # thick bundles are segmented less exactly
    seen += texture * (1.3 * smooth_noise(random, visits, 5) + 0.6 * smooth_noise(random, visits, 20))
    profiles = seen[visit_of] + random.normal(0, 0.6 * noisiness, (scans, 1))
    profiles += 1.9 * texture[visit_of] * smooth_noise(random, scans, random.uniform(2, 5))
    for scan in np.flatnonzero(random.random(scans) < 0.04):
        profiles[scan] += _slip(random, anatomy)
    quality = np.clip(random.normal(27, 2) + signal[visit_of] + random.normal(0, 1, scans), 15, 40)
    return np.maximum(profiles, 5), quality.round()


def draw_bscan(
    random: np.random.Generator, anatomy: Anatomy, profile_um: np.ndarray, depth: int = 200
) -> tuple[np.ndarray, np.ndarray]:
    """A B-scan's pixels, and the rows of its two segmentation lines."""
    outer = 80 + 7 * np.sin(np.radians(ANGLES) + anatomy.vessels[0, 0]) + 0.04 * anatomy.neural_um
    inner = outer - profile_um / UM_A_PIXEL
    below = np.arange(depth)[:, None] - outer
    # Depth below the nerve fibre layer, and brightness: inner layers, photoreceptors, pigment, choroid.
    layers = ((0, 195), (2, 85), (7, 125), (14, 120), (18, 60), (24, 115), (29, 45), (41, 50), (44, 200))
    layers += ((47, 110), (51, 230), (55, 215), (59, 105), (85, 65), (115, 18))  # type: ignore[assignment]
    pixels = np.where(below < inner - outer, 14, np.interp(below, *np.array(layers).T))
    shadows = _bumps(anatomy.vessels[:, 0], anatomy.vessels[:, 1] / 2).max(axis=0)
    pixels *= np.where(below > 0, 1 - 0.55 * shadows, 1)
    pixels *= 0.8 + 0.4 * random.random(pixels.shape, np.float32)
    return pixels.clip(0, 255).astype(np.uint8), np.array([inner, outer], np.float32)


def as_scan(
    profile_um: np.ndarray,
    quality: float,
    eye: Side,
    date: dt.date,
    age: float,
    bscan: tuple[np.ndarray, np.ndarray] | None = None,
) -> RnflScan:
    return RnflScan(
        eye=eye,
        date=date,
        age=age,
        instrument="Simulated",
        device="Spectralis",
        circle_mm=3.45,
        profile_um=profile_um.astype(np.float32),
        sectors_um={region: round(um, 1) for region, um in profile_means(profile_um).items()},
        quality=float(quality),
        pixels=bscan[0] if bscan else None,
        boundaries_px=bscan[1] if bscan else None,
    )


def simulate_scans(
    dates: Sequence[dt.date],
    *,
    seed: int,
    eye: Side = "OD",
    age: float = 60,
    losses: Sequence[Loss] = (),
    damage: float = 0.0,
    notches: Sequence[str] = (),
    pixels: bool = False,
) -> list[RnflScan]:
    """One eye's scans. `age`, `damage` (0 to 1) and `notches` (sectors) describe it on the first date."""
    random = np.random.default_rng(seed)
    anatomy = draw_anatomy(random, age, damage, [SECTOR_CENTRES[sector] for sector in notches])
    years = np.array([years_between(dates[0], date) for date in dates])
    truth, _ = true_profiles(anatomy, losses, years)
    profiles, quality = measure(random, anatomy, truth, np.arange(len(dates)))
    return [
        as_scan(um, db, eye, date, age + float(t), draw_bscan(random, anatomy, um) if pixels else None)
        for um, db, date, t in zip(profiles, quality, dates, years, strict=True)
    ]
