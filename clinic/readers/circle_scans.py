"""What the Spectralis formats share: a segmented circle B-scan as an `RnflScan`."""

import datetime as dt
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clinic.readers import dates, oct_quality
from clinic.readers.cells import BadValue
from clinic.readers.contents import Identity
from ml.exams import RnflScan, Side
from ml.oct.sectors import GLAUCOMA_MODULE_CIRCLES_MM, profile_means

# The classic circle is 12 degrees across. Its size in millimetres follows the focus, and so differs between
# visits of one eye, which must stay in one series.
CLASSIC_DEGREES, CLASSIC_MM = 12, 3.45
NOT_A_CIRCLE = (
    "This Spectralis scan is a line, a star or a volume. Export the RNFL circle scan round the optic disc."
)


@dataclass(frozen=True, kw_only=True)
class Circle:
    """One B-scan as stored, with its ILM and RNFL boundaries in pixels."""

    ilm: np.ndarray
    rnfl: np.ndarray
    mm_a_pixel: float
    starts_left: bool | None  # of the centre, on the fundus picture; None where the file does not say
    quality: float | None
    upwards: bool = True  # from its start, as a Spectralis scans unless the file says otherwise
    intensity: np.ndarray | None = None  # linear, 0 to 1; larger where there is none


def nominal_diameters(sizes: Sequence[float]) -> list[float]:
    """The diameters in mm of one examination's circles, from their sizes in any unit.

    Three are the glaucoma module's, and one is the classic circle.
    """
    distinct = sorted({round(size, 1) for size in sizes})
    if len(sizes) == len(distinct) == len(GLAUCOMA_MODULE_CIRCLES_MM):
        return [GLAUCOMA_MODULE_CIRCLES_MM[distinct.index(round(size, 1))] for size in sizes]
    if len(distinct) > 1:
        raise BadValue("the sizes of the scan's circles are not known; export it as .vol or CSV")
    return [CLASSIC_MM] * len(sizes)


def _grey(intensity: np.ndarray) -> np.ndarray:
    """The fourth root, which is how Heidelberg's software shows a B-scan."""
    valid = (intensity >= 0) & (intensity <= 1.99)
    return (np.sqrt(np.sqrt(np.where(valid, intensity, 0).clip(0, 1))) * 255).round().astype(np.uint8)


def to_scan(circle: Circle, who: Identity, eye: Side, taken: dt.date, circle_mm: float) -> RnflScan:
    """The circle as a scan in TSNIT order, with its sectors and its quality rule applied."""
    width = len(circle.ilm)
    if width < 64 or len(circle.rnfl) != width or not 0.001 < circle.mm_a_pixel < 0.02:
        raise BadValue("the scan's size or scale is not possible")
    boundaries = np.array([circle.ilm, circle.rnfl], dtype=float)
    boundaries[~((boundaries >= 0) & (boundaries < 1e4))] = np.nan  # unsegmented points hold a huge number
    # Temporal is on the left in a right eye; the other side is nasal.
    columns = np.arange(width)
    if circle.starts_left is not None and circle.starts_left != (eye == "OD"):
        columns = width // 2 - columns
    columns = (columns if circle.upwards else -columns) % width
    boundaries = boundaries[:, columns]
    profile = (boundaries[1] - boundaries[0]) * circle.mm_a_pixel * 1000
    quality = round(circle.quality, 1) if circle.quality is not None and abs(circle.quality) < 1000 else None
    day, time = (
        (taken.date(), taken.time().replace(microsecond=0))
        if isinstance(taken, dt.datetime)
        else (taken, None)
    )
    return RnflScan(
        eye=eye,
        date=checked_date(day),
        time=time,
        age=dates.age_on(day, who.birth_date),
        instrument="Spectralis",
        device="Spectralis",
        circle_mm=circle_mm,
        profile_um=profile,
        sectors_um=profile_means(profile, circle_mm),
        quality=quality,
        unusable=oct_quality.segmentation(profile) or oct_quality.spectralis(quality),
        pixels=None if circle.intensity is None else _grey(circle.intensity)[:, columns],
        boundaries_px=boundaries,
    )


def checked_birth_date(born: dt.date | None) -> dt.date | None:
    """The birth date, or None for a placeholder. Raises `BadValue` if it is not possible."""
    born = dates.unless_placeholder(born)
    return born and checked_date(born, "birth")


def stored_birth_date(data: bytes, offset: int) -> dt.date | None:
    """A birth date as HEYEX stores it: a little-endian double, in days since 1899-12-30."""
    (days,) = struct.unpack_from("<d", data, offset)
    if not -693_594 < days < 2_958_466:  # the years 1 to 9999, and not NaN
        raise BadValue("the birth date is damaged")
    return checked_birth_date(dates.SPREADSHEET_EPOCH + dt.timedelta(int(days)))


def checked_date(day: dt.date, when: dates.When = "past") -> dt.date:
    """The date, or `BadValue` naming it if it is not possible."""
    try:
        return dates.possible(day, when)
    except BadValue as why:
        raise BadValue(f"the {'birth date' if when == 'birth' else 'date'} {day} {why}") from None
