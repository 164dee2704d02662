"""What befalls some of the demo's patients at their last visit, so that each kind of finding can be seen."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, replace
from io import BytesIO
from typing import TypeVar

import numpy as np

from ml.examination import CODED
from ml.exams import NOT_SEEN_DB, Field, MaculaScan, RnflScan, Side, years_from_first
from ml.fields.grids import blind_spot

T = TypeVar("T")
GCIPL_SECTORS = ("ts", "s", "ns", "ni", "i", "ti")


def _unchanged(test: T) -> T:
    return test


@dataclass(frozen=True)
class Mishap:
    sides: tuple[Side, ...] = ("OD",)
    field: Callable[[Field], Field] = _unchanged  # what it does to the newest one
    scan: Callable[[RnflScan], RnflScan] = _unchanged
    pressure: float | None = None  # the newest, in mmHg
    acuity: float | None = None  # the newest, in logMAR
    seen: tuple[tuple[str, float], ...] = ()  # other measurements of that day, each with its kind
    report: bool = False  # one arrives that cannot be read
    gcipl_loss_um: float = 0.0  # a year, in the lower temporal macula


NONE = Mishap()


def _lost(where: Callable[[np.ndarray, np.ndarray], np.ndarray], loss_db: float) -> Callable[[Field], Field]:
    def lower(field: Field) -> Field:
        db = field.db - loss_db * (where(*field.xy.T) & ~blind_spot(field.xy))
        return replace(field, db=np.where(db < 0, NOT_SEEN_DB, db), device=None)

    return lower


def _of_the_other_eye(field: Field) -> Field:
    """The blind spot lies on the nasal side."""
    x, y = field.xy.T
    db = np.where(blind_spot(field.xy), 29.0, np.where((x == -15) & (y == -3), NOT_SEEN_DB, field.db))
    return replace(field, db=db, device=None)


def _thinned(scan: RnflScan) -> RnflScan:
    """The layer's outer edge is drawn a quarter too high, as when the segmentation slips."""
    assert scan.profile_um is not None and scan.boundaries_px is not None
    inner, outer = scan.boundaries_px
    return replace(
        scan,
        profile_um=0.75 * scan.profile_um,
        sectors_um={name: 0.75 * um for name, um in scan.sectors_um.items()},
        boundaries_px=np.array([inner, inner + 0.75 * (outer - inner)], scan.boundaries_px.dtype),
    )


HIGH_PRESSURE = Mishap(pressure=44)
LOST_ACUITY = Mishap(sides=("OS",), acuity=1.0)
BITEMPORAL = Mishap(sides=("OD", "OS"), field=_lost(lambda x, y: x > 0, 22))
NEW_SCOTOMA = Mishap(sides=("OS",), field=_lost(lambda x, y: (y == 9) & (x < 0) & (x > -16), 20))
OTHER_EYE = Mishap(field=_of_the_other_eye)
OCT_DROP = Mishap(sides=("OS",), scan=_thinned)
UNREAD_REPORT = Mishap(report=True)
HAEMORRHAGE = Mishap(sides=("OS",), seen=(("disc_haemorrhage", CODED["disc_haemorrhage"].index("inferior")),))
CUPS_MEASURED = Mishap(sides=("OD", "OS"), seen=(("cup_ratio", 0.5),))
MACULAR_LOSS = Mishap(gcipl_loss_um=4.0)


def macula_scans(side: Side, dates: list[dt.date], loss_um: float, seed: int) -> list[MaculaScan]:
    random, scans = np.random.default_rng(seed), []
    for date, years in zip(dates, years_from_first(dates), strict=True):
        lost = {"ti": loss_um * years, "i": loss_um * years / 2}
        um = {name: round(81 - lost.get(name, 0) + random.normal(0, 1)) for name in GCIPL_SECTORS}
        gcipl_um = {name: float(value) for name, value in (um | {"g": round(sum(um.values()) / 6)}).items()}
        scans.append(MaculaScan(eye=side, date=date, device="Cirrus", quality=8, gcipl_um=gcipl_um))
    return scans


def outside_report() -> bytes:
    """A scanned page from another clinic, as a PDF."""
    from PIL import Image, ImageDraw

    lines = (
        "SIMULATED report from another clinic",
        "OCT of the right optic disc",
        "Average RNFL thickness: 71 um",
        "Superior 88, nasal 62, inferior 76, temporal 58",
        "The inferior quadrant is outside normal limits.",
    )
    page = Image.new("L", (1240, 700), "white")
    ImageDraw.Draw(page).multiline_text((90, 90), "\n".join(lines), font_size=40, spacing=50)
    page.save(buffer := BytesIO(), "PDF", resolution=150)
    return buffer.getvalue()
