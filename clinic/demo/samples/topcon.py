"""A simulated health check as the two CSV files of Topcon's OCT Data Collector."""

import csv
import datetime as dt
import io
from collections.abc import Iterable, Sequence

import numpy as np

from clinic.readers.contents import Identity
from clinic.readers.topcon import CLOCK_HOURS, GRID_CELLS
from ml.exams import MaculaScan, RnflScan, Side, years_between
from ml.simulation.topcon import simulate_capture

Capture = tuple[Identity, RnflScan, MaculaScan]
DISC_FILE, GRID_FILE = "simulated_TSNIT.csv", "simulated_3D_WIDE(10x10GRID).csv"
_COMMON = [
    *("Patient ID", "Last Name", "First Name", "Gender", "DOB", "Eye", "Capture Date", "Capture Time"),
    *("Image Quality", "Model Name", "Axial Length", "Contents"),
]
_GIVEN = (
    "Aiko",
    "Bruno",
    "Carmen",
    "Daichi",
    "Elena",
    "Farid",
    "Grace",
    "Hugo",
    "Ines",
    "Jonas",
    "Keiko",
    "Liam",
)
_SYLLABLES = ("Al", "Bren", "Cor", "Dal", "Es", "Fen", "Gar", "Hol", "Is", "Kel", "Lor", "Mar", "Nor")
_ENDINGS = ("wick", "dane", "mont", "by", "stead", "ford", "lin", "quist", "ara", "moor", "sen")


def health_check(people: int, date: dt.date, seed: int = 0) -> list[Capture]:
    """Both eyes of people aged 35 to 74. One person in fourteen has damage; one scan in fifty is poor."""
    rng, captures = np.random.default_rng(seed), []
    sides: tuple[Side, ...] = ("OD", "OS")
    for number in range(people):
        born = date - dt.timedelta(int(rng.integers(35 * 366, 74 * 365)))
        who = Identity(
            patient_id=f"HC{seed}{number + 1:05}",
            family_name=str(rng.choice(_SYLLABLES)) + str(rng.choice(_ENDINGS)),
            given_name=_GIVEN[number % len(_GIVEN)],
            birth_date=born,
            sex="FM"[number % 2],
        )
        damages = rng.permutation(rng.uniform((0.4, 0), (0.9, 0.5))) if number % 14 == 3 else (0, 0)
        for eye, damage in zip(sides, damages, strict=True):
            exams = simulate_capture(
                eye=eye,
                date=date,
                age=years_between(born, date),
                seed=int(rng.integers(2**32)),
                damage=float(damage),
                inferior=rng.random() < 0.7,
                quality=12 if rng.random() < 0.02 else None,
            )
            captures.append((who, *exams))
    return captures


def _csv(columns: Sequence[str], rows: Iterable[tuple[Identity, RnflScan, str, Sequence[float]]]) -> bytes:
    writer = csv.writer(out := io.StringIO())
    writer.writerow([*_COMMON, *columns])
    for who, scan, layer, values in rows:
        person = who.patient_id, who.family_name, who.given_name, who.sex
        born = f"{who.birth_date:%Y/%m/%d}" if who.birth_date else "n/a"
        capture = "R" if scan.eye == "OD" else "L", f"{scan.date:%Y/%m/%d}", scan.time, scan.quality
        device = scan.instrument, scan.axial_length_mm or "n/a", layer
        writer.writerow([*person, born, *capture, *device, *(f"{value:g}" for value in values)])
    return out.getvalue().encode()


def write_topcon(captures: Sequence[Capture]) -> dict[str, bytes]:
    """Each file's name and bytes."""
    columns = ["Total", *(f"4_{name}" for name in "TSNI"), *map(str.upper, CLOCK_HOURS)]
    columns += [f"36_{number:02}" for number in range(1, 37)]
    discs = (
        (
            who,
            disc,
            "RNFL",
            np.r_[
                disc.sectors_um["g"], list(disc.quadrants_um.values()), disc.clock_hours_um, disc.profile_um
            ].tolist(),
        )
        for who, disc, _ in captures
    )
    grids = (
        (who, disc, layer, grid.ravel().tolist())
        for who, disc, macula in captures
        for layer, grid in macula.grids_um.items()
    )
    return {DISC_FILE: _csv(columns, discs), GRID_FILE: _csv(GRID_CELLS, grids)}
