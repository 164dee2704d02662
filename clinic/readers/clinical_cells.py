"""The columns for pressure, acuity, target and diagnosis, in the clinical table and the exam table alike."""

from functools import partial

from clinic.readers import acuity, cells
from clinic.readers.tables import Row
from ml.acuity import BEST, WORST

# Wide enough for any eye, narrow enough to catch a wrong unit or a slipped decimal point.
LIMITS: dict[str, tuple[float, float]] = {
    "pressure": (0, 90),
    "acuity": (BEST, WORST),
    "refraction": (-40, 30),
    "axial_length": (14, 40),
    "corneal_thickness": (250, 1000),
}
TARGET_LIMITS = (4, 40)
ACUITIES = ("acuity", "acuity_logmar", "acuity_decimal")
DETAILS = ("diagnosis", "other_disease", "target_pressure")
COLUMNS = tuple(dict.fromkeys((*LIMITS, *ACUITIES, *DETAILS)))
ALIASES = {
    **dict.fromkeys(("iop", "iop_mmhg", "pressure_mmhg", "intraocular_pressure"), "pressure"),
    **dict.fromkeys(("va", "bcva", "visual_acuity"), "acuity"),
    **dict.fromkeys(("logmar", "va_logmar"), "acuity_logmar"),
    **dict.fromkeys(("se", "spherical_equivalent"), "refraction"),
    **dict.fromkeys(("al", "axial_length_mm"), "axial_length"),
    **dict.fromkeys(("cct", "pachymetry", "central_corneal_thickness"), "corneal_thickness"),
    **dict.fromkeys(("target", "target_iop"), "target_pressure"),
}


def stated(text: str) -> str:
    """The text, or nothing if it only says that there is none: "None" is no other disease."""
    return "" if text.strip().lower() in {*cells.MISSING, "no", "nil", "0", "false"} else text.strip()


def text_in(row: Row, column: str) -> str:
    text = " ".join(stated(row.text(column)).split())
    if len(text) > 200 or not text.isprintable():
        raise row.bad(column, "is not text of at most 200 characters")
    return text


def measurements_in(row: Row) -> dict[str, float]:
    """The row's measurements by kind, with acuity as logMAR."""
    values = {}
    for kind, limits in LIMITS.items():
        if kind != "acuity" and (value := row.number(kind, *limits)) is not None:
            values[kind] = value
    for column in filter(row.filled, ACUITIES):
        heading = row.table.heading(column).lower()
        scale = next((name for name in ("logmar", "decimal") if name in heading), "")
        values["acuity"] = row.value(column, partial(acuity.parse, scale=scale))
    return values


def details_in(row: Row) -> dict[str, str | int]:
    """What the row states of `DETAILS`."""
    details: dict[str, str | int] = {
        name: text for name in ("diagnosis", "other_disease") if (text := text_in(row, name))
    }
    if target := row.number("target_pressure", *TARGET_LIMITS):
        details["target_pressure"] = round(target)
    return details
