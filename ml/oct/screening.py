"""The glaucoma screening score: three published logistic models on a Topcon 3D wide scan.

"Real-Time Risk Score for Glaucoma Mass Screening by Spectral Domain Optical Coherence Tomography". Names of
terms are the paper's. Grids here have the superior row first and the nasal column first, in either eye.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

METHOD_VERSION = "screening-1"
Band = Literal["low", "middle", "high"]
MIDDLE_FROM, HIGH_FROM = 50, 90
STUDY_AGES = (35, 74)

HOURS = ("T", "TS", "ST", "S", "SN", "NS", "N", "NI", "IN", "I", "IT", "TI")
# The paper's text defines qS. Its figure of how the inferior quadrant is divided was not available, so the
# middle hour is assumed to count in both parts.
HOUR_GROUPS = {"cpRNFLqS": ("ST", "S", "SN"), "cpRNFLqIt": ("I", "IT"), "cpRNFLqIn": ("IN", "I")}

_ROW, _COLUMN = np.indices((10, 10))
_RING = np.maximum(np.abs(_ROW - 4.5), np.abs(_COLUMN - 4.5))
# Assumed, for want of the same figure: x leaves out the outer ring of cells, and y the central 4 × 4.
MASKS = {"": _RING < 5, "x": _RING < 4, "y": _RING > 2}
QUADRANTS = {
    "SN": (_ROW < 5) & (_COLUMN < 5),
    "ST": (_ROW < 5) & (_COLUMN >= 5),
    "IN": (_ROW >= 5) & (_COLUMN < 5),
    "IT": (_ROW >= 5) & (_COLUMN >= 5),
}

MODELS: tuple[tuple[float, dict[str, float]], ...] = (
    (
        14.4305,
        {
            "TSNITlower": -0.0404,
            "cpRNFLqS": -0.0303,
            "cpRNFLqIt": -0.0304,
            "cpRNFLqIn": -0.0271,
            "mGCIPL_IT": -0.1424,
            "log_mGCIPL_STvsIT": 1.1427,
            "log_mGCIPL_ITvsIN": 0.6971,
            "mGCC_IN": 0.0602,
        },
    ),
    (
        12.6694,
        {
            "TSNITlower": -0.0329,
            "cpRNFLqS": -0.0344,
            "cpRNFLqIt": -0.0318,
            "cpRNFLqIn": -0.0398,
            "log_mGCIPL_STxvsITx": 1.1646,
            "log_mGCC_ITxvsINx": 0.712,
        },
    ),
    (
        12.5935,
        {
            "TSNITlower": -0.066,
            "cpRNFLqIn": -0.0296,
            "mGCC": -0.0289,
            "log_mGCIPL_SNyvsSTy": 0.9845,
            "log_mGCIPL_STyvsITy": 0.5671,
            "log_mGCC_ITyvsINy": 0.6613,
        },
    ),
)
TERMS = tuple(dict.fromkeys(name for _, coefficients in MODELS for name in coefficients))
# Model 1's own published figures, in the 2018 validation: against four ophthalmologists reading OCT reports.
PUBLISHED = {"auc": 0.97, "share_high": 0.061, "ppv_high": 0.807, "npv_low": 0.879}

NASAL_EXCESS_UM, NASAL_RATIO = 5.0, 1.2


@dataclass(frozen=True)
class MacularTerm:
    """A mean over one region of a layer's grid, or the log of the difference between two."""

    layer: str  # "mGCIPL" or "mGCC"
    regions: tuple[str, ...]  # keys of QUADRANTS; none for the whole grid
    mask: str  # a key of MASKS

    @classmethod
    def named(cls, name: str) -> "MacularTerm":
        layer, _, regions = name.removeprefix("log_").partition("_")
        parts = regions.split("vs") if regions else []
        return cls(layer, tuple(part[:2] for part in parts), parts[0][2:] if parts else "")

    def cells(self) -> list[np.ndarray]:
        return [QUADRANTS[region] & MASKS[self.mask] for region in self.regions] or [MASKS[""]]


def nasal_first(macular_rnfl_um: np.ndarray) -> np.ndarray:
    """Which side of each (10, 10) grid is nasal: 1 for column 1, -1 for column 10, 0 where neither shows.

    Sources disagree on how Topcon numbers the columns, but the fibres pile up towards the disc.
    """
    first, last = (macular_rnfl_um[:, :, side].mean(axis=(1, 2)) for side in (slice(0, 3), slice(7, 10)))
    thick, thin = np.maximum(first, last), np.minimum(first, last)
    clear = (thick - thin >= NASAL_EXCESS_UM) & (thick >= NASAL_RATIO * thin)
    return np.where(clear, np.where(first > last, 1, -1), 0)


def lower_peak(profile_um: np.ndarray) -> np.ndarray:
    """TSNITlower: the lower of the superior and the inferior peak, along the last axis."""
    half = profile_um.shape[-1] // 2
    return np.minimum(profile_um[..., 1:half].max(axis=-1), profile_um[..., half + 1 :].max(axis=-1))


def term_values(
    peak_um: np.ndarray, hours_um: np.ndarray, gcipl_um: np.ndarray, gcc_um: np.ndarray
) -> np.ndarray:
    """Each eye's terms, (eyes, TERMS), from (eyes,), (eyes, 12) and two of (eyes, 10, 10)."""
    layers, columns = {"mGCIPL": gcipl_um, "mGCC": gcc_um}, []
    for name in TERMS:
        if name == "TSNITlower":
            columns.append(peak_um)
        elif name in HOUR_GROUPS:
            columns.append(hours_um[:, [HOURS.index(hour) for hour in HOUR_GROUPS[name]]].mean(axis=1))
        else:
            term = MacularTerm.named(name)
            means = [layers[term.layer][:, cells].mean(axis=1) for cells in term.cells()]
            columns.append(np.log1p(np.abs(means[0] - means[1])) if len(means) == 2 else means[0])
    return np.stack(columns, axis=1)


def logits(values: np.ndarray) -> np.ndarray:
    """Each model's Y, (eyes, 3). NaN where one of that model's own terms is."""
    return np.stack(
        [
            intercept + values[:, [TERMS.index(name) for name in weights]] @ np.array(list(weights.values()))
            for intercept, weights in MODELS
        ],
        axis=1,
    )


def scores(y: np.ndarray) -> np.ndarray:
    """The whole number closest to 100 p."""
    return np.floor(50 * (1 + np.tanh(y / 2)) + 0.5)


def band(score: int) -> Band:
    return "high" if score >= HIGH_FROM else "middle" if score >= MIDDLE_FROM else "low"
