"""An OCT report's own numbers in its own colours, which judge by the device's normals and not by ours."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ml.exams import SECTORS, MaculaScan, RnflScan

# A mark and words that say the same without colour.
MEANINGS = {
    "white": ("", "above normal"),
    "green": ("", "within normal limits"),
    "yellow": ("*", "borderline"),
    "red": ("**", "outside normal limits"),
    "grey": ("", "not judged"),
}
# Each figure's heading and decimals.
DISC = {
    "rim_area_mm2": ("Rim mm²", 2),
    "disc_area_mm2": ("Disc mm²", 2),
    "average_cdr": ("Average C/D", 2),
    "vertical_cdr": ("Vertical C/D", 2),
    "cup_volume_mm3": ("Cup mm³", 3),
    "rnfl_symmetry_percent": ("Symmetry %", 0),
}


class Cell(NamedTuple):
    text: str = ""
    colour: str = ""

    @property
    def mark(self) -> str:
        return MEANINGS[self.colour][0] if self.colour else ""

    @property
    def meaning(self) -> str:
        return f"{self.colour.capitalize()}: {MEANINGS[self.colour][1]}" if self.colour else ""


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[tuple[RnflScan, list[Cell]]]


def cell(scan: RnflScan | MaculaScan, key: str, value: float | None, places: int = 0) -> Cell:
    """The value, in the colour that the scan's report gave to `key`."""
    return Cell() if value is None else Cell(f"{value:.{places}f}", scan.colours.get(key, ""))


def _means_and_disc(scan: RnflScan) -> Iterator[tuple[str, Cell]]:
    yield "Average", cell(scan, "g", scan.sectors_um.get("g"))
    for sector in SECTORS:
        if sector in scan.colours:  # else it may be ours
            yield sector.upper(), cell(scan, sector, scan.sectors_um.get(sector))
    for quadrant, um in scan.quadrants_um.items():
        yield f"Quadrant {quadrant.upper()}", cell(scan, f"q{quadrant}", um)
    for key, (heading, places) in DISC.items():
        yield heading, cell(scan, key, scan.disc.get(key), places)


def _clock_hours(scan: RnflScan) -> Iterator[tuple[str, Cell]]:
    """From temporal through superior, each under its hour on that eye's pie."""
    for step, um in enumerate(() if scan.clock_hours_um is None else scan.clock_hours_um):
        hour = (9 + step if scan.eye == "OD" else 3 - step) % 12 or 12
        side = "" if step % 3 else f" ({'TSNI'[step // 3]})"
        yield f"{hour}{side}", cell(scan, f"h{step}", um)


def rnfl_tables(scans: Sequence[RnflScan]) -> list[Table]:
    """A row for each scan that was read from a report."""
    printed, tables = [scan for scan in scans if scan.colours or scan.from_picture], []
    for title, cells_of in ("RNFL in µm, and disc", _means_and_disc), ("Clock hours in µm", _clock_hours):
        rows = [(scan, {heading: one for heading, one in cells_of(scan) if one.text}) for scan in printed]
        if headings := list(dict.fromkeys(heading for _, cells in rows for heading in cells)):
            filled = [(scan, [cells.get(name, Cell()) for name in headings]) for scan, cells in rows if cells]
            tables.append(Table(title, headings, filled))
    return tables
