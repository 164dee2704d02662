"""When a scan is not fit for analysis. Each function gives the reason, or nothing."""

from collections.abc import Iterable

import numpy as np

from ml.exams import MaculaScan, RnflScan

SPECTRALIS_MIN = 15  # the RNFL progression study, following the maker
RIM_WIDTH_ABOVE = 20  # the BMO study
CIRRUS_MIN = 7  # the map study
TOPCON_ABOVE = 18  # the screening study sets none; this is the floor used with Data Collector exports

MAX_UNSEGMENTED = 0.05
MAX_POINT_UM = 350  # a healthy peak is about 150 to 250
MAX_COLLAPSED = 0.2  # of the circle under 3 um; even a blind eye keeps vessels and glia
MEAN_RANGE_UM = (20, 220)


def spectralis(quality: float | None) -> str:
    low = quality is not None and quality < SPECTRALIS_MIN
    return f"The quality score is {quality:g}, below {SPECTRALIS_MIN}." if low else ""


def rim_width(quality: float | None) -> str:
    low = quality is not None and quality <= RIM_WIDTH_ABOVE
    return (
        f"The quality score is {quality:g}, and rim width needs more than {RIM_WIDTH_ABOVE}." if low else ""
    )


def cirrus(signal_strength: float | None, least: int = CIRRUS_MIN) -> str:
    low = signal_strength is not None and signal_strength < least
    return f"The signal strength is {signal_strength:g}, below {least}." if low else ""


def at_signal_limit(scan: RnflScan | MaculaScan, least: int) -> str:
    """Why a Cirrus scan, which was judged at the usual limit, is not fit at the clinic's own."""
    other = scan.unusable
    if other and other == cirrus(scan.quality):  # the weak signal may have hidden another fault
        other = mean(scan.sectors_um.get("g")) if isinstance(scan, RnflScan) else ""
    return cirrus(scan.quality, least) or other


def topcon(quality: float | None) -> str:
    low = quality is not None and quality <= TOPCON_ABOVE
    return f"The image quality is {quality:g}, and must be above {TOPCON_ABOVE}." if low else ""


def segmentation(profile_um: np.ndarray) -> str:
    """Why the profile shows a failed segmentation, which can have a good score and a plausible mean."""
    known = profile_um[np.isfinite(profile_um)]
    faults = []
    if len(known) < (1 - MAX_UNSEGMENTED) * len(profile_um):
        faults.append(f"{len(profile_um) - len(known)} of {len(profile_um)} points have no boundary")
    if len(known) and known.max() > MAX_POINT_UM:
        faults.append(f"the layer reaches an impossible {known.max():.0f} µm")
    if len(known) and (known.min() < -5 or np.mean(known < 3) > MAX_COLLAPSED):
        faults.append("its two boundaries meet or cross")
    return f"The segmentation failed: {'; '.join(faults)}." if faults else mean(float(known.mean()))


def typed(global_um: float | None, parts_um: Iterable[float]) -> str:
    """Why typed values cannot be used. A 0 for "not measured" would read as loss of the whole layer."""
    if any(um < 1 for um in parts_um):
        return "A thickness is under 1 µm. Give micrometres, and leave empty what was not measured."
    return mean(global_um)


def mean(global_um: float | None) -> str:
    """Why this mean thickness is not possible."""
    low, high = MEAN_RANGE_UM
    wrong = global_um is not None and not low <= global_um <= high
    return f"The segmentation failed: a mean of {global_um:.0f} µm is not possible." if wrong else ""
