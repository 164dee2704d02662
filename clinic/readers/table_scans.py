"""The OCT columns of the exam table: the nerve fibre layer, rim width and GCIPL."""

from typing import Any

from clinic.readers import oct_quality
from clinic.readers.tables import Row
from ml.exams import SECTORS, MaculaScan, RnflScan

RNFL_COLUMNS = [f"rnfl_{sector}" for sector in ("g", *SECTORS)]
RIM_COLUMNS = [f"rim_{sector}" for sector in ("g", *SECTORS)]
GCIPL_COLUMNS = [f"gcipl_{sector}" for sector in ("g", "min", "ts", "s", "ns", "ni", "i", "ti")]
SCAN_COLUMNS = [*RNFL_COLUMNS, *RIM_COLUMNS, *GCIPL_COLUMNS]
MAX_RNFL_UM, MAX_RIM_UM, MAX_GCIPL_UM = 400, 900, 200
OCT_DEVICES = ("Spectralis", "Cirrus", "Topcon")


def _thicknesses(row: Row, columns: list[str], most_um: float) -> dict[str, float]:
    present = (key for key in columns if key in row.table.columns)
    return {key.partition("_")[2]: um for key in present if (um := row.number(key, 0, most_um)) is not None}


def scans_in(row: Row, visit: dict[str, Any]) -> list[RnflScan | MaculaScan]:
    """The row's disc scan and macular scan, if any. `visit` holds eye, date, time and age."""
    sectors, rim = _thicknesses(row, RNFL_COLUMNS, MAX_RNFL_UM), _thicknesses(row, RIM_COLUMNS, MAX_RIM_UM)
    gcipl = _thicknesses(row, GCIPL_COLUMNS, MAX_GCIPL_UM)
    stated = row.text("rnfl_device") if row.filled("rnfl_device") else ""
    named = (stated or row.text("instrument")).lower()
    device = next((name for name in OCT_DEVICES if name.lower() in named), stated)
    scans: list[RnflScan | MaculaScan] = []
    if sectors or rim:
        scans.append(
            RnflScan(
                **visit,
                device=device,
                circle_mm=row.number("rnfl_circle", 1, 10),
                sectors_um=sectors,
                rim_width_um=rim,
                unusable=oct_quality.typed(sectors.get("g"), [*sectors.values(), *rim.values()]),
            )
        )
    if gcipl:
        unusable = oct_quality.typed(gcipl.get("g"), gcipl.values())
        scans.append(MaculaScan(**visit, device=device, gcipl_um=gcipl, unusable=unusable))
    return scans
