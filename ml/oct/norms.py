"""Normal thickness, normal ageing and the measurement floor. Sources are in docs/methods/oct.md."""

from dataclasses import dataclass
from typing import Literal

from ml.exams import RnflScan

NORMS = "Heidelberg Spectralis reference values"
AGES = (20, 87)
MEAN_AGE = 52.17
MEAN_BMO_AREA_MM2 = 1.781
MAX_MYOPIA_D = -6.0
MAX_AXIAL_LENGTH_MM = 26.0

AGEING_UM_A_YEAR = -0.54  # global mean of followed healthy eyes (Wu 2017)
AGEING_SD = 0.23
SPECTRALIS_FLOOR_UM = 49.2  # global mean (Mwanza 2015)
CIRRUS_FLOOR_UM = 57.0
GCIPL_AGEING_UM_A_YEAR = -0.32  # followed healthy eyes, Cirrus (Leung 2013)

Band = Literal["within", "borderline", "outside"]
Z_5_PERCENT, Z_1_PERCENT = -1.645, -2.326


@dataclass(frozen=True)
class Norm:
    mean_um: float
    sd_um: float
    per_year: float
    per_mm2: float  # of Bruch's membrane opening

    def expected_um(self, age: float, bmo_area_mm2: float | None = None) -> float:
        area = MEAN_BMO_AREA_MM2 if bmo_area_mm2 is None else bmo_area_mm2
        return self.mean_um + self.per_year * (age - MEAN_AGE) + self.per_mm2 * (area - MEAN_BMO_AREA_MM2)

    def z(self, um: float, age: float, bmo_area_mm2: float | None = None) -> float:
        return (um - self.expected_um(age, bmo_area_mm2)) / self.sd_um


RIM_WIDTH = {
    "g": Norm(336.1, 51.63, -1.339, -48.795),
    "t": Norm(238.7, 42.83, -1.0286, -35.353),
    "ts": Norm(321.1, 59.87, -1.4527, -40.84),
    "ns": Norm(374.2, 71.09, -1.4747, -48.672),
    "n": Norm(374.2, 63.67, -1.2828, -72.949),
    "ni": Norm(411.6, 71.87, -1.7216, -46.052),
    "ti": Norm(352.4, 60.25, -1.5594, -23.402),
}
RNFL = {  # by the circle's diameter in mm
    3.5: {
        "g": Norm(97.8, 8.6, -0.1872, 6.39),
        "t": Norm(70.5, 9.8, -0.0502, 2.338),
        "ts": Norm(128, 19.6, -0.1591, 11.333),
        "ns": Norm(112, 22.4, -0.2718, 10.239),
        "n": Norm(81.5, 12.5, -0.1558, 4.035),
        "ni": Norm(109.5, 21.5, -0.382, 7.919),
        "ti": Norm(148.8, 16.9, -0.3357, 11.783),
    },
    4.1: {
        "g": Norm(84.2, 7.4, -0.1474, 5.529),
        "t": Norm(63.3, 8.8, -0.0471, 3.024),
        "ts": Norm(117.7, 16.6, -0.1091, 11.727),
        "ns": Norm(90.2, 18.7, -0.209, 6.705),
        "n": Norm(68, 10.1, -0.1057, 3.385),
        "ni": Norm(87.4, 17.8, -0.3045, 5.366),
        "ti": Norm(133.4, 15, -0.3096, 9.949),
    },
    4.7: {
        "g": Norm(73.9, 6.6, -0.1188, 4.385),
        "t": Norm(58.3, 7.8, -0.0368, 2.801),
        "ts": Norm(107.8, 14.6, -0.09, 10.116),
        "ns": Norm(74.4, 15.2, -0.186, 3.659),
        "n": Norm(58.6, 8.5, -0.0667, 2.497),
        "ni": Norm(71.2, 14.4, -0.2327, 4.826),
        "ti": Norm(119.8, 14, -0.2937, 7.768),
    },
}


SPECTRALIS_NAMES = ("spectralis", "heidelberg")


def is_spectralis(device: str) -> bool:
    """Whether the device is a Spectralis. An unnamed one counts: tables of the six sectors come from it."""
    return not device or any(name in device.casefold() for name in SPECTRALIS_NAMES)


def rnfl_norms(device: str, circle_mm: float | None) -> dict[str, Norm] | None:
    """The norms for this device and circle, if any. The classic 12-degree circle takes the 3.5 mm ones."""
    if not is_spectralis(device):
        return None
    return next((norms for mm, norms in RNFL.items() if abs((circle_mm or 3.5) - mm) <= 0.2), None)


def band(z: float) -> Band:
    """A z-score's colour: outside normal limits below the 1st percentile, borderline below the 5th."""
    return "outside" if z < Z_1_PERCENT else "borderline" if z < Z_5_PERCENT else "within"


def floor_um(device: str) -> float:
    """The global mean below which further loss cannot be measured; the higher one for unstudied devices."""
    return SPECTRALIS_FLOOR_UM if is_spectralis(device) else CIRRUS_FLOOR_UM


def ageing_um_a_year(region: str) -> float:
    """Normal loss, shared among the regions in proportion to their normal thickness."""
    norms = RNFL[3.5]
    parts = {"qt": ("t",), "qs": ("ts", "ns"), "qn": ("n",), "qi": ("ni", "ti")}.get(region, (region,))
    return AGEING_UM_A_YEAR * sum(norms[part].mean_um for part in parts) / len(parts) / norms["g"].mean_um


def cautions(age: float | None, axial_length_mm: float | None, refraction_d: float | None) -> tuple[str, ...]:
    """Why normal limits and diagnostic scores may not apply to an eye."""
    reasons = []
    if age is not None and not AGES[0] <= age < AGES[1] + 1:
        reasons.append(f"age {age:.0f} is outside the norms' {AGES[0]} to {AGES[1]} years")
    if axial_length_mm is not None and axial_length_mm > MAX_AXIAL_LENGTH_MM:
        reasons.append(f"axial length {axial_length_mm:.1f} mm is beyond {MAX_AXIAL_LENGTH_MM:.0f} mm")
    if refraction_d is not None and refraction_d < MAX_MYOPIA_D:
        reasons.append(f"refraction {refraction_d:.2f} D is beyond {MAX_MYOPIA_D:.0f} D")
    return tuple(f"May not apply: {reason}." for reason in reasons)


def high_myopia(axial_length_mm: float | None, refraction_d: float | None) -> str:
    """A caution about a highly myopic eye's colours, ours and the device's alike, or ""."""
    signs = []
    if axial_length_mm is not None and axial_length_mm >= MAX_AXIAL_LENGTH_MM:
        signs.append(f"axial length {axial_length_mm:.1f} mm")
    if refraction_d is not None and refraction_d <= MAX_MYOPIA_D:
        signs.append(f"refraction {refraction_d:.2f} D".replace("-", "−"))
    if not signs:
        return ""
    return f"High myopia ({', '.join(signs)}): colours can be red without glaucoma. Go by change over time."


def scan_norms(scan: RnflScan) -> tuple[dict[str, Norm], str]:
    """The norms that a scan can be held against, or none and why."""
    norms = rnfl_norms(scan.device, scan.circle_mm)
    if norms is None:
        return {}, "No normal values are available for this device and circle."
    if scan.age is None:
        return {}, "The age is unknown, so there is no comparison with normal values."
    return norms, ""
